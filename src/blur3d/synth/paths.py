"""The drawn paths of a whole batch, as arrays.

A camera travels in a straight line, and turns at a steady rate about an axis that wanders as a sum
of sine waves. The kernels are plain loops, since a batch of one must be quick too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from blur3d.compiling import cached
from blur3d.geometry.trajectory import MEAN_POSES, Trajectory
from blur3d.simd import inlined
from blur3d.synth.matrices import pixel_matrices

POSES = 33
TIMES = np.linspace(0, 1, POSES)
TIMES.flags.writeable = False
SHAPE_NUMBERS = 9
"""The axis's first bearing, then the paces and the phases of three waves of it and one of roll."""

_WAVES = 4
_GRID = 6
"""A streak is measured at this many points along each side, and as many instants."""


class Style(NamedTuple):
    """The options of a `Motion` that shape its axis."""

    pitch: float
    roll: float
    wander: float


@dataclass(frozen=True, eq=False)
class PathBatch(Sequence[Trajectory]):
    """One path for each image, with its poses at `TIMES`."""

    positions: Float[np.ndarray, "batch poses 3"]
    rotations: Float[np.ndarray, "batch poses 3 3"]
    readouts: Float[np.ndarray, " batch"]
    """As shares of each path's time."""
    intrinsics: Float[np.ndarray, "batch 4"]

    def __len__(self) -> int:
        return len(self.readouts)

    def __getitem__(self, index: Any) -> Any:
        poses = self.positions[index], self.rotations[index]
        return Trajectory.unchecked(*poses, TIMES, float(self.readouts[index]))

    @property
    def matrices(self) -> Float[np.ndarray, "batch poses 3 4"]:
        """Each image's `CameraExposure.matrices`, under a pinhole."""
        return pixel_matrices(self.intrinsics, self.positions, self.rotations)

    @property
    def poses(self) -> Float[np.ndarray, "batch poses 3 4"]:
        """[R − I | t]."""
        return np.concatenate([self.rotations - np.eye(3), self.positions[..., None]], axis=-1)


def wandering(
    moves: Float[np.ndarray, "batch 6"],
    shapes: Float[np.ndarray, "batch 9"],
    headings: Float[np.ndarray, "batch 3"],
    intrinsics: Float[np.ndarray, "batch 4"],
    size: tuple[int, int],
    style: Style,
) -> PathBatch:
    """Paths that are centred on the mean pose of their middle row.

    Args:
        moves: the exposure, turn, speed, readout, streak or NaN, and time into the clip.
        shapes: even numbers in 0..1.
    """
    count = len(moves)
    positions, rotations = np.empty((count, POSES, 3)), np.empty((count, POSES, 3, 3))
    readouts = np.empty(count)
    _trace(moves, shapes, headings, intrinsics, *size, style, positions, rotations, readouts)
    return PathBatch(positions, rotations, readouts, intrinsics)


@cached
def _trace(
    moves: np.ndarray,
    shapes: np.ndarray,
    headings: np.ndarray,
    intrinsics: np.ndarray,
    height: int,
    width: int,
    style: Style,
    positions: np.ndarray,
    rotations: np.ndarray,
    readouts: np.ndarray,
) -> None:
    axes, turns, work = np.empty((POSES, 3)), np.empty((POSES, 3)), np.empty(_GRID**2)
    mean, spare = np.empty((3, 3)), np.empty((3, 3))
    for i in range(len(moves)):
        exposure, rate, speed = moves[i, 0], moves[i, 1], moves[i, 2]
        streak, time, span = moves[i, 4], moves[i, 5], exposure + abs(moves[i, 3])
        readouts[i], step = moves[i, 3] / span, span / (POSES - 1)
        if not math.isnan(streak):
            _axes(shapes[i], style, time, exposure, _GRID, axes)
            rate = streak / max(_median_streak(axes, intrinsics[i], height, width, work), 1)
            rate /= exposure
        _axes(shapes[i], style, time, span, POSES - 1, axes)
        for j in range(3):
            turns[POSES // 2, j] = 0
            for k in range(POSES // 2, POSES - 1):
                turns[k + 1, j] = turns[k, j] + rate * step * axes[k, j]
                turns[POSES - 2 - k, j] = (
                    turns[POSES - 1 - k, j] - rate * step * axes[POSES - 2 - k, j]
                )
        for k in range(POSES):
            _set_rotation(turns[k, 0], turns[k, 1], turns[k, 2], rotations[i, k])
        _mean_rotation(rotations[i], exposure / span, mean, spare)
        x, y, z = headings[i, 0], headings[i, 1], headings[i, 2]
        pace = speed * step / math.sqrt(x * x + y * y + z * z)
        for k in range(POSES):
            own = rotations[i, k]
            for j in range(3):  # From the mean pose. A steady travel is centred already.
                ahead = mean[0, j] * x + mean[1, j] * y + mean[2, j] * z
                positions[i, k, j] = (k - POSES // 2) * pace * ahead
                a, b, c = own[0, j], own[1, j], own[2, j]
                for row in range(3):
                    own[row, j] = mean[0, row] * a + mean[1, row] * b + mean[2, row] * c


@inlined
def _axes(
    shape: np.ndarray, style: Style, time: float, span: float, count: int, axes: np.ndarray
) -> None:
    """The unit axis at the middles of `count` even steps of `span` seconds around `time`."""
    for k in range(count):
        axes[k, 0] = 2 * math.pi * shape[0]
    for wave in range(_WAVES):
        pace = style.wander * (0.3 + 0.7 * shape[1 + wave])
        phase = (time + span * (0.5 / count - 0.5)) * pace + 2 * math.pi * shape[1 + _WAVES + wave]
        sin, cos = math.sin(phase), math.cos(phase)
        step_sin, step_cos = math.sin(pace * span / count), math.cos(pace * span / count)
        for k in range(count):
            if wave < _WAVES - 1:
                axes[k, 0] += sin
            else:
                axes[k, 2] = style.roll * sin
            sin, cos = sin * step_cos + cos * step_sin, cos * step_cos - sin * step_sin
    for k in range(count):
        nod, yaw = style.pitch * math.sin(axes[k, 0]), math.cos(axes[k, 0])
        across = math.sqrt(max(1 - axes[k, 2] ** 2, 0) / (nod * nod + yaw * yaw))
        axes[k, 0], axes[k, 1] = across * nod, across * yaw


@inlined
def _median_streak(
    axes: np.ndarray, camera: np.ndarray, height: int, width: int, ordered: np.ndarray
) -> float:
    """Over the picture, in pixels a radian."""
    for point in range(_GRID**2):
        x = ((point % _GRID + 0.5) / _GRID * width - camera[2]) / camera[0]
        y = ((point // _GRID + 0.5) / _GRID * height - camera[3]) / camera[1]
        length = 0.0
        for k in range(_GRID):
            nod, yaw, roll = axes[k, 0], axes[k, 1], axes[k, 2]
            across = camera[0] * ((1 + x * x) * yaw - x * y * nod - y * roll)
            down = camera[1] * (x * y * yaw - (1 + y * y) * nod + x * roll)
            length += math.sqrt(across * across + down * down)
        place = point
        while place > 0 and ordered[place - 1] > length:
            ordered[place] = ordered[place - 1]
            place -= 1
        ordered[place] = length
    return (ordered[_GRID**2 // 2 - 1] + ordered[_GRID**2 // 2]) / (2 * _GRID)


@inlined
def _set_rotation(x: float, y: float, z: float, matrix: np.ndarray) -> None:
    """From a rotation vector, through its quaternion."""
    angle = math.sqrt(x * x + y * y + z * z)
    scale, w = math.sin(angle / 2) / max(angle, 1e-300), math.cos(angle / 2)
    vector = x * scale, y * scale, z * scale
    for j in range(3):
        a, b, c = vector[j], vector[(j + 1) % 3], vector[(j + 2) % 3]
        matrix[j, j] = 1 - 2 * (b * b + c * c)
        matrix[j, (j + 1) % 3], matrix[(j + 1) % 3, j] = 2 * (a * b - c * w), 2 * (a * b + c * w)


@inlined
def _mean_rotation(
    rotations: np.ndarray, shutter: float, mean: np.ndarray, cofactors: np.ndarray
) -> None:
    """As in `Trajectory.centred`. Averaging a matrix with its inverse's transpose, again and again,
    finds the nearest rotation."""
    mean[:] = 0
    for sample in range(MEAN_POSES):
        place = (POSES - 1) * (0.5 + shutter * ((sample + 0.5) / MEAN_POSES - 0.5))
        k = np.uintp(place)
        for row in range(3):
            for j in range(3):
                before, after = rotations[k, row, j], rotations[k + np.uintp(1), row, j]
                mean[row, j] += (before + (place - k) * (after - before)) / MEAN_POSES
    for _ in range(60):
        for row in range(3):
            a, b = mean[(row + 1) % 3], mean[(row + 2) % 3]
            for j in range(3):
                left, right = (j + 1) % 3, (j + 2) % 3
                cofactors[row, j] = a[left] * b[right] - a[right] * b[left]
        volume = 0.0
        for j in range(3):
            volume += mean[0, j] * cofactors[0, j]
        for row in range(3):
            for j in range(3):
                mean[row, j] = (mean[row, j] + cofactors[row, j] / volume) / 2
        if abs(volume - 1) < 1e-9:
            break
