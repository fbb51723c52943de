"""Poses as 3×4 matrices on pixels, and how far they move a picture.

A matrix is [K·(R − I)·K⁻¹ | K·t]. It maps (x, y, 1, inverse depth) to the change in the homogeneous
pixel. Working with the change keeps float32 exact for a still camera and precise far from the
origin. Behind a real lens K is left out, and `blur3d.synth.lens` gives each cell its own.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from blur3d.compiling import kernel
from blur3d.errors import Blur3dError
from blur3d.simd import inlined

MAX_STREAK_PX = 2048
"""The CPU kernels keep offsets in float32, which is exact up to here."""
ROOM = 0.01
"""The share of the nearest depth that a path must leave."""
_FACING = 0.05


class Reach(NamedTuple):
    """How an exposure moves the picture, in pixels along an axis."""

    far_speed: Float[np.ndarray, "*batch"]
    """The most that infinity moves in one exposure at the path's top speed."""
    near_speed: Float[np.ndarray, "*batch"]
    shift: float
    """The farthest that anything gets from its sharp place."""


def pixel_matrices(
    intrinsics: Float[np.ndarray, "batch 4"],
    positions: Float[np.ndarray, "batch n 3"],
    rotations: Float[np.ndarray, "batch n 3 3"],
) -> Float[np.ndarray, "batch n 3 4"]:
    matrices = np.empty((*positions.shape, 4))
    _conjugate(intrinsics, *map(np.ascontiguousarray, (positions, rotations)), matrices)
    return matrices


def between(
    matrices: Float[np.ndarray, "n 3 4"], places: Float[np.ndarray, "*batch"]
) -> Float[np.ndarray, "*batch 3 4"]:
    """Linear between neighbours, at places from 0 to n − 1."""
    out = np.empty((*np.shape(places), 3, 4))
    _blend(matrices.reshape(-1, 12), np.ravel(places), out.reshape(-1, 12))
    return out


def turned(matrix: Any, x: Any, y: Any) -> tuple[Any, Any]:
    """How far from (x, y) the moved camera's pixel sees infinity in the sharp image.

    Any axes of `matrix` past its first two broadcast against the pixels.
    """
    u = matrix[0, 0] * x + (matrix[0, 1] * y + matrix[0, 2])
    v = matrix[1, 0] * x + (matrix[1, 1] * y + matrix[1, 2])
    w = matrix[2, 0] * x + (matrix[2, 1] * y + matrix[2, 2])
    return (u - x * w) / (np.float32(1) + w), (v - y * w) / (np.float32(1) + w)


turned_pixel = inlined(turned)


def reach(
    matrices: Float[np.ndarray, "batch n 3 4"],
    times: Float[np.ndarray, "batch n"],
    physical: bool,
    width: int,
    height: int,
    nearest: Float[np.ndarray, " batch"],
) -> Reach:
    """Refuses a path that has no picture.

    Times are in exposures, and `nearest` is each image's highest inverse depth.
    """
    speeds = np.zeros((2, len(matrices)))
    facing, room, farthest, streak = _follow_corners(
        matrices, times, physical, width, height, nearest.astype(float), speeds
    )
    if facing >= _FACING and room < ROOM:
        raise _through_scene(np.abs(matrices[..., 2, 3]).max(), "along z", nearest.max())
    check_reach(facing, 0, 0, max(streak, farthest))
    return Reach(speeds[0], speeds[1], farthest)


def check_reach(facing: float, travel: float, nearest: float, streak: float) -> None:
    """Refuses a path by the least z of a turned ray, its travel, and its longest streak."""
    if facing < _FACING:
        raise Blur3dError("the path turns the camera away from the picture; is it in radians?")
    if 1 - travel * nearest < ROOM:
        raise _through_scene(travel, "in all", nearest)
    if not streak <= MAX_STREAK_PX:
        raise Blur3dError(
            f"the path smears the picture over {streak:,.0f} pixels and the limit is "
            f"{MAX_STREAK_PX:,}; is it one exposure long, and in the depth's unit?"
        )


def _through_scene(travel: float, way: str, nearest: float) -> Blur3dError:
    return Blur3dError(
        f"the path runs through the scene: it moves {travel:.3g} {way} and the nearest depth is "
        f"{1 / nearest:.3g}; are both in the same unit?"
    )


@kernel
def _conjugate(
    intrinsics: np.ndarray, positions: np.ndarray, rotations: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(out)):
        camera = intrinsics[i]
        for k in range(out.shape[1]):
            own = out[i, k]
            for row in range(3):
                x = (rotations[i, k, row, 0] - (row == 0)) / camera[0]
                y = (rotations[i, k, row, 1] - (row == 1)) / camera[1]
                own[row, 0], own[row, 1], own[row, 3] = x, y, positions[i, k, row]
                own[row, 2] = rotations[i, k, row, 2] - (row == 2) - x * camera[2] - y * camera[3]
            for row in range(2):
                for j in range(4):
                    own[row, j] = camera[row] * own[row, j] + camera[2 + row] * own[2, j]


@kernel
def _blend(rows: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(places)):
        before = min(max(int(places[i]), 0), len(rows) - 1)
        first, second = rows[before], rows[min(before + 1, len(rows) - 1)]
        for j in range(12):
            out[i, j] = first[j] + (places[i] - before) * (second[j] - first[j])


@kernel
def _follow_corners(
    matrices: np.ndarray,
    times: np.ndarray,
    physical: bool,
    width: int,
    height: int,
    nearest: np.ndarray,
    speeds: np.ndarray,
) -> tuple[float, float, float, float]:
    """The image's corners move the most. Follows each along each axis, at infinity and nearest.

    Returns the least z of a ray and of a point, the farthest shift, and the longest streak.
    """
    facing = room = np.inf
    farthest = streak = 0.0
    for i in range(len(matrices)):
        for case in range(16):
            x, y = (width - 1.0) * (case & 1), (height - 1.0) * (case >> 1 & 1)
            axis, near = case >> 2 & 1, case >> 3
            start, low, high, last = y if axis else x, np.inf, -np.inf, 0.0
            for k in range(matrices.shape[1]):
                own, ahead = matrices[i, k, axis], matrices[i, k, 2]
                along = start + (own[0] * x + own[1] * y + own[2])
                z = 1 + (ahead[0] * x + ahead[1] * y + ahead[2])
                slide, approach = own[3] * nearest[i] * near, ahead[3] * nearest[i] * near
                facing, room = min(facing, z), min(room, 1 - approach)
                if physical:
                    shift = along / z * (1 - approach) + slide - start
                else:
                    shift, room = (along + slide) / (z + approach) - start, min(room, z + approach)
                if k:
                    speed = abs(shift - last) / (times[i, k] - times[i, k - 1])
                    speeds[near, i] = max(speeds[near, i], speed)
                low, high, last = min(low, shift), max(high, shift), shift
            farthest, streak = max(farthest, max(high, -low)), max(streak, high - low)
    return facing, room, farthest, streak
