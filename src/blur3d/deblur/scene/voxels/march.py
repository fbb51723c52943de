"""Volume rendering of a grid. A ray is straight within each chart, and is sampled every `STEP`.

With optical depth τ_i and transmittance T_i, a sample has the weight w_i = T_i (1 − exp(−τ_i)).
"""

import math
from typing import Any

import numpy as np
from numpy import float32 as f32

from blur3d.compiling import kernel
from blur3d.deblur.rendering.vectors import dot, load, load_bytes, prefetch
from blur3d.deblur.scene.voxels.constants import (
    EMPTY,
    FARTHEST,
    HIGHEST,
    LOWEST,
    NEARLY_OPAQUE,
    STEP,
)
from blur3d.deblur.scene.voxels.grid import BRICK, slot
from blur3d.simd import floor, inlined, lane, largest, pack, shuffle, smallest, splat, where

Array = np.ndarray

_STRIP = 16
"""Rows that are rendered together, column by column, since they read the same bricks."""

_SHADES = 8
_LOG_DENSITIES = (
    LOWEST[0] + (HIGHEST[0] - LOWEST[0]) / 255 * (np.arange(256 * _SHADES) + 0.5) / _SHADES
)
_OPACITIES = (-np.expm1(-STEP * np.exp(_LOG_DENSITIES)) * (_LOG_DENSITIES > EMPTY)).astype(f32)
"""Of one sample, for `_SHADES` steps of each byte."""
_low, _high = shuffle(0, 1, 2, 3), shuffle(4, 5, 6, 7)


@inlined
def _mapped(charts: Array, chart: int, x: Any, y: Any, z: Any) -> Any:
    return (
        load(charts, 6 * chart) * x
        + load(charts, 6 * chart + 1) * y
        + load(charts, 6 * chart + 2) * z
    )


@inlined
def _line(charts: Array, chart: int, origin: Any, direction: Any) -> Any:
    """At disparity u, the ray is at the homogeneous cell `fixed + u · slope`."""
    fixed = _mapped(charts, chart, lane(direction, 0), lane(direction, 1), lane(direction, 2))
    slope = _mapped(charts, chart, lane(origin, 0), lane(origin, 1), lane(origin, 2))
    return fixed, slope + load(charts, 6 * chart + 3)


@inlined
def _clip(charts: Array, origin: Any, direction: Any, nearest: Any, spans: Array) -> None:
    """Each wall of a chart's box is a bound on u. A chart that the ray misses starts at 0."""
    for chart in range(len(charts)):
        fixed, slope = _line(charts, chart, origin, direction)
        near, far = splat(nearest, 4), splat(FARTHEST, 4)
        for side in range(2):
            wall, sign = load(charts, 6 * chart + 4 + side), f32(1 - 2 * side)
            a, b = sign * (fixed - wall * lane(fixed, 3)), sign * (wall * lane(slope, 3) - slope)
            bound = a / where(b == 0, 1e-20, b)
            far = where(b < 0, where(bound > far, bound, far), far)
            near = where(b < 0, near, where(bound < near, bound, near))
        first, last = smallest(near), largest(far)
        spans[chart, 0], spans[chart, 1] = first if first > last else 0, last


@inlined
def _next_piece(charts: Array, origin: Any, direction: Any, spans: Array) -> Any:
    """The nearest piece that is left: its start, direction and length in cells, and its `ratio`.

    Disparity at a distance s is (ratio₀ + ratio₁·s) / (ratio₂ + ratio₃·s).
    """
    chart = 0
    for other in range(1, len(charts)):
        if spans[other, 0] > spans[chart, 0]:
            chart = other
    near, far = spans[chart, 0], spans[chart, 1]
    if near == 0:
        return origin, origin, f32(-1), origin
    spans[chart, 0] = 0
    fixed, slope = _line(charts, chart, origin, direction)
    start, end = fixed + slope * near, fixed + slope * far
    first, last = f32(1) / lane(start, 3), f32(1) / lane(end, 3)
    span = (end * last - start * first) * pack(1, 1, 1, 0)
    length = math.sqrt(dot(span, span))
    each = f32(1) / (length + f32(1e-9))
    ratio = pack(near * first, (far * last - near * first) * each, first, (last - first) * each)
    return start * first, span * each, length, ratio


@inlined
def _disparity(ratio: Any, along: Any) -> Any:
    return (lane(ratio, 0) + lane(ratio, 1) * along) / (lane(ratio, 2) + lane(ratio, 3) * along)


@inlined
def _locate(bricks: Array, position: Any, inverse: Any) -> Any:
    """The cell, its brick (negative if it has none), and how far the next sample lies."""
    x, y, z = int(lane(position, 0)), int(lane(position, 1)), int(lane(position, 2))
    i, j, k = np.uintp(x >> 2), np.uintp(y >> 2), np.uintp(z >> 2)
    brick, leap = -1, f32(STEP)
    if (
        i < np.uintp(bricks.shape[0])
        and j < np.uintp(bricks.shape[1])
        and k < np.uintp(bricks.shape[2])
    ):
        brick = bricks[i, j, k]
        if brick < 0:
            middle = floor(position * f32(1 / BRICK)) * f32(BRICK) + f32(BRICK / 2)
            half = f32(-brick * BRICK - BRICK // 2)
            walls = middle + where(inverse > 0, half, -half)
            free = smallest((walls - position) * inverse + pack(0, 0, 0, 1e30))
            leap = np.floor(free * f32(1 / STEP)) * f32(STEP) + f32(STEP)
    return x, y, z, brick, leap


@inlined
def _inverse(unit: Any) -> Any:
    return f32(1) / where(unit * unit > 1e-18, unit, 1e-9)


@inlined
def _carry(along: Any, length: Any) -> Any:
    """Where the next piece's first sample lies, though a leap may have passed it."""
    beyond = along - length
    return beyond - f32(int(beyond * f32(1 / STEP))) * f32(STEP)


@inlined
def _baked_value(blocks: Array, brick: int, x: int, y: int, z: int, within: Any) -> Any:
    """In bytes."""
    at = 500 * brick + 100 * (x & 3) + 20 * (y & 3) + 4 * (z & 3)
    near, far = load_bytes(blocks, at), load_bytes(blocks, at + 20)
    near += (load_bytes(blocks, at + 100) - near) * lane(within, 0)
    far += (load_bytes(blocks, at + 120) - far) * lane(within, 0)
    both = near + (far - near) * lane(within, 1)
    return _low(both, both) + (_high(both, both) - _low(both, both)) * lane(within, 2)


@inlined
def _prefetch_beside(baked: Any, x: int, y: int, z: int) -> None:
    """A part of the next brick along x, which later columns will most likely need."""
    bricks, _, blocks = baked
    beside = bricks[
        np.uintp(min((x >> 2) + 1, len(bricks) - 1)), np.uintp(y >> 2), np.uintp(z >> 2)
    ]
    prefetch(blocks, 500 * beside + 128 * (x & 3) + 64 * (y & 1))


@inlined
def _look(baked: Any, charts: Array, origin: Any, direction: Any, spans: Array, void: Any) -> Any:
    """One ray's light and disparity. The last of a nearly opaque ray takes its last colour."""
    bricks, masks, blocks = baked
    lowest, byte = pack(*LOWEST), (pack(*HIGHEST) - pack(*LOWEST)) * f32(1 / 255)
    _clip(charts, origin, direction, lane(origin, 3), spans)
    light, clear, moment, along = splat(0, 4), f32(1), f32(0), f32(STEP / 2)
    while True:
        start, unit, length, ratio = _next_piece(charts, origin, direction, spans)
        if length < 0:
            return light + void * clear, moment / (f32(1) - clear) if clear < 0.5 else f32(0)
        inverse = _inverse(unit)
        while along < length:
            position = start + unit * along
            x, y, z, brick, leap = _locate(bricks, position, inverse)
            if brick >= 0:
                _prefetch_beside(baked, x, y, z)
                if masks[np.uintp(brick)] >> slot(x, y, z) & 1:
                    value = _baked_value(blocks, brick, x, y, z, position - floor(position))
                    weight = clear * _OPACITIES[np.uintp(int(lane(value, 0) * f32(_SHADES)))]
                    tones, u = lowest + value * byte, _disparity(ratio, along)
                    if clear - weight < f32(NEARLY_OPAQUE):
                        return light + tones * tones * clear, moment + u * clear
                    light = light + tones * tones * weight
                    moment = moment + u * weight
                    clear = clear - weight
            along += leap
        along = _carry(along, length)


@kernel
def draw(
    baked: Any, charts: Array, camera: Array, spans: Array, top: int, light: Array, disparity: Array
) -> None:
    """Fills the rows of a picture from `top` on. Disparity is 0 where a ray is mostly clear.

    `camera` holds its position with the disparity at which rays start, the ray of pixel (0, 0),
    the steps to the right and down, and the light of rays that meet nothing.
    """
    origin, void = load(camera, 0), load(camera, 4)
    corner, right, down = load(camera, 1), load(camera, 2), load(camera, 3)
    for strip in range(0, len(light), _STRIP):
        for column in range(light.shape[1]):
            for row in range(strip, min(strip + _STRIP, len(light))):
                direction = corner + right * f32(column) + down * f32(top + row)
                colour, disparity[row, column] = _look(
                    baked, charts, origin, direction, spans, void
                )
                for channel in range(3):
                    light[row, column, channel] = lane(colour, channel + 1)
