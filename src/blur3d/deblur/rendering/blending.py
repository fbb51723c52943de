"""The kernels that blend sorted conics onto a canvas, a tap at a time, and their backward pass.

A vector is a block of 4×2 pixels that starts at any column. So a canvas interleaves each pair of
rows, and has for each pair a plane of transmittance T, and then one for each channel.

With g the loss's gradient in a pixel's colour, and R the part of the loss that lies behind splat
i, dL/dα_i = T_i (g · RGB_i) − R / (1 − α_i). Both passes go from front to back.
"""

from typing import Any

import numpy as np
from numpy import float32 as f32

from blur3d.compiling import kernel
from blur3d.deblur.rendering.footprint import CENTRES, DEPTH
from blur3d.simd import (
    bits,
    floor,
    inlined,
    lane,
    load,
    maximum,
    minimum,
    pack,
    ramp,
    shuffle,
    splat,
    store,
    total,
    where,
)

_LEAST_CLEAR = 1e-12
"""Of T, since denormal floats are slow."""
_evens, _odds = (shuffle(*(i + odd for i in (0, 2, 8, 10, 4, 6, 12, 14))) for odd in (0, 1))
_low, _high = shuffle(0, 1, 2, 3), shuffle(4, 5, 6, 7)


def to_canvas(picture: np.ndarray) -> np.ndarray:
    """With 0 past its edges, and room there for a whole block."""
    height, width, channels = picture.shape
    canvas = np.zeros(((height + 1) // 2, channels, 8 * (-(-width // 4) + 1)), f32)
    _interleave(np.ascontiguousarray(picture), canvas)
    return canvas


@kernel
def _interleave(picture: Any, canvas: Any) -> None:
    for y in range(picture.shape[0]):
        for channel in range(picture.shape[2]):
            row = canvas[y >> 1, channel, y & 1 :]
            for x in range(picture.shape[1]):
                row[2 * x] = picture[y, x, channel]


@kernel
def from_canvas(canvas: Any, layer: Any) -> None:
    """The first plane holds alpha, which a layer has after its RGB."""
    for y in range(layer.shape[0]):
        for channel in range(layer.shape[2]):
            row = canvas[y >> 1, (channel + 1) % 4 if channel < 4 else channel, y & 1 :]
            for x in range(layer.shape[1]):
                layer[y, x, channel] = row[2 * x]


@inlined
def _place(conics: Any, place: Any, far: Any, boxes: Any) -> tuple[int, int, Any]:
    """Finds the blocks that each conic touches at a tap, and the first one's offset from it.

    Returns the columns of the keys before and after the tap, and its share of the way between.
    """
    keys = (conics.shape[1] - CENTRES) // 2 - 1
    key = max(min(int(place), keys - 2), 0)
    before, after, way = CENTRES + 2 * key, CENTRES + 2 * min(key + 1, keys - 1), place - f32(key)
    width, pairs = f32(far.shape[2] // 2 - 4), f32(len(far))
    size, limit = pack(f32(1), f32(2), f32(1), f32(2)), pack(width, pairs, width, pairs)
    signs, past = pack(f32(-1), f32(-1), f32(1), f32(1)), pack(f32(1), f32(1), f32(1), f32(2))
    for index in range(len(conics)):
        row = conics[index]
        centre = _twice(row, before) + way * (_twice(row, after) - _twice(row, before))
        box = floor((centre + signs * _twice(row, len(row) - 2) + past) * (f32(1) / size))
        box = minimum(maximum(box, 0), limit)
        store(boxes, 8 * index, box)
        store(boxes, 8 * index + 4, box * size - centre)
    return before, after, way


@inlined
def _twice(row: Any, column: int) -> Any:
    return _low(load(row, column, 2), load(row, column, 2))


@inlined
def _blocks(box: Any) -> tuple[Any, ...]:
    """A conic's span in a canvas, and the offsets of its first block's pixels from its centre."""
    x = floor(ramp(8) * f32(0.5))
    dx, dy = x + box[4], ramp(8) - (x + x) + box[5]
    return 2 * int(box[0]), 2 * int(box[2]), int(box[1]), int(box[3]), dx, dy


@inlined
def _add(array: Any, at: int, value: Any) -> None:
    store(array, at, load(array, at, 8) + value)


@kernel
def forward(
    conics: Any,
    boxes: Any,
    places: Any,
    shares: Any,
    kept: Any,
    far: Any,
    canvases: Any,
    areas: Any,
) -> None:
    """Draws each tap on the last canvas but one, and adds it to the last, with alpha for T."""
    work, result, slot = canvases[-2], canvases[-1], 0
    _, planes, plane = work.shape
    for row in range(planes * len(work)):
        for at in range(row * plane, (row + 1) * plane, 8):
            store(work, at, splat(f32(row % planes == 0), 8))
            store(result, at, splat(0, 8))
    for tap in range(len(places)):
        _place(conics, places[tap], far, boxes)
        if planes > 4:
            _draw(conics, boxes, shares[tap], far, work, areas, 5)
        else:
            _draw(conics, boxes, shares[tap], far, work, areas, 4)
        keep = slot < len(kept) and kept[slot] == tap
        for start in range(0, work.size, planes * plane):
            for at in range(start, start + plane, 8):
                clear = load(work, at, 8)
                if keep:
                    store(canvases[slot], at, clear)
                if bits(clear < 1):
                    _add(result, at, shares[tap] * (f32(1) - clear))
                    store(work, at, splat(1, 8))
                    for channel in range(1, planes):
                        own = at + channel * plane
                        if keep:
                            store(canvases[slot], own, load(work, own, 8))
                        _add(result, own, shares[tap] * load(work, own, 8))
                        store(work, own, splat(0, 8))
        slot += keep


@inlined
def _draw(
    conics: Any, boxes: Any, share: Any, far: Any, canvas: Any, areas: Any, planes: int
) -> None:
    """A fifth plane takes the disparity."""
    plane = far.shape[2]
    for index in range(len(conics)):
        row, area = conics[index], splat(0, 8)
        qa, qb, qc, opacity, depth = row[0], row[1], row[2], row[3], row[DEPTH]
        red, green, blue = row[4], row[5], row[6]
        x, right, top, bottom, dx, first_dy = _blocks(boxes[index])
        while x < right:
            slant, rest, dy = (qb + qb) * dx, f32(1) - qa * dx * dx, first_dy
            for y in range(top, bottom):
                at, root = planes * y * plane + x, maximum(rest - dy * (qc * dy + slant), 0)
                root = where(depth < load(far, y * plane + x, 8), root, 0)
                clear = load(canvas, at, 8)
                taken = opacity * clear * (root * root)
                store(canvas, at, maximum(clear - taken, _LEAST_CLEAR))
                _add(canvas, at + plane, red * taken)
                _add(canvas, at + 2 * plane, green * taken)
                _add(canvas, at + 3 * plane, blue * taken)
                if planes > 4:
                    _add(canvas, at + 4 * plane, f32(1) / depth * taken)
                area, dy = area + taken, dy + f32(2)
            x, dx = x + 8, dx + f32(4)
        areas[index] += share * total(area)


@kernel
def start_backward(canvas: Any, d_canvas: Any, work: Any) -> float:
    """Sets T to 1 and R to the tap's whole loss. Returns the gradient of the tap's share."""
    d_share, plane = splat(0, 8), canvas.shape[2]
    for start in range(0, canvas.size, 4 * plane):
        for at in range(start, start + plane, 8):
            clear, d_alpha = load(canvas, at, 8), load(d_canvas, at + 3 * plane, 8)
            behind = splat(0, 8) - d_alpha * clear
            if bits(clear < 1):
                for channel in range(3):
                    colour = at + channel * plane
                    behind += load(d_canvas, colour, 8) * load(canvas, colour + plane, 8)
            store(work, at, splat(1, 8))
            store(work, at + plane, behind)
            d_share += behind + d_alpha
    return total(d_share)


@inlined
def _totals(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Four vectors' sums, in one."""
    ab, cd = _evens(a, b) + _odds(a, b), _evens(c, d) + _odds(c, d)
    halves = _evens(ab, cd) + _odds(ab, cd)
    return _low(halves, halves) + _high(halves, halves)


@kernel
def backward(
    conics: Any,
    boxes: Any,
    place: Any,
    weight: Any,
    far: Any,
    d_canvas: Any,
    work: Any,
    moments: Any,
) -> None:
    """Adds one tap's gradients, times `weight`, to `moments`."""
    (before, after, way), plane = _place(conics, place, far, boxes), far.shape[2]
    for index in range(len(conics)):
        row, out = conics[index], moments[index]
        qa, qb, qc, opacity, depth = row[0], row[1], row[2], row[3], row[DEPTH]
        red, green, blue = row[4], row[5], row[6]
        x, right, top, bottom, dx, first_dy = _blocks(boxes[index])
        d_red = d_green = d_blue = m = mx = my = mxx = mxy = myy = splat(0, 8)
        while x < right:
            slant, rest, dy = (qb + qb) * dx, f32(1) - qa * dx * dx, first_dy
            p = py = splat(0, 8)
            for y in range(top, bottom):
                at, root = 4 * y * plane + x, maximum(rest - dy * (qc * dy + slant), 0)
                root, clear = where(depth < load(far, y * plane + x, 8), root, 0), load(work, at, 8)
                g_red, g_green = load(d_canvas, at, 8), load(d_canvas, at + plane, 8)
                g_blue, alpha = load(d_canvas, at + 2 * plane, 8), opacity * root * root
                taken, own = alpha * clear, red * g_red + green * g_green + blue * g_blue
                behind = load(work, at + plane, 8) - taken * own
                store(work, at, maximum(clear - taken, _LEAST_CLEAR))
                store(work, at + plane, behind)
                d_red, d_green = d_red + taken * g_red, d_green + taken * g_green
                d_blue = d_blue + taken * g_blue
                pull = root * (clear * own - behind / (f32(1) - alpha))
                m, p, py, myy = m + pull * root, p + pull, py + pull * dy, myy + pull * dy * dy
                dy = dy + f32(2)
            mx, my, mxx, mxy = mx + p * dx, my + py, mxx + p * dx * dx, mxy + py * dx
            x, dx = x + 8, dx + f32(4)
        store(out, 0, load(out, 0, 4) + weight * _totals(mxx, mxy, myy, m))
        sums = weight * _totals(d_red, d_green, d_blue, mx)
        store(out, 4, load(out, 4, 4) + sums)
        du, dv = lane(sums, 3), weight * total(my)
        out[before] += (f32(1) - way) * du
        out[before + 1] += (f32(1) - way) * dv
        out[after] += way * du
        out[after + 1] += way * dv
