"""What a depth map's values tell about it, where its file says nothing."""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np
from jaxtyping import Bool, Float, Num

_SAMPLES_A_SIDE = 256
_NEAR_ZERO = 1 / 10
"""A share of the median. Holes are 0 too, but real depth does not creep down to them."""
_AT_ZERO = 1 / 200
"""A share of the median. Nothing is so near, but a map whose minimum was subtracted starts here."""
_MOST_NEGATIVE = 1 / 100
"""A share of the pixels. Holes may be negative too, but they all have one value."""
_DOWNWARD_GROWTH = 1.15
"""The bottom quarter's median over the top one's, from which a map counts as sloping."""
_FLAT_AS_DEPTH = 0.55
"""The share of flat places that must be flat as depth, and not as its inverse, to vouch for it."""
_STEP = 1.03
"""The ratio of two depths from which one thing stands before another."""
_WEIGHT_OF_STEPS, _WEIGHT_OF_SLOPE = 1 / 8, 1 / 100
"""Against 1 for flatness, which is geometry: gaps between things look like things in inverse depth,
and not every camera is upright."""
_LEAD, _ENOUGH = 1.5, 1 / 2000
"""The clues for depth outweigh those against by this factor, and then by this share of places."""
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
    if not (known := (sample := _sampled(stored)) > 0).any():
        return None
    if _fades_to_zero(finite, np.median(sample[known])):
        return "fades to 0, which no distance does"
    as_depth, as_inverse = _flatness(sample)
    if _slope(sample) > _DOWNWARD_GROWTH and as_depth < _FLAT_AS_DEPTH * (as_depth + as_inverse):
        return "grows towards the bottom of the picture, where things are usually nearer"
    return None


def shows_depth(values: Num[np.ndarray, "rows columns"]) -> bool:
    """Whether a map, at any scale and any way up, shows that it is depth and not its inverse.

    In depth, planes are flat as in space, small things stand before their surroundings, and the
    bottom is nearer. Inverse depth has each clue reversed, and a map with no clue shows nothing.
    What is drawn by hand passes: a tiny map, an even one, or a ramp that is near at the bottom.
    """
    sample = _sampled(values)
    if min(sample.shape) < 8 or np.unique(sample[sample > 0]).size < 2:
        return True
    slope = _slope(sample)
    slopes = np.array([slope < 1 / _DOWNWARD_GROWTH, slope > _DOWNWARD_GROWTH])
    flat, steps = _flatness(sample), _steps(sample)
    if slopes[0] and steps[0] >= steps[1] and _is_ramp(sample):
        return True
    for_it, against = flat + _WEIGHT_OF_STEPS * steps + _WEIGHT_OF_SLOPE * slopes
    return bool(for_it > _LEAD * against + _ENOUGH)


def _sampled(stored: np.ndarray) -> np.ndarray:
    """A few hundred values a side, with NaN for holes and the sky."""
    step = max(min(stored.shape) // _SAMPLES_A_SIDE, 1)
    sample = stored[::step, ::step].astype(float)
    return np.where((sample > 0) & (sample < np.inf) & (sample != 65535), sample, np.nan)


def _fades_to_zero(values: np.ndarray, median: float) -> bool:
    """Whether it reaches 0, with values in each fifth of the way there or many at its very end."""
    positive = values[values > 0].astype(np.float32)
    counts, _ = np.histogram(positive, 5, (0, _NEAR_ZERO * median))
    at_zero = (positive < _AT_ZERO * median).mean() > 1e-3
    return bool(values.min() <= 0 and (counts.all() or at_zero))


def _slope(depth: np.ndarray) -> float:
    """The bottom quarter's median over the top one's."""
    quarter = len(depth) // 4
    top, bottom = (part[part > 0] for part in (depth[:quarter], depth[-quarter:]))
    if not bottom.size:
        return 1
    top = top if top.size else depth[depth > 0][: bottom.size]  # Under an unknown sky.
    return float(np.median(bottom) / np.median(top))


def _is_ramp(values: np.ndarray) -> bool:
    """Whether most of it falls evenly from the top row to the bottom one."""
    ramp = np.linspace(np.median(values[0]), np.median(values[-1]), len(values))[:, None]
    return bool((abs(values / ramp - 1) < 0.01).mean() > 0.5)


def _flatness(values: np.ndarray) -> Float[np.ndarray, " 2"]:
    """The shares of the known places that are flat as depth, and as inverse depth.

    On a plane, inverse depth is the mean of its neighbours', and depth their harmonic mean.
    """
    counts, places = np.zeros(2), 0
    for before, middle, after in _triples(values, (8, 16, 32)):
        mean, harmonic = (before + after) / 2, 2 / (1 / before + 1 / after)
        slack = np.where(mean > 1.001 * harmonic, (mean - harmonic) / 3, 0)
        counts += (abs(middle - harmonic) < slack).sum(), (abs(middle - mean) < slack).sum()
        places += (mean + middle > 0).sum()
    return counts / max(places, 1)


def _steps(values: np.ndarray) -> Float[np.ndarray, " 2"]:
    """The shares of the known places that lie before one surface on both sides, and behind it."""
    counts, places = np.zeros(2), 0
    for before, middle, after in _triples(np.log(values), (3, 6, 12)):
        gap, least = (before + after) / 2 - middle, np.log(_STEP) + 1.5 * abs(before - after)
        counts += (gap > least).sum(), (gap < -least).sum()
        places += np.isfinite(gap).sum()
    return counts / max(places, 1)


def _triples(values: np.ndarray, shares: tuple[int, ...]) -> Iterator[tuple[np.ndarray, ...]]:
    """Each value between its two neighbours, down and across, at one in so many of the height."""
    for lines, parts in product((values, values.T), shares):
        reach = max(len(values) // parts, 1)
        yield lines[: -2 * reach], lines[reach:-reach], lines[2 * reach :]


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
