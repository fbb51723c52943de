"""The part of the sharp image that one block of the result can see, in the working layout.

Working a block at a time keeps the floats in the processor's cache, and memory flat.
"""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from blur3d.compiling import kernel
from blur3d.simd import (
    LANES,
    absolute,
    inlined,
    lane,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
)

CELL = 8
BLOCK = 256  # Fixed, so that the result does not depend on the number of threads.

Span = tuple[int, int]

Bounds = tuple[Any, Any, Any]
"""The lowest and the highest inverse depth in a box, and its steepest step between neighbours."""


class Window(NamedTuple):
    """Where it reaches past the image, the edge repeats. Its sides are whole numbers of cells."""

    light: np.ndarray
    """(channels, rows, columns)"""
    inverse: np.ndarray
    """(1, rows + 2, columns) of inverse depth."""
    cells: np.ndarray
    """For each 8×8 cell of `inverse`: minus its lowest, its highest, and its steepest step."""
    left: int
    top: int


def empty_window(channels: int, left: int, top: int, right: int, bottom: int) -> Window:
    rows = -((top - bottom) // CELL) * CELL
    columns = (-((left - right) // LANES) | 1) * LANES  # Odd, or rows would share cache sets.
    cells = np.empty((rows // CELL, columns // CELL, 4), np.float32)
    return Window(aligned(channels, rows, columns), aligned(1, rows + 2, columns), cells, left, top)


def spans(size: int, rim: int, block: int) -> list[Span]:
    """Each block's start and length along one axis. A sliver at the end joins the block before."""
    starts = range(0, max(size - block // 4, 1), block - 2 * rim)
    return [(start, stop - start) for start, stop in pairwise([*starts, size])]


def aligned(*shape: int) -> np.ndarray:
    """An empty float32 array that starts on a cache line."""
    memory = np.empty(4 * math.prod(shape) + 64, np.uint8)
    return np.ndarray(shape, np.float32, memory.data, -memory.ctypes.data % 64)


@inlined
def _split(pixels: np.ndarray, left: int, channels: int, planes: np.ndarray, y: int) -> None:
    width, columns = len(pixels) // channels, planes.shape[2]
    start, stop = min(max(-left, 0), columns), min(max(width - left, 0), columns)
    for x in range(stop - start):
        for c in range(channels):
            planes[c, np.uintp(y), np.uintp(start + x)] = pixels[
                np.uintp((left + start + x) * channels + c)
            ]
    for c in range(channels):
        planes[c, y, :start] = pixels[c]
        planes[c, y, stop:] = pixels[(width - 1) * channels + c]


@inlined
def copy_row(image: np.ndarray, left: int, top: int, planes: np.ndarray, y: int) -> None:
    """Fills row `y` of each plane from a (height, width · channels) image, repeating the edge."""
    pixels = image[min(max(top + y, 0), len(image) - 1)]
    if len(planes) == 3:  # LLVM vectorises the copy only when it knows the count.
        _split(pixels, left, 3, planes, y)
    elif len(planes) == 1:
        _split(pixels, left, 1, planes, y)
    else:
        _split(pixels, left, len(planes), planes, y)


@kernel
def fill_depth(depth: np.ndarray, window: Window) -> None:
    """Fills the window's inverse depth and cells from a dense depth map."""
    inverse, (_, rows, stride) = window.inverse, window.inverse.shape
    for y in range(rows):
        copy_row(depth, window.left, window.top, inverse, y)
        for at in range(y * stride, (y + 1) * stride, LANES):
            store(inverse, at, 1 / load(inverse, at, LANES))
    for row in range(window.cells.shape[0]):
        for column in range(window.cells.shape[1]):
            low, high, step = splat(np.inf, CELL), splat(0, CELL), splat(0, CELL)
            for y in range(CELL):
                at = (row * CELL + y) * stride + column * CELL
                here = load(inverse, at, CELL)
                low, high = minimum(low, here), maximum(high, here)
                right, below = load(inverse, at + 1, CELL), load(inverse, at + stride, CELL)
                step = maximum(step, absolute(right - here) + absolute(below - here))
            out = window.cells[row, column]
            out[0], out[1], out[2], out[3] = -smallest(low), largest(high), largest(step), 0


@inlined
def cell(position: int, side: int, count: int) -> int:
    """Which of `count` cells is nearest to a pixel."""
    return min(max(position // side, 0), count - 1)


@inlined
def depth_bounds(window: Window, box: tuple[Any, Any, Any, Any]) -> Bounds:
    left, top, right, bottom = box
    rows, columns, _ = window.cells.shape
    first, last = cell(left - window.left, CELL, columns), cell(right - window.left, CELL, columns)
    most = splat(-np.inf, 4)
    for row in range(cell(top - window.top, CELL, rows), cell(bottom - window.top, CELL, rows) + 1):
        for column in range(first, last + 1):
            most = maximum(most, load(window.cells, 4 * (row * columns + column), 4))
    return -lane(most, 0), lane(most, 1), lane(most, 2)
