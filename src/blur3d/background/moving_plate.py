"""The plate under a moving camera: the median of a frame and of some that are registered to it."""

from collections.abc import Sequence

import numpy as np

from blur3d.background.foreground import noise_map, residual
from blur3d.background.lighting import relight
from blur3d.background.pixels import Plane, Rgb

NEIGHBOURS, _SPACING = 8, 3
"""Most of them show a thing elsewhere, if it moves by a tenth of its width in a frame."""


def neighbours(index: int, shot: range) -> list[int]:
    """The frames that give one its plate, nearest first. Successive frames share most of theirs.

    >>> neighbours(20, range(50)), neighbours(0, range(5))
    ([21, 18, 24, 15, 27, 12, 30, 9], [1, 2, 3, 4])
    """
    spaced = shot[:: max(min(_SPACING, len(shot) // NEIGHBOURS), 1)]
    middle = (index - shot.start) // spaced.step
    near = set(spaced[max(middle - NEIGHBOURS, 0) : middle + NEIGHBOURS + 1]) - {index}
    return sorted(near, key=lambda other: (abs(other - index), other))[:NEIGHBOURS]


def moving_plate(samples: Sequence[Rgb]) -> tuple[Rgb, Plane]:
    """The plate in the first frame's light, and how far the frames usually are from it."""
    picture = samples[0]
    median = np.sort(samples, axis=0)[len(samples) // 2].clip(min=picture.min())
    return relight(median, picture), noise_map(residual(each, median) for each in samples)
