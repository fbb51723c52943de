"""Calibrations as files state them, and the way from a lens's image to a pinhole's."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Bool, Float

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera

_ROUNDING_PX = 2
"""How far a resized side may be from its exact length: encoders round sides to even numbers."""


@dataclass(frozen=True)
class Distortion:
    """One of COLMAP's camera models, and its parameters after the focal length and centre."""

    model: str
    coefficients: tuple[float, ...]

    def apply(self, rays: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 2"]:
        """Where the lens puts these rays on the plane z = 1."""
        import pycolmap

        unit = pycolmap.Camera(model=self.model, width=1, height=1)
        focals = len(unit.focal_length_idxs())
        unit.params = [*[1.0] * focals, 0.0, 0.0, *self.coefficients]
        return unit.img_from_cam(rays)


@dataclass(frozen=True)
class Lens:
    """A calibration for images of this size."""

    camera: Camera
    width: int
    height: int
    distortion: Distortion | None = None

    def resized(self, width: int, height: int) -> "Lens":
        camera = self.camera.scaled(width / self.width, height / self.height)
        return Lens(camera, width, height, self.distortion)

    def fitted(self, width: int, height: int, source: Path) -> "Lens":
        """The lens for images that were resized after calibration. A crop is refused."""
        if self._same_shape(width, height):
            return self.resized(width, height)
        cause = "turned" if self._same_shape(height, width) else "cropped or stretched"
        raise Blur3dError(
            f"{source} is {width}×{height} but was calibrated at {self.width}×{self.height}, so it "
            f"has been {cause} since; use the original, or calibrate again"
        )

    def _same_shape(self, width: int, height: int) -> bool:
        misfit = abs(width * self.height - height * self.width) / max(self.width, self.height)
        return misfit <= _ROUNDING_PX

    def sources(self) -> Float[np.ndarray, "height width 2"] | None:
        """For each pixel of the pinhole `camera`, where the lens recorded it; None if in place."""
        if self.distortion is None:
            return None
        camera = self.camera
        pixels = np.stack(np.meshgrid(np.arange(self.width), np.arange(self.height)), axis=-1)
        bent = self.distortion.apply(camera.rays(pixels.reshape(-1, 2)))
        sources = bent * (camera.fx, camera.fy) + (camera.cx, camera.cy)
        return np.nan_to_num(sources, nan=-2).reshape(pixels.shape).astype(np.float32)

    def covered(self) -> Bool[np.ndarray, "height width"]:
        """The pinhole's pixels that the lens recorded."""
        sources = self.sources()
        if sources is None:
            return np.ones((self.height, self.width), bool)
        inside = (sources >= -0.5) & (sources <= (self.width - 0.5, self.height - 0.5))
        return inside[..., 0] & inside[..., 1]


class Rectifier:
    """Turns recorded images of any size into those of a lens's pinhole camera."""

    def __init__(self, lens: Lens) -> None:
        self._size = (lens.width, lens.height)
        self._sources = lens.sources()

    def __call__(self, image: np.ndarray) -> np.ndarray:
        if image.shape[1::-1] != self._size:
            image = cv2.resize(image, self._size, interpolation=cv2.INTER_AREA)
        if self._sources is None:
            return image
        x, y = self._sources[..., 0], self._sources[..., 1]
        return cv2.remap(image, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
