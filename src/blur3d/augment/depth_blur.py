"""The paper's augmentation, DMBA."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from blur3d.augment.batch import Batch, CardPlan
from blur3d.augment.samples import Sample, rendered
from blur3d.augment.shaken import Shaken
from blur3d.depth.maps import near_depth
from blur3d.geometry.camera import Camera
from blur3d.synth.apply import check_model
from blur3d.synth.batch import NoiseBatch
from blur3d.synth.card import sent
from blur3d.synth.encoding import encoding_of
from blur3d.synth.exposure import CameraExposure, Encoding
from blur3d.synth.layout import Opened
from blur3d.synth.noise import Noise
from blur3d.synth.ranges import Range, ends
from blur3d.synth.shake import CLOSEST, Shake, check_shake_options, floored, without_strays
from blur3d.synth.variant import Variant
from blur3d.values import Array


@dataclass(eq=False)
class DepthBlur(Shaken):
    """The paper's camera shake in 3D: near things streak and far things stay sharp.

    Args:
        level: "L1", "L2", "L3" or the nearest things' streak as a share of the focal length (L3 is
            0.02), or several to choose from.
        p, seed: as for `MotionBlur`.
        anxiety: "A1", "A2" or "A3", or several to choose from.
        model: "physical" or "paper"; see `blur3d.blur`.
        near: the depth that the level refers to, such as a data set's nearest road. By default it
            is each image's own 2nd percentile, and the depth's unit does not matter.
        rotation: the share of the streak, 0 to 1, that comes from turning and so blurs far things.
        drive: steady travel along z during the exposure: speed × exposure time, in metres.
        noise: sensor noise, drawn anew for each image.
        linear, alpha, channels: what the image's numbers mean; see `blur3d.blur`.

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

    needs_depth = plans_batches = True

    def __post_init__(self) -> None:
        super().__post_init__()
        nears = (None, None) if self.near is None else self._ends("near")
        for end in zip(nears, self._ends("rotation"), self._ends("drive"), strict=True):
            check_shake_options(*end)
        check_model(self.model)
        self.noise = Noise.of(self.noise)

    def _ends(self, option: str) -> tuple[float, float]:
        return ends(getattr(self, option), option)

    def _drawn(self, option: str, shake: Shake) -> float:
        low, high = self._ends(option)
        return low if low == high else shake.stream(option).uniform(low, high)

    def _check(self, image: Opened, labels: Array | None, boxes: np.ndarray | None) -> Encoding:
        physical, noisy = self.model == "physical", self.noise is not None
        return encoding_of(image.pixels, physical, noisy, self.linear, image.alpha(self.alpha))

    def _planned(self, samples: list[Sample]) -> list[Sample]:
        return [self._scene(sample) for sample in samples]

    def _scene(self, sample: Sample) -> Sample:
        shake = sample.draw
        if self.near is None:
            near = sample.near or near_depth(sample.depth, sample.keep)
        else:
            near = self._drawn("near", shake)
        exposure = self._exposure(shake, sample.camera, near)
        return sample._replace(exposure=exposure, depth=without_strays(sample.depth, near))

    def _card_plan(self, batch: Batch) -> CardPlan:
        from blur3d.synth.gpu.holes import near_depths

        depths: Array = batch.chosen(batch.depths)
        nears = np.full(len(batch.draws), batch.near or 1.0)
        if self.near is not None:
            nears[:] = [self._drawn("near", shake) for shake in batch.draws]
        elif not batch.near:
            found = near_depths(
                depths, None if batch.keeps is None else batch.chosen(batch.keeps != 0)
            )
            if any(self._ends("drive")):  # It is in metres, so the host must know the near depth.
                nears[:] = found.flatten().tolist()
            else:
                depths = depths / found
        floors = sent((CLOSEST * nears).astype(np.float32)[:, None, None], depths)
        exposures = list(map(self._exposure, batch.draws, batch.cameras, nears.tolist()))
        noise = NoiseBatch.of(list(map(self._noise, batch.draws, batch.frames)))
        return CardPlan.of(exposures, floored(depths.float(), floors), noise)

    def _exposure(self, shake: Shake, camera: Camera, near: float) -> CameraExposure:
        path = shake.path(near, self._drawn("rotation", shake), self._drawn("drive", shake))
        return CameraExposure(camera, path, self.model == "physical", None, False, Variant.BASIC)

    def _noise(self, shake: Shake, frame: int) -> Noise | None:
        return self.noise and replace(self.noise, seed=shake.noise_seed + frame)

    def _blur(self, samples: list[Sample]) -> Sequence[Array]:
        return rendered(samples, [self._noise(s.draw, s.frame) for s in samples], with_depth=True)
