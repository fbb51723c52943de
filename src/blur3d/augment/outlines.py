"""Which pixels of a box are its object. Were it all of them, a detector could learn the edges."""

import cv2
import numpy as np
from jaxtyping import Bool, Float, Shaped

_DEPTH_BAND = 0.25
"""The object lies within this share of the depth at the box's middle."""
_SAMPLES_A_SIDE = 48
_MARGIN = 0.25
"""The share of a box's size that its surroundings reach beyond it."""
_SHADES = 12
"""The bins of each colour."""


def by_depth(depth: Float[np.ndarray, "rows columns"]) -> Bool[np.ndarray, "rows columns"]:
    """What lies at the distance of the box's middle."""
    inverse = 1 / depth
    rows, columns = (n // 4 for n in inverse.shape)
    middle = np.median(inverse[rows : len(inverse) - rows, columns : inverse.shape[1] - columns])
    return np.abs(inverse - middle) <= _DEPTH_BAND * middle


def by_colour(
    image: Shaped[np.ndarray, "height width channels"], left: int, top: int, right: int, bottom: int
) -> Bool[np.ndarray, "rows columns"]:
    """What is coloured like the box's middle rather than like its surroundings.

    Where colours tell nothing, it is the ellipse that fits the box.
    """
    steps = (np.arange(_SAMPLES_A_SIDE) + 0.5) / _SAMPLES_A_SIDE
    margin = round(_MARGIN * _SAMPLES_A_SIDE)
    shares = np.r_[steps[-margin:] - 1, steps, steps[:margin] + 1]
    y, x = (
        np.floor(low + shares * (high - low)).astype(int)
        for low, high in ((top, bottom), (left, right))
    )
    y, x, box = y[:, None], x[None], np.s_[margin:-margin, margin:-margin]
    around = (y >= 0) & (y < image.shape[0]) & (x >= 0) & (x < image.shape[1])
    around[box] = False
    colours = image[y.clip(0, image.shape[0] - 1), x.clip(0, image.shape[1] - 1), :3].astype(float)
    shades = (_SHADES - 1e-6) * (colours - colours.min()) / (np.ptp(colours) or 1)
    bins = shades.astype(int) @ _SHADES ** np.arange(shades.shape[2])

    radii = np.hypot(*np.meshgrid(2 * steps - 1, 2 * steps - 1))
    own, other = (_shares_of(bins[box][radii < 0.7]), _shares_of(bins[around]))
    odds = np.log(own / other)[bins[box]].clip(-2, 2) + 3 * (1 - radii)
    smooth = cv2.GaussianBlur(odds.astype(np.float32), (0, 0), _SAMPLES_A_SIDE / 24)
    return cv2.resize(smooth, (right - left, bottom - top)) > 0


def _shares_of(bins: np.ndarray) -> np.ndarray:
    return np.bincount(bins, minlength=_SHADES**3) / max(len(bins), 1) + 1e-3
