"""Kernels that smear a sprite over a plate.

A sprite has premultiplied colour F and opacity A on a square grid. At the phase s of the exposure,
a pixel x sees it at y = (1 + s·spin·J)·M·(x − position − s·sweep − s²·bend), where J is a quarter
turn. A limb that turns about its own axis keeps its outline while its skin slips across it, so y
then moves by slip·relief(y). Over the plate P, the pixel's light changes by the mean of F − A·P.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from blur3d.compiling import OPTIONS, cached

POSITION, SWEEP, SPIN, GAIN, BEND = slice(0, 2), slice(2, 4), 4, 5, slice(6, 8)
WARP, SLIP, POSE_SIZE = slice(8, 12), slice(12, 14), 14
"""The parts of a pose. The warp is M, row by row."""


def _kernel(function: Callable[..., Any]) -> Any:
    return cached(function, nogil=True, fastmath=True, **OPTIONS)


@_kernel
def _cell(place: float, side: int) -> tuple[np.uint32, np.uint32, float]:
    """The cells on each side, and the second's share."""
    at = min(max(place + side // 2, 0.0), side - 1.001)
    first = np.uint32(at)  # Unsigned, so that no index is checked for its sign.
    return first, first + np.uint32(1), at - first


@_kernel
def _place(
    pose: np.ndarray, relief: np.ndarray, u: float, v: float, s: float
) -> tuple[float, float, float]:
    u -= pose[0] + s * (pose[2] + s * pose[6])
    v -= pose[1] + s * (pose[3] + s * pose[7])
    x, y = pose[8] * u + pose[9] * v, pose[10] * u + pose[11] * v
    x, y = x - s * pose[4] * y, y + s * pose[4] * x
    height = relief[_cell(y + 0.5, len(relief))[0], _cell(x + 0.5, len(relief))[0]]
    return x + height * pose[12], y + height * pose[13], height


@_kernel
def smear(
    sprite: np.ndarray,
    pose: np.ndarray,
    relief: np.ndarray,
    instants: int,
    pixels: np.ndarray,
    out: np.ndarray,
) -> None:
    """Adds each pixel's mean of the sprite over the exposure."""
    for instant in range(instants):
        s, share = (instant + 0.5) / instants - 0.5, 1 / instants
        for pixel in range(len(pixels)):
            x, y, _ = _place(pose, relief, pixels[pixel, 0], pixels[pixel, 1], s)
            (left, right, a), (top, low, b) = _cell(x, len(sprite)), _cell(y, len(sprite))
            for c in range(4):
                upper = (1 - a) * sprite[top, left, c] + a * sprite[top, right, c]
                lower = (1 - a) * sprite[low, left, c] + a * sprite[low, right, c]
                out[pixel, c] += share * (upper + b * (lower - upper))


@_kernel
def gather(
    values: np.ndarray,
    pose: np.ndarray,
    relief: np.ndarray,
    instants: int,
    pixels: np.ndarray,
    sprite: np.ndarray,
) -> None:
    """Adds the transpose of `smear`."""
    for instant in range(instants):
        s, share = (instant + 0.5) / instants - 0.5, 1 / instants
        for pixel in range(len(pixels)):
            x, y, _ = _place(pose, relief, pixels[pixel, 0], pixels[pixel, 1], s)
            (left, right, a), (top, low, b) = _cell(x, len(sprite)), _cell(y, len(sprite))
            for c in range(4):
                value = share * values[pixel, c]
                sprite[top, left, c] += (1 - b) * (1 - a) * value
                sprite[top, right, c] += (1 - b) * a * value
                sprite[low, left, c] += b * (1 - a) * value
                sprite[low, right, c] += b * a * value


@_kernel
def slopes(
    sprite: np.ndarray,
    pose: np.ndarray,
    relief: np.ndarray,
    instants: int,
    pixels: np.ndarray,
    plate: np.ndarray,
    out: np.ndarray,
) -> None:
    """Adds the Jacobian of each pixel's change in three colours.

    Its columns are the position (2), the sweep (2), the spin, the gain (which is left alone), a
    turn, a scale and two shears that follow the warp, and the slip (2).
    """
    for instant in range(instants):
        s, share = (instant + 0.5) / instants - 0.5, 1 / instants
        for pixel in range(len(pixels)):
            x, y, height = _place(pose, relief, pixels[pixel, 0], pixels[pixel, 1], s)
            (left, right, a), (top, low, b) = _cell(x, len(sprite)), _cell(y, len(sprite))
            cover_x = cover_y = 0.0
            for c in range(3, -1, -1):
                corner = sprite[top, left, c]
                across, down = sprite[top, right, c] - corner, sprite[low, left, c] - corner
                twist = sprite[low, right, c] - corner - across - down
                by_x, by_y = share * (across + b * twist), share * (down + a * twist)
                if c == 3:
                    cover_x, cover_y = by_x, by_y
                    continue
                by_x = pose[5] * by_x - cover_x * plate[pixel, c]
                by_y = pose[5] * by_y - cover_y * plate[pixel, c]
                by_u, by_v = by_x * pose[8] + by_y * pose[10], by_x * pose[9] + by_y * pose[11]
                turn = by_y * x - by_x * y
                out[pixel, c, 0] -= by_u
                out[pixel, c, 1] -= by_v
                out[pixel, c, 2] -= s * by_u
                out[pixel, c, 3] -= s * by_v
                out[pixel, c, 4] += s * turn
                out[pixel, c, 6] += turn
                out[pixel, c, 7] += by_x * x + by_y * y
                out[pixel, c, 8] += by_x * x - by_y * y
                out[pixel, c, 9] += by_x * y + by_y * x
                out[pixel, c, 10] += height * by_x
                out[pixel, c, 11] += height * by_y


@_kernel
def shifted_misfits(
    layer: np.ndarray,
    pixels: np.ndarray,
    weights: np.ndarray,
    shifts: np.ndarray,
    light: np.ndarray,
    plate: np.ndarray,
    scales: np.ndarray,
    out: np.ndarray,
) -> None:
    """Adds, at each shift of a smeared layer, the sum of its misses and of the bare plate's."""
    for shift in range(len(shifts)):
        for pixel in range(len(pixels)):
            x = np.uint32(min(max(pixels[pixel, 0] + shifts[shift, 0], 0), light.shape[1] - 1))
            y = np.uint32(min(max(pixels[pixel, 1] + shifts[shift, 1], 0), light.shape[0] - 1))
            miss = bare = 0.0
            for c in range(3):
                change = light[y, x, c] - plate[y, x, c]
                miss += (change - layer[pixel, c] + layer[pixel, 3] * plate[y, x, c]) ** 2
                bare += change**2
            out[shift, 0] += weights[pixel] * scales[y, x] * np.sqrt(miss)
            out[shift, 1] += weights[pixel] * scales[y, x] * np.sqrt(bare)
