"""Alpha compositing of footprints in Triton: one launch forwards, and one backwards.

A program is one tile of one tap of one view. It goes through the sorted splats in chunks, and
lists those of a chunk that touch its tile in a buffer of its own. So no size depends on the data,
and the host never waits for the card. `blending` has the equations.
"""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from blur3d.deblur.rendering import twin
from blur3d.deblur.rendering.footprint import (
    COVARIANCE,
    CUTOFF,
    DEPTH,
    OPACITY,
    Depth,
    Footprints,
    Layer,
    Taps,
)

_SIZES = {"TILE": 16, "CHUNK": 512, "BLOCK": 8}
"""A tile's side in pixels; the splats that are searched at once, and that are blended at once."""


def composite(
    footprints: Footprints, taps: Taps, fars: Sequence[Depth]
) -> tuple[Sequence[Layer], Tensor]:
    """Each view's layer, and the splats' visible areas. Gradients flow through all taps."""
    order = footprints[..., DEPTH].argsort(dim=1)
    rows = footprints.take_along_dim(order[..., None], dim=1)
    covariances = rows[..., COVARIANCE]
    halves = (CUTOFF * covariances[..., ::2]).detach().sqrt()
    conics = torch.cat([twin.conics(covariances), rows[..., OPACITY : DEPTH + 1], halves], dim=-1)
    height, width = (max(far.shape[axis] for far in fars) for axis in (0, 1))
    far = torch.stack([pad(f, (0, width - f.shape[1], 0, height - f.shape[0])) for f in fars])
    pictures, areas = _CompositeOnCard.apply(conics, twin.centres(rows, taps.places), far)
    layers = (pictures * taps.shares[..., None, None, None]).sum(dim=1)
    areas = (areas * taps.shares.detach()[..., None]).sum(dim=1)
    cut = [layer[: f.shape[0], : f.shape[1]] for layer, f in zip(layers, fars, strict=True)]
    return cut, torch.empty_like(areas).scatter_(1, order, areas)


class _CompositeOnCard(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, conics: Tensor, centres: Tensor, far: Tensor) -> tuple[Tensor, Tensor]:
        inputs = conics.contiguous(), centres.contiguous(), far
        pictures = conics.new_empty(*centres.shape[:2], *far.shape[1:], 4)
        areas = conics.new_zeros(centres.shape[:3])
        _launch(*inputs, pictures, pictures, areas, areas, backward=False)
        ctx.save_for_backward(*inputs, pictures)
        ctx.mark_non_differentiable(areas)
        return pictures, areas

    @staticmethod
    def backward(ctx: Any, d_pictures: Tensor, _: Tensor) -> tuple[Tensor, Tensor, None]:
        d_conics, d_centres = map(torch.zeros_like, ctx.saved_tensors[:2])
        _launch(*ctx.saved_tensors, d_pictures.contiguous(), d_conics, d_centres, backward=True)
        return d_conics, d_centres, None


def _launch(conics: Tensor, centres: Tensor, far: Tensor, *rest: Tensor, backward: bool) -> None:
    (views, taps, count, _), (height, width) = centres.shape, far.shape[1:]
    grid = triton.cdiv(width, _SIZES["TILE"]), triton.cdiv(height, _SIZES["TILE"]), views * taps
    lists = torch.empty(*grid, _SIZES["CHUNK"], dtype=torch.int32, device=far.device)
    with torch.cuda.device_of(far):
        _blend[grid](
            conics, centres, far, *rest, lists, count, taps, height, width, backward, **_SIZES
        )


@triton.jit(do_not_specialize=["count", "taps", "height", "width"])
def _blend(  # type: ignore[no-untyped-def]
    conics,
    centres,
    far,
    pictures,
    d_pictures,
    out,
    d_centres,
    lists,
    count,
    taps,
    height,
    width,
    BACKWARD: tl.constexpr,
    TILE: tl.constexpr,
    CHUNK: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Forwards it writes `pictures`, and areas to `out`. Backwards, `out` takes d_conics."""
    left, top = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    image = tl.program_id(2).to(tl.int64)
    view, lane = image // taps, tl.arange(0, TILE * TILE)
    lists += (
        (image * tl.num_programs(1) + top // TILE) * tl.num_programs(0) + left // TILE
    ) * CHUNK
    x, y = left + lane % TILE, top + lane // TILE
    inside, at = (x < width) & (y < height), 4 * ((image * height + y) * width + x)
    limit = tl.load(far + (view * height + y) * width + x, inside, 0.0)
    red, green, blue = (
        tl.zeros([TILE * TILE], tl.float32),
        tl.zeros([TILE * TILE], tl.float32),
        tl.zeros([TILE * TILE], tl.float32),
    )
    clear, behind = red + 1, red
    if BACKWARD:  # The colours then hold their gradients.
        red = tl.load(d_pictures + at, inside, 0.0)
        green = tl.load(d_pictures + at + 1, inside, 0.0)
        blue = tl.load(d_pictures + at + 2, inside, 0.0)
        behind = red * tl.load(pictures + at, inside, 0.0)
        behind += green * tl.load(pictures + at + 1, inside, 0.0)
        behind += blue * tl.load(pictures + at + 2, inside, 0.0)
        d_alpha = tl.load(d_pictures + at + 3, inside, 0.0)
        behind += d_alpha * (tl.load(pictures + at + 3, inside, 0.0) - 1)
    start = 0
    while start < count:
        ids = start + tl.arange(0, CHUNK)
        real, rows, uvs = ids < count, conics + 10 * (view * count + ids), 2 * (image * count + ids)
        middle = (TILE - 1) / 2
        off_x = tl.abs(tl.load(centres + uvs, real, 0.0) - left - middle) - middle
        off_y = tl.abs(tl.load(centres + uvs + 1, real, 0.0) - top - middle) - middle
        hit = (off_x < tl.load(rows + 8, real, 0.0)) & (off_y < tl.load(rows + 9, real, 0.0))
        hit &= tl.load(rows + 3, real, 0.0) > 0
        tl.store(lists + tl.cumsum(hit.to(tl.int32), 0) - 1, ids, hit)
        tl.debug_barrier()
        hits, done = tl.sum(hit.to(tl.int32)), 0
        while done < hits:
            some = done + tl.arange(0, BLOCK) < hits
            own = tl.load(lists + done + tl.arange(0, BLOCK), some, 0)
            row, uv = 10 * (view * count + own), 2 * (image * count + own)
            dx, dy = x[None] - _column(centres + uv), y[None] - _column(centres + uv + 1)
            ex = _column(conics + row) * dx + _column(conics + row + 1) * dy
            ey = _column(conics + row + 1) * dx + _column(conics + row + 2) * dy
            shown = some[:, None] & (_column(conics + row + 7) < limit[None])
            root = tl.where(shown, tl.maximum(1 - ex * dx - ey * dy, 0), 0)
            opacity = _column(conics + row + 3)
            alpha = opacity * root * root
            after = clear[None] * tl.cumprod(1 - alpha, 0)
            before = after / (1 - alpha)
            taken, clear = alpha * before, tl.min(after, 0)
            r, g = _column(conics + row + 4), _column(conics + row + 5)
            b = _column(conics + row + 6)
            if BACKWARD:
                along = r * red[None] + g * green[None] + b * blue[None]
                rest = behind[None] - tl.cumsum(taken * along, 0)
                behind -= tl.sum(taken * along, 0)
                pull = root * (before * along - rest / (1 - alpha))
                d_root = 2 * opacity * pull
                _add(out + row, -d_root * dx * dx, some)
                _add(out + row + 1, -2 * d_root * dx * dy, some)
                _add(out + row + 2, -d_root * dy * dy, some)
                _add(out + row + 3, pull * root, some)
                _add(out + row + 4, taken * red[None], some)
                _add(out + row + 5, taken * green[None], some)
                _add(out + row + 6, taken * blue[None], some)
                _add(d_centres + uv, 2 * d_root * ex, some)
                _add(d_centres + uv + 1, 2 * d_root * ey, some)
            else:
                red += tl.sum(taken * r, 0)
                green += tl.sum(taken * g, 0)
                blue += tl.sum(taken * b, 0)
                _add(out + image * count + own, taken, some)
            done += BLOCK
        tl.debug_barrier()
        start += CHUNK
    if not BACKWARD:
        tl.store(pictures + at, red, inside)
        tl.store(pictures + at + 1, green, inside)
        tl.store(pictures + at + 2, blue, inside)
        tl.store(pictures + at + 3, 1 - clear, inside)


@triton.jit
def _column(pointers):  # type: ignore[no-untyped-def]
    return tl.load(pointers)[:, None]


@triton.jit
def _add(pointers, values, mask):  # type: ignore[no-untyped-def]
    """Adds each splat's sum over the tile's pixels."""
    tl.atomic_add(pointers, tl.sum(values, 1), mask, sem="relaxed")
