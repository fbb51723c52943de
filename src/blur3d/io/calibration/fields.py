"""Calibrations as named fields: ours, and those of OpenCV, ROS, Kalibr, Open3D and nerfstudio."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.geometry.distortion import Distortion
from blur3d.io.calibration.nerfstudio import INTRINSICS, NerfstudioFrame
from blur3d.io.calibration.value import (
    Calibration,
    Undecided,
    camera_of,
    check_model,
    entries_of,
    is_fisheye,
    only,
)
from blur3d.io.images import read_image

_CITYSCAPES_SIZE = (2048, 1024)
_MATRICES = ("matrix", "intrinsicmatrix", "intrinsics", "intrinsic", "k", "camk", "mtx")
_MODELS = ("model", "distortionmodel", "type")
_DEEPEST = 2
_LISTS = (
    *("distortioncoefficients", "distortioncoeffs", "distortionparameters", "distortion"),
    *("distortions", "distcoeffs", "distcoeff", "distcoefs", "dist", "coeffs", "d"),
)
_NAMED = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_OWN_LENS = INTRINSICS | {*_NAMED, "distortion_params"}
_RADIAL_TANGENTIAL = re.compile("radtan|radial|plumb|rational|brown|opencv")


class Fields(dict[str, Any]):
    """Names without case, punctuation or a leading word: Camera.fx is fx, imageWidth is width."""

    def __init__(self, named: Mapping[Any, Any]) -> None:
        for name, value in named.items():
            self.setdefault(_plain(name), value)

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(_plain(name), default)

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


def from_fields(
    named: Mapping[Any, Any], file: Path, image: Path | None, depth: int = 0
) -> Calibration | None:
    """None if neither the fields nor those of a section below them hold a camera."""
    fields = Fields(named)
    if isinstance(frames := fields.get("frames"), list) and frames:
        listed = entries_of(image, [str(frame.get("file_path")) for frame in frames])
        own = [frames[index] for index in listed] or frames
        lenses = [{k: v for k, v in frame.items() if k in _OWN_LENS} for frame in own]
        distinct = {repr(lens): lens for lens in lenses}.values()
        found = [_camera(Fields({**named, **lens}), file, image) for lens in distinct]
    elif calibration := _camera(fields, file, image):
        return calibration
    else:
        sections = [value for value in fields.values() if isinstance(value, Mapping)]
        size = {"size": fields.size()} if sections else {}
        found = [
            from_fields({**size, **s}, file, image, depth + 1) for s in sections if depth < _DEEPEST
        ]
    return only(cameras) if (cameras := list(filter(None, found))) else None


def _camera(fields: Fields, file: Path, image: Path | None) -> Calibration | None:
    if isinstance(intrinsic := fields.get("intrinsic"), Mapping) and "u0" in intrinsic:
        camera = Camera(*(intrinsic[key] for key in ("fx", "fy", "u0", "v0")))
        return Calibration(camera, _CITYSCAPES_SIZE, float(fields["extrinsic"]["baseline"]))
    matrix = _data(fields.first(*_MATRICES))
    is_nerfstudio = fields.first("flx", "fly", "anglex", "angley") is not None
    has_focals = fields.first("fx", "fy") is not None
    if not (is_nerfstudio or has_focals) and (matrix is None or isinstance(matrix, Mapping | str)):
        return None
    for name in _MODELS:
        check_model(fields.get(name))
    baseline = fields.number("baseline") if "baseline" in fields else None
    if is_nerfstudio:
        found = NerfstudioFrame(fields, file).calibration(*fields.size() or _size_of(image))
        return replace(found, baseline=baseline)
    if has_focals:
        focals = fields.number("fx"), fields.number("fy")
        camera = Camera(*focals, fields.number("cx", "ppx"), fields.number("cy", "ppy"))
    else:
        camera = Camera(*matrix) if np.shape(matrix) == (4,) else camera_of(matrix)
    found = Calibration(camera, fields.size(), baseline)
    models = " ".join(str(fields.get(name, "")) for name in _MODELS).lower()
    flag = str(fields.first("isfisheye", "fisheye", "fisheyemodel")).lower()
    fisheye = is_fisheye(models) or flag in ("true", "1")
    stated = fisheye or flag in ("false", "0") or bool(_RADIAL_TANGENTIAL.search(models))
    try:
        return replace(found, distortion=_distortion(fields, fisheye, stated))
    except (Blur3dError, TypeError, ValueError) as error:
        plain = Distortion.of_opencv((), fisheye)
        return replace(found, distortion=plain, unread=f"{error}; mend it, or give fx,fy,cx,cy")


def _distortion(fields: Fields, fisheye: bool, stated: bool) -> Distortion | None:
    """OpenCV's two models, from a list in its order or from named coefficients."""
    if (listed := fields.first(*_LISTS)) is not None:
        if not isinstance(_data(listed), Mapping):
            values = np.array(_data(listed), float).ravel()
            if len(values) == 4 and values.any() and not stated:
                raise ValueError(
                    "its four distortion coefficients may be a fisheye's or not, so it needs "
                    "distortion_model: radtan or equidistant"
                )
            # RealSense pads a fisheye's to five.
            padded = fisheye and not values[4:].any()
            return Distortion.of_opencv(values[:4] if padded else values, fisheye)
        fields = Fields(listed)
    names = ("k1", "k2", "k3", "k4") if fisheye else _NAMED
    if not stated and float(fields.get("k4", 0)) and "p1" not in fields:
        raise ValueError("its k1 to k4 may be a fisheye's, so it needs a distortion_model")
    return Distortion.of_opencv([float(fields.get(name, 0)) for name in names], fisheye)


def _size_of(image: Path | None) -> tuple[float, float]:
    if image is None:
        raise Undecided("it states no size; add w and h")
    height, width = read_image(image).pixels.shape[:2]
    return width, height


def _plain(name: object) -> str:
    return re.sub("^(camera1?|image)(?=[a-z])", "", re.sub(r"[^a-z0-9]", "", str(name).lower()))


def _data(matrix: Any) -> Any:
    """OpenCV and ROS wrap a matrix's numbers."""
    return matrix.get("data", matrix) if isinstance(matrix, Mapping) else matrix
