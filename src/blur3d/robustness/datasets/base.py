"""What every data set offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from jaxtyping import Float, UInt8

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.io.images import IMAGE_SUFFIXES, read_image, to_rgb8
from blur3d.robustness.settings import Task

Split = Literal["train", "val", "test"]
Rgb = UInt8[np.ndarray, "height width 3"]
Labels = UInt8[np.ndarray, "height width"]
Depth = Float[np.ndarray, "height width"]

IGNORE = 255
"""The label of pixels that are neither trained on nor scored."""


@dataclass(frozen=True)
class Frame:
    """The files of one example."""

    name: str
    """The image's path inside the data set."""
    image: Path
    truth: Path | None = None
    """Its labels or its lidar scan."""
    neighbours: tuple[Path, ...] = ()
    """The video frames before and after it."""


class DataSet(ABC):
    """A folder of images with their ground truth."""

    title: str
    task: Task
    classes: tuple[str, ...] = ()
    camera_height_m = 1.3

    def __init__(self, root: Path) -> None:
        self.root = root

    @abstractmethod
    def frames(self, split: Split) -> list[Frame]:
        """The split's examples, in a fixed order."""

    @abstractmethod
    def truth(self, frame: Frame) -> Labels | Depth:
        """Class indices with `IGNORE`, or depth in metres with 0 where there is none."""

    @abstractmethod
    def camera(self, frame: Frame, width: int, height: int) -> Camera:
        """The intrinsics of the frame's image, which has this size."""

    def sensor_depth(self, frame: Frame) -> Depth:
        """Measured depth in metres, with 0 where there is none."""
        raise Blur3dError(
            f"{self.root} has no measured depth; use --depth model, prior or a folder"
        )

    def name_of(self, image: Path) -> str:
        return image.relative_to(self.root).as_posix()


def read_rgb(path: Path) -> Rgb:
    return to_rgb8(read_image(path).pixels)


def images_in(folder: Path, pattern: str = "**/*") -> list[Path]:
    """The images under `folder`, sorted, without hidden files such as macOS's `._` twins."""
    return sorted(
        path
        for path in folder.glob(pattern)
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def by_stem(folder: Path) -> dict[str, Path]:
    """The images under `folder`, by their path inside it without the suffix."""
    found: dict[str, Path] = {}
    for path in images_in(folder):
        stem = path.relative_to(folder).with_suffix("").as_posix()
        if found.setdefault(stem, path) != path:
            raise Blur3dError(f"{found[stem]} and {path} share a name; remove one")
    return found


def matched(first: Path, second: Path) -> list[tuple[Path, Path]]:
    """The images of two folders, paired by name. One without a partner is an error."""
    ones, others = by_stem(first), by_stem(second)
    for stem in sorted(ones.keys() ^ others.keys()):
        present, folder = (ones[stem], second) if stem in ones else (others[stem], first)
        raise Blur3dError(f"{folder / stem}.* is missing; add it, or remove {present}")
    return [(path, others[stem]) for stem, path in ones.items()]
