"""Bounces: where two smooth stretches of a path meet at a corner.

One exposure hardly shows when within it an object turned back, so gradient descent can settle on
a wrong corner. The frames on either side do show it.
"""

import numpy as np
import torch
from numpy.polynomial import polynomial

from blur3d.deblur.model.animation import DETAIL
from blur3d.deblur.model.body import Body

_LEAST_KICK = 12
"""The change of velocity that counts as a bounce, in pixels a frame."""
_SIDE_FRAMES = 5
_REDRAWN_FRAMES = 1.3


def with_corners(body: Body) -> tuple[Body, list[float]]:
    """The body with each bounce redrawn as two parabolas that meet, and the bounces' times."""
    frames = np.array(body.frames)
    positions = body.position(torch.tensor(frames).float()).double().numpy()
    accelerations = np.diff(positions, 2, axis=0)
    around = (accelerations[:-4] + accelerations[4:]) / 2
    kicks = np.linalg.norm(accelerations[2:-2] - around, axis=1)
    times: list[float] = []
    for index in np.argsort(-kicks)[: (kicks > _LEAST_KICK * body.pixel).sum()]:
        frame = frames[index + 3]
        if all(abs(frame - time) > 3 for time in times):
            corner = _corner(frames - frame, positions, body.pixel)
            if corner:
                times.append(float(frame + corner[0]))
                body = _redrawn(body, frame, *corner)
    return body, times


def _corner(
    offsets: np.ndarray, positions: np.ndarray, pixel: float
) -> tuple[float, np.ndarray, np.ndarray] | None:
    """When, within a frame of offset 0, the parabolas before and after meet, if they do."""
    sides = [(offsets * side >= 1) & (offsets * side <= _SIDE_FRAMES) for side in (-1, 1)]
    trust = np.where(np.abs(offsets) > 1, 1, 0.3)  # The old corner's error spreads to its sides.
    before, after = (polynomial.polyfit(offsets[s], positions[s], 2, w=trust[s]) for s in sides)
    tries = np.linspace(-0.9, 0.9, 181)
    gaps = np.linalg.norm(polynomial.polyval(tries, after - before), axis=0)
    kick = np.linalg.norm(after[1] - before[1])
    meet = kick > _LEAST_KICK * pixel and gaps.min() < 0.1 * kick
    return (float(tries[gaps.argmin()]), before, after) if meet else None


def _redrawn(body: Body, frame: int, corner: float, before: np.ndarray, after: np.ndarray) -> Body:
    knots = body.animation.first - 1 + np.arange(len(body.animation.detail)) / DETAIL
    rows = np.flatnonzero(np.abs(knots - frame - corner) < _REDRAWN_FRAMES)
    offsets, times = knots[rows] - frame, torch.tensor(knots[rows]).float()
    curves = (polynomial.polyval(offsets, side) for side in (before, after))
    wanted = torch.tensor(np.where(offsets < corner, *curves).T).float()
    body = body.to(body.rest.device)
    for _ in range(10):
        body.animation.detail[rows] += wanted - body.position(times)
    return body
