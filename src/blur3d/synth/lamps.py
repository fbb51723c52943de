"""Clipped lamps hold more light than their pixels say, which shows once they are smeared.

Nothing in the picture tells how much. We take a lamp to be a small, round patch of clipped white
that daylight on a white thing does not explain, and all its constants are ours.
"""

from functools import reduce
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

_ELONGATION = (1.5, 2.0)
"""Between these ratios of its length to its width, a lamp becomes a dash or a window frame."""
_SUNLIT = 124 / 255
"""A fifth of white's light. Paint reflects up to five times as much as a road, so on brighter
ground it clips by itself."""
_ON_GROUND = (0.85, 0.95)
"""Between these shares of such ground around it, a lamp becomes paint. A lamp before the sky has
a pole or a housing."""
_OTHER_WHITE = (0.5, 0.7)
"""Between these shares of all that is clipped, the sky, walls and lines show that white is the
shade of ordinary things here."""
_DAY = (80 / 255, 120 / 255)
"""Between these shades of the picture's brightest tenth, night becomes day. At night, bright
ground is a lamp's halo, and other white is glare."""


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
    image: Shaped[np.ndarray, "height width channels"], encoding: Encoding, by_day: bool = False
) -> Lamps | None:
    """A patch that the frame cuts may be part of a wall or the sky, and is left alone.

    With `by_day`, what daylight explains counts too, as manifests of format 3 have it.
    """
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
    if not by_day:
        y, x, owners = _clipped_pixels(image, patches * (shares > 0)[patches], encoding)
        shares *= np.interp(_elongation(y, x, owners, count), _ELONGATION, (1, 0))
        shade = reduce(np.minimum, cv2.split(small)) / encoding.white
        day = np.interp(np.quantile(shade[::2, ::2], 0.9), _DAY, (0, 1))
        shares *= 1 - day * np.interp(_around(shade > _SUNLIT, patches, count), _ON_GROUND, (0, 1))
        other_white = 1 - filled @ (shares > 0) / filled.sum()
        shares *= 1 - day * np.interp(other_white, _OTHER_WHITE, (0, 1))
        if not shares.any():
            return None
    y, x, gains = _clipped_pixels(image, shares[patches], encoding)
    order = y.argsort()
    return Lamps(y[order], x[order], 1 + (GAIN - 1) * gains[order], colours)


def _clipped_pixels(
    image: np.ndarray, cells: np.ndarray, encoding: Encoding
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row and column of each one in or beside a cell that is not 0, and that cell's value."""
    (rows, columns), cell, colours = cells.shape, len(image) // len(cells), image.shape[2]
    grid = cv2.dilate(cells.astype(np.float32), np.ones((3, 3), np.uint8))
    y, x = np.divmod(np.flatnonzero(grid > 0), columns)
    squares = image.reshape(rows, cell, columns, cell, colours)[y, :, x]
    clipped = _brighter(squares.reshape(-1, cell * cell, colours), _CLIPPED * encoding.white)
    which, down, across = np.nonzero(clipped.reshape(-1, cell, cell))
    return y[which] * cell + down, x[which] * cell + across, grid[y, x][which]


def _elongation(y: np.ndarray, x: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    """Each patch's length over its width, at any slant, from its pixels' second moments."""
    owners, points = owners.astype(int), x + 1j * y
    areas = np.bincount(owners, minlength=count).clip(min=1)

    def mean(values: np.ndarray) -> np.ndarray:
        real, imaginary = (np.bincount(owners, part, count) for part in (values.real, values.imag))
        return (real + 1j * imaginary) / areas

    offsets = points - mean(points)[owners]
    spread = mean(abs(offsets) ** 2).real + 1 / 6  # A pixel has a spread of its own.
    lopsided = abs(mean(offsets**2))
    return np.sqrt((spread + lopsided) / (spread - lopsided))


def _around(values: np.ndarray, patches: np.ndarray, count: int) -> np.ndarray:
    """Their mean around each patch, past the cells that its edge brightens."""
    near, far = (cv2.dilate(patches.astype(np.float32), np.ones((n, n), np.uint8)) for n in (3, 7))
    owners = far[ring := (near == 0) & (far > 0)].astype(int)
    return np.bincount(owners, values[ring], count) / np.bincount(owners, None, count).clip(min=1)


def _brighter(image: np.ndarray, level: float) -> np.ndarray:
    """255 where all colours are."""
    colours = np.atleast_3d(image).shape[2]
    return cv2.inRange(image, (level,) * colours, (1e9,) * colours)
