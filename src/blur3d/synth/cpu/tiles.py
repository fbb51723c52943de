"""The exposure of one block: for each tile and pose, aim and then add up bilinear samples."""

import math
from typing import Any

import numpy as np

from blur3d.simd import LANES, bits, first_bit, inlined, kernel, load, store, where
from blur3d.synth.cpu.aim import (
    AREA,
    PATCH,
    PATCHES,
    TILE,
    Scratch,
    enter,
    join,
    patch_corner,
    project,
)
from blur3d.synth.cpu.flow import Box, Motion, nearer_by, speeds, sweep, swept
from blur3d.synth.cpu.trace import trace
from blur3d.synth.cpu.window import Window, depth_bounds
from blur3d.synth.exposure import MAX_SAMPLES, SPACING_PX


@inlined
def _patch(light: np.ndarray, index: int) -> Any:
    return join(load(light, index, PATCH), load(light, index + light.shape[2], PATCH))


@inlined
def _gather(window: Window, channels: int, start: int, work: Scratch) -> None:
    """Adds each pixel's bilinear sample to its sums.

    Pixels of a patch that move by the same whole offset are served together by contiguous loads.
    That is usually all 16, and a depth edge costs one more round for each surface.
    """
    _, rows, stride = window.light.shape
    last = np.uintp((rows - 3) * stride - PATCH)
    for patch in range(PATCHES):
        at, here = patch * LANES, start + work.origins[patch]
        waiting, offset = (1 << LANES) - 1, work.taps[np.uintp(at)]
        while True:
            served = load(work.taps, at, LANES) == offset
            part_x, part_y = (
                load(work.taps, AREA + at, LANES),
                load(work.taps, 2 * AREA + at, LANES),
            )
            upper, lower = where(served, 1 - part_y, 0), where(served, part_y, 0)
            upper_right, lower_right = upper * part_x, lower * part_x
            upper_left, lower_left = upper - upper_right, lower - lower_right
            index, into = np.intp(min(np.uintp(here + int(offset)), last)), 2 * AREA + at
            for _ in range(channels):
                total = load(work.sums, into, LANES)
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
def _pose_at(motion: Motion, knot: int, time: float) -> tuple[int, Any]:
    while motion.times[knot + 1] < time:
        knot += 1
    share = (time - motion.times[knot]) / (motion.times[knot + 1] - motion.times[knot])
    before = load(motion.poses, knot * LANES, LANES)
    return knot, before + share * (load(motion.poses, (knot + 1) * LANES, LANES) - before)


@kernel
def expose(
    window: Window, motion: Motion, block: Box, nearest: float, mean: np.ndarray, work: Scratch
) -> None:
    """Fills `mean`, which covers the block: the taps' variance in x and y, then each channel."""
    shifts, speed = sweep(motion, block, nearest)
    far_speed, near_speed = speeds(speed)
    planes, rows, stride = mean.shape
    for top in range(block[1], block[3], TILE):
        for left in range(block[0], block[2], TILE):
            tile = left, top, left + TILE - 1, top + TILE - 1
            if motion.physical:  # Anything that can reach the tile may blur it.
                bounds = depth_bounds(window, swept(tile, shifts, 1))
                bounds = depth_bounds(
                    window, swept(tile, nearer_by(shifts, min(bounds[1] / nearest, 1)), 1)
                )
            else:
                bounds = depth_bounds(window, tile)
            count = len(motion.poses)
            if motion.continuous:
                share = min(bounds[1] / nearest, 1)
                streak = far_speed + max(near_speed - far_speed, 0) * share
                count = min(1 + math.ceil(streak / SPACING_PX), MAX_SAMPLES)

            enter(window, motion, left, top, work)
            knot, start = 0, (top - window.top) * window.light.shape[2] + left - window.left
            for sample in range(count):
                if motion.continuous:
                    knot, pose = _pose_at(motion, knot, (sample + 0.5) / count)
                else:
                    pose = load(motion.poses, sample * LANES, LANES)
                if motion.physical:
                    trace(window, motion, pose, tile, bounds, work)
                else:
                    project(window, motion, pose, work)
                if len(window.light) == 3:  # Known to the compiler, the loop is unrolled.
                    _gather(window, 3, start, work)
                else:
                    _gather(window, len(window.light), start, work)

            for plane in range(0 if motion.physical else 2, planes):
                start = (plane * rows + top - block[1]) * stride + left - block[0]
                for patch in range(PATCHES):
                    column, row = patch_corner(patch)
                    for half in range(2):
                        total = load(work.sums, plane * AREA + patch * LANES + half * PATCH, PATCH)
                        store(mean, start + (row + half) * stride + column, total * (1 / count))
