"""Images a second through a DataLoader that decodes, crops, flips and blurs street-sized frames."""

import os
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
import tyro
from workload import load_scene

from blur3d import Camera, DepthBlur
from blur3d.geometry.shake import LEVELS

WIDTH, HEIGHT, CROP = 2048, 1024, 768
METHODS = ("no blur", "albumentations", "DepthBlur")


@dataclass
class Frames(torch.utils.data.Dataset):
    """Every method decodes the image and its labels. DepthBlur also reads the cached depth."""

    image: Path
    camera: Camera
    method: str
    count: int

    def __post_init__(self) -> None:
        import albumentations

        self.depth_blur = DepthBlur(seed=0)
        # The kernels are as long as the streaks that the three levels give the nearest things.
        sizes = [round(share * self.camera.fx) | 1 for share in LEVELS.values()]
        kernels = [albumentations.MotionBlur((size, size), p=1) for size in sizes]
        self.flat_blur = albumentations.Compose([albumentations.OneOf(kernels, p=0.5)], seed=0)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        rng = np.random.default_rng(index)
        left, top = rng.integers(WIDTH - CROP), rng.integers(HEIGHT - CROP)
        crop = np.s_[top : top + CROP, left : left + CROP]
        image = cv2.imread(self.image, cv2.IMREAD_COLOR_RGB)[crop]
        labels = cv2.imread(self.image.with_name("labels.png"), cv2.IMREAD_GRAYSCALE)[crop]
        if self.method == "albumentations":
            image = self.flat_blur(image=image)["image"]
        elif self.method == "DepthBlur":
            depth = np.load(self.image.with_name("depth.npy"), mmap_mode="r")[crop]
            image = self.depth_blur(image, depth, self.camera.cropped(left, top))
        if rng.random() < 0.5:
            image, labels = cv2.flip(image, 1), cv2.flip(labels, 1)
        return torch.from_numpy(image).permute(2, 0, 1), torch.from_numpy(labels)


def rate(frames: Frames, workers: int) -> float:
    start = time.perf_counter()
    for _ in torch.utils.data.DataLoader(frames, batch_size=8, num_workers=workers):
        pass
    return len(frames) / (time.perf_counter() - start)


def main(scene: Path | None = None, workers: int = 2, count: int = 320, rounds: int = 3) -> None:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    cv2.setNumThreads(0)
    image, depth, camera = load_scene(scene).resized(WIDTH, HEIGHT)
    DepthBlur(p=1)(image, depth, camera)  # Compiles.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "depth.npy", depth.astype(np.float16))
        cv2.imwrite(folder / "labels.png", np.log(depth).clip(0, 18).astype(np.uint8))
        for file in folder / "frame.png", folder / "frame.jpg":
            cv2.imwrite(file, image[..., ::-1])
            sets = [Frames(file, camera, method, count) for method in METHODS]
            rounds_of_rates = [[rate(frames, workers) for frames in sets] for _ in range(rounds)]
            rates = [statistics.median(own) for own in zip(*rounds_of_rates, strict=True)]
            listed = ", ".join(f"{m} {r:.1f}" for m, r in zip(METHODS, rates, strict=True))
            print(f"{file.suffix}: {listed} images/s; DepthBlur keeps {rates[2] / rates[1]:.0%}")


if __name__ == "__main__":
    tyro.cli(main)
