"""Small, lone patches that differ from the plate, linked from frame to frame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float
from scipy.optimize import linear_sum_assignment

from blur3d.background.foreground import FOREGROUND, noise_threshold, residual, segment
from blur3d.background.pixels import despeckle
from blur3d.measure.video.footage import RegisteredVideo

_LEAST_AREA_PX = 12
_MOST_AREA, _MOST_RADIUS = 0.1, 0.16
"""Shares of the picture's area, and of its root."""
_LEAST_FILL = 0.55
"""The share that a blob fills of the ellipse with its moments. A bent streak fills 0.8."""
_DOUBTS, _PEAK = 2, 2
"""A blob's pixels exceed so many times the doubt, and its peak so many times the threshold."""
_LEAST_FRESH = 0.1
"""The share of its change that is new since the frame before. Less is a flaw of the plate."""
_MOST_BLOBS = 16
"""So many of a frame's strongest blobs are kept."""
_LONGEST_GAP = 8
_SWERVE = 0.25
"""The spread of a step about its forecast, as a share of the step before."""
_GROWTH, _TINT = 0.25, 0.12
"""The spreads of the logarithm of the radius, and of the colour in tones, between frames."""
_BOUNCE, _GATE = 2.0, 11.0
"""The χ² that a sudden turn costs, and that past which a blob begins a chain of its own."""


@dataclass(frozen=True)
class Blob:
    index: int
    centre: np.ndarray
    axis: np.ndarray
    """The sweep of a disc that would leave this blob, up to its sign."""
    radius: float
    colour: np.ndarray
    strength: float
    is_dim: bool
    """Whether it could be a shadow."""


def find_blobs(footage: RegisteredVideo, index: int) -> list[Blob]:
    frame, shot = footage.frame(index), footage.shot(index)
    beside = index - 1 if index > shot[0] else min(index + 1, shot[-1])
    other = footage.registered(beside, index, frame.picture)
    apart = residual(frame.picture, frame.plate)
    labels = segment(frame.picture, frame.plate) * (apart > _DOUBTS * frame.doubt)
    solid = despeckle(labels == FOREGROUND)
    blobs, least = [], _PEAK * noise_threshold(apart)
    for mask, is_dim in (solid, False), (despeckle(labels > 0), True):
        _, numbers, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
        small = (stats[:, 4] >= _LEAST_AREA_PX) & (stats[:, 4] < _MOST_AREA * mask.size)
        for number in np.flatnonzero(small[1:]) + 1:
            left, top, width, height, area = stats[number]
            box = np.s_[top : top + height, left : left + width]
            inside = numbers[box] == number
            power = apart[box][inside] ** 2
            if power.max() < least**2 or (is_dim and solid[box][inside].any()):
                continue
            fresh = residual(frame.picture[box], other[box])[inside] ** 2
            is_cut = min(left, top, *(footage.size - (left + width, top + height))) == 0
            if is_cut or np.minimum(fresh, power).sum() < _LEAST_FRESH * power.sum():
                continue
            pixels = np.argwhere(inside)[:, ::-1] + (left, top)
            (across, along), axes = np.linalg.eigh(np.cov(pixels.T) + np.eye(2) / 12)
            radius, fill = 2 * np.sqrt(across), area / (4 * np.pi * np.sqrt(across * along))
            if radius < _MOST_RADIUS * np.sqrt(mask.size) and fill > _LEAST_FILL:
                axis = axes[:, 1] * np.sqrt(12 * (along - across))
                colour = np.average(frame.picture[box][inside], axis=0, weights=power)
                blobs.append(Blob(index, pixels.mean(0), axis, radius, colour, power.sum(), is_dim))
    return sorted(blobs, key=lambda blob: -blob.strength)[:_MOST_BLOBS]


@dataclass
class Chain:
    blobs: list[Blob]
    foreseen: list[bool]
    """For each, whether it lay where those before it were heading."""


def link(footage: RegisteredVideo, frames: Iterable[list[Blob]]) -> list[Chain]:
    """Chains of like blobs. The more often one was foreseen, the longer it may go unseen."""
    chains: list[Chain] = []
    live: list[Chain] = []
    for blobs in filter(None, frames):
        index = blobs[0].index
        first = footage.shot(index).start
        waits = (1 + min(2 * sum(chain.foreseen), _LONGEST_GAP) for chain in live)
        live = [
            chain
            for chain, wait in zip(live, waits, strict=True)
            if chain.blobs[-1].index >= max(index - wait, first)
        ]
        both = np.reshape([_costs(footage, chain, blobs) for chain in live], (-1, 2, len(blobs)))
        costs = both.min(axis=1).clip(max=_GATE)
        pairs = zip(*linear_sum_assignment(costs), strict=True)
        taken = {column: row for row, column in pairs if costs[row, column] < _GATE}
        for column, blob in enumerate(blobs):
            if (row := taken.get(column)) is None:
                chains.append(Chain([blob], [False]))
                live.append(chains[-1])
            else:
                live[row].blobs.append(blob)
                live[row].foreseen.append(both[row, :, column].argmin() == 0)
    return chains


def with_lead_in(
    footage: RegisteredVideo, chain: Chain, frames: Sequence[list[Blob]]
) -> list[Blob]:
    """A young chain breaks at its first gap. With its course known, it is traced back past that."""
    back, first = Chain(chain.blobs[::-1], chain.foreseen), chain.blobs[0].index
    for index in reversed(range(footage.shot(first).start, first)):
        if back.blobs[-1].index - index > _LONGEST_GAP // 2:
            break
        if frames[index] and (costs := _costs(footage, back, frames[index])[0]).min() < _GATE / 2:
            back.blobs.append(frames[index][costs.argmin()])
    return back.blobs[::-1]


def _costs(
    footage: RegisteredVideo, chain: Chain, blobs: list[Blob]
) -> Float[np.ndarray, "2 blob"]:
    """χ² if the thing goes straight or turns on, and if it goes anywhere, as after a bounce."""
    index, last, recent = blobs[0].index, chain.blobs[-1], chain.blobs[-5:]
    places = np.array([footage.carried(b.centre, b.index, index) for b in recent[-3:]]) @ (1, 1j)
    times = -np.abs(footage.times[[blob.index for blob in recent[-3:]]] - footage.times[index])
    steps, wait = np.diff(places) / np.diff(times), -times[-1]
    radius, length = np.median([blob.radius for blob in recent]), np.linalg.norm(last.axis)
    moves = np.array([blob.centre for blob in blobs]) @ (1, 1j) - places[-1]
    pace = max(abs(steps[-1]), length) if len(steps) else 2 * length + 8 * radius

    def cost(forecast: complex, spread: float) -> np.ndarray:
        return np.abs(moves - forecast) ** 2 / spread**2 + np.log1p(spread / radius)

    spread, foreseen = _SWERVE * pace * wait + radius / 4, np.full(len(blobs), np.inf)
    if len(steps):
        foreseen = cost(steps[-1] * wait, spread)
    if len(steps) > 1 and abs(steps[0]) > radius:
        turn = np.angle(steps[1] / steps[0]) / np.ptp(times) * 2
        middles = (np.arange(8) + 0.5) * wait / 8 + np.diff(times)[-1] / 2
        turned = steps[1] * wait * np.exp(1j * turn * middles).mean()
        foreseen = np.minimum(foreseen, cost(turned, spread))
    surprise = _BOUNCE if any(chain.foreseen[-4:]) else np.inf if len(steps) > 1 else 2 * len(steps)
    anywhere = cost(0, (pace + radius) * wait) + surprise
    sizes = np.log(np.array([blob.radius + 1 for blob in blobs]) / (radius + 1)) / _GROWTH
    tints = np.array([blob.colour for blob in blobs]) - np.median([b.colour for b in recent], 0)
    looks = sizes**2 + np.mean(tints**2, axis=1) / _TINT**2
    return np.array([foreseen, anywhere]) + looks - np.log1p(min(sum(chain.foreseen), 8))
