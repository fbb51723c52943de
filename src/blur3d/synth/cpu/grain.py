"""Sensor noise, in place. Random bits pick a quantile of the normal distribution for each value."""

from functools import cache

import numpy as np
from scipy.special import ndtri

from blur3d.compiling import kernel
from blur3d.simd import WIDTH, load, maximum, minimum, sqrt, store
from blur3d.synth.cpu.pixels import to_linear, to_srgb
from blur3d.synth.exposure import Encoding

_CHUNK = 1 << 18
"""Values that take their random bits at once, which then stay in cache."""
_LINE = 1024
_LEVELS = 1 << 12


@cache
def quantiles(count: int) -> np.ndarray:
    """Evenly likely values of variance 1."""
    normal = ndtri((np.arange(count, dtype=np.float32) + 0.5) / count)
    return normal / normal.std()


def add_to_bytes(values: np.ndarray, bits: np.random.PCG64, table: np.ndarray) -> None:
    """`table` has the noisy byte for each value and each random byte."""
    for start in range(0, len(values), _CHUNK):
        own = values[start : start + _CHUNK]
        _look_up(own, bits.random_raw(-(-len(own) // 8)).view(np.uint8), table)


def add_to_floats(
    values: np.ndarray, bits: np.random.PCG64, shot: float, read: float, encoding: Encoding
) -> None:
    """Flat float32 or uint16 values."""
    lines, variance = np.zeros((2, _LINE), np.float32), (float(shot), float(read) ** 2)
    for start in range(0, len(values), _CHUNK):
        own = values[start : start + _CHUNK]
        draws = bits.random_raw(-(-len(own) // 4)).view(np.uint16)
        _add(own, draws, quantiles(_LEVELS), variance, encoding, lines)


@kernel
def _look_up(values: np.ndarray, draws: np.ndarray, table: np.ndarray) -> None:
    for i in range(len(values)):
        values[i] = table[values[i], draws[i]]


@kernel
def _add(
    values: np.ndarray,
    draws: np.ndarray,
    normal: np.ndarray,
    variance: tuple[float, float],
    encoding: Encoding,
    lines: np.ndarray,
) -> None:
    """Short loops, one after another, let the processor overlap their square roots."""
    light, noise = lines[0], lines[1]
    for start in range(0, len(values), _LINE):
        own, picks = values[start : start + _LINE], draws[start:]
        for i in range(len(own)):
            light[i] = own[i]
        for i in range(len(own)):
            noise[i] = normal[np.uintp(picks[i] & (_LEVELS - 1))]
        for at in range(0, len(own), WIDTH):
            value = load(light, at, WIDTH) * (1 / encoding.white)
            store(light, at, to_linear(value) if encoding.srgb else value)
        for at in range(0, len(own), WIDTH):
            value = load(light, at, WIDTH)
            spread = sqrt(maximum(value, 0) * variance[0] + variance[1])
            store(light, at, value + spread * load(noise, at, WIDTH))
        for at in range(0, len(own), WIDTH):
            value = load(light, at, WIDTH)
            if encoding.srgb:
                value = to_srgb(maximum(minimum(value, 1), 0))
            if encoding.white > 1:
                value = maximum(minimum(value, 1), 0) * encoding.white + 0.5
            store(light, at, value)
        for i in range(len(own)):
            own[i] = light[i]
