"""A camera as a row of 11 parameters, and its projection.

Image positions are *normalised* by the camera's nominal lens: (pixel − centre) / focal length.
"""

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from blur3d.compiling import cached

ROTATION, CENTRE, POSE = slice(0, 3), slice(3, 6), slice(0, 6)
"""world_from_camera, as a rotation vector and a position."""
LOG_FOCAL, RADIAL = 6, slice(7, 9)
"""The logarithm of the focal length over the nominal one; k1 and k2."""
START, READOUT = 9, 10
"""In seconds."""

Parameters = Float[np.ndarray, "*n 11"]
"""The functions below take one camera, or one for each point."""
Points = Float[np.ndarray, "*n 3"]
ImagePoints = Float[np.ndarray, "*n 2"]


def parameters_of(world_from_camera: Float[np.ndarray, "4 4"]) -> Parameters:
    camera = np.zeros(READOUT + 1)
    camera[ROTATION] = Rotation.from_matrix(world_from_camera[:3, :3]).as_rotvec()
    camera[CENTRE] = world_from_camera[:3, 3]
    return camera


def pose_of(camera: Parameters) -> Float[np.ndarray, "4 4"]:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec(camera[ROTATION]).as_matrix(), camera[CENTRE]
    return pose


def to_camera(cameras: Parameters, points: Points) -> Points:
    """Rᵀ·(X − C)."""
    return _rotate(_table(cameras), _table(points - cameras[..., CENTRE]), -1.0)


def project(cameras: Parameters, points: Points) -> ImagePoints:
    """f·(1 + k1·r² + k2·r⁴)·x, where x is the point's image on the plane z = 1 and r = |x|."""
    return _project(_table(cameras), to_camera(cameras, points))


def unproject(cameras: Parameters, xy: ImagePoints) -> Points:
    """The points at z = 1 in the cameras' own frames that project to `xy`."""
    return _unproject(_table(cameras), _table(xy))


def ray_directions(cameras: Parameters, xy: ImagePoints) -> Points:
    """Unit vectors in the world."""
    rays = _rotate(_table(cameras), unproject(cameras, xy), 1.0)
    return rays / np.sqrt(np.einsum("ni,ni->n", rays, rays))[:, None]


def level_up(cameras: Parameters) -> Points:
    """Estimates the way up, from cameras that have level horizons and look roughly ahead."""
    right, down, _ = Rotation.from_rotvec(cameras[:, ROTATION]).as_matrix().transpose(2, 0, 1)
    up = np.linalg.solve(right.T @ right + 0.05 * len(cameras) * np.eye(3), -down.mean(0))
    return up / np.linalg.norm(up)


def _table(values: np.ndarray) -> np.ndarray:
    """One type of array, so that each kernel is compiled once."""
    return np.array(values, float, order="C", ndmin=2)


@cached
def _rotate(cameras: Parameters, vectors: Points, way: float) -> Points:
    """By Rodrigues' formula: into the world if `way` is 1, and out of it if −1."""
    turned = np.empty_like(vectors)
    for index in range(len(vectors)):
        row = cameras[index % len(cameras)]
        x, y, z = vectors[index, 0], vectors[index, 1], vectors[index, 2]
        angle = np.sqrt(row[0] ** 2 + row[1] ** 2 + row[2] ** 2 + 1e-30)
        u, v, w = row[0] / angle, row[1] / angle, row[2] / angle
        cosine, sine = np.cos(angle), way * np.sin(angle)
        along = (u * x + v * y + w * z) * (1 - cosine)
        turned[index, 0] = x * cosine + (v * z - w * y) * sine + u * along
        turned[index, 1] = y * cosine + (w * x - u * z) * sine + v * along
        turned[index, 2] = z * cosine + (u * y - v * x) * sine + w * along
    return turned


@cached
def _magnification(camera: Parameters, x: float, y: float) -> float:
    squared = x * x + y * y
    radial = 1 + squared * (camera[LOG_FOCAL + 1] + squared * camera[LOG_FOCAL + 2])
    return max(radial, 0.3)  # Far outside the picture, the polynomial would fold back.


@cached
def _project(cameras: Parameters, local: Points) -> ImagePoints:
    xy = np.empty((len(local), 2))
    for index in range(len(local)):
        camera = cameras[index % len(cameras)]
        x, y, z = local[index, 0], local[index, 1], local[index, 2]
        x, y = x / max(z, 1e-3 * abs(x) + 1e-12), y / max(z, 1e-3 * abs(y) + 1e-12)
        factor = _magnification(camera, x, y) * np.exp(camera[LOG_FOCAL])
        xy[index, 0], xy[index, 1] = x * factor, y * factor
    return xy


@cached
def _unproject(cameras: Parameters, xy: ImagePoints) -> Points:
    flat = np.ones((len(xy), 3))
    for index in range(len(xy)):
        camera = cameras[index % len(cameras)]
        shrink, factor = np.exp(-camera[LOG_FOCAL]), 1.0
        x, y = xy[index, 0] * shrink, xy[index, 1] * shrink
        for _ in range(8):
            factor = 1 / _magnification(camera, x * factor, y * factor)
        flat[index, 0], flat[index, 1] = x * factor, y * factor
    return flat
