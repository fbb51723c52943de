"""The scene, the path and the timer that the blur benchmarks share."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from blur3d import Camera, Trajectory
from blur3d.depth.maps import dense_depth
from blur3d.io.calibration import read_calibration
from blur3d.io.depth import read_depth
from blur3d.io.images import read_image
from blur3d.jobs.demo import motorcycle

POSES = 32
STREAK_PX = 30


class Scene(NamedTuple):
    image: np.ndarray
    depth: np.ndarray
    camera: Camera

    def resized(self, width: int, height: int) -> "Scene":
        rows, columns = self.depth.shape
        return Scene(
            cv2.resize(self.image, (width, height), interpolation=cv2.INTER_CUBIC),
            cv2.resize(self.depth, (width, height), interpolation=cv2.INTER_NEAREST_EXACT),
            self.camera.scaled(width / columns, height / rows),
        )

    def path(self) -> Trajectory:
        """A curve in x, y and z whose longest streak is `STREAK_PX` from end to end."""
        t = np.linspace(-0.5, 0.5, POSES)
        shape = np.stack([t, 0.25 * np.sin(4 * t), 0.4 * t + 0.3 * (t**2 - 1 / 12)], axis=1)
        height, width = self.depth.shape
        rays = self.camera.rays(np.stack(np.meshgrid(range(width), range(height)), axis=-1))
        travel = shape[-1] - shape[0]
        flow = (travel[:2] - rays[..., :2] * travel[2]) * (self.camera.fx, self.camera.fy)
        return Trajectory(shape * STREAK_PX / (np.linalg.norm(flow, axis=-1) / self.depth).max())


def load_scene(folder: Path | None) -> Scene:
    """A folder with sharp.png, depth.png at 256 units a metre and camera.json; else the demo's."""
    if folder is None:
        shot = motorcycle()
        image, depth, camera = shot.picture.pixels, shot.depth.values, shot.camera
    else:
        image, depth = (
            read_image(folder / "sharp.png").pixels,
            read_depth(folder / "depth.png", 256).values,
        )
        camera = read_calibration(folder / "camera.json").camera
    return Scene(image, dense_depth(depth, *image.shape[:2]), camera)


def best_ms(
    work: Callable[[], object],
    budget_s: float = 2.0,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """The best of at least three runs. The first may compile."""
    times: list[float] = []
    while len(times) < 3 or sum(times[1:]) < budget_s:
        start = clock()
        work()
        times.append(clock() - start)
    return 1000 * min(times)


def cpu_ms(work: Callable[[], object], budget_s: float = 1.0) -> float:
    """In CPU time, which other programs on the machine disturb less."""
    return best_ms(work, budget_s, time.process_time)


def psnr(a: np.ndarray, b: np.ndarray) -> float:
    return float(10 * np.log10(255**2 / np.mean((a.astype(float) - b) ** 2)))
