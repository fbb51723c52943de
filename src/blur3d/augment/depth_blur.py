"""The paper's augmentation, DMBA."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

from blur3d.augment.transform import Sample, Transform, threads
from blur3d.depth.maps import near_depth
from blur3d.synth.apply import blur, check_model
from blur3d.synth.noise import Noise
from blur3d.synth.shake import check_shake_options, without_strays
from blur3d.values import Array, is_tensor, library


@dataclass(eq=False)
class DepthBlur(Transform):
    """Camera shake in 3D: near things streak and far things stay sharp.

    Args:
        level, p, seed, anxiety: as for every `Transform`.
        model: "physical" or "paper"; see `blur3d.blur`.
        near: the depth that the level refers to, such as a data set's nearest road. By default it
            is each image's own 2nd percentile, and the depth's unit does not matter.
        rotation: the share of the streak, 0 to 1, that comes from turning and so blurs far things.
        drive: steady travel along z during the exposure: speed × exposure time, in metres.
        noise: sensor noise, drawn anew for each image.

    >>> import numpy as np
    >>> image, depth = np.zeros((48, 64, 3), np.uint8), np.full((48, 64), 5.0)
    >>> DepthBlur(p=1, seed=0)(image, depth).shape
    (48, 64, 3)
    """

    _: KW_ONLY
    model: str = "physical"
    near: float | None = None
    rotation: float = 0.0
    drive: float = 0.0
    noise: Noise | None = None

    needs_depth: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_shake_options(self.near, self.rotation, self.drive)
        check_model(self.model)

    def _blur(self, samples: list[Sample]) -> Sequence[Array]:
        depths, paths = [], []
        for sample in samples:
            near = self.near or sample.near or near_depth(sample.depth, sample.keep)
            depths.append(without_strays(sample.depth, near))
            paths.append(sample.shake.path(near, self.rotation, self.drive))
        shakes, images, cameras, _, _, keeps, _ = zip(*samples, strict=True)
        blurred = blur(
            _joined(images),
            _joined(depths),
            cameras,
            paths,
            self.model,
            threads=threads(),
            noise=self.noise and [replace(self.noise, seed=shake.noise_seed) for shake in shakes],
            keep=None if keeps[0] is None else _joined(keeps),
        )
        return blurred if is_tensor(blurred) and len(samples) > 1 else [blurred]


def _joined(parts: Sequence[Array]) -> Array:
    """One batch, so that a GPU runs a single kernel."""
    return parts[0] if len(parts) == 1 else library(parts[0]).stack(list(parts))
