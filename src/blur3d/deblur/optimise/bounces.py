"""Bounces: where two smooth stretches of a path meet at a corner.

One exposure hardly shows when within it an object turned back, so gradient descent can settle on
a wrong corner. But each shows well where the object was on average, and a run of such means tells.
"""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float

from blur3d.deblur.model.animation import DETAIL
from blur3d.deblur.model.body import Body
from blur3d.deblur.optimise.selection import Price

_LEAST_KICK = 12
"""The change of velocity at which a corner is tried, in pixels a frame."""
_WEIGHTS = np.array([0.05, 0.3, 1, 1, 1, 1])
"""Of frames by their distance from the corner. A smooth path could not match the nearest."""
_REDRAWN_FRAMES = 2.6
_EXPOSURE = np.linspace(-0.45, 0.45, 10)
_OFFSETS = np.linspace(-0.9, 0.9, 181)


@dataclass(frozen=True)
class _Corner:
    """Two polynomials that meet."""

    time: float
    terms: Float[np.ndarray, "term 3"]
    residual: float

    def at(self, times: np.ndarray) -> np.ndarray:
        return _powers(times - self.time, len(self.terms) // 2) @ self.terms


def with_corners(body: Body, shutter: float) -> tuple[Body, list[float]]:
    """The body with each bounce redrawn as a corner, and the bounces' times."""
    exposures = np.array(body.frames)[:, None] + shutter * _EXPOSURE
    means = body.position(torch.tensor(exposures).float()).mean(dim=1).double().numpy()
    accelerations = np.diff(means, 2, axis=0)
    around = (accelerations[:-4] + accelerations[4:]) / 2
    kicks = np.linalg.norm(accelerations[2:-2] - around, axis=1)
    times: list[float] = []
    for index in np.argsort(-kicks)[: (kicks > _LEAST_KICK * body.pixel).sum()]:
        frame = body.frames[index + 3]
        if all(abs(frame - time) > 3 for time in times):
            corner, smooth = _corner(exposures, means, frame, _WEIGHTS)
            if abs(corner.time - frame) > shutter / 2 - 0.05:  # It spoils no exposure.
                corner, smooth = _corner(exposures, means, frame, np.ones_like(_WEIGHTS))
            if Price.BOUNCE.is_paid(corner.residual, smooth):
                times.append(corner.time)
                body = _redrawn(body, corner)
    return body, times


def _powers(offsets: Float[np.ndarray, "*batch"], degree: int) -> Float[np.ndarray, "*batch term"]:
    """1, and then each power of the time before the corner and of the time after it."""
    sides = np.stack([-offsets, offsets], axis=-1).clip(0)
    return np.concatenate([sides**power for power in range(degree + 1)], axis=-1)[..., 1:]


def _corner(
    exposures: np.ndarray, means: np.ndarray, frame: int, weights: np.ndarray
) -> tuple[_Corner, float]:
    """The best one near a frame, and the residual of a smooth path in its place.

    `weights` is that of each frame by its distance from there.
    """
    apart = np.abs(exposures.mean(axis=1) - frame).round().astype(int)
    near = apart < len(weights)
    known = exposures[near], means[near], weights[apart[near], None]
    parabolas, cubics = (
        min(
            (_fitted(*known, frame + offset, degree) for offset in _OFFSETS.tolist()),
            key=lambda corner: corner.residual,
        )
        for degree in (2, 3)
    )
    room = near.sum() == 2 * len(weights) - 1
    is_cubic = room and Price.BOUNCE.is_paid(cubics.residual, parabolas.residual)
    corner = cubics if is_cubic else parabolas
    powers = (exposures[near, :, None] - frame) ** np.arange(len(corner.terms))
    return corner, _least_squares(powers, *known[1:])[1]


def _fitted(
    exposures: Float[np.ndarray, "frame instant"],
    means: Float[np.ndarray, "frame 3"],
    weights: Float[np.ndarray, "frame 1"],
    time: float,
    degree: int,
) -> _Corner:
    """The corner at that time whose mean in each exposure comes nearest."""
    return _Corner(time, *_least_squares(_powers(exposures - time, degree), means, weights))


def _least_squares(
    powers: Float[np.ndarray, "frame instant term"], means: np.ndarray, weights: np.ndarray
) -> tuple[Float[np.ndarray, "term 3"], float]:
    design = weights * powers.mean(axis=1)
    terms = np.linalg.lstsq(design, weights * means)[0]
    return terms, float(np.linalg.norm(design @ terms - weights * means))


def _redrawn(body: Body, corner: _Corner) -> Body:
    knots = body.animation.first - 1 + np.arange(len(body.animation.detail)) / DETAIL
    rows = np.flatnonzero(np.abs(knots - corner.time) < _REDRAWN_FRAMES)
    times, wanted = (torch.tensor(each).float() for each in (knots[rows], corner.at(knots[rows])))
    body = body.to(body.rest.device)
    for _ in range(10):
        body.animation.detail[rows] += wanted - body.position(times)
    return body
