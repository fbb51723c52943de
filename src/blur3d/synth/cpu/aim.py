"""A 16×16 tile's work space, and where its pixels sample the sharp image in the paper's model.

A vector holds a patch of 8×2 pixels.
"""

from typing import Any, NamedTuple

import numpy as np

from blur3d.simd import (
    LANES,
    WIDTH,
    floor,
    inlined,
    load,
    ramp,
    shuffle,
    splat,
    store,
)
from blur3d.synth.cpu.blocks import aligned
from blur3d.synth.cpu.flow import Course, inside, paper_shift
from blur3d.synth.cpu.window import Window
from blur3d.synth.matrices import MAX_STREAK_PX

TILE = 16
AREA = TILE * TILE
PATCH = LANES // 2
PATCHES = AREA // LANES


class Scratch(NamedTuple):
    """Work space for one tile, patch after patch."""

    origins: np.ndarray
    """The index in the window of each patch's first pixel, counted from the tile's."""
    pixels: np.ndarray
    """Each pixel's x, y and inverse depth."""
    taps: np.ndarray
    """The offset in the window of each sample's first tap, and the sample's fraction in x and y."""
    sums: np.ndarray
    """Over the poses: the bilinear taps' variance in x and y, then each channel."""
    steps: np.ndarray
    """For each step of a search, the tile's index in the window."""
    pose: np.ndarray


def scratch(channels: int) -> Scratch:
    floats, steps = aligned((8 + channels) * AREA), np.empty(4 * MAX_STREAK_PX, np.int64)
    pixels, taps, sums = floats[: 3 * AREA], floats[3 * AREA : 6 * AREA], floats[6 * AREA :]
    return Scratch(np.empty(PATCHES, np.int64), pixels, taps, sums, steps, aligned(LANES))


join = shuffle(*range(LANES))
_columns = shuffle(*range(PATCH), *range(PATCH))
_rows = shuffle(*[0] * PATCH, *[1] * PATCH)


@inlined
def tile_start(window: Window, x: int, y: int) -> int:
    """The index of a tile's first pixel, held so that all of the tile lies in memory."""
    _, rows, stride = window.inverse.shape
    return min(max((y - window.top) * stride + x - window.left, 0), (rows - TILE) * stride)


@inlined
def patch_depth(window: Window, start: int) -> Any:
    below = start + window.inverse.shape[2]
    return join(load(window.inverse, start, PATCH), load(window.inverse, below, PATCH))


@inlined
def enter(window: Window, course: Course, left: int, top: int, work: Scratch) -> None:
    """Readies the work space for the tile that starts at (left, top)."""
    start, count = tile_start(window, left, top), ramp(PATCH)
    for patch in range(PATCHES):
        column, row = patch_corner(patch)
        work.origins[patch] = row * window.inverse.shape[2] + column
        x, y = inside(
            course, left + column + _columns(count, count), top + row + _rows(count, count)
        )
        store(work.pixels, patch * LANES, x)
        store(work.pixels, AREA + patch * LANES, y)
        store(
            work.pixels, 2 * AREA + patch * LANES, patch_depth(window, start + work.origins[patch])
        )
    for at in range(0, work.sums.size, LANES):
        store(work.sums, at, splat(0, LANES))


@inlined
def patch_corner(patch: int) -> tuple[int, int]:
    return patch % 2 * PATCH, patch // 2 * 2


@inlined
def patch_pixels(work: Scratch, at: int) -> tuple[Any, Any]:
    return load(work.pixels, at, LANES), load(work.pixels, AREA + at, LANES)


@inlined
def record(window: Window, work: Scratch, at: int, shift_x: Any, shift_y: Any) -> tuple[Any, Any]:
    whole_x, whole_y = floor(shift_x), floor(shift_y)
    part_x, part_y = shift_x - whole_x, shift_y - whole_y
    store(work.taps, at, whole_y * window.inverse.shape[2] + whole_x)  # Exact: see MAX_STREAK_PX.
    store(work.taps, AREA + at, part_x)
    store(work.taps, 2 * AREA + at, part_y)
    return part_x, part_y


@inlined
def project(window: Window, course: Course, pose: Any, work: Scratch) -> None:
    """Eq. 2: each pixel moves by its own depth."""
    for at in range(0, AREA, WIDTH):
        x, y = load(work.pixels, at, WIDTH), load(work.pixels, AREA + at, WIDTH)
        inverse = load(work.pixels, 2 * AREA + at, WIDTH)
        shift_x, shift_y = paper_shift(pose, course.turns, x, y, inverse)
        record(window, work, at, shift_x, shift_y)
