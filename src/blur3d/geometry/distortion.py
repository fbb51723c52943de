"""Lens distortion on the plane z = 1, in the models of COLMAP, OpenCV and nerfstudio."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float
from numpy.polynomial.polynomial import polyval

from blur3d.geometry.camera import upright_from_stored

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

    @property
    def is_fisheye(self) -> bool:
        return "FISHEYE" in self.model or self.model in ("FOV", "EUCM")

    def apply(self, rays: Float[np.ndarray, "n 3"]) -> Points:
        """Where the lens puts these rays on the plane z = 1."""
        turn = upright_from_stored(self.orientation)
        return self._distort(rays[:, :2] / rays[:, 2:] @ turn) @ turn.T

    def invert(self, distorted: Points) -> Points:
        """The points on the plane z = 1 that the lens puts here, by fixed-point iteration."""
        rays = np.c_[distorted, np.ones(len(distorted))]
        for _ in range(_INVERSE_STEPS):
            rays[:, :2] += distorted - self.apply(rays)
        return rays[:, :2]

    def _distort(self, x: Points) -> Points:
        c = defaultdict(
            float, zip(COEFFICIENTS[self.model].split(), self.coefficients, strict=True)
        )
        x = x * self._projection(np.linalg.norm(x, axis=1, keepdims=True).clip(min=1e-12), c)
        s = np.square(x).sum(axis=1, keepdims=True)
        above, below = (polyval(s, [1, *(c[f"{k}{n}"] for n in range(1, 7))]) for k in "kd")
        radial, p = x * above / below, np.array([c["p2"], c["p1"]])
        if self.model == "RAD_TAN_THIN_PRISM_FISHEYE":  # Its other terms act on the radial result.
            x, s = radial, np.square(radial).sum(axis=1, keepdims=True)
        prism = s * (c["sx1"], c["sy1"]) + s**2 * (c["sx2"], c["sy2"])
        return radial + 2 * x * (x @ p)[:, None] + s * p + prism

    def _projection(self, r: np.ndarray, c: dict[str, float]) -> np.ndarray | float:
        """The factor by which a model that is no pinhole scales a point at the radius r."""
        if "FISHEYE" in self.model:
            return np.arctan(r) / r
        if c["omega"]:
            return np.arctan(2 * r * np.tan(c["omega"] / 2)) / (c["omega"] * r)
        if c["division"]:
            with np.errstate(invalid="ignore"):  # Past its horizon there is no picture.
                return 2 / (1 + np.sqrt(1 - 4 * c["division"] * r**2))
        if c["alpha"]:
            return 1 / (c["alpha"] * np.sqrt(c["beta"] * r**2 + 1) + 1 - c["alpha"])
        return 1.0
