"""The exposures and the noise of a whole batch, as the arrays that a card takes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from blur3d.geometry.camera import Camera
from blur3d.geometry.distortion import DistortedCamera
from blur3d.synth.exposure import CameraExposure
from blur3d.synth.noise import Noise
from blur3d.synth.paths import TIMES, PathBatch

_EVEN_KNOTS = 257
_LENS_KNOTS = 65
"""Behind a real lens, each tile has its own."""


class ExposureBatch(NamedTuple):
    """`CameraExposure`s that are sampled alike. With any readout, all knots are evenly timed."""

    matrices: Float[np.ndarray, "batch n 3 4"]
    times: Float[np.ndarray, "batch n"]
    readouts: Float[np.ndarray, " batch"]
    lenses: dict[Camera, list[int]]
    """The images behind each real lens."""
    physical: bool
    samples: int | None
    lamps: bool

    @classmethod
    def of(cls, exposures: Sequence[CameraExposure]) -> "ExposureBatch":
        first, lenses = exposures[0], _lenses([exposure.camera for exposure in exposures])
        readouts = np.array([exposure.path.readout for exposure in exposures])
        least = _LENS_KNOTS if lenses else _EVEN_KNOTS
        knots = _evenly(exposures, least) if readouts.any() else _stacked(exposures)
        return cls(*knots, readouts, lenses, first.physical, first.samples, first.lamps)

    @classmethod
    def of_paths(cls, paths: PathBatch, cameras: Sequence[Camera], lamps: bool) -> "ExposureBatch":
        """Continuous and physical, with no work for each image."""
        matrices, lenses = paths.matrices, _lenses(cameras)
        if behind := [index for own in lenses.values() for index in own]:
            matrices[behind] = paths.poses[behind]
        times = np.tile(TIMES, (len(paths), 1))
        return cls(matrices, times, paths.readouts, lenses, True, None, lamps)


class NoiseBatch(NamedTuple):
    levels: Float[np.ndarray, "batch 2"]
    """Shot and read."""
    seeds: Int[np.ndarray, " batch"]

    @classmethod
    def of(cls, noises: Sequence[Noise | None]) -> "NoiseBatch | None":
        if not (given := [noise for noise in noises if noise]):
            return None
        fresh = np.random.default_rng().integers(2**63, size=len(given)).tolist()
        seeds = [
            other if noise.seed is None else noise.seed % 2**63
            for noise, other in zip(given, fresh, strict=True)
        ]
        return cls(np.array([(noise.shot, noise.read) for noise in given]), np.array(seeds))


def images_of(cameras: Sequence[Camera]) -> dict[Camera, list[int]]:
    """Which of a batch each camera took."""
    taken: dict[Camera, list[int]] = {}
    for index, camera in enumerate(cameras):
        taken.setdefault(camera, []).append(index)
    return taken


def _lenses(cameras: Sequence[Camera]) -> dict[Camera, list[int]]:
    if not any(isinstance(camera, DistortedCamera) for camera in cameras):
        return {}
    return {c: own for c, own in images_of(cameras).items() if isinstance(c, DistortedCamera)}


def _stacked(exposures: Sequence[CameraExposure]) -> tuple[np.ndarray, np.ndarray]:
    """A shorter path stands still after its end, at times that are never sampled."""
    longest = max(len(exposure.knots) for exposure in exposures)
    matrices = np.empty((len(exposures), longest, 3, 4))
    times = np.tile(np.arange(1.0, longest + 1), (len(exposures), 1))
    for i, exposure in enumerate(exposures):
        own = len(exposure.knots)
        matrices[i, :own], matrices[i, own:] = exposure.matrices, exposure.matrices[-1]
        times[i, :own] = exposure.knots.times
    return matrices, times


def _evenly(exposures: Sequence[CameraExposure], least: int) -> tuple[np.ndarray, np.ndarray]:
    times = np.linspace(0, 1, max(least, *(len(exposure.path) for exposure in exposures)))
    matrices = [replace(exposure, samples=None).matrices_at(times) for exposure in exposures]
    return np.stack(matrices), np.tile(times, (len(exposures), 1))
