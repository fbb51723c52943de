"""What a camera would see if nothing moved, and how a frame differs from that.

Pictures are `restore`'s tones, at the size at which it surveys a frame.
"""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np
from jaxtyping import Bool, UInt8
from scipy import ndimage

from blur3d.background.lighting import gain
from blur3d.background.montage import plate_weights
from blur3d.background.pixels import Picture, Plane, disc, distance, grey, resize, soften

Mask = Bool[np.ndarray, "height width"]
Marks = UInt8[np.ndarray, "height width"]

SAME, DIMMED, CHANGED = 0, 1, 2
"""Marks of a pixel. A dimmed one may be a shadow."""

_FAINT_TONE, _NOISES = 0.03, 4
"""A pixel has changed past this tone, and past so many times the usual difference."""
_BUSY = 0.2
"""Where more of the frames than this differ from the median, the median may be the subject."""
_MARGIN_PX = 12
_SMALLEST_REST_PX, _WEAKER_EDGE = 20, 0.8
_DEEPEST_SHADOW = 0.45
"""As a share of the plate's tone. A deeper one is known by the texture that it leaves."""
_SAME_TEXTURE = 0.8


def plate_shares(
    samples: Sequence[Picture], masks: Sequence[Mask] | None, most: int
) -> list[Plane]:
    """Each sample's share in the plate. The graph cut works on at most `most` pixels."""
    usual = np.sort(samples, axis=0)[len(samples) // 2]
    samples = [sample / gain(usual, sample) for sample in samples]
    clear = np.array([~grown(mask, 2) for mask in masks]) if masks else np.array(True)
    if masks:
        hidden = ~clear & clear.any(axis=0)
        usual = np.nanmedian(np.where(hidden[..., None], np.nan, samples), axis=0)
    apart = np.array([soften(distance(sample, usual), 1) for sample in samples])
    threshold = _threshold(apart)
    shares = (clear + np.float32(1e-4)) / (1 + (3 * apart / threshold) ** 2) ** 2
    busy = grown(solid((apart > threshold).mean(axis=0) > _BUSY), _MARGIN_PX).astype(np.uint8)
    shares /= shares.sum(axis=0)
    if not masks and busy.any() and len(samples) >= 3:
        left, top, width, height = cv2.boundingRect(busy)
        box, factor = np.s_[top : top + height, left : left + width], (most / width / height) ** 0.5
        size = [max(round(side * min(factor, 1)), 24) for side in (height, width)]
        chosen = plate_weights([resize(sample[box], (*size,)).copy() for sample in samples])
        blend = soften(busy.astype(np.float32), _MARGIN_PX / 4)[box]
        for share, weight in zip(shares, chosen, strict=True):
            share[box] += blend * (resize(weight, (height, width)) - share[box])
        shares = _alike(samples, shares, threshold)
    if not masks and len(samples) >= 5:
        shares = _without_what_rests(samples, shares, threshold)
    if busy.any():
        shares = _without_shadows(samples, shares, threshold)
    return list(shares)


def _alike(samples: Sequence[Picture], shares: np.ndarray, threshold: float) -> np.ndarray:
    """Shares in which the faint ends of streaks, which a shrunk picture hides, count for less."""
    plate = _mixed(samples, shares)
    apart = np.array([soften(distance(sample, plate), 1) for sample in samples])
    shares = (shares + 1e-3) / (1 + (3 * apart / threshold) ** 2) ** 2
    return shares / shares.sum(axis=0)


def _without_what_rests(
    samples: Sequence[Picture], shares: np.ndarray, threshold: float
) -> np.ndarray:
    """A thing that lies still for most of the clip passes for background, and what it hid does not.

    Where three samples running hold a second picture, the true background is the one with the
    weaker edge around that place.
    """
    plate = _mixed(samples, shares)
    changed = np.array([distance(sample, plate) > threshold for sample in samples])
    held = np.array([distance(*pair) < threshold for pair in pairwise(samples)])
    steady = np.pad(changed[1:-1] & held[:-1] & held[1:], [(1, 1), (0, 0), (0, 0)])
    labels, count = ndimage.label(ndimage.binary_fill_holes(solid(steady.sum(axis=0) > 0)))
    for label, box in enumerate(ndimage.find_objects(labels) if count else (), start=1):
        place = labels == label
        showing = steady[:, *box][:, place[box]].mean(axis=1) > 0.5
        if place.sum() < _SMALLEST_REST_PX or not showing.any():
            continue
        own = np.broadcast_to((showing / showing.sum())[:, None, None], shares.shape)
        rim, other = grown(place, 1) & grown(~place, 2), _mixed(samples, own)
        edges = (
            cv2.morphologyEx(each, cv2.MORPH_GRADIENT, disc(1))[rim].sum()
            for each in (other, plate)
        )
        if np.divide(*edges) < _WEAKER_EDGE:
            shares = np.where(grown(place, 2), own, shares).astype(np.float32)
    return shares


def _without_shadows(
    samples: Sequence[Picture], shares: np.ndarray, threshold: float
) -> np.ndarray:
    """Where several samples show the plate's own texture but brighter, it holds a shadow."""
    plate = grey(_mixed(samples, shares))
    lit = np.array(
        [
            (soften(shade - plate, 1) > threshold) & (_likeness(shade, plate) > _SAME_TEXTURE)
            for shade in map(grey, samples)
        ]
    )
    place = grown(solid(np.count_nonzero(lit, axis=0) > _BUSY * len(lit)), 3)
    if not place.any():
        return shares
    shades = np.array([soften(grey(sample), 1) for sample in samples])[:, place]
    own = np.abs(shades - np.quantile(shades, 1 - _BUSY, axis=0, method="nearest")) < threshold / 2
    shares[:, place] = own / own.sum(axis=0)
    return shares


def _mixed(samples: Sequence[Picture], shares: np.ndarray) -> Picture:
    total = np.zeros_like(samples[0])
    for sample, share in zip(samples, shares, strict=True):
        cv2.accumulateProduct(sample, cv2.merge([share.astype(np.float32)] * 3), total)
    return total


def marks(frame: Picture, plate: Picture) -> Marks:
    """`plate` is lit as the frame is. A shadow darkens all channels by about one factor."""
    apart = distance(soften(frame, 0.8), soften(plate, 0.8))
    changed = apart > _threshold(apart)
    factor = grey(frame) / grey(plate)
    tint = soften(distance(frame, plate * factor[..., None]), 0.8)
    dimmed = (factor > _DEEPEST_SHADOW) & (tint < 0.01 + 0.15 * apart)
    dimmed |= (_likeness(grey(frame), grey(plate)) > _SAME_TEXTURE) & (tint < 0.01 + 0.3 * apart)
    dimmed &= factor < 1
    return changed.astype(np.uint8) * (np.uint8(CHANGED) - dimmed)


def _likeness(first: Plane, second: Plane) -> Plane:
    """The local correlation of their finest detail."""
    a, b = (each / soften(each, 1.5) - 1 for each in (first, second))
    return soften(a * b, 2) / np.sqrt(soften(a * a, 2) * soften(b * b, 2) + 1e-8)


def solid(mask: Mask) -> Mask:
    """Without specks, gaps and small holes."""
    clean = cv2.medianBlur(mask.astype(np.uint8), 3)
    return cv2.morphologyEx(clean, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8)) > 0


def grown(mask: Mask, pixels: int) -> Mask:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)) > 0


def _threshold(apart: np.ndarray) -> float:
    return max(_FAINT_TONE, _NOISES * float(np.median(apart[..., ::4, ::4])))
