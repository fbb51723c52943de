"""What a pose estimator saw in one video, and which of its files belongs to which camera."""

import re
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.measure.keypoints.individuals import LEAST_SCORE, Individual, point_names
from blur3d.measure.keypoints.openpose import from_json
from blur3d.measure.keypoints.tables import from_table, table_text
from blur3d.measure.point_table import MOST_POINTS

__all__ = ["Individual", "by_camera", "files_of", "is_keypoints", "point_names", "read_keypoints"]

_LEAST_PRESENCE = 0.25
"""As a share of the frames of whoever is seen most. Less is a passer-by, or a false detection."""


def is_keypoints(path: Path) -> bool:
    """Whether a pose estimator wrote it. If not, it is taken for a table of clicks."""
    if path.is_dir() or path.suffix.lower() == ".json":
        return True
    if path.suffix.lower() in (".h5", ".slp"):
        raise Blur3dError(f"{path} is not text; export it as CSV from DeepLabCut or SLEAP")
    return bool(table_text(path))


def files_of(path: Path) -> list[Path]:
    """All that a table, a camera's keypoints or a folder of those may be read from."""
    if not path.is_dir():
        return [path]
    found = (file for depth in ("*", "*/*") for file in sorted(path.glob(depth)))
    return [file for file in found if _is_data(file)]


def by_camera(path: Path, cameras: Sequence[str]) -> dict[str, Path]:
    """Each camera's CSV or folder of JSON files, by the camera's name in its own or its files'."""
    entries = [e for e in sorted(path.glob("*")) if _frame_files(e) or _is_keypoint_table(e)]
    entries = entries or [path] * (path.is_file() or bool(_frame_files(path)))
    found: dict[str, Path] = {}
    for entry in entries:
        mentions = (
            [name for name in cameras if _mentions(titled.name, name)]
            for titled in (entry, *_frame_files(entry)[:1])
        )
        names = next(filter(None, mentions), [])
        names = names or list(cameras) * (len(cameras) == len(entries) == 1)
        if names and (other := found.setdefault(max(names, key=len), entry)) != entry:
            raise Blur3dError(f"{other} and {entry} are of the same camera; keep one there")
    if not found:
        raise Blur3dError(
            f"{path} holds no keypoints that are named after a video; name them as "
            f"{cameras[0]}_json or {cameras[0]}.csv"
        )
    return found


def read_keypoints(path: Path) -> list[Individual]:
    """A CSV file, a folder with a JSON file for each frame, or one of those files."""
    if path.is_dir() or path.suffix.lower() == ".json":
        found = from_json(path, _frame_files(path) if path.is_dir() else [path])
    else:
        found = from_table(path)
    seen = [np.isfinite(each.pixels).any(axis=(1, 2)).sum() for each in found]
    if not any(seen):
        raise Blur3dError(f"{path} has no keypoint with a score of {LEAST_SCORE} or more")
    least = [1 if each.is_labelled else _LEAST_PRESENCE * max(seen) for each in found]
    found = list(compress(found, np.greater_equal(seen, least)))
    if max(np.nanmax(each.pixels) for each in found) <= 1:
        raise Blur3dError(f"the keypoints of {path} lie between 0 and 1; write them in pixels")
    if sum(len(each.joints) for each in found) > MOST_POINTS:
        raise Blur3dError(f"{path} has over {MOST_POINTS} keypoints in a frame; split it")
    return found


def _is_data(file: Path) -> bool:
    return file.suffix.lower() in (".json", ".csv") and file.name[0] != "." and file.is_file()


def _is_keypoint_table(file: Path) -> bool:
    return file.suffix.lower() == ".csv" and _is_data(file) and is_keypoints(file)


def _frame_files(folder: Path) -> list[Path]:
    return sorted(f for f in folder.glob("*") if f.suffix.lower() == ".json" and _is_data(f))


def _mentions(name: str, camera: str) -> bool:
    """
    >>> _mentions("Cam01DLC_resnet.csv", "cam01"), _mentions("cam10_json", "cam1")
    (True, False)
    """
    return bool(
        re.search(rf"(?<![^\W_]){re.escape(camera)}(?![a-z\d])", name.replace("DLC", "_"), re.I)
    )
