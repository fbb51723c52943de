"""Segmentation sets that are a folder of images beside a folder of labels."""

from pathlib import Path

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.robustness.datasets.base import IGNORE, DataSet, Frame, Labels, Split, matched
from blur3d.robustness.datasets.labels import read_labels
from blur3d.text import read_text


class Folders(DataSet):
    """`images/SPLIT` and `labels/SPLIT`, or `SPLIT/images` and `SPLIT/labels`, with classes.txt."""

    title = "image and label folders"
    task = "segmentation"
    ignored: tuple[int, ...] = (IGNORE,)

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.classes = self.classes or read_classes(root / "classes.txt")

    def frames(self, split: Split) -> list[Frame]:
        images, labels = self.folders(split)
        if split == "test" and not images.is_dir():
            images, labels = self.folders("val")
        if not images.is_dir():
            raise Blur3dError(f"{images} is missing; it should hold the {split} images")
        return [
            Frame(self.name_of(image), image, truth) for image, truth in matched(images, labels)
        ]

    def folders(self, split: Split) -> tuple[Path, Path]:
        if (self.root / "images").is_dir():
            return self.root / "images" / split, self.root / "labels" / split
        return self.root / split / "images", self.root / split / "labels"

    def truth(self, frame: Frame) -> Labels:
        assert frame.truth
        index_of = {index: index for index in range(len(self.classes))}
        return read_labels(frame.truth, index_of | dict.fromkeys(self.ignored, IGNORE))

    def camera(self, frame: Frame, width: int, height: int) -> Camera:
        return Camera.from_fov(width, height)


class CamVid(Folders):
    """SegNet's 11-class CamVid: `SPLIT` and `SPLITannot`."""

    title = "CamVid"
    classes = (
        *("Sky", "Building", "Pole", "Road", "Pavement", "Tree"),
        *("SignSymbol", "Fence", "Car", "Pedestrian", "Bicyclist"),
    )
    ignored = (11, IGNORE)
    FOV_DEG = 48.7
    """It has no intrinsics. Cityscapes' field of view makes streaks the same share of the width."""

    def folders(self, split: Split) -> tuple[Path, Path]:
        return self.root / split, self.root / f"{split}annot"

    def camera(self, frame: Frame, width: int, height: int) -> Camera:
        return Camera.from_fov(width, height, self.FOV_DEG)


def read_classes(path: Path) -> tuple[str, ...]:
    """One name a line; the first line is label 0."""
    names = tuple(line.strip() for line in read_text(path).rstrip().splitlines())
    if "" in names:
        raise Blur3dError(f"line {names.index('') + 1} of {path} is empty; name a class on each")
    if not 2 <= len(names) <= IGNORE:
        raise Blur3dError(f"{path} must name 2 to {IGNORE} classes, one a line, not {len(names)}")
    return names
