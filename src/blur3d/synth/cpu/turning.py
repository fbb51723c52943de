"""A camera that only turns: no depth, and a point-spread function for each tile.

The geometry is worked out in NumPy on a coarse grid, so the kernels are small and compile quickly.
They keep the channels interleaved, which a convolution does not mind.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Shaped

from blur3d.compiling import kernel
from blur3d.simd import LANES, load, maximum, minimum, ramp, splat, store, total
from blur3d.synth.cpu.pixels import sharpened, to_linear, to_srgb
from blur3d.synth.cpu.psf import ROWS, Psf, add_sample, convolve, empty_psf, stack_up
from blur3d.synth.cpu.window import BLOCK, Span, aligned, spans
from blur3d.synth.exposure import LIGHT, OVERSHOOT, Encoding, Exposure, turned
from blur3d.synth.lamps import Lamps
from blur3d.synth.light import from_light, to_light
from blur3d.threads import spread

_NODES = 9
_SKEWED_NODES = 33, 17
_TILES = (64, 32, 16, 8)
_SLACK_PX, _SLACK_SHARE = 0.2, 0.02
"""A tile is as large as keeps each pixel's own shift within this much, plus this share of the
streak's half length, of the tile's."""
_SEAM_PX = 0.1
"""And its mean shift within this. A rolling shutter seldom leaves any tile."""


class _Grid(NamedTuple):
    shifts: Float32[np.ndarray, "rows columns samples 2"]
    """At nodes that span the image evenly."""
    across: float
    """Nodes a pixel."""
    down: float
    tile: int
    """The side of a tile, or 0 if each pixel has its own shifts."""


def blur(
    image: Shaped[np.ndarray, "height width channels"],
    exposure: Exposure,
    encoding: Encoding,
    lamps: Lamps | None,
    threads: int | None,
) -> Shaped[np.ndarray, "height width channels"]:
    if encoding.alpha:
        light = to_light(image, encoding)
        light.flags.writeable = False
        return from_light(blur(light, exposure, LIGHT, lamps, threads), encoding, image)
    height, width, channels = image.shape
    grid = _plan(exposure, width, height)
    low, high = grid.shifts.min(axis=(0, 1, 2)), grid.shifts.max(axis=(0, 1, 2))
    limits = math.floor(low[0]), math.floor(low[1]), math.ceil(high[0]), math.ceil(high[1])
    wider, higher = limits[2] - limits[0] + 1, limits[3] - limits[1] + 3
    flat = image.reshape(height, -1)
    out = np.empty_like(flat)

    tile = grid.tile or 1
    patch = tile, grid.tile * channels or LANES  # Rows and floats that share a variance.

    def render(place: tuple[Span, Span]) -> None:
        (top, rows), (left, columns) = place
        tiled_columns, tiled_rows = (-(-(n + 2) // tile) * tile for n in (columns, rows))
        corner = left - 1 + limits[0], top - 1 + limits[1]
        light = aligned(tiled_rows + higher, _stride((tiled_columns + wider) * channels))
        _decode(flat, channels, encoding, *corner, light)
        if lamps:
            used = light[:, : (tiled_columns + wider) * channels]
            lamps.brighten(used.reshape(len(light), -1, channels), *corner)
        mean = aligned(tiled_rows, _stride(tiled_columns * channels))
        soft = np.empty(
            (tiled_rows // tile, -(-tiled_columns * channels // patch[1]), 2), np.float32
        )
        if grid.tile:
            psf = empty_psf(channels, light.shape[1], grid.shifts.shape[2], limits)
            _smear(light, grid, left - 1, top - 1, psf, mean, soft)
        else:
            line = np.empty(grid.shifts.shape[1:], np.float32)
            _shear(light, grid, left - 1, top - 1, channels, limits, mean, soft, line)
        box = left * channels, top, columns * channels, rows
        _develop(mean, soft, patch, channels, encoding, box, out, aligned(mean.shape[1] + LANES))

    # Larger blocks convert less twice, and a large picture still has enough for all threads.
    side = BLOCK * max(1 + max(wider, higher) // BLOCK, 1 + (height * width > 16 * BLOCK**2))
    spread(render, product(spans(height, 1, side), spans(width, 1, side)), threads)
    return out.reshape(image.shape)


def _stride(floats: int) -> int:
    """With a vector to spare, and an odd number of them, or rows would share cache sets."""
    return ((floats // LANES + 2) | 1) * LANES


def _plan(exposure: Exposure, width: int, height: int) -> _Grid:
    shares = exposure.shares(exposure.reach(width, height, 0).samples)
    rows, columns = _SKEWED_NODES if exposure.path.readout else (_NODES, _NODES)
    x, y = (
        np.linspace(0, width - 1, columns)[:, None],
        np.linspace(0, height - 1, rows)[:, None, None],
    )
    across, down = (columns - 1) / max(width - 1, 1), (rows - 1) / max(height - 1, 1)
    times = exposure.path.instants(shares, y if exposure.path.readout else 0, height)
    shifts = np.stack(turned(exposure.matrices_at(times), x, y), axis=-1).astype(np.float32)

    def slope(values: np.ndarray) -> np.ndarray:
        """For each cell of the grid, the most that they change in a pixel."""
        change = np.abs(np.diff(values[1:], axis=1)) * across
        return (change + np.abs(np.diff(values[:, 1:], axis=0)) * down).max(axis=(2, 3))

    mean = shifts.mean(axis=2, keepdims=True)
    slack = _SLACK_PX + _SLACK_SHARE * np.abs(shifts - mean).max(axis=(2, 3))[1:, 1:]
    strain = max((slope(shifts - mean) / slack).max(), slope(mean).max() / _SEAM_PX)
    largest = min(2 / max(strain, 1e-9), max(min(width, height) / 12, 32))  # Tiles overhang.
    return _Grid(shifts, across, down, next((side for side in _TILES if side <= largest), 0))


@kernel
def _decode(
    image: np.ndarray, channels: int, encoding: Encoding, left: int, top: int, light: np.ndarray
) -> None:
    """Fills `light` from the pixel (left, top) on. Outside the image the edge repeats."""
    (rows, stride), floats, first = light.shape, image.shape[1], left * channels
    start, stop = min(max(-first, 0), stride), min(max(floats - first, 0), stride)
    for y in range(rows):
        row = min(max(top + y, 0), len(image) - 1)
        for i in range(stop - start):
            light[y, np.uintp(start + i)] = image[row, np.uintp(first + start + i)]
        for i in range(start):
            light[y, i] = image[row, i % channels]
        for i in range(stop, stride):
            light[y, i] = image[row, floats - channels + i % channels]
        for at in range(y * stride, (y + 1) * stride, LANES):
            value = load(light, at, LANES) * (1 / encoding.white)
            store(light, at, to_linear(value) if encoding.srgb else value)


@kernel
def _smear(
    light: np.ndarray,
    grid: _Grid,
    left: int,
    top: int,
    psf: Psf,
    mean: np.ndarray,
    soft: np.ndarray,
) -> None:
    """Fills `mean` from the pixel (left, top) on, and `soft` with each tile's taps' variance."""
    shifts, tile, stride = grid.shifts, grid.tile, mean.shape[1]
    (rows, columns, samples, _), first = shifts.shape, psf.origin - psf.stride
    for i in range(soft.shape[0]):
        v = min(max((top + (i + 0.5) * tile - 0.5) * grid.down, 0), rows - 1.001)
        for j in range(soft.shape[1]):
            u = min(max((left + (j + 0.5) * tile - 0.5) * grid.across, 0), columns - 1.001)
            tally = (0, 0.0, 0.0)
            for sample in range(samples):
                x = y = 0.0
                for node in range(4):
                    row, column = int(v) + (node >> 1), int(u) + (node & 1)
                    weight = (1 - abs(v - row)) * (1 - abs(u - column))
                    x += weight * shifts[np.uintp(row), np.uintp(column), np.uintp(sample), 0]
                    y += weight * shifts[np.uintp(row), np.uintp(column), np.uintp(sample), 1]
                tally = add_sample(psf, tally, x, y, 1 / samples)
            soft[i, j, 0], soft[i, j, 1] = tally[1], tally[2]
            stacks = stack_up(psf, tally[0])
            for row in range(i * tile, (i + 1) * tile, ROWS):
                for at in range(j * tile * psf.step, (j + 1) * tile * psf.step, LANES):
                    into = row * stride + at
                    for line in convolve(light, first + row * psf.stride + at, psf, stacks):
                        store(mean, into, line)
                        into += stride


@kernel
def _shear(
    light: np.ndarray,
    grid: _Grid,
    left: int,
    top: int,
    channels: int,
    limits: tuple[int, int, int, int],
    mean: np.ndarray,
    soft: np.ndarray,
    line: np.ndarray,
) -> None:
    """`_smear` without tiles: only a vector's pixels share a whole offset, and not its fraction."""
    shifts, stride = grid.shifts, light.shape[1]
    (rows, columns, samples, _), nodes, flat = shifts.shape, shifts.flat, line.flat
    beside = (ramp(LANES) - (LANES - 1) / 2) * (grid.across / channels)
    for y in range(soft.shape[0]):
        v = min(max((top + y) * grid.down, 0), rows - 1.001)
        for i in range(line.size):
            above, below = nodes[int(v) * line.size + i], nodes[(int(v) + 1) * line.size + i]
            flat[i] = above + (v - int(v)) * (below - above)
        for j in range(soft.shape[1]):
            u = min(
                max((left + (j + 0.5) * LANES / channels - 0.5) * grid.across, 0), columns - 1.001
            )
            before, after, share = line[int(u)], line[int(u) + 1], np.float32(u - int(u))
            first = (y - limits[1]) * stride + j * LANES - limits[0] * channels
            value = soft_x = soft_y = splat(0, LANES)
            for k in range(samples):
                slope_x, slope_y = after[k, 0] - before[k, 0], after[k, 1] - before[k, 1]
                shift_x, shift_y = before[k, 0] + share * slope_x, before[k, 1] + share * slope_y
                whole_x = np.floor(max(shift_x, np.float32(limits[0])))
                whole_y = np.floor(max(shift_y, np.float32(limits[1])))
                part_x = minimum(maximum(beside * slope_x + (shift_x - whole_x), 0), 1)
                part_y = minimum(maximum(beside * slope_y + (shift_y - whole_y), 0), 1)
                at = first + int(whole_y) * stride + int(whole_x) * channels
                upper, lower = load(light, at, LANES), load(light, at + stride, LANES)
                upper += part_x * (load(light, at + channels, LANES) - upper)
                lower += part_x * (load(light, at + stride + channels, LANES) - lower)
                value += upper + part_y * (lower - upper)
                soft_x += part_x * (1 - part_x)
                soft_y += part_y * (1 - part_y)
            store(mean, y * mean.shape[1] + j * LANES, value * (1 / samples))
            soft[y, j, 0] = total(soft_x) / (LANES * samples)
            soft[y, j, 1] = total(soft_y) / (LANES * samples)


@kernel
def _develop(
    mean: np.ndarray,
    soft: np.ndarray,
    patch: tuple[int, int],
    channels: int,
    encoding: Encoding,
    box: tuple[int, int, int, int],
    image: np.ndarray,
    line: np.ndarray,
) -> None:
    """Sharpens `mean` and writes all but its rim into a box of the image, given in floats."""
    (left, top, width, height), stride, (rows, floats) = box, mean.shape[1], patch
    for y in range(1, height + 1):
        variances = soft[y // rows]
        for j in range(len(variances)):
            across, down = variances[j, 0], variances[j, 1]
            for at in range(j * floats, min((j + 1) * floats, width + channels), LANES):
                value = sharpened(mean, y * stride + at, channels, stride, across, down, OVERSHOOT)
                if encoding.srgb:
                    value = to_srgb(value)
                if encoding.white > 1:
                    value = minimum(value, 1) * encoding.white + 0.5
                store(line, at, value)
        for i in range(width):
            image[top + y - 1, np.uintp(left + i)] = line[np.uintp(channels + i)]
