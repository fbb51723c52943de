"""Rough depth for a street scene: from its labels, or from its camera alone."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from skimage.measure import label as connected

from blur3d.depth.ground import ground_depth
from blur3d.depth.maps import nearest_known
from blur3d.geometry.camera import Camera
from blur3d.robustness.datasets.base import IGNORE, Depth, Labels

GROUND = frozenset({"road", "pavement", "sidewalk", "terrain", "ground", "floor", "parking"})
"""Class names, in lower case, that lie on the ground."""

FARTHEST_M = 80.0
"""The depth of the farthest visible ground, which fixes the horizon."""

WALLS_M, END_M = 8.0, 30.0
"""How far to each side a street's walls stand, and how far ahead it ends."""


def street_depth(camera: Camera, width: int, height: int, camera_height_m: float) -> Depth:
    """An empty street, seen along its middle: flat ground, two side walls and an end wall.

    >>> street_depth(Camera(1, 1, 0, 0), 3, 2, camera_height_m=5).round(3).tolist()
    [[30.0, 8.0, 4.0], [5.0, 5.0, 4.0]]
    """
    sideways = abs(np.arange(width, dtype=np.float32) - camera.cx) / camera.fx
    walls = WALLS_M / np.maximum(sideways, WALLS_M / END_M)
    return np.minimum(ground_depth(camera, width, height, camera_height_m), walls, dtype=np.float32)


def ground_classes(classes: Sequence[str]) -> list[int]:
    return [index for index, name in enumerate(classes) if name.lower() in GROUND]


def label_depth(labels: Labels, classes: Sequence[str], fy: float, camera_height_m: float) -> Depth:
    """Ground lies on a plane, things stand upright at their foot's depth, and sky is infinite.

    A thing that touches no ground, such as a sign, has the depth of what is below it.
    """
    height, width = labels.shape
    if (labels != IGNORE).any():
        labels = labels.ravel()[nearest_known(labels != IGNORE)]
    ground = np.isin(labels, ground_classes(classes))
    sky = np.isin(labels, [index for index, name in enumerate(classes) if name.lower() == "sky"])

    rows = np.arange(height)
    plane = 1 / FARTHEST_M + np.maximum(rows - _farthest_row(ground), 0) / (fy * camera_height_m)
    inverse = np.where(ground, plane[:, None], np.where(sky, 0, np.nan))

    supported = np.r_[ground[1:], np.ones((1, width), bool)]  # The bottom edge holds things too.
    things = connected(np.where(ground | sky, -1, labels.astype(int)), background=-1)
    for number, box in enumerate(ndimage.find_objects(things), 1):
        thing = things[box] == number
        feet = thing & supported[box]
        if (columns := np.flatnonzero(feet.any(axis=0))).size:
            lowest = (feet * plane[box[0], None]).max(axis=0)[columns]
            np.copyto(inverse[box], np.interp(range(thing.shape[1]), columns, lowest), where=thing)

    known_rows = np.where(np.isnan(inverse), height, rows[:, None])
    below = np.minimum.accumulate(known_rows[::-1], axis=0)[::-1]
    with np.errstate(divide="ignore"):
        return (1 / np.take_along_axis(inverse, below, axis=0)).astype(np.float32)


def _farthest_row(ground: np.ndarray) -> float:
    """The top of the largest patch of ground: stray patches may lie anywhere."""
    if not ground.any():
        return len(ground) / 2
    patches = connected(ground)
    largest = np.bincount(patches[ground]).argmax()
    return float(np.percentile(np.nonzero(patches == largest)[0], 0.2))
