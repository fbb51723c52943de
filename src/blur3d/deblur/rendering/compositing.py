"""Alpha compositing of footprints on the CPU: each band of each view is a job for one core."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy import float32 as f32
from torch import Tensor

from blur3d.deblur.rendering import blending, conics
from blur3d.deblur.rendering.footprint import CENTRES, OPACITY, Depth, Footprints, Layer, Taps
from blur3d.threads import own_cores, spread

_LEAST_DRAWS, _LEAST_ROWS = 25_000, 24
"""Of a band. With fewer splats times taps, or fewer rows, another thread costs what it saves."""
_HIDDEN_PX = 2e-3
"""A splat of which less shows, were it opaque, takes no part in the backward pass."""


def composite(
    footprints: Footprints, taps: Taps, fars: Sequence[Depth], disparities: bool
) -> tuple[Sequence[Layer], Tensor]:
    """Each view's layer, with the sum of 1 / z as a fifth channel if asked; and visible areas."""
    sampled = range(taps.places.shape[1]) if taps.sampled is None else taps.sampled
    learns = torch.is_grad_enabled() and (footprints.requires_grad or taps.shares.requires_grad)
    kept = np.array(sampled if learns else (), int)
    areas, *layers = _Composite.apply(
        footprints, taps.shares, taps.places, fars, kept, 4 + disparities
    )
    return layers, areas


class _Composite(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        *tensors, fars, kept, channels = inputs
        footprints, shares, places = (each.detach().contiguous().numpy() for each in tensors)
        depths = [far.float().contiguous().numpy() for far in fars]
        layers = [np.empty((*far.shape, channels), f32) for far in depths]

        def drawn(job: tuple[int, slice]) -> _Band:
            view, rows = job
            band = _Band(view, rows, footprints[view], places[view], depths[view])
            band.forward(shares[view], kept, layers[view][rows])
            return band

        jobs = _bands([len(far) for far in depths], footprints.shape[1] * places.shape[1])
        ctx.bands, ctx.shapes = spread(drawn, jobs), (footprints.shape, shares.shape)
        areas = np.zeros(footprints.shape[:2], f32)
        for band in ctx.bands:
            np.add.at(areas[band.view], band.order, band.areas)
        ctx.mark_non_differentiable(result := torch.from_numpy(areas))
        return result, *map(torch.from_numpy, layers)

    @staticmethod
    def backward(ctx: Any, _: Tensor, *d_layers: Tensor) -> tuple[Tensor | None, ...]:
        pictures = [each.contiguous().numpy() for each in d_layers]
        found = spread(lambda band: band.backward(pictures[band.view][band.rows]), ctx.bands)
        d_footprints, d_shares = (np.zeros(shape, f32) for shape in ctx.shapes)
        for band, (order, moments, d_taps) in zip(ctx.bands, found, strict=True):
            conics.add_gradients(moments, order, d_footprints[band.view])
            d_shares[band.view] += d_taps
        return torch.from_numpy(d_footprints), torch.from_numpy(d_shares), *[None] * 4


def _bands(heights: Sequence[int], draws: int) -> list[tuple[int, slice]]:
    """Each view's rows, cut so that every core gets as many bands."""
    most, jobs = min(own_cores() // math.gcd(own_cores(), len(heights)), draws // _LEAST_DRAWS), []
    for view, height in enumerate(heights):
        count = max(min(most, height // _LEAST_ROWS), 1)
        edges = [height * part // count for part in range(count + 1)]
        jobs += [(view, slice(*ends)) for ends in pairwise(edges)]
    return jobs


class _Band:
    """Some rows of a view, and the splats that reach into them, from near to far."""

    def __init__(self, view: int, rows: slice, footprints: Any, places: Any, far: Any) -> None:
        self.view, self.rows = view, rows
        self.order, self._conics = conics.in_order(footprints, rows, far.shape[1])
        self._places = places * f32((footprints.shape[1] - CENTRES) // 2 - 1)
        self._far = blending.to_canvas(far[rows, :, None])  # Past the edge, 0 hides everything.
        self._boxes = np.empty((len(self.order), 8), f32)
        self.areas = np.zeros(len(self.order), f32)

    def forward(self, shares: np.ndarray, kept: np.ndarray, layer: np.ndarray) -> None:
        """Keeps the canvases of the taps `kept` for the backward pass."""
        self._shares, self._kept, (pairs, _, length) = shares, kept, self._far.shape
        self._canvases = np.empty((len(kept) + 2, pairs, layer.shape[2], length), f32)
        splats, taps = (self._conics, self._boxes), (self._places, shares, kept)
        blending.forward(*splats, *taps, self._far, self._canvases, self.areas)
        blending.from_canvas(self._canvases[-1], layer)

    def backward(self, d_layer: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The splats that show, their footprints' gradients, and those of the taps' shares."""
        shown = np.flatnonzero(self.areas > _HIDDEN_PX * self._conics[:, OPACITY])
        splats, d_canvas = self._conics.take(shown, axis=0), blending.to_canvas(d_layer)
        moments, d_shares = np.zeros_like(splats), np.zeros_like(self._shares)
        (*canvases, work, _), scale = self._canvases, len(self._shares) / len(self._kept)
        for tap, canvas in zip(self._kept, canvases, strict=True):
            d_shares[tap] = scale * blending.start_backward(canvas, d_canvas, work)
            own = self._places[tap], f32(scale * self._shares[tap])
            blending.backward(splats, self._boxes, *own, self._far, d_canvas, work, moments)
        conics.to_gradients(splats, moments)
        return self.order[shown], moments, d_shares
