"""The exposure of one block: for each tile and pose, aim and then add up bilinear samples."""

import math
from typing import Any

import numpy as np

from blur3d.compiling import kernel
from blur3d.simd import LANES, WIDTH, bits, first_bit, inlined, load, shuffle, splat, store, where
from blur3d.synth.cpu.aim import (
    AREA,
    PATCH,
    PATCHES,
    TILE,
    Scratch,
    enter,
    patch_corner,
    project,
)
from blur3d.synth.cpu.flow import Box, Course, nearer_by, speeds, sweep, swept, tile_pose
from blur3d.synth.cpu.psf import ROWS, Psf, Tally, add_sample, convolve, stack_up
from blur3d.synth.cpu.trace import look, shared_shift, trace
from blur3d.synth.cpu.window import Window, depth_bounds
from blur3d.synth.exposure import CRACK_PX, SPACING_PX

_EDGE_PX = 4
"""Where surfaces slide past each other by more, samples are costly, and stand as far apart as a
surface pixel covers."""


_register = shuffle(*range(WIDTH))


@inlined
def _patch(light: np.ndarray, index: int) -> Any:
    """As many rows of a patch as a register holds."""
    return _register(load(light, index, PATCH), load(light, index + light.shape[2], PATCH))


@inlined
def _gather(window: Window, channels: int, start: int, work: Scratch) -> None:
    """Adds each pixel's bilinear sample to its sums.

    Pixels of a register that move by the same whole offset are served together by contiguous
    loads. That is usually all, and a depth edge costs one more round for each surface.
    """
    _, rows, stride = window.light.shape
    last = np.uintp((rows - 3) * stride - PATCH)
    for patch in range(PATCHES):
        for row in range(LANES // WIDTH):
            at, here = patch * LANES + row * WIDTH, start + work.origins[patch]
            waiting, offset = (1 << WIDTH) - 1, work.taps[np.uintp(at)]
            part_x, part_y = (
                load(work.taps, AREA + at, WIDTH),
                load(work.taps, 2 * AREA + at, WIDTH),
            )
            while True:
                served = load(work.taps, at, WIDTH) == offset
                upper, lower = where(served, 1 - part_y, 0), where(served, part_y, 0)
                upper_right, lower_right = upper * part_x, lower * part_x
                upper_left, lower_left = upper - upper_right, lower - lower_right
                index = np.intp(min(np.uintp(here + int(offset)), last)) + row * stride
                into = 2 * AREA + at
                for _ in range(channels):
                    total = load(work.sums, into, WIDTH)
                    total += upper_left * _patch(window.light, index)
                    total += lower_left * _patch(window.light, index + stride)
                    total += upper_right * _patch(window.light, index + 1)
                    total += lower_right * _patch(window.light, index + stride + 1)
                    store(work.sums, into, total)
                    index, into = index + rows * stride, into + AREA
                waiting &= ~bits(served) & (waiting - 1)
                if not waiting:
                    break
                offset = work.taps[np.uintp(at + first_bit(waiting))]


@inlined
def _write_sums(work: Scratch, count: int, mean: np.ndarray, corner: int) -> None:
    planes, rows, stride = mean.shape
    for plane in range(planes):
        start = plane * rows * stride + corner
        for patch in range(PATCHES):
            column, row = patch_corner(patch)
            for half in range(2):
                total = load(work.sums, plane * AREA + patch * LANES + half * PATCH, PATCH)
                store(mean, start + (row + half) * stride + column, total * (1 / count))


@inlined
def _write_shared(
    window: Window,
    psf: Psf,
    tally: Tally,
    start: int,
    mean: np.ndarray,
    corner: int,
    adding: bool,
) -> None:
    """The samples that share a shift are one convolution."""
    (planes, rows, stride), (_, light_rows, light_stride) = mean.shape, window.light.shape
    stacks = stack_up(psf, tally[0])
    for plane in range(planes):
        for part in range(AREA // (ROWS * WIDTH)):
            row, column = part // (TILE // WIDTH) * ROWS, part % (TILE // WIDTH) * WIDTH
            if plane < 2:
                soft = splat(tally[2] if plane else tally[1], WIDTH)
                lines = soft, soft, soft, soft, soft, soft, soft, soft
            else:
                at = start + ((plane - 2) * light_rows + row) * light_stride + column
                lines = convolve(window.light, at, psf, stacks)
            at = (plane * rows + row) * stride + corner + column
            for line in lines:
                store(mean, at, line + load(mean, at, WIDTH) if adding else line)
                at += stride


@kernel
def expose(
    window: Window,
    course: Course,
    block: Box,
    nearest: float,
    mean: np.ndarray,
    origin: tuple[int, int],
    work: Scratch,
    psf: Psf,
) -> None:
    """Fills the block in `mean`, which starts at the image's pixel `origin`.

    The planes are the taps' variance in x and y, then each channel.
    """
    shifts, speed = sweep(course, block, nearest)
    far_speed, near_speed = speeds(speed)
    stride = window.light.shape[2]
    for top in range(block[1], block[3], TILE):
        for left in range(block[0], block[2], TILE):
            tile = left, top, left + TILE - 1, top + TILE - 1
            if course.physical:  # Anything that can reach the tile may blur it.
                bounds = depth_bounds(window, swept(tile, shifts, 1))
                bounds = depth_bounds(
                    window, swept(tile, nearer_by(shifts, min(bounds[1] / nearest, 1)), 1)
                )
            else:
                bounds = depth_bounds(window, tile)
            streak = far_speed + max(near_speed - far_speed, 0) * min(bounds[1] / nearest, 1)
            at_edge = course.sharing and near_speed * (bounds[1] - bounds[0]) > _EDGE_PX * nearest
            spacing = SPACING_PX + CRACK_PX * at_edge
            count = course.samples or min(1 + math.ceil(streak / spacing), course.limit)

            knot, start = 0, (top - window.top) * stride + left - window.left
            entered, tally = False, (0, 0.0, 0.0)
            for sample in range(count):
                if course.samples and not course.readout:
                    pose = load(course.poses, sample * LANES, LANES)
                else:
                    share = sample / (count - 1) if course.samples > 1 else (sample + 0.5) / count
                    knot, pose = tile_pose(course, tile, knot, share, work.pose)
                if course.physical:
                    middle, seen = look(window, course, pose, tile, bounds)
                if course.sharing:
                    shared, x, y = shared_shift(course, pose, tile, seen, streak)
                    if shared:
                        tally = add_sample(psf, tally, x, y, 1 / count)
                        continue
                if not entered:
                    enter(window, course, left, top, work)
                    entered = True
                if course.physical:
                    trace(window, course, pose, tile, middle, seen, work)
                else:
                    project(window, course, pose, work)
                if len(window.light) == 3:  # Known to the compiler, the loop is unrolled.
                    _gather(window, 3, start, work)
                else:
                    _gather(window, len(window.light), start, work)

            corner = (top - origin[1]) * mean.shape[2] + left - origin[0]
            if entered:
                _write_sums(work, count, mean, corner)
            if tally[0]:
                _write_shared(window, psf, tally, start, mean, corner, entered)
