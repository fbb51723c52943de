"""Kernels between the user's pixels and the working layout: a plane of floats a channel."""

from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from blur3d.compiling import kernel
from blur3d.simd import (
    WIDTH,
    absolute,
    inlined,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    where,
)
from blur3d.synth.cpu.window import Window, copy_row, held
from blur3d.synth.exposure import LIGHT, OVERSHOOT, Encoding


def _power(exponent: float, start: float) -> tuple[float, ...]:
    """Coefficients, highest first, of a polynomial within 1e-6 of x^exponent on start..1."""
    fit = Chebyshev.interpolate(lambda x: x**exponent, 7, domain=[start, 1])
    return tuple(fit.convert(kind=Polynomial).coef[::-1].astype(np.float32))


_DECODE = _power(0.8, 0.3)  # x^2.4 = x² · (√x)^0.8
_ENCODE = _power(5 / 3, 0.236)  # x^(1/2.4) = (√√x)^(5/3)


@inlined
def _polynomial(c: Any, x: Any) -> Any:
    low = ((c[4] * x + c[5]) * x + c[6]) * x + c[7]
    return (((c[0] * x + c[1]) * x + c[2]) * x + c[3]) * ((x * x) * (x * x)) + low


@inlined
def to_linear(encoded: Any) -> Any:
    encoded = minimum(maximum(encoded, 0), 1)
    x = encoded * (1 / 1.055) + 0.055 / 1.055
    return where(encoded > 0.04045, x * x * _polynomial(_DECODE, sqrt(x)), encoded * (1 / 12.92))


@inlined
def to_srgb(linear: Any) -> Any:
    curve = 1.055 * _polynomial(_ENCODE, sqrt(sqrt(linear))) - 0.055
    return minimum(where(linear > 0.04045 / 12.92, curve, linear * 12.92), 1)


@cache
def byte_table(srgb: bool) -> np.ndarray:
    """The light of each byte."""
    _fill_table(srgb, table := np.arange(256, dtype=np.float32))
    return table


@kernel
def _fill_table(srgb: bool, table: np.ndarray) -> None:
    for at in range(0, len(table), WIDTH):
        value = load(table, at, WIDTH) * (1 / 255)
        store(table, at, to_linear(value) if srgb else value)


def fill_light(image: np.ndarray, encoding: Encoding, window: Window) -> None:
    """Fills the window with the image's linear, premultiplied values."""
    if image.itemsize == 1 and encoding.srgb and len(window.light) == 3 and not encoding.alpha:
        _look_up_colours(image, byte_table(True), window)
    else:
        _convert(image, encoding, window)


@kernel
def _look_up_colours(image: np.ndarray, table: np.ndarray, window: Window) -> None:
    light, width = window.light, image.shape[1] // 3
    for y in range(light.shape[1]):
        pixels = image[held(window.top + y, len(image), window.mirrors)]
        red, green, blue = light[0, y], light[1, y], light[2, y]
        for x in range(len(red)):
            column = window.left + x
            if np.uintp(column) >= np.uintp(width):
                column = held(column, width, window.mirrors)
            red[x] = table[pixels[np.uintp(3 * column)]]
            green[x] = table[pixels[np.uintp(3 * column + 1)]]
            blue[x] = table[pixels[np.uintp(3 * column + 2)]]


@kernel
def _convert(image: np.ndarray, encoding: Encoding, window: Window) -> None:
    light, (channels, rows, stride) = window.light, window.light.shape
    for y in range(rows):
        copy_row(image, window, light, y)
        for channel in range(channels - 1 if encoding != LIGHT else -1, -1, -1):
            colour = channel < channels - encoding.alpha
            start, cover = (channel * rows + y) * stride, ((channels - 1) * rows + y) * stride
            for x in range(0, stride, WIDTH):
                value = load(light, start + x, WIDTH) * (1 / encoding.white)
                if colour and encoding.srgb:
                    value = to_linear(value)
                if colour and encoding.alpha:
                    value *= load(light, cover + x, WIDTH)
                store(light, start + x, value)


@inlined
def sharpened(
    mean: np.ndarray, at: int, step: int, stride: int, across: Any, down: Any, overshoot: float
) -> Any:
    """Takes the bilinear taps' own blur back out, short of ringing."""
    centre = load(mean, at, WIDTH)
    left, right = load(mean, at - step, WIDTH), load(mean, at + step, WIDTH)
    above, below = load(mean, at - stride, WIDTH), load(mean, at + stride, WIDTH)
    value = centre + across * (centre - 0.5 * (left + right))
    value += down * (centre - 0.5 * (above + below))
    lower_x, lower_y = minimum(left, right), minimum(above, below)
    upper_x, upper_y = maximum(left, right), maximum(above, below)
    slack = overshoot * absolute(centre)
    trough = minimum(maximum(maximum(lower_x, lower_y) - centre, 0), slack)
    ridge = minimum(maximum(centre - minimum(upper_x, upper_y), 0), slack)
    low = minimum(minimum(lower_x, lower_y), centre - trough)
    return minimum(maximum(value, low), maximum(maximum(upper_x, upper_y), centre + ridge))


@inlined
def sharpened_plane(mean: np.ndarray, plane: int, at: int, ridges: bool) -> Any:
    """The first two planes are the taps' variance in x and y."""
    _, rows, stride = mean.shape
    across, down = load(mean, at, WIDTH), load(mean, rows * stride + at, WIDTH)
    at += plane * rows * stride
    return sharpened(mean, at, 1, stride, across, down, OVERSHOOT if ridges else 0.0)


@kernel
def develop(
    mean: np.ndarray,
    rim: int,
    ridges: bool,
    encoding: Encoding,
    box: Any,
    image: np.ndarray,
    row: np.ndarray,
) -> None:
    """Writes a block's `mean` into its box of the image. One with a rim is sharpened first.

    Without `ridges` it keeps the arithmetic of `Variant.BASIC`.
    """
    left, top, right, bottom = box
    _, rows, stride = mean.shape
    channels, width = len(row), right - left + 1
    whole = encoding.white > 1
    for y in range(bottom - top + 1):
        start = (y + rim) * stride + rim
        for channel in range(channels):
            colour = channel < channels - encoding.alpha
            for x in range(0, width, WIDTH):
                at = start + x
                own = (2 + channel) * rows * stride + at
                value = (
                    sharpened_plane(mean, 2 + channel, at, ridges)
                    if rim
                    else load(mean, own, WIDTH)
                )
                if colour and encoding.alpha:
                    cover = sharpened_plane(mean, 1 + channels, at, ridges)
                    value = where(cover > 1e-6, value / cover, splat(0, WIDTH))
                store(row, channel * row.shape[1] + x, value)
            for x in range(0, width, WIDTH):  # Apart, the square roots overlap.
                value = load(row, channel * row.shape[1] + x, WIDTH)
                if colour and encoding.srgb:
                    value = to_srgb(value)
                if ridges and not colour:
                    value = minimum(value, 1)
                if whole:
                    value = minimum(value, 1) * encoding.white + 0.5
                store(row, channel * row.shape[1] + x, value)
        pixels = image[top + y, left * channels :]
        if channels == 3:  # LLVM vectorises the copy only when it knows the count.
            _interleave(row, 3, width, pixels)
        else:
            _interleave(row, channels, width, pixels)


@inlined
def _interleave(planes: np.ndarray, channels: int, width: int, pixels: np.ndarray) -> None:
    for x in range(width):
        for c in range(channels):
            pixels[np.uintp(x * channels + c)] = planes[c, np.uintp(x)]
