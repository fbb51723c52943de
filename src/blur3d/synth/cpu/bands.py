"""What is left of a rolling exposure once its skew is drawn.

Each band of rows then moves about its own mean pose, as under a global shutter. Where the skew has
stretched the rows, it has stretched their streaks alike.
"""

import math

import numpy as np
from jaxtyping import Float, Float32, Int32

from blur3d.compiling import kernel
from blur3d.simd import LANES
from blur3d.synth.cpu.aim import TILE
from blur3d.synth.cpu.flow import Box, Course
from blur3d.synth.cpu.labels import picked
from blur3d.synth.exposure import NODES, CameraExposure, node_rows
from blur3d.synth.matrices import between

_BANDS = 36
_STRETCH = 0.5, 2.0
"""The least and the most that is allowed for."""


def relative_poses(
    exposure: CameraExposure, width: int, height: int
) -> Float32[np.ndarray, "nodes knots 16"]:
    """The evenly timed poses of each of `node_rows`, as its mean pose sees them."""
    rows, means = node_rows(height), exposure.mean_matrices(height)
    shares = np.linspace(0, 1, 2 + math.ceil(len(exposure.knots) * exposure.shutter))
    matrices = exposure.matrices_at(exposure.path.instants(shares, rows[:, None], height))
    relative = np.linalg.inv(np.eye(3) + means[..., :3])[:, None] @ (matrices - means[:, None])
    drift = _drift(means, rows)
    stretch = 1 + drift[:, 0] * (width - 1) / 2 + drift[:, 1] * rows + drift[:, 2]
    relative[..., :3] /= stretch.clip(*_STRETCH)[:, None, None, None]
    poses = np.zeros((NODES, len(shares), LANES), np.float32)
    poses[..., :12] = relative.reshape(NODES, -1, 12)
    return poses


def split(course: Course, poses: np.ndarray, block: Box) -> tuple[Course, list[tuple[Course, Box]]]:
    """A course that passes through all of a block's poses, and each band with its own."""
    left, top, right, bottom = block
    rows, pace = (
        TILE * max(course.height // (_BANDS * TILE), 1),
        (NODES - 1) / max(course.height - 1, 1),
    )
    boxes = [(left, y, right, min(y + rows - 1, bottom)) for y in range(top, bottom, rows)]
    nodes = [min(max(round((box[1] + box[3]) / 2 * pace), 0), NODES - 1) for box in boxes]
    times = np.arange(poses.shape[1]) / (poses.shape[1] - 1)
    level = course._replace(times=times, readout=0.0, sharing=True, mirrors=False)
    every = poses[nodes].reshape(-1, LANES)
    whole = level._replace(poses=every, times=np.arange(len(every), dtype=float))
    return whole, [
        (Course(poses[node], *level[1:]), box) for node, box in zip(nodes, boxes, strict=True)
    ]


def skewed_depth(
    depth: Float32[np.ndarray, "height width"],
    sources: Int32[np.ndarray, "height width"],
    exposure: CameraExposure,
) -> Float32[np.ndarray, "height width"]:
    """The depth that gives each pixel of the skewed picture its parallax, stretch included."""
    height = len(depth)
    means = exposure.mean_matrices(height)
    table = np.stack([means[:, 2], _drift(means, node_rows(height)), 0 * means[:, 2]], axis=1)
    by_row = between(table, np.arange(height) * ((NODES - 1) / max(height - 1, 1)))
    _move_depth(out := picked(depth, sources), by_row.astype(np.float32))
    return out


def _drift(means: Float[np.ndarray, "nodes 3 4"], rows: np.ndarray) -> Float[np.ndarray, "nodes 4"]:
    """From (x, y, 1, inverse depth) to how much farther down the next row's pose looks."""
    change = np.gradient(means, axis=0) / (rows[1] or 1)
    return change[:, 1] - rows[:, None] * change[:, 2]


@kernel
def _move_depth(depth: np.ndarray, rows: np.ndarray) -> None:
    one, least, most = np.float32(1), np.float32(_STRETCH[0]), np.float32(_STRETCH[1])
    for y in range(len(depth)):
        ahead, drift, line = rows[y, 0], rows[y, 1], depth[y]
        z_x, z, travel = ahead[0], one + ahead[1] * np.float32(y) + ahead[2], ahead[3]
        s_x, s, s_w = drift[0], one + drift[1] * np.float32(y) + drift[2], drift[3]
        for x in range(len(line)):
            stretch = s + s_x * np.float32(x) + s_w / line[x]
            stretch = least if stretch < least else most if stretch > most else stretch
            line[x] = (line[x] - travel) * stretch / (z + z_x * np.float32(x))
