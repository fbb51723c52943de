"""Random camera shake: Boracchi and Foi's process (2012), which the paper's Eq. 1 takes to 3D."""

import numpy as np
from jaxtyping import Float

from blur3d.compiling import cached
from blur3d.errors import Blur3dError
from blur3d.values import uncompiled

ANXIETIES = {"A1": 0.001, "A2": 0.004, "A3": 0.01}
"""Eq. 1's A. The values are ours, chosen so that the three look different."""

LEVELS = {"L1": 0.004, "L2": 0.01, "L3": 0.02}
"""Path length as a share of the near depth, and so the longest streak as one of the focal length.
The values are ours."""

POSES = 33

_STRIDE = 12
_STEPS = (POSES - 1) * _STRIDE  # One exposure is about the first fifth of their 2,000 steps.
_STEP = 60 / 1999  # The shape depends on the unit, so we walk in theirs and scale afterwards.


@uncompiled
def unit_shake(
    anxiety: str, rng: np.random.Generator, axes: int = 3
) -> Float[np.ndarray, "n axes"]:
    """Evenly timed points of a random path of length 1 whose mean over time is 0."""
    if anxiety not in ANXIETIES:
        raise Blur3dError(f"the anxiety is one of {', '.join(ANXIETIES)}, not {anxiety!r}")
    jitter, pull, jerk_rate = ANXIETIES[anxiety] * rng.random(3) * (10, 0.7, 0.2)
    jerks = rng.random(_STEPS) < jerk_rate
    directions = rng.standard_normal((1 + jerks.sum(), axes))
    points = _walk(jitter * rng.standard_normal((_STEPS, axes)), pull, jerks, directions)[::_STRIDE]
    points -= (points[1:] + points[:-1]).mean(axis=0) / 2
    return points / np.linalg.norm(np.diff(points, axis=0), axis=1).sum()


@cached
def _walk(pushes: np.ndarray, pull: float, jerks: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """v += jerk + s·(push − pull·x); |v| = s; x += v. The first direction is the start's."""
    steps, axes = pushes.shape
    points = np.zeros((steps + 1, axes))
    velocity = _STEP * directions[0] / np.sqrt((directions[0] ** 2).sum())
    used = 0
    for step in range(steps):
        if jerks[step]:
            used += 1
            velocity += 2 * _STEP * directions[used] / np.sqrt((directions[used] ** 2).sum())
        speed_squared = 0.0
        for axis in range(axes):
            velocity[axis] += _STEP * (pushes[step, axis] - pull * points[step, axis])
            speed_squared += velocity[axis] ** 2
        for axis in range(axes):
            velocity[axis] *= _STEP / np.sqrt(speed_squared)
            points[step + 1, axis] = points[step, axis] + velocity[axis]
    return points
