"""A new body: from its hull in one frame to its look and its motion in all that it is in."""

from dataclasses import replace

import numpy as np
import torch

from blur3d.deblur.initialise import nodes
from blur3d.deblur.model.animation import Animation
from blur3d.deblur.model.blur import Blur
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import OPACITY, round_splats
from blur3d.deblur.optimise.alignment import coast
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.coverage import glances
from blur3d.deblur.optimise.following import LOST, Follower, scale_for
from blur3d.deblur.optimise.learner import Training
from blur3d.deblur.optimise.refining import followed_scale, resampled, shown
from blur3d.deblur.optimise.training import Trainer

_STILL_STEPS, _FIRST_STEPS = 40, 150
_FOLLOWED_AREA = 4
_FOG, _CLEAR = 0.15, 0.04
"""The opacity with which splats start, and below which they are dropped."""
_FEW_CAMERAS, _RIGID_MISFIT = 3, 0.2
"""So few cameras cannot hold nodes in place. A body is then rigid if that leaves less than this."""
_SHUTTERS = 0.4, 1.0
"""Blur that is painted on a young body would explain the rest, and pull the shutter to zero."""


def around(start: int, frames: range) -> range:
    """A frame, and those of `frames` that are beside it."""
    return range(max(start - 1, frames.start), min(start + 2, frames.stop))


def born(
    context: FitContext, estimate: FitState, cells: np.ndarray, cell: float, start: int
) -> tuple[FitState, dict[int, float]]:
    """The estimate with one more body, and its misfit in each frame.

    Its picture with the blur painted on is first matched to the frames beside `start`. With the
    velocities that this gives, it is fitted anew through the blur.
    """
    fog = _fog(context, estimate, cells, cell, start)
    level = Training(scale_for(cell, fog.pixel), look=2, motion=0, shutters=None, fade=1e-4)
    known = around(start, range(context.frame_count))
    beside = [(time, time - start) for time in known if time != start]
    still = estimate.with_bodies(*estimate.movers.bodies, fog.to(fog.rest.device)).with_blur(Blur())
    kept = _train(context, still, level, range(start, start + 1), _STILL_STEPS)
    if kept.sum() < 8:
        return estimate, {}
    still = still.with_last(still.movers.bodies[-1].only(kept))
    for time, side in beside:
        Follower(context, still, level.scale).advance(time, side, None)
    rigid, fog = still.movers.bodies[-1], fog.only(kept)
    if len(context.footages) <= _FEW_CAMERAS:
        tried, misfits = _grown(context, estimate.to(fog.rest.device), rigid, fog, start, level)
        if len(misfits) > len(known) and np.median([*misfits.values()]) < _RIGID_MISFIT:
            return tried, misfits
    body = nodes.with_nodes(rigid, cell)
    for time, side in beside:
        Follower(context, still.with_last(body), level.scale).align(time, side)
    return _grown(context, estimate, body, fog, start, level)


def _grown(
    context: FitContext, estimate: FitState, moving: Body, fog: Body, start: int, level: Training
) -> tuple[FitState, dict[int, float]]:
    """From a body's motion around `start`, with the fog's splats again."""
    known = around(start, range(context.frame_count))
    body = replace(moving, splats=fog.splats).to(fog.rest.device)
    if len(known) == 2:
        coast(body, start, -1 if start == known[0] else 1)
    young, level = estimate.with_bodies(*estimate.movers.bodies, body), replace(level, motion=0.15)
    kept = _train(context, young, level, known, _FIRST_STEPS)
    if kept.sum() < 8:
        return estimate, {}
    young = young.with_last(body.only(kept))
    last = followed_scale(level.scale)
    while level.scale > last:
        level, body = replace(level, scale=level.scale // 2, look=1), young.movers.bodies[-1]
        part = replace(body, animation=body.animation.cut(known))
        body = resampled(body, shown(context, young, part, level.scale), _FOLLOWED_AREA)
        young = young.with_last(body)
        _train(context, young, replace(level, shutters=_SHUTTERS), known, _FIRST_STEPS)
    return followed(context, young, known, level.scale)


def followed(
    context: FitContext, estimate: FitState, known: range, scale: int
) -> tuple[FitState, dict[int, float]]:
    """The last body followed from `known` frames, without those at its ends where it was lost."""
    body, alone = estimate.movers.bodies[-1], len(estimate.movers.bodies) == 1
    body = replace(body, animation=body.animation.extended(range(context.frame_count)))
    level = Training(scale, shading=True, shutters=_SHUTTERS if alone else None)
    found = Follower(context, estimate.with_last(body), scale).outwards(known, level)
    good = [time for time, misfit in found.items() if misfit < LOST] or known
    body = replace(body, animation=body.animation.cut(range(min(good), max(good) + 1)))
    if body.bends:
        body = nodes.simplest(body, shown(context, estimate, body, scale), scale)
    return estimate.with_last(body), {time: found[time] for time in body.frames}


def _fog(
    context: FitContext, estimate: FitState, cells: np.ndarray, cell: float, time: int
) -> Body:
    """Faint splats in the colours that the cameras see there, at rest in all frames."""
    colours = [
        each.frame()[each.view.look_up(cells)[0]] / np.sqrt(each.gain)
        for each in glances(context, estimate.with_bodies(), time)
    ]
    points = torch.tensor(cells + context.rng.uniform(-0.2, 0.2, cells.shape) * cell).float()
    splats = round_splats(points, 0.55 * cell, torch.tensor(np.median(colours, axis=0)), _FOG)
    centre = points.mean(dim=0)
    animation = Animation.through(0, centre.expand(context.frame_count, 1, 3))
    return Body.rigid(splats, centre, animation, estimate.pixel_at(cells))


def _train(
    context: FitContext, estimate: FitState, level: Training, frames: range, steps: float
) -> torch.Tensor:
    """Trains the last body in place, and returns which of its splats are still of use."""
    body = estimate.movers.bodies[-1]
    trainer = Trainer(context, estimate, level, [body])
    trainer.learners[0].known = frames
    for step, pace in enumerate(np.geomspace(1, 0.4, context.steps(steps))):
        trainer.step(frames[step % len(frames)], pace)
    return body.splats[OPACITY] > _CLEAR
