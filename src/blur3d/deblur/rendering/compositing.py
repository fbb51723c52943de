"""Alpha compositing of footprints on the CPU, a tap at a time, and its backward pass.

A vector is a tile of 4×4 pixels. A canvas holds four for each tile: transmittance T, and RGB.
With g the loss's gradient in a pixel's colour, and R the part of the loss that lies behind splat
i, dL/dα_i = T_i (g · RGB_i) − R / (1 − α_i). Both passes go from front to back.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy import float32 as f32
from torch import Tensor

from blur3d.compiling import kernel
from blur3d.deblur.rendering.footprint import CENTRES, CUTOFF, DEPTH, Depth, Footprints, Layer, Taps
from blur3d.simd import bits, floor, inlined, load, maximum, ramp, splat, store, total, where
from blur3d.threads import spread

_TILE = 4
_PATH = CENTRES + 2
"""A conic is a footprint with Q = Σ⁻¹ / CUTOFF for its covariance Σ, and its half width and
height before its centres. Its moments are Σ dL/dα · √profile · (dx², dx·dy, dy²) in Q's place."""


def composite(
    footprints: Footprints, taps: Taps, fars: Sequence[Depth]
) -> tuple[Sequence[Layer], Tensor]:
    """Each view's layer, and the splats' visible areas."""
    sampled = range(taps.places.shape[1]) if taps.sampled is None else taps.sampled
    learns = torch.is_grad_enabled() and (footprints.requires_grad or taps.shares.requires_grad)
    kept = np.array(sampled if learns else (), int)
    areas, *layers = _Composite.apply(footprints, taps.shares, taps.places, fars, kept)
    return layers, areas


class _Composite(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, footprints: Tensor, shares: Tensor, places: Tensor, fars: Any, kept: np.ndarray
    ) -> tuple[Tensor, ...]:
        arrays = (each.detach().contiguous().numpy() for each in (footprints, places, shares))
        ctx.views = spread(lambda parts: _View(kept, *parts), zip(*arrays, fars, strict=True))
        ctx.mark_non_differentiable(
            areas := torch.from_numpy(np.array([v.areas for v in ctx.views]))
        )
        return areas, *(torch.from_numpy(view.layer) for view in ctx.views)

    @staticmethod
    def backward(ctx: Any, _: Tensor, *d_layers: Tensor) -> tuple[Tensor | None, ...]:
        footprints, shares = ctx.views[0].footprints, ctx.views[0].shares
        d_footprints, d_shares = (
            np.zeros((len(d_layers), *each.shape), f32) for each in (footprints, shares)
        )
        jobs = zip(ctx.views, d_layers, d_footprints, d_shares, strict=True)
        spread(lambda job: _View.backward(*job), jobs)
        return torch.from_numpy(d_footprints), torch.from_numpy(d_shares), None, None, None


class _View:
    """One view's forward pass, which keeps the canvases of the taps `kept` for the backward one."""

    def __init__(
        self, kept: np.ndarray, footprints: Any, places: Any, shares: Any, far: Depth
    ) -> None:
        self.footprints, self.shares, self._kept = footprints, shares, kept
        self._places = places * f32((footprints.shape[1] - CENTRES) // 2 - 1)
        self._order = np.argsort(footprints[:, DEPTH])
        self._conics = np.empty((len(footprints), footprints.shape[1] + 2), f32)
        _to_conics(footprints, self._order, self._conics)
        tiles = [-(-side // _TILE) for side in far.shape]
        self._far, self._canvases = _aligned(*tiles, 1, 16), _aligned(len(kept) + 2, *tiles, 4, 16)
        _tile(far.float().contiguous().numpy()[..., None], self._far)
        self.layer, areas = np.empty((*far.shape, 4), f32), np.zeros(len(footprints), f32)
        _forward(self._conics, self._places, shares, kept, self._far, self._canvases, areas)
        _untile(self._canvases[-1], self.layer)
        self.areas = np.empty_like(areas)
        self.areas[self._order] = areas

    def backward(self, d_layer: Tensor, d_footprints: np.ndarray, d_shares: np.ndarray) -> None:
        *canvases, work, d_canvas = self._canvases
        _tile(d_layer.contiguous().numpy(), d_canvas)
        moments, scale = np.zeros_like(self.footprints), len(self.shares) / len(canvases)
        for tap, canvas in zip(self._kept, canvases, strict=True):
            d_shares[tap] = scale * _start_backward(canvas, d_canvas, work)
            weight = f32(scale * self.shares[tap])
            _backward(self._conics, self._places[tap], weight, self._far, d_canvas, work, moments)
        _from_moments(self._conics, moments, self._order, d_footprints)


def _aligned(*shape: int) -> np.ndarray:
    """An empty array with each vector in one cache line."""
    return torch.empty(shape).numpy()


@kernel
def _tile(picture: Any, tiles: Any) -> None:
    """Past the picture's edge it writes 0, and a depth of 0 hides everything."""
    height, width, channels = picture.shape
    for y in range(_TILE * tiles.shape[0]):
        for x in range(_TILE * tiles.shape[1]):
            for channel in range(channels):
                value = picture[y, x, channel] if y < height and x < width else f32(0)
                tiles[y >> 2, x >> 2, channel, (y & 3) * _TILE + (x & 3)] = value


@kernel
def _untile(tiles: Any, layer: Any) -> None:
    for y in range(layer.shape[0]):
        for x in range(layer.shape[1]):
            for channel in range(4):
                layer[y, x, channel] = tiles[y >> 2, x >> 2, channel, (y & 3) * _TILE + (x & 3)]


@kernel
def _to_conics(footprints: Any, order: Any, conics: Any) -> None:
    for index in range(len(order)):
        row, out = footprints[order[index]], conics[index]
        xx, xy, yy = row[0], row[1], row[2]
        scale, shown = f32(1 / CUTOFF) / max(xx * yy - xy * xy, f32(1e-3)), row[3] > 0
        out[0], out[1], out[2] = yy * scale, -xy * scale, xx * scale
        for column in range(3, len(row)):
            out[column + 2 * (column >= CENTRES)] = row[column] if shown else 0
        out[CENTRES] = np.sqrt(f32(CUTOFF) * xx) if shown else -1e9
        out[CENTRES + 1] = np.sqrt(f32(CUTOFF) * yy) if shown else -1e9


@inlined
def _keys(conics: Any, place: Any) -> tuple[int, int, Any]:
    """The columns of the keys before and after a tap, and its share of the way between them."""
    keys = (conics.shape[1] - _PATH) // 2
    key = max(min(int(place), keys - 2), 0)
    return _PATH + 2 * key, _PATH + 2 * min(key + 1, keys - 1), place - f32(key)


@inlined
def _span(centre: Any, half: Any, tiles: int) -> tuple[int, int]:
    """The tiles along one axis that a footprint touches."""
    end = f32(_TILE * tiles)
    low = min(max(centre - half + f32(1), f32(0)), end)
    high = min(max(centre + half, f32(-1)), end - f32(1))
    return int(low * f32(1 / _TILE)), int(high * f32(1 / _TILE) + f32(1))


@inlined
def _lanes() -> tuple[Any, Any]:
    """The x and y of a tile's pixels."""
    y = floor(ramp(16) * f32(1 / _TILE))
    return ramp(16) - f32(_TILE) * y, y


@inlined
def _add(array: Any, at: int, value: Any) -> None:
    store(array, at, load(array, at, 16) + value)


@kernel
def _forward(
    conics: Any, places: Any, shares: Any, kept: Any, far: Any, canvases: Any, areas: Any
) -> None:
    """Draws each tap on the last canvas but one, and adds it to the last as RGBA."""
    work, result, slot = canvases[-2], canvases[-1], 0
    for at in range(0, work.size, 16):
        store(work, at, splat(f32(at & 63 == 0), 16))
        store(result, at, splat(0, 16))
    for tap in range(len(places)):
        _draw(conics, places[tap], shares[tap], far, work, areas)
        keep = slot < len(kept) and kept[slot] == tap
        for at in range(0, work.size, 64):
            clear = load(work, at, 16)
            if keep:
                store(canvases[slot], at, clear)
            if bits(clear < 1):
                _add(result, at + 48, shares[tap] * (f32(1) - clear))
                store(work, at, splat(1, 16))
                for colour in range(at + 16, at + 64, 16):
                    if keep:
                        store(canvases[slot], colour, load(work, colour, 16))
                    _add(result, colour - 16, shares[tap] * load(work, colour, 16))
                    store(work, colour, splat(0, 16))
        slot += keep


@inlined
def _draw(conics: Any, place: Any, share: Any, far: Any, canvas: Any, areas: Any) -> None:
    (xs, ys), (before, after, way) = _lanes(), _keys(conics, place)
    rows, columns = canvas.shape[:2]
    for index in range(len(conics)):
        row, area = conics[index], splat(0, 16)
        qa, qb, qc, opacity, depth = row[0], row[1], row[2], row[3], row[DEPTH]
        red, green, blue = row[4], row[5], row[6]
        u = row[before] + way * (row[after] - row[before])
        v = row[before + 1] + way * (row[after + 1] - row[before + 1])
        left, right = _span(u, row[CENTRES], columns)
        top, bottom = _span(v, row[CENTRES + 1], rows)
        for y in range(top, bottom):
            dx, dy = xs + (f32(_TILE * left) - u), ys + (f32(_TILE * y) - v)
            slant, rest = (qb + qb) * dy, f32(1) - qc * dy * dy
            for at in range(16 * (y * columns + left), 16 * (y * columns + right), 16):
                root = maximum(rest - dx * (qa * dx + slant), 0)
                root, clear = where(depth < load(far, at, 16), root, 0), load(canvas, 4 * at, 16)
                taken = opacity * root * root * clear
                store(canvas, 4 * at, maximum(clear - taken, 1e-12))  # Denormals are slow.
                _add(canvas, 4 * at + 16, red * taken)
                _add(canvas, 4 * at + 32, green * taken)
                _add(canvas, 4 * at + 48, blue * taken)
                area, dx = area + taken, dx + f32(_TILE)
        areas[index] += share * total(area)


@kernel
def _start_backward(canvas: Any, d_canvas: Any, work: Any) -> float:
    """Sets T to 1 and R to the tap's whole loss. Returns the gradient of the tap's share."""
    d_share = splat(0, 16)
    for at in range(0, canvas.size, 64):
        clear, d_alpha = load(canvas, at, 16), load(d_canvas, at + 48, 16)
        behind = splat(0, 16) - d_alpha * clear
        for colour in range(at, at + 48 if bits(clear < 1) else at, 16):
            behind += load(d_canvas, colour, 16) * load(canvas, colour + 16, 16)
        store(work, at // 2, splat(1, 16))
        store(work, at // 2 + 16, behind)
        d_share += behind + d_alpha
    return total(d_share)


@kernel
def _backward(
    conics: Any, place: Any, weight: Any, far: Any, d_canvas: Any, work: Any, moments: Any
) -> None:
    """Adds one tap's gradients, times `weight`, to `moments`."""
    (xs, ys), (before, after, way) = _lanes(), _keys(conics, place)
    rows, columns = d_canvas.shape[:2]
    for index in range(len(conics)):
        row, out = conics[index], moments[index]
        qa, qb, qc, opacity, depth = row[0], row[1], row[2], row[3], row[DEPTH]
        red, green, blue = row[4], row[5], row[6]
        u = row[before] + way * (row[after] - row[before])
        v = row[before + 1] + way * (row[after + 1] - row[before + 1])
        left, right = _span(u, row[CENTRES], columns)
        top, bottom = _span(v, row[CENTRES + 1], rows)
        d_red = d_green = d_blue = m = mx = my = mxx = mxy = myy = splat(0, 16)
        for y in range(top, bottom):
            dx, dy = xs + (f32(_TILE * left) - u), ys + (f32(_TILE * y) - v)
            slant, rest = (qb + qb) * dy, f32(1) - qc * dy * dy
            for at in range(16 * (y * columns + left), 16 * (y * columns + right), 16):
                root = maximum(rest - dx * (qa * dx + slant), 0)
                root, clear = where(depth < load(far, at, 16), root, 0), load(work, 2 * at, 16)
                g_red, g_green = load(d_canvas, 4 * at, 16), load(d_canvas, 4 * at + 16, 16)
                g_blue, alpha = load(d_canvas, 4 * at + 32, 16), opacity * root * root
                taken, own = alpha * clear, red * g_red + green * g_green + blue * g_blue
                behind = load(work, 2 * at + 16, 16) - taken * own
                store(work, 2 * at, maximum(clear - taken, 1e-12))
                store(work, 2 * at + 16, behind)
                d_red, d_green = d_red + taken * g_red, d_green + taken * g_green
                d_blue = d_blue + taken * g_blue
                pull = root * (clear * own - behind / (f32(1) - alpha))
                px, py = pull * dx, pull * dy
                m, mx, my = m + pull * root, mx + px, my + py
                mxx, mxy, myy, dx = mxx + px * dx, mxy + px * dy, myy + py * dy, dx + f32(_TILE)
        for column, value in enumerate((mxx, mxy, myy, m, d_red, d_green, d_blue)):
            out[column] += weight * total(value)
        x, y = weight * total(mx), weight * total(my)
        out[before - 2] += (f32(1) - way) * x
        out[before - 1] += (f32(1) - way) * y
        out[after - 2] += way * x
        out[after - 1] += way * y


@kernel
def _from_moments(conics: Any, moments: Any, order: Any, d_footprints: Any) -> None:
    """dL/dΣ = 2·opacity·CUTOFF·Q M Q, and a centre's gradient is 4·opacity·Q m."""
    for index in range(len(order)):
        row, own, out = conics[index], moments[index], d_footprints[order[index]]
        qa, qb, qc, grow = row[0], row[1], row[2], f32(2 * CUTOFF) * row[3]
        ax, ay = qa * own[0] + qb * own[1], qa * own[1] + qb * own[2]
        bx, by = qb * own[0] + qc * own[1], qb * own[1] + qc * own[2]
        out[0], out[2] = grow * (ax * qa + ay * qb), grow * (bx * qb + by * qc)
        out[1] = f32(2) * grow * (ax * qb + ay * qc)
        for column in range(3, DEPTH):
            out[column] = own[column]
        for column in range(CENTRES, len(out), 2):
            out[column] = f32(4) * row[3] * (qa * own[column] + qb * own[column + 1])
            out[column + 1] = f32(4) * row[3] * (qb * own[column] + qc * own[column + 1])
