"""Pictures as `restore` holds them, in *tones*: √(light + FLOOR), with white at about 1.

Tones are spaced much like sRGB's codes, so that errors count as the eye sees them. Their squares
are linear in light, so they can be averaged over an exposure.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from jaxtyping import Float32

Picture = Float32[np.ndarray, "height width 3"]
Plane = Float32[np.ndarray, "height width"]
Rgba = Float32[np.ndarray, "height width 4"]
Box = tuple[slice, slice]
"""Rows and columns."""

FLOOR = 0.003
DARKEST = 1e-4
"""No sum of light is taken to be less, so that its root has a slope."""
_SURVEY_PIXELS = 130_000


def to_tone(light: np.ndarray) -> np.ndarray:
    return np.sqrt(light + np.float32(FLOOR))


def to_light(tone: np.ndarray) -> np.ndarray:
    return np.maximum(tone, 0) ** 2 - np.float32(FLOOR)


def over(layer: np.ndarray, plate: np.ndarray) -> np.ndarray:
    """The tones of a premultiplied layer before a plate's light. Overlaps are averaged."""
    cover = layer[..., 3:]
    light = layer[..., :3] / np.maximum(cover, 1)
    light += np.maximum(1 - cover, 0) * plate[..., :3]
    return np.sqrt(np.maximum(light, DARKEST, out=light), out=light)


def survey_scale(shape: tuple[int, ...]) -> int:
    """The power of two that shrinks a frame to about 480×270, at which it is judged as a whole."""
    return 2 ** max(round(math.log2(shape[0] * shape[1] / _SURVEY_PIXELS) / 2), 0)


def shrink(picture: np.ndarray, factor: int) -> np.ndarray:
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


def length(vectors: np.ndarray) -> np.ndarray:
    return np.hypot(vectors[..., :1], vectors[..., 1:2])


def soften(picture: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(picture, (0, 0), sigma)


def bounds(mask: np.ndarray, margin: int = 0) -> Box:
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    rows = slice(max(top - margin, 0), top + height + margin)
    return rows, slice(max(left - margin, 0), left + width + margin)


def disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def grey(picture: Picture) -> Plane:
    return cv2.transform(picture, np.full((1, 3), 1 / 3))


def distance(first: Picture, second: Picture) -> Plane:
    """The largest difference among the channels."""
    red, green, blue = cv2.split(cv2.absdiff(first, second))
    return cv2.max(cv2.max(red, green), blue)


def warped(
    picture: np.ndarray, moves: np.ndarray, box: Box | None = None, method: int = cv2.INTER_LINEAR
) -> np.ndarray:
    """The picture at each pixel of a box (or of itself) plus that pixel's (x, y) move."""
    places = moves + _grid(*picture.shape[:2])[box or ...]
    return cv2.remap(picture, places, None, method, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(2)
def _grid(height: int, width: int) -> np.ndarray:
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
