"""What a camera would see if nothing moved, and how a frame differs from that.

Pictures are `restore`'s tones, at the size at which it surveys a frame.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Bool, UInt8

from blur3d.restore.lighting import gain
from blur3d.restore.montage import plate_weights
from blur3d.restore.pixels import Picture, Plane, distance, grey, resize, soften

Mask = Bool[np.ndarray, "height width"]
Marks = UInt8[np.ndarray, "height width"]

SAME, DIMMED, CHANGED = 0, 1, 2
"""Marks of a pixel. A dimmed one may be a shadow."""

_FAINT_TONE, _NOISES = 0.03, 4
"""A pixel has changed past this tone, and past so many times the usual difference."""
_BUSY = 0.2
"""Where more of the frames than this differ from the median, the median may be the subject."""
_MARGIN_PX = 12
_DEEPEST_SHADOW = 0.45
"""As a share of the plate's tone. A deeper one is known by the texture that it leaves."""
_SAME_TEXTURE = 0.8


def plate_shares(
    samples: Sequence[Picture], masks: Sequence[Mask] | None, most: int
) -> list[Plane]:
    """Each sample's share in the plate. The graph cut works on at most `most` pixels."""
    usual = np.sort(samples, axis=0)[len(samples) // 2]
    samples = [sample / gain(usual, sample) for sample in samples]
    if masks:
        clear = [np.float32(1.001) - grown(mask, 2) for mask in masks]
        return list(np.array(clear) / np.sum(clear, axis=0))
    apart = np.array([soften(distance(sample, usual), 1) for sample in samples])
    threshold = _threshold(apart)
    shares = 1 / (1 + (3 * apart / threshold) ** 2) ** 2
    busy = grown(solid((apart > threshold).mean(axis=0) > _BUSY), _MARGIN_PX).astype(np.uint8)
    shares /= shares.sum(axis=0)
    if busy.any() and len(samples) >= 3:
        left, top, width, height = cv2.boundingRect(busy)
        box, factor = np.s_[top : top + height, left : left + width], (most / width / height) ** 0.5
        size = [max(round(side * min(factor, 1)), 24) for side in (height, width)]
        chosen = plate_weights([resize(sample[box], (*size,)).copy() for sample in samples])
        blend = soften(busy.astype(np.float32), _MARGIN_PX / 4)[box]
        for share, weight in zip(shares, chosen, strict=True):
            share[box] += blend * (resize(weight, (height, width)) - share[box])
        shares = _alike(samples, shares, threshold)
    return list(shares)


def _alike(samples: Sequence[Picture], shares: np.ndarray, threshold: float) -> np.ndarray:
    """Shares in which the faint ends of streaks, which a shrunk picture hides, count for less."""
    plate = np.einsum("nyxc,nyx->yxc", samples, shares)
    apart = np.array([soften(distance(sample, plate), 1) for sample in samples])
    shares = (shares + 1e-3) / (1 + (3 * apart / threshold) ** 2) ** 2
    return shares / shares.sum(axis=0)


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
