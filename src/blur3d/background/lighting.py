"""Lighting the plate as a frame is lit: flicker, exposure drift and soft shadows."""

import cv2
import numpy as np

from blur3d.background.pixels import Picture, grey, resize, shrink, soften, survey_scale

# In tones or their logarithms, on a picture about 120 pixels long.
_SLIGHT = 0.05
"""A change of light that may be of any colour."""
_SHADOW_TINT, _SHADOW_EDGE = 0.025, 0.06
_SHADOW_RANGE = -0.9, 0.3
_SHADOW_STEP = 0.16
"""How much deeper a shadow may get in each round. A subject's edge is more abrupt."""
_ROUNDS = 10


def gain(reference: Picture, picture: Picture) -> np.ndarray:
    """By how much each channel of `picture` is brighter on the whole."""
    return np.median((picture / reference).reshape(-1, 3)[::7], axis=0)


def relit(plate: Picture, frame: Picture) -> Picture:
    return plate * resize(lighting(plate, frame), plate.shape)


def lighting(plate: Picture, frame: Picture) -> Picture:
    """A small, smooth factor, fitted where the frame looks like the plate in another light."""
    scale = 4 * survey_scale(plate.shape)
    behind, seen = shrink(plate, scale), shrink(frame, scale)
    overall = gain(behind, seen)
    ratio = np.log(seen / behind / overall)
    shade, brightness = grey(ratio), grey(seen)
    tint = np.abs(ratio - shade[..., None]).max(axis=2) * brightness
    edge = cv2.morphologyEx(shade, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) * brightness
    shadowy = np.exp(-((tint / _SHADOW_TINT) ** 2) - (edge / _SHADOW_EDGE) ** 2)
    shadowy *= (shade > _SHADOW_RANGE[0]) & (shade < _SHADOW_RANGE[1])
    field = _spread(ratio, np.exp(-((np.abs(ratio).max(axis=2) / _SLIGHT) ** 2)))
    for _ in range(_ROUNDS):
        field = _spread(ratio, shadowy / (1 + ((shade - grey(field)) / _SHADOW_STEP) ** 2) ** 2)
    return np.exp(field) * overall


def _spread(values: Picture, weights: np.ndarray) -> Picture:
    """A local weighted mean, which reaches further where there are no weights."""
    weighted = np.dstack([values * weights[..., None], weights])
    sums = soften(weighted, 2.5) + 0.03 * soften(weighted, 10)
    return sums[..., :3] / (sums[..., 3:] + 1e-3)
