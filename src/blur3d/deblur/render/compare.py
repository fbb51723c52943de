"""A layer over its background against what a camera recorded."""

from typing import Any

import numpy as np
from numpy import float32 as f32

from blur3d.background.pixels import DARKEST, FLOOR, to_tone
from blur3d.colour import to_linear
from blur3d.compiling import kernel
from blur3d.simd import inlined, lane, load, maximum, pack, splat, sqrt, store, total

LIGHT = to_linear(np.arange(256) / 255).astype(np.float32)
TONES = to_tone(LIGHT)


@inlined
def _decoded(table: Any, pixel: Any) -> Any:
    return pack(table[pixel[0]], table[pixel[1]], table[pixel[2]], table[0])


@kernel
def compare(
    layer: Any, recorded: Any, behind: Any, gain: Any, tolerance: float, d_gain: Any
) -> tuple[float, float, float]:
    """Σ √(e² + tolerance²) − tolerance over the errors e in tone, where the layer has any opacity.

    `recorded` is 8-bit sRGB with a fourth channel that weighs the pixel. `layer` is replaced by
    its gradient. Returns that loss, the squared error and the number of values in it.
    """
    gains, soft = pack(gain[0], gain[1], gain[2], f32(0)), f32(tolerance)
    three, zero = pack(f32(1), f32(1), f32(1), f32(0)), splat(0, 4)
    losses, squares, count, d_gains = 0.0, 0.0, 0.0, zero
    for y in range(layer.shape[0]):
        loss = square = zero
        for x in range(layer.shape[1]):
            at = 4 * (y * layer.shape[1] + x)
            own = load(layer, at, 4)
            if lane(own, 3) <= 0:
                store(layer, at, zero)
                continue
            back, weight = (
                _decoded(LIGHT, behind[y, x]),
                three * (f32(recorded[y, x, 3]) / f32(255)),
            )
            tone = sqrt(maximum(gains * own + (f32(1) - lane(own, 3)) * back + FLOOR, DARKEST))
            error = tone - _decoded(TONES, recorded[y, x])
            size = sqrt(error * error + soft * soft)
            slope = weight * error / (size * (tone + tone))
            store(layer, at, slope * gains - pack(f32(0), f32(0), f32(0), total(slope * back)))
            loss, square = loss + weight * (size - soft), square + weight * error * error
            d_gains, count = d_gains + slope * own, count + 3 * lane(weight, 0)
        losses, squares = losses + total(loss), squares + total(square)
    for channel in range(3):
        d_gain[channel] = lane(d_gains, channel)
    return losses, squares, count
