"""A depth prior that needs no model: a level camera over flat ground."""

import numpy as np
from jaxtyping import Float32

from blur3d.depth import CAMERA_HEIGHT_M
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera


def ground_depth(
    camera: Camera, width: int, height: int, camera_height: float = CAMERA_HEIGHT_M
) -> Float32[np.ndarray, "height width"]:
    """Depth is fy·camera_height / (y − cy) below the horizon, and infinite above it.

    >>> ground_depth(Camera(10, 10, 0, 1), 1, 4).ravel().tolist()
    [inf, inf, 15.0, 7.5]
    """
    if not 0 < camera_height < np.inf:
        raise Blur3dError(f"the camera's height is a distance above 0, not {camera_height}")
    below = np.maximum(np.arange(height) - camera.cy, 0)
    with np.errstate(divide="ignore"):
        rows = (camera.fy * camera_height / below).astype(np.float32)
    return rows[:, None].repeat(width, axis=1)
