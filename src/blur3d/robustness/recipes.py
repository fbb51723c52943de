"""The ways to train that are compared: each is a blur applied to training images."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from blur3d.augment import MotionBlur
from blur3d.extras import needs
from blur3d.geometry.shake import LEVELS
from blur3d.robustness.datasets.base import DataSet, Frame, Rgb
from blur3d.robustness.depths import Depths
from blur3d.robustness.seeds import named_rng
from blur3d.robustness.settings import Job
from blur3d.robustness.transforms import recipe_transform
from blur3d.synth.warp import Warp


class Recipe:
    """Turns a sharp training image into what the network gets to see."""

    def __init__(
        self, job: Job, dataset: DataSet, depth_cache: Path, device: str | None = None
    ) -> None:
        self.job, self.dataset = job, dataset
        self.transform = recipe_transform(job)
        self.motion = self.transform.source if isinstance(self.transform, MotionBlur) else None
        self.line_blur = _line_blur() if job.recipe == "albumentations" else None
        needs_depth = (
            self.motion.travels if self.motion else self.transform and self.transform.needs_depth
        )
        self.depths = Depths(dataset, job.blur, depth_cache, device) if needs_depth else None

    def settings(self, frames: list[Frame]) -> dict[str, Any]:
        """What this recipe's result depends on."""
        settings: dict[str, Any] = {"name": self.job.recipe}
        if self.transform or self.line_blur:
            p = self.transform.p if self.transform else self.job.probability
            settings |= {"probability": p, "strength": self.job.blur.strength}
        if self.motion:
            settings["motion"] = self.motion.to_dict()
        if self.depths:
            settings |= asdict(self.job.blur) | self.depths.settings(frames)
        return settings

    def prepare(self, frames: list[Frame], show: bool) -> None:
        if self.depths:
            self.depths.prepare(frames, show)

    def __call__(
        self, frame: Frame, image: Rgb, rng: np.random.Generator
    ) -> tuple[Rgb, Warp | None]:
        """Also where a rolling shutter leaves the labels."""
        if self.line_blur and rng.random() < self.job.probability:
            focal = self.dataset.camera(frame, *image.shape[1::-1]).fx
            longest = max(round(self.job.blur.strength * LEVELS["L3"] * focal) | 1, 3)
            blur = self.line_blur((3, longest), allow_shifted=False, p=1)
            blur.set_random_seed(int(rng.integers(2**32)))
            return blur(image=image)["image"], None
        if self.job.recipe == "finetuning":  # One fixed blurred copy, which need not be stored.
            rng = named_rng(self.job.seed, "finetuning", frame.name)
        if self.transform is None or (draw := self.transform.draw(rng)) is None:
            return image, None
        camera = self.dataset.camera(frame, *image.shape[1::-1])
        depth = self.depths(frame, image) if self.depths else None
        labels = self.dataset.truth(frame) if self.transform.needs_labels else None
        scene = draw, image, depth, camera, labels
        return self.transform.apply(*scene), self.transform.warp(*scene)


def _line_blur() -> Any:
    os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # Else its import goes online.
    with needs("albumentations"):
        import albumentations

    return albumentations.MotionBlur
