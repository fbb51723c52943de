"""A camera that only turns: no depth, and a point-spread function for each tile.

Under a rolling shutter each vector has its own taps, or the skew is one more pass, over the blurred
picture. The kernels keep the channels interleaved, which a convolution does not mind.
"""

import numpy as np
from jaxtyping import Shaped

from blur3d.compiling import kernel
from blur3d.simd import LANES, WIDTH, load, maximum, minimum, ramp, splat, store, total
from blur3d.synth.cpu.blocks import BLOCK, Span, aligned, over_blocks, rows_of
from blur3d.synth.cpu.nodes import Nodes, limits_of, passes_of, place_of, shift_at
from blur3d.synth.cpu.pixels import byte_table, sharpened, to_linear, to_srgb
from blur3d.synth.cpu.psf import ROWS, Psf, add_sample, convolve, empty_psf, stack_up
from blur3d.synth.cpu.window import held
from blur3d.synth.exposure import LIGHT, OVERSHOOT, CameraExposure, Encoding
from blur3d.synth.lamps import Lamps, find_lamps
from blur3d.synth.light import from_light, to_light

Area = tuple[int, int, int, int]
"""Left, top, columns and rows."""

_TWICE = np.float32(1.3)
"""Sampling twice softens fine detail by more than the sum of the variances. With this factor,
waves of 3 to 4 px come back about as strong as after one sampling."""


def blur(
    image: Shaped[np.ndarray, "height width channels"],
    exposure: CameraExposure,
    encoding: Encoding,
    lamps: Lamps | None,
    threads: int | None,
) -> Shaped[np.ndarray, "height width channels"]:
    if encoding.alpha:
        light = to_light(image, encoding)
        return from_light(blur(light, exposure, LIGHT, lamps, threads), encoding, image)
    out = np.empty_like(image, order="C")
    _render(
        image, passes_of(exposure, *image.shape[1::-1]), exposure, encoding, lamps, out, threads
    )
    return out


def blur_planes(
    planes: Shaped[np.ndarray, "3 height width"],
    exposure: CameraExposure,
    encoding: Encoding,
    out: np.ndarray,
    threads: int | None,
) -> None:
    """Red, green and blue in turn, which spares a tensor two changes of layout."""
    passes, lamps = passes_of(exposure, *planes.shape[:0:-1]), None
    if exposure.lamps:
        darkest = np.minimum(planes[0], planes[1])
        lamps = find_lamps(np.minimum(darkest, planes[2], out=darkest)[..., None], encoding)
    for plane, into in zip(planes, out, strict=True):
        _render(plane[..., None], passes, exposure, encoding, lamps, into, threads)


def _render(
    image: np.ndarray,
    passes: list[Nodes],
    exposure: CameraExposure,
    encoding: Encoding,
    lamps: Lamps | None,
    out: np.ndarray,
    threads: int | None,
) -> None:
    height, width, channels = image.shape
    nodes, tile, flat, out = passes[-1], passes[-1].tile, rows_of(image), out.reshape(height, -1)

    def decoded(area: Area) -> np.ndarray:
        left, top, columns, rows = area
        light = aligned(rows, _stride(columns * channels))
        table, places = byte_table(encoding.srgb), np.empty(light.shape[1], np.uintp)
        _decode(flat, channels, encoding, table, exposure.mirrors, (left, top), places, light)
        if lamps:
            lamps.brighten(light[:, : columns * channels].reshape(rows, -1, channels), left, top)
        return light

    def smeared(area: Area, done: int = len(passes)) -> tuple[np.ndarray, np.ndarray]:
        """The mean after so many passes, and its taps' variance: by tile, or else by vector."""
        (left, top, columns, rows), own = area, passes[done - 1]
        rows, (x, y, right, bottom) = -(-rows // ROWS) * ROWS, own.limits
        seen = left + x, top + y, columns + right - x + 1, rows + bottom - y + 3
        light, before = smeared(seen, done - 1) if done > 1 else (decoded(seen), None)
        mean = aligned(rows, _stride(columns * channels))
        if tile:
            soft = np.empty((-(-rows // tile), -(-columns // tile), 2), np.float32)
            psf = empty_psf(channels, light.shape[1], own.shifts.shape[2], own.limits)
            _smear(light, own, area, psf, mean, soft)
        else:
            soft = np.empty((rows, -(-columns * channels // LANES), 2), np.float32)
            _shear(light, own, left, top, channels, mean, soft, aligned(*own.shifts.shape[1:]))
        return mean, soft if before is None else soft + before.mean(axis=(0, 1))

    def render(down: Span, across: Span) -> None:
        (top, rows), (left, columns) = down, across
        rimmed = left - 1, top - 1, columns + 2, rows + 2
        if nodes.skewed:
            area = _before_skew(nodes, rimmed)
            mean = aligned(rows + 2, _stride((columns + 2) * channels))
            soft = np.empty((rows + 2, -(-(columns + 2) * channels // LANES), 2), np.float32)
            _skew(*smeared(area), area, nodes, rimmed, channels, mean, soft)
        else:
            mean, soft = smeared(rimmed)
        patch = (tile, tile * channels) if tile and not nodes.skewed else (1, LANES)
        box = left * channels, top, columns * channels, rows
        line = np.empty(mean.shape[1] + LANES, np.float32)
        _develop(mean, soft, patch, channels, encoding, box, out, line)

    # Larger blocks convert less twice, and a large picture still has enough for all threads.
    left, top, right, bottom = nodes.limits
    reach = max(right - left + 1, bottom - top + 3)
    side = BLOCK * max(1 + reach // BLOCK, 1 + (height * width > 16 * BLOCK**2))
    over_blocks(render, height, width, 1, side, threads)


def _stride(floats: int) -> int:
    """With a vector to spare, and an odd number of them, or rows would share cache sets."""
    return ((floats // LANES + 2) | 1) * LANES


def _before_skew(nodes: Nodes, area: Area) -> Area:
    """The part of the sharp camera's picture that an area shows."""
    left, top, columns, rows = area
    down = np.s_[int(max(top, 0) * nodes.down) : int((top + rows) * nodes.down) + 2]
    across = np.s_[int(max(left, 0) * nodes.across) : int((left + columns) * nodes.across) + 2]
    x, y, right, bottom = limits_of(nodes.skew[down, across].copy())
    return left + x, top + y, columns + right - x + 2, rows + bottom - y + 2


@kernel
def _decode(
    image: np.ndarray,
    channels: int,
    encoding: Encoding,
    table: np.ndarray,
    mirror: bool,
    corner: tuple[int, int],
    places: np.ndarray,
    light: np.ndarray,
) -> None:
    """Fills `light` from the pixel `corner` on. `places` is work space for one of its rows."""
    (rows, stride), floats, first = light.shape, image.shape[1], corner[0] * channels
    start, stop = min(max(-first, 0), stride), min(max(floats - first, 0), stride)
    for i in range(start + stride - stop):
        x = i if i < start else i - start + stop
        places[x] = (
            held(corner[0] + x // channels, floats // channels, mirror) * channels + x % channels
        )
    for y in range(rows):
        row, line = image[held(corner[1] + y, len(image), mirror)], light[y]
        inside, into = row[first + start :], line[start:stop]
        if encoding.white == 255:
            for i in range(len(into)):
                into[i] = table[np.uint8(inside[i])]
            for i in range(start + stride - stop):
                at = np.uintp(i if i < start else i - start + stop)
                line[at] = table[np.uint8(row[places[at]])]
            continue
        for i in range(len(into)):
            into[i] = inside[i]
        for i in range(start + stride - stop):
            at = np.uintp(i if i < start else i - start + stop)
            line[at] = row[places[at]]
        for x in range(0, stride, WIDTH):
            value = load(line, x, WIDTH) * (1 / encoding.white)
            store(line, x, to_linear(value) if encoding.srgb else value)


@kernel
def _smear(
    light: np.ndarray, nodes: Nodes, area: Area, psf: Psf, mean: np.ndarray, soft: np.ndarray
) -> None:
    """Fills `mean`, which covers the area, and `soft` with each tile's taps' variance."""
    (left, top, columns, _), tile, (rows, stride) = area, nodes.tile, mean.shape
    samples, first = nodes.shifts.shape[2], psf.origin - psf.stride
    for i in range(soft.shape[0]):
        for j in range(soft.shape[1]):
            middle_x, middle_y = left + (j + 0.5) * tile - 0.5, top + (i + 0.5) * tile - 0.5
            u, v = place_of(nodes, middle_x, middle_y)
            for _ in range(2 * nodes.skewed):  # Where the skew will put the tile.
                x, y = shift_at(nodes.skew, u, v, 0)
                u, v = place_of(nodes, middle_x - x, middle_y - y)
            tally = (0, 0.0, 0.0)
            for sample in range(samples):
                x, y = shift_at(nodes.shifts, u, v, sample)
                tally = add_sample(psf, tally, x, y, 1 / samples)
            soft[i, j, 0], soft[i, j, 1] = tally[1], tally[2]
            stacks = stack_up(psf, tally[0])
            for row in range(i * tile, min((i + 1) * tile, rows), ROWS):
                for at in range(
                    j * tile * psf.step, min((j + 1) * tile, columns) * psf.step, WIDTH
                ):
                    into = row * stride + at
                    for line in convolve(light, first + row * psf.stride + at, psf, stacks):
                        store(mean, into, line)
                        into += stride


@kernel
def _skew(
    blurred: np.ndarray,
    tiles: np.ndarray,
    source: Area,
    nodes: Nodes,
    area: Area,
    channels: int,
    mean: np.ndarray,
    soft: np.ndarray,
) -> None:
    """Samples `blurred`, which covers `source`, at the area's skew. The variances add up."""
    (rows, stride), skew, one = blurred.shape, nodes.skew, np.float32(1)
    beside = (ramp(WIDTH) - (LANES - 1) / 2) * (1 / channels)
    pixels, last = np.float32(LANES / channels), np.uintp((rows - 1) * stride - LANES - channels)
    power = int(np.log2(nodes.tile))
    for y in range(soft.shape[0]):
        v, j = place_of(nodes, 0, area[1] + y)[1], 0
        for node in range(skew.shape[1] - 1):
            # From here to the next node, the shift is linear along the row.
            start, stop = node / nodes.across - area[0], (node + 1) / nodes.across - area[0]
            end = (
                soft.shape[1]
                if node == skew.shape[1] - 2
                else min(int(stop / pixels + 0.5), soft.shape[1])
            )
            if j >= end:
                continue
            before, after = shift_at(skew, node, v, 0), shift_at(skew, node + 1 - 1e-9, v, 0)
            slope_x = np.float32((after[0] - before[0]) * nodes.across)
            slope_y = np.float32((after[1] - before[1]) * nodes.across)
            base_x = np.float32(before[0] - start * slope_x + (area[0] - source[0]))
            base_y = np.float32(before[1] - start * slope_y + (area[1] - source[1]))
            while j < end:
                x = (np.float32(j) + np.float32(0.5)) * pixels - np.float32(0.5)
                shift_x, shift_y = base_x + x * slope_x, base_y + x * slope_y
                whole_x, whole_y = int(shift_x), int(shift_y)
                shift_x, shift_y = shift_x - np.float32(whole_x), shift_y - np.float32(whole_y)
                at = np.intp(
                    min(np.uintp((y + whole_y) * stride + j * LANES + whole_x * channels), last)
                )
                for part in range(0, LANES, WIDTH):
                    lanes, here = beside + part / channels, at + part
                    part_x = minimum(maximum(lanes * slope_x + shift_x, 0), 1)
                    part_y = minimum(maximum(lanes * slope_y + shift_y, 0), 1)
                    upper, lower = load(blurred, here, WIDTH), load(blurred, here + stride, WIDTH)
                    upper += part_x * (load(blurred, here + channels, WIDTH) - upper)
                    lower += part_x * (load(blurred, here + stride + channels, WIDTH) - lower)
                    store(
                        mean, y * mean.shape[1] + j * LANES + part, upper + part_y * (lower - upper)
                    )
                row = min(np.uintp((y + whole_y) >> power), np.uintp(tiles.shape[0] - 1))
                column = min(np.uintp((int(x) + whole_x) >> power), np.uintp(tiles.shape[1] - 1))
                soft[y, np.uintp(j), 0] = (
                    tiles[row, column, 0] + shift_x * (one - shift_x)
                ) * _TWICE
                soft[y, np.uintp(j), 1] = (
                    tiles[row, column, 1] + shift_y * (one - shift_y)
                ) * _TWICE
                j += 1


@kernel
def _shear(
    light: np.ndarray,
    grid: Nodes,
    left: int,
    top: int,
    channels: int,
    mean: np.ndarray,
    soft: np.ndarray,
    line: np.ndarray,
) -> None:
    """`_smear` without tiles: only a vector's pixels share a whole offset, and not its fraction."""
    shifts, limits, stride = grid.shifts, grid.limits, light.shape[1]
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
            for at in range(j * floats, min((j + 1) * floats, width + channels), WIDTH):
                value = sharpened(mean, y * stride + at, channels, stride, across, down, OVERSHOOT)
                store(line, at, value)
        for at in range(0, width + channels, WIDTH):  # Apart, the square roots overlap.
            value = load(line, at, WIDTH)
            if encoding.srgb:
                value = to_srgb(value)
            if encoding.white > 1:
                value = minimum(value, 1) * encoding.white + 0.5
            store(line, at, value)
        pixels, values = image[top + y - 1, left : left + width], line[channels:]
        for i in range(len(pixels)):
            pixels[i] = values[i]
