"""Samples that move a whole tile alike, summed into one point-spread function and convolved.

Neighbouring samples share most of their bilinear taps, and no pixel needs weights of its own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from blur3d.simd import WIDTH, fused, inlined, load, splat

ROWS = 8

Tally = tuple[int, float, float]
"""How many taps there are so far, and their variance in x and y."""


class Psf(NamedTuple):
    """Work space. A tap's place is its offset in the light's memory, plus `origin`."""

    weights: np.ndarray
    """By place. All are 0 between two tiles."""
    places: np.ndarray
    stacks: np.ndarray
    offsets: np.ndarray
    step: int
    stride: int
    origin: int
    limits: tuple[float, float, float, float]
    """The shifts that leave a column and three rows to spare: left, top, right and bottom."""


def empty_psf(step: int, stride: int, samples: int, limits: tuple[int, int, int, int]) -> Psf:
    """For light whose pixels are `step` floats apart, and its rows `stride`."""
    left, top, right, bottom = limits
    origin = (1 - top) * stride - left * step
    weights = np.zeros(origin + (bottom + 5) * stride + (right + 1) * step, np.float32)
    places, offsets = np.empty((2, 4 * samples + 1), np.int64)
    box = float(left), float(top), float(right), float(bottom)
    return Psf(
        weights, places, np.empty((len(places), 3), np.float32), offsets, step, stride, origin, box
    )


@inlined
def add_sample(psf: Psf, tally: Tally, x: float, y: float, weight: float) -> Tally:
    left, top, right, bottom = psf.limits
    x, y = min(max(x, left), right), min(max(y, top), bottom)
    whole_x, whole_y = math.floor(x), math.floor(y)
    x, y, count = x - whole_x, y - whole_y, tally[0]
    for tap in range(4):
        across, down = tap & 1, tap >> 1
        place = psf.origin + (whole_y + down) * psf.stride + (whole_x + across) * psf.step
        share = np.float32(weight * (x if across else 1 - x) * (y if down else 1 - y))
        before = psf.weights[np.uintp(place)]
        psf.weights[np.uintp(place)], psf.places[np.uintp(count)] = before + share, place
        count += (before == 0) & (share > 0)
    return count, tally[1] + weight * x * (1 - x), tally[2] + weight * y * (1 - y)


@inlined
def stack_up(psf: Psf, count: int) -> int:
    """Moves the taps into `stacks` of three, one above the other. Returns how many those are."""
    weights, stacks = psf.weights, 0
    for tap in range(count):
        place = psf.places[np.uintp(tap)]
        while weights[np.uintp(place)] > 0 and weights[np.uintp(place - psf.stride)] > 0:
            place -= psf.stride
        while weights[np.uintp(place)] > 0:
            psf.offsets[np.uintp(stacks)] = place - psf.origin
            for row in range(3):
                psf.stacks[np.uintp(stacks), row] = weights[np.uintp(place)]
                weights[np.uintp(place)] = 0
                place += psf.stride
            stacks += 1
    return stacks


@inlined
def convolve(light: np.ndarray, at: int, psf: Psf, stacks: int) -> tuple[Any, ...]:
    """One vector from `at` on, and those in the next rows. A stack's taps share their loads."""
    a = b = c = d = e = f = g = h = splat(0, WIDTH)
    for stack in range(stacks):
        own, index = psf.stacks[np.uintp(stack)], at + psf.offsets[np.uintp(stack)]
        taps, below = (own[0], own[1], own[2]), index + 4 * psf.stride
        if taps[2]:
            a, b, c, d = _add_stack((a, b, c, d), light, index, psf.stride, taps, True)
            e, f, g, h = _add_stack((e, f, g, h), light, below, psf.stride, taps, True)
        else:
            a, b, c, d = _add_stack((a, b, c, d), light, index, psf.stride, taps, False)
            e, f, g, h = _add_stack((e, f, g, h), light, below, psf.stride, taps, False)
    return a, b, c, d, e, f, g, h


@inlined
def _add_stack(totals: Any, light: np.ndarray, at: int, stride: int, taps: Any, three: bool) -> Any:
    """To four rows. The order of the sums is that of stored manifests."""
    (a, b, c, d), upper, middle = totals, splat(taps[0], WIDTH), splat(taps[1], WIDTH)
    first, second = load(light, at + stride, WIDTH), load(light, at + 2 * stride, WIDTH)
    third, fourth = load(light, at + 3 * stride, WIDTH), load(light, at + 4 * stride, WIDTH)
    a += fused(middle, first, upper * load(light, at, WIDTH))
    b += fused(upper, first, middle * second)
    c += fused(upper, second, middle * third)
    d += fused(upper, third, middle * fourth)
    if three:
        a, b, c = a + taps[2] * second, b + taps[2] * third, c + taps[2] * fourth
        d += taps[2] * load(light, at + 5 * stride, WIDTH)
    return a, b, c, d
