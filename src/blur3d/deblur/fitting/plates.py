"""What a camera would see if nothing moved, and how each frame differs from it. On small frames."""

import warnings
from itertools import pairwise

import cv2
import numpy as np
from jaxtyping import Bool, UInt8
from scipy import ndimage

Image = UInt8[np.ndarray, "height width 3"]
Samples = UInt8[np.ndarray, "frame height width 3"]

SAME, DIMMED, CHANGED = 0, 1, 2
"""Marks of a pixel. A dimmed one may be a shadow."""

_LEAST_CHANGE = 10
"""In 8-bit levels."""
_SMALLEST_GHOST_PX = 20


def difference(a: Image, b: Image) -> UInt8[np.ndarray, "height width"]:
    red, green, blue = cv2.split(cv2.absdiff(a, b))
    return np.maximum(np.maximum(red, green), blue)


def background(
    samples: Samples, masks: Bool[np.ndarray, "frame height width"] | None
) -> tuple[Image, float]:
    """The plate, and the least difference from it that is more than noise."""
    plate = np.sort(samples, axis=0, kind="stable")[len(samples) // 2]
    if masks is not None:
        covered = masks.any(axis=0) & ~masks.all(axis=0)
        clear = np.where(masks[:, covered, None], np.nan, samples[:, covered])
        with warnings.catch_warnings(action="ignore"):
            plate[covered] = np.nanmedian(clear, axis=0)
    differences = np.array([difference(sample, plate) for sample in samples])
    threshold = max(_LEAST_CHANGE, 4 * float(np.median(differences[:, ::3, ::3])))
    if masks is None and len(samples) >= 5:
        busy = (differences > threshold / 2).mean(axis=0) > 0.35
        plate[busy] = _commonest(samples[:, busy], threshold / 3)
        plate = _without_resting_objects(plate, samples, threshold)
    return plate, threshold


def marks(frame: Image, plate: Image, changed: Bool[np.ndarray, "height width"]) -> np.ndarray:
    """A shadow darkens all channels by about one factor."""
    now, before = frame[changed] + np.float32(8), plate[changed] + np.float32(8)
    factor = now.sum(axis=1, keepdims=True) / before.sum(axis=1, keepdims=True)
    tint = np.abs(now - factor * before).max(axis=1, initial=0)
    dimmed = (factor[:, 0] < 1) & (tint < 4 + 0.2 * (before - now).mean(axis=1))
    result = np.full(changed.shape, SAME, np.uint8)
    result[changed] = np.where(dimmed, DIMMED, CHANGED)
    return result


def _commonest(values: UInt8[np.ndarray, "frame pixel 3"], tolerance: float) -> np.ndarray:
    """Where objects pass in half of the frames, the median is theirs, but the mode is not."""
    wide = values.astype(np.int16)
    votes = [(np.abs(wide - value).max(axis=-1) <= tolerance).sum(axis=0) for value in wide]
    return values[np.argmax(votes, axis=0), np.arange(values.shape[1])]


def _without_resting_objects(plate: Image, samples: Samples, threshold: float) -> Image:
    """An object that rests for most of the clip is in the median, and what it hides is not.

    Where pixels hold a second value for four samples running, the true background is the one that
    joins its surroundings with the weaker seam.
    """
    changed = np.array([difference(sample, plate) > threshold for sample in samples])
    held = np.array([difference(a, b) < threshold / 2 for a, b in pairwise(samples)])
    steady = changed[1:-1] & held[:-1] & held[1:]
    middle = (steady.cumsum(axis=0, dtype=np.uint8) * 2 > steady.sum(axis=0)).argmax(axis=0)
    other = np.take_along_axis(samples[1:-1], middle[None, ..., None], axis=0)[0]
    other = np.where(steady.any(axis=0)[..., None], other, plate)
    labels, count = ndimage.label(ndimage.binary_fill_holes(steady.any(axis=0)))
    cross = ndimage.generate_binary_structure(2, 1).astype(np.uint8)
    seams = ndimage.grey_dilation(labels, footprint=cross) * (
        ndimage.grey_erosion(labels, footprint=cross) == 0
    )
    mine, theirs = (
        np.bincount(
            seams.ravel(),
            cv2.morphologyEx(image, cv2.MORPH_GRADIENT, cross).sum(axis=-1).ravel(),
            count + 1,
        )
        for image in (plate, other)
    )
    sizes = np.bincount(labels.ravel())
    lasting = np.bincount(labels.ravel(), steady.sum(axis=0).ravel()) >= 2 * sizes
    ghosts = (theirs < 0.75 * mine) & (sizes >= _SMALLEST_GHOST_PX) & lasting
    return np.where((ghosts[labels] & (labels > 0))[..., None], other, plate)
