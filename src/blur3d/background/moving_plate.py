"""The plate under a moving camera: the median of a frame and of four that are registered to it."""

from collections.abc import Sequence

import numpy as np

from blur3d.background.lighting import relight
from blur3d.background.pixels import Plane, Rgb, gaussian, max_difference

NEIGHBOURS = -4, -2, 2, 4
"""Frames so far away show a fast thing elsewhere, and still much the same view."""


def neighbours(index: int, shot: range) -> list[int]:
    """The frames that give one its plate. Near a shot's end, they come from the other side.

    >>> neighbours(10, range(20)), neighbours(0, range(20))
    ([6, 8, 12, 14], [5, 3, 2, 4])
    """
    others = [index + n if index + n in shot else index - n - np.sign(n) for n in NEIGHBOURS]
    return np.clip(others, shot[0], shot[-1]).tolist()


def moving_plate(picture: Rgb, registered: Sequence[Rgb]) -> tuple[Rgb, Plane]:
    """The plate in the picture's light, and its doubt: half the range of the middle three."""
    _, low, median, high, _ = np.sort([picture, *registered], axis=0).clip(min=picture.min())
    return relight(median, picture), gaussian(max_difference(low, high), 1.5) / 2
