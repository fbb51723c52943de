"""The paper's augmentation, DMBA."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

import numpy as np

from blur3d.augment.transform import Sample, Transform, threads
from blur3d.depth.maps import near_depth
from blur3d.errors import Blur3dError
from blur3d.synth.apply import blur, check_model
from blur3d.synth.encoding import encoding_of
from blur3d.synth.noise import Noise
from blur3d.synth.shake import Shake, check_shake_options, without_strays
from blur3d.values import Array, is_tensor, library

Range = float | tuple[float, float]
"""A number, or the lowest and highest of those to draw evenly from."""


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
        linear, alpha: what the image's numbers mean; see `blur3d.blur`.

    `near`, `rotation` and `drive` may each be a (low, high) range to draw from.

    >>> import numpy as np
    >>> image, depth = np.zeros((48, 64, 3), np.uint8), np.full((48, 64), 5.0)
    >>> DepthBlur(p=1, seed=0)(image, depth).shape
    (48, 64, 3)
    """

    _: KW_ONLY
    model: str = "physical"
    near: Range | None = None
    rotation: Range = 0.0
    drive: Range = 0.0
    noise: Noise | None = None
    linear: bool = False
    alpha: bool | None = None

    needs_depth: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        nears = (None, None) if self.near is None else self._ends("near")
        for end in zip(nears, self._ends("rotation"), self._ends("drive"), strict=True):
            check_shake_options(*end)
        check_model(self.model)
        if isinstance(self.noise, Mapping):
            self.noise = Noise(**self.noise)
        if not isinstance(self.noise, Noise | None):
            raise Blur3dError(f"noise is a blur3d.Noise, not {self.noise!r}")

    def _ends(self, option: str) -> tuple[float, float]:
        given = getattr(self, option)
        try:
            low, high = np.broadcast_to(np.asarray(given, float), 2).tolist()
        except (TypeError, ValueError):
            raise Blur3dError(f"{option} is a number or (low, high), not {given!r}") from None
        if low > high:
            raise Blur3dError(f"{option}'s range runs from low to high, not {given!r}")
        return low, high

    def _drawn(self, option: str, shake: Shake) -> float:
        low, high = self._ends(option)
        return low if low == high else shake.stream(option).uniform(low, high)

    def _check(self, image: Array) -> bool:
        physical, noisy = self.model == "physical", self.noise is not None
        return encoding_of(image, physical, noisy, self.linear, self.alpha).alpha

    def _blur(self, samples: list[Sample]) -> Sequence[Array]:
        depths, paths = [], []
        for sample in samples:
            shake = sample.shake
            if self.near is None:
                near = sample.near or near_depth(sample.depth, sample.keep)
            else:
                near = self._drawn("near", shake)
            depths.append(without_strays(sample.depth, near))
            paths.append(
                shake.path(near, self._drawn("rotation", shake), self._drawn("drive", shake))
            )
        seeds = [sample.shake.noise_seed + sample.frame for sample in samples]
        blurred = blur(
            _joined([sample.image for sample in samples]),
            _joined(depths),
            [sample.camera for sample in samples],
            paths,
            self.model,
            threads=threads(),
            noise=self.noise and [replace(self.noise, seed=seed) for seed in seeds],
            keep=None if samples[0].keep is None else _joined([sample.keep for sample in samples]),
            linear=self.linear,
            alpha=samples[0].alpha,
        )
        return blurred if is_tensor(blurred) and len(samples) > 1 else [blurred]


def _joined(parts: Sequence[Array]) -> Array:
    """One batch, so that a GPU runs a single kernel."""
    return parts[0] if len(parts) == 1 else library(parts[0]).stack(list(parts))
