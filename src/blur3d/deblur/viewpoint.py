"""A posed camera with an image size."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from blur3d.geometry.camera import Camera


@dataclass(frozen=True, eq=False)
class Viewpoint:
    camera: Camera
    world_from_camera: Float[np.ndarray, "4 4"]
    """OpenCV axes."""
    width: int
    height: int

    @property
    def position(self) -> Float[np.ndarray, " 3"]:
        return self.world_from_camera[:3, 3]

    @property
    def rotation(self) -> Float[np.ndarray, "3 3"]:
        return self.world_from_camera[:3, :3]

    def resized(self, width: int, height: int) -> "Viewpoint":
        camera = self.camera.scaled(width / self.width, height / self.height)
        return replace(self, camera=camera, width=width, height=height)

    def scaled(self, factor: float) -> "Viewpoint":
        return self.resized(*(max(round(side * factor), 1) for side in (self.width, self.height)))

    def part(self, left: float, top: float, width: int, height: int) -> "Viewpoint":
        camera = replace(self.camera, cx=self.camera.cx - left, cy=self.camera.cy - top)
        return replace(self, camera=camera, width=width, height=height)

    def pixels(self) -> Float[np.ndarray, "height width 2"]:
        return np.stack(np.meshgrid(np.arange(self.width), np.arange(self.height)), axis=-1)

    def directions(self, pixels: Float[np.ndarray, "*batch 2"]) -> Float[np.ndarray, "*batch 3"]:
        """Rays in the world, each as long as one unit of z-depth."""
        return self.camera.rays(pixels) @ self.rotation.T

    def project(
        self, points: Float[np.ndarray, "*batch 3"]
    ) -> tuple[Float[np.ndarray, "*batch 2"], Float[np.ndarray, "*batch"]]:
        """Pixels and z-depths. Points behind the camera land far outside the image."""
        local = (points - self.position) @ self.rotation
        depths = local[..., 2].copy()
        local[depths <= 1e-9] = -1e6, -1e6, 1
        return self.camera.project(local), depths

    def look_up(
        self, points: Float[np.ndarray, "*batch 3"]
    ) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray, np.ndarray]:
        """Each point's nearest (row, column), its z-depth, and whether the image holds it."""
        pixels, depths = self.project(points)
        x, y = np.rint(pixels[..., 0]), np.rint(pixels[..., 1])
        inside = (x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)
        rows, columns = y.clip(0, self.height - 1), x.clip(0, self.width - 1)
        return (rows.astype(int), columns.astype(int)), depths, inside
