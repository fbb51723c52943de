"""Fixed blurred copies of a test split."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from blur3d.augment import MotionBlur, Transform
from blur3d.errors import Blur3dError
from blur3d.io.files import sha256
from blur3d.io.images import write_image
from blur3d.io.receipts import job_key
from blur3d.robustness.claims import claim
from blur3d.robustness.datasets.base import Frame, Rgb, read_rgb
from blur3d.robustness.datasets.survey import Survey
from blur3d.robustness.depths import Depths
from blur3d.robustness.seeds import named_rng
from blur3d.robustness.settings import DEFAULT_MACHINE, Blur, Machine
from blur3d.robustness.transforms import set_transform
from blur3d.synth.motion import Motion

TestSets = Sequence[str] | Mapping[str, str | Motion]
"""What `set_transform` takes, each under its own name or under another."""

_FILES = r"((\w+-)?L\d|motion-\w+)/.*\.png|depth/.*\.npy"


class BlurredSets:
    """The test sets with these names (see `set_transform`), kept in a locked `folder` if given."""

    def __init__(
        self,
        data: Survey,
        names: TestSets,
        blur: Blur,
        seed: int,
        folder: Path | None,
        machine: Machine = DEFAULT_MACHINE,
        overwrite: bool = False,
    ) -> None:
        if not names:
            raise Blur3dError("name at least one test set")
        self.data, self.seed, self.folder = data, seed, folder
        named = names if isinstance(names, Mapping) else {name: name for name in names}
        if not all(isinstance(name, str) for name in named):
            raise Blur3dError('give each motion a name, as in test_sets={"mine": motion}')
        self.transforms = {name: set_transform(kind, blur) for name, kind in named.items()}
        self.places = {name: _place(kind, self.transforms[name]) for name, kind in named.items()}
        """Each set's folder, which tells its blur."""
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
        return {name: image for name, (image, _) in self.examples(frame, None).items()}

    def examples(self, frame: Frame, truth: np.ndarray | None) -> dict[str, tuple[Rgb, Any]]:
        """The frame in each set, and its truth where that set's rolling shutter leaves it."""
        sharp = read_rgb(frame.image)
        camera = self.data.dataset.camera(frame, *sharp.shape[1::-1])
        depth = cache(lambda: self.depths(frame, sharp))
        examples = {}
        for name, transform in self.transforms.items():
            if transform is None:
                examples[name] = sharp, truth
                continue
            path = self.folder and self.folder / self.places[name] / f"{frame.name}.png"
            # The sets of one kind share a path, and differ in its length only.
            draw = transform.draw(
                named_rng(self.seed, self.places[name].rpartition("-")[0], frame.name)
            )
            stored = read_rgb(path) if path and path.exists() else None
            wanted = transform.needs_depth and (stored is None or transform.moves_labels)
            scene = sharp, depth() if wanted else None, camera
            image, moved = transform.apply(draw, *scene) if stored is None else stored, truth
            if path and stored is None:
                write_image(path, image)
            if truth is not None and (warp := transform.warp(draw, *scene)):
                moved = warp.depth(truth) if self.data.dataset.task == "depth" else warp.mask(truth)
            examples[name] = image, moved
        return examples


def _place(kind: str | Motion, transform: Transform | None) -> str:
    if not isinstance(transform, MotionBlur):
        return str(kind)
    motion = transform.source
    stored = motion.to_dict() | {"log": motion.log and sha256(Path(motion.log))}
    return f"motion-{job_key(stored)[:16]}"
