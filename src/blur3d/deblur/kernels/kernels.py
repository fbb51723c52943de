"""Volume rendering of a sparse grid, its gradient, and the descent step. `twin` is the plain form.

A ray is a run of straight pieces between `knots`, in cells. With `stride` 1 the pieces join (a bent
ray); with 2 each has its own two knots (a ray through several charts). `ratios` holds a numerator
and a denominator for each knot: both are linear along a piece, and their ratio is disparity u.

With optical depth τ_i, transmittance T_i and weights w_i = T_i (1 − exp(−τ_i)), a ray's six sums
are Σw, Σw·R², Σw·G², Σw·B² (linear light), Σw·u and the distortion ΣΣ w_i w_j |u_i − u_j|.
"""

import math
from typing import Any

import numpy as np
from numpy import float32 as f32

from blur3d.deblur.kernels.constants import (
    EMPTY,
    HIGHEST,
    LOWEST,
    MEMORY,
    OPAQUE,
    ROUNDING,
    SEEN,
    STEP,
    TINY,
)
from blur3d.deblur.kernels.grid import BRICK, slot
from blur3d.deblur.kernels.simd import clip, dot, inline, kernel, load, pack, part, sqrt, store

Array = np.ndarray


@inline
def _knot(knots: Array, ray: int, index: int) -> Any:
    return pack(knots[ray, index, 0], knots[ray, index, 1], knots[ray, index, 2], 0)


@inline
def _exit(position: Any, inverse: Any, brick: int, reach: int) -> Any:
    """Distance along one axis' motion to the end of the empty bricks around this one."""
    wall = brick + reach if inverse > 0 else brick + 1 - reach
    return (f32(wall * BRICK) - position) * inverse


@inline
def _inverse(direction: Any) -> Any:
    return f32(1) / direction if abs(direction) > f32(1e-9) else f32(1e9)


@inline
def _locate(bricks: Array, cells: Array, position: Any, inverse: Any) -> Any:
    """The cell's row (or -1), the position within it, and how far the next sample lies."""
    px, py, pz = part(position, 0), part(position, 1), part(position, 2)
    x, y, z = int(px), int(py), int(pz)
    within = position - pack(x, y, z, 0)
    nx, ny, nz = bricks.shape
    row, leap = -1, f32(STEP)
    if min(px, py, pz) >= 0 and x >> 2 < nx and y >> 2 < ny and z >> 2 < nz:
        brick = bricks[np.uintp(x >> 2), np.uintp(y >> 2), np.uintp(z >> 2)]
        if brick >= 0:
            row = cells[np.uintp(brick), np.uintp(slot(x, y, z))]
        else:
            free = min(
                _exit(px, part(inverse, 0), x >> 2, -brick),
                _exit(py, part(inverse, 1), y >> 2, -brick),
                _exit(pz, part(inverse, 2), z >> 2, -brick),
            )
            leap = f32(int(free * f32(1 / STEP)) + 1) * f32(STEP)
    return row, within, leap


@inline
def _edge(values: Array, corners: Array, row: int, corner: int, z: Any) -> Any:
    low = load(values, corners[np.uintp(row), corner])
    slope = load(values, corners[np.uintp(row), corner + 1]) - low
    return low + slope * z, slope


@inline
def _trilinear(values: Array, corners: Array, row: int, within: Any) -> Any:
    """The value, and its derivatives along x, y and z."""
    x, y, z = part(within, 0), part(within, 1), part(within, 2)
    v00, z00 = _edge(values, corners, row, 0, z)
    v01, z01 = _edge(values, corners, row, 2, z)
    v10, z10 = _edge(values, corners, row, 4, z)
    v11, z11 = _edge(values, corners, row, 6, z)
    y0, y1 = v01 - v00, v11 - v10
    v0, v1 = v00 + y0 * y, v10 + y1 * y
    z0, z1 = z00 + (z01 - z00) * y, z10 + (z11 - z10) * y
    return v0 + (v1 - v0) * x, v1 - v0, y0 + (y1 - y0) * x, z0 + (z1 - z0) * x


@inline
def _piece(knots: Array, ray: int, index: int) -> Any:
    start = _knot(knots, ray, index)
    span = _knot(knots, ray, index + 1) - start
    length = math.sqrt(dot(span, span))
    unit = span / max(length, f32(1e-9))
    inverse = pack(_inverse(part(unit, 0)), _inverse(part(unit, 1)), _inverse(part(unit, 2)), 0)
    return start, unit, inverse, length


@inline
def _disparity(ratios: Array, ray: int, index: int, share: Any) -> Any:
    rest = f32(1) - share
    above = ratios[ray, index, 0] * rest + ratios[ray, index + 1, 0] * share
    return above / (ratios[ray, index, 1] * rest + ratios[ray, index + 1, 1] * share)


@inline
def _carry(along: Any, length: Any) -> Any:
    """Where the next piece's first sample lies, though a leap may have passed it."""
    beyond = along - length
    return beyond - f32(int(beyond * f32(1 / STEP))) * f32(STEP)


@kernel
def forward(
    grid: tuple[Array, Array, Array, Array], rays: tuple[Array, Array, Array, int], sums: Array
) -> None:
    """Writes each ray's six sums."""
    bricks, cells, corners, values = grid
    knots, ratios, jitter, stride = rays
    for ray in range(len(knots)):
        colour = pack(0, 0, 0, 0)
        clear, moment, distortion = f32(1), f32(0), f32(0)
        along = jitter[ray] * f32(STEP)
        for index in range(0, knots.shape[1] - 1, stride):
            start, unit, inverse, length = _piece(knots, ray, index)
            while along < length and clear > f32(OPAQUE):
                row, within, leap = _locate(bricks, cells, start + unit * along, inverse)
                if row >= 0:
                    value = _trilinear(values, corners, row, within)[0]
                    if part(value, 0) > f32(EMPTY):
                        after = clear * math.exp(-math.exp(part(value, 0)) * f32(STEP))
                        weight = clear - after
                        u = _disparity(ratios, ray, index, along / length)
                        colour = colour + value * value * weight
                        distortion += f32(2) * weight * (moment - u * (f32(1) - clear))
                        moment += weight * u
                        clear = after
                along += leap
            if clear <= f32(OPAQUE):
                break
            along = _carry(along, length)
        sums[ray, 0], sums[ray, 4], sums[ray, 5] = f32(1) - clear, moment, distortion
        for channel in range(1, 4):
            sums[ray, channel] = part(colour, channel)


@inline
def _scatter(
    into: Array, touched: Array, corners: Array, row: int, within: Any, gradient: Any
) -> None:
    x, y, z = part(within, 0), part(within, 1), part(within, 2)
    for corner in range(8):
        weight = (x if corner & 4 else f32(1) - x) * (y if corner & 2 else f32(1) - y)
        weight *= z if corner & 1 else f32(1) - z
        target = np.uintp(corners[np.uintp(row), corner])
        store(into, target, load(into, target) + gradient * weight)
        touched[target] = True


@kernel
def backward(
    grid: tuple[Array, Array, Array, Array],
    rays: tuple[Array, Array, Array, int],
    sums: Array,
    d_sums: Array,
    sink: tuple[Array, Array, Array],
    d_knots: Array,
) -> None:
    """Adds the gradient of the values to `sink`, and that of the knots to `d_knots`.

    Either may be empty, and is then skipped. With g_i = dL/dw_i, the optical depth has
    dL/dτ_i = T_{i+1} g_i − Σ_{j>i} w_j g_j. The sum over all j follows from `sums`, so one pass
    from front to back is enough. Samples keep their share of each piece as the knots move.
    """
    bricks, cells, corners, values = grid
    knots, ratios, jitter, stride = rays
    d_values, touched, seen = sink
    for ray in range(len(knots)):
        opacity, whole_moment = sums[ray, 0], sums[ray, 4]
        if opacity == 0:
            continue
        d_colour = pack(0, d_sums[ray, 1], d_sums[ray, 2], d_sums[ray, 3])
        d_opacity, d_moment, d_distortion = d_sums[ray, 0], d_sums[ray, 4], d_sums[ray, 5]
        behind = d_distortion * sums[ray, 5]
        for channel in range(6):
            behind += d_sums[ray, channel] * sums[ray, channel]
        clear, moment = f32(1), f32(0)
        along = jitter[ray] * f32(STEP)
        for index in range(0, knots.shape[1] - 1, stride):
            start, unit, inverse, length = _piece(knots, ray, index)
            d_start, d_end = pack(0, 0, 0, 0), pack(0, 0, 0, 0)
            while along < length and clear > f32(OPAQUE):
                row, within, leap = _locate(bricks, cells, start + unit * along, inverse)
                if row >= 0:
                    value, by_x, by_y, by_z = _trilinear(values, corners, row, within)
                    if part(value, 0) > f32(EMPTY):
                        depth = math.exp(part(value, 0)) * f32(STEP)
                        after = clear * math.exp(-depth)
                        weight, share = clear - after, along / length
                        u = _disparity(ratios, ray, index, share)
                        spread = f32(2) * (moment - u * (f32(1) - clear))
                        spread += u * opacity - whole_moment
                        d_weight = d_opacity + dot(d_colour, value * value) + d_moment * u
                        d_weight += f32(2) * d_distortion * spread
                        behind -= weight * d_weight
                        d_density = depth * (after * d_weight - behind)
                        if after <= f32(OPAQUE):
                            d_density = depth * after * d_weight
                        d_value = d_colour * value * (f32(2) * weight) + pack(d_density, 0, 0, 0)
                        if len(d_values):
                            _scatter(d_values, touched, corners, row, within, d_value)
                            if weight > f32(SEEN):
                                seen[row] = True
                        if len(d_knots):
                            d_point = pack(
                                dot(d_value, by_x), dot(d_value, by_y), dot(d_value, by_z), 0
                            )
                            d_start = d_start + d_point * (f32(1) - share)
                            d_end = d_end + d_point * share
                        moment += weight * u
                        clear = after
                along += leap
            for axis in range(3 if len(d_knots) else 0):
                d_knots[ray, index, axis] += part(d_start, axis)
                d_knots[ray, index + 1, axis] += part(d_end, axis)
            if clear <= f32(OPAQUE):
                break
            along = _carry(along, length)


@kernel
def gather(
    rows: Array, values: Array, neighbours: Array, lanes: Array, smoothing: Array, out: Array
) -> None:
    """Each row's gradient: that of all lanes, which it clears, plus that of total variation."""
    strength, rounding = load(smoothing, 0), pack(*ROUNDING)
    for i in range(len(rows)):
        row = rows[i]
        value, pull = load(values, row), pack(0, 0, 0, 0)
        for side in range(6):
            if neighbours[row, side] >= 0:
                difference = (value - load(values, neighbours[row, side])) / rounding
                pull = pull + clip(difference, pack(-1, -1, -1, -1), pack(1, 1, 1, 1))
        total = pull * strength
        for lane in range(len(lanes)):
            total = total + load(lanes, lane * len(values) + row)
            store(lanes, lane * len(values) + row, pack(0, 0, 0, 0))
        store(out, i, total)


@kernel
def descend(rows: Array, gradients: Array, rates: Array, squares: Array, values: Array) -> None:
    """One step of RMSprop on these rows. A row's first gradient starts its mean square."""
    rate = load(rates, 0)
    for i in range(len(rows)):
        row, gradient = rows[i], load(gradients, i)
        memory = f32(MEMORY) if squares[row, 0] > 0 else f32(0)
        square = load(squares, row) * memory + (gradient * gradient + TINY**2) * (f32(1) - memory)
        store(squares, row, square)
        value = load(values, row) - rate * gradient / sqrt(square)
        store(values, row, clip(value, pack(*LOWEST), pack(*HIGHEST)))
