"""Kernels for what a layer is judged by: its misfit to a frame, and the priors on it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float32

from blur3d.background.pixels import DARKEST, Plane, Rgba
from blur3d.compiling import kernel
from blur3d.restore.layers.smear import BLOCK, Blocks
from blur3d.simd import (
    Vector,
    bits,
    inlined,
    lane,
    load,
    maximum,
    minimum,
    pack,
    shuffle,
    splat,
    sqrt,
    store,
    total,
    where,
)

F = np.float32
MOMENTUM, MEMORY = 0.9, 0.99
"""Adam's two decays."""
ADAM_FLOOR = 1e-4
FAINTEST = 1e-4
"""The least opacity, which keeps a clear pixel's place in the gradient."""
DARKEST_TONE = 0.05
COLOUR_KNEE, MATTE_KNEE = 0.004, 0.02
"""Below these steps total variation is rounded off."""

_fourth = shuffle(*(index | 3 for index in range(16)))
_swapped, _crossed = (shuffle(*(index ^ bit for index in range(16))) for bit in (1, 2))
_repeated = shuffle(*(index % 4 for index in range(16)))


class LayerPriors(NamedTuple):
    colour: float
    """Total variation of the tones."""
    matte: float
    """Total variation of the opacity."""
    clear_cut: float
    """The cost of opacity × (1 − opacity)."""


@inlined
def _per_pixel_sum(values: Vector) -> Vector:
    pairs = values + _swapped(values, values)
    return pairs + _crossed(pairs, pairs)


@kernel
def compare(
    smeared: Rgba, frame: Rgba, plate: Rgba, knee: float, far: float, weight: float
) -> None:
    """Turns `smeared` into the gradient of Σ weight · ρ(`over(smeared, plate)` − frame).

    ρ is quadratic up to `knee`, then linear, and with `far` > 0 at last logarithmic. The frame's
    fourth channel is 0 where it has no pixels. Runs of four pixels that the layer does not reach
    are skipped.
    """
    colour = pack(1.0, 1.0, 1.0, 0.0)
    colour = _repeated(colour, colour)
    for at in range(0, smeared.size, 16):
        light = load(smeared, at, 16)
        if not bits(light > 0):
            continue
        seen, behind, cover = load(frame, at, 16), load(plate, at, 16), _fourth(light, light)
        share = F(1) / maximum(cover, F(1))
        front = light * share
        tones = sqrt(maximum(front + maximum(F(1) - cover, F(0)) * behind, F(DARKEST)))
        error, counted = (tones - seen) * colour, _fourth(seen, seen) * weight
        size = sqrt(F(1) + _per_pixel_sum(error * error) * (1 / (3 * knee * knee)))
        pull = error * counted * share / (F(2) * tones * size * (F(1) + far * (size - F(1))))
        hidden = _per_pixel_sum(pull * where(cover > 1, front, behind))
        store(smeared, at, pull - (F(1) - colour) * hidden)


@inlined
def _flux(state: Rgba, inside: Plane, y: int, x: int, weights: Vector) -> tuple:
    """The gradient of a pixel's total variation by its steps to the right and down."""
    colour, matte = pack(1.0, 1.0, 1.0, 0.0), pack(0.0, 0.0, 0.0, 1.0)
    knee = pack(COLOUR_KNEE, COLOUR_KNEE, COLOUR_KNEE, MATTE_KNEE)
    at, own = 4 * (y * state.shape[1] + x), colour * inside[y, x]
    here = load(state, at, 4)
    right = (load(state, at + 4, 4) - here) * (matte + own * inside[y, x + 1])
    down = (load(state, at + 4 * state.shape[1], 4) - here) * (matte + own * inside[y + 1, x])
    square = right * right + down * down
    size = sqrt(colour * (total(square * colour) * F(1 / 3)) + matte * square + knee * knee)
    return right * (weights / size), down * (weights / size)


@kernel
def add_prior_gradient(
    state: Rgba, blocks: Blocks, inside: Plane, priors: LayerPriors, d_layer: Rgba
) -> None:
    """Turns the gradient by the premultiplied layer into that by `state`, and adds the priors'.

    `state` is tones and opacity. Outside the blocks it is clear, and its tones do not count.
    """
    colour, matte = pack(1.0, 1.0, 1.0, 0.0), pack(0.0, 0.0, 0.0, 1.0)
    weights = colour * priors.colour + matte * priors.matte
    for block in range(len(blocks)):
        for x in range(blocks[block, 1], blocks[block, 1] + BLOCK):
            _, above = _flux(state, inside, blocks[block, 0] - 1, x, weights)
            for y in range(blocks[block, 0], blocks[block, 0] + BLOCK):
                before, _ = _flux(state, inside, y, x - 1, weights)
                right, down = _flux(state, inside, y, x, weights)
                at = 4 * (y * state.shape[1] + x)
                here, pull = load(state, at, 4), load(d_layer, at, 4)
                opacity = lane(here, 3)
                by_opacity = total(pull * (here * here * colour + matte))
                by_opacity += F(priors.clear_cut) * (F(1) - F(2) * opacity)
                chained = pull * here * colour * (F(2) * opacity) + matte * by_opacity
                store(d_layer, at, chained + before + above - right - down)
                above = down


@kernel
def step_layer(
    state: Rgba,
    blocks: Blocks,
    gradient: Rgba,
    moments: Float32[np.ndarray, "count 4 2 16"],
    rates: tuple[float, float],
    brightest: float,
    layer: Rgba,
) -> None:
    """One step of Adam on tones and opacity. Clears `gradient`, and premultiplies into `layer`."""
    rate = pack(rates[0], rates[0], rates[0], rates[1])
    low = pack(DARKEST_TONE, DARKEST_TONE, DARKEST_TONE, FAINTEST)
    high, colour = pack(brightest, brightest, brightest, 1.0), pack(1.0, 1.0, 1.0, 0.0)
    rate, colour = _repeated(rate, rate), _repeated(colour, colour)
    low, high = _repeated(low, low), _repeated(high, high)
    for row in range(BLOCK * len(blocks)):
        y, x = blocks[row // BLOCK, 0] + row % BLOCK, blocks[row // BLOCK, 1]
        at = 4 * (y * state.shape[1] + x)
        slope = load(gradient, at, 16)
        mean = load(moments, 32 * row, 16) * F(MOMENTUM) + slope * F(1 - MOMENTUM)
        power = load(moments, 32 * row + 16, 16) * F(MEMORY) + slope * slope * F(1 - MEMORY)
        here = load(state, at, 16) - rate * mean / (sqrt(power) + F(ADAM_FLOOR))
        here = minimum(maximum(here, low), high)
        store(moments, 32 * row, mean)
        store(moments, 32 * row + 16, power)
        store(state, at, here)
        store(layer, at, (here * here * colour + (F(1) - colour)) * _fourth(here, here))
        store(gradient, at, splat(0.0, 16))


@kernel
def add_stiffness(
    controls: Float32[np.ndarray, "rows columns 16"],
    links: Float32[np.ndarray, "rows columns 2"],
    weights: Float32[np.ndarray, " 16"],
    knee: float,
    gradient: Float32[np.ndarray, "rows columns 16"],
) -> None:
    """Adds the gradient of Σ link · √(Σ weights · step² + knee²), over steps right and down."""
    rows, columns, _ = controls.shape
    for y in range(rows):
        for x in range(columns):
            for axis in range(2):
                if links[y, x, axis] > 0:
                    at = 16 * (y * columns + x)
                    to = at + 16 * (columns if axis else 1)
                    step = load(controls, to, 16) - load(controls, at, 16)
                    force = step * load(weights, 0, 16)
                    force *= links[y, x, axis] / np.sqrt(total(force * step) + knee * knee)
                    store(gradient, at, load(gradient, at, 16) - force)
                    store(gradient, to, load(gradient, to, 16) + force)
