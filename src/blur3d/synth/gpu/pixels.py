"""Triton kernels between the user's pixels and linear, premultiplied floats."""

import triton
import triton.language as tl
from torch import Tensor

from blur3d.synth.exposure import OVERSHOOT

BLOCK = tl.constexpr(1024)

_OVERSHOOT = tl.constexpr(OVERSHOOT)


def blocks(images: Tensor) -> tuple[int]:
    """The grid of a kernel that uses `block_of`."""
    return (len(images) * triton.cdiv(images.shape[-2] * images.shape[-1], BLOCK.value),)


@triton.jit
def _power(x: tl.tensor, exponent: tl.constexpr) -> tl.tensor:
    return tl.exp2(exponent * tl.log2(tl.maximum(x, 1e-30)))


@triton.jit
def _to_linear(encoded: tl.tensor) -> tl.tensor:
    encoded = tl.minimum(tl.maximum(encoded, 0.0), 1.0)
    return tl.where(encoded > 0.04045, _power((encoded + 0.055) / 1.055, 2.4), encoded / 12.92)


@triton.jit
def _to_srgb(linear: tl.tensor) -> tl.tensor:
    curve = 1.055 * _power(linear, 1 / 2.4) - 0.055
    return tl.minimum(tl.where(linear > 0.04045 / 12.92, curve, linear * 12.92), 1.0)


@triton.jit
def block_of(area: tl.tensor) -> tl.tuple:
    """This program's image, its pixels, and which of them exist."""
    blocks = tl.cdiv(area, BLOCK)
    pixel = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    return (tl.program_id(0) // blocks).to(tl.int64), pixel, pixel < area


@triton.jit
def decode(
    images: tl.tensor,
    light: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.constexpr,
    white: tl.constexpr,
    srgb: tl.constexpr,
    alpha: tl.constexpr,
) -> None:
    area = height * width
    image, pixel, real = block_of(area)
    if alpha:
        cover = tl.load(images + ((image + 1) * channels - 1) * area + pixel, real)
    for channel in tl.static_range(channels):
        at = (image * channels + channel) * area + pixel
        value = tl.load(images + at, real).to(tl.float32) / white
        if channel < channels - alpha:
            if srgb:
                value = _to_linear(value)
            if alpha:
                value *= cover.to(tl.float32) / white
        tl.store(light + at, value, real)


@triton.jit
def _sharpened(
    at: tl.tensor, stride: tl.tensor, across: tl.tensor, down: tl.tensor, real: tl.tensor
) -> tl.tensor:
    """Takes the bilinear taps' own blur back out, short of ringing."""
    centre, left, right = tl.load(at, real), tl.load(at - 1, real), tl.load(at + 1, real)
    above, below = tl.load(at - stride, real), tl.load(at + stride, real)
    value = centre + across * (centre - (left + right) / 2) + down * (centre - (above + below) / 2)
    lower_x, lower_y = tl.minimum(left, right), tl.minimum(above, below)
    upper_x, upper_y = tl.maximum(left, right), tl.maximum(above, below)
    slack = _OVERSHOOT * tl.abs(centre)
    trough = tl.minimum(tl.maximum(tl.maximum(lower_x, lower_y) - centre, 0.0), slack)
    ridge = tl.minimum(tl.maximum(centre - tl.minimum(upper_x, upper_y), 0.0), slack)
    value = tl.maximum(value, tl.minimum(tl.minimum(lower_x, lower_y), centre - trough))
    return tl.minimum(value, tl.maximum(tl.maximum(upper_x, upper_y), centre + ridge))


@triton.jit
def _noisy(value: tl.tensor, normal: tl.tensor, levels: tl.tensor, srgb: tl.constexpr) -> tl.tensor:
    """`blur3d.synth.noise.Noise.add_to`."""
    shot, read = tl.load(levels), tl.load(levels + 1)
    if srgb:
        value = _to_linear(value)
    value += normal * tl.sqrt(shot * tl.maximum(value, 0.0) + read * read)
    if srgb:
        value = _to_srgb(tl.maximum(value, 0.0))
    return value


@triton.jit
def develop(
    mean: tl.tensor,
    images: tl.tensor,
    levels: tl.tensor,
    seeds: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.constexpr,
    white: tl.constexpr,
    srgb: tl.constexpr,
    alpha: tl.constexpr,
    physical: tl.constexpr,
    noisy: tl.constexpr,
    noise_srgb: tl.constexpr,
) -> None:
    """The inverse of `decode`, from what `expose` wrote. The first `noisy` channels get noise."""
    image, pixel, real = block_of(height * width)
    stride = width + 2
    area = tl.cast((height + 2) * stride, tl.int64)
    at = mean + image * (channels + 2 * physical) * area
    at += (pixel // width + 1) * stride + pixel % width + 1
    if physical:
        across = tl.load(at + channels * area, real)
        down = tl.load(at + (channels + 1) * area, real)
    if alpha:
        cover = _sharpened(at + (channels - 1) * area, stride, across, down, real)
    for channel in tl.static_range(channels):
        if physical:
            value = _sharpened(at + channel * area, stride, across, down, real)
        else:
            value = tl.load(at + channel * area, real)
        if channel < channels - alpha:
            if alpha:
                value = tl.where(cover > 1e-6, value / tl.maximum(cover, 1e-6), 0.0)
            if srgb:
                value = _to_srgb(value)
        else:
            value = tl.minimum(value, 1.0)
        if channel < noisy:
            normal = tl.randn(tl.load(seeds + image), channel * height * width + pixel)
            value = _noisy(value, normal, levels + 2 * image, noise_srgb)
        if white > 1:
            value = tl.minimum(tl.maximum(value, 0.0), 1.0) * white + 0.5
        tl.store(images + (image * channels + channel) * height * width + pixel, value, real)
