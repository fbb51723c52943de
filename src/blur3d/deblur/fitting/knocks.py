"""Bounces: where two smooth stretches of a path meet at a corner.

One exposure hardly shows when within it an object turned back, so gradient descent can settle on
a wrong corner. The frames on either side do show it.
"""

from dataclasses import replace

import numpy as np
import torch
from numpy.polynomial import polynomial

from blur3d.deblur.model.motion import DETAIL, Motion

_LEAST_KICK = 14
"""The change of velocity that counts as a bounce, in cells a frame."""
_SIDE_FRAMES = 5
_REDRAWN_FRAMES = 1.3


def with_corners(motion: Motion, cell: float) -> tuple[Motion, list[float]]:
    """The motion with each bounce redrawn as two parabolas that meet, and the bounces' times."""
    frames = np.array(motion.frames)
    positions = motion.position(torch.tensor(frames).float()).double().numpy()
    accelerations = np.diff(positions, 2, axis=0)
    around = (accelerations[:-4] + accelerations[4:]) / 2
    kicks = np.linalg.norm(accelerations[2:-2] - around, axis=1)
    times: list[float] = []
    for index in np.argsort(-kicks)[: (kicks > _LEAST_KICK * cell).sum()]:
        frame = frames[index + 3]
        if all(abs(frame - time) > 3 for time in times):
            corner = _corner(frames - frame, positions, cell)
            if corner:
                times.append(float(frame + corner[0]))
                motion = _redrawn(motion, frame, *corner)
    return motion, times


def _corner(
    offsets: np.ndarray, positions: np.ndarray, cell: float
) -> tuple[float, np.ndarray, np.ndarray] | None:
    """When, within a frame of offset 0, the parabolas before and after meet, if they do."""
    sides = [(offsets * side >= 1) & (offsets * side <= _SIDE_FRAMES) for side in (-1, 1)]
    trust = np.where(np.abs(offsets) > 1, 1, 0.3)  # The old corner's error spreads to its sides.
    before, after = (polynomial.polyfit(offsets[s], positions[s], 2, w=trust[s]) for s in sides)
    tries = np.linspace(-0.9, 0.9, 181)
    gaps = np.linalg.norm(polynomial.polyval(tries, after - before), axis=0)
    kick = np.linalg.norm(after[1] - before[1])
    meet = kick > _LEAST_KICK * cell and gaps.min() < 0.1 * kick
    return (float(tries[gaps.argmin()]), before, after) if meet else None


def _redrawn(
    motion: Motion, frame: int, corner: float, before: np.ndarray, after: np.ndarray
) -> Motion:
    knots = motion.first - 1 + np.arange(len(motion.detail)) / DETAIL
    rows = np.flatnonzero(np.abs(knots - frame - corner) < _REDRAWN_FRAMES)
    offsets, times = knots[rows] - frame, torch.tensor(knots[rows]).float()
    curves = (polynomial.polyval(offsets, side) for side in (before, after))
    wanted = torch.tensor(np.where(offsets < corner, *curves).T).float()
    motion = replace(motion, detail=motion.detail.clone())
    for _ in range(10):
        motion.detail[rows] += wanted - motion.position(times)
    return motion
