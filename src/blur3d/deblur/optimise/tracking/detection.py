"""Finding the bodies one after another, each in what the earlier ones leave unexplained."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.spatial import KDTree

from blur3d.background.foreground import BACKGROUND, FOREGROUND, SHADOW
from blur3d.background.pixels import despeckle, dilate
from blur3d.deblur.initialise.hull import find_hull, is_shadow
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import CENTRE
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.densification import coarsest_scale
from blur3d.deblur.optimise.plates import unoccluded
from blur3d.deblur.optimise.selection import Price, misfit
from blur3d.deblur.optimise.thumbnails import Thumbnail
from blur3d.deblur.optimise.tracking.seeding import Tracked, seed, track_last
from blur3d.deblur.optimise.tracking.subjects import new_subjects, time_of
from blur3d.deblur.optimise.tracking.timing import delays_from_centroids, delays_from_renders
from blur3d.threads import spread


@dataclass(frozen=True)
class DetectionConfig:
    most_bodies: int = 8
    """In one frame."""
    attempts: int = 3
    """The search ends after so many starts in a row have failed."""
    fewest_cells: int = 100
    """A smaller hull cannot hold an appearance. It may still be found as a small ball."""
    fewest_frames: int = 4
    """One more than a body is first fitted to, so that it has predicted something."""
    own_share: float = 0.4
    """So much of a body must lie on foreground that is no shadow and no other body's."""


_CONFIG = DetectionConfig()
Proposer = Callable[[FitContext, FitState, int], Tracked | None]


def find_bodies(context: FitContext, state: FitState) -> FitState:
    """Also finds the cameras that are early or late, by the first body."""
    found, failures = list[Tracked](), 0

    def add(propose: Proposer, time: int) -> bool:
        """Adds a body and, if it was outlined, the other subjects of that frame."""
        nonlocal context, state, found
        new = propose(context, state, time) if found else _first(propose, context, state, time)
        if new:
            context = unoccluded(context, new.state)
            found = _merged(context, found, new)
            state = found[-1].state
            if new.is_outlined:
                add(_subject, time)
        return bool(new)

    clicks = context.outliner.clicks if context.outliner else ()
    for time in dict.fromkeys(time_of(context, click) for click in clicks):
        add(_subject, time)
    waiting = starting_frames(context, state)
    while waiting and failures < _CONFIG.attempts:
        if add(_proposed, time := waiting.pop(0)):
            failures, waiting = 0, starting_frames(context, state)
        else:
            failures += 1
            waiting = [other for other in waiting if abs(other - time) > context.frame_count / 8]
    return _retracked(context, state, found)


def _first(propose: Proposer, context: FitContext, empty: FitState, time: int) -> Tracked | None:
    """The first body, at the stated times or at delays that suit it better."""
    best = propose(context, empty, time)
    if (delays := delays_from_centroids(context, time)) is not None:
        late = propose(context, empty.with_delays(delays), time)
        if late and (not best or Price.TIMING.is_paid(late.misfit, best.misfit)):
            return late
    if best and (whole := delays_from_renders(context, best.state)).any():
        return propose(context, empty.with_delays(whole), time) or best
    return best


def _proposed(context: FitContext, state: FitState, time: int) -> Tracked | None:
    """One more body, from the hull of what is unexplained in a frame, if it pays its price."""
    present, thumbnails = state.bodies_at(time), Thumbnail.all_at(context, state, time)
    pixel = 1 / np.median([each.store.thumbnail_scale for each in thumbnails])
    silhouettes = spread(Thumbnail.silhouette, thumbnails)
    hull = find_hull(silhouettes, pixel, context.rng)
    if not hull or len(hull[0]) < _CONFIG.fewest_cells or len(present) >= _CONFIG.most_bodies:
        return None
    if is_shadow(silhouettes, hull[0]) or any(_is_part(*hull, body, time) for body in present):
        return None
    instead = partial(_subject, context, state, time) if context.outliner else None
    new = seed(context, state.copy(), *hull, time, instead)
    if not new or not _pays(context, new):
        return None
    return new if new.is_outlined or _own_share(context, new.state) > _CONFIG.own_share else None


def _subject(context: FitContext, state: FitState, time: int) -> Tracked | None:
    """One more body, from the outlines of a person or an animal, if it pays its price."""
    for cleared, cells, cell in new_subjects(context, state, time):
        if len(cells) >= _CONFIG.fewest_cells and len(state.bodies_at(time)) < _CONFIG.most_bodies:
            new = seed(unoccluded(context, cleared), cleared.copy(), cells, cell, time)
            if new and _pays(context, new):
                return new._replace(is_outlined=True)
    return None


def _pays(context: FitContext, new: Tracked) -> bool:
    is_lasting = len(new.misfits) >= min(_CONFIG.fewest_frames, context.frame_count)
    return is_lasting and Price.BODY.is_paid(new.misfit)


def _own_share(context: FitContext, state: FitState) -> float:
    """The median share of the last body that lies on foreground away from the other bodies."""
    (*others, body), shares = state.bodies, []
    for time in body.frames[:: len(body.frames) // 5 + 1]:
        for each in Thumbnail.all_at(context, state.with_bodies(body), time, 3):
            rest = Thumbnail(context, state.with_bodies(*others), each.camera, each.number)
            if each.alpha.any():
                own = (each.labels == FOREGROUND) & ~rest.near(1)
                shares.append(np.average(own, weights=each.alpha))
    return float(np.median(shares or 0))


def _is_part(cells: np.ndarray, cell: float, body: Body, time: int) -> bool:
    """Whether a hull is a small thing at the side of a body that bends: a part that it missed."""
    if not body.bends or len(cells) * cell**3 > (body.radius / 4) ** 3:
        return False
    return bool(KDTree(body.posed(time)[CENTRE].numpy()).query(cells)[0].min() < body.radius / 8)


def _merged(context: FitContext, found: list[Tracked], new: Tracked) -> list[Tracked]:
    """Adds a body. If it starts where another was lost, it is tracked through that one's frames.

    The other is dropped if it then no longer pays its price.
    """
    *earlier, body = new.state.bodies
    for index, old in enumerate(earlier):
        if _adjoin(old, body):
            rest, scale = (
                earlier[:index] + earlier[index + 1 :],
                coarsest_scale(context, new.state, body),
            )
            again = track_last(context, new.state.with_bodies(*rest, body).copy(), new.start, scale)
            both = again.state.with_bodies(*again.state.bodies, old)
            if not Price.BODY.is_paid(misfit(context, both, old, scale)):
                return [*found[:index], *found[index + 1 :], again]
    return [*found, new]


def _adjoin(one: Body, other: Body) -> bool:
    """Whether one starts within four frames of the other's end, and within its reach."""
    first, second = sorted((one, other), key=lambda body: body.frames[0])
    end, start = torch.tensor([first.frames[-1], second.frames[0]]).float()
    reach = (abs(start - end) + 2) * first.velocity(end - 1).norm() + 2 * first.radius
    return bool(
        abs(start - end) <= 4 and (first.position(end) - second.position(start)).norm() <= reach
    )


def _retracked(context: FitContext, state: FitState, found: list[Tracked]) -> FitState:
    """Tracks again each body that may have been misled by crossing one that was not yet known."""
    for index, first in enumerate(found[:-1]):
        misfits, bodies = first.misfits.values(), list(state.bodies)
        misled = max(misfits) > 2 * first.misfit + 0.1 or len(misfits) < context.frame_count
        if misled and any(later.radius > bodies[index].radius / 4 for later in bodies[index + 1 :]):
            body = bodies.pop(index)
            scale = coarsest_scale(context, state, body)
            state = track_last(context, state.with_bodies(*bodies, body), first.start, scale).state
            state = state.with_bodies(*bodies[:index], state.bodies[-1], *bodies[index:])
    return state


def starting_frames(context: FitContext, state: FitState) -> list[int]:
    """Frames that hold something unexplained, best first: it is slow, with its limbs apart."""
    inner = range(1, context.frame_count - 1) if context.frame_count > 2 else range(1)
    times = inner[:: -(-len(inner) // 48)]
    scores = spread(_ease, [Thumbnail.all_at(context, state, time, 5) for time in times])
    return [times[index] for index in np.argsort(np.negative(scores)) if scores[index] > -np.inf]


def _ease(thumbnails: list[Thumbnail]) -> float:
    """Grows with the length of a whole outline, and with the share of it that stays in place."""
    areas, eases = [0], []
    while thumbnails:
        each = thumbnails.pop()
        mask, last = (
            despeckle(each.unexplained & (each.labels != SHADOW)),
            len(each.store.instants) - 1,
        )
        beside = [each.store.labels(np.clip(each.number + step, 0, last)) for step in (-1, 1)]
        stays = (mask & (np.minimum(*beside) > BACKGROUND)).sum() / (mask.sum() + 1)
        outline = (dilate(mask, 1) & dilate(~mask, 1)).sum()
        cut = mask[[0, -1]].sum() + mask[:, [0, -1]].sum()
        areas.append(mask.sum())
        eases.append(
            2 * np.log1p(outline / (1 + 8 * cut / (outline + 1))) + np.log(stays + 0.1) / 2
        )
    return (
        float(np.mean(eases))
        if len(eases) > 1 and np.sort(areas)[len(areas) // 2] >= 8
        else -np.inf
    )
