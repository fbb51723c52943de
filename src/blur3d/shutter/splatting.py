"""Half an exposure: the mean of the instants between a frame and one of its neighbours.

At each instant, the pixels of both frames are carried along their paths and spread bilinearly.
Each place shows the weighted mean of what lands on it. `twin` says the same in plain NumPy.

The picture is done in tiles. Each gets as many instants as its own streaks need, and at each
instant only the blocks of pixels that can reach it.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float32

from blur3d.background.pixels import Plane, Rgba
from blur3d.compiling import kernel
from blur3d.simd import absolute, inlined, lane, largest, load, splat, store
from blur3d.threads import spread

STEP_PX = 1.5
"""How far anything moves along either axis from one instant to the next, at most."""
FILL = 0.02
"""The weight of the colour for holes: that which lies beside them, against the motion."""

_TILE, _BLOCK = 32, 8
_ROW = _TILE + 2
"""A tile's sums have a rim of one pixel."""
_ONE, _HALF, _FILL = np.float32(1), np.float32(0.5), np.float32(FILL)


class Layer(NamedTuple):
    """A frame, ready to be moved one way in time."""

    light: Rgba
    """With 1 as its fourth channel."""
    curves: Float32[np.ndarray, "height width 4"]
    weights: Plane
    bounds: Float32[np.ndarray, "blocks 10"]
    """From `block_bounds`."""


def block_bounds(curves: np.ndarray) -> Float32[np.ndarray, "blocks 10"]:
    """Each block's left and top, and the least and the most of its curves' four numbers."""
    height, width = curves.shape[:2]
    corners = np.dstack(np.meshgrid(np.arange(0, width, _BLOCK), np.arange(0, height, _BLOCK)))
    bounds = np.empty((corners[..., 0].size, 10), np.float32)
    bounds[:, :2] = corners.reshape(-1, 2)
    _bound(curves, bounds)
    return bounds


def half_exposure(
    own: Layer,
    other: Layer | None,
    end: float,
    gap: float,
    threads: int = 1,
    instants: int | None = None,
) -> Rgba:
    """The mean light from the frame's own time until `end`, which may lie before it.

    Args:
        other: The neighbour on that side, if there is one.
        gap: Its time.
        instants: Take exactly this many in every tile.
    """
    out = np.zeros_like(own.light)

    def band(top: int) -> None:
        sums = np.zeros((_ROW, _ROW, 4), np.float32)
        lists = np.empty((2, 2, len(own.bounds)), np.int32)
        _band(own, other or own, end, gap if other else 0.0, instants or 0, top, lists, sums, out)

    spread(band, range(0, len(out), _TILE), threads)
    return out


@kernel
def _bound(curves: np.ndarray, bounds: np.ndarray) -> None:
    for block in bounds:
        left, top = int(block[0]), int(block[1])
        for n in range(4):
            low = high = curves[top, left, n]
            for y in range(top, min(top + _BLOCK, curves.shape[0])):
                for x in range(left, min(left + _BLOCK, curves.shape[1])):
                    low, high = min(low, curves[y, x, n]), max(high, curves[y, x, n])
            block[2 + n], block[6 + n] = low, high


@kernel
def _band(
    own: Layer,
    other: Layer,
    end: float,
    gap: float,
    instants: int,
    top: int,
    lists: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """One row of tiles. A `gap` of 0 stands for no neighbour.

    `lists` has room for each layer's blocks that reach the band, and those that reach a tile.
    """
    layers, starts, sides = (own, other), (0.0, -gap), 2 if gap else 1
    for side in range(sides):
        count = 0
        for index, block in enumerate(layers[side].bounds):
            if _reaches(block, 1, top, starts[side], starts[side] + end):
                lists[side, 0, count] = index
                count += 1
        lists[side, 0, count:] = -1
    for left in range(0, out.shape[1], _TILE):
        mine, speed = _gather(own, left, 0.0, end, lists[0])
        theirs, their_speed = _gather(other, left, -gap, end - gap, lists[1]) if gap else (0, 0.0)
        count = instants or int(max(speed, their_speed) * abs(end) / STEP_PX) + 1
        for instant in range(count):
            time = end * (instant + 0.5) / count
            share = min(time / gap, 1.0) if gap else 0.0
            _splat(own, lists[0, 1, :mine], time, 1 - share, left, top, sums)
            _splat(other, lists[1, 1, :theirs], time - gap, share, left, top, sums)
            _resolve(own, np.float32(time), np.float32(1 / count), left, top, sums, out)


@inlined
def _reaches(block: np.ndarray, axis: int, edge: int, start: float, end: float) -> bool:
    """Whether, along one axis, a block can touch the tile at `edge` between two times."""
    low, high = np.inf, -np.inf
    least, most = min(start * start, end * end) * (start * end > 0), max(start * start, end * end)
    for time in start, end:
        for velocity in block[2 + axis], block[6 + axis]:
            low, high = min(low, time * velocity), max(high, time * velocity)
    low += min(least * block[4 + axis], most * block[4 + axis])
    high += max(least * block[8 + axis], most * block[8 + axis])
    return block[axis] + low < edge + _TILE and block[axis] + high + _BLOCK > edge


@inlined
def _gather(
    layer: Layer, left: int, start: float, end: float, lists: np.ndarray
) -> tuple[int, float]:
    """Lists those of the band's blocks that reach a tile. Returns how many, and their top speed."""
    count, speed, latest = 0, 0.0, max(abs(start), abs(end))
    for index in lists[0]:
        if index < 0:
            break
        block = layer.bounds[index]
        if _reaches(block, 0, left, start, end):
            lists[1, count] = index
            count += 1
            for n in 2, 3:
                bend = max(-block[n + 2], block[n + 6])
                speed = max(speed, max(-block[n], block[n + 4]) + 2 * latest * bend)
    return count, speed


@inlined
def _splat(
    layer: Layer,
    blocks: np.ndarray,
    time: float,
    share: float,
    left: int,
    top: int,
    sums: np.ndarray,
) -> None:
    (height, width), t, part = layer.weights.shape, np.float32(time), np.float32(share)
    for index in blocks:
        block = layer.bounds[index]
        if not (_reaches(block, 0, left, time, time) and _reaches(block, 1, top, time, time)):
            continue
        columns = range(int(block[0]), min(int(block[0]) + _BLOCK, width))
        is_still = largest(absolute(load(layer.bounds, 10 * index + 2, 8))) == 0
        for y in range(int(block[1]), min(int(block[1]) + _BLOCK, height)):
            weights = layer.weights[y]
            for x in columns:
                pixel = 4 * (y * width + x)
                light = load(layer.light, pixel, 4) * (weights[np.uintp(x)] * part)
                if is_still:  # Then the block lies in this tile.
                    _add(sums, 4 * ((y - top + 1) * _ROW + x - left + 1), light)
                else:
                    across, down = _move(layer.curves, pixel, t)
                    _spread(
                        light,
                        np.float32(x - left + 1) + across,
                        np.float32(y - top + 1) + down,
                        sums,
                    )


@inlined
def _move(curves: np.ndarray, pixel: int, t: np.float32) -> tuple[np.float32, np.float32]:
    move = (load(curves, pixel, 2) + load(curves, pixel + 2, 2) * t) * t
    return lane(move, 0), lane(move, 1)


@inlined
def _spread(light: Any, x: np.float32, y: np.float32, sums: np.ndarray) -> None:
    if 0 <= x < _ROW - 1 and 0 <= y < _ROW - 1:
        at, right = 4 * (int(y) * _ROW + int(x)), x - np.float32(int(x))
        lower = light * (y - np.float32(int(y)))
        upper = light - lower
        _add(sums, at, upper * (_ONE - right))
        _add(sums, at + 4, upper * right)
        _add(sums, at + 4 * _ROW, lower * (_ONE - right))
        _add(sums, at + 4 * _ROW + 4, lower * right)


@inlined
def _add(sums: np.ndarray, at: int, light: Any) -> None:
    store(sums, at, load(sums, at, 4) + light)


@inlined
def _resolve(
    own: Layer, t: np.float32, share: np.float32, left: int, top: int, sums: np.ndarray, out: Rgba
) -> None:
    """Adds one instant of a tile to `out`, and clears its sums."""
    height, width = own.weights.shape
    for y in range(top, min(top + _TILE, height)):
        for x in range(left, min(left + _TILE, width)):
            pixel = 4 * (y * width + x)
            across, down = _move(own.curves, pixel, t)
            u = min(max(int(np.float32(x) + _HALF - across), 0), width - 1)
            v = min(max(int(np.float32(y) + _HALF - down), 0), height - 1)
            light = load(sums, 4 * ((y - top + 1) * _ROW + x - left + 1), 4)
            light += load(own.light, 4 * (v * width + u), 4) * _FILL
            _add(out, pixel, light * (share / lane(light, 3)))
    for at in range(0, sums.size, 4):
        store(sums, at, splat(0, 4))
