"""Following a tripod's tremor, and telling it from a camera that moves."""

import cv2
import numpy as np
from jaxtyping import Float

from blur3d.background.lighting import gain
from blur3d.background.pixels import Picture, Plane, distance, grey, shrink, soften, survey_scale

Shift = Float[np.ndarray, "2 3"]
"""An affine map from one picture's pixels to another's."""

_CORNERS = 300
_INLIER_PX = 0.7
_LEAST_SPREAD = 0.3
"""The share of the picture that agreeing corners must span. Less may be the subject."""
_UNFELT_PX = 0.1
_LEAST_AGREEMENT = 0.35


def find_shift(reference: Picture, picture: Picture) -> Shift:
    """How the camera has moved since `reference`. It has not, unless corners all over say so."""
    scale, none = survey_scale(reference.shape), np.eye(2, 3)
    before, after = (_contrast(shrink(each, scale)) for each in (reference, picture))
    corners = cv2.goodFeaturesToTrack(before, _CORNERS, 0.02, max(before.shape) / 40)
    if corners is None or len(corners) < 8:
        return none
    moved, _, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy(), maxLevel=4)
    start, end = ((points + 0.5) * scale - 0.5 for points in (corners, moved))
    shift, agree = cv2.estimateAffine2D(start, end, ransacReprojThreshold=_INLIER_PX * scale)
    if shift is None:
        return none
    spread = cv2.contourArea(cv2.convexHull(corners[agree[:, 0] > 0])) / before.size
    if spread < _LEAST_SPREAD or agree.mean() < _LEAST_SPREAD:
        return none
    return shift if travel_px(shift, reference.shape) > _UNFELT_PX * scale else none


def corner_moves(shift: Shift, shape: tuple[int, ...]) -> Float[np.ndarray, "4 2"]:
    corners = np.array([[x, y, 1] for x in (0, shape[1]) for y in (0, shape[0])])
    return corners @ (shift - np.eye(2, 3)).T


def travel_px(shift: Shift, shape: tuple[int, ...]) -> float:
    """How far a shift moves the picture's corners, on average."""
    return float(np.linalg.norm(corner_moves(shift, shape), axis=1).mean())


def shifted(picture: Picture, shift: Shift, *, back: bool = False) -> Picture:
    if np.array_equal(shift, np.eye(2, 3)):
        return picture
    flags = cv2.INTER_CUBIC | (cv2.WARP_INVERSE_MAP if back else 0)
    moved = cv2.warpAffine(
        picture, shift, picture.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return np.maximum(moved, picture.min())


def same_scene(first: Picture, second: Picture) -> bool:
    """Whether enough of the first's edges lie in the same place in the second, in any light."""
    first, second = (shrink(each, survey_scale(each.shape)) for each in (first, second))
    first = first * gain(first, second)
    edges = cv2.morphologyEx(grey(first), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    edges, apart = soften(edges, 1.5) + 0.01, soften(distance(first, second), 1.5)
    return np.average(apart < edges / 2 + 0.01, weights=edges) > _LEAST_AGREEMENT


def _contrast(picture: Picture) -> np.ndarray:
    """8-bit detail that does not change with the light."""
    shade: Plane = grey(picture)
    return cv2.convertScaleAbs(np.minimum(shade / soften(shade, 4), 2), alpha=127)
