"""A camera with its image size and distortion, and the undistortion of its images."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Bool, Float

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.geometry.distortion import Distortion
from blur3d.io.calibration import Calibration, check_lens
from blur3d.io.exif import upright_camera

_ROUNDING_PX = 2
"""How far a resized side may be from its exact length: encoders round sides to even numbers."""
_NEARLY = 0.01


@dataclass(frozen=True)
class Lens:
    """A calibration for images of this size."""

    camera: Camera
    width: int
    height: int
    distortion: Distortion | None = None

    @classmethod
    def of(cls, calibration: Calibration) -> "Lens":
        """From a calibration that states its size."""
        assert calibration.size
        width, height = map(round, calibration.size)
        return cls(calibration.camera, width, height, calibration.distortion)

    def resized(self, width: int, height: int) -> "Lens":
        camera = self.camera.scaled(width / self.width, height / self.height)
        return Lens(camera, width, height, self.distortion)

    def upright(self, orientation: int) -> "Lens":
        """The lens of pictures that were turned by their EXIF orientation after calibration."""
        camera = upright_camera(self.camera, self.width, self.height, orientation)
        size = (self.height, self.width) if orientation > 4 else (self.width, self.height)
        distortion = self.distortion and replace(self.distortion, orientation=orientation)
        return Lens(camera, *size, distortion)

    def fitted(self, width: int, height: int, source: Path) -> "Lens":
        """Scales the lens to images that were resized after calibration. A crop is refused."""
        if self._same_shape(width, height):
            return self.resized(width, height)
        cause = "turned" if self._same_shape(height, width) else "cropped or stretched"
        raise Blur3dError(
            f"{source} is {width}×{height} but was calibrated at {self.width}×{self.height}, so it "
            f"has been {cause} since; use the original, or calibrate again"
        )

    def reframed(self, width: int, height: int, *, padded: bool) -> "Lens":
        """The lens for images that were resized evenly, then padded or cut alike on both sides."""
        scale = (min if padded else max)(width / self.width, height / self.height)
        left, top = (scale * self.width - width) / 2, (scale * self.height - height) / 2
        camera = self.camera.scaled(scale, scale).cropped(left, top)
        return Lens(camera, width, height, self.distortion)

    def nearly_fits(self, width: int, height: int) -> bool:
        """Whether the shape differs by more than rounding, and yet by under 1%."""
        stretch = width * self.height / (height * self.width)
        return not self._same_shape(width, height) and abs(stretch - 1) < _NEARLY

    def check(self, source: Path) -> None:
        """Refuses numbers that are no camera, such as a focal length in millimetres."""
        try:
            check_lens(self.camera, self.width, self.height)
        except Blur3dError as error:
            raise Blur3dError(f"the calibration of {source}: {error}") from None

    def _same_shape(self, width: int, height: int) -> bool:
        misfit = abs(width * self.height - height * self.width) / max(self.width, self.height)
        return misfit <= _ROUNDING_PX

    def sources(self) -> Float[np.ndarray, "height width 2"] | None:
        """Maps each pixel of the pinhole `camera` to where the lens recorded it, if elsewhere."""
        if self.distortion is None:
            return None
        camera = self.camera
        pixels = np.stack(np.meshgrid(np.arange(self.width), np.arange(self.height)), axis=-1)
        bent = self.distortion.apply(camera.rays(pixels.reshape(-1, 2)))
        sources = bent * (camera.fx, camera.fy) + (camera.cx, camera.cy)
        return np.nan_to_num(sources, nan=-2).reshape(pixels.shape).astype(np.float32)

    def straightened(self, recorded: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 2"]:
        """Undistorts recorded pixels to points on the plane z = 1."""
        points = self.camera.rays(recorded)[:, :2]
        return self.distortion.invert(points) if self.distortion else points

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
        return cv2.remap(
            image, self._sources, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        )
