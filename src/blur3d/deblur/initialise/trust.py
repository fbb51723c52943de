"""Which parts of a plate belong in the static field, and which depths may hide what moves."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Bool, Float

from blur3d.deblur.initialise.stereo import (
    StereoMap,
    agreeing,
    enlarge,
    share_around,
    shrunk,
    sources_of,
)
from blur3d.deblur.model.backdrop import Backdrop
from blur3d.deblur.viewpoint import Viewpoint

_REACH, _SUPPORT = 0.6, 0.2
"""A guess counts where sure pixels fill this share of a square of that share of the image."""
_DISSENT = 5
"""Times the usual difference between two cameras' colours of one point."""
_BLOB = np.ones((5, 5), np.uint8)
_DEPTH_RATIO = 1.03
_WELL_MATCHED = 0.55
"""In a crowd of cameras, and with this share of a view sure, the field is right in between too."""
_OCCLUDER_PIXELS = 500_000

Mask = Bool[np.ndarray, "height width"]


def supported(depth: StereoMap) -> Mask:
    """What other cameras see too, and the gaps and margins of that."""
    return depth.sure | depth.crowded | (share_around(depth.sure, _REACH) > _SUPPORT)


def outvoted(maps: Sequence[StereoMap], index: int, gains: Float[np.ndarray, "camera 3"]) -> Mask:
    """Where other cameras agree on a surface, and this one shows something else in its place."""
    depth, points, differences = maps[index], maps[index].points(), []
    mine = np.sqrt(depth.light / gains[index])
    for other in sources_of([each.view for each in maps], index):
        where, shared = agreeing(points, depth, maps[other])
        gap = np.abs(mine - np.sqrt(maps[other].light / gains[other])[where]).sum(axis=-1)
        differences.append(np.where(shared, gap, np.inf))
    gaps = np.array(differences)
    if not (usual := gaps[np.isfinite(gaps) & depth.sure]).size:
        return np.zeros_like(depth.sure)
    against = (np.isfinite(gaps).sum(axis=0) >= 2) & (
        gaps.min(axis=0) > _DISSENT * np.median(usual)
    )
    cores = cv2.morphologyEx((against & ~depth.sure).astype(np.uint8), cv2.MORPH_OPEN, _BLOB)
    return (cv2.dilate(cores, _BLOB, iterations=3) > 0) & (
        cv2.dilate((~depth.sure).view(np.uint8), _BLOB) > 0
    )


def plausible(depth: StereoMap, maps: Sequence[StereoMap]) -> Mask:
    """Sure pixels, and those supported guesses that no other camera sees through."""
    points, guessed = depth.points(), supported(depth) & ~depth.sure
    for other in maps[:: -(-len(maps) // 32)]:
        where, depths, inside = other.view.look_up(points[guessed])
        guessed[guessed] = ~(inside & other.sure[where] & (depths * other.disparity[where] < 0.96))
    return depth.sure | guessed


def occluder(
    backdrop: Backdrop, view: Viewpoint, depth: StereoMap
) -> Float[np.ndarray, "height width"]:
    """The field's disparity where stereo bears it out, and 0 elsewhere."""
    if not depth.sure.any():
        return np.zeros((view.height, view.width), np.float16)
    small = shrunk(view, _OCCLUDER_PIXELS)
    disparity = backdrop.render(small)[1].numpy()
    if not depth.crowded or depth.sure.mean() < _WELL_MATCHED:
        low = cv2.erode(np.where(depth.sure, depth.disparity, np.float32(1e9)), _BLOB)
        high = cv2.dilate(depth.disparity * depth.sure, _BLOB)
        disparity *= disparity * _DEPTH_RATIO > enlarge(low, small)
        disparity *= disparity < enlarge(high, small) * _DEPTH_RATIO
    return enlarge(disparity, view).astype(np.float16)
