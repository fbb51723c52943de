"""A sparse grid of log-density and colour."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int, UInt8
from scipy import ndimage
from torch import Tensor

from blur3d.compiling import cached, kernel
from blur3d.deblur.scene.voxels.constants import HIGHEST, LOWEST
from blur3d.simd import inlined

BRICK = 4
"""Cells along a brick's side. Rays leap over empty bricks."""

CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T
"""A cell's corners, z fastest."""

PACKED = "bricks", "cells", "values"

_MOST_CELLS = 2**36
_BYTE = (torch.tensor(HIGHEST) - torch.tensor(LOWEST)) / 255
_allocating: Callable[..., Any] = partial(cached, nogil=True, fastmath=True)

Shape = tuple[int, int, int]


class Tables(NamedTuple):
    """From a position to the rows of its cell's corners."""

    bricks: Int[Tensor, "x y z"]
    """A row of `cells`, or minus the distance in bricks to the nearest brick that has one."""
    cells: Int[Tensor, "brick 64"]
    """The row of each cell's lowest corner; -1 for an empty cell."""
    corners: Int[Tensor, "row 8"]


class Baked(NamedTuple):
    """For pictures, which wait for memory more than they compute: each brick in one block."""

    bricks: Int[np.ndarray, "x y z"]
    masks: Int[np.ndarray, " brick"]
    """A bit for each cell that exists."""
    blocks: UInt8[np.ndarray, "brick 5 5 20"]


@dataclass(frozen=True, eq=False)
class Grid:
    """Values at the corners of the cells that exist, trilinear within them.

    Density is per cell length, and colour is the square root of linear light.
    """

    shape: Shape
    points: Int[Tensor, "row 3"]
    filled: Bool[Tensor, " row"]
    """Whether the cell whose lowest corner is this point exists."""
    values: Float[Tensor, "row 4"]

    @classmethod
    def of_cells(cls, shape: Shape, cells: Int[np.ndarray, "n 3"], log_density: float) -> "Grid":
        """Grey fog in these cells."""
        points, filled = _corner_points(np.ascontiguousarray(cells, np.int16), _brick_shape(shape))
        values = np.tile(np.array([log_density, 0.5, 0.5, 0.5], np.float32), (len(points), 1))
        return cls(shape, *map(torch.from_numpy, (points, filled, values)))

    @cached_property
    def tables(self) -> Tables:
        bricks, slots = self._index
        cells = np.where(self._is_filled(slots), slots, np.int32(-1))
        return Tables(*map(torch.from_numpy, (_with_leaps(bricks), cells, self._find(CORNERS))))

    @cached_property
    def baked(self) -> Baked:
        """Of the values as they are when it is first asked for."""
        bricks, slots = self._index
        masks = np.packbits(self._is_filled(slots), axis=1, bitorder="little").view("<i8")[:, 0]
        blocks = np.empty((len(slots), 5, 5, 5), np.uint32)
        _bake(bricks, slots, _to_bytes(self.values).numpy().view(np.uint32)[:, 0], blocks)
        leaps = _with_leaps(np.where(np.append(masks, 0)[bricks] != 0, bricks, np.int32(-1)))
        return Baked(leaps, np.ascontiguousarray(masks), blocks.view(np.uint8))

    @cached_property
    def packed(self) -> dict[str, Tensor]:
        """For a file: the bricks, a bit for each of their cells, and a byte for each value."""
        bricks, slots = self._index
        places = np.argwhere(bricks >= 0)
        cells = self._is_filled(slots[bricks[*places.T]])
        parts = places.astype(np.int16), np.packbits(cells, axis=1), _to_bytes(self.values).numpy()
        return dict(zip(PACKED, map(torch.from_numpy, parts), strict=True))

    @classmethod
    def unpacked(cls, shape: Shape, bricks: Tensor, cells: Tensor, values: Tensor) -> "Grid":
        """Raises a ValueError unless the parts fit: the kernels check no bounds."""
        brick, place = np.nonzero(np.unpackbits(cells.numpy().reshape(len(bricks), 8), axis=1))
        within = np.indices((BRICK,) * 3, np.int32).reshape(3, -1).T
        cells_of = (BRICK * bricks.int().numpy().reshape(-1, 3))[brick] + within[place]
        return cls.checked(shape, cells_of, _from_bytes(values))

    @classmethod
    def checked(cls, shape: Shape, cells: Int[np.ndarray, "n 3"], values: Tensor) -> "Grid":
        """These values in the order of `of_cells`, or a ValueError."""
        is_small = max(shape) < 2**15 and np.prod(shape, dtype=float) <= _MOST_CELLS
        if is_small and cells.shape[1:] == (3,) and (cells >= 0).all() and (cells < shape).all():
            grid = cls.of_cells(shape, cells, 0)
            if values.shape == grid.values.shape and values.isfinite().all():
                return replace(grid, values=values.float())
        raise ValueError("a grid's cells do not match its shape")

    def _is_filled(self, rows: np.ndarray) -> np.ndarray:
        return np.append(self.filled.numpy(), False)[rows]

    def _find(self, offsets: np.ndarray) -> np.ndarray:
        rows = np.empty((len(self.points), len(offsets)), np.int32)
        _find(*self._index, self.points.numpy(), offsets, rows)
        return rows

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        return _index(self.points.numpy(), _brick_shape(self.shape))


def _to_bytes(values: Float[Tensor, "row 4"]) -> Tensor:
    return ((values - torch.tensor(LOWEST)) / _BYTE).round_().clamp_(0, 255).byte()


def _from_bytes(values: Tensor) -> Float[Tensor, "row 4"]:
    return values * _BYTE + torch.tensor(LOWEST)


def _with_leaps(bricks: np.ndarray) -> np.ndarray:
    if (empty := bricks < 0).all():
        return np.full_like(bricks, -max(bricks.shape))
    return np.where(empty, -ndimage.distance_transform_cdt(empty), bricks)


def _brick_shape(shape: Shape) -> Shape:
    x, y, z = (int(side) // BRICK + 1 for side in shape)
    return x, y, z


@inlined
def slot(x: int, y: int, z: int) -> int:
    """A point's place in its brick."""
    return (x & 3) << 4 | (y & 3) << 2 | (z & 3)


@_allocating
def _corner_points(cells: np.ndarray, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Every corner of these cells once, brick by brick, so that neighbours share cache lines."""
    used = np.zeros(shape, np.uint64)
    filled = np.zeros(shape, np.uint64)
    count = 0
    for i in range(len(cells)):
        for corner in range(8):
            x, y = cells[i, 0] + (corner >> 2), cells[i, 1] + (corner >> 1 & 1)
            z = cells[i, 2] + (corner & 1)
            brick, bit = (x >> 2, y >> 2, z >> 2), np.uint64(1) << np.uint64(slot(x, y, z))
            count += not used[brick] & bit
            used[brick] |= bit
            if corner == 0:
                filled[brick] |= bit
    points, lowest = np.empty((count, 3), np.int16), np.empty(count, np.bool_)
    row = 0
    for brick in np.ndindex(shape):
        for place in range(64 if used[brick] else 0):
            bit = np.uint64(1) << np.uint64(place)
            if used[brick] & bit:
                for axis in range(3):
                    points[row, axis] = brick[axis] * BRICK + (place >> (4 - 2 * axis) & 3)
                lowest[row] = filled[brick] & bit != 0
                row += 1
    return points, lowest


@_allocating
def _index(points: np.ndarray, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    bricks = np.full(shape, -1, np.int32)
    count = 0
    for row in range(len(points)):
        brick = points[row, 0] >> 2, points[row, 1] >> 2, points[row, 2] >> 2
        if bricks[brick] < 0:
            bricks[brick] = count
            count += 1
    slots = np.full((count, 64), -1, np.int32)
    for row in range(len(points)):
        x, y, z = points[row, 0], points[row, 1], points[row, 2]
        slots[bricks[x >> 2, y >> 2, z >> 2], slot(x, y, z)] = row
    return bricks, slots


@inlined
def _row(bricks: np.ndarray, slots: np.ndarray, x: int, y: int, z: int) -> int:
    """-1 where there is no point."""
    (nx, ny, nz), i, j, k = bricks.shape, np.uintp(x >> 2), np.uintp(y >> 2), np.uintp(z >> 2)
    brick = bricks[i, j, k] if i < np.uintp(nx) and j < np.uintp(ny) and k < np.uintp(nz) else -1
    return slots[np.uintp(brick), np.uintp(slot(x, y, z))] if brick >= 0 else -1


@kernel
def _find(
    bricks: np.ndarray, slots: np.ndarray, points: np.ndarray, offsets: np.ndarray, rows: np.ndarray
) -> None:
    for i in range(len(points)):
        for j in range(len(offsets)):
            x, y = points[i, 0] + offsets[j, 0], points[i, 1] + offsets[j, 1]
            rows[i, j] = _row(bricks, slots, x, y, points[i, 2] + offsets[j, 2])


@kernel
def _bake(bricks: np.ndarray, slots: np.ndarray, values: np.ndarray, blocks: np.ndarray) -> None:
    for i, j, k in np.ndindex(bricks.shape):
        for a in range(5 if bricks[i, j, k] >= 0 else 0):
            for b in range(5):
                for c in range(5):
                    row = _row(bricks, slots, BRICK * i + a, BRICK * j + b, BRICK * k + c)
                    blocks[bricks[i, j, k], a, b, c] = values[max(row, 0)]
