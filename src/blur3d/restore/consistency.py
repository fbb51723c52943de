"""Checks the network's prediction for consistency: with its own reblurring, and over time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from blur3d.background.pixels import Plane, Rgb, gaussian, grey, magnitude, resize, warp
from blur3d.restore.gates import Cues, gate, pooled
from blur3d.restore.network.passes import Flow, Prediction

MOST_GAIN = 1.3
"""The network errs on the soft side, so a change that is consistent is made larger."""
_PULL, _MISMATCH = 1.8, 3
"""How strongly a neighbour's result pulls, and how soon it stops where the two do not match."""
_LEEWAY = 2
_POOL_CELLS = 3
_MOST_TAPS = 12
_LOST_POWERS, _LOST_TONE = 2, 0.02
"""What differs from both neighbours by so many times its change, and more, was not followed."""


@dataclass(frozen=True)
class Consistency:
    """How far a prediction can be believed. Cues are logarithms of power, but for `neighbours`."""

    cues: Cues
    bound: Plane
    """The largest gain that reblurring or the neighbours support, in cells."""
    pull: Rgb
    """Towards the neighbours' results, which steadies the clip and averages their errors away."""
    power: Plane
    """Of the change, in cells."""
    lost: Plane
    """1 in the cells where something moves too wildly to be followed."""


class _Neighbour(NamedTuple):
    """Another frame's result, warped onto the own frame."""

    apart: Rgb
    """Its sharp picture less the own one."""
    change: Rgb


def gated_change(prediction: Prediction, found: Consistency) -> Rgb:
    """min(MOST_GAIN · gate, bound) · change + pull."""
    gain = np.minimum(MOST_GAIN * gate("network", found.cues), found.bound)
    return resize(gain, prediction.change.shape)[..., None] * prediction.change + found.pull


def measure_consistency(
    prediction: Prediction, before: Prediction | None, after: Prediction | None
) -> Consistency:
    def near(plane: Plane) -> Plane:
        return pooled(plane, _POOL_CELLS)

    sharp, flow = prediction.recording + prediction.change, prediction.flow
    sides = (before, flow[..., :2]), (after, flow[..., 2:4])
    others = [_warped(other, moves, sharp) for other, moves in sides if other]
    own, change, energy = (
        grey(prediction.recording),
        grey(prediction.change),
        grey(prediction.change**2),
    )
    power, grey_power = near(energy), near(change**2)
    again, twice = reblur(np.dstack([own + change, own]), flow).transpose(2, 0, 1)
    agreement = [1 + near(grey(prediction.change * other.apart)) / power for other in others]
    misfit = near((again - own) ** 2) / grey_power
    # A true change vanishes when it is blurred again, and a neighbour's result shows it too.
    shown = np.min([near(grey((prediction.change + other.apart) ** 2)) for other in others], axis=0)
    bound = _LEEWAY * np.maximum(1 - np.sqrt(misfit), np.sqrt(shown / power))
    cues = {
        "size": np.log(power + 1e-6),
        "overall": np.full_like(power, np.log(np.average(power, weights=power) + 1e-6)),
        "misfit": np.log(misfit + 0.02),
        "blur": np.log(near((twice - own) ** 2) / grey_power + 0.02),
        "detail": np.log(near((own - gaussian(own, 1.5)) ** 2) / grey_power + 0.01),
        "neighbours": np.max(agreement, axis=0).clip(-1, 2),
    }
    coarsely = np.min([near(gaussian(grey(other.apart), 1.5) ** 2) for other in others], axis=0)
    lost = coarsely > _LOST_POWERS * power + _LOST_TONE**2
    pull, variance = np.zeros_like(sharp), gaussian(energy, 4) * (energy > 0)
    for other in others:
        # A result's error grows with its change, so the sharper frame counts for more.
        mismatch = gaussian(grey(other.apart**2), 3)
        theirs = gaussian(grey(other.change**2), 4) + _MISMATCH * mismatch + 1e-7
        pull += (
            np.minimum(_PULL * (variance / (variance + theirs)) ** 2, 0.5)[..., None] * other.apart
        )
    return Consistency(cues, bound, pull, power, lost.astype(np.float32))


def reblur(tones: np.ndarray, flow: Flow) -> np.ndarray:
    """The forward model: the mean light along each pixel's parabola through its exposure."""
    start, end = flow[..., 4:6], flow[..., 6:]
    travel, bend, light = end - start, 2 * (end + start), tones**2
    taps = int(np.clip(np.percentile(magnitude(travel[::4, ::4]), 99.5) / 2, 3, _MOST_TAPS))
    times: Sequence[float] = ((np.arange(taps) + 0.5) / taps - 0.5).tolist()
    instants = (warp(light, cv2.addWeighted(travel, -t, bend, -t * t, 0)) for t in times)
    return np.sqrt(reduce(cv2.add, instants) / taps)


def _warped(other: Prediction, moves: np.ndarray, sharp: Rgb) -> _Neighbour:
    theirs = warp(other.recording + other.change, moves, method=cv2.INTER_CUBIC)
    theirs *= np.median((sharp / theirs.clip(min=0.01))[::8, ::8], axis=(0, 1))  # Flicker stays.
    return _Neighbour(theirs - sharp, warp(other.change, moves))
