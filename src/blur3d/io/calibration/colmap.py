"""COLMAP's cameras.txt and cameras.bin. pycolmap is too large for the plain install."""

import re
import struct
from functools import lru_cache
from pathlib import Path

from blur3d.geometry.camera import Camera
from blur3d.io.calibration.value import Calibration, check_pinhole, entries_of, only
from blur3d.text import read_text

_MODELS = {
    0: ("SIMPLE_PINHOLE", 1, 3),
    1: ("PINHOLE", 2, 4),
    2: ("SIMPLE_RADIAL", 1, 4),
    3: ("RADIAL", 1, 5),
    4: ("OPENCV", 2, 8),
    6: ("FULL_OPENCV", 2, 12),
}
"""The perspective ones by number: the name, and how many focal lengths and parameters."""
_CAMERA = re.compile(r"^[ \t]*(\d+)[ \t]+([A-Z][A-Z_]+)[ \t]+(\d[^#\n]*)", re.MULTILINE)
_IMAGE = re.compile(
    r"^[ \t]*\d+(?:[ \t]+[-+.\deE]+){7}[ \t]+(\d+)[ \t]+(.*[a-df-z].*)", re.M | re.I
)


def is_colmap(text: str) -> bool:
    return bool(_CAMERA.search(text))


def read_colmap(path: Path, image: Path | None) -> Calibration:
    """Among several cameras, the images.txt beside the file tells the image's."""
    cameras = (
        _binary(path.read_bytes()) if path.suffix.lower() == ".bin" else _text(read_text(path))
    )
    if len(set(cameras.values())) > 1 and (listing := path.with_name("images.txt")).is_file():
        images = _images(listing, listing.stat().st_mtime_ns)
        if own := entries_of(image, [name for _, name in images]):
            return only([cameras[images[index][0]] for index in own])
    return only([*cameras.values()])


@lru_cache(maxsize=1)
def _images(path: Path, modified_ns: int) -> list[tuple[int, str]]:
    """Each image's camera and name. The file is large, and a folder job asks once an image."""
    return [(int(camera), name.strip()) for camera, name in _IMAGE.findall(read_text(path))]


def _text(text: str) -> dict[int, Calibration]:
    return {
        int(number): _calibration(model, *map(float, values.split()))
        for number, model, values in _CAMERA.findall(text)
    }


def _binary(data: bytes) -> dict[int, Calibration]:
    cameras, at = {}, 8
    try:
        for _ in range(struct.unpack_from("<Q", data)[0]):
            number, model, width, height = struct.unpack_from("<IiQQ", data, at)
            name, _, count = _MODELS.get(model, (f"number {model}", 0, 0))
            values = struct.unpack_from(f"<{count}d", data, at + 24)
            cameras[number], at = _calibration(name, width, height, *values), at + 24 + 8 * count
    except struct.error:
        raise ValueError("it is truncated, or not COLMAP's cameras.bin") from None
    return cameras


def _calibration(model: str, *numbers: float) -> Calibration:
    """Its first pixel's centre is (0.5, 0.5)."""
    check_pinhole(model)
    counts = {name: counts for name, *counts in _MODELS.values()}
    if model not in counts:
        raise ValueError(f"its camera model {model} is not among {', '.join(counts)}")
    focals, count = counts[model]
    if len(numbers) != 2 + count:
        raise ValueError(f"{model} has a width, a height and {count} parameters")
    width, height, *values = numbers
    cx, cy = values[focals : focals + 2]
    return Calibration(Camera(values[0], values[focals - 1], cx - 0.5, cy - 0.5), (width, height))
