"""What every file of several cameras is checked for: rigid poses, and not too many."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from blur3d.errors import Blur3dError

MAX_CAMERAS = 1000
_RIGID_TOLERANCE = 5e-3
"""Lets through a rotation that was printed with three decimals."""


def rigid(
    rotation: Float[np.ndarray, "3 3"], position: Float[np.ndarray, " 3"], where: str
) -> Float[np.ndarray, "4 4"]:
    """Makes a pose with the nearest exact rotation. `where` names it if there is none near."""
    if not (np.isfinite(rotation).all() and np.isfinite(position).all()):
        raise Blur3dError(f"{where} has numbers that are not finite; calibrate that camera again")
    left, stretches, right = np.linalg.svd(rotation)
    if np.abs(stretches - 1).max() > _RIGID_TOLERANCE:
        raise Blur3dError(
            f"{where} is not rigid: it stretches by {stretches[-1]:.3g} to {stretches[0]:.3g}; "
            "scale only the positions, not the rotations"
        )
    if np.linalg.det(rotation) < 0:
        raise Blur3dError(f"{where} is not rigid: it is a mirror image; check its axes' signs")
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = left @ right, position
    return pose


def check_count(count: int, source: Path) -> None:
    if count > MAX_CAMERAS:
        raise Blur3dError(f"{source} has {count} cameras; keep at most {MAX_CAMERAS}")
