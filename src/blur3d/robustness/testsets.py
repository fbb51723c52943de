"""Fixed blurred copies of a test split."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path

from blur3d.errors import Blur3dError
from blur3d.io.images import write_image
from blur3d.robustness.datasets.base import Frame, Rgb, read_rgb
from blur3d.robustness.datasets.survey import Survey
from blur3d.robustness.depths import Depths
from blur3d.robustness.records import claim
from blur3d.robustness.seeds import named_rng
from blur3d.robustness.settings import DEFAULT_MACHINE, Blur, Machine
from blur3d.robustness.transforms import set_transform

_FILES = r"(\w+-)?L\d/.*\.png|depth/.*\.npy"


class BlurredSets:
    """The test sets with these names (see `set_transform`), kept in a locked `folder` if given."""

    def __init__(
        self,
        data: Survey,
        names: Sequence[str],
        blur: Blur,
        seed: int,
        folder: Path | None,
        machine: Machine = DEFAULT_MACHINE,
        overwrite: bool = False,
    ) -> None:
        if not names:
            raise Blur3dError("name at least one test set")
        self.data, self.seed, self.folder = data, seed, folder
        self.transforms = {name: set_transform(name, blur) for name in names}
        self.settings = {
            "data": data.digest,
            "calibration": data.calibration,
            "blur": asdict(blur),
            "seed": seed,
        }
        self.depths = Depths(
            data.dataset, blur, folder / "depth" if folder else None, machine.device
        )
        if folder:
            self.settings |= self.depths.settings(data.frames)
            claim(
                folder, self.settings, names=_FILES, inputs=[data.dataset.root], overwrite=overwrite
            )
        if any(transform and transform.needs_depth for transform in self.transforms.values()):
            self.depths.prepare(data.frames, machine.show)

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
                    draw, sharp, depth() if transform.needs_depth else None, camera
                )
                if path:
                    write_image(path, images[name])
        return images
