"""How many images in a row show one scene. A video's frames tell little more than one of them."""

import numpy as np
from jaxtyping import Float

from blur3d.robustness.datasets.base import Rgb
from blur3d.robustness.resizing import resized

_SIDE = 16
_LEAST_VARIETY = 0.2
"""Where all pictures correlate by more than 1 minus this, as from a fixed camera, they share a
background, and likeness says little about what is in front of it."""


def likeness(image: Rgb) -> Float[np.ndarray, " n"]:
    """A tiny grey copy. The dot product of two is their correlation."""
    grey = resized(image, _SIDE, _SIDE).mean(axis=2).ravel()
    grey -= grey.mean()
    return (grey / max(float(np.linalg.norm(grey)), 1e-9)).astype(np.float32)


def run_length(likenesses: Float[np.ndarray, "images n"]) -> int:
    """An image and its neighbours, as far as they are half-way from any two images to being one."""
    count = len(likenesses)
    if count < 2:
        return 1
    usual = ((likenesses.sum(axis=0) ** 2).sum() - (likenesses**2).sum()) / count / (count - 1)
    alike, reach = usual + max(1 - usual, _LEAST_VARIETY) / 2, 0
    for lag in range(1, count // 2):
        if np.vdot(likenesses[lag:], likenesses[:-lag]) / (count - lag) < alike:
            break
        reach = lag
    return 1 + 2 * reach
