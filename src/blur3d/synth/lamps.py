"""Clipped lamps hold more light than their pixels say, which shows once they are smeared.

Nothing in the picture tells how much. We take a lamp to be a small, round patch of clipped white
that daylight on a white thing does not explain, and all its constants are ours.
"""

from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float32, Int, Shaped

from blur3d.compiling import kernel
from blur3d.synth.exposure import Encoding

GAIN = 4.0
"""Two stops over white."""

CLIPPED = 249.5 / 255  # JPEG rings by a few levels.
PALE = 229.5 / 255
"""Clipped specks in a wall this bright are part of the wall."""
EXTENT = (0.08, 0.12)
"""Between these shares of the picture's longer side, a lamp becomes a white thing."""
COVER = (0.03, 0.06)
"""Between these shares of the picture in all, lamps become a pattern, such as print."""
COMPACT = 0.3
"""The share of its bounding box that a lamp's clipped part fills, at least."""
CELLS = 256

ELONGATION = (1.5, 2.0)
"""Between these ratios of its length to its width, a lamp becomes a dash or a window frame."""
SUNLIT = 124 / 255
"""A fifth of white's light. Paint reflects up to five times as much as a road, so on brighter
ground it clips by itself."""
ON_GROUND = (0.85, 0.95)
"""Between these shares of such ground around it, a lamp becomes paint. A lamp before the sky has
a pole or a housing."""
OTHER_WHITE = (0.5, 0.7)
"""Between these shares of all that is clipped, the sky, walls and lines show that white is the
shade of ordinary things here."""
DAY = (80 / 255, 120 / 255)
"""Between these shades of the picture's brightest tenth, night becomes day. At night, bright
ground is a lamp's halo, and other white is glare."""


class Lamps(NamedTuple):
    """The pixels to brighten, from the top down."""

    rows: Int[np.ndarray, " n"]
    columns: Int[np.ndarray, " n"]
    gains: Float32[np.ndarray, " n"]
    colours: int

    def mirrored(self, height: int, width: int) -> "Lamps":
        """With their images beyond each edge and corner."""
        y, x = (
            np.stack([-1 - at, at, 2 * n - 1 - at])
            for at, n in ((self.rows, height), (self.columns, width))
        )
        rows, columns, gains = (
            part.ravel() for part in np.broadcast_arrays(y[:, None], x, self.gains)
        )
        order = rows.argsort()
        return Lamps(rows[order], columns[order], gains[order], self.colours)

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
    cell = -(-max(image.shape[:2]) // CELLS)
    rows, columns = image.shape[0] // cell, image.shape[1] // cell
    if not encoding.srgb or min(rows, columns) < 3:
        return None
    step, image = max(cell // 2, 1), image[: rows * cell]
    clipped = _brighter(image, CLIPPED * encoding.white, step)[:, : columns * cell]
    image = image[:, : columns * cell, :colours]
    if not cv2.hasNonZero(clipped):
        return None
    # A lens spreads a lamp over several pixels.
    solid = cv2.erode(clipped, np.ones((1 + (step == 1), 2), np.uint8))
    cores = _touched(solid, rows, columns)
    if not cores.any():
        return None
    small = (
        image if cell == 1 else cv2.resize(image, (columns, rows), interpolation=cv2.INTER_NEAREST)
    )
    pale = _brighter(small, PALE * encoding.white) | cores.view(np.uint8)
    queue = np.empty((pale.size, 2), np.int32)
    if not _has_small_patch(pale.copy(), cores, EXTENT[1] * max(rows, columns), queue):
        return None
    count, patches, boxes, _ = cv2.connectedComponentsWithStats(pale)
    left, top, width, height, _ = boxes.T
    filled = np.bincount(patches[cores], minlength=count)
    inside = (left > 0) & (top > 0) & (left + width < columns) & (top + height < rows)
    compact = (filled > 0) & (filled >= COMPACT * (width - 1) * (height - 1))
    shares = np.interp(np.maximum(width, height) / max(rows, columns), EXTENT, (1, 0))
    shares *= inside & compact
    shares *= np.interp(filled @ (shares > 0) / cores.size, COVER, (1, 0))
    if not shares.any():
        return None
    if not by_day:
        y, x, owners = _clipped_pixels(image, patches * (shares > 0)[patches], encoding)
        shares *= np.interp(_elongation(y, x, owners, count), ELONGATION, (1, 0))
        shade = reduce(np.minimum, cv2.split(small)) / encoding.white
        day = np.interp(np.quantile(shade[::2, ::2], 0.9), DAY, (0, 1))
        shares *= 1 - day * np.interp(_around(shade > SUNLIT, patches, count), ON_GROUND, (0, 1))
        other_white = 1 - filled @ (shares > 0) / filled.sum()
        shares *= 1 - day * np.interp(other_white, OTHER_WHITE, (0, 1))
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
    clipped = _brighter(squares.reshape(-1, cell * cell, colours), CLIPPED * encoding.white)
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


def _touched(marks: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Whether each cell of a coarser grid holds any of the marks."""
    if len(marks) % rows:
        return cv2.resize(marks, (columns, rows), interpolation=cv2.INTER_AREA) > 0
    down, across = len(marks) // rows, marks.shape[1] // columns
    return cv2.dilate(marks, np.ones((down, across), np.uint8), anchor=(0, 0))[::down, ::across] > 0


@kernel
def _has_small_patch(pale: np.ndarray, cores: np.ndarray, extent: float, queue: np.ndarray) -> bool:
    """Whether a core lies in a pale patch that is within `extent` and clear of the frame.

    Most pictures have none, which a flood from each core shows in a few steps: it stops once the
    patch is too large, or meets one that was. It overwrites `pale`.
    """
    (rows, columns), flooding, large = pale.shape, 2, 3
    for y in range(rows):
        for x in range(columns):
            if not cores[y, x] or pale[y, x] == large:
                continue
            queue[0, 0], queue[0, 1], pale[y, x] = y, x, flooding
            done, found, small = 0, 1, True
            while small and done < found:
                i, j, done = queue[done, 0], queue[done, 1], done + 1
                small = 0 < i < rows - 1 and 0 < j < columns - 1
                small = small and max(abs(i - y), abs(j - x)) <= extent
                for near in range(9):
                    if not small:
                        break
                    row, column = i + near // 3 - 1, j + near % 3 - 1
                    if pale[row, column] == large:
                        small = False
                    elif pale[row, column] != 0 and pale[row, column] != flooding:
                        queue[found, 0], queue[found, 1], pale[row, column] = row, column, flooding
                        found += 1
            if small:
                return True
            for k in range(found):
                pale[queue[k, 0], queue[k, 1]] = large
    return False


def _brighter(image: np.ndarray, level: float, step: int = 1) -> np.ndarray:
    """255 where all colours are, in every `step`th row."""
    height, width = image.shape[:2]
    flat = np.ascontiguousarray(image).reshape(height, -1)
    flat.flags.writeable = False  # Else Numba compiles for both kinds.
    level = flat.dtype.type(level if flat.dtype.kind == "f" else round(level))
    _compare(flat, level, step, out := np.empty((-(-height // step), width), np.uint8))
    return out


@kernel
def _compare(image: np.ndarray, level: float, step: int, out: np.ndarray) -> None:
    channels = image.shape[1] // out.shape[1]
    for y in range(len(out)):
        row = image[y * step]
        if channels == 3:  # LLVM vectorises the loop only when it knows the count.
            for x in range(out.shape[1]):
                red, green, blue = (
                    row[np.uintp(3 * x)],
                    row[np.uintp(3 * x + 1)],
                    row[np.uintp(3 * x + 2)],
                )
                out[y, x] = 255 * ((red >= level) & (green >= level) & (blue >= level))
        else:
            for x in range(out.shape[1]):
                bright = True
                for c in range(3 if channels > 3 else 1):
                    bright &= row[x * channels + c] >= level
                out[y, x] = 255 * bright
