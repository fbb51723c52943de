"""What every back end shares: the path as matrices on pixels, its limits, and the constants."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.geometry.trajectory import Trajectory
from blur3d.values import Array

MODELS = ("physical", "paper")
MAX_CHANNELS = 64
MAX_STREAK_PX = 2048
"""The CPU kernels keep offsets in float32, which is exact up to here."""
MAX_SAMPLES = 4096

SPACING_PX = 1.0
"""A continuous exposure is sampled at most this far apart in x and y, so that taps touch."""
CRACK_PX = 0.25
"""A surface pixel covers this much more than its own width, which closes cracks under stretch."""
BACK_OFF_PX = 0.5
"""Uncovered pixels are filled from this far into the background, clear of the mixed edge pixel."""
OVERSHOOT = 0.2
"""Sharpening stays between a pixel's neighbours, but a ridge or a trough may grow by this share."""
ALIKE = 0.5
"""Two pixels beside a gap are of one surface if their nearness differs by less than this share."""
ROW_SEARCHES = 12
"""Under a rolling shutter a point's row decides its instant, and that its row."""

_MEAN_SAMPLES = 32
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


LIGHT = Encoding(1.0, False, False)
"""Numbers that are ready to average."""


def nearness(inverse: Array, speed: Array) -> Array:
    """What decides between two surfaces. Of two about as near, the faster is in front."""
    return inverse + (speed > 0) * inverse / 100 + speed * 1e-9


def dither_at(instant: int) -> float:
    """Numbers in 0..1 that spread evenly over any run of instants."""
    return (0.5 + instant * (5**0.5 - 1) / 2) % 1


class Reach(NamedTuple):
    """How an exposure moves the picture, in pixels along an axis."""

    far_speed: Float[np.ndarray, "*batch"]
    """The most that infinity moves in one exposure at the path's top speed."""
    near_speed: Float[np.ndarray, "*batch"]
    shift: float
    """The farthest that anything gets from its sharp place."""

    @property
    def samples(self) -> int:
        """How many leave no gap in the longest streak."""
        return min(
            1 + int(np.ceil(np.max([self.far_speed, self.near_speed]) / SPACING_PX)), MAX_SAMPLES
        )


@dataclass(frozen=True)
class Exposure:
    """One image's camera and path, and how to sample them."""

    camera: Camera
    path: Trajectory
    physical: bool
    samples: int | None
    lamps: bool = False
    refined: bool = True
    """If not, the CPU takes no shortcuts and lets no ridge grow. The paper's levels and manifests
    of formats 1 and 2 keep that arithmetic, so that their results repeat byte for byte."""
    lamps_by_day: bool = False
    """Whether sunlit white things pass for lamps, as in manifests of format 3."""

    @property
    def at_knots(self) -> bool:
        """Whether the knots are the samples."""
        return self.samples is not None and not self.path.readout

    @property
    def sharing(self) -> bool:
        """Whether the CPU may let neighbours share their samples' shifts."""
        return self.physical and self.refined and self.samples is None

    @property
    def shutter(self) -> float:
        """One row's exposure, as a share of the path's time."""
        return 1 - abs(self.path.readout)

    def shares(self, count: int) -> Float[np.ndarray, " n"]:
        """When a row is sampled, from 0 to 1. A continuous exposure takes `count` instants."""
        if self.samples is None:
            return (np.arange(count) + 0.5) / count
        return np.linspace(0, 1, self.samples) if self.samples > 1 else np.array([0.5])

    @cached_property
    def knots(self) -> Trajectory:
        """The samples, or else poses between which the flow is linear."""
        if self.samples is not None and self.at_knots:
            return self.path.evenly(self.samples)
        if len(self.path) == 1 or len(self.path) > MAX_SAMPLES:
            return self.path.evenly(min(2 * len(self.path), MAX_SAMPLES))
        if self.path.turns and np.diff(self.path.times).max() > 1.01 / (_TURN_KNOTS - 1):
            times = np.union1d(self.path.times.round(9), np.linspace(0, 1, _TURN_KNOTS))
            return self.path.at(times)
        return self.path

    @cached_property
    def matrices(self) -> Float[np.ndarray, "n 3 4"]:
        """[K·(R − I)·K⁻¹ | K·t] for each knot.

        It maps (x, y, 1, inverse depth) to the change in the homogeneous pixel. Working with the
        change keeps float32 exact for a still camera and precise far from the origin.
        """
        k, matrices = self.camera.matrix, np.zeros((len(self.knots), 3, 4))
        matrices[..., 3] = self.knots.positions @ k.T
        if self.knots.turns:
            matrices[..., :3] = k @ (self.knots.rotations - np.eye(3)) @ np.linalg.inv(k)
        return matrices

    def matrices_at(self, times: Float[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch 3 4"]:
        """Between the knots."""
        last = len(self.knots) - 1
        place = np.interp(times, self.knots.times, np.arange(last + 1))
        before = place.astype(int)
        first, second = self.matrices[before], self.matrices[np.minimum(before + 1, last)]
        return first + (place - before)[..., None, None] * (second - first)

    def mean_matrices(self, rows: np.ndarray, height: int) -> Float[np.ndarray, "*rows 3 4"]:
        """Over each row's exposure."""
        times = self.path.instants(self.shares(_MEAN_SAMPLES), rows[..., None], height)
        return self.matrices_at(times).mean(axis=-3)

    def reach(self, width: int, height: int, nearest: float) -> Reach:
        """Refuses a path that has no picture. `nearest` is the image's highest inverse depth."""
        times = self.knots.times / self.shutter
        return reach(self.matrices, times, self.physical, width, height, np.array(nearest))


def turned(
    matrices: Float[np.ndarray, "*batch 3 4"], x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How far from (x, y) the moved camera's pixel sees infinity in the sharp image."""
    u, v, w = (
        matrices[..., i, 0] * x + (matrices[..., i, 1] * y + matrices[..., i, 2]) for i in range(3)
    )
    return (u - x * w) / (1 + w), (v - y * w) / (1 + w)


def reach(
    matrices: Float[np.ndarray, "*batch n 3 4"],
    times: Float[np.ndarray, "*batch n"],
    physical: bool,
    width: int,
    height: int,
    nearest: Float[np.ndarray, "*batch"],
) -> Reach:
    """`Exposure.reach` for a batch, with times in exposures. The image's corners move the most."""
    corners = np.array([[0, width - 1, 0, width - 1], [0, 0, height - 1, height - 1], [1, 1, 1, 1]])
    rays = corners + matrices[..., :3] @ corners
    if rays[..., 2, :].min() < 0.05:
        raise Blur3dError("the path turns the camera away from the picture; is it in radians?")
    slide = matrices[..., 3:] * nearest[..., None, None, None]
    ahead = 1 - slide[..., 2:, :]
    far = rays / rays[..., 2:, :]
    near = far * ahead + slide if physical else rays + slide
    if min(ahead.min(), near[..., 2, :].min()) < 0.01:
        raise Blur3dError(
            f"the path runs through the scene: it moves {np.abs(matrices[..., 2, 3]).max():.3g} "
            f"along z and the nearest depth is {1 / nearest.max():.3g}; are both in the same unit?"
        )
    shifts = np.stack([far, near / near[..., 2:, :]]) - corners
    farthest = float(np.abs(shifts).max())
    if (streak := max(np.ptp(shifts, axis=-3).max(), farthest)) > MAX_STREAK_PX:
        raise Blur3dError(
            f"the path smears the picture over {streak:,.0f} pixels and the limit is "
            f"{MAX_STREAK_PX:,}; is it one exposure long, and in the depth's unit?"
        )
    speeds = np.abs(np.diff(shifts, axis=-3)) / np.diff(times)[..., None, None]
    far_speed, near_speed = speeds.max(axis=(-3, -2, -1), initial=0)
    return Reach(far_speed, near_speed, farthest)
