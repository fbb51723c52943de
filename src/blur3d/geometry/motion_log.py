"""Any log of a camera's motion, as poses in the camera's axes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from blur3d.errors import Blur3dError
from blur3d.geometry.gyro_log import VIDEO_SUFFIXES, integrated, read_rates, read_video_rates
from blur3d.geometry.pose_log import PoseLog, read_poses
from blur3d.text.tables import read_table

Axes = str | Sequence[Sequence[float]] | np.ndarray
"""Where a logger's x, y and z point, as "FLU", or a `camera_from_logger` rotation matrix."""

_DIRECTIONS = dict(zip("RDFLUB", [*np.eye(3), *-np.eye(3)], strict=True))


def read_log(path: Path, axes: Axes | None = None) -> PoseLog:
    """Poses, or turn rates integrated. A file is read once while it stays the same."""
    rotation = None if axes is None else tuple(camera_from(axes).ravel())
    status = path.stat() if path.exists() else None
    stamp = status and (path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _read(path, rotation, stamp)


def camera_from(axes: Axes) -> Float[np.ndarray, "3 3"]:
    """The rotation that takes the logger's axes to the camera's.

    >>> (camera_from("forward, left, up") @ [1, 0, 0]).tolist()
    [0.0, 0.0, 1.0]
    """
    try:
        if isinstance(axes, str):
            words = re.findall("[A-Z]+", axes.upper())
            matrix = np.array(
                [_DIRECTIONS[word[0]] for word in (words if words[1:] else axes.upper())]
            ).T
        else:
            matrix = np.array(axes, float)
    except (KeyError, ValueError, TypeError):
        matrix = np.empty(0)
    if matrix.shape != (3, 3) or not np.abs(matrix @ matrix.T - np.eye(3)).max() < 1e-2:
        raise Blur3dError(
            "the axes say where the logger's x, y and z point, each one of Forward, Back, Left, "
            f"Right, Up and Down, as in FLU; not {axes!r:.60}"
        )
    if np.linalg.det(matrix) < 0:
        raise Blur3dError(f"the axes {axes!r:.60} are left-handed, so one of them is reversed")
    return matrix


@lru_cache(maxsize=4)
def _read(path: Path, rotation: tuple[float, ...] | None, _stamp: object) -> PoseLog:
    mount = None if rotation is None else np.reshape(rotation, (3, 3))
    if path.suffix.lower() in VIDEO_SUFFIXES:
        rates = read_video_rates(path)
    elif found := read_rates(table := read_table(path)):
        rates = found
    else:
        log = read_poses(table)
        if mount is None:
            return log
        return replace(log, rotations=log.rotations * Rotation.from_matrix(mount.T))
    return integrated(path, rates if mount is None else rates._replace(camera_from_gyro=mount))
