"""Calibrations as named fields: ours, and those of OpenCV, ROS, Kalibr, Open3D and nerfstudio."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from blur3d.geometry.camera import Camera
from blur3d.io.calibration.value import (
    Calibration,
    Undecided,
    camera_of,
    check_pinhole,
    entries_of,
    only,
)
from blur3d.io.images import read_image

_CITYSCAPES_SIZE = (2048, 1024)
_MATRICES = ("matrix", "intrinsicmatrix", "intrinsics", "intrinsic", "k", "camk", "mtx")
_MODELS = ("model", "distortionmodel", "type")
_PER_FRAME = {"fl_x", "fl_y", "camera_angle_x", "camera_angle_y", "cx", "cy", "w", "h"}
_PER_FRAME |= {"camera_model", "is_fisheye"}
_DEEPEST = 2


class Fields(dict[str, Any]):
    """Names without case, punctuation or a leading word: Camera.fx is fx, imageWidth is width."""

    def __init__(self, named: Mapping[Any, Any]) -> None:
        for name, value in named.items():
            plain = re.sub(r"[^a-z0-9]", "", str(name).lower())
            self.setdefault(re.sub("^(camera1?|image)(?=[a-z])", "", plain), value)

    def first(self, *names: str) -> Any:
        return next((self[name] for name in names if self.get(name) is not None), None)

    def number(self, *names: str) -> float:
        if (value := self.first(*names)) is None:
            raise KeyError(names[0])
        return float(value)

    def size(self) -> tuple[float, float] | None:
        if (pair := self.first("resolution", "size")) is not None and len(_data(pair)) == 2:
            width, height = map(float, _data(pair))
            return width, height
        if self.first("width", "w", "height", "h") is None:
            return None
        return self.number("width", "w"), self.number("height", "h")


def from_fields(named: Mapping[Any, Any], image: Path | None, depth: int = 0) -> Calibration | None:
    """None if neither the fields nor those of a section below them hold a camera."""
    fields = Fields(named)
    if isinstance(frames := fields.get("frames"), list) and frames:
        listed = entries_of(image, [str(frame.get("file_path")) for frame in frames])
        own = [frames[index] for index in listed] or frames
        lenses = [{k: v for k, v in frame.items() if k in _PER_FRAME} for frame in own]
        distinct = {repr(lens): lens for lens in lenses}.values()
        found = [_camera(Fields({**named, **lens}), image) for lens in distinct]
    elif calibration := _camera(fields, image):
        return calibration
    else:
        sections = [value for value in fields.values() if isinstance(value, Mapping)]
        size = {"size": fields.size()} if sections else {}
        found = [from_fields({**size, **s}, image, depth + 1) for s in sections if depth < _DEEPEST]
    return only(cameras) if (cameras := list(filter(None, found))) else None


def _camera(fields: Fields, image: Path | None) -> Calibration | None:
    if isinstance(intrinsic := fields.get("intrinsic"), Mapping) and "u0" in intrinsic:
        camera = Camera(*(intrinsic[key] for key in ("fx", "fy", "u0", "v0")))
        return Calibration(camera, _CITYSCAPES_SIZE, float(fields["extrinsic"]["baseline"]))
    matrix = _data(fields.first(*_MATRICES))
    if fields.first("flx", "fly", "anglex", "angley") is not None:
        camera = _nerfstudio(fields, image)
    elif fields.first("fx", "fy") is not None:
        focals = fields.number("fx"), fields.number("fy")
        camera = Camera(*focals, fields.number("cx", "ppx"), fields.number("cy", "ppy"))
    elif matrix is None or isinstance(matrix, Mapping | str):
        return None
    else:
        camera = Camera(*matrix) if np.shape(matrix) == (4,) else camera_of(matrix)
    for name in _MODELS:
        check_pinhole(fields.get(name))
    if str(fields.first("isfisheye", "fisheye", "fisheyemodel")).lower() in ("true", "1"):
        check_pinhole("fisheye")
    baseline = fields.number("baseline") if "baseline" in fields else None
    return Calibration(camera, fields.size(), baseline)


def _nerfstudio(fields: Fields, image: Path | None) -> Camera:
    """Its first pixel's centre is (0.5, 0.5). A file that states no size is for the image's own."""
    if not (size := fields.size()):
        if image is None:
            raise Undecided("it states no size; add w and h")
        size = read_image(image).pixels.shape[1::-1]
    width, height = fields["size"] = size

    def focal(axis: str, side: float) -> float | None:
        if fields.get(f"fl{axis}") is not None:
            return fields.number(f"fl{axis}")
        if fields.get(f"angle{axis}") is None:
            return None
        if not 0 < (angle := fields.number(f"angle{axis}")) < math.pi:
            raise ValueError(f"its camera_angle_{axis} is {angle:g}; give it in radians")
        return side / 2 / math.tan(angle / 2)

    focals = [f for f in (focal("x", width), focal("y", height)) if f is not None]
    cx, cy = float(fields.get("cx", width / 2)), float(fields.get("cy", height / 2))
    return Camera(focals[0], focals[-1], cx - 0.5, cy - 0.5)


def _data(matrix: Any) -> Any:
    """OpenCV and ROS wrap a matrix's numbers."""
    return matrix.get("data", matrix) if isinstance(matrix, Mapping) else matrix
