"""A camera's own motion, from corners tracked between its frames."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from blur3d.background.lighting import gain
from blur3d.background.pixels import (
    Rgb,
    downsample,
    gaussian,
    grey,
    max_difference,
    thumbnail,
    thumbnail_scale,
)

Affine = Float[np.ndarray, "2 3"]
"""A map from one picture's pixels to another's."""
Points = Float[np.ndarray, "corners 2"]

_CORNERS = 300
_INLIER_PX = 0.7
_LEAST_SPREAD = 0.3
"""The share of the picture that agreeing corners must span. Less may be the subject."""
_NEGLIGIBLE_PX = 0.1
_LEAST_AGREEMENT = 0.35
_LEAST_GAIN = 0.8
"""A move found in smaller pictures must leave under this share of their difference."""
_CELLS = 6
"""On each side of the grid over which drift is judged."""
_PATCH_PX, _SAME_PATCH = 15, 0.9
"""A corner is found again if the patches around it have this correlation."""


def register(reference: Rgb, picture: Rgb) -> Affine:
    """Fits the camera's motion since `reference`: the identity, unless corners all over agree."""
    scale, identity = thumbnail_scale(reference.shape), np.eye(2, 3)
    before = _contrast(reference)
    if len(corners := _corners(before)) < 8:
        return identity
    start, end = (
        (p + 0.5) * scale - 0.5 for p in (corners, _track(before, _contrast(picture), corners))
    )
    affine, inliers = cv2.estimateAffine2D(start, end, ransacReprojThreshold=_INLIER_PX * scale)
    if affine is None:
        return identity
    spread = cv2.contourArea(cv2.convexHull(corners[inliers[:, 0] > 0])) / before.size
    if spread < _LEAST_SPREAD or inliers.mean() < _LEAST_SPREAD:
        return identity
    return affine if displacement_px(affine, reference.shape) > _NEGLIGIBLE_PX * scale else identity


def camera_move(before: Rgb, after: Rgb) -> Float[np.ndarray, "3 3"] | None:
    """The map from one frame's pixels to another's, or None if none brings the two together.

    Under blur and parallax, too few corners agree on any move. In smaller pictures they do, and
    before plain walls the pictures themselves are aligned. Such a move must lower both the median
    difference, which a large subject's move does not, and the mean, which a treadmill's does not.
    """
    move, shrunk = register(before, after), [thumbnail(before), thumbnail(after)]
    if not np.array_equal(move, np.eye(2, 3)) and same_scene(warp_affine(before, move), after):
        return np.vstack([move, (0, 0, 1)])
    for factor, fit in (2, register), (4, register), (4, _align_densely):
        first, second = (downsample(each, factor) for each in shrunk)
        moved = warp_affine(first, move := fit(first, second))
        left, unmoved = (max_difference(each, second) for each in (moved, first))
        is_closer = all(f(left) < _LEAST_GAIN * f(unmoved) for f in (np.median, np.mean))
        if is_closer and same_scene(moved, second):
            sizes = np.divide(before.shape[1::-1], first.shape[1::-1])
            grow = np.vstack([np.c_[np.diag(sizes), (sizes - 1) / 2], (0, 0, 1)])
            return grow @ np.vstack([move, (0, 0, 1)]) @ np.linalg.inv(grow)
    return np.eye(3) if same_scene(before, after) else None


def drift_px(frames: Sequence[Rgb]) -> float | None:
    """The largest displacement from the middle frame that nearly all of the picture shares.

    Each cell of a grid gives the least displacement of the corners that are found again, so
    neither a large subject nor a change of light passes for motion. None if too few cells tell.
    """
    pictures, drifts = [*map(_contrast, frames)], []
    reference = pictures.pop(len(frames) // 2)
    corners = _corners(reference)
    cells = (corners * _CELLS // reference.shape[::-1]) @ (1, _CELLS)
    for picture in pictures if len(corners) else ():
        moved = _track(reference, picture, corners)
        found = np.vecdot(_patches(reference, corners), _patches(picture, moved)) > _SAME_PATCH
        distances = np.linalg.norm(moved - corners, axis=1)
        least = [distances[found & (cells == cell)].min() for cell in set(cells[found])]
        if len(least) >= _CELLS**2 / 3:
            drifts.append(np.quantile(least, 0.2))
    return float(max(drifts)) * thumbnail_scale(frames[0].shape) if drifts else None


def corner_displacements(affine: Affine, shape: tuple[int, ...]) -> Float[np.ndarray, "4 2"]:
    corners = np.array([[x, y, 1] for x in (0, shape[1]) for y in (0, shape[0])])
    return corners @ (affine - np.eye(2, 3)).T


def displacement_px(affine: Affine, shape: tuple[int, ...]) -> float:
    """How far a map moves the picture's corners, on average."""
    return float(np.linalg.norm(corner_displacements(affine, shape), axis=1).mean())


def warp_affine(picture: Rgb, affine: Affine, *, back: bool = False) -> Rgb:
    if np.array_equal(affine, np.eye(2, 3)):
        return picture
    flags = cv2.INTER_CUBIC | (cv2.WARP_INVERSE_MAP if back else 0)
    moved = cv2.warpAffine(
        picture, affine, picture.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return np.maximum(moved, picture.min())


def same_scene(first: Rgb, second: Rgb) -> bool:
    """Whether enough of the first's edges lie in the same place in the second, in any light."""
    first, second = thumbnail(first), thumbnail(second)
    first = first * gain(first, second)
    edges = cv2.morphologyEx(grey(first), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    edges, apart = gaussian(edges, 1.5) + 0.01, gaussian(max_difference(first, second), 1.5)
    return np.average(apart < edges / 2 + 0.01, weights=edges) > _LEAST_AGREEMENT


def _align_densely(reference: Rgb, picture: Rgb) -> Affine:
    """The map that correlates all pixels best (ECC), or the identity if none is found."""
    move, stop = np.eye(2, 3, dtype=np.float32), (cv2.TERM_CRITERIA_COUNT, 20, 0)
    pictures = grey(reference), grey(picture)
    try:
        found = cv2.findTransformECC(*pictures, move, cv2.MOTION_AFFINE, stop)
    except cv2.error:
        return np.eye(2, 3)
    return found[1]


def _contrast(picture: Rgb) -> np.ndarray:
    """A thumbnail's detail in 8 bits, over its local mean, so that the light does not matter."""
    shade = grey(thumbnail(picture))
    return cv2.convertScaleAbs(np.minimum(shade / gaussian(shade, 4), 2), alpha=127)


def _corners(picture: np.ndarray) -> Points:
    corners = cv2.goodFeaturesToTrack(picture, _CORNERS, 0.02, max(picture.shape) / 40)
    return np.empty((0, 2), np.float32) if corners is None else corners[:, 0]


def _patches(picture: np.ndarray, points: Points) -> Float[np.ndarray, "corners pixels"]:
    """The patches around these points, as unit vectors without their mean."""
    inside = points.clip(0, np.array(picture.shape[::-1]) - 1).tolist()
    patches = np.array([cv2.getRectSubPix(picture, (_PATCH_PX,) * 2, at).ravel() for at in inside])
    patches = patches - patches.mean(axis=1, keepdims=True)
    return patches / np.linalg.norm(patches, axis=1, keepdims=True).clip(min=1)


def _track(before: np.ndarray, after: np.ndarray, points: Points) -> Points:
    return cv2.calcOpticalFlowPyrLK(before, after, points, points.copy(), maxLevel=4)[0]
