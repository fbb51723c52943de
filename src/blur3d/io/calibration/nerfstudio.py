"""transforms.json, as nerfstudio, instant-ngp and D-NeRF write it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.geometry.distortion import NERFSTUDIO, Distortion
from blur3d.io.calibration.poses import rigid
from blur3d.io.calibration.value import Calibration
from blur3d.text import read_json

INTRINSICS = {"fl_x", "fl_y", "camera_angle_x", "camera_angle_y", "cx", "cy", "w", "h"}
INTRINSICS |= {"camera_model", "is_fisheye"}
"""The keys that tell one frame's camera from another's."""
_OPENCV_FROM_OPENGL = (1, -1, -1)
_PERSPECTIVE = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV")
_OTHER_LENSES = ("latlong", "equirectangular", "orthographic", "ftheta_p0", "ftheta_p1")
"""Flags of instant-ngp."""


@dataclass(frozen=True, eq=False)
class NerfstudioFrame:
    """One of the `frames`, with the settings that it inherits from the top of the file."""

    settings: Mapping[str, Any]
    source: Path

    @property
    def listed(self) -> str:
        """Its image's path, as the file has it."""
        return str(self.settings.get("file_path") or "its camera").replace("\\", "/")

    @cached_property
    def world_from_camera(self) -> Float[np.ndarray, "4 4"]:
        where = f"the transform_matrix of {self.listed} in {self.source}"
        try:
            matrix = np.array(self.settings["transform_matrix"], float).reshape(-1, 4)
        except (KeyError, TypeError, ValueError):
            matrix = np.empty((0, 4))
        if len(matrix) not in (3, 4):
            raise Blur3dError(f"{where} is missing or malformed; it needs 4 rows of 4 numbers")
        if not np.allclose(matrix[3:], (0, 0, 0, 1), atol=1e-4):
            raise Blur3dError(f"{where} does not end in the row 0 0 0 1; is it transposed?")
        return rigid(matrix[:3, :3] * _OPENCV_FROM_OPENGL, matrix[:3, 3], where)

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

    def calibration(self, image_width: float, image_height: float) -> Calibration:
        """It is for the image's size if it states none. Its first pixel's centre is (0.5, 0.5)."""
        width, height = self._positive("w") or image_width, self._positive("h") or image_height
        fx, fy = self._focal("x", width), self._focal("y", height)
        if not (focal := fx or fy):
            raise Blur3dError(
                f"{self.source} gives {self.listed} no focal length; add fl_x or camera_angle_x"
            )
        cx, cy = self._number("cx"), self._number("cy")
        cx, cy = width / 2 if cx is None else cx, height / 2 if cy is None else cy
        camera = Camera(fx or focal, fy or focal, cx - 0.5, cy - 0.5)
        return Calibration(camera, (width, height), distortion=self._distortion())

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
                f"{self.source} has camera_model {model!r}; convert the images to "
                "perspective or fisheye ones"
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


def read_frames(file: Path) -> list[NerfstudioFrame]:
    document = read_json(file)
    frames = document.get("frames") if isinstance(document, dict) else None
    if not (isinstance(frames, list) and frames and all(isinstance(f, dict) for f in frames)):
        raise Blur3dError(f'{file} has no list of "frames"; export it as nerfstudio does')
    for index, frame in enumerate(frames):
        if not (isinstance(listed := frame.get("file_path"), str) and Path(listed).name):
            raise Blur3dError(f'frame {index} of {file} has no "file_path"; name its image there')
    return [NerfstudioFrame(document | frame, file) for frame in frames]
