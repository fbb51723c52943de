"""Operations on float images, which are held in *tones*: √(light + FLOOR), with white at about 1.

Tones are spaced much like sRGB's codes, so that errors count as the eye sees them. Their squares
are linear in light, so they can be averaged over an exposure.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from jaxtyping import Bool, Float32, UInt8

from blur3d.colour import SRGB

Rgb = Float32[np.ndarray, "height width 3"]
Plane = Float32[np.ndarray, "height width"]
Rgba = Float32[np.ndarray, "height width 4"]
Mask = Bool[np.ndarray, "height width"]
Box = tuple[slice, slice]
"""Rows and columns."""

FLOOR = 0.003
DARKEST = 1e-4
"""Light is clamped to this before its root is taken, to keep the gradient finite."""
_THUMBNAIL_PIXELS = 130_000


def to_tone(light: np.ndarray) -> np.ndarray:
    return np.sqrt(light + np.float32(FLOOR))


def to_light(tone: np.ndarray) -> np.ndarray:
    return np.maximum(tone, 0) ** 2 - np.float32(FLOOR)


SRGB_TONES = to_tone(SRGB.to_linear(np.arange(256) / 255))
"""Of each 8-bit code."""


def srgb_to_tone(image: UInt8[np.ndarray, "height width 3"]) -> Rgb:
    return cv2.LUT(image, SRGB_TONES)


def over(layer: np.ndarray, plate: np.ndarray) -> np.ndarray:
    """Composites premultiplied light over a plate's: √(C / max(A, 1) + max(1 − A, 0)·P)."""
    cover = layer[..., 3:]
    light = layer[..., :3] / np.maximum(cover, 1)
    light += np.maximum(1 - cover, 0) * plate[..., :3]
    return np.sqrt(np.maximum(light, DARKEST, out=light), out=light)


def thumbnail_scale(shape: tuple[int, ...]) -> int:
    """The power of two that shrinks a frame to about 480×270, at which it is judged as a whole."""
    return 2 ** max(round(math.log2(shape[0] * shape[1] / _THUMBNAIL_PIXELS) / 2), 0)


def thumbnail(picture: np.ndarray) -> np.ndarray:
    return downsample(picture, thumbnail_scale(picture.shape))


def downsample(picture: np.ndarray, factor: int) -> np.ndarray:
    height, width = picture.shape[:2]
    return resize(picture, (max(height // factor, 1), max(width // factor, 1)))


def resize(picture: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    if picture.shape[:2] == tuple(shape[:2]):
        return picture
    method = cv2.INTER_AREA if shape[0] < len(picture) else cv2.INTER_LINEAR
    return cv2.resize(picture, (shape[1], shape[0]), interpolation=method)


def resample(picture: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """`resize` that keeps detail crisp when it enlarges, and may overshoot for it."""
    if shape[0] <= len(picture):
        return resize(picture, shape)
    return cv2.resize(picture, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def magnitude(vectors: np.ndarray) -> np.ndarray:
    return np.hypot(vectors[..., :1], vectors[..., 1:2])


def gaussian(picture: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(picture, (0, 0), sigma)


def bounding_box(mask: np.ndarray, margin: int = 0) -> Box:
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    rows = slice(max(top - margin, 0), top + height + margin)
    return rows, slice(max(left - margin, 0), left + width + margin)


def disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def dilate(mask: Mask, pixels: int) -> Mask:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)) > 0


def despeckle(mask: Mask) -> Mask:
    """Removes specks with a median filter, and closes gaps and small holes."""
    clean = cv2.medianBlur(mask.astype(np.uint8), 3)
    return cv2.morphologyEx(clean, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8)) > 0


def grey(picture: Rgb) -> Plane:
    return cv2.transform(picture, np.full((1, 3), 1 / 3))


def max_difference(first: Rgb, second: Rgb) -> Plane:
    """The largest difference among the channels."""
    red, green, blue = cv2.split(cv2.absdiff(first, second))
    return cv2.max(cv2.max(red, green), blue)


def warp(
    picture: np.ndarray, moves: np.ndarray, box: Box | None = None, method: int = cv2.INTER_LINEAR
) -> np.ndarray:
    """Warps backwards: result(x) = picture(x + moves(x)), over a box or the whole picture."""
    places = moves + _grid(*picture.shape[:2])[box or ...]
    return cv2.remap(picture, places, None, method, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(2)
def _grid(height: int, width: int) -> np.ndarray:
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
