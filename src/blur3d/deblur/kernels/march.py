"""Volume rendering as a PyTorch operation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from blur3d.deblur.kernels import backend, kernels, twin
from blur3d.deblur.kernels.backend import arrays, shares
from blur3d.deblur.kernels.grid import Grid
from blur3d.threads import spread

_NO_SINK = np.empty((0, 4), np.float32), np.empty(0, bool), np.empty(0, bool)
_TWIN_RAYS = 1 << 14
"""The twin holds every sample of its rays at once, so it takes this many at a time."""


class Rays(NamedTuple):
    """Rays in a grid's cells, as `kernels` describes them."""

    knots: Float[Tensor, "*batch knot 3"]
    ratios: Float[Tensor, "*batch knot 2"]
    stride: int


class Sink(NamedTuple):
    """Where a backward pass leaves the gradient of a grid's values, which autograd never holds.

    Each lane (a thread's share of a batch) has a gradient of its own, so sums have a fixed order.
    """

    gradient: Float[Tensor, "lane row 4"]
    touched: Bool[Tensor, " row"]
    seen: Bool[Tensor, " row"]


@dataclass(frozen=True)
class Layer:
    """What rays met: the six sums of `kernels`, all of which are multiplied by opacity."""

    sums: Float[Tensor, "*batch 6"]

    @property
    def opacity(self) -> Float[Tensor, "*batch"]:
        return self.sums[..., 0]

    @property
    def light(self) -> Float[Tensor, "*batch 3"]:
        return self.sums[..., 1:4]

    @property
    def disparity(self) -> Float[Tensor, "*batch"]:
        """1 / depth; 0 where nothing was met."""
        return self.sums[..., 4] / self.opacity.clamp(min=1e-6)

    @property
    def distortion(self) -> Float[Tensor, "*batch"]:
        return self.sums[..., 5]

    def over(self, behind: Float[Tensor, "*#batch 3"]) -> Float[Tensor, "*batch 3"]:
        return self.light + (1 - self.sums[..., :1]) * behind


def stacked(layers: Sequence[Layer]) -> Layer:
    """Layers of the same rays as one: each is dimmed by those that lie nearer."""
    if len(layers) == 1:
        return layers[0]
    ranks = [layer.disparity.detach() for layer in layers]
    dimmed = []
    for index, layer in enumerate(layers):
        clear = torch.ones_like(ranks[0])
        for other, rank in enumerate(ranks):
            if other != index:
                nearer = rank >= ranks[index] if other < index else rank > ranks[index]
                clear = clear * (1 - layers[other].opacity * nearer)
        dimmed.append(layer.sums * clear[..., None])
    return Layer(sum(dimmed[1:], dimmed[0]))


def march(
    grid: Grid, rays: Rays, sink: Sink | None = None, rng: np.random.Generator | None = None
) -> Layer:
    """Renders rays. `rng` jitters their samples, and `sink` receives the grid's gradient."""
    *batch, count, _ = rays.knots.shape
    knots, ratios = rays.knots.reshape(-1, count, 3), rays.ratios.reshape(-1, count, 2)
    if rng is None:
        jitter = knots.new_full((len(knots),), 0.5)
    else:
        jitter = torch.from_numpy(rng.random(len(knots), np.float32)).to(knots.device)
    trigger = torch.zeros((), requires_grad=sink is not None)
    sums = _March.apply(knots, trigger, grid, ratios, jitter, rays.stride, sink)
    return Layer(sums.reshape(*batch, 6))


class _March(torch.autograd.Function):
    """`trigger` stands for the grid's values, so that autograd calls `backward` for them."""

    @staticmethod
    def forward(ctx: Any, knots: Tensor, trigger: Tensor, *rest: Any) -> Tensor:
        grid, ratios, jitter, stride, ctx.sink = rest
        ctx.grid, ctx.rays, ctx.stride = grid, (knots.detach(), ratios, jitter), stride
        if backend.compiled(knots):
            sums = knots.new_empty(len(knots), 6)
            field, (*rays, out) = arrays(*grid.tables, grid.values), arrays(*ctx.rays, sums)
            spread(
                lambda part: kernels.forward(field, (*(a[part] for a in rays), stride), out[part]),
                shares(len(knots), backend.lanes()),
            )
        else:
            parts = zip(*(tensor.split(_TWIN_RAYS) for tensor in ctx.rays), strict=True)
            plain = partial(twin.march, grid.tables, grid.values, stride=stride)
            sums = torch.cat([plain(*part)[0] for part in parts])
        ctx.save_for_backward(sums)
        return sums

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        run = _compiled_backward if backend.compiled(gradients[0]) else _plain_backward
        d_knots = run(ctx, gradients[0])
        return d_knots if ctx.needs_input_grad[0] else None, *[None] * 6


def _compiled_backward(ctx: Any, d_sums: Tensor) -> Tensor:
    knots = ctx.rays[0]
    d_knots = knots.new_zeros(len(knots) if ctx.needs_input_grad[0] else 0, *knots.shape[1:])
    field, rays = arrays(*ctx.grid.tables, ctx.grid.values), arrays(*ctx.rays)
    sums, upstream, out = arrays(*ctx.saved_tensors, d_sums, d_knots)
    sinks = [_NO_SINK] * backend.lanes()
    if ctx.sink:
        sinks = [arrays(lane, ctx.sink.touched, ctx.sink.seen) for lane in ctx.sink.gradient]

    def lane(job: tuple[slice, Any]) -> None:
        part, sink = job
        mine = (*(array[part] for array in rays), ctx.stride)
        kernels.backward(field, mine, sums[part], upstream[part], sink, out[part])

    spread(lane, zip(shares(len(knots), len(sinks)), sinks, strict=True))
    return d_knots


def _plain_backward(ctx: Any, d_sums: Tensor) -> Tensor:
    tables, values, d_knots = ctx.grid.tables, ctx.grid.values.detach().requires_grad_(), []
    parts = zip(*(tensor.split(_TWIN_RAYS) for tensor in (*ctx.rays, d_sums)), strict=True)
    for knots, ratios, jitter, upstream in parts:
        with torch.enable_grad():
            knots = knots.detach().requires_grad_()
            sums, touched, seen = twin.march(tables, values, knots, ratios, jitter, ctx.stride)
        d_values, d_part = torch.autograd.grad(sums, (values, knots), upstream)
        d_knots.append(d_part)
        if ctx.sink:
            ctx.sink.gradient[0].add_(d_values)
            ctx.sink.touched[touched], ctx.sink.seen[seen] = True, True
    return torch.cat(d_knots)
