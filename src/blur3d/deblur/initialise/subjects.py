"""From each camera's outlines to subjects: which outlines belong together, and their hulls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import cv2
import numpy as np
from jaxtyping import Float

from blur3d.background.pixels import Mask, dilate
from blur3d.deblur.initialise.hull import Points, Silhouette, in_hull
from blur3d.deblur.viewpoint import Viewpoint


@dataclass(frozen=True, eq=False)
class Subject:
    outlines: dict[int, Mask]
    """By the number of the view."""
    centre: Float[np.ndarray, " 3"]


def match(views: Sequence[Viewpoint], outlines: Sequence[Sequence[Mask]]) -> list[Subject]:
    """Groups the outlines whose centres' rays meet and whose lengths agree there, best first.

    A subject is in two views or more, and an outline is of one subject at most.
    """
    shapes = {
        (number, index): _shape(views[number], outline)
        for number, own in enumerate(outlines)
        for index, outline in enumerate(own)
    }
    subjects: list[Subject] = []
    while True:
        pairs = (pair for pair in combinations(shapes, 2) if pair[0][0] != pair[1][0])
        groups = [group for pair in pairs if (group := _group(views, shapes, pair))]
        if not groups:
            return subjects
        _, members, centre = max(groups, key=lambda group: group[0])
        subjects.append(Subject({view: outlines[view][index] for view, index in members}, centre))
        shapes = {key: shape for key, shape in shapes.items() if key not in members}


Key = tuple[int, int]
"""A view's number, and that of one of its outlines."""
Shape = tuple[np.ndarray, float]
"""An outline's centroid, and the angle of its deviation along its length."""


def _shape(view: Viewpoint, outline: Mask) -> Shape:
    pixels = np.argwhere(outline)[:, ::-1]
    variance = np.linalg.eigvalsh(np.cov(pixels.T, bias=True))[-1] + 1
    return pixels.mean(axis=0), np.sqrt(variance) / view.camera.fx


def _group(
    views: Sequence[Viewpoint], shapes: dict[Key, Shape], pair: tuple[Key, Key]
) -> tuple[float, list[Key], np.ndarray] | None:
    """The score, outlines and centre of the subject that a pair would be. None if it is none."""
    eyes = np.array([views[number].position for number, _ in pair])
    rays = np.array([views[key[0]].directions(shapes[key][0]) for key in pair])
    depths = np.linalg.lstsq(rays.T * (1, -1), eyes[1] - eyes[0])[0]
    if depths.min() <= 0:
        return None
    centre = (eyes + depths[:, None] * rays).mean(axis=0)
    length = np.sqrt(np.prod(depths * [shapes[key][1] for key in pair]))
    best: dict[int, tuple[float, Key]] = {}
    for key, (centroid, angle) in shapes.items():
        view = views[key[0]]
        pixel, depth = view.project(centre)
        if depth > 0:
            miss = np.linalg.norm(pixel - centroid) / view.camera.fx / angle
            score = 1 - miss - abs(np.log(angle * depth / length))
            if score > best.get(key[0], (0,))[0]:
                best[key[0]] = score, key
    members = [key for _, key in best.values()]
    return (sum(own[0] for own in best.values()), members, centre) if len(best) > 1 else None


def silhouettes(
    moving: Sequence[Silhouette], subject: Subject, subjects: Sequence[Subject]
) -> list[Silhouette]:
    """One of `subjects`, in the views that outline it.

    What moves counts for the nearest outline, since SAM misses blurred limbs and what is carried.
    Another subject's outline hides what lies behind that subject.
    """
    found = []
    for number, outline in subject.outlines.items():
        each, own = moving[number], np.ones(outline.shape, bool)
        disparity = each.disparity.copy()
        for other in (s for s in subjects if s is not subject and number in s.outlines):
            own &= _distances(outline) <= _distances(other.outlines[number])
            near, far = (each.view.project(s.centre)[1] for s in (other, subject))
            if near < far:
                disparity[dilate(other.outlines[number], 1)] = 2 / (near + far)
        disparity[dilate(outline, 1)] = 0  # A still part is in the static field too.
        found.append(
            replace(
                each,
                wanted=outline | each.wanted & own & ~each.ghosted,
                allowed=dilate(outline, 1) | each.allowed & own,
                ghosted=np.zeros_like(outline),
                dimmed=each.dimmed & ~outline,
                disparity=disparity,
            )
        )
    return found


def trimmed(cells: Points, moving: Sequence[Silhouette], subject: Subject) -> Points:
    """Lets the views that have no outline carve a hull too, but for what all outlines hold."""
    if len(subject.outlines) == len(moving):
        return cells
    held = np.ones(len(cells), bool)
    for number, outline in subject.outlines.items():
        where, _, inside = moving[number].view.look_up(cells)
        held &= dilate(outline, 1)[where] | ~inside
    return cells[held | in_hull(moving, cells)]


def _distances(outline: Mask) -> np.ndarray:
    return cv2.distanceTransform((~outline).astype(np.uint8), cv2.DIST_L2, 3)
