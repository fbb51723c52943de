"""COLMAP's cameras, images and points3D, in binary or in text that people have edited."""

import math
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np
from jaxtyping import Float, Int

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.geometry.distortion import COEFFICIENTS, Distortion
from blur3d.io.calibration.parsing import reading
from blur3d.io.calibration.poses import rigid
from blur3d.io.calibration.value import Calibration, check_model, entries_of, only
from blur3d.text import read_text

Item = TypeVar("Item")

_FOCALS = {
    "SIMPLE_PINHOLE": 1,
    "PINHOLE": 2,
    "SIMPLE_RADIAL": 1,
    "RADIAL": 1,
    "OPENCV": 2,
    "OPENCV_FISHEYE": 2,
    "FULL_OPENCV": 2,
    "FOV": 2,
    "SIMPLE_RADIAL_FISHEYE": 1,
    "RADIAL_FISHEYE": 1,
    "THIN_PRISM_FISHEYE": 2,
    "RAD_TAN_THIN_PRISM_FISHEYE": 2,
    "SIMPLE_DIVISION": 1,
    "DIVISION": 2,
    "SIMPLE_FISHEYE": 1,
    "FISHEYE": 2,
    "EUCM": 2,
}
"""How many focal lengths each model has, in the order of the numbers that binary files use."""
_CAMERA = re.compile(r"^[ \t]*\d+[ \t]+[A-Z][A-Z_]+[ \t]+\d", re.MULTILINE)
_BEFORE_NAME = 9
"""An image's id, quaternion, translation and camera."""


@dataclass(frozen=True, eq=False)
class ColmapImage:
    name: str
    camera: int
    pose: tuple[float, ...]
    """camera_from_world, as qw qx qy qz tx ty tz."""
    points: Int[np.ndarray, " n"]
    """The ids of the 3D points that it sees, and −1 for its other keypoints."""

    def world_from_camera(self, folder: Path) -> Float[np.ndarray, "4 4"]:
        w, x, y, z, *shift = self.pose
        # Written out as COLMAP has it: a quaternion that is not of unit length gives no rotation.
        rotation = np.array(
            [
                [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
                [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
                [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
            ],
            order="F",
        )
        return rigid(rotation.T, -rotation.T @ shift, f"the pose of {self.name} in {folder}")


def is_colmap(text: str) -> bool:
    return bool(_CAMERA.search(text))


def camera_of_image(path: Path, image: Path | None) -> Calibration:
    """Among several cameras, the file of images beside `path` tells the image's."""
    cameras, file = (
        read_cameras(path),
        path.with_name("images.bin" if _is_binary(path) else "images.txt"),
    )
    if len(set(cameras.values())) > 1 and file.is_file():
        names, numbers = _names_and_cameras(file, file.stat().st_mtime_ns)
        if own := entries_of(image, names):
            return only([cameras[numbers[index]] for index in own])
    return only([*cameras.values()])


def read_cameras(file: Path) -> dict[int, Calibration]:
    with reading(file):
        if _is_binary(file):
            return dict(_binary(file, _binary_camera))
        cameras = {}
        for number, line in _lines(file):
            words = line.partition("#")[0].split()
            if len(words) < 5 or not _are_numbers(words[:1] + words[2:]):
                raise _fault(file, number, "id MODEL width height parameters")
            cameras[int(words[0])] = _calibration(words[1], *map(float, words[2:]))
        return cameras


def read_images(file: Path) -> list[ColmapImage]:
    """Editors drop the empty line under an image without points, so lines go by their content."""
    if _is_binary(file):
        return _binary(file, _binary_image)
    rows: list[tuple[str, int, tuple[float, ...]]] = []
    points: dict[int, np.ndarray] = {}
    for number, line in _lines(file):
        words = line.split()
        if rows and len(rows) not in points and len(words) % 3 == 0 and _are_numbers(words):
            points[len(rows)] = np.array(words[2::3], float).astype(int)
        elif len(words) > _BEFORE_NAME and _are_numbers(words[:_BEFORE_NAME]):
            name = line.split(maxsplit=_BEFORE_NAME)[-1].strip('"')
            rows.append((name, int(float(words[8])), tuple(map(float, words[1:8]))))
        else:
            raise _fault(file, number, "id qw qx qy qz tx ty tz camera name, or its points")
    return [ColmapImage(*row, points.get(n, np.empty(0, int))) for n, row in enumerate(rows, 1)]


def read_points(file: Path) -> dict[int, tuple[float, ...]]:
    """Each 3D point's position by its id. A model may lack the file."""
    if not file.exists():
        return {}
    if _is_binary(file):
        return dict(_binary(file, _binary_point))
    points = {}
    for number, line in _lines(file):
        words = line.split(maxsplit=4)[:4]
        if len(words) < 4 or not _are_numbers(words):
            raise _fault(file, number, "id x y z")
        points[int(float(words[0]))] = tuple(map(float, words[1:]))
    return points


@lru_cache(maxsize=1)
def _names_and_cameras(file: Path, modified_ns: int) -> tuple[list[str], list[int]]:
    """The file is large, and a folder job asks once an image."""
    images = read_images(file)
    return [image.name for image in images], [image.camera for image in images]


def _calibration(model: str, width: float, height: float, *values: float) -> Calibration:
    """Its first pixel's centre is (0.5, 0.5)."""
    if len(values) != (count := _parameter_count(model)):
        raise ValueError(f"{model} has a width, a height and {count} parameters")
    focals = _FOCALS[model]
    if not (all(map(math.isfinite, values)) and min(*values[:focals], width, height) > 0):
        raise ValueError("it has a camera whose size or focal length is not above 0")
    cx, cy, *coefficients = values[focals:]
    distorts = any(coefficients) or "FISHEYE" in model
    return Calibration(
        Camera(values[0], values[focals - 1], cx - 0.5, cy - 0.5),
        (width, height),
        distortion=Distortion(model, tuple(coefficients)) if distorts else None,
    )


def _parameter_count(model: str) -> int:
    if model not in _FOCALS:
        check_model(model)
        raise ValueError(f"its camera model {model} is unknown; undistort the images in COLMAP")
    return _FOCALS[model] + 2 + len(COEFFICIENTS.get(model, "").split())


def _is_binary(file: Path) -> bool:
    return file.suffix.lower() == ".bin"


def _binary(file: Path, read_one: Callable[[BinaryIO], Item]) -> list[Item]:
    """A count, and then so many items."""
    try:
        with file.open("rb") as stream:
            items = [read_one(stream) for _ in range(_unpack(stream, "Q")[0])]
            if not stream.read(1):
                return items
    except OSError as error:
        raise Blur3dError(f"cannot read {file}: {error.strerror}") from None
    except (struct.error, OverflowError, MemoryError):
        pass
    raise Blur3dError(f"{file} is truncated, or is no file of COLMAP; export the model again")


def _binary_camera(stream: BinaryIO) -> tuple[int, Calibration]:
    number, index, width, height = _unpack(stream, "IiQQ")
    model = dict(enumerate(_FOCALS)).get(index, f"number {index}")
    return number, _calibration(
        model, width, height, *_unpack(stream, f"{_parameter_count(model)}d")
    )


def _binary_image(stream: BinaryIO) -> ColmapImage:
    _, *pose, camera = _unpack(stream, "I7dI")
    name = b"".join(iter(lambda: _unpack(stream, "c")[0], b"\0")).decode(errors="surrogateescape")
    (keypoints,) = _unpack(stream, f"{24 * _unpack(stream, 'Q')[0]}s")
    return ColmapImage(name, camera, tuple(pose), np.frombuffer(keypoints, "<i8")[2::3].copy())


def _binary_point(stream: BinaryIO) -> tuple[int, tuple[float, ...]]:
    number, *position, track_length = _unpack(stream, "Q3d11xQ")
    _unpack(stream, f"{8 * track_length}x")
    return number, tuple(position)


def _unpack(stream: BinaryIO, layout: str) -> tuple:
    return struct.unpack(f"<{layout}", stream.read(struct.calcsize(f"<{layout}")))


def _lines(file: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(read_text(file).split("\n"), start=1):
        if content := (re.sub(r"^\s*#.*|\s#\s.*", "", line) if "#" in line else line).strip():
            yield number, content


def _are_numbers(words: list[str]) -> bool:
    try:
        return math.isfinite(sum(map(float, words)))
    except ValueError:
        return False


def _fault(file: Path, line: int, expected: str) -> Blur3dError:
    return Blur3dError(f"{file}, line {line}: expected {expected}, with decimal points")
