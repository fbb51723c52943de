"""Finding the bodies one after another, each in what the earlier ones leave unexplained."""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import KDTree

from blur3d.background.foreground import BACKGROUND, FOREGROUND, SHADOW
from blur3d.background.pixels import Mask, despeckle, dilate, resize
from blur3d.deblur.initialise.hull import Silhouette, find_hull, is_shadow
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import CENTRE
from blur3d.deblur.optimise.birth import around, born, followed
from blur3d.deblur.optimise.centroids import hinted_delays
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.coverage import Glance, glance, glances
from blur3d.deblur.optimise.delays import most_delay, whole_delays
from blur3d.deblur.optimise.following import MOST_MISFIT
from blur3d.deblur.optimise.refining import coarsest_scale

MOST_BODIES = 8
"""In one frame."""
_FAILURES = 3
_SURVEYED_FRAMES, _SURVEYED_CAMERAS = 48, 5
_FEWEST_PIXELS, _FEWEST_CELLS, _FEWEST_FRAMES = 8, 100, 4
_SEAM_FRAMES, _LEAST_OWN_SHARE = 4, 0.4
_RIM_PX = 4
"""Around a body, what it does not explain is its own error and no other body."""

Starts = list[tuple[int, dict[int, float]]]
"""For each body, the frame that it was born in, and its misfit in each frame."""


def find_bodies(context: FitContext, estimate: FitState) -> FitState:
    """Also finds the cameras that are early or late, by the first body."""
    empty, starts, failures, timed = estimate, Starts(), 0, False
    waiting = candidates(context, estimate)
    while waiting and failures < _FAILURES:
        time = waiting.pop(0)
        grown, misfits = _tried(context, estimate.to(estimate.gains.device), time)
        if not timed and (shifted := _tried_out_of_step(context, empty, time, misfits)):
            (grown, misfits), timed = shifted, True
        if misfits and not timed and (delays := whole_delays(context, grown)).any():
            estimate, timed = _delayed(empty, delays), True
            waiting = candidates(context, estimate)
        elif misfits:
            estimate, timed, failures = grown, True, 0
            starts.append((time, misfits))
            estimate, starts = _joined(context, estimate, starts)
            waiting = candidates(context, estimate)
        else:
            failures += 1
            waiting = [other for other in waiting if abs(other - time) > context.frame_count / 8]
    return _followed_again(context, estimate, starts) if len(starts) > 1 else estimate


def _delayed(estimate: FitState, delays: torch.Tensor) -> FitState:
    return replace(estimate, movers=replace(estimate.movers, delays=delays))


def _tried_out_of_step(
    context: FitContext, empty: FitState, time: int, misfits: dict[int, float]
) -> tuple[FitState, dict[int, float]] | None:
    """The first body at the delays that centroids suggest, if it leaves less than `misfits`."""
    if (delays := hinted_delays(context, time, most_delay(context))) is None:
        return None
    shifted = _delayed(empty, torch.tensor(delays).float()).to(empty.gains.device)
    grown, left = _tried(context, shifted, time)
    before, after = (np.median([*own.values()] or np.inf) for own in (misfits, left))
    return (grown, left) if after < before else None


def _tried(context: FitContext, estimate: FitState, time: int) -> tuple[FitState, dict[int, float]]:
    present = [body for body in estimate.movers.bodies if time in body.frames]
    seen = glances(context, estimate, time)
    pixel = 1 / np.median([each.footage.small_scale for each in seen])
    silhouettes = [_silhouette(each) for each in seen]
    hull = find_hull(silhouettes, pixel, context.rng)
    if not hull or len(hull[0]) < _FEWEST_CELLS or len(present) >= MOST_BODIES:
        return estimate, {}
    if is_shadow(silhouettes, hull[0]) or any(_belongs(*hull, body, time) for body in present):
        return estimate, {}
    grown, misfits = born(context, estimate, *hull, time)
    lasts = len(misfits) >= min(_FEWEST_FRAMES, context.frame_count)
    if not lasts or np.median([*misfits.values()]) >= MOST_MISFIT:
        return estimate, {}
    return grown, misfits if _own_share(context, grown) > _LEAST_OWN_SHARE else {}


def _own_share(context: FitContext, estimate: FitState) -> float:
    """How much of the last body usually lies on a change that is no shadow and no other body's."""
    *others, body = estimate.movers.bodies
    shares = []
    for time in body.frames[:: len(body.frames) // _SURVEYED_CAMERAS + 1]:
        for each in glances(context, estimate.with_bodies(body), time, 3):
            rest = glance(context, estimate.with_bodies(*others), each.camera, each.number)
            own = (each.marks == FOREGROUND) & ~rest.near(1)
            if each.cover.any():
                shares.append(np.average(own, weights=each.cover))
    return float(np.median(shares or 0))


def _belongs(cells: np.ndarray, cell: float, body: Body, time: int) -> bool:
    """Whether a hull is a small thing at the side of a body that bends: a part that it missed."""
    if not body.bends or len(cells) * cell**3 > (body.reach / 4) ** 3:
        return False
    return bool(KDTree(body.posed(time)[CENTRE].numpy()).query(cells)[0].min() < body.reach / 8)


def _joined(context: FitContext, estimate: FitState, starts: Starts) -> tuple[FitState, Starts]:
    """If the last body takes over where another was lost, it is tried in that one's frames too."""
    *earlier, new = estimate.movers.bodies
    for index, old in enumerate(earlier):
        first, second = sorted((old, new), key=lambda body: body.frames[0])
        end, start = torch.tensor([first.frames[-1], second.frames[0]]).float()
        travel = (abs(start - end) + 2) * first.velocity(end - 1).norm() + 2 * first.reach
        if (
            abs(start - end) > _SEAM_FRAMES
            or (first.position(end) - second.position(start)).norm() > travel
        ):
            continue
        others = estimate.with_bodies(*earlier[:index], *earlier[index + 1 :], new)
        known, scale = around(starts[-1][0], new.frames), coarsest_scale(context, estimate, new)
        again, misfits = followed(context, others.to(end.device), known, scale)
        times = torch.tensor(
            [time for time in old.frames if misfits.get(time, 1) < MOST_MISFIT]
        ).float()
        if len(times) > 0.8 * len(old.frames):
            gaps = (again.movers.bodies[-1].position(times) - old.position(times)).norm(dim=1)
            if gaps.median() < old.reach:
                return again, [*starts[:index], *starts[index + 1 : -1], (starts[-1][0], misfits)]
    return estimate, starts


def _followed_again(context: FitContext, estimate: FitState, starts: Starts) -> FitState:
    """A body may have been misled where it crossed one that was not yet known."""
    for index, (start, misfits) in enumerate(starts[:-1]):
        values, bodies = np.array([*misfits.values()]), list(estimate.movers.bodies)
        misled = values.max() > 2 * np.median(values) + 0.1 or len(values) < context.frame_count
        if misled and any(later.reach > bodies[index].reach / 4 for later in bodies[index + 1 :]):
            body = bodies.pop(index)
            known, scale = around(start, body.frames), coarsest_scale(context, estimate, body)
            again, _ = followed(context, estimate.with_bodies(*bodies, body), known, scale)
            bodies.insert(index, again.movers.bodies[-1])
            estimate = again.with_bodies(*bodies)
    return estimate


def candidates(context: FitContext, estimate: FitState) -> list[int]:
    """Frames to start in, best first: where what is left is slow, and has its limbs apart."""
    count, scores = context.frame_count, {}
    inner = range(1, count - 1) if count > 2 else range(1)
    for time in inner[:: -(-len(inner) // _SURVEYED_FRAMES)]:
        areas, eases = [0], []
        for each in glances(context, estimate, time, _SURVEYED_CAMERAS):
            mask, frames = _wanted(each) & (each.marks != SHADOW), len(each.footage.instants)
            mask = despeckle(mask)
            beside = [each.footage.marks(np.clip(each.number + d, 0, frames - 1)) for d in (-1, 1)]
            stays = (mask & (np.minimum(*beside) > BACKGROUND)).sum() / (mask.sum() + 1)
            outline = (dilate(mask, 1) & dilate(~mask, 1)).sum()
            cut = mask[[0, -1]].sum() + mask[:, [0, -1]].sum()
            areas.append(mask.sum())
            eases.append(
                2 * np.log(1 + outline / (1 + 8 * cut / (outline + 1))) + np.log(stays + 0.1) / 2
            )
        if len(eases) > 1 and np.sort(areas)[len(areas) // 2] >= _FEWEST_PIXELS:
            scores[time] = np.mean(eases)
    return sorted(scores, key=scores.__getitem__, reverse=True)


def _changed(seen: Glance) -> Mask:
    """A user's mask leaves shadows out, and marks all the rest as changed."""
    return despeckle(seen.marks > (SHADOW if seen.footage.masked else BACKGROUND))


def _wanted(seen: Glance) -> Mask:
    return _changed(seen) & ~seen.near(_RIM_PX)


def _silhouette(seen: Glance) -> Silhouette:
    changed, footage = _changed(seen), seen.footage
    allowed = dilate(changed, 1)
    allowed |= resize(footage.valid, changed.shape) < 255
    faint = (seen.marks == SHADOW) | ~changed
    return Silhouette(seen.view, _wanted(seen), allowed, footage.doubtful, faint, seen.disparity)
