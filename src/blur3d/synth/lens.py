"""A real lens, as the pinhole's kernels take it.

Over a few pixels any lens moves the picture as some pinhole would. So the picture is cut into
cells, and each gets matrices of its own (`blur3d.synth.matrices`) that move its corners as the lens
does. The picture is never undistorted, and no kernel knows a lens's formula.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from blur3d.geometry.camera import Camera
from blur3d.synth.matrices import Reach, check_reach
from blur3d.synth.rays import Pixels, Vectors, grid_rays, lifted, met, shift
from blur3d.values import Array, library

_FARTHEST = 1e-9
"""An inverse depth at which float64 still tells a parallax."""
_PROBES = 13
_STREAK_PROBES = 6


class Cells(NamedTuple):
    """The corners of a grid of cells. Each has a last axis for the poses."""

    x: Float[Array, "columns 1"]
    y: Float[Array, "rows 1 1"]
    rays: Vectors


def cells_of(camera: Camera, columns: range, rows: range) -> Cells:
    x, y = np.array(columns, float)[:, None], np.array(rows, float)[:, None, None]
    return Cells(x, y, grid_rays(camera, tuple(columns), tuple(rows)))


def local_matrices(
    camera: Camera,
    cells: Cells,
    poses: Float[Array, "*batch 1 1 n 3 4"],
    inverse: Float[Array, "*batch rows columns 1"],
    physical: bool,
) -> Float[Array, "*batch rows-1 columns-1 n 12"]:
    """They are exact at infinity and at `inverse`, the corners' inverse depth. All is float64."""
    rays, inverse = cells.rays, inverse.clip(min=_FARTHEST)
    far, near = (_seen(rays, camera, poses, w, physical) for w in (0.0, inverse))
    turn, slide = shift(camera, rays, far), shift(camera, far, near)
    x, y = (cells.x[1:] + cells.x[:-1]) / 2, (cells.y[1:] + cells.y[:-1]) / 2

    def plane(values: Array) -> tuple[Array, Array, Array]:
        """Over each cell: the mean, and the slopes in x and y."""
        columns = values[..., 1:, :, :] + values[..., :-1, :, :]
        rows = values[..., 1:, :] + values[..., :-1, :]
        return (
            (columns[..., 1:, :] + columns[..., :-1, :]) / 4,
            (columns[..., 1:, :] - columns[..., :-1, :]) / (2 * (cells.x[1] - cells.x[0])),
            (rows[..., 1:, :, :] - rows[..., :-1, :, :]) / (2 * (cells.y[1] - cells.y[0])),
        )

    turns, slides = [plane(part) for part in turn], [plane(part / inverse) for part in slide]
    forwards = -(slides[0][1] + slides[1][2]) / 2  # Travel along z is what widens a parallax.
    depth = 0 if physical else plane(inverse)[0]  # Eq. 2 divides by 1 + that travel.
    entries = []
    for middle, (mean, across, down), (own, _, _) in zip((x, y), turns, slides, strict=True):
        travel = own + (middle + mean + depth * own) * forwards
        entries += [across, down, mean - across * x - down * y, travel]
    return library(forwards).stack([*entries, *[0 * forwards] * 3, forwards], -1)


def turn_shifts(
    camera: Camera,
    poses: Float[np.ndarray, "_ n 3 4"],
    size: tuple[int, int],
    nodes: tuple[int, int],
) -> Float[np.ndarray, "rows columns n 2"]:
    """Of infinity, at nodes that span the picture. `poses` are for each row of them, or for all."""
    rows, columns = (
        tuple(np.linspace(0, side - 1, n)) for side, n in zip(size, nodes, strict=True)
    )
    rays = grid_rays(camera, columns, rows)
    return np.stack(shift(camera, rays, lifted(rays, poses[:, None], 0.0)), axis=-1)


def reach(
    camera: Camera,
    poses: Float[np.ndarray, "n 3 4"],
    times: Float[np.ndarray, " n"],
    physical: bool,
    size: tuple[int, int],
    nearest: float,
) -> Reach:
    """`blur3d.synth.matrices.reach` for one image. It is not its corners that move the most."""
    rows, columns = (tuple(np.linspace(0, side - 1, _PROBES)) for side in size)
    rays = grid_rays(camera, columns, rows)
    shifts = np.array(
        [shift(camera, rays, _seen(rays, camera, poses, w, physical)) for w in (0.0, nearest)]
    )
    travel = np.linalg.norm(poses[..., 3], axis=1).max()
    farthest = np.abs(shifts).max()
    check_reach(facing(poses), travel, nearest, max(np.ptp(shifts, axis=-1).max(), farthest))
    speeds = np.abs(np.diff(shifts) / np.diff(times)).reshape(2, -1).max(axis=1, initial=0)
    return Reach(speeds[0], speeds[1], float(farthest))


def facing(poses: Float[np.ndarray, "*batch 3 4"]) -> float:
    """The cosine of the widest turn."""
    return 1 + np.trace(poses[..., :3], axis1=-2, axis2=-1).min() / 2


def median_streaks(
    camera: Camera, poses: Float[np.ndarray, "batch n 3 4"], size: tuple[int, int]
) -> Float[np.ndarray, " batch"]:
    """Over the picture: how far infinity moves along each whole path, in pixels."""
    shares = (np.arange(_STREAK_PROBES) + 0.5) / _STREAK_PROBES
    rays = grid_rays(camera, tuple(shares * size[1]), tuple(shares * size[0]))
    places: Pixels = camera.pixel(*lifted(rays, poses[:, None, None], 0.0))
    return np.median(np.hypot(*np.diff(places)).sum(axis=-1), axis=(1, 2))


def _seen(rays: Vectors, camera: Camera, poses: Array, inverse: Array, physical: bool) -> Vectors:
    return met(camera, rays, poses, inverse)[0] if physical else lifted(rays, poses, inverse)
