"""Lighting the plate as a frame is lit: flicker, exposure drift and soft shadows."""

import cv2
import numpy as np

from blur3d.background.pixels import Plane, Rgb, downsample, gaussian, grey, resize, thumbnail_scale

# In tones or their logarithms, on a picture about 120 pixels long.
_SLIGHT = 0.05
"""A change of light that may be of any colour."""
_SHADOW_TINT, _SHADOW_EDGE = 0.025, 0.06
_SHADOW_RANGE = -0.9, 0.3
_SHADOW_STEP = 0.16
"""How much deeper a shadow may get in each round. A subject's edge is more abrupt."""
_ROUNDS = 10


def gain(reference: Rgb, picture: Rgb) -> np.ndarray:
    """The median of picture / reference, for each channel."""
    return np.median((picture / reference).reshape(-1, 3)[::7], axis=0)


def relight(plate: Rgb, frame: Rgb) -> Rgb:
    return plate * resize(lighting(plate, frame), plate.shape)


def lighting(plate: Rgb, frame: Rgb) -> Rgb:
    """Fits a smooth factor L, at a quarter of a thumbnail's size, such that frame ≈ L·plate.

    It is a reweighted local mean of log(frame / plate) over the pixels that could be shadow.
    """
    scale = 4 * thumbnail_scale(plate.shape)
    behind, seen = downsample(plate, scale), downsample(frame, scale)
    overall = gain(behind, seen)
    ratio = np.log(seen / behind / overall)
    shade, brightness = grey(ratio), grey(seen)
    tint = np.abs(ratio - shade[..., None]).max(axis=2) * brightness
    edge = cv2.morphologyEx(shade, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) * brightness
    shadowy = np.exp(-((tint / _SHADOW_TINT) ** 2) - (edge / _SHADOW_EDGE) ** 2)
    shadowy *= (shade > _SHADOW_RANGE[0]) & (shade < _SHADOW_RANGE[1])
    weights = np.exp(-((np.abs(ratio).max(axis=2) / _SLIGHT) ** 2))
    for _ in range(_ROUNDS):
        smooth = _local_mean(shade, weights)[..., 0]
        weights = shadowy / (1 + ((shade - smooth) / _SHADOW_STEP) ** 2) ** 2
    return np.exp(_local_mean(ratio, weights)) * overall


def _local_mean(values: np.ndarray, weights: Plane) -> np.ndarray:
    """Normalised convolution, with a wide tail that fills in where there are no weights."""
    weighted = np.dstack([np.atleast_3d(values) * weights[..., None], weights])
    wide = gaussian(downsample(weighted, 2), 5)
    sums = gaussian(weighted, 2.5) + 0.03 * resize(wide, weighted.shape)
    return sums[..., :-1] / (sums[..., -1:] + 1e-3)
