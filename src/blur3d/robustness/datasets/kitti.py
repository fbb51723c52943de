"""KITTI raw, with split lists and lidar ground truth."""

import re
from functools import lru_cache
from pathlib import Path

import numpy as np
from jaxtyping import Float

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.robustness.datasets.base import DataSet, Depth, Frame, Split
from blur3d.text import read_text

_LINE = re.compile(r"(\S.*?)\s+(\d+)\s+([lr])")
_CAMERA_OF_SIDE = {"l": "02", "r": "03"}


class Kitti(DataSet):
    """`DATE/DRIVE/image_02/data`, beside `SPLIT_files.txt` with lines of `folder index l|r`."""

    title = "KITTI"
    task = "depth"
    camera_height_m = 1.65

    def frames(self, split: Split) -> list[Frame]:
        path = self.root / f"{split}_files.txt"
        if not path.is_file():
            raise Blur3dError(f"{path} is missing; put the Eigen split's list there, or your own")
        frames = []
        for number, line in enumerate(read_text(path).splitlines(), 1):
            if not line.strip():
                continue
            found = _LINE.fullmatch(line.strip().replace("\\", "/"))
            if not found or Path(found[1]).is_absolute() or ".." in Path(found[1]).parts:
                raise Blur3dError(
                    f"line {number} of {path} is not `folder index l|r` with a folder inside "
                    f"{self.root}: {line[:80]!r}"
                )
            frames.append(self._frame(self.root / found[1], int(found[2]), found[3], split))
        return frames

    def truth(self, frame: Frame) -> Depth:
        """The Eigen protocol's ground truth, which takes the lidar's forward axis as depth."""
        drive, date = frame.image.parents[2], frame.image.parents[3]
        points = read_scan(drive / "velodyne_points" / "data" / f"{frame.image.stem}.bin")
        lidar = date / "calib_velo_to_cam.txt"
        camera_from_lidar = np.c_[_entry(lidar, "R", 3, 3), _entry(lidar, "T", 3, 1)]
        rectified = _entry(date / "calib_cam_to_cam.txt", "R_rect_00", 3, 3) @ camera_from_lidar
        projection, size = self._rectified(frame)
        return project_scan(points, projection @ np.r_[rectified, [[0, 0, 0, 1]]], *size)

    sensor_depth = truth

    def camera(self, frame: Frame, width: int, height: int) -> Camera:
        p, size = self._rectified(frame)
        return Camera(p[0, 0], p[1, 1], p[0, 2], p[1, 2]).scaled(width / size[0], height / size[1])

    def _rectified(self, frame: Frame) -> tuple[Float[np.ndarray, "3 4"], tuple[int, int]]:
        path = frame.image.parents[3] / "calib_cam_to_cam.txt"
        camera = frame.image.parents[1].name.removeprefix("image_")
        width, height = _entry(path, f"S_rect_{camera}", 1, 2)[0]
        return _entry(path, f"P_rect_{camera}", 3, 4), (int(width), int(height))

    def _frame(self, drive: Path, index: int, side: str, split: Split) -> Frame:
        def image(index: int) -> Path:
            png = drive / f"image_{_CAMERA_OF_SIDE[side]}" / "data" / f"{index:010d}.png"
            jpeg = png.with_suffix(".jpg")
            return jpeg if not png.exists() and jpeg.exists() else png

        name = self.name_of(image(index))
        if split == "train":
            return Frame(name, image(index), neighbours=(image(index - 1), image(index + 1)))
        return Frame(name, image(index), drive / "velodyne_points" / "data" / f"{index:010d}.bin")


def read_scan(path: Path) -> Float[np.ndarray, "n 3"]:
    """A lidar scan's points: x forward, y left, z up."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise Blur3dError(f"cannot read {path}: {error.strerror}") from None
    if not data or len(data) % 16:
        raise Blur3dError(f"{path} is truncated: a scan is rows of four float32 numbers")
    return np.frombuffer(data, "<f4").reshape(-1, 4)[:, :3]


def project_scan(
    points: Float[np.ndarray, "n 3"], projection: Float[np.ndarray, "3 4"], width: int, height: int
) -> Depth:
    """The nearest point's x in each pixel, else 0. Pixels count from 1, as in KITTI's own code."""
    points = points[points[:, 0] >= 0]
    projected = points @ projection[:, :3].T + projection[:, 3]
    ahead = projected[:, 2] > 0
    x, y = (np.round(projected[ahead, :2] / projected[ahead, 2:]) - 1).T
    seen = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    depth = np.full((height, width), np.inf, np.float32)
    np.minimum.at(depth, (y[seen].astype(int), x[seen].astype(int)), points[ahead, 0][seen])
    return np.where(depth < np.inf, depth, 0)


def _entry(path: Path, key: str, rows: int, columns: int) -> np.ndarray:
    try:
        return np.array(_entries(path)[key].split(), float).reshape(rows, columns)
    except Blur3dError:
        raise
    except (KeyError, ValueError):
        raise Blur3dError(f"{path} needs a line `{key}:` with {rows * columns} numbers") from None


@lru_cache(maxsize=64)
def _entries(path: Path) -> dict[str, str]:
    lines = (line.partition(":") for line in read_text(path).splitlines())
    return {key.strip(): value for key, _, value in lines}
