"""The part of the sharp image that one block of the result can see, in the working layout.

Working a block at a time keeps the floats in the processor's cache, and memory flat.
"""

from typing import Any, NamedTuple

import numpy as np

from blur3d.compiling import kernel
from blur3d.simd import (
    LANES,
    WIDTH,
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
from blur3d.synth.cpu.blocks import aligned

CELL = 8

Bounds = tuple[Any, Any, Any]
"""The lowest and the highest inverse depth in a box, and its steepest step between neighbours."""


class Window(NamedTuple):
    """Its sides are whole numbers of cells."""

    light: np.ndarray
    """(channels, rows, columns)"""
    inverse: np.ndarray
    """(1, rows + 2, columns) of inverse depth."""
    cells: np.ndarray
    """For each 8×8 cell of `inverse`: minus its lowest, its highest, and its steepest step."""
    left: int
    top: int
    mirrors: bool
    """Whether the image is mirrored where the window reaches past it. Else its edge repeats."""


def empty_window(channels: int, box: tuple[int, int, int, int], mirrors: bool) -> Window:
    left, top, right, bottom = box
    rows = -((top - bottom) // CELL) * CELL
    columns = (-((left - right) // LANES) | 1) * LANES  # Odd, or rows would share cache sets.
    cells = np.empty((rows // CELL, columns // CELL, 4), np.float32)
    return Window(
        aligned(channels, rows, columns), aligned(1, rows + 2, columns), cells, left, top, mirrors
    )


@inlined
def held(place: int, size: int, mirror: bool) -> int:
    """Along one axis, the image's pixel that stands for any."""
    if mirror and not 0 <= place < size:
        place = -1 - place if place < 0 else place
        place = place % (2 * size) if place >= 2 * size else place
        return min(place, 2 * size - 1 - place)
    return min(max(place, 0), size - 1)


@inlined
def _split(
    pixels: np.ndarray, first: int, channels: int, planes: np.ndarray, y: int, start: int, stop: int
) -> None:
    for x in range(stop - start):
        for c in range(channels):
            planes[c, np.uintp(y), np.uintp(start + x)] = pixels[
                np.uintp((first + x) * channels + c)
            ]


@inlined
def copy_row(image: np.ndarray, window: Window, planes: np.ndarray, y: int) -> None:
    """Fills row `y` of each of a window's planes from a (height, width · channels) image."""
    pixels, (channels, _, columns) = (
        image[held(window.top + y, len(image), window.mirrors)],
        planes.shape,
    )
    width, left = len(pixels) // channels, window.left
    start, stop = min(max(-left, 0), columns), min(max(width - left, 0), columns)
    if channels == 3:  # LLVM vectorises the copy only when it knows the count.
        _split(pixels, left + start, 3, planes, y, start, stop)
    elif channels == 2:
        _split(pixels, left + start, 2, planes, y, start, stop)
    elif channels == 1:
        _split(pixels, left + start, 1, planes, y, start, stop)
    else:
        _split(pixels, left + start, channels, planes, y, start, stop)
    for i in range(start + columns - stop):
        x = i if i < start else i - start + stop
        first = held(left + x, width, window.mirrors) * channels
        for c in range(channels):
            planes[c, np.uintp(y), np.uintp(x)] = pixels[np.uintp(first + c)]


@kernel
def fill_depth(depth: np.ndarray, window: Window) -> None:
    """Fills the window's inverse depth and cells from a dense depth map."""
    inverse, (_, rows, stride) = window.inverse, window.inverse.shape
    for y in range(rows):
        copy_row(depth, window, inverse, y)
        for at in range(y * stride, (y + 1) * stride, WIDTH):
            store(inverse, at, 1 / load(inverse, at, WIDTH))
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
