"""The ways to train that the paper compares: each is a blur applied to training images."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from blur3d.robustness.datasets.base import DataSet, Frame, Rgb
from blur3d.robustness.depths import Depths
from blur3d.robustness.seeds import named_rng
from blur3d.robustness.settings import Job
from blur3d.robustness.transforms import recipe_transform


class Recipe:
    """Turns a sharp training image into what the network gets to see."""

    def __init__(
        self, job: Job, dataset: DataSet, depth_cache: Path, device: str | None = None
    ) -> None:
        self.job, self.dataset = job, dataset
        self.transform = recipe_transform(job.recipe, job.blur, job.probability)
        needs_depth = self.transform and self.transform.needs_depth
        self.depths = Depths(dataset, job.blur, depth_cache, device) if needs_depth else None

    def settings(self, frames: list[Frame]) -> dict[str, Any]:
        """What this recipe's result depends on."""
        settings: dict[str, Any] = {"name": self.job.recipe}
        if self.transform:
            settings |= {"probability": self.transform.p, "strength": self.job.blur.strength}
        if self.depths:
            settings |= asdict(self.job.blur) | self.depths.settings(frames)
        return settings

    def prepare(self, frames: list[Frame], show: bool) -> None:
        if self.depths:
            self.depths.prepare(frames, show)

    def __call__(self, frame: Frame, image: Rgb, rng: np.random.Generator) -> Rgb:
        if self.job.recipe == "finetuning":  # One fixed blurred copy, which need not be stored.
            rng = named_rng(self.job.seed, "finetuning", frame.name)
        if self.transform is None or (draw := self.transform.draw(rng)) is None:
            return image
        camera = self.dataset.camera(frame, *image.shape[1::-1])
        depth = self.depths(frame, image) if self.depths else None
        labels = self.dataset.truth(frame) if self.transform.needs_labels else None
        return self.transform.apply(draw, image, depth, camera, labels)
