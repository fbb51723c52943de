"""A calibration, and whether it can be that of an image."""

import math
import operator
import re
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import PurePath

import numpy as np
from numpy.typing import ArrayLike

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.geometry.distortion import DistortedCamera, Distortion

_WIDEST_DEG = 75
"""From the axis to an edge. The widest lenses that keep lines straight reach about 65°."""
_MOST_OBLONG = 4
"""A pixel's width to its height, or the reverse."""
_OFF_CENTRE = 0.15
"""A share of a side. A principal point that misses by more on both axes is another size's."""
_MOST_SKEW = 0.01


class Undecided(Blur3dError):
    """The file's camera depends on the image, and that one is not given or not listed."""


@dataclass(frozen=True)
class Calibration:
    """A camera, and what else its file tells."""

    camera: Camera
    size: tuple[float, float] | None = None
    """The width and height that were calibrated."""
    baseline: float | None = None
    """Of the stereo pair, in metres."""
    disparity_offset: float = 0.0
    distortion: Distortion | None = field(default=None, compare=False)
    """Two calibrations are equal without."""
    unread: str = field(default="", compare=False, repr=False)
    """Why a distortion that the file states cannot be used."""

    def __post_init__(self) -> None:
        numbers = (*(self.size or ()), self.baseline or 1)
        if not (all(0 < n < math.inf for n in numbers) and math.isfinite(self.disparity_offset)):
            raise Blur3dError("its size and baseline must be numbers above 0")
        if any(side < 100 and side % 1 for side in self.size or ()):
            raise Blur3dError(f"its size {self.size} is not in pixels; drop any thousands marks")

    @property
    def distorted_camera(self) -> Camera:
        """The camera with its distortion, if it has any."""
        return DistortedCamera.of(self.camera, self.distortion)

    def for_image(self, width: int, height: int) -> "Calibration":
        """The calibration of an image of this size, which may be a resized one."""
        if self.size:
            x, y = width / self.size[0], height / self.size[1]
            if abs(x / y - 1) > 0.01 + 1 / min(width, height):
                raise Blur3dError(
                    f"the calibration is for {self.size[0]:g}×{self.size[1]:g} and the image is "
                    f"{width}×{height}, another aspect ratio; give its own --camera fx,fy,cx,cy"
                )
            camera, offset = self.camera.scaled(x, y), self.disparity_offset * x
            check_lens(camera, width, height)
            return replace(self, camera=camera, size=(width, height), disparity_offset=offset)
        check_camera(self.camera, width, height)
        cx, cy = self.camera.cx, self.camera.cy
        low, high = sorted([(cx + 0.5) / width - 0.5, (cy + 0.5) / height - 0.5])
        if low > _OFF_CENTRE or high < -_OFF_CENTRE:
            raise Blur3dError(
                f"the calibration's principal point ({cx:g}, {cy:g}) lies far from the middle of "
                f"the {width}×{height} image; state the calibrated width and height in it"
            )
        return self


def check_camera(camera: Camera, width: int, height: int) -> None:
    """Refuses what is no camera of this image, for numbers that do not state their size."""
    check_lens(camera, width, height)
    if not (-0.5 <= camera.cx <= width and -0.5 <= camera.cy <= height):
        raise Blur3dError(
            f"the principal point of {camera} lies outside the {width}×{height} image; check the "
            "order, or give a calibration file that states the width and height that they are for"
        )


def check_lens(camera: Camera, width: int, height: int) -> None:
    """Refuses numbers that are no camera of this image: in millimetres, say, or out of order."""
    across = max(camera.cx, width - 1 - camera.cx) / camera.fx
    down = max(camera.cy, height - 1 - camera.cy) / camera.fy
    if (angle := math.degrees(math.atan(max(across, down)))) > _WIDEST_DEG:
        cause = f"it would see {angle:.0f}° off its axis"
    elif not 1 / _MOST_OBLONG <= camera.fx / camera.fy <= _MOST_OBLONG:
        cause = "its pixels would be far from square"
    else:
        return
    raise Blur3dError(
        f"{camera} is no camera of a {width}×{height} image: {cause}; give fx,fy,cx,cy in that "
        "order and in pixels, not millimetres or shares of the image"
    )


def camera_of(matrix: ArrayLike) -> Camera:
    """Reads K, by rows or by columns, or a 3×4 or 4×4 matrix that starts with it."""
    numbers = np.array(matrix, float).ravel()
    if numbers.size not in (9, 12, 16):
        raise ValueError(f"a camera matrix has 9, 12 or 16 numbers, not {numbers.size}")
    k = numbers.reshape(-1, 3 if numbers.size == 9 else 4)[:3, :3]
    k = k.T if k[2, :2].any() else k
    if np.tril(k, -1).any() or k[2, 2] != 1 or abs(k[0, 1]) > _MOST_SKEW * abs(k[0, 0]):
        raise ValueError("its numbers are no camera matrix, which is fx 0 cx, 0 fy cy, 0 0 1")
    return Camera(k[0, 0], k[1, 1], k[0, 2], k[1, 2])


def is_fisheye(model: object) -> bool:
    """Whether a file's name for a lens model is that of OpenCV's fisheye."""
    return bool(re.search("fisheye|equi(?!rect)|kannala|kb4", str(model).lower()))


def check_model(model: object) -> None:
    if re.search("omni|eucm|equirect|sphere|^(ds|mei|ucm)$", str(model).lower()):
        raise ValueError(
            f"its lens model {model} is far from a pinhole, and is not OpenCV's fisheye; undistort "
            "the images, and give their calibration"
        )


def only(calibrations: list[Calibration]) -> Calibration:
    if len(set(calibrations)) != 1:
        raise Undecided(
            f"it has {len(set(calibrations))} cameras and does not say which took the image; keep "
            "one, or give --camera fx,fy,cx,cy"
        )
    return calibrations[0]


def entries_of(image: PurePath | None, names: list[str]) -> list[int]:
    """Which listed names are this image: those that agree on most of its path, from the end."""
    parts = image.with_suffix("").as_posix().casefold().split("/")[::-1] if image else []

    def agreement(name: str) -> int:
        listed = re.sub(r"\.[a-z]\w{2,3}$", "", name.casefold()).replace("\\", "/").split("/")
        return len(list(takewhile(bool, map(operator.eq, parts, listed[::-1]))))

    scores = list(map(agreement, names))
    best = max(scores, default=0)
    return [index for index, score in enumerate(scores) if score == best > 0]
