"""The ways to train that the paper compares: each is a blur applied to training images."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from blur3d import augment
from blur3d.robustness.datasets.base import DataSet, Frame, Rgb
from blur3d.robustness.depths import Depths
from blur3d.robustness.seeds import named_rng
from blur3d.robustness.settings import Job
from blur3d.robustness.testsets import NOISE, ROTATION


class Recipe:
    """Turns a sharp training image into what the network gets to see."""

    def __init__(self, job: Job, dataset: DataSet, depth_cache: Path) -> None:
        self.job, self.dataset = job, dataset
        self.transform = _transform(job)
        self.depths = Depths(dataset, job.blur, depth_cache) if "dmba" in _parts(job) else None

    def settings(self) -> dict[str, Any]:
        """What this recipe's result depends on."""
        settings: dict[str, Any] = {"name": self.job.recipe}
        if self.job.recipe not in ("pretrained", "finetuning"):
            settings["probability"] = self.job.probability
        return settings | ({"blur": asdict(self.job.blur)} if self.depths else {})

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
        labels = self.dataset.truth(frame) if "ccmba" in _parts(self.job) else None
        return self.transform.apply(draw, image, depth, camera, labels)


def _parts(job: Job) -> list[str]:
    return job.recipe.split("+")


def _transform(job: Job) -> augment.Transform | None:
    p = job.probability
    camera_blur: dict[str, Any] = {"p": p, "model": job.blur.model, "near": job.blur.near}
    return {
        "pretrained": lambda: None,
        "finetuning": lambda: augment.MBA(p=1),
        "mba": lambda: augment.MBA(p=p),
        "randmba": lambda: augment.RandMBA(p=p),
        "ccmba": lambda: augment.CCMBA(p=p),
        "dmba": lambda: augment.DepthBlur(**camera_blur, rotation=0, noise=None),
        "ccmba+dmba": lambda: augment.CCMBADepthBlur(**camera_blur, rotation=0, noise=None),
        "dmba+rotation": lambda: augment.DepthBlur(**camera_blur, rotation=ROTATION, noise=None),
        "dmba+noise": lambda: augment.DepthBlur(**camera_blur, rotation=0, noise=NOISE),
    }[job.recipe]()
