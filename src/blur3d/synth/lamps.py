"""Clipped lamps hold more light than their pixels say, which shows once they are smeared.

Nothing in the picture tells how much. We take a lamp to be a small, compact patch of clipped white
with darker surroundings, and all its constants are ours.
"""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float32, Int, Shaped

from blur3d.synth.exposure import Encoding

GAIN = 4.0
"""Two stops over white."""

_CLIPPED = 249.5 / 255  # JPEG rings by a few levels.
_PALE = 229.5 / 255
"""Clipped specks in a wall this bright are part of the wall."""
_EXTENT = (0.08, 0.12)
"""Between these shares of the picture's longer side, a lamp becomes a white thing."""
_COVER = (0.03, 0.06)
"""Between these shares of the picture in all, lamps become a pattern, such as print."""
_COMPACT = 0.3
"""The share of its bounding box that a lamp's clipped part fills, at least."""
_CELLS = 256


class Lamps(NamedTuple):
    """The pixels to brighten, from the top down."""

    rows: Int[np.ndarray, " n"]
    columns: Int[np.ndarray, " n"]
    gains: Float32[np.ndarray, " n"]
    colours: int

    def brighten(self, light: Float32[np.ndarray, "rows columns _"], left: int, top: int) -> None:
        """`light` is the part of the picture that starts at (left, top)."""
        start, stop = self.rows.searchsorted((top, top + len(light))).tolist()
        if start < stop:
            y, x = self.rows[start:stop] - top, self.columns[start:stop] - left
            here = np.flatnonzero((x >= 0) & (x < light.shape[1]))
            light[y[here], x[here], : self.colours] *= self.gains[start + here, None]


def find_lamps(
    image: Shaped[np.ndarray, "height width channels"], encoding: Encoding
) -> Lamps | None:
    """A patch that the frame cuts may be part of a wall or the sky, and is left alone."""
    colours = 3 if image.shape[2] >= 3 else 1
    cell = -(-max(image.shape[:2]) // _CELLS)
    rows, columns = image.shape[0] // cell, image.shape[1] // cell
    if not encoding.srgb or min(rows, columns) < 3:
        return None
    image = image[: rows * cell, : columns * cell, :colours]
    step = max(cell // 2, 1)
    clipped = _brighter(image[::step], _CLIPPED * encoding.white)
    if not cv2.hasNonZero(clipped):
        return None
    # A lens spreads a lamp over several pixels.
    solid = cv2.erode(clipped, np.ones((1 + (step == 1), 2), np.uint8))
    cores = cv2.resize(solid, (columns, rows), interpolation=cv2.INTER_AREA) > 0
    if not cores.any():
        return None
    small = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_NEAREST)
    pale = _brighter(small, _PALE * encoding.white) | cores.view(np.uint8)
    count, patches, boxes, _ = cv2.connectedComponentsWithStats(pale)
    left, top, width, height, _ = boxes.T
    filled = np.bincount(patches[cores], minlength=count)
    inside = (left > 0) & (top > 0) & (left + width < columns) & (top + height < rows)
    compact = (filled > 0) & (filled >= _COMPACT * (width - 1) * (height - 1))
    shares = np.interp(np.maximum(width, height) / max(rows, columns), _EXTENT, (1, 0))
    shares *= inside & compact
    shares *= np.interp(filled @ (shares > 0) / cores.size, _COVER, (1, 0))
    if not shares.any():
        return None

    grid = cv2.dilate(shares.astype(np.float32).take(patches), np.ones((3, 3), np.uint8))
    y, x = np.divmod(np.flatnonzero(grid > 0), columns)
    squares = image.reshape(rows, cell, columns, cell, colours)[y, :, x]
    clipped = _brighter(squares.reshape(-1, cell * cell, colours), _CLIPPED * encoding.white)
    which, down, across = np.nonzero(clipped.reshape(-1, cell, cell))
    y, x, gains = y[which] * cell + down, x[which] * cell + across, grid[y, x][which]
    order = y.argsort()
    return Lamps(y[order], x[order], 1 + (GAIN - 1) * gains[order], colours)


def _brighter(image: np.ndarray, level: float) -> np.ndarray:
    """255 where all colours are."""
    colours = np.atleast_3d(image).shape[2]
    return cv2.inRange(image, (level,) * colours, (1e9,) * colours)
