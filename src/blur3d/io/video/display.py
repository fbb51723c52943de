"""How a player turns, mirrors and stretches the stored pictures."""

from dataclasses import dataclass
from fractions import Fraction

import cv2
import numpy as np

UPRIGHT = (1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)


@dataclass(frozen=True)
class Display:
    """Sizes are (width, height). Arrays are height × width, with or without channels."""

    stored_size: tuple[int, int]
    pixel_aspect: Fraction = Fraction(1)
    """A pixel's width over its height."""
    matrix: tuple[int, ...] = UPRIGHT
    """MP4's (a, b, u, c, d, v, x, y, w): the stored (p, q) is shown at (ap + cq, bp + dq)."""

    @property
    def shown_size(self) -> tuple[int, int]:
        width, height = self._stretched_size
        return (height, width) if self._axes[0] else (width, height)

    @property
    def downwards(self) -> tuple[int, int]:
        """The way from one stored row to the next, as the shown (x, y)."""
        swapped, across, down = self._axes
        return (across, 0) if swapped else (0, down)

    @property
    def orientation(self) -> int:
        """The turn, by EXIF's number for it."""
        swapped, *signs = self._axes
        return 1 + 4 * swapped + [[1, 1], [-1, 1], [-1, -1], [1, -1]].index(signs)

    def to_shown(self, stored: np.ndarray) -> np.ndarray:
        swapped, across, down = self._axes
        picture = _resized(stored, self._stretched_size)
        picture = picture.swapaxes(0, 1) if swapped else picture
        return np.ascontiguousarray(picture[::down, ::across])

    def to_stored(self, shown: np.ndarray) -> np.ndarray:
        """The inverse of `to_shown`. A picture of another size is resized."""
        swapped, across, down = self._axes
        picture = shown[::down, ::across]
        picture = picture.swapaxes(0, 1) if swapped else picture
        return _resized(np.ascontiguousarray(picture), self.stored_size)

    @property
    def _stretched_size(self) -> tuple[int, int]:
        width, height = self.stored_size
        return max(round(width * self.pixel_aspect), 1), height

    @property
    def _axes(self) -> tuple[bool, int, int]:
        """Whether rows become columns, and then the direction of the shown x and y."""
        a, b, _, c, d = self.matrix[:5]
        swapped = abs(b) + abs(c) > abs(a) + abs(d)
        across, down = (c, b) if swapped else (a, d)
        return swapped, -1 if across < 0 else 1, -1 if down < 0 else 1


def _resized(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if picture.shape[1::-1] == size:
        return picture
    how = cv2.INTER_AREA if size[0] < picture.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(picture, size, interpolation=how).reshape(*size[::-1], *picture.shape[2:])
