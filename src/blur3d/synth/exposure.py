"""What every back end shares: the path as matrices on pixels, its limits, and the constants."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from blur3d.geometry.camera import Camera
from blur3d.geometry.distortion import DistortedCamera
from blur3d.geometry.trajectory import Trajectory
from blur3d.synth import lens
from blur3d.synth.matrices import Reach, between, pixel_matrices, reach
from blur3d.synth.rays import PIXELS
from blur3d.synth.variant import LATEST, Variant
from blur3d.values import Array

MODELS = ("physical", "paper")
MAX_CHANNELS = 64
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

NODES = 65

_MEAN_SAMPLES = 32
_TURN_KNOTS = 17  # Enough that a straight line between two matrices stays a rotation.


class Encoding(NamedTuple):
    """What an image's numbers mean."""

    white: float
    srgb: bool
    alpha: bool
    """Whether the last channel is opacity, by which the others are weighted."""

    def under(self, exposure: "CameraExposure") -> "Encoding":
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


@dataclass(frozen=True)
class CameraExposure:
    """One image's camera and path, and how to sample them."""

    camera: Camera
    path: Trajectory
    physical: bool
    samples: int | None
    lamps: bool = False
    variant: Variant = LATEST
    found: dict[Hashable, np.ndarray] = field(default_factory=dict, init=False, compare=False)
    """What the picture and its labels both need, kept by whichever works it out first."""

    @property
    def distorted(self) -> bool:
        """Whether it has a real lens. Its matrices are then [R − I | t]."""
        return isinstance(self.camera, DistortedCamera)

    @property
    def at_knots(self) -> bool:
        """Whether the knots are the samples."""
        return self.samples is not None and not self.path.readout

    @property
    def sharing(self) -> bool:
        """Whether the CPU may let neighbours share their samples' shifts."""
        return self.physical and self.variant >= Variant.SHARED and self.samples is None

    @property
    def splats(self) -> bool:
        """Whether the CPU may draw a skew, and what moves, in passes of their own."""
        return self.sharing and self.variant >= Variant.MIRRORED

    @property
    def mirrors(self) -> bool:
        """Whether the picture is mirrored beyond its edge. Else the edge repeats, which a skew
        would show as a smeared band."""
        return bool(self.path.readout) and self.variant >= Variant.MIRRORED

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
        times = self.path.times
        sparse = (times[1:] - times[:-1]).max() > 1.01 / (_TURN_KNOTS - 1)
        if sparse and (self.distorted or self.path.turns):
            return self.path.at(np.union1d(times.round(9), np.linspace(0, 1, _TURN_KNOTS)))
        return self.path

    @cached_property
    def matrices(self) -> Float[np.ndarray, "n 3 4"]:
        """Of the knots; see `blur3d.synth.matrices`."""
        camera, knots = PIXELS if self.distorted else self.camera, self.knots
        intrinsics = np.array([[camera.fx, camera.fy, camera.cx, camera.cy]])
        return pixel_matrices(intrinsics, knots.positions[None], knots.rotations[None])[0]

    def matrices_at(self, times: Float[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch 3 4"]:
        """Between the knots."""
        places = np.interp(times, self.knots.times, np.arange(len(self.knots)))
        return between(self.matrices, places)

    def mean_matrices(self, height: int) -> Float[np.ndarray, "nodes 3 4"]:
        """Over the exposure of each of `node_rows`."""
        if ("means", height) not in self.found:
            rows = node_rows(height)[:, None]
            times = self.path.instants(self.shares(_MEAN_SAMPLES), rows, height)
            self.found["means", height] = (
                np.einsum("nsij->nij", self.matrices_at(times)) / times.shape[1]
            )
        return self.found["means", height]

    def moments(self, times: Float[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch"]:
        """The path's times as exposures from the sharp view."""
        return (times - 0.5) / self.shutter

    def reach(self, width: int, height: int, nearest: float) -> Reach:
        """Refuses a path that has no picture. `nearest` is the image's highest inverse depth."""
        times = self.knots.times[None] / self.shutter
        if self.distorted:
            size = height, width
            return lens.reach(self.camera, self.matrices, times[0], self.physical, size, nearest)
        far, near, shift = reach(
            self.matrices[None], times, self.physical, width, height, np.array([nearest])
        )
        return Reach(far[0], near[0], shift)


def node_rows(height: int) -> Float[np.ndarray, " nodes"]:
    """Rows between which a skew is as good as linear."""
    return np.arange(NODES) * ((height - 1) / (NODES - 1))


def samples_for(moved: Reach) -> int:
    """How many leave no gap in one image's longest streak."""
    return min(1 + math.ceil(max(moved.far_speed, moved.near_speed) / SPACING_PX), MAX_SAMPLES)
