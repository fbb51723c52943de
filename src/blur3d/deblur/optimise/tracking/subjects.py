"""The people and animals in one frame, each with a hull from head to foot."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from blur3d.background.outlines import merged
from blur3d.background.pixels import Mask
from blur3d.deblur.initialise.hull import Points, Silhouette, find_hull, thickest_place
from blur3d.deblur.initialise.subjects import match, silhouettes, trimmed
from blur3d.deblur.model.splats import CENTRE
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.outliner import Outliner, SubjectClick
from blur3d.deblur.optimise.plates import cleared_plates
from blur3d.deblur.optimise.thumbnails import Thumbnail
from blur3d.threads import spread


@dataclass(frozen=True)
class SubjectConfig:
    cameras: int = 6
    """At most so many are outlined. The others' plates are cleared by the hull."""
    moving_share: float = 0.1
    """An outline of which less differs from the plate is a bystander's. An arm is about this."""
    taken_share: float = 0.5
    """A subject has a body already if so much of its hull lies at one."""
    reach_cells: float = 3
    """Half a limb's thickness: splats are on the skin, and a hull is solid."""


_CONFIG = SubjectConfig()


def new_subjects(
    context: FitContext, state: FitState, time: int
) -> Iterator[tuple[FitState, Points, float]]:
    """Each subject that has no body: the state with plates that are clear of it, and its hull."""
    if not context.outliner or any(store.masked for store in context.stores):
        return  # A user's masks have chosen already.
    seen = Thumbnail.all_at(context, state.with_bodies(), time)
    moving = [each.silhouette() for each in seen]
    clicks = [click for click in context.outliner.clicks if time_of(context, click) == time]
    outlines = _clicked(context, context.outliner, seen, moving, clicks)
    some = _some(seen)
    found = spread(partial(_detected, context.outliner), [seen[number] for number in some])
    for number, own in zip(some, found, strict=True):
        outlines[number] += own
    subjects = match([each.view for each in seen], [merged(own) for own in outlines])
    pixel = 1 / np.median([each.store.thumbnail_scale for each in seen])
    for subject in subjects:
        hull = find_hull(silhouettes(moving, subject, subjects), pixel, context.rng)
        hull = hull and (trimmed(hull[0], moving, subject), hull[1])
        if hull and len(hull[0]) and not _is_taken(state, time, *hull):
            yield replace(state, plates=cleared_plates(seen, subject.outlines, *hull)), *hull


def time_of(context: FitContext, click: SubjectClick) -> int:
    instant = context.stores[click.camera].instants[click.frame]
    return int(np.clip(round(instant), 0, context.frame_count - 1))


def _detected(outliner: Outliner, seen: Thumbnail) -> list[Mask]:
    found = outliner.outlines(seen.camera, seen.number)
    return [
        own for own in found if (seen.foreground & own).sum() > _CONFIG.moving_share * own.sum()
    ]


def _clicked(
    context: FitContext,
    outliner: Outliner,
    seen: Sequence[Thumbnail],
    moving: Sequence[Silhouette],
    clicks: Sequence[SubjectClick],
) -> list[list[Mask]]:
    """A click is carried to the other views by the thickest part of its outline that moves."""
    outlines: list[list[Mask]] = [[] for _ in seen]
    numbers = {each.camera: number for number, each in enumerate(seen)}
    for click in (click for click in clicks if click.camera in numbers):
        source, outline = numbers[click.camera], outliner.outline_at(click)
        outlines[source].append(outline)
        start = replace(moving[source], wanted=moving[source].wanted & outline)
        if not (thickest := thickest_place(moving, [start], context.rng)):
            continue
        for number in _some(seen):
            each, (place, _) = seen[number], thickest
            if number != source and each.view.look_up(place)[2]:
                carried = SubjectClick(
                    click.text, each.camera, each.number, each.view.project(place)[0]
                )
                outlines[number].append(outliner.outline_at(carried))
    return outlines


def _some(seen: Sequence[Thumbnail]) -> list[int]:
    """The numbers of the views to outline: each the farthest from those before it."""
    eyes, chosen = np.array([each.view.position for each in seen]), [0]
    while len(chosen) < min(len(seen), _CONFIG.cameras):
        chosen.append(int(KDTree(eyes[chosen]).query(eyes)[0].argmax()))
    return chosen[: len(seen)]


def _is_taken(state: FitState, time: int, cells: Points, cell: float) -> bool:
    gaps = (KDTree(b.posed(time)[CENTRE].numpy()).query(cells)[0] for b in state.bodies_at(time))
    return any(np.mean(gap < _CONFIG.reach_cells * cell) > _CONFIG.taken_share for gap in gaps)
