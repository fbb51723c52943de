"""The vector kernels that throw sharp pixels forwards into a z-buffer, and sample what wins.

They follow the rule of `blur3d.synth.reference.moving`, but a pixel looks back along its owner's
own shift. The pixels of a cell that move by the same whole offsets are served together by
contiguous loads and stores, and each further offset costs one masked round.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from blur3d.compiling import kernel
from blur3d.simd import (
    absolute,
    bits,
    first_bit,
    floor,
    inlined,
    lane,
    load,
    maximum,
    ramp,
    splat,
    store,
    where,
)
from blur3d.synth.cpu.labels import write_indices
from blur3d.synth.cpu.landing import Aim, Timetable, aim_at, shift
from blur3d.synth.cpu.window import CELL, Window
from blur3d.synth.exposure import ALIKE, CRACK_PX, dither_at

_REACH_PX = np.float32(0.5 + CRACK_PX / 2)
"""A pixel covers up to two whole ones along each axis, which closes cracks."""
_ALL, _AREA = (1 << CELL) - 1, CELL * CELL
_dither_at = inlined(dither_at)


class ZBuffer(NamedTuple):
    """What each pixel of a part of the blurred picture shows at one instant."""

    planes: np.ndarray
    """Its nearness, or −1 in a gap, and how far it has come in x and y."""
    left: int
    top: int
    row_gaps: np.ndarray
    """For each row, the pixels on both sides of the last gap that was met."""
    column_gaps: np.ndarray
    back_off: int
    """How far into the background a gap looks, to keep clear of the mixed pixel at an edge."""
    cell: np.ndarray
    """Work space: four planes of one cell."""


@kernel
def rank(surfaces: np.ndarray) -> None:
    """From planes of depth and flow, makes inverse depth, and `nearness` in the fourth."""
    plane = surfaces[0].size
    for at in range(0, plane, CELL):
        inverse = 1 / load(surfaces, at, CELL)
        speed = absolute(load(surfaces, plane + at, CELL))
        speed += absolute(load(surfaces, 2 * plane + at, CELL))
        store(surfaces, at, inverse)
        store(surfaces, 3 * plane + at, where(speed > 0, inverse * 1.01, inverse) + speed * 1e-9)


@inlined
def _claim(seen: ZBuffer, at: int, rows: int) -> None:
    """Writes the cell's pixels from `at` on, where they are the nearest so far.

    `rows` has a byte for each of its rows, which is 0 if that has none to write.
    """
    planes, cell, (_, height, stride) = seen.planes, seen.cell, seen.planes.shape
    plane = height * stride
    at = min(max(at, 0), plane - (CELL - 1) * stride - CELL)
    for row in range(CELL):
        if rows >> row * CELL & _ALL:
            into, here = at + row * stride, row * CELL
            # All loads come first, or LLVM makes masked stores, which are slow on AMD's cores.
            own, before = load(cell, 3 * _AREA + here, CELL), load(planes, into, CELL)
            across = where(own > before, load(cell, here, CELL), load(planes, plane + into, CELL))
            down = load(planes, 2 * plane + into, CELL)
            down = where(own > before, load(cell, _AREA + here, CELL), down)
            store(planes, into, maximum(before, own))
            store(planes, plane + into, across)
            store(planes, 2 * plane + into, down)


@inlined
def _lay(aim: Aim, left: int, top: int, seen: ZBuffer) -> None:
    """A cell of a flat background hides nothing, and moves as its middle row does."""
    planes, (_, rows, stride), zero = seen.planes, seen.planes.shape, splat(0, CELL)
    across, down = shift(aim, ramp(CELL) + left, zero + (top + (CELL - 1) / 2), zero, zero, zero)
    x, y = left + int(lane(floor(across + 0.5), 4)), top + int(lane(floor(down + 0.5), 4))
    start = np.uintp((y - seen.top) * stride + x - seen.left)
    at = np.intp(min(start, np.uintp((rows - CELL + 1) * stride - CELL)))
    for into in range(at, at + CELL * stride, stride):
        store(planes, into, zero)
        store(planes, rows * stride + into, across)
        store(planes, 2 * rows * stride + into, down)


@inlined
def _throw(
    window: Window, timetable: Timetable, share: float, needed: np.ndarray, seen: ZBuffer
) -> None:
    surfaces, (_, rows, stride), cell = window.inverse, window.inverse.shape, seen.cell
    plane, (_, seen_rows, seen_stride) = rows * stride, seen.planes.shape
    for at in range(0, seen_rows * seen_stride, CELL):
        store(seen.planes, at, splat(-1, CELL))
    aim = aim_at(timetable, share, 0.0)
    for i in range(len(needed) * timetable.flat):
        if not needed[i, 3]:
            _lay(aim, needed[i, 0], needed[i, 1], seen)
    for i in range(len(needed)):
        left, top = needed[i, 0], needed[i, 1]
        if timetable.flat and not needed[i, 3]:
            continue
        if timetable.pace:
            aim = aim_at(timetable, share, float(needed[i, 2]))
        start = (top - window.top) * stride + left - window.left
        x, y = ramp(CELL) + left, splat(top, CELL)
        for row in range(CELL):
            at = start + row * stride
            flow_x, flow_y = load(surfaces, plane + at, CELL), load(surfaces, 2 * plane + at, CELL)
            across, down = shift(aim, x, y, load(surfaces, at, CELL), flow_x, flow_y)
            store(cell, row * CELL, across)
            store(cell, _AREA + row * CELL, down)
            y += 1
        for at in range(0, _AREA, CELL):  # One number that tells which whole offsets each covers.
            across, down = load(cell, at, CELL), load(cell, _AREA + at, CELL)
            across = floor(across + _REACH_PX) - floor(_REACH_PX - across)
            down = floor(down + _REACH_PX) - floor(_REACH_PX - down)
            store(cell, 2 * _AREA + at, down * (2 * seen_stride) + across)
        waiting, corner = -1, (top - seen.top) * seen_stride + left - seen.left
        while waiting:
            first, served = np.uintp(first_bit(waiting)), 0
            for row in range(CELL):
                alike = load(cell, 2 * _AREA + row * CELL, CELL) == cell[2, first]
                ranks = load(surfaces, 3 * plane + start + row * stride, CELL)
                store(cell, 3 * _AREA + row * CELL, where(alike, ranks, -1))
                served |= bits(alike) << row * CELL
            right, below = (
                math.floor(cell[0, first] + _REACH_PX),
                math.floor(cell[1, first] + _REACH_PX),
            )
            wide = right + math.floor(_REACH_PX - cell[0, first]) & 1
            high = below + math.floor(_REACH_PX - cell[1, first]) & 1
            for back in range((wide + 1) * (high + 1)):
                at = corner + (below - (back >> wide)) * seen_stride + right - (back & wide)
                _claim(seen, at, served)
            waiting &= ~served & (waiting - 1)


@inlined
def _owner(moved: float, towards: int) -> float:
    """The whole shift of a pixel beside a gap: it is the last that its owner covers that way."""
    return np.floor(moved + 0.5 + (_REACH_PX - 0.5) * towards)


@inlined
def _side(seen: ZBuffer, at: int, axis: int, place: int, gap: np.ndarray) -> int:
    """The farther of the pixels that bound a gap along one axis, or −1. `gap` keeps both."""
    flat, (_, rows, stride) = seen.planes.flat, seen.planes.shape
    step, count = (stride, rows) if axis else (1, stride)
    if not gap[0] < place < gap[1]:
        before, after, line = place - 1, place + 1, at - place * step
        while before >= 0 and flat[line + before * step] < 0:
            before -= 1
        while after < count and flat[line + after * step] < 0:
            after += 1
        first = flat[line + before * step] if before >= 0 else np.inf
        second = flat[line + after * step] if after < count else np.inf
        gap[0], gap[1], gap[2] = before, after, after if second < first else before
        shifts = line + (1 + axis) * rows * stride
        for end, own, towards in (before, first, 1), (after, second, -1):
            if seen.back_off and own <= (1 + ALIKE) * min(first, second) < np.inf:
                # Else the background would show a trace of the edge that has left it.
                moved = flat[shifts + end * step]
                flat[shifts + end * step] = (
                    max(towards * moved, towards * _owner(moved, towards)) * towards
                )
    return gap[2]


@inlined
def _fill(seen: ZBuffer, y: int, x: int, dither: float) -> None:
    """A gap shows the background from across its narrower side."""
    planes, stride = seen.planes, seen.planes.shape[2]
    in_row, in_column = seen.row_gaps[y], seen.column_gaps[x]
    j = _side(seen, y * stride + x, 0, x, in_row)
    i = _side(seen, y * stride + x, 1, y, in_column)
    if i < 0 or j < 0:
        across = j >= 0
    elif abs(planes[0, y, j] - planes[0, i, x]) < ALIKE * planes[0, i, x]:
        across = dither * (abs(j - x) + abs(i - y)) < abs(i - y)
    else:
        across = in_row[1] - in_row[0] <= in_column[1] - in_column[0]
    if not across and i < 0:
        planes[1, y, x] = planes[2, y, x] = 0
        return
    i, j = (y, j) if across else (i, x)
    for axis, step in enumerate((x - j, y - i)):
        whole = _owner(planes[1 + axis, i, j], np.sign(step))
        planes[1 + axis, y, x] = whole + step + seen.back_off * np.sign(step)


@inlined
def _add(
    light: np.ndarray,
    channels: int,
    at: int,
    across: Any,
    down: Any,
    weight: float,
    mean: np.ndarray,
    into: int,
) -> None:
    """Adds the taps' variance in x and y, then each channel's bilinear sample."""
    (_, rows, stride), plane = light.shape, mean.shape[1] * mean.shape[2]
    whole_x, whole_y = floor(across), floor(down)
    part_x, part_y = across - whole_x, down - whole_y
    lower = part_y * weight
    store(mean, into, load(mean, into, CELL) + part_x * weight * (1 - part_x))
    store(mean, plane + into, load(mean, plane + into, CELL) + lower * (1 - part_y))
    offsets, waiting = whole_y * stride + whole_x, _ALL
    offset = lane(offsets, 0)
    while True:
        served = offsets == offset
        above, below = where(served, weight - lower, 0), where(served, lower, 0)
        above_right, below_right = above * part_x, below * part_x
        above, below = above - above_right, below - below_right
        index = np.intp(min(np.uintp(at + int(offset)), np.uintp((rows - 1) * stride - CELL - 1)))
        for channel in range(channels):
            total = load(mean, (2 + channel) * plane + into, CELL)
            total += above * load(light, index, CELL) + above_right * load(light, index + 1, CELL)
            total += below * load(light, index + stride, CELL) + below_right * load(
                light, index + stride + 1, CELL
            )
            store(mean, (2 + channel) * plane + into, total)
            index += rows * stride
        waiting &= ~bits(served) & (waiting - 1)
        if not waiting:
            break
        offset = lane(offsets, first_bit(waiting))


@inlined
def _fill_gaps(seen: ZBuffer, wanted: np.ndarray, dither: float) -> None:
    seen.row_gaps[:], seen.column_gaps[:] = 0, 0
    for i in range(len(wanted)):
        left, top, gaps = wanted[i, 0] - seen.left, wanted[i, 1] - seen.top, 0
        for row in range(CELL):
            gaps |= (
                bits(load(seen.planes, (top + row) * seen.planes.shape[2] + left, CELL) < 0)
                << row * CELL
            )
        while gaps:
            _fill(seen, top + (first_bit(gaps) >> 3), left + (first_bit(gaps) & 7), dither)
            gaps &= gaps - 1


@inlined
def _sample(
    window: Window,
    seen: ZBuffer,
    wanted: np.ndarray,
    weight: float,
    corner: tuple[int, int],
    mean: np.ndarray,
) -> None:
    planes, (_, rows, stride), light = seen.planes, seen.planes.shape, window.light
    first = 0
    for last in range(len(wanted)):  # Along whole runs of cells, which the processor prefetches.
        if (
            last + 1 < len(wanted)
            and wanted[last + 1, 0] == wanted[last, 0] + CELL
            and wanted[last + 1, 1] == wanted[last, 1]
        ):
            continue
        for y in range(wanted[last, 1], wanted[last, 1] + CELL):
            at = (rows + y - seen.top) * stride - seen.left
            start = (y - window.top) * light.shape[2] - window.left
            into = (y - corner[1]) * mean.shape[2] - corner[0]
            for x in range(wanted[first, 0], wanted[last, 0] + 1, CELL):
                across, down = (
                    0 - load(planes, at + x, CELL),
                    0 - load(planes, rows * stride + at + x, CELL),
                )
                if len(light) == 3:  # Known to the compiler, the loop is unrolled.
                    _add(light, 3, start + x, across, down, np.float32(weight), mean, into + x)
                else:
                    _add(
                        light,
                        len(light),
                        start + x,
                        across,
                        down,
                        np.float32(weight),
                        mean,
                        into + x,
                    )
        first = last + 1


@kernel
def expose(
    window: Window,
    timetable: Timetable,
    count: int,
    needed: np.ndarray,
    wanted: np.ndarray,
    corner: tuple[int, int],
    seen: ZBuffer,
    mean: np.ndarray,
) -> None:
    """Adds `count` instants to `mean`, which starts at the pixel `corner`, in the wanted cells.

    The window's `inverse` has the four planes of `rank`. `seen` is left at the last instant.
    """
    for instant in range(count):
        _throw(window, timetable, (instant + 0.5) / count, needed, seen)
        _fill_gaps(seen, wanted, _dither_at(instant))
        if len(mean):
            _sample(window, seen, wanted, 1 / count, corner, mean)


@kernel
def write_sources(
    seen: ZBuffer, box: tuple[int, int, int, int], mirror: bool, out: np.ndarray
) -> None:
    """The flat index of the sharp pixel that each one in a box shows. It overwrites `seen`."""
    (left, top, right, bottom), (_, rows, stride) = box, seen.planes.shape
    for y in range(top - seen.top, bottom + 1 - seen.top):
        for x in range((left - seen.left) // CELL * CELL, right + 1 - seen.left, CELL):
            at, below = (rows + y) * stride + x, (2 * rows + y) * stride + x
            store(
                seen.planes,
                at,
                floor(0.5 - load(seen.planes, at, CELL)) + ramp(CELL) + (x + seen.left),
            )
            store(seen.planes, below, floor(0.5 - load(seen.planes, below, CELL)) + (y + seen.top))
        columns, lines = (
            seen.planes[1, y, left - seen.left :],
            seen.planes[2, y, left - seen.left :],
        )
        write_indices(columns, lines, out.shape, mirror, out[y + seen.top, left : right + 1])
