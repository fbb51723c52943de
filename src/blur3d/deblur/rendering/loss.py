"""The photometric loss: a layer over its background, against what a camera recorded."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float, UInt8
from numpy import float32 as f32
from torch import Tensor

from blur3d.background.pixels import DARKEST, FLOOR, SRGB_TONES
from blur3d.colour import to_linear
from blur3d.compiling import kernel
from blur3d.deblur.rendering import twin
from blur3d.deblur.rendering.footprint import Depth, Layer
from blur3d.simd import inlined, lane, load, maximum, pack, splat, sqrt, store, total
from blur3d.threads import spread

SRGB_LIGHT = to_linear(np.arange(256) / 255).astype(f32)
"""The linear light of each 8-bit code."""


class Target(NamedTuple):
    """A part of a recorded frame."""

    recorded: UInt8[Tensor, "height width 4"]
    """sRGB, and how much each pixel counts."""
    behind: UInt8[Tensor, "height width 3"]
    far: Depth


def photometric_loss(
    layers: Sequence[Layer],
    targets: Sequence[Target],
    gains: Float[Tensor, "view 3"],
    tolerance: float,
) -> Tensor:
    """Charbonnier's Σ √(e² + tolerance²) − tolerance, over the pixels that a layer touches.

    e = tone(gain · RGB + (1 − A) · behind) − tone(recorded).
    """
    if gains.device.type == "cpu":
        return _Loss.apply(targets, tolerance, gains, *layers)
    views = zip(layers, targets, gains, strict=True)
    losses = [twin.photometric_loss(own, *seen[:2], gain, tolerance) for own, seen, gain in views]
    return torch.stack(losses).sum()


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, targets: Any, tolerance: float, gains: Tensor, *layers: Tensor) -> Tensor:
        ctx.gradients = d_gains, *d_layers = [torch.empty(x.shape) for x in (gains, *layers)]

        def view(index: int) -> float:
            inputs = layers[index], *targets[index][:2], gains[index]
            arrays = (x.detach().contiguous().numpy() for x in inputs)
            return _loss(*arrays, tolerance, d_layers[index].numpy(), d_gains[index].numpy())

        return torch.tensor(sum(spread(view, range(len(layers)))), dtype=torch.float32)

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(gradient.mul_(scale) for gradient in ctx.gradients)


@inlined
def _decoded(table: Any, pixel: Any) -> Any:
    return pack(table[pixel[0]], table[pixel[1]], table[pixel[2]], table[0])


@kernel
def _loss(
    layer: Any, recorded: Any, behind: Any, gain: Any, tolerance: float, d_layer: Any, d_gain: Any
) -> float:
    gains, soft = pack(gain[0], gain[1], gain[2], f32(0)), f32(tolerance)
    three, zero = pack(f32(1), f32(1), f32(1), f32(0)), splat(0, 4)
    losses, d_gains = 0.0, zero
    for y in range(layer.shape[0]):
        loss = zero
        for x in range(layer.shape[1]):
            at = 4 * (y * layer.shape[1] + x)
            own = load(layer, at, 4)
            if lane(own, 3) <= 0:
                store(d_layer, at, zero)
                continue
            back = _decoded(SRGB_LIGHT, behind[y, x])
            weight = three * (f32(recorded[y, x, 3]) / f32(255))
            tone = sqrt(maximum(gains * own + (f32(1) - lane(own, 3)) * back + FLOOR, DARKEST))
            error = tone - _decoded(SRGB_TONES, recorded[y, x])
            size = sqrt(error * error + soft * soft)
            slope = weight * error / (size * (tone + tone))
            store(d_layer, at, slope * gains - pack(f32(0), f32(0), f32(0), total(slope * back)))
            loss, d_gains = loss + weight * (size - soft), d_gains + slope * own
        losses += total(loss)
    for channel in range(3):
        d_gain[channel] = lane(d_gains, channel)
    return losses
