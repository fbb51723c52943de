"""The PatchMatch kernel: a slanted plane for each pixel, passed on to neighbours if it fits them.

A plane is (u, du/dx, du/dy), with u the disparity at its pixel. A source camera sees pixel (x, y)
at the homogeneous position warp · (x, y, 1, u).
"""

import math
from typing import Any

import numpy as np
from numpy import float32 as f32

from blur3d.compiling import kernel
from blur3d.deblur.rendering.vectors import dot, load
from blur3d.simd import inlined, lane, pack

Array = np.ndarray

SOURCES = 6
_WINDOW = np.array(
    [(x, y) for y in range(-2, 3) for x in range(-2, 3) if (x + y) % 2 == 0], np.float32
)
_NOISE = 2e-5
"""Variance added to a window's, so that flat ones match nothing."""


@inlined
def _mismatch(images: Array, sizes: Array, source: int, warp: Array, at: Any, patch: Array) -> Any:
    """1 − the normalised cross-correlation with `patch`, which has mean 0 and length 1."""
    x, y, u, u_x, u_y = at
    by_u = pack(warp[0, 3], warp[1, 3], warp[2, 3], 0)
    by_x, by_y = (
        pack(warp[0, 0], warp[1, 0], warp[2, 0], 0),
        pack(warp[0, 1], warp[1, 1], warp[2, 1], 0),
    )
    centre = by_x * x + by_y * y + by_u * u + pack(warp[0, 2], warp[1, 2], warp[2, 2], 0)
    by_x, by_y = by_x + by_u * u_x, by_y + by_u * u_y
    right, bottom = f32(sizes[source, 0]) - f32(1.001), f32(sizes[source, 1]) - f32(1.001)
    w = lane(centre, 2)
    if not (w > 0 and 0 <= lane(centre, 0) <= right * w and 0 <= lane(centre, 1) <= bottom * w):
        return f32(1)
    _, rows, columns, _ = images.shape
    total = squares = product = pack(0, 0, 0, 0)
    for tap in range(len(_WINDOW)):
        point = centre + by_x * _WINDOW[tap, 0] + by_y * _WINDOW[tap, 1]
        point = point / max(lane(point, 2), f32(1e-6))
        px, py = min(max(lane(point, 0), f32(0)), right), min(max(lane(point, 1), f32(0)), bottom)
        row, fx = (source * rows + int(py)) * columns + int(px), px - f32(int(px))
        upper, lower = load(images, row), load(images, row + columns)
        upper = upper + (load(images, row + 1) - upper) * fx
        lower = lower + (load(images, row + columns + 1) - lower) * fx
        value = upper + (lower - upper) * (py - f32(int(py)))
        total, squares = total + value, squares + value * value
        product = product + value * load(patch, tap)
    ones, count = pack(1, 1, 1, 1), f32(len(_WINDOW))
    variance = dot(squares, ones) - dot(total, total) / count
    return min(f32(1) - dot(product, ones) / math.sqrt(variance + f32(_NOISE) * count), f32(1))


@inlined
def _cost(images: Array, sizes: Array, sources: Array, warps: Array, at: Any, patch: Array) -> Any:
    """Weighs the best sources most, since the others may be hidden."""
    first = second = third = f32(1)
    for index in range(len(sources)):
        cost = _mismatch(images, sizes, sources[index], warps[index], at, patch)
        third = min(third, max(second, cost))
        second = min(second, max(first, cost))
        first = min(first, cost)
    return f32(0.45) * first + f32(0.35) * second + f32(0.2) * third


@inlined
def _cut_patch(images: Array, sizes: Array, view: int, x: int, y: int, patch: Array) -> None:
    squares = f32(_NOISE) * f32(len(_WINDOW))
    for channel in range(3):
        mean = f32(0)
        for tap in range(len(_WINDOW)):
            column = min(max(x + int(_WINDOW[tap, 0]), 0), sizes[view, 0] - 1)
            row = min(max(y + int(_WINDOW[tap, 1]), 0), sizes[view, 1] - 1)
            patch[tap, channel] = images[view, row, column, channel]
            mean += patch[tap, channel] / f32(len(_WINDOW))
        for tap in range(len(_WINDOW)):
            patch[tap, channel] -= mean
            squares += patch[tap, channel] ** 2
    for tap in range(len(_WINDOW)):
        for channel in range(3):
            patch[tap, channel] /= math.sqrt(squares)


@kernel
def sweep(
    rig: tuple[Array, Array, int, Array, Array],
    planes: Array,
    costs: Array,
    trials: Array,
    direction: int,
    patch: Array,
) -> None:
    """One pass over an image, from its first pixel or (direction −1) its last.

    Each pixel tries its own plane, those of the two neighbours that went before it, and its
    `trials`: the first a new plane, and the others changes to the best so far.
    """
    images, sizes, view, sources, warps = rig
    height, width = costs.shape
    for index in range(height * width):
        y, x = divmod(index if direction > 0 else height * width - 1 - index, width)
        _cut_patch(images, sizes, view, x, y, patch)
        costs[y, x] = 2
        for trial in range(3 + trials.shape[2]):
            row = min(max(y - direction * (trial == 1), 0), height - 1)
            column = min(max(x - direction * (trial == 2), 0), width - 1)
            u_x, u_y = planes[row, column, 1], planes[row, column, 2]
            u = planes[row, column, 0] + u_x * f32(x - column) + u_y * f32(y - row)
            if trial >= 3:
                kept, change = f32(trial > 3), trials[y, x, trial - 3]
                u, u_x, u_y = u * kept + change[0], u_x * kept + change[1], u_y * kept + change[2]
            if u >= 0:
                cost = _cost(images, sizes, sources, warps, (f32(x), f32(y), u, u_x, u_y), patch)
                if cost < costs[y, x]:
                    costs[y, x] = cost
                    planes[y, x, 0], planes[y, x, 1], planes[y, x, 2] = u, u_x, u_y


def patch_buffer() -> Array:
    return np.zeros((len(_WINDOW), 4), np.float32)
