"""The visual hull of something that moves, in one frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Float
from scipy import ndimage

from blur3d.background.pixels import Mask
from blur3d.deblur.viewpoint import Viewpoint

Points = Float[np.ndarray, "n 3"]

_RAYS, _DEPTHS = 300, 160
"""Rays through the masks, and points on each, among which the hull's thickest place is sought."""
_NEAREST, _FARTHEST = 0.15, 40
"""In the normalised world."""
_CELLS = 12_000
_LEAST_CELL_PX = 1.7
_WIDEST_CELLS = 130
_THINNEST_PX = 1.4
_CLOSE_TOGETHER = 0.975
"""The length of the mean of their unit rays: two cameras 26° apart have this."""


@dataclass(frozen=True, eq=False)
class Silhouette:
    """What one small camera says of where something may be."""

    view: Viewpoint
    wanted: Mask
    """It changed, and nothing explains that yet."""
    allowed: Mask
    """It changed, or the camera cannot tell."""
    ghosted: Mask
    """The plate may show the subject there."""
    dimmed: Mask
    disparity: Float[np.ndarray, "height width"]

    @cached_property
    def inwards(self) -> Float[np.ndarray, "height width"]:
        """Pixels to the edge of what is wanted."""
        padded = np.pad(np.uint8(self.wanted), 1)
        return cv2.distanceTransform(padded, cv2.DIST_L2, 5)[1:-1, 1:-1]

    def look_up(self, points: Points) -> tuple[tuple, np.ndarray, np.ndarray]:
        """Like `Viewpoint.look_up`, but points at or behind the static surface are not seen."""
        where, depths, inside = self.view.look_up(points)
        return where, depths, inside & (depths * self.disparity[where] < 0.99)


def find_hull(
    silhouettes: Sequence[Silhouette], pixel: float, rng: np.random.Generator
) -> tuple[Points, float] | None:
    """The centres of the cells that join the hull's thickest place, and their size.

    `pixel` is that of a full frame, in the small cameras' pixels.
    """
    if not (place := thickest_place(silhouettes, silhouettes, rng)):
        return None
    seed, radius = place
    sizes = [abs(float(s.view.project(seed)[1])) / s.view.camera.fx for s in silhouettes]
    finest = _LEAST_CELL_PX * pixel * float(np.median(sizes))
    cell, box = max(radius / 4, finest), seed + 3 * radius * np.array([[-1], [1]])
    for _ in range(12):
        cells = _shortened(silhouettes, _joined(silhouettes, seed, box, cell), cell)
        if not len(cells):
            return None
        seed = cells[np.linalg.norm(cells - seed, axis=1).argmin()]  # It may have been cut off.
        ends = np.stack([cells.min(axis=0), cells.max(axis=0)])
        cut = np.abs(ends - box) < 1.5 * cell
        box = ends + np.array([[-1], [1]]) * np.where(cut, np.ptp(ends, axis=0).max() / 2, 3 * cell)
        fitting = max(cell * (len(cells) / _CELLS) ** (1 / 3), finest)
        fitting = max(fitting, np.ptp(box, axis=0).prod() ** (1 / 3) / _WIDEST_CELLS)
        if not cut.any() and abs(np.log(fitting / cell)) < 0.1:
            break
        cell = fitting
    return cells, float(cell)


def thickest_place(
    silhouettes: Sequence[Silhouette], starts: Sequence[Silhouette], rng: np.random.Generator
) -> tuple[Float[np.ndarray, " 3"], float] | None:
    """The largest ball in the hull, among those on rays through what `starts` want."""
    points = _candidates(starts, rng)
    points = points[in_hull(silhouettes, points)]
    if not len(points) or not (radii := _radii(silhouettes, points)).any():
        return None
    best = radii.argmax()
    if _ahead(silhouettes, points[best]) is not None:  # Such a hull may widen without end.
        best = (radii / np.linalg.norm(points - silhouettes[0].view.position, axis=1)).argmax()
    return points[best], radii[best]


def is_shadow(silhouettes: Sequence[Silhouette], cells: Points) -> bool:
    """Whether most cameras see a hull as a mere dimming, or as lying flat on the static surface."""
    shares = shadow_shares(silhouettes, cells) / (0.4, 0.85)
    return bool(np.median(shares.max(axis=1)) > 1)


def shadow_shares(silhouettes: Sequence[Silhouette], cells: Points) -> Float[np.ndarray, "n 2"]:
    """In each camera that sees them, the shares that only dim, and that lie on a static surface."""
    shares = []
    for each in silhouettes:
        where, depths, inside = each.view.look_up(cells)
        if (seen := inside & ((depth := depths * each.disparity[where]) < 1.02)).any():
            shares.append([each.dimmed[where][seen].mean(), (depth > 0.96)[seen].mean()])
    return np.reshape(shares, (-1, 2))


def _candidates(silhouettes: Sequence[Silhouette], rng: np.random.Generator) -> Points:
    points = [np.empty((0, 3))]
    for each in (each for each in silhouettes if each.wanted.any()):
        odds = each.inwards[each.wanted].astype(float)
        count = -(-_RAYS // len(silhouettes))
        y, x = rng.choice(np.argwhere(each.wanted), count, p=odds / odds.sum()).T
        shares = (np.arange(_DEPTHS) + rng.random((count, 1))) / _DEPTHS
        depths = _NEAREST * (_FARTHEST / _NEAREST) ** shares
        rays = each.view.directions(np.c_[x, y])[:, None] * depths[..., None]
        points.append(each.view.position + rays.reshape(-1, 3))
    return np.concatenate(points)


def in_hull(silhouettes: Sequence[Silhouette], points: Points) -> np.ndarray:
    """Most cameras must see a point, and one in eight of those may deny it: it may be late."""
    count, left = len(silhouettes), np.arange(len(points))
    seen, denied, wanted, dimmed = np.zeros((4, len(points)), np.int16)
    for each in silhouettes:
        where, _, visible = each.look_up(points[left])
        seen[left] += visible
        denied[left] += (visible & ~each.allowed[where]) * (2 - each.ghosted[where])
        wanted[left] += visible & each.wanted[where]
        dimmed[left] += visible & each.dimmed[where]
        left = left[denied[left] <= 2 * ((count + 3) // 8) + 1]
    enough = (seen >= max(2, min(3, count), count / 2)) & (
        denied <= 2 * ((seen + 3) // 8) + (seen > 3)
    )
    return enough & (wanted >= np.maximum(seen / 2, 2)) & (dimmed < 0.6 * seen)


def _radii(silhouettes: Sequence[Silhouette], points: Points) -> np.ndarray:
    """The radius that two in three of the cameras that see a point allow it."""
    allowed = np.full((len(points), len(silhouettes)), np.inf)
    for column, each in enumerate(silhouettes):
        where, depths, seen = each.look_up(points)
        pixels = each.inwards[where]
        radii = pixels * (pixels >= _THINNEST_PX) * depths / each.view.camera.fx
        allowed[seen, column] = radii[seen]
    seeing = np.isfinite(allowed).sum(axis=1)
    return np.sort(allowed, axis=1)[np.arange(len(points)), (seeing - 1) // 3]


def _ahead(silhouettes: Sequence[Silhouette], point: np.ndarray) -> np.ndarray | None:
    """The one direction in which the cameras see a point, if they stand so close together."""
    rays = point - np.array([each.view.position for each in silhouettes])
    mean = (rays / np.linalg.norm(rays, axis=1, keepdims=True)).mean(axis=0)
    return mean / np.linalg.norm(mean) if np.linalg.norm(mean) >= _CLOSE_TOGETHER else None


def _shortened(silhouettes: Sequence[Silhouette], cells: Points, cell: float) -> Points:
    """Cameras that stand close together leave a hull with long points, towards them and away.

    Such a hull is cut to be as deep as it is wide, around the depth at which it looks largest.
    """
    if not len(cells) or (ahead := _ahead(silhouettes, cells.mean(axis=0))) is None:
        return cells
    depths = (cells - np.mean([each.view.position for each in silhouettes], axis=0)) @ ahead
    slices = ((depths - depths.min()) / cell).astype(int)
    largest = ndimage.gaussian_filter1d(np.bincount(slices, depths**-2.0), 2).argmax()
    across = cells[np.abs(slices - largest) <= 1]
    half = np.linalg.norm(across - across.mean(axis=0), axis=1).max() / cell if len(across) else 0
    return cells[np.abs(slices - largest) <= half + 1] if half else cells


def _joined(
    silhouettes: Sequence[Silhouette], seed: np.ndarray, box: np.ndarray, cell: float
) -> Points:
    low, high = np.floor((box - seed) / cell).astype(int)
    points = seed + cell * (np.indices(high - low + 1).reshape(3, -1).T + low)
    inside = in_hull(silhouettes, points).reshape(high - low + 1)
    labels, _ = ndimage.label(ndimage.binary_dilation(inside), np.ones((3, 3, 3)))
    return points[(inside & (labels == labels[tuple(-low)])).ravel()]
