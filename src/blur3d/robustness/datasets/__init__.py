"""Readers for Cityscapes, KITTI raw, CamVid, plain folders, GoPro and REDS."""

from pathlib import Path

from blur3d.errors import Blur3dError
from blur3d.robustness.datasets.base import DataSet
from blur3d.robustness.datasets.cityscapes import Cityscapes
from blur3d.robustness.datasets.folders import CamVid, Folders
from blur3d.robustness.datasets.kitti import Kitti
from blur3d.robustness.settings import Task

_SIGNS: dict[type[DataSet], tuple[str, ...]] = {
    Cityscapes: ("leftImg8bit",),
    CamVid: ("trainannot", "valannot", "testannot"),
    Kitti: ("*_files.txt", "*/calib_cam_to_cam.txt"),
    Folders: ("images", "train/images", "val/images", "test/images"),
}


def open_dataset(root: Path | str, task: Task | None = None) -> DataSet:
    """The data set in `root`, known by its layout."""
    root = Path(root)
    if not root.is_dir():
        raise Blur3dError(f"{root} is not a folder; give the data set's top folder")
    for kind, signs in _SIGNS.items():
        if any(any(root.glob(sign)) for sign in signs):
            if task not in (None, kind.task):
                raise Blur3dError(f"{root} holds {kind.title}, for {kind.task} and not for {task}")
            return kind(root)
    raise Blur3dError(
        f"{root} has no known layout; expected leftImg8bit/ (Cityscapes), trainannot/ (CamVid), "
        "train_files.txt (KITTI), or images/, labels/ and classes.txt"
    )
