"""Which pixels of a box are its object. Were it all of them, a detector could learn the edges."""

import math

import cv2
import numpy as np
from jaxtyping import Bool, Float, Shaped

from blur3d.compiling import cached
from blur3d.synth.cpu.blocks import rows_of

_DEPTH_BAND = 0.25
"""The object lies within this share of the depth at the box's middle."""
_SAMPLES_A_SIDE = 48
_MARGIN = 0.25
"""The share of a box's size that its surroundings reach beyond it."""
_SHADES = 12
"""The bins of each colour."""

_STEPS = (np.arange(_SAMPLES_A_SIDE) + 0.5) / _SAMPLES_A_SIDE
_RIM = round(_MARGIN * _SAMPLES_A_SIDE)
_SHARES = np.r_[_STEPS[-_RIM:] - 1, _STEPS, _STEPS[:_RIM] + 1]
_SMOOTHING = cv2.GaussianBlur(np.eye(_SAMPLES_A_SIDE, dtype=np.float32), (1, 17), 0, sigmaY=2)
"""A Gaussian blur of columns, as a matrix."""
_RADII = np.hypot(*np.meshgrid(2 * _STEPS - 1, 2 * _STEPS - 1))


def by_depth(depth: Float[np.ndarray, "rows columns"]) -> Bool[np.ndarray, "rows columns"]:
    """What lies at the distance of the box's middle."""
    inverse = 1 / depth
    rows, columns = (n // 4 for n in inverse.shape)
    middle = np.median(inverse[rows : len(inverse) - rows, columns : inverse.shape[1] - columns])
    return np.abs(inverse - middle) <= _DEPTH_BAND * middle


def by_colour(
    image: Shaped[np.ndarray, "height width channels"], left: int, top: int, right: int, bottom: int
) -> Bool[np.ndarray, "rows columns"]:
    """What is coloured like the box's middle rather than like its surroundings.

    Where colours tell nothing, it is the ellipse that fits the box.
    """
    odds = _odds(rows_of(image), image.shape[2], left, top, right, bottom)
    return cv2.resize(_SMOOTHING @ odds @ _SMOOTHING.T, (right - left, bottom - top)) > 0


@cached
def _odds(
    image: np.ndarray, channels: int, left: int, top: int, right: int, bottom: int
) -> np.ndarray:
    """For each sample in the box, the log odds that it is of the object: by colour and by place."""
    side, height, width = len(_SHARES), len(image), image.shape[1] // channels
    colours, real = (
        np.empty((side, side, min(channels, 3)), image.dtype),
        np.empty((side, side), np.bool_),
    )
    columns = np.empty(side, np.int64)
    for x in range(side):
        columns[x] = math.floor(left + _SHARES[x] * (right - left))
    for y in range(side):
        row = math.floor(top + _SHARES[y] * (bottom - top))
        pixels = image[min(max(row, 0), height - 1)]
        for x in range(side):
            column = min(max(columns[x], 0), width - 1)
            real[y, x] = (0 <= row < height) & (column == columns[x])
            for channel in range(colours.shape[2]):
                colours[y, x, channel] = pixels[np.uintp(column * channels + channel)]
    least = most = colours[0, 0, 0]
    for value in colours.ravel():
        least, most = min(least, value), max(most, value)
    low, high = float(least), float(most)
    scale = (_SHADES - 1e-6) / (high - low if high > low else 1.0)
    bins, counts = np.zeros((side, side), np.uintp), np.zeros((2, _SHADES**3))
    own = other = 0
    for y in range(side):
        for x in range(side):
            code = 0
            for channel in range(colours.shape[2]):
                code = code * _SHADES + int((colours[y, x, channel] - low) * scale)
            bins[y, x] = code
            if min(y, x) < _RIM or max(y, x) >= side - _RIM:
                counts[1, bins[y, x]] += real[y, x]
                other += real[y, x]
            elif _RADII[y - _RIM, x - _RIM] < 0.7:
                counts[0, bins[y, x]] += 1
                own += 1
    for code in range(_SHADES**3):
        if counts[0, code] or counts[1, code]:
            ratio = (counts[0, code] / own + 1e-3) / (counts[1, code] / max(other, 1) + 1e-3)
            counts[0, code] = min(max(np.log(ratio), -2), 2)
    odds = np.empty(_RADII.shape, np.float32)
    for y in range(len(odds)):
        for x in range(len(odds)):
            odds[y, x] = counts[0, bins[y + _RIM, x + _RIM]] + 3 * (1 - _RADII[y, x])
    return odds
