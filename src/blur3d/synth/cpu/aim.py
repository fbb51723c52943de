"""For one pose, finds where each pixel of a 16×16 tile samples the sharp image.

A vector holds a patch of 8×2 pixels. `project` is the paper's model and `trace` the physical one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from blur3d.synth.cpu.flow import Motion, corner_shifts, inside, paper_shift, ray, swept
from blur3d.synth.cpu.simd import (
    LANES,
    floor,
    inlined,
    largest,
    load,
    maximum,
    ramp,
    shuffle,
    smallest,
    splat,
    store,
    where,
)
from blur3d.synth.cpu.window import Window, aligned, depth_bounds
from blur3d.synth.exposure import BACK_OFF_PX, CRACK_PX, MAX_STREAK_PX

TILE = 16
AREA = TILE * TILE
PATCH = LANES // 2
PATCHES = AREA // LANES

_LEVEL_PX = 0.5
"""Surfaces that slide past each other by less than this need no search for the nearest."""
_SMOOTH_PX = 0.1
"""Nor does a slope so gentle that the depth at a first guess gives a shift this close."""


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


def scratch(channels: int) -> Scratch:
    steps = np.empty(4 * MAX_STREAK_PX, np.int64)
    origins = np.empty(AREA // LANES, np.int64)
    return Scratch(
        origins, aligned(3 * AREA), aligned(3 * AREA), aligned((2 + channels) * AREA), steps
    )


join = shuffle(*range(LANES))
_columns = shuffle(*range(PATCH), *range(PATCH))
_rows = shuffle(*[0] * PATCH, *[1] * PATCH)


@inlined
def _tile_start(window: Window, x: int, y: int) -> int:
    """The index of a tile's first pixel, held so that all of the tile lies in memory."""
    _, rows, stride = window.inverse.shape
    return min(max((y - window.top) * stride + x - window.left, 0), (rows - TILE) * stride)


@inlined
def _patch_depth(window: Window, start: int) -> Any:
    below = start + window.inverse.shape[2]
    return join(load(window.inverse, start, PATCH), load(window.inverse, below, PATCH))


@inlined
def enter(window: Window, motion: Motion, left: int, top: int, work: Scratch) -> None:
    """Readies the work space for the tile that starts at (left, top)."""
    start, count = _tile_start(window, left, top), ramp(PATCH)
    for patch in range(PATCHES):
        column, row = patch_corner(patch)
        work.origins[patch] = row * window.inverse.shape[2] + column
        x, y = inside(
            motion, left + column + _columns(count, count), top + row + _rows(count, count)
        )
        store(work.pixels, patch * LANES, x)
        store(work.pixels, AREA + patch * LANES, y)
        store(
            work.pixels, 2 * AREA + patch * LANES, _patch_depth(window, start + work.origins[patch])
        )
    for at in range(0, work.sums.size, LANES):
        store(work.sums, at, splat(0, LANES))


@inlined
def patch_corner(patch: int) -> tuple[int, int]:
    return patch % 2 * PATCH, patch // 2 * 2


@inlined
def _patch_pixels(work: Scratch, at: int) -> tuple[Any, Any]:
    return load(work.pixels, at, LANES), load(work.pixels, AREA + at, LANES)


@inlined
def _record(window: Window, work: Scratch, at: int, shift_x: Any, shift_y: Any) -> tuple[Any, Any]:
    whole_x, whole_y = floor(shift_x), floor(shift_y)
    part_x, part_y = shift_x - whole_x, shift_y - whole_y
    store(work.taps, at, whole_y * window.inverse.shape[2] + whole_x)  # Exact: see MAX_STREAK_PX.
    store(work.taps, AREA + at, part_x)
    store(work.taps, 2 * AREA + at, part_y)
    return part_x, part_y


@inlined
def _record_softness(window: Window, work: Scratch, at: int, shift_x: Any, shift_y: Any) -> None:
    part_x, part_y = _record(window, work, at, shift_x, shift_y)
    store(work.sums, at, load(work.sums, at, LANES) + part_x * (1 - part_x))
    store(work.sums, AREA + at, load(work.sums, AREA + at, LANES) + part_y * (1 - part_y))


@inlined
def project(window: Window, motion: Motion, pose: Any, work: Scratch) -> None:
    """Eq. 2: each pixel moves by its own depth."""
    for at in range(0, AREA, LANES):
        x, y = _patch_pixels(work, at)
        inverse = load(work.pixels, 2 * AREA + at, LANES)
        shift_x, shift_y = paper_shift(pose, motion.turns, x, y, inverse)
        _record(window, work, at, shift_x, shift_y)


@inlined
def _unoccluded(slide: float, bounds: tuple[Any, Any, Any]) -> bool:
    low, high, steepest = bounds
    spread = abs(slide) * (high - low)
    return spread < _LEVEL_PX or abs(slide) * steepest * (spread / 2 + 0.5) < _SMOOTH_PX


@inlined
def trace(
    window: Window,
    motion: Motion,
    pose: Any,
    left: int,
    top: int,
    bounds: tuple[Any, Any, Any],
    work: Scratch,
) -> None:
    """Follows each pixel's ray across the sharp image to the nearest surface that it meets.

    The rays of a tile are nearly parallel, so all take the middle one's whole-pixel steps, and
    each step is a contiguous load. `blur3d.synth.reference` states the rule plainly.
    """
    tile = left, top, left + TILE - 1, top + TILE - 1
    middle_x = np.float32(min(left + TILE / 2, motion.width) - 0.5)
    middle_y = np.float32(min(top + TILE / 2, motion.height) - 0.5)
    turn_x, turn_y, slide_x, slide_y = ray(pose, motion.turns, middle_x, middle_y)
    across = abs(slide_x) >= abs(slide_y)
    turn, slide = (turn_x, slide_x) if across else (turn_y, slide_y)
    if not _unoccluded(slide, bounds):
        shift_x, shift_y = corner_shifts(motion, pose, tile, bounds[0], bounds[1])
        bounds = depth_bounds(window, swept(tile, (shift_x, shift_y, shift_x, shift_y), 1))
    if _unoccluded(slide, bounds):
        guess = (bounds[0] + bounds[1]) / 2
        step_x, step_y = round(turn_x + guess * slide_x), round(turn_y + guess * slide_y)
        start = _tile_start(window, left + step_x, top + step_y)
        for at in range(0, AREA, LANES):
            x, y = _patch_pixels(work, at)
            rays = ray(pose, motion.turns, x, y)
            inverse = _patch_depth(window, start + work.origins[np.uintp(at // LANES)])
            _record_softness(
                window, work, at, rays[0] + inverse * rays[2], rays[1] + inverse * rays[3]
            )
        return

    sign = 1 if slide > 0 else -1
    side_turn, side_slide = (turn_y, slide_y) if across else (turn_x, slide_x)
    slope = side_slide / abs(slide)
    shift_x, shift_y = corner_shifts(motion, pose, tile, bounds[0], bounds[1])
    reach = (shift_x if across else shift_y) * sign
    near = math.floor(largest(reach) + 0.5) + 1
    count = min(near - math.ceil(smallest(reach) - 0.5 - CRACK_PX) + 1, len(work.steps))
    for i in range(count):
        main, side = sign * (near - i), round(side_turn + (near - i - sign * turn) * slope)
        step_x, step_y = (main, side) if across else (side, main)
        work.steps[np.uintp(i)] = _tile_start(window, left + step_x, top + step_y)

    for at in range(0, AREA, LANES):
        x, y = _patch_pixels(work, at)
        rays = ray(pose, motion.turns, x, y)
        turns, side_turns, slides, side_slides = (
            rays if across else (rays[1], rays[0], rays[3], rays[2])
        )
        hit, past = splat(-1, LANES), near - sign * turns
        passed, offset = past, work.origins[np.uintp(at // LANES)]
        for i in range(count):
            inverse = _patch_depth(window, work.steps[np.uintp(i)] + offset)
            lead = inverse * (sign * slides) - past
            behind = lead < -0.5
            hit = maximum(hit, where(lead > 0.5 + CRACK_PX, -1, where(behind, -1, inverse)))
            passed = where(behind, past, passed)
            past -= 1
        passed += BACK_OFF_PX
        along = turns + where(hit < 0, sign * passed, hit * slides)
        aside = side_turns + where(hit < 0, passed * slope, hit * side_slides)
        shift_x_, shift_y_ = (along, aside) if across else (aside, along)
        _record_softness(window, work, at, shift_x_, shift_y_)
