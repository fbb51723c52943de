"""What a depth map's values tell about it, where its file says nothing."""

from itertools import product

import cv2
import numpy as np
from jaxtyping import Bool, Num

_SAMPLES_A_SIDE = 256
_NEAR_ZERO = 1 / 10
"""A share of the median. Holes are 0 too, but real depth does not creep down to them."""
_AT_ZERO = 1 / 200
"""A share of the median. Nothing is so near, but a map whose minimum was subtracted starts here."""
_MOST_NEGATIVE = 1 / 100
"""A share of the pixels. Holes may be negative too, but they all have one value."""
_DOWNWARD_GROWTH = 1.15
"""The bottom quarter's median over the top one's."""
_FLAT_AS_DEPTH = 0.55
"""The share of flat places that must be flat as depth, and not as its inverse, to vouch for it."""
_SKY_HEIGHT = 1 / 20
"""A share of the map's height. The unknown border of a registered sensor is thinner."""


def doubt_about(stored: Num[np.ndarray, "rows columns"]) -> str | None:
    """Why this may not be z-depth, as a phrase."""
    finite = stored[np.isfinite(stored)]
    if min(stored.shape) < 8 or not finite.size:
        return None
    low, high = float(finite.min()), float(finite.max())
    if stored.dtype.kind == "f" and 0 <= low < 0.02 and 0.98 < high <= 1:
        return "runs from 0 to 1, as normalised maps do"
    if low < high and np.isclose(high, (1, 255), rtol=1e-5).any():
        return f"ends at exactly {high:.0f}, as normalised maps do"
    if ((finite > low) & (finite < 0)).mean() > _MOST_NEGATIVE:
        return "has a range of negative values, which no distance has"
    if (low, high) == (0, 65535) and finite.max(where=finite < high, initial=0) > 0.9 * high:
        return "runs from 0 to 65535, as normalised maps do"
    step = max(min(stored.shape) // _SAMPLES_A_SIDE, 1)
    sample = stored[::step, ::step].astype(float)
    known = (sample > 0) & (sample < np.inf) & (sample != 65535)
    if not known.any():
        return None
    if _fades_to_zero(finite, np.median(sample[known])):
        return "fades to 0, which no distance does"
    sample[~known] = np.nan
    if _grows_downwards(sample) and _is_flat_as_inverse(sample):
        return "grows towards the bottom of the picture, where things are usually nearer"
    return None


def _fades_to_zero(values: np.ndarray, median: float) -> bool:
    """Whether it reaches 0, with values in each fifth of the way there or many at its very end."""
    positive = values[values > 0].astype(np.float32)
    counts, _ = np.histogram(positive, 5, (0, _NEAR_ZERO * median))
    at_zero = (positive < _AT_ZERO * median).mean() > 1e-3
    return bool(values.min() <= 0 and (counts.all() or at_zero))


def _grows_downwards(depth: np.ndarray) -> bool:
    quarter = len(depth) // 4
    top, bottom = (part[part > 0] for part in (depth[:quarter], depth[-quarter:]))
    if not bottom.size:
        return False
    top = top if top.size else depth[depth > 0][: bottom.size]  # Under an unknown sky.
    return bool(np.median(bottom) > _DOWNWARD_GROWTH * np.median(top))


def _is_flat_as_inverse(values: np.ndarray) -> bool:
    """On a plane, inverse depth is the mean of its neighbours', and depth their harmonic mean."""
    as_depth = as_inverse = 0
    for lines, parts in product((values, values.T), (8, 16, 32)):
        reach = max(len(values) // parts, 1)
        before, middle, after = lines[: -2 * reach], lines[reach:-reach], lines[2 * reach :]
        mean, harmonic = (before + after) / 2, 2 / (1 / before + 1 / after)
        slack = np.where(mean > 1.001 * harmonic, (mean - harmonic) / 3, 0)
        as_depth += (abs(middle - harmonic) < slack).sum()
        as_inverse += (abs(middle - mean) < slack).sum()
    return bool(as_depth < _FLAT_AS_DEPTH * (as_depth + as_inverse))


def saturated_sky(
    stored: Num[np.ndarray, "rows columns"], saturated: Bool[np.ndarray, "rows columns"]
) -> Bool[np.ndarray, "rows columns"]:
    """The pixels at the file's largest value that are too far to store, rather than unknown.

    Renderers clip the sky so, and some sensors mark their holes so. A file clips if such pixels
    hang from its top edge in a wide area, or if its other depths come near the limit. Even then,
    specks are holes.
    """
    mask, side = saturated.view(np.uint8), max(round(len(stored) * _SKY_HEIGHT), 3)
    hanging = saturated[:side].all(axis=0).view(np.uint8)
    wide = np.convolve(hanging, np.ones(2 * side), "same").max() == 2 * side
    if not (wide or stored.max(where=~saturated, initial=0) > 0.5 * stored.max()):
        return np.zeros_like(saturated)
    _, patches = cv2.connectedComponents(mask)
    solid = cv2.erode(mask, np.ones((3, 3), np.uint8)).view(bool)
    return np.isin(patches, np.unique(patches[solid]))
