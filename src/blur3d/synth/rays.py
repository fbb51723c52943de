"""Where a pose takes rays and points, through any lens, as arrays or as tensors.

A pose is [R − I | t], with any leading axes that broadcast against the rays. Under a pinhole it
may also be one of `blur3d.synth.matrices`, with `PIXELS` for the camera.
"""

from functools import lru_cache

import numpy as np
from jaxtyping import Float

from blur3d.geometry.camera import Camera
from blur3d.geometry.distortion import DistortedCamera
from blur3d.values import Array, library

Vectors = tuple[Array, Array, Array]
"""Their x, y and z."""
Pixels = tuple[Array, Array]

PIXELS = Camera(1, 1, 0, 0)
"""The camera whose rays are homogeneous pixels."""


def rays_at(camera: Camera, x: Array, y: Array) -> Vectors:
    """The points at depth 1 that these pixels see."""
    if isinstance(camera, DistortedCamera):
        return camera.ray(x + 0 * y, y + 0 * x)
    return (x - camera.cx) / camera.fx + 0 * y, (y - camera.cy) / camera.fy + 0 * x, 0 * (x + y) + 1


@lru_cache(maxsize=256)
def grid_rays(camera: Camera, columns: tuple[float, ...], rows: tuple[float, ...]) -> Vectors:
    """`rays_at` a coarse grid, with a last axis for the poses. A lens is slow to invert."""
    return rays_at(camera, np.array(columns, float)[:, None], np.array(rows, float)[:, None, None])


@lru_cache(maxsize=2)
def picture_rays(camera: Camera, height: int, width: int) -> Vectors:
    """`rays_at` every pixel, in float32."""
    return rays_at(camera, *np.indices((height, width), np.float32)[::-1])


def shift(camera: Camera, before: Vectors, after: Vectors) -> Pixels:
    """How far apart two points lie in the picture. Past a lens's field, all moves as its rim."""
    (x, y), (u, v) = camera.pixel(*before), camera.pixel(*after)
    return u - x, v - y


def met(camera: Camera, rays: Vectors, pose: Array, inverse: Array) -> tuple[Vectors, Array]:
    """Where the moved camera's rays reach this inverse depth of the sharp one.

    Returns the point, at depth 1 in the sharp camera, and its depth in the moved one.
    """
    d, t = _turned(rays, pose), _travel(pose, inverse)
    if isinstance(camera, DistortedCamera) and camera.distortion.is_fisheye:
        along = t[0] * d[0] + t[1] * d[1] + t[2] * d[2]
        aside = t[0] * t[0] + t[1] * t[1] + t[2] * t[2] - along * along
        reach = library(along).sqrt((1 - aside).clip(min=0)) - along
    else:
        reach = (1 - t[2]) / d[2]
    return (reach * d[0] + t[0], reach * d[1] + t[1], reach * d[2] + t[2]), reach


def lifted(rays: Vectors, pose: Array, inverse: Array) -> Vectors:
    """The paper's R·X + t, over the pixel's depth."""
    d, t = _turned(rays, pose), _travel(pose, inverse)
    return d[0] + t[0], d[1] + t[1], d[2] + t[2]


def undone(poses: Float[np.ndarray, "*batch 3 4"]) -> Float[np.ndarray, "*batch 3 4"]:
    """[R⁻¹ − I | t], for `thrown`."""
    back = np.linalg.inv(np.eye(3) + poses[..., :3]) - np.eye(3)
    return np.concatenate([back, poses[..., 3:]], axis=-1)


def thrown(points: Vectors, undone: Array, inverse: Array) -> Vectors:
    """The sharp camera's points, over their depth, in the moved camera."""
    t = _travel(undone, inverse)
    return _turned((points[0] - t[0], points[1] - t[1], points[2] - t[2]), undone)


def advanced(points: Vectors, steps: Vectors | None, moment: Array) -> Vectors:
    """Points that travel by `steps` in one exposure, so many exposures from the sharp view."""
    if steps is None:
        return points
    x, y, z = (point + moment * step for point, step in zip(points, steps, strict=True))
    return x, y, z


def steps_of(camera: Camera, x: Array, y: Array, flow: Array) -> Vectors:
    """The travel, over their depth, of pixels that have this flow."""
    across, down = flow[..., 0] / 2, flow[..., 1] / 2
    start, end = rays_at(camera, x - across, y - down), rays_at(camera, x + across, y + down)
    return end[0] - start[0], end[1] - start[1], end[2] - start[2]


def _turned(rays: Vectors, pose: Array) -> Vectors:
    x, y, z = rays
    u, v, w = (
        rays[i] + (pose[..., i, 0] * x + pose[..., i, 1] * y + pose[..., i, 2] * z)
        for i in range(3)
    )
    return u, v, w


def _travel(pose: Array, inverse: Array) -> Vectors:
    return pose[..., 0, 3] * inverse, pose[..., 1, 3] * inverse, pose[..., 2, 3] * inverse
