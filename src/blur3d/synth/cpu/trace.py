"""Where a tile's pixels sample the sharp image in the physical model.

Each ray is followed across the sharp image to the nearest surface that it meets, by the rule that
`blur3d.synth.reference` states plainly. The rays of a tile are nearly parallel, so all take the
middle one's whole-pixel steps, and each step is a contiguous load.
"""

import math
from typing import Any

import numpy as np

from blur3d.simd import (
    LANES,
    inlined,
    largest,
    load,
    maximum,
    smallest,
    splat,
    store,
    total,
    where,
)
from blur3d.synth.cpu.aim import (
    AREA,
    PATCHES,
    TILE,
    Scratch,
    patch_depth,
    patch_pixels,
    record,
    tile_start,
)
from blur3d.synth.cpu.flow import Box, Course, corner_shifts, ray, swept
from blur3d.synth.cpu.window import Bounds, Window, depth_bounds
from blur3d.synth.exposure import BACK_OFF_PX, CRACK_PX

_LEVEL_PX = 0.5
"""Surfaces that slide past each other by less than this need no search for the nearest."""
_SMOOTH_PX = 0.1
"""Nor does a slope so gentle that the depth at a first guess gives a shift this close."""
_SHARED_PX, _SHARED_SHARE = 0.05, 0.06
"""One shift serves a tile if no pixel's own is farther from it than this, plus this share of it."""


@inlined
def look(
    window: Window, course: Course, pose: Any, tile: Box, bounds: Bounds
) -> tuple[Any, Bounds]:
    """The tile's middle ray. Narrows `bounds` from the whole path to this pose, if that matters."""
    x = np.float32(min(tile[0] + TILE / 2, course.width) - 0.5)
    y = np.float32(min(tile[1] + TILE / 2, course.height) - 0.5)
    middle = ray(pose, course.turns, x, y)
    if not _unoccluded(middle, bounds):
        shift_x, shift_y = corner_shifts(course, pose, tile, bounds[0], bounds[1])
        bounds = depth_bounds(window, swept(tile, (shift_x, shift_y, shift_x, shift_y), 1))
    return middle, bounds


@inlined
def shared_shift(
    course: Course, pose: Any, tile: Box, bounds: Bounds, streak: float
) -> tuple[bool, float, float]:
    """Whether one shift serves all of the tile's pixels, and which."""
    shift_x, shift_y = corner_shifts(course, pose, tile, bounds[0], bounds[1])
    left, top = smallest(shift_x), smallest(shift_y)
    half_x, half_y = (largest(shift_x) - left) / 2, (largest(shift_y) - top) / 2
    x, y = left + half_x, top + half_y
    slack = _SHARED_PX + _SHARED_SHARE * min(max(abs(x), abs(y)), streak / 2)
    return max(half_x, half_y) < slack, x, y


@inlined
def trace(
    window: Window, course: Course, pose: Any, tile: Box, middle: Any, bounds: Bounds, work: Scratch
) -> None:
    """`middle` and `bounds` come from `look`."""
    turn_x, turn_y, slide_x, slide_y = middle
    if not _unoccluded(middle, bounds):
        plan = _plan(course, pose, tile, bounds, middle, len(work.steps))
        _search(window, course, pose, tile, middle, plan, work)
        return

    guess = (bounds[0] + bounds[1]) / 2
    step_x, step_y = round(turn_x + guess * slide_x), round(turn_y + guess * slide_y)
    start = tile_start(window, tile[0] + step_x, tile[1] + step_y)
    for patch in range(PATCHES):
        columns, rows = patch_pixels(work, patch * LANES)
        rays = ray(pose, course.turns, columns, rows)
        inverse = patch_depth(window, start + work.origins[patch])
        _record(window, work, patch, rays[0] + inverse * rays[2], rays[1] + inverse * rays[3])


@inlined
def _unoccluded(middle: Any, bounds: Bounds) -> bool:
    (low, high, steepest), slide = bounds, max(abs(middle[2]), abs(middle[3]))
    spread = slide * (high - low)
    return spread < _LEVEL_PX or slide * steepest * (spread / 2 + 0.5) < _SMOOTH_PX


@inlined
def _heading(middle: Any) -> tuple[bool, int, float]:
    """Whether the search runs along x, which way, and how far it goes aside in one step."""
    _, _, slide_x, slide_y = middle
    across = abs(slide_x) >= abs(slide_y)
    slide, aside = (slide_x, slide_y) if across else (slide_y, slide_x)
    return across, 1 if slide > 0 else -1, aside / abs(slide)


@inlined
def _plan(
    course: Course, pose: Any, tile: Box, bounds: Bounds, middle: Any, most: int
) -> tuple[int, int]:
    """The steps from before the nearest surface to the farthest: (first distance, count)."""
    across, sign, _ = _heading(middle)
    shift_x, shift_y = corner_shifts(course, pose, tile, bounds[0], bounds[1])
    reach = (shift_x if across else shift_y) * sign
    first = math.floor(largest(reach) + 0.5) + 1
    return first, min(first - math.ceil(smallest(reach) - 0.5 - CRACK_PX) + 1, most)


@inlined
def _list_steps(
    window: Window, tile: Box, middle: Any, turns: Any, plan: tuple[int, int], steps: np.ndarray
) -> None:
    """Where the tile lies at each step, for a ray that starts `turns` away: along, then aside."""
    (across, sign, slope), (first, count), (turn, side_turn) = _heading(middle), plan, turns
    for i in range(count):
        along, aside = sign * (first - i), round(side_turn + (first - i - sign * turn) * slope)
        step_x, step_y = (along, aside) if across else (aside, along)
        steps[np.uintp(i)] = tile_start(window, tile[0] + step_x, tile[1] + step_y)


@inlined
def _search(
    window: Window,
    course: Course,
    pose: Any,
    tile: Box,
    middle: Any,
    plan: tuple[int, int],
    work: Scratch,
) -> None:
    (across, sign, slope), (first, count) = _heading(middle), plan
    turns = (middle[0], middle[1]) if across else (middle[1], middle[0])
    for patch in range(PATCHES):
        columns, rows = patch_pixels(work, patch * LANES)
        rays = ray(pose, course.turns, columns, rows)
        turn, side_turn, slide, side_slide = (
            rays if across else (rays[1], rays[0], rays[3], rays[2])
        )
        if course.readout:  # The rows' rays are too far apart to share their steps.
            turns = total(turn) / np.float32(LANES), total(side_turn) / np.float32(LANES)
        if patch == 0 or course.readout:
            _list_steps(window, tile, middle, turns, plan, work.steps)
        hit, past = splat(-1, LANES), first - sign * turn
        passed = past
        for i in range(count):
            inverse = patch_depth(window, work.steps[np.uintp(i)] + work.origins[patch])
            lead = inverse * (sign * slide) - past
            behind = lead < -0.5
            hit = maximum(hit, where(lead > 0.5 + CRACK_PX, -1, where(behind, -1, inverse)))
            passed = where(behind, past, passed)
            past -= 1
        passed += BACK_OFF_PX
        along = turn + where(hit < 0, sign * passed, hit * slide)
        aside = side_turn + where(hit < 0, passed * slope, hit * side_slide)
        shift_x, shift_y = (along, aside) if across else (aside, along)
        _record(window, work, patch, shift_x, shift_y)


@inlined
def _record(window: Window, work: Scratch, patch: int, shift_x: Any, shift_y: Any) -> None:
    """The taps, and the variance that sharpening will take back out."""
    at = patch * LANES
    part_x, part_y = record(window, work, at, shift_x, shift_y)
    store(work.sums, at, load(work.sums, at, LANES) + part_x * (1 - part_x))
    store(work.sums, AREA + at, load(work.sums, AREA + at, LANES) + part_y * (1 - part_y))
