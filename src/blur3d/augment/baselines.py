"""The augmentations that the paper compares with. Each blurs with one flat 2D kernel."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from blur3d.augment.depth_blur import DepthBlur
from blur3d.augment.samples import Sample, threads
from blur3d.augment.shaken import Shaken
from blur3d.geometry.camera import Camera
from blur3d.geometry.shake import unit_shake
from blur3d.geometry.trajectory import Trajectory
from blur3d.synth.apply import blur
from blur3d.synth.layout import usual_order
from blur3d.values import Array, from_unit, library, per_pixel, size_of, to_numpy, to_unit

_PATCH_ROWS, _PATCH_COLUMNS = 3, 6


@dataclass(eq=False)
class MBA(Shaken):
    """Motion blur augmentation: convolves the whole image.

    The kernel is Eq. 1 in 2D, as long as the streak that `DepthBlur` gives the nearest things.
    """

    def _blur(self, samples: list[Sample]) -> Sequence[Array]:
        return [_convolved(sample.image, sample) for sample in samples]


@dataclass(eq=False)
class RandMBA(Shaken):
    """Convolves a random subset of 6 × 3 patches."""

    def _blur(self, samples: list[Sample]) -> Sequence[Array]:
        return [_blur_patches(sample) for sample in samples]


@dataclass(eq=False)
class CCMBA(Shaken):
    """Class-centric MBA: k∗(M·I) + (1 − k∗M)·I, where M covers a random subset of the classes.

    Args:
        ignore: the label that belongs to no class.
    """

    _: KW_ONLY
    ignore: int = 255

    needs_labels = True

    def _blur(self, samples: list[Sample]) -> Sequence[Array]:
        return [_blur_classes(sample, self.ignore) for sample in samples]


@dataclass(eq=False)
class CCMBADepthBlur(DepthBlur):
    """CCMBA+DMBA. The paper gives no order; ours is the objects first, then the camera."""

    _: KW_ONLY
    ignore: int = 255

    needs_labels = True
    plans_batches = False

    def _blur(self, samples: list[Sample]) -> Sequence[Array]:
        return super()._blur([s._replace(image=_blur_classes(s, self.ignore)) for s in samples])


def _convolved(image: Array, sample: Sample) -> Array:
    """Eq. 2 at one depth is a convolution with the path, splatted bilinearly and normalised."""
    shake, camera, (height, width) = sample.draw, sample.camera, size_of(image)
    points = shake.size * unit_shake(shake.anxiety, shake.stream("kernel"), axes=2)
    path, wall = Trajectory(np.pad(points, ((0, 0), (0, 1)))), np.ones((height, width), np.float32)
    return blur(
        image,
        wall,
        Camera(camera.fx, camera.fy, camera.cx, camera.cy),  # A flat kernel knows no lens.
        path,
        "paper",
        threads=threads(),
        keep=sample.keep,
        channels=usual_order(image),
    )


def _subset(items: np.ndarray, sample: Sample) -> np.ndarray:
    """m of the items, with m drawn evenly from 1 to all."""
    rng = sample.draw.stream("subset")
    return rng.permutation(items)[: rng.integers(len(items) or 1) + 1]


def _blur_patches(sample: Sample) -> Array:
    height, width = size_of(sample.image)
    chosen = np.zeros((_PATCH_ROWS, _PATCH_COLUMNS), bool)
    chosen.flat[_subset(np.arange(chosen.size), sample)] = True
    mask = chosen[np.arange(height) * _PATCH_ROWS // height]
    mask = per_pixel(mask[:, np.arange(width) * _PATCH_COLUMNS // width], sample.image)
    return library(mask).where(mask, _convolved(sample.image, sample), sample.image)


def _blur_classes(sample: Sample, ignore: int) -> Array:
    labels = to_numpy(sample.labels)
    present = np.unique(labels)
    moving = np.isin(labels, _subset(present[present != ignore], sample))
    image, mask = to_unit(sample.image), per_pixel(moving.astype(np.float32), sample.image)
    out = _convolved(mask * image, sample) + (1 - _convolved(mask, sample)) * image
    return from_unit(out, sample.image)
