"""The exposure of a moving layer, and its adjoint: the kernels that `restore` spends its time in.

A layer pixel at x stands at x + p + s·v + s²·a while s runs from −½ to ½. It is splatted
bilinearly at a few instants, weighted by the area that it then covers, so that a surface which
stretches stays opaque. p, v and a are bilinear between nodes `cell` pixels apart.

Work goes in blocks of 4×4 pixels, listed by their first row and column. A block lies in one
cell, so its sixteen paths are one vector, and only the splats themselves are scattered.
"""

import numpy as np
from jaxtyping import Float32, Int32

from blur3d.background.pixels import Rgba
from blur3d.compiling import kernel
from blur3d.simd import (
    Vector,
    floor,
    inlined,
    lane,
    largest,
    load,
    maximum,
    minimum,
    ramp,
    shuffle,
    splat,
    sqrt,
    store,
)

Blocks = Int32[np.ndarray, "count 2"]
Paths = Float32[np.ndarray, "rows columns 8"]
"""p, v and a of each node as (x, y) in pixels, and two unused numbers."""

BLOCK = 4
TAP_PX = 2.0
"""Instants lie this far apart at most, which is the width of a bilinear splat."""
STILL_PX = 0.25
"""A shorter streak is one instant."""
MOST_TAPS = 64
MOST_STRETCH = 3.0
"""Past this gain in area a surface is torn, not stretched."""

F = np.float32
_TAP = 5 * 16
"""An instant's scratch: for each pixel, where it lands and its four weights."""

_halves = shuffle(*range(8))


def new_scratch() -> Float32[np.ndarray, " size"]:
    return np.empty(MOST_TAPS * _TAP, F)


@inlined
def _component(corners: tuple, index: int, u: Vector, w: Vector, cell: int) -> tuple:
    """One number of the paths at each pixel, and its slopes along x and y."""
    first, across = lane(corners[0], index), lane(corners[1], index)
    down, twist = lane(corners[2], index), lane(corners[3], index)
    slope_x, slope_y = across + twist * w, down + twist * u
    return first + across * u + slope_y * w, slope_x * (F(1) / F(cell)), slope_y * (F(1) / F(cell))


@inlined
def _plan(paths: Paths, cell: int, y: int, x: int, shape: tuple, scratch: np.ndarray) -> int:
    """Fills the scratch for the block at (x, y), and returns its number of instants."""
    rows = floor(ramp(16) * F(1 / BLOCK))
    columns = ramp(16) - F(BLOCK) * rows
    u, w = (columns + F(x % cell)) / F(cell), (rows + F(y % cell)) / F(cell)
    stride = 8 * paths.shape[1]
    node = y // cell * stride + x // cell * 8
    first, below = load(paths, node, 8), load(paths, node + stride, 8)
    across = load(paths, node + 8, 8) - first
    corners = first, across, below - first, load(paths, node + stride + 8, 8) - below - across
    px, px_x, px_y = _component(corners, 0, u, w, cell)
    py, py_x, py_y = _component(corners, 1, u, w, cell)
    vx, vx_x, vx_y = _component(corners, 2, u, w, cell)
    vy, vy_x, vy_y = _component(corners, 3, u, w, cell)
    ax, ax_x, ax_y = _component(corners, 4, u, w, cell)
    ay, ay_x, ay_y = _component(corners, 5, u, w, cell)
    length = largest(sqrt(vx * vx + vy * vy) + sqrt(ax * ax + ay * ay))
    taps = int(min(F(MOST_TAPS), length * F(1 / TAP_PX) + F(2))) if length > STILL_PX else 1
    step = F(1) / F(taps)
    height, width, _ = shape
    for tap in range(taps):
        s = (F(tap) + F(0.5)) * step - F(0.5)
        xx, xy = F(1) + px_x + s * (vx_x + s * ax_x), px_y + s * (vx_y + s * ax_y)
        yx, yy = py_x + s * (vy_x + s * ay_x), F(1) + py_y + s * (vy_y + s * ay_y)
        weight = minimum(maximum(xx * yy - xy * yx, F(0)), F(MOST_STRETCH)) * step
        to_x = minimum(maximum(columns + F(x) + px + s * (vx + s * ax), F(0)), F(width - 2))
        to_y = minimum(maximum(rows + F(y) + py + s * (vy + s * ay), F(0)), F(height - 2))
        column, row = floor(to_x), floor(to_y)
        right, lower = to_x - column, (to_y - row) * weight
        upper = weight - lower
        at = tap * _TAP
        store(scratch, at, row * F(width) + column)
        store(scratch, at + 16, upper - upper * right)
        store(scratch, at + 32, upper * right)
        store(scratch, at + 48, lower - lower * right)
        store(scratch, at + 64, lower * right)
    return taps


@kernel
def smear(
    layer: Rgba, blocks: Blocks, paths: Paths, cell: int, scratch: np.ndarray, out: Rgba
) -> None:
    """Adds the layer's mean over the exposure to `out`. What leaves piles up at the rim."""
    below = 4 * layer.shape[1]
    for block in range(len(blocks)):
        y, x = blocks[block, 0], blocks[block, 1]
        first = y * below + 4 * x
        for tap in range(_plan(paths, cell, y, x, layer.shape, scratch)):
            for pixel in range(16):
                value = load(layer, first + (pixel & 3) * below + (pixel & 12), 4)
                plan = np.uint64(tap * _TAP + (pixel & 3) * 4 + (pixel >> 2))
                at = 4 * np.int64(scratch[plan])
                for corner in range(4):
                    to = at + (corner & 1) * 4 + (corner >> 1) * below
                    weight = scratch[plan + np.uint64(16 + 16 * corner)]
                    store(out, to, load(out, to, 4) + value * weight)


@kernel
def smear_backward(
    layer: Rgba,
    blocks: Blocks,
    paths: Paths,
    cell: int,
    scratch: np.ndarray,
    pull: Rgba,
    d_layer: Rgba,
    d_paths: Paths,
) -> None:
    """Adds the gradients of Σ pull · smear(layer) to `d_layer` and `d_paths`.

    The first is exact. The second takes moving a pixel as sliding the layer under it, which
    follows the picture and not the ripple of its splats. No block may touch the picture's rim.
    """
    below, stride = 4 * layer.shape[1], 8 * paths.shape[1]
    for block in range(len(blocks)):
        y, x = blocks[block, 0], blocks[block, 1]
        taps = _plan(paths, cell, y, x, layer.shape, scratch)
        step = F(1) / F(taps)
        whole = by_x = by_y = by_both = splat(0.0, 8)
        for pixel in range(16):
            mean = early = bent = splat(0.0, 4)
            s = F(0.5) * step - F(0.5)
            for tap in range(taps):
                plan = np.uint64(tap * _TAP + pixel)
                at = 4 * np.int64(scratch[plan])
                value = load(pull, at, 4) * scratch[plan + np.uint64(16)]
                value += load(pull, at + 4, 4) * scratch[plan + np.uint64(32)]
                value += load(pull, at + below, 4) * scratch[plan + np.uint64(48)]
                value += load(pull, at + below + 4, 4) * scratch[plan + np.uint64(64)]
                mean, early, bent = mean + value, early + s * value, bent + s * s * value
                s += step
            at = (y + (pixel >> 2)) * below + 4 * (x + (pixel & 3))
            store(d_layer, at, load(d_layer, at, 4) + mean)
            slopes = _halves(
                load(layer, at - 4, 4) - load(layer, at + 4, 4),
                load(layer, at - below, 4) - load(layer, at + below, 4),
            )
            force = _dots(slopes, mean, early, bent)
            u, w = F(pixel & 3), F(pixel >> 2)
            whole, by_x = whole + force, by_x + u * force
            by_y, by_both = by_y + w * force, by_both + u * w * force
        u, w, scale = F(x % cell), F(y % cell), F(1) / F(cell)
        right, lower = (by_x + u * whole) * scale, (by_y + w * whole) * scale
        last = (by_both + u * by_y + w * by_x + u * w * whole) * (scale * scale)
        node = y // cell * stride + x // cell * 8
        store(d_paths, node, load(d_paths, node, 8) + whole - right - lower + last)
        store(d_paths, node + 8, load(d_paths, node + 8, 8) + right - last)
        store(d_paths, node + stride, load(d_paths, node + stride, 8) + lower - last)
        store(d_paths, node + stride + 8, load(d_paths, node + stride + 8, 8) + last)


_evens, _odds = shuffle(*range(0, 16, 2)), shuffle(*range(1, 16, 2))


@inlined
def _pair_sums(first: Vector, second: Vector) -> Vector:
    return _evens(first, second) + _odds(first, second)


@inlined
def _dots(slopes: Vector, mean: Vector, early: Vector, bent: Vector) -> Vector:
    """Half the dot product of each moment with each of the two slopes, in the order of `Paths`."""
    front = _pair_sums(slopes * _halves(mean, mean), slopes * _halves(early, early))
    back = _pair_sums(slopes * _halves(bent, bent), splat(0.0, 8))
    return _pair_sums(front, back) * F(0.5)
