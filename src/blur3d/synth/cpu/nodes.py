"""How a camera that only turns moves the picture, on a coarse grid of nodes."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32

from blur3d.compiling import kernel
from blur3d.simd import inlined
from blur3d.synth import lens
from blur3d.synth.exposure import CameraExposure, samples_for
from blur3d.synth.matrices import turned_pixel

_NODES = 9
_SKEWED_NODES = 33, 17
_LENS_NODES = 33, 33
_TILES = (64, 32, 16, 8)
_SLACK_PX, _SLACK_SHARE = 0.2, 0.02
"""A tile is as large as keeps each pixel's own shift within this much, plus this share of the
streak's half length, of the tile's."""
_SEAM_PX = 0.1
"""And its mean shift within this, unless that is a skew with a pass of its own."""
_MOST_SAMPLED = 1 << 23
"""A picture whose pixels would take more samples in all may be drawn in several passes, which is
several times quicker and a little softer."""
_LONG_PX = 40
_STRIDES = 6, 4, 3
_BEND_PX = 0.6
"""How far a stride's ends may lie from those of the short blur that fills it."""


class Nodes(NamedTuple):
    """They span the image evenly."""

    shifts: Float32[np.ndarray, "rows columns samples 2"]
    skew: Float32[np.ndarray, "rows columns 1 2"]
    """The mean of the shifts, if `skewed`, which they then leave out."""
    skewed: bool
    across: float
    """Nodes a pixel."""
    down: float
    tile: int
    """The side of a tile, or 0 if each pixel has its own shifts."""
    limits: tuple[int, int, int, int]
    """Whole bounds on the shifts: left, top, right and bottom."""


def passes_of(exposure: CameraExposure, width: int, height: int) -> list[Nodes]:
    """One blur, or for a long streak a short blur and then strides as long as that."""
    samples, path = samples_for(exposure.reach(width, height, 0)), exposure.path
    costly = exposure.splats and samples * width * height > _MOST_SAMPLED
    if long := costly and samples > _LONG_PX:
        samples += -samples % math.lcm(*_STRIDES)
    shares = exposure.shares(samples)
    rows, columns = _SKEWED_NODES if path.readout else (_NODES, _NODES)
    rows, columns = _LENS_NODES if exposure.distorted else (rows, columns)
    across, down = (columns - 1) / max(width - 1, 1), (rows - 1) / max(height - 1, 1)
    y = np.arange(rows if path.readout else 1)[:, None] * ((height - 1) / (rows - 1))
    shifts = np.empty((rows, columns, len(shares), 2), np.float32)
    mean = np.zeros((rows, columns, 1, 2), np.float32)
    matrices = exposure.matrices_at(path.instants(shares, y, height))
    if exposure.distorted:
        shifts[:] = lens.turn_shifts(exposure.camera, matrices, (height, width), (rows, columns))
        mean[:] = shifts.mean(axis=2, keepdims=True)
    else:
        _trace(matrices, width, height, shifts, mean)
    strain, seam = _strains(shifts, mean, across, down)

    def tile_for(strain: float) -> int:
        largest = min(2 / max(strain, 1e-9), max(min(width, height) / 12, 32))  # Tiles overhang.
        return next((side for side in _TILES if side <= largest), 0)

    skewed = exposure.mirrors and costly and tile_for(strain) > tile_for(max(strain, seam))
    if skewed:
        shifts -= mean
    tile = tile_for(strain if skewed else max(strain, seam))
    parts = _factors(shifts) if long and tile else [shifts]
    return [Nodes(own, mean, skewed, across, down, tile, limits_of(own)) for own in parts]


def _factors(shifts: np.ndarray) -> list[np.ndarray]:
    """The longest stride that the path's bend allows, and the mean of each such stride."""
    for stride in _STRIDES:
        groups = shifts.reshape(*shifts.shape[:2], -1, stride, 2)
        middles = np.einsum("ijgsa->ijga", groups) / stride
        short = np.einsum("ijgsa->ijsa", groups) / groups.shape[2]
        short -= np.einsum("ijsa->ija", short)[:, :, None] / stride
        ends = groups[:, :, :, 0] - middles - short[:, :, :1]
        if np.abs(ends).max() < _BEND_PX:
            return [np.ascontiguousarray(short), np.ascontiguousarray(middles)]
    return [shifts]


@kernel
def limits_of(shifts: np.ndarray) -> tuple[int, int, int, int]:
    flat = shifts.flat
    left = right = flat[0]
    top = bottom = flat[1]
    for i in range(0, shifts.size, 2):
        left, right = min(left, flat[i]), max(right, flat[i])
        top, bottom = min(top, flat[i + 1]), max(bottom, flat[i + 1])
    return math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)


@inlined
def place_of(nodes: Nodes, x: float, y: float) -> tuple[float, float]:
    """Among the columns and the rows of nodes."""
    rows, columns = nodes.shifts.shape[:2]
    return min(max(x * nodes.across, 0), columns - 1.001), min(max(y * nodes.down, 0), rows - 1.001)


@inlined
def shift_at(shifts: np.ndarray, u: float, v: float, sample: int) -> tuple[float, float]:
    x = y = 0.0
    for node in range(4):
        row, column = int(v) + (node >> 1), int(u) + (node & 1)
        weight = (1 - abs(v - row)) * (1 - abs(u - column))
        x += weight * shifts[np.uintp(row), np.uintp(column), np.uintp(sample), 0]
        y += weight * shifts[np.uintp(row), np.uintp(column), np.uintp(sample), 1]
    return x, y


@kernel
def _trace(
    matrices: np.ndarray, width: int, height: int, shifts: np.ndarray, mean: np.ndarray
) -> None:
    """`matrices` has the samples of each row of nodes, or of all."""
    rows, columns, samples, _ = shifts.shape
    for i in range(rows):
        own, y = matrices[min(i, len(matrices) - 1)], i * ((height - 1) / (rows - 1))
        for j in range(columns):
            for k in range(samples):
                x = j * ((width - 1) / (columns - 1))
                shifts[i, j, k, 0], shifts[i, j, k, 1] = turned_pixel(own[k], x, y)
            for axis in range(2):
                total = np.float32(0)
                for k in range(samples):
                    total += shifts[i, j, k, axis]
                mean[i, j, 0, axis] = total / np.float32(samples)


@kernel
def _strains(
    shifts: np.ndarray, mean: np.ndarray, across: float, down: float
) -> tuple[float, float]:
    """The most that the shifts about their mean, and that mean, change in a pixel, in slacks."""
    rows, columns, samples, _ = shifts.shape
    strain = seam = 0.0
    for i in range(1, rows):
        for j in range(1, columns):
            slope = extent = 0.0
            for axis in range(2):
                middle, left, above = (
                    mean[i, j, 0, axis],
                    mean[i, j - 1, 0, axis],
                    mean[i - 1, j, 0, axis],
                )
                seam = max(seam, abs(middle - left) * across + abs(middle - above) * down)
                for k in range(samples):
                    own = shifts[i, j, k, axis] - middle
                    change = abs(own - (shifts[i, j - 1, k, axis] - left)) * across
                    change += abs(own - (shifts[i - 1, j, k, axis] - above)) * down
                    slope, extent = max(slope, change), max(extent, abs(own))
            strain = max(strain, slope / (_SLACK_PX + _SLACK_SHARE * extent))
    return strain, seam / _SEAM_PX
