"""Fixed blurred copies of a test split."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path

from blur3d import augment
from blur3d.errors import Blur3dError
from blur3d.geometry.shake import LEVELS
from blur3d.io.images import write_image
from blur3d.robustness.datasets.base import Frame, Rgb, read_rgb
from blur3d.robustness.datasets.survey import Survey
from blur3d.robustness.depths import Depths
from blur3d.robustness.records import claim
from blur3d.robustness.seeds import named_rng
from blur3d.robustness.settings import Blur
from blur3d.synth.noise import Noise

ROTATION = 0.5
"""The share of a handheld streak that comes from turning."""
NOISE = Noise(shot=2e-4, read=1e-3)


class BlurredSets:
    """`sharp`; `L1` to `L3`, by DMBA; and two kinds of blur that DMBA did not make.

    `kernel-L1` to `kernel-L3` convolve the whole image with a 2D kernel. `handheld-L1` to
    `handheld-L3` use the other blur model, with rotation and sensor noise.
    """

    def __init__(
        self,
        data: Survey,
        names: Sequence[str],
        blur: Blur,
        seed: int,
        folder: Path | None,
        show: bool = True,
    ) -> None:
        self.data, self.seed, self.folder = data, seed, folder
        self.transforms = {name: _transform(name, blur) for name in names}
        self.settings = {"data": data.digest, "blur": asdict(blur), "seed": seed}
        if not names:
            raise Blur3dError("name at least one test set")
        if folder:
            claim(folder, self.settings)
        self.depths = Depths(data.dataset, blur, folder / "depth" if folder else None)
        if any(map(_needs_depth, names)):
            self.depths.prepare(data.frames, show)

    def images(self, frame: Frame) -> dict[str, Rgb]:
        """The frame in each set. Made on first use, and then read from the folder."""
        sharp = read_rgb(frame.image)
        camera = self.data.dataset.camera(frame, *sharp.shape[1::-1])
        depth = cache(lambda: self.depths(frame, sharp))
        images = {}
        for name, transform in self.transforms.items():
            path = self.folder / name / f"{frame.name}.png" if self.folder else None
            if transform is None:
                images[name] = sharp
            elif path and path.exists():
                images[name] = read_rgb(path)
            else:
                # The levels of one kind share a path, and differ in its length only.
                draw = transform.draw(named_rng(self.seed, name.rpartition("-")[0], frame.name))
                images[name] = transform.apply(
                    draw, sharp, depth() if _needs_depth(name) else None, camera, None
                )
                if path:
                    write_image(path, images[name])
        return images


def _needs_depth(name: str) -> bool:
    return not name.startswith(("sharp", "kernel"))


def _transform(name: str, blur: Blur) -> augment.Transform | None:
    kind, _, level = name.rpartition("-")
    if name == "sharp":
        return None
    if name in LEVELS:
        return augment.DepthBlur(
            level, p=1, model=blur.model, near=blur.near, rotation=0, noise=None
        )
    if level in LEVELS and kind == "kernel":
        return augment.MBA(level, p=1)
    if level in LEVELS and kind == "handheld":
        other = "paper" if blur.model == "physical" else "physical"
        return augment.DepthBlur(
            level, p=1, model=other, near=blur.near, rotation=ROTATION, noise=NOISE
        )
    raise Blur3dError(
        f"a test set is sharp, L1, L2 or L3, or a level after kernel- or handheld-, not {name!r}"
    )
