"""One entry of a transforms.json's `frames`, with the settings that it inherits from the top."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from blur3d.deblur.capture.lens import NERFSTUDIO, Distortion, Lens
from blur3d.deblur.capture.listed import Finder
from blur3d.deblur.capture.rig import rigid
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.text import read_json

_OPENCV_FROM_OPENGL = (1, -1, -1)
_PERSPECTIVE = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV")
_OTHER_LENSES = ("latlong", "equirectangular", "orthographic", "ftheta_p0", "ftheta_p1")
"""Flags of instant-ngp."""


@dataclass(frozen=True, eq=False)
class Entry:
    listed: str
    world_from_camera: Float[np.ndarray, "4 4"]
    mask: Path | None
    settings: dict[str, Any]
    source: Path

    @property
    def time(self) -> float | None:
        return self._number("time")

    @property
    def fps(self) -> float | None:
        return self._positive("fps") or self._positive("frame_rate")

    @property
    def bounds(self) -> tuple[float, float] | None:
        near, far = self._number("near"), self._number("far")
        return (near, far) if near and far and 0 < near < far else None

    def lens(self, image_width: int, image_height: int) -> Lens:
        """The calibration, which is for the image's own size if it states none."""
        width, height = self._positive("w") or image_width, self._positive("h") or image_height
        fx, fy = self._focal("x", width), self._focal("y", height)
        if not (focal := fx or fy):
            raise Blur3dError(
                f"{self.source} gives {self.listed} no focal length; add fl_x or camera_angle_x"
            )
        cx, cy = self._number("cx"), self._number("cy")
        cx, cy = width / 2 if cx is None else cx, height / 2 if cy is None else cy
        camera = Camera(fx or focal, fy or focal, cx - 0.5, cy - 0.5)
        return Lens(camera, round(width), round(height), self._distortion())

    def _focal(self, axis: str, side: float) -> float | None:
        angle = self._positive(f"camera_angle_{axis}")
        if angle and angle >= math.pi:
            raise Blur3dError(f"{self.source} has camera_angle_{axis} {angle}; give it in radians")
        return self._positive(f"fl_{axis}") or (angle and side / 2 / math.tan(angle / 2))

    def _distortion(self) -> Distortion | None:
        model = str(self.settings.get("camera_model") or "OPENCV").strip().upper()
        k1, k2, k3, k4, k5, k6, p1, p2 = (
            self._number(key) or 0.0 for key in ("k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2")
        )
        if (listed := self.settings.get("distortion_params")) is not None:
            if not (isinstance(listed, list) and len(listed) == 6 and None not in listed):
                raise Blur3dError(
                    f"{self.source} has distortion_params {listed!r:.60}; give nerfstudio's six "
                    "numbers k1, k2, k3, k4, p1, p2"
                )
            k1, k2, k3, k4, p1, p2 = (self._checked("distortion_params", n) or 0.0 for n in listed)
        if flags := [flag for flag in _OTHER_LENSES if self.settings.get(flag)]:
            model = flags[0]
        if model == "OPENCV_FISHEYE" or self.settings.get("is_fisheye") is True:
            return Distortion("OPENCV_FISHEYE", (k1, k2, k3, k4))
        if model not in _PERSPECTIVE:
            raise Blur3dError(
                f"{self.source} has camera_model {model!r}; convert the images to OPENCV or "
                "OPENCV_FISHEYE"
            )
        if k4 and not (k5 or k6 or model == "FULL_OPENCV"):
            return Distortion(NERFSTUDIO, (k1, k2, k3, k4, p1, p2))
        coefficients = (k1, k2, p1, p2, k3, k4, k5, k6)
        return Distortion("FULL_OPENCV", coefficients) if any(coefficients) else None

    def _positive(self, key: str) -> float | None:
        value = self._number(key)
        if value is not None and value < 0:
            raise Blur3dError(f"{self.source} has {key} {value}; it must be above 0")
        return value

    def _number(self, key: str) -> float | None:
        return self._checked(key, self.settings.get(key))

    def _checked(self, key: str, value: Any) -> float | None:
        try:
            if value is None or math.isfinite(value := float(value)):
                return value
        except (TypeError, ValueError):
            pass
        raise Blur3dError(f"{self.source} has {key} {value!r} for {self.listed}; make it a number")


def read_entries(find: Finder, file: Path) -> list[Entry]:
    document = read_json(file)
    frames = document.get("frames") if isinstance(document, dict) else None
    if not (isinstance(frames, list) and frames and all(isinstance(f, dict) for f in frames)):
        raise Blur3dError(f'{file} has no list of "frames"; export it as nerfstudio does')
    return [_entry(find, file, index, document | frame) for index, frame in enumerate(frames)]


def _entry(find: Finder, file: Path, index: int, settings: dict[str, Any]) -> Entry:
    listed = settings.get("file_path")
    if not (isinstance(listed, str) and Path(listed).name):
        raise Blur3dError(f'frame {index} of {file} has no "file_path"; name its image there')
    where = f"the transform_matrix of {listed} in {file}"
    try:
        matrix = np.array(settings["transform_matrix"], float).reshape(-1, 4)
    except (KeyError, TypeError, ValueError):
        matrix = np.empty((0, 4))
    if len(matrix) not in (3, 4):
        raise Blur3dError(f"{where} is missing or malformed; it needs 4 rows of 4 numbers")
    if not np.allclose(matrix[3:], (0, 0, 0, 1), atol=1e-4):
        raise Blur3dError(f"{where} does not end in the row 0 0 0 1; is it transposed?")
    pose = rigid(matrix[:3, :3] * _OPENCV_FROM_OPENGL, matrix[:3, 3], where)
    mask = None
    if listed_mask := settings.get("mask_path"):
        mask, image = find(str(listed_mask)), find(listed)
        if image and mask in (None, image):
            raise Blur3dError(f"{file} lists the mask {listed_mask}, which is missing; restore it")
    return Entry(listed.replace("\\", "/"), pose, mask, settings, file)
