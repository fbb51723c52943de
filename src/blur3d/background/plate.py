"""The clean plate: what a fixed camera would see if nothing moved.

It is a weighted mean of some frames, pixel by pixel. The weights are found on thumbnails, and
`blend` applies them at any size.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import cv2
import numpy as np
from jaxtyping import Float32
from scipy import ndimage

from blur3d.background.foreground import SAME_TEXTURE, noise_threshold, texture_correlation
from blur3d.background.lighting import gain
from blur3d.background.montage import montage_weights
from blur3d.background.pixels import (
    Mask,
    Rgb,
    despeckle,
    dilate,
    disc,
    gaussian,
    grey,
    max_difference,
    resize,
)

Weights = Float32[np.ndarray, "samples height width"]

SAMPLES = 24
"""How many frames make a plate."""
_BUSY = 0.2
"""Where more of the frames than this differ from the median, the median may be the subject."""
_MARGIN_PX = 12
_SMALLEST_REST_PX, _WEAKER_EDGE = 20, 0.8


def stratified_sample(frames: range, most: int = SAMPLES) -> list[int]:
    """One frame of each of `most` runs. Even steps could catch every stride in the same pose."""
    rng = np.random.default_rng(0)
    return [int(rng.choice(run)) for run in np.array_split(frames, min(most, len(frames)))]


def blend(frames: Iterable[Rgb], weights: Weights) -> Rgb:
    """Σ weight · frame, with the weights resized to the frames, which are read one at a time."""
    total = None
    for frame, weight in zip(frames, weights, strict=True):
        total = np.zeros_like(frame) if total is None else total
        own = resize(weight.astype(np.float32), frame.shape)
        cv2.accumulateProduct(frame, cv2.merge([own] * 3), total)
    assert total is not None
    return total


def plate_weights(
    samples: Sequence[Rgb], masks: Sequence[Mask] | None = None, cut_pixels: int = 130_000
) -> Weights:
    """Weighs each sample's pixels by their closeness to the median; a pixel's weights sum to 1.

    Where the median may be the subject, a photomontage takes its place.

    Args:
        samples: Thumbnails of aligned frames, in order.
        masks: What moves in each, if that is known.
        cut_pixels: The most pixels that the montage's graph cut works on.
    """
    median = np.sort(samples, axis=0)[len(samples) // 2]
    samples = [sample / gain(median, sample) for sample in samples]
    clear = np.array([~dilate(mask, 2) for mask in masks]) if masks else np.array(True)
    if masks:
        hidden = ~clear & clear.any(axis=0)
        median = np.nanmedian(np.where(hidden[..., None], np.nan, samples), axis=0)
    apart = np.array([gaussian(max_difference(sample, median), 1) for sample in samples])
    threshold = noise_threshold(apart)
    weights = (clear + np.float32(1e-4)) / (1 + (3 * apart / threshold) ** 2) ** 2
    busy = dilate(despeckle((apart > threshold).mean(axis=0) > _BUSY), _MARGIN_PX).astype(np.uint8)
    weights /= weights.sum(axis=0)
    if not masks and busy.any() and len(samples) >= 3:
        left, top, width, height = cv2.boundingRect(busy)
        box, factor = (
            np.s_[top : top + height, left : left + width],
            (cut_pixels / width / height) ** 0.5,
        )
        size = [max(round(side * min(factor, 1)), 24) for side in (height, width)]
        chosen = montage_weights([resize(sample[box], (*size,)).copy() for sample in samples])
        feather = gaussian(busy.astype(np.float32), _MARGIN_PX / 4)[box]
        for own, cut in zip(weights, chosen, strict=True):
            own[box] += feather * (resize(cut, (height, width)) - own[box])
        weights = _reweighted(samples, weights, threshold)
    if not masks and len(samples) >= 5:
        weights = _without_resting_objects(samples, weights, threshold)
    if busy.any():
        weights = _without_shadows(samples, weights, threshold)
    return weights


def _reweighted(samples: Sequence[Rgb], weights: Weights, threshold: float) -> Weights:
    """Weighs the samples against the plate so far. The montage is too coarse for faint streaks."""
    plate = blend(samples, weights)
    apart = np.array([gaussian(max_difference(sample, plate), 1) for sample in samples])
    weights = (weights + 1e-3) / (1 + (3 * apart / threshold) ** 2) ** 2
    return weights / weights.sum(axis=0)


def _without_resting_objects(samples: Sequence[Rgb], weights: Weights, threshold: float) -> Weights:
    """Takes out a thing that lies still for most of the clip, and so passes for background.

    Where three samples running hold a second picture, the true background is the one with the
    weaker edge around that place. The two must agree around it, or the second is a piece of a
    subject that paused.
    """
    plate = blend(samples, weights)
    changed = np.array([max_difference(sample, plate) > threshold for sample in samples])
    held = np.array([max_difference(*pair) < threshold for pair in pairwise(samples)])
    steady = np.pad(changed[1:-1] & held[:-1] & held[1:], [(1, 1), (0, 0), (0, 0)])
    labels, count = ndimage.label(ndimage.binary_fill_holes(despeckle(steady.sum(axis=0) > 0)))
    for label, box in enumerate(ndimage.find_objects(labels) if count else (), start=1):
        place = labels == label
        showing = steady[:, *box][:, place[box]].mean(axis=1) > 0.5
        if place.sum() < _SMALLEST_REST_PX or not showing.any():
            continue
        own = np.broadcast_to((showing / showing.sum())[:, None, None], weights.shape)
        rim, other = dilate(place, 1) & dilate(~place, 2), blend(samples, own)
        edges = (
            cv2.morphologyEx(each, cv2.MORPH_GRADIENT, disc(1))[rim].sum()
            for each in (other, plate)
        )
        around = dilate(place, 4) & ~dilate(place, 2)
        is_whole = (
            np.count_nonzero(max_difference(other, plate)[around] > threshold) < around.sum() / 2
        )
        if is_whole and np.divide(*edges) < _WEAKER_EDGE:
            weights = np.where(dilate(place, 2), own, weights).astype(np.float32)
    return weights


def _without_shadows(samples: Sequence[Rgb], weights: Weights, threshold: float) -> Weights:
    """Takes out shadows: places where several samples show the plate's texture, but brighter."""
    plate = grey(blend(samples, weights))
    lit = np.array(
        [
            (gaussian(shade - plate, 1) > threshold)
            & (texture_correlation(shade, plate) > SAME_TEXTURE)
            for shade in map(grey, samples)
        ]
    )
    place = dilate(despeckle(np.count_nonzero(lit, axis=0) > _BUSY * len(lit)), 3)
    if not place.any():
        return weights
    shades = np.array([gaussian(grey(sample), 1) for sample in samples])[:, place]
    own = np.abs(shades - np.quantile(shades, 1 - _BUSY, axis=0, method="nearest")) < threshold / 2
    weights[:, place] = own / own.sum(axis=0)
    return weights
