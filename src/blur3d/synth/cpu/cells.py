"""A block behind a real lens: cells that each take a course of their own."""

from itertools import product

import numpy as np

from blur3d.simd import LANES
from blur3d.synth import lens
from blur3d.synth.cpu.aim import TILE
from blur3d.synth.cpu.flow import Box, Course, view_of
from blur3d.synth.exposure import CameraExposure

_CELLS_A_FOCAL = 20
"""A lens bends over a focal length. Across a twentieth of it, a parallax changes by about 2%."""
_MOST_TILES = 4


def split(
    course: Course, exposure: CameraExposure, depth: np.ndarray, block: Box
) -> list[tuple[Course, Box]]:
    (left, top, right, bottom), camera = block, exposure.camera
    tiles = int(min(camera.fx, camera.fy) / _CELLS_A_FOCAL / TILE)
    side = TILE * min(max(tiles, 1), _MOST_TILES)
    columns, rows = range(left, right + side, side), range(top, bottom + side, side)
    y, x = np.clip(rows, 0, course.height - 1), np.clip(columns, 0, course.width - 1)
    inverse = 1 / depth[y[:, None], x][..., None].astype(float)
    poses = np.zeros((len(rows) - 1, len(columns) - 1, len(course.poses), LANES), np.float32)
    poses[..., :12] = lens.local_matrices(
        camera, lens.cells_of(camera, columns, rows), exposure.matrices, inverse, exposure.physical
    )
    corners = product(rows[:-1], columns[:-1])
    return [
        (Course(own, *course[1:]), (x, y, min(x + side - 1, right), min(y + side - 1, bottom)))
        for own, (y, x) in zip(poses.reshape(-1, *poses.shape[2:]), corners, strict=True)
    ]


def view_of_all(
    parts: list[tuple[Course, Box]], block: Box, coarse: np.ndarray
) -> tuple[Box, float]:
    """`view_of` the block, were all of it to move as far as any of its cells."""
    views, nearest = zip(*(view_of(course, box, coarse) for course, box in parts), strict=True)
    reach = np.subtract(views, [box for _, box in parts])
    view = np.add(block, [*reach[:, :2].min(axis=0), *reach[:, 2:].max(axis=0)])
    return tuple(view.tolist()), max(nearest)
