"""What every back end shares: the path as matrices on pixels, its limits, and the constants."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.geometry.trajectory import Trajectory

MODELS = ("physical", "paper")
MAX_CHANNELS = 64
MAX_STREAK_PX = 2048
"""The CPU kernels keep offsets in float32, which is exact up to here."""
MAX_SAMPLES = 4096

SPACING_PX = 1.0
"""Samples of a continuous exposure lie at most this far apart in x and y, so their bilinear taps touch."""
CRACK_PX = 0.25
"""A surface pixel covers this much more than its own width, which closes cracks under stretch."""
BACK_OFF_PX = 0.5
"""Uncovered pixels are filled from this far into the background, clear of the mixed edge pixel."""

_TURN_KNOTS = 17  # Enough that a straight line between two matrices stays a rotation.


class Encoding(NamedTuple):
    """What an image's numbers mean."""

    white: float
    srgb: bool
    alpha: bool
    """Whether the last channel is opacity, by which the others are weighted."""

    def under(self, exposure: "Exposure") -> "Encoding":
        """The paper's model averages the numbers as they stand."""
        return self if exposure.physical else Encoding(self.white, False, False)


class Reach(NamedTuple):
    """How an exposure moves the picture, in pixels along an axis."""

    far_speed: float
    """The most that infinity moves in one exposure at the path's top speed."""
    near_speed: float
    shift: float
    """The farthest that anything gets from its sharp place."""

    @property
    def samples(self) -> int:
        """How many leave no gap in the longest streak."""
        return min(1 + int(np.ceil(max(self.far_speed, self.near_speed) / SPACING_PX)), MAX_SAMPLES)


@dataclass(frozen=True)
class Exposure:
    """One image's camera and path, and how to sample them."""

    camera: Camera
    path: Trajectory
    physical: bool
    samples: int | None

    @cached_property
    def knots(self) -> Trajectory:
        """With `samples`, exactly those poses. Else poses between which the flow is linear."""
        if self.samples is not None:
            return self.path.evenly(self.samples)
        if len(self.path) == 1 or len(self.path) > MAX_SAMPLES:
            return self.path.evenly(min(2 * len(self.path), MAX_SAMPLES))
        if self.path.turns and len(self.path) < _TURN_KNOTS:
            times = np.union1d(self.path.times.round(9), np.linspace(0, 1, _TURN_KNOTS))
            return self.path.at(times)
        return self.path

    def reach(self, width: int, height: int, nearest: float) -> Reach:
        """Refuses a path that has no picture. `nearest` is the image's highest inverse depth."""
        knots = self.knots
        corners = np.array([(x, y) for x in (0, width - 1) for y in (0, height - 1)], float)
        rays = self.camera.rays(corners) @ knots.rotations.mT
        if rays[..., 2].min() < 0.05:
            raise Blur3dError("the path turns the camera away from the picture; is it in radians?")
        shift = knots.positions[:, None] * nearest
        ahead = 1 - shift[..., 2:]
        points = rays / rays[..., 2:] * ahead + shift if self.physical else rays + shift
        if min(ahead.min(), points[..., 2].min()) < 0.01:
            raise Blur3dError(
                f"the path runs through the scene: it moves {np.abs(knots.positions[:, 2]).max():.3g}"
                f" along z and the nearest depth is {1 / nearest:.3g}; are both in the same unit?"
            )
        seen = self.camera.project(np.concatenate([rays, points], axis=1))
        farthest = np.abs(seen - np.tile(corners, (2, 1))).max()
        if (streak := max(np.ptp(seen, axis=0).max(), farthest)) > MAX_STREAK_PX:
            raise Blur3dError(
                f"the path smears the picture over {streak:,.0f} pixels and the limit is "
                f"{MAX_STREAK_PX:,}; is it one exposure long, and in the depth's unit?"
            )
        speeds = np.abs(np.diff(seen, axis=0)) / np.diff(knots.times)[:, None, None]
        return Reach(speeds[:, :4].max(initial=0), speeds[:, 4:].max(initial=0), farthest)


def flow_matrices(camera: Camera, path: Trajectory) -> Float[np.ndarray, "n 12"]:
    """[K·(R − I)·K⁻¹ | K·t] for each pose, row by row, as float32.

    It maps (x, y, 1, inverse depth) to the change in the homogeneous pixel. Working with the
    change keeps float32 exact for a still camera and precise far from the origin.
    """
    k = camera.matrix
    turn = k @ (path.rotations - np.eye(3)) @ np.linalg.inv(k)
    matrices = np.concatenate([turn, k @ path.positions[..., None]], axis=2)
    return matrices.reshape(-1, 12).astype(np.float32)
