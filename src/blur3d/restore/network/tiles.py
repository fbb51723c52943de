"""Covering the part of a frame that needs the network with tiles that leave no seam."""

import numpy as np
from jaxtyping import Bool, Int

from blur3d.background.pixels import Box, Plane

Cells = Int[np.ndarray, "count 2"]
"""Rows and columns."""

CELL = 16
"""The restorer halves a tile four times."""
MOST_SIDE = 768
"""A tile of this size takes about 400 MB."""
_MARGIN = 1
"""The cells of context on each side of a tile. Tiles that meet overlap by twice as many."""
_WORTH_A_CUT = 0.9


def cover(wanted: Bool[np.ndarray, "rows columns"]) -> list[Box]:
    """Tiles, in pixels, around the wanted cells. A tile is cut in two wherever that saves work."""

    def ends(cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        first, last = cells.min(axis=0) - _MARGIN, cells.max(axis=0) + _MARGIN
        return np.maximum(first, 0), np.minimum(last + 1, wanted.shape)

    def area(*groups: Cells) -> int:
        return sum(np.subtract(*ends(cells)).prod() for cells in groups)

    def tiles(cells: Cells) -> list[Box]:
        (top, left), (bottom, right) = start, stop = CELL * np.array(ends(cells))
        if (stop - start).max() > MOST_SIDE:
            along = cells[:, np.argmax(stop - start)]
            cuts = [along < (along.min() + along.max()) / 2]
        else:
            cuts = [along < line for along in cells.T for line in np.unique(along)[1:]]
            cuts = [c for c in cuts if area(cells[c], cells[~c]) < _WORTH_A_CUT * area(cells)]
        if not cuts:
            return [(slice(top, bottom), slice(left, right))]
        best = min(cuts, key=lambda cut: area(cells[cut], cells[~cut]))
        return tiles(cells[best]) + tiles(cells[~best])

    return tiles(np.argwhere(wanted)) if wanted.any() else []


def feather(tile: Box) -> Plane:
    """A tile's weight in a mean with those that overlap it."""
    ramps = (np.arange(1, side.stop - side.start + 1, dtype=np.float32) for side in tile)
    down, across = (np.minimum(r, r[::-1]).clip(max=2 * _MARGIN * CELL) ** 2 for r in ramps)
    return np.outer(down, across)
