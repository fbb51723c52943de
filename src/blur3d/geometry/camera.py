"""The pinhole camera."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Float

from blur3d.errors import Blur3dError
from blur3d.values import Array

DEFAULT_FOV_DEG = 65.0
"""Field of view across the longer side where nothing better is known: a 28 mm lens."""


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels. The first pixel's centre is (0, 0).

    >>> Camera(100, 100, 49.5, 49.5).scaled(2, 2)
    Camera(fx=200.0, fy=200.0, cx=99.5, cy=99.5)
    """

    fx: float
    fy: float
    cx: float
    cy: float

    def __post_init__(self) -> None:
        numbers = {name: float(getattr(self, name)) for name in ("fx", "fy", "cx", "cy")}
        vars(self).update(numbers)
        if not (all(map(math.isfinite, numbers.values())) and self.fx > 0 and self.fy > 0):
            raise Blur3dError(f"{self} needs finite numbers and focal lengths above 0")

    @classmethod
    def centred(cls, width: int, height: int, focal: float) -> "Camera":
        """Square pixels, with the principal point in the middle of the image."""
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2)

    @classmethod
    def from_fov(cls, width: int, height: int, fov_deg: float = DEFAULT_FOV_DEG) -> "Camera":
        """A centred camera that sees `fov_deg` across the longer side of the image."""
        if not 0 < fov_deg < 180:
            raise Blur3dError(f"a field of view lies between 0 and 180 degrees, not {fov_deg}")
        focal = max(width, height) / 2 / math.tan(math.radians(fov_deg) / 2)
        return cls.centred(width, height, focal)

    @property
    def matrix(self) -> Float[np.ndarray, "3 3"]:
        """K."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def scaled(self, x: float, y: float) -> Self:
        """The camera of the image resized by these factors."""
        cx, cy = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return replace(self, fx=self.fx * x, fy=self.fy * y, cx=cx, cy=cy)

    def cropped(self, left: float, top: float) -> Self:
        """The camera of a crop that starts at (left, top). Padding is a negative crop."""
        return replace(self, cx=self.cx - left, cy=self.cy - top)

    def mirrored(self, width: int) -> Self:
        """The camera of the image flipped left to right."""
        return replace(self, cx=width - 1 - self.cx)

    def pixel(self, x: Array, y: Array, z: Array) -> tuple[Array, Array]:
        """`project` for a point's three parts, as arrays or tensors."""
        return x / z * self.fx + self.cx, y / z * self.fy + self.cy

    def project(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 2"]:
        """Pixels (x, y) of points in the camera's frame."""
        return points[..., :2] / points[..., 2:] * (self.fx, self.fy) + (self.cx, self.cy)

    def rays(self, pixels: Float[np.ndarray, "*batch 2"]) -> Float[np.ndarray, "*batch 3"]:
        """The points at z = 1 that pixels (x, y) see."""
        xy = (pixels - np.array([self.cx, self.cy])) / (self.fx, self.fy)
        return np.concatenate([xy, np.ones_like(xy[..., :1])], axis=-1)


def upright_from_stored(orientation: int) -> np.ndarray:
    """The 2×2 matrix by which an EXIF orientation moves (x, y) about the picture's middle."""
    signs = np.diag([-1 if orientation in flips else 1 for flips in ((2, 3, 6, 7), (3, 4, 7, 8))])
    return signs[:, ::-1] if orientation > 4 else signs
