"""Training examples. The k-th of a run depends on the seed and k alone.

So a run resumes exactly, with any number of workers, and all recipes see the same crops.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor
from torch.utils.data import Dataset
from torchvision.transforms.v2 import functional as colour

from blur3d.robustness.datasets.base import IGNORE, Frame, Labels, Rgb, read_rgb
from blur3d.robustness.datasets.survey import Survey
from blur3d.robustness.resizing import resized, resized_labels, scaled_size
from blur3d.robustness.settings import Job
from blur3d.synth.warp import Warp

Augment = Callable[[Frame, Rgb, np.random.Generator], tuple[Rgb, Warp | None]]

_ORDER, _GEOMETRY, _BLUR = range(3)


class Examples(Dataset):
    """Blur comes first, on the whole frame at its own resolution, as in a camera."""

    def __init__(self, data: Survey, job: Job, augment: Augment, continued: bool) -> None:
        self.data, self.job, self.augment = data, job, augment
        self.key = (job.seed, int(continued))  # A continued run must not replay the first one.

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        epoch, place = divmod(index, len(self.data.frames))
        frame = self.data.frames[_order(len(self.data.frames), (*self.key, _ORDER, epoch))[place]]
        sharp = read_rgb(frame.image)
        seen, warp = self.augment(frame, sharp, np.random.default_rng([*self.key, _BLUR, index]))
        rng = np.random.default_rng([*self.key, _GEOMETRY, index])
        if self.job.network.task == "depth":
            return self._triplet(frame, sharp, seen, rng)
        truth = self.data.dataset.truth(frame)
        return self._crop(seen, warp.mask(truth) if warp else truth, rng)

    def _crop(self, seen: Rgb, truth: Labels, rng: np.random.Generator) -> dict[str, Tensor]:
        side = self.job.schedule.crop
        size = scaled_size(seen, self.job.network.scale * rng.uniform(*self.job.schedule.zoom))
        left, top = (rng.integers(max(length - side, 0) + 1) for length in size)
        window = np.s_[top : top + side, left : left + side]
        image = resized(seen, *size)[window]
        labels = resized_labels(truth, *size)[window]
        padding = [(0, side - length) for length in labels.shape]
        image = np.pad(image, [*padding, (0, 0)], mode="edge")
        labels = np.pad(labels, padding, constant_values=IGNORE)
        if rng.random() < 0.5:
            image, labels = image[:, ::-1], labels[:, ::-1]
        return {"input": self._jitter(as_tensor(image), rng), "labels": torch.tensor(labels.copy())}

    def _triplet(
        self, frame: Frame, sharp: Rgb, seen: Rgb, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        height, width = self.job.network.size
        rows, columns = sharp.shape[:2]
        camera = self.data.dataset.camera(frame, columns, rows)
        zoom = rng.uniform(*self.job.schedule.zoom)
        size = round(zoom * width), round(zoom * height)
        left, top = int(rng.integers(size[0] - width + 1)), int(rng.integers(size[1] - height + 1))
        camera = camera.scaled(size[0] / columns, size[1] / rows).cropped(left, top)
        before, after = map(read_rgb, frame.neighbours)
        images = np.stack([resized(image, *size) for image in (before, sharp, after, seen)])
        images = images[:, top : top + height, left : left + width]
        if rng.random() < 0.5:
            images, camera = images[:, :, ::-1], camera.mirrored(width)
        plain = as_tensor(images)
        jittered = self._jitter(plain, rng) if rng.random() < 0.5 else plain
        return {
            "input": jittered[3],
            "jittered": jittered[:3],
            "frames": plain[:3],
            "intrinsics": torch.tensor(camera.matrix, dtype=torch.float32),
        }

    def _jitter(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        for adjust in (colour.adjust_brightness, colour.adjust_contrast, colour.adjust_saturation):
            images = adjust(images, 1 + self.job.schedule.jitter * rng.uniform(-1, 1))
        return images


def as_tensor(
    images: UInt8[np.ndarray, "*batch height width 3"],
) -> Float[Tensor, "*batch 3 height width"]:
    return torch.from_numpy(images.copy()).movedim(-1, -3) / 255


@lru_cache(maxsize=2)
def _order(frames: int, key: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(key).permutation(frames)
