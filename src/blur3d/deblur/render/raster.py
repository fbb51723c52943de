"""Footprints drawn front to back at each tap of an exposure, and the gradient's way back.

A vector is a tile of 4×4 pixels. `clear` holds, for each tap, how much of a pixel is still open,
times the tap's weight. `canvas` holds each tile's three colours and its static depth.
"""

from typing import Any

import numpy as np
from numpy import float32 as f32

from blur3d.compiling import kernel
from blur3d.deblur.render.projection import HEAD
from blur3d.simd import (
    bits,
    floor,
    inlined,
    load,
    maximum,
    ramp,
    splat,
    store,
    total,
    where,
)

TILE = 4
MOST_TAPS = 48
REACH2 = 6.0
"""A splat's profile is (1 − m² / 6)² at m deviations: a Gaussian's peak and mass, with an edge."""
_OPEN = f32(2.0**80)
"""Stands for 1 in `clear`, so that the way back can divide its way out of many opaque layers."""
_TALLY = f32(2)
"""Below 1, `clear` drops by this for each splat. The way back can undo that, but no underflow."""
_HIDDEN = 3e-3
_FAINTEST = 1e-3


@inlined
def _conic(row: Any) -> tuple[Any, Any, Any, Any, Any]:
    """The inverse covariance over REACH2, and half the footprint's width and height."""
    a, b, c = row[0], row[1], row[2]
    scale = f32(1 / REACH2) / max(a * c - b * b, f32(1e-3))
    return c * scale, -b * scale, a * scale, np.sqrt(f32(REACH2) * a), np.sqrt(f32(REACH2) * c)


@inlined
def _between(place: Any, keys: int) -> tuple[int, int, Any]:
    """The columns of the keys before and after a tap, and its share of the way."""
    key = max(min(int(place), keys - 2), 0)
    return HEAD + 2 * key, HEAD + 2 * min(key + 1, keys - 1), place - f32(key)


@inlined
def _tiles(centre: Any, half: Any, count: int) -> tuple[int, int]:
    end = f32(TILE * count)
    low, high = min(max(centre - half + f32(1), f32(0)), end), min(centre + half, end - f32(1))
    return int(low) // TILE, int(max(high, f32(-1)) + f32(TILE)) // TILE


@inlined
def _within() -> tuple[Any, Any]:
    y = floor(ramp(16) * f32(1 / TILE))
    return ramp(16) - f32(TILE) * y, y


@kernel
def draw(
    footprints: Any, order: Any, places: Any, shares: Any, far: Any, work: Any, layer: Any
) -> None:
    """Fills `layer` with premultiplied RGBA, and `work` with what `draw_back` needs.

    `places` count keys. A tap at which a small splat is hidden is skipped. `seen` is each
    splat's visible area in pixels.
    """
    clear, canvas, drawn, seen = work
    rows, columns, keys = clear.shape[1], clear.shape[2], (footprints.shape[1] - HEAD) // 2
    _wipe(far, shares, clear, canvas)
    xs, ys = _within()
    for index in order:
        row = footprints[index]
        opacity, depth, area, taps = row[3], row[7], splat(0, 16), 0
        red, green, blue = row[4], row[5], row[6]
        qa, qb, qc, half_x, half_y = _conic(row)
        for tap in range(len(places) if opacity > _FAINTEST else 0):
            before, after, share = _between(places[tap], keys)
            u = row[before] + share * (row[after] - row[before])
            v = row[before + 1] + share * (row[after + 1] - row[before + 1])
            (left, right), (top, bottom) = _tiles(u, half_x, columns), _tiles(v, half_y, rows)
            if left >= right or top >= bottom:
                continue
            base, least = tap * rows * columns, _OPEN * f32(_HIDDEN) * shares[tap]
            if _hidden(clear, base, left, right, top, bottom, least):
                continue
            taps |= 1 << tap
            for y in range(top, bottom):
                dy = ys + (f32(TILE * y) - v)
                slant, rest = (qb + qb) * dy, f32(1) - qc * dy * dy
                for x in range(left, right):
                    dx, tile = xs + (f32(TILE * x) - u), y * columns + x
                    root = maximum(rest - dx * (qa * dx + slant), 0)
                    root = where(depth < load(canvas, 64 * tile + 48, 16), root, 0)
                    was = load(clear, 16 * (base + tile), 16)
                    taken = where(was < 1, _TALLY, opacity * root * root * was)
                    store(clear, 16 * (base + tile), was - taken)
                    store(canvas, 64 * tile, load(canvas, 64 * tile, 16) + red * taken)
                    store(canvas, 64 * tile + 16, load(canvas, 64 * tile + 16, 16) + green * taken)
                    store(canvas, 64 * tile + 32, load(canvas, 64 * tile + 32, 16) + blue * taken)
                    area += taken
        drawn[index], seen[index] = taps, total(area) / _OPEN
    _develop(shares, clear, canvas, layer)


@inlined
def _hidden(clear: Any, base: int, left: int, right: int, top: int, bottom: int, least: Any) -> Any:
    """Judged by the corners' tiles, so only for a footprint that has few others."""
    first, last = (base + top * clear.shape[2], base + (bottom - 1) * clear.shape[2])
    above = maximum(load(clear, 16 * (first + left), 16), load(clear, 16 * (first + right - 1), 16))
    below = maximum(load(clear, 16 * (last + left), 16), load(clear, 16 * (last + right - 1), 16))
    return (bits(maximum(above, below) > least) == 0) & (right - left + bottom - top <= 6)


@inlined
def _wipe(far: Any, shares: Any, clear: Any, canvas: Any) -> None:
    tiles = clear.shape[1] * clear.shape[2]
    for tap in range(len(shares)):
        for tile in range(tiles):
            store(clear, 16 * (tap * tiles + tile), splat(_OPEN * shares[tap], 16))
    for tile in range(tiles):
        y, x = divmod(tile, clear.shape[2])
        for channel in range(3):
            store(canvas, 64 * tile + 16 * channel, splat(0, 16))
        for line in range(TILE):
            at = (TILE * y + line) * far.shape[1] + TILE * x
            store(canvas, 64 * tile + 48 + TILE * line, load(far, at, 4))


@inlined
def _develop(shares: Any, clear: Any, canvas: Any, layer: Any) -> None:
    tiles, unit = clear.shape[1] * clear.shape[2], f32(1) / _OPEN
    for tile in range(tiles):
        (y, x), taken = divmod(tile, clear.shape[2]), splat(0, 16)
        for tap in range(len(shares)):
            taken += _OPEN * shares[tap] - load(clear, 16 * (tap * tiles + tile), 16)
        for place in range(16):
            for channel in range(3):
                value = canvas[y, x, channel, place] * unit
                layer[TILE * y + place // TILE, TILE * x + place % TILE, channel] = value
        store(canvas, 64 * tile + 32, taken * unit)
        for place in range(16):
            layer[TILE * y + place // TILE, TILE * x + place % TILE, 3] = canvas[y, x, 2, place]


@kernel
def draw_back(
    footprints: Any, order: Any, places: Any, work: Any, d_layer: Any, behind: Any, slopes: Any
) -> None:
    """Adds the footprints' gradients to `slopes`, and uses `work` up.

    `behind` carries, for each tap and pixel, the loss's slope along the colour that lies behind
    the current splat. Its sum over a tap ends as the gradient of that tap's share.
    """
    clear, canvas, drawn, _ = work
    rows, columns, keys = clear.shape[1], clear.shape[2], (footprints.shape[1] - HEAD) // 2
    _prime(d_layer, canvas, behind)
    xs, ys = _within()
    for index in order[::-1]:
        if not drawn[index]:
            continue
        row, out = footprints[index], slopes[index]
        opacity, depth, red, green, blue = row[3], row[7], row[4], row[5], row[6]
        qa, qb, qc, half_x, half_y = _conic(row)
        d_red = d_green = d_blue = d_opacity = d_a = d_b = d_c = splat(0, 16)
        pull = f32(4) * opacity / _OPEN
        for tap in range(len(places)):
            if not drawn[index] >> tap & 1:
                continue
            before, after, share = _between(places[tap], keys)
            u = row[before] + share * (row[after] - row[before])
            v = row[before + 1] + share * (row[after + 1] - row[before + 1])
            (left, right), (top, bottom) = _tiles(u, half_x, columns), _tiles(v, half_y, rows)
            d_u = d_v = splat(0, 16)
            for y in range(top, bottom):
                dy = ys + (f32(TILE * y) - v)
                slant, rest = (qb + qb) * dy, f32(1) - qc * dy * dy
                for x in range(left, right):
                    dx, tile = xs + (f32(TILE * x) - u), y * columns + x
                    root = maximum(rest - dx * (qa * dx + slant), 0)
                    root = where(depth < load(canvas, 64 * tile + 48, 16), root, 0)
                    alpha, at = opacity * root * root, 16 * (tap * rows * columns + tile)
                    now, beyond = load(clear, at, 16), load(behind, at, 16)
                    was = where(now < 0, now + _TALLY, now / (f32(1) - alpha))
                    g_red, g_green = load(canvas, 64 * tile, 16), load(canvas, 64 * tile + 16, 16)
                    g_blue, taken = load(canvas, 64 * tile + 32, 16), alpha * was
                    change = red * g_red + green * g_green + blue * g_blue - beyond
                    store(clear, at, was)
                    store(behind, at, beyond + alpha * change)
                    d_red, d_green = d_red + taken * g_red, d_green + taken * g_green
                    d_blue, d_root = d_blue + taken * g_blue, change * was * root
                    ex, ey = qa * dx + qb * dy, qb * dx + qc * dy
                    along_x, along_y = d_root * ex, d_root * ey
                    d_opacity, d_u, d_v = d_opacity + d_root * root, d_u + along_x, d_v + along_y
                    d_a, d_b, d_c = d_a + along_x * ex, d_b + along_x * ey, d_c + along_y * ey
            for axis, moved in enumerate((total(d_u) * pull, total(d_v) * pull)):
                out[before + axis] += (f32(1) - share) * moved
                out[after + axis] += share * moved
        grow = f32(REACH2 / 2) * pull
        out[0], out[1], out[2] = total(d_a) * grow, total(d_b) * (grow + grow), total(d_c) * grow
        out[3], out[4] = total(d_opacity) / _OPEN, total(d_red) / _OPEN
        out[5], out[6] = total(d_green) / _OPEN, total(d_blue) / _OPEN


@inlined
def _prime(d_layer: Any, canvas: Any, behind: Any) -> None:
    tiles = behind.shape[1] * behind.shape[2]
    for tile in range(tiles):
        y, x = divmod(tile, behind.shape[2])
        for place in range(16):
            pixel = d_layer[TILE * y + place // TILE, TILE * x + place % TILE]
            for channel in range(3):
                canvas[y, x, channel, place] = pixel[channel]
            behind[0, y, x, place] = -pixel[3]
    for tap in range(1, len(behind)):
        for tile in range(tiles):
            store(behind, 16 * (tap * tiles + tile), load(behind, 16 * tile, 16))
