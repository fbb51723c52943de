"""Covering the part of a frame that needs the network with tiles that leave no seam."""

from itertools import product

import numpy as np
from jaxtyping import Bool
from scipy import ndimage

from blur3d.restore.pixels import Box, Plane

CELL = 16
"""The restorer halves a tile four times."""
OVERLAP = 48
MOST_SIDE = 768
"""A tile of this size takes about 400 MB."""


def cover(cells: Bool[np.ndarray, "rows columns"]) -> list[Box]:
    """Tiles, in pixels, around the marked cells. Each has a cell's margin, where there is room."""
    cells = ndimage.binary_dilation(cells, np.ones((3, 3)))
    while True:
        boxes, count = ndimage.find_objects(ndimage.label(cells)[0]), cells.sum()
        for box in boxes:
            cells[box] = True
        if cells.sum() == count:
            return [tile for box in boxes for tile in product(*map(_pieces, box))]


def feather(tile: Box) -> Plane:
    """A tile's weight in a mean with those that overlap it."""
    down, across = (np.arange(1, side.stop - side.start + 1, dtype=np.float32) for side in tile)
    return np.outer(*(np.minimum(ramp, ramp[::-1]).clip(max=OVERLAP) for ramp in (down, across)))


def _pieces(cells: slice) -> list[slice]:
    start, stop, shared = cells.start, cells.stop, OVERLAP // CELL
    count = max(-(-(stop - start - shared) // (MOST_SIDE // CELL - shared)), 1)
    ends = np.linspace(start, stop - shared, count + 1).round().astype(int).tolist()
    return [slice(CELL * ends[n], CELL * (ends[n + 1] + shared)) for n in range(count)]
