"""Lens distortion on the plane z = 1, in the models of COLMAP, OpenCV and nerfstudio."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera, upright_from_stored
from blur3d.values import Array, beside, library, type_name

Points = Float[np.ndarray, "n 2"]

NERFSTUDIO = "NERFSTUDIO"
COEFFICIENTS = {
    "SIMPLE_RADIAL": "k1",
    "RADIAL": "k1 k2",
    "OPENCV": "k1 k2 p1 p2",
    "FULL_OPENCV": "k1 k2 p1 p2 k3 d1 d2 d3",
    NERFSTUDIO: "k1 k2 k3 k4 p1 p2",
    "SIMPLE_FISHEYE": "",
    "FISHEYE": "",
    "SIMPLE_RADIAL_FISHEYE": "k1",
    "RADIAL_FISHEYE": "k1 k2",
    "OPENCV_FISHEYE": "k1 k2 k3 k4",
    "THIN_PRISM_FISHEYE": "k1 k2 p1 p2 k3 k4 sx1 sy1",
    "RAD_TAN_THIN_PRISM_FISHEYE": "k1 k2 k3 k4 k5 k6 p2 p1 sx1 sx2 sy1 sy2",
    "FOV": "omega",
    "SIMPLE_DIVISION": "division",
    "DIVISION": "division",
    "EUCM": "alpha beta",
}
"""Each model's, in its files' order. OpenCV calls d1 to d3 k4 to k6."""
_INVERSE_STEPS = 20
_RAY_STEPS = 6
_WIDEST_DEG = {False: 82, True: 125}
"""From the axis, for an ordinary lens and for a fisheye. No real one sees more."""
_FLATTEST = 0.1
"""Where a polynomial's slope falls below this, it has left the field that it was fitted to."""


@dataclass(frozen=True)
class Distortion:
    """A model's name, and its parameters after the focal length and the principal point.

    With s = |x|², most move a point x to

        x · (1 + k1·s + k2·s² + …) / (1 + d1·s + …) + 2x (x·p) + s·p + s·s1 + s²·s2,

    where p = (p2, p1), s1 = (sx1, sy1) and s2 = (sx2, sy2). A fisheye first makes |x| the angle.

    >>> Distortion("RADIAL", (0.4, 0)).apply(np.array([[1.0, 0, 2]])).tolist()
    [[0.55, 0.0]]
    """

    model: str
    coefficients: tuple[float, ...]
    orientation: int = field(default=1, repr=False)
    """The EXIF orientation that lies between the calibrated pixels and the ones that are read."""

    @classmethod
    def of_opencv(cls, coefficients: ArrayLike, fisheye: bool = False) -> "Distortion | None":
        """From OpenCV's `distCoeffs`, or `cv2.fisheye`'s `D`. None is a pinhole."""
        given = np.array(coefficients, float).ravel()
        count, counts = (4, (0, 4)) if fisheye else (8, (0, 4, 5, 8, 12, 14))
        if len(given) not in counts or not np.isfinite(given).all() or given[count:].any():
            wanted = "4 finite numbers" if fisheye else "4, 5 or 8 finite numbers, without prism"
            raise Blur3dError(f"the distortion needs {wanted}, not {given.tolist()}")
        values = (*given.tolist(), *[0.0] * count)[:count]
        if fisheye:
            return cls("OPENCV_FISHEYE", values)
        return cls("FULL_OPENCV", values) if any(values) else None

    @property
    def is_fisheye(self) -> bool:
        return "FISHEYE" in self.model or self.model in ("FOV", "EUCM")

    def apply(self, rays: Float[np.ndarray, "n 3"]) -> Points:
        """Where the lens puts these rays on the plane z = 1."""
        return np.stack(self.bend(*rays.T), axis=-1)

    def invert(self, distorted: Points) -> Points:
        """The points on the plane z = 1 that the lens puts here, by fixed-point iteration."""
        rays = np.c_[distorted, np.ones(len(distorted))]
        for _ in range(_INVERSE_STEPS):
            rays[:, :2] += distorted - self.apply(rays)
        return rays[:, :2]

    def bend(self, x: Array, y: Array, z: Array, most: float = math.inf) -> tuple[Array, Array]:
        """`apply` for arrays or tensors of any shape. The radial factor stops at s = most."""
        (a, b), (c, d) = upright_from_stored(self.orientation).tolist()
        if self.orientation == 1:
            return self._bend_stored(x, y, z, most)
        x, y = self._bend_stored(a * x + c * y, b * x + d * y, z, most)
        return a * x + b * y, c * x + d * y

    def _bend_stored(self, x: Array, y: Array, z: Array, most: float) -> tuple[Array, Array]:
        c = self._named()
        scale = self._projection(x, y, z, c)
        x, y = x * scale, y * scale
        s = x * x + y * y
        radial = _radial(s.clip(max=most), c)
        u, v = x * radial, y * radial
        if self.model == "RAD_TAN_THIN_PRISM_FISHEYE":  # Its other terms act on the radial result.
            x, y, s = u, v, u * u + v * v
        if c["p1"] or c["p2"]:
            along = 2 * (x * c["p2"] + y * c["p1"])
            u, v = u + x * along + s * c["p2"], v + y * along + s * c["p1"]
        if "PRISM" in self.model:
            u, v = u + s * (c["sx1"] + s * c["sx2"]), v + s * (c["sy1"] + s * c["sy2"])
        return u, v

    def _named(self) -> dict[str, float]:
        names = COEFFICIENTS[self.model].split()
        return defaultdict(float, zip(names, self.coefficients, strict=True))

    def _projection(self, x: Array, y: Array, z: Array, c: dict[str, float]) -> Array:
        """The factor that takes a ray's x and y to the plane, before the polynomial."""
        if not ("FISHEYE" in self.model or c["omega"] or c["division"] or c["alpha"]):
            return 1 / z
        xp = library(x)
        r = xp.sqrt(x * x + y * y + 1e-24)
        if c["omega"]:
            return xp.arctan2(2 * math.tan(c["omega"] / 2) * r, z) / (c["omega"] * r)
        if c["division"]:
            with np.errstate(invalid="ignore"):  # Past its horizon there is no picture.
                return 2 / z / (1 + xp.sqrt(1 - 4 * c["division"] * (r / z) ** 2))
        if c["alpha"]:
            return 1 / (c["alpha"] * xp.sqrt(c["beta"] * r * r + z * z) + (1 - c["alpha"]) * z)
        return xp.arctan2(r, z) / r


@dataclass(frozen=True)
class DistortedCamera(Camera):
    """A camera behind a real lens.

    A fisheye's rays have the length 1, not z = 1, since it may look sideways and behind. Its depth
    is therefore the distance along the ray.

    >>> camera = DistortedCamera.of_opencv([[100, 0, 200], [0, 100, 200], [0, 0, 1]], [], True)
    >>> camera.project(np.array([1.0, 0, 0])).round().tolist()
    [357.0, 200.0]
    """

    distortion: Distortion

    def __post_init__(self) -> None:
        super().__post_init__()
        own = self.distortion
        known = isinstance(own, Distortion) and own.model in COEFFICIENTS
        if not known or len(own.coefficients) != len(COEFFICIENTS[own.model].split()):
            raise Blur3dError(f"{own!r:.80} is no Distortion of a known model and its coefficients")
        if not np.isfinite(own.coefficients).all():
            raise Blur3dError(f"{own} needs finite coefficients")
        vars(self)["distortion"] = replace(own, coefficients=tuple(map(float, own.coefficients)))

    @staticmethod
    def of(camera: Camera, distortion: Distortion | None) -> Camera:
        """The pinhole itself if the lens bends nothing."""
        if not (distortion and (distortion.is_fisheye or any(distortion.coefficients))):
            return camera
        return DistortedCamera(camera.fx, camera.fy, camera.cx, camera.cy, distortion)

    @staticmethod
    def of_opencv(matrix: ArrayLike, coefficients: ArrayLike, fisheye: bool = False) -> Camera:
        """From the results of `cv2.calibrateCamera` or `cv2.fisheye.calibrate`."""
        if (k := np.array(matrix, float)).shape != (3, 3):
            raise Blur3dError(f"a camera matrix is 3×3, not {k.shape}")
        camera = Camera(k[0, 0], k[1, 1], k[0, 2], k[1, 2])
        return DistortedCamera.of(camera, Distortion.of_opencv(coefficients, fisheye))

    def mirrored(self, width: int) -> Self:
        flipped = replace(self.distortion, orientation=(self.distortion.orientation - 1 ^ 1) + 1)
        return replace(super().mirrored(width), distortion=flipped)

    def pixel(self, x: Array, y: Array, z: Array) -> tuple[Array, Array]:
        if not self.distortion.is_fisheye:
            z = z.clip(min=1e-9)  # What lies behind leaves the picture, and is not mirrored.
        u, v = self.distortion.bend(x, y, z, _field(self.distortion)[0])
        return u * self.fx + self.cx, v * self.fy + self.cy

    def project(self, points: Array) -> Array:
        pixel = self.pixel(points[..., 0], points[..., 1], points[..., 2])
        return library(points).stack(pixel, -1)

    def rays(self, pixels: Float[np.ndarray, "*batch 2"]) -> Float[np.ndarray, "*batch 3"]:
        """The points at depth 1 that pixels (x, y) see. Past the lens's field, those of its rim."""
        return np.stack(self.ray(pixels[..., 0], pixels[..., 1]), axis=-1)

    def ray(self, x: Array, y: Array) -> tuple[Array, Array, Array]:
        """`rays` for a pixel's two parts, as arrays or tensors."""
        u, v = goal = (x - self.cx) / self.fx, (y - self.cy) / self.fy
        xp, (most, *table) = library(u), _field(self.distortion)
        radii, angles = (beside(t.astype(type_name(u)), u) for t in table)
        for _ in range(_RAY_STEPS):  # The table undoes the radial part, and the steps the rest.
            radius = xp.sqrt(u * u + v * v + 1e-24)
            after = xp.searchsorted(radii, radius).clip(1, len(radii) - 1)
            share = ((radius - radii[after - 1]) / (radii[after] - radii[after - 1])).clip(max=1)
            angle = angles[after - 1] + share * angles[1]
            aside = xp.sin(angle) / radius
            x, y, z = u * aside, v * aside, xp.cos(angle)
            found = self.distortion.bend(x, y, z, most)
            u, v = u + goal[0] - found[0], v + goal[1] - found[1]
        return (x, y, z) if self.distortion.is_fisheye else (x / z, y / z, xp.ones_like(z))


def _radial(s: Array, c: dict[str, float]) -> Array:
    def series(letter: str) -> Array:
        total: Array = 0.0
        for n in range(6, 0, -1):
            if c[f"{letter}{n}"] or not isinstance(total, float):
                total = (total + c[f"{letter}{n}"]) * s
        return 1 + total

    return series("k") / series("d")


@lru_cache(maxsize=64)
def _field(distortion: Distortion) -> tuple[float, np.ndarray, np.ndarray]:
    """The s up to which the polynomial holds, and rising radii on the plane with their angles."""
    r = np.linspace(0, 8, 4001)
    folds = ~(np.diff(r * _radial(r * r, distortion._named())) > _FLATTEST * r[1])
    most = float(r[max(folds.argmax() - 1, 0)] ** 2) if folds.any() else math.inf
    angles = np.linspace(0, math.radians(_WIDEST_DEG[distortion.is_fisheye]), 2049)
    right, left = (
        distortion.bend(side * np.sin(angles), 0 * angles, np.cos(angles), most)[0]
        for side in (1, -1)
    )
    radii = (right - left) / 2
    count = np.append(np.diff(radii) > 0, False).argmin() + 1
    return most, radii[:count], angles[:count]
