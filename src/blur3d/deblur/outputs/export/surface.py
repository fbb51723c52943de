"""An object's surface, from its voxels."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy import ndimage
from skimage.measure import marching_cubes

from blur3d.deblur.scene.moving_object import Voxels

_LEVEL = 0.25
"""The smoothed opacity at which the surface lies."""
_SMOOTHING_CELLS, _COLOUR_SMOOTHING_CELLS = 0.7, 0.4
_LEAST_SHARE = 0.02
"""Pieces smaller than this share of the largest are haze."""


@dataclass(frozen=True, eq=False)
class Surface:
    """In the object's frame. Triangles run anticlockwise from outside; a point cloud has none."""

    vertices: Float[np.ndarray, "vertex 3"]
    colours: Float[np.ndarray, "vertex 3"]
    """sRGB in 0..1."""
    triangles: Int[np.ndarray, "triangle 3"] | None


def surface_of(voxels: Voxels, *, points: bool = False) -> Surface | None:
    """None if the voxels hold nothing solid."""
    opacity = np.pad(voxels.opacity, 2)
    smooth = ndimage.gaussian_filter(opacity, _SMOOTHING_CELLS)
    pieces, count = ndimage.label(smooth > _LEVEL, np.ones((3, 3, 3)))
    if not count:
        return None
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    solid = (sizes >= _LEAST_SHARE * sizes.max())[pieces]
    smooth[(pieces > 0) & ~solid] = 0
    smooth[ndimage.binary_fill_holes(solid) & ~solid] = 1
    cells, triangles, _, _ = marching_cubes(
        np.pad(smooth, 1), _LEVEL, gradient_direction="ascent", allow_degenerate=False
    )
    cells -= 3
    vertices = voxels.origin + voxels.cell * cells
    return Surface(vertices, _colours(voxels, cells), None if points else triangles)


def _colours(voxels: Voxels, cells: Float[np.ndarray, "vertex 3"]) -> Float[np.ndarray, "vertex 3"]:
    """A local mean weighted by opacity, since clear voxels have no colour of their own."""

    def near(values: np.ndarray) -> np.ndarray:
        blurred = ndimage.gaussian_filter(values, _COLOUR_SMOOTHING_CELLS)
        return ndimage.map_coordinates(blurred, cells.T, order=1, mode="nearest")

    sums = [near(voxels.opacity * channel) for channel in np.moveaxis(voxels.colour, -1, 0)]
    return (sums / near(voxels.opacity).clip(min=1e-6)).T.clip(0, 1)
