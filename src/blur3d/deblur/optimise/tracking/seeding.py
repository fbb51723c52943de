"""A new body: from its visual hull in one frame to its appearance, and its motion in all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from blur3d.deblur.initialise import nodes
from blur3d.deblur.model.animation import Animation
from blur3d.deblur.model.blur import NoBlur
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import OPACITY, round_splats
from blur3d.deblur.optimise.context import CPU, FitContext, FitState
from blur3d.deblur.optimise.densification import densified, tracked_scale, visible_areas
from blur3d.deblur.optimise.selection import Price, simplest
from blur3d.deblur.optimise.thumbnails import Thumbnail
from blur3d.deblur.optimise.tracking.alignment import extrapolate
from blur3d.deblur.optimise.tracking.tracker import TRACKING, Tracker, scale_for, track
from blur3d.deblur.optimise.training.parameters import DescentConfig
from blur3d.deblur.optimise.training.trainer import Trainer


@dataclass(frozen=True)
class SeedingConfig:
    steps: tuple[int, int] = 40, 150
    """With the blur painted on, which only has to be found again; and through the blur."""
    opacities: tuple[float, float] = 0.15, 0.04
    """Splats start so faint that inner ones learn too, and are pruned below the second."""
    shutters: tuple[float, float] = 0.4, 1.0
    """Blur that is painted on a young body would explain the rest, and pull the shutter to 0."""
    few_cameras: int = 3
    """So few cannot hold nodes in place, and a body is first tried as rigid."""
    rigid_misfit: float = 0.2
    """It then stays rigid if it leaves less than this."""
    glance_frames: int = 3
    """On each side of its start, a young body is followed so far to see whether it bends."""


_CONFIG = SeedingConfig()


class Tracked(NamedTuple):
    """A state whose last body was tracked from the frame `start`."""

    state: FitState
    start: int
    misfits: dict[int, float]
    is_outlined: bool = False

    @property
    def misfit(self) -> float:
        return float(np.median([*self.misfits.values()]))


def seed(
    context: FitContext,
    state: FitState,
    cells: np.ndarray,
    cell: float,
    start: int,
    if_it_bends: Callable[[], Tracked | None] | None = None,
) -> Tracked | None:
    """Adds a body in a hull's cells. None if its splats fade away.

    Its picture, with the blur painted on, is first matched to the frames beside `start`. With the
    velocities that this gives, it is fitted anew through the blur. If it bends, whatever
    `if_it_bends` gives takes its place. A clear bend shows before the clip is tracked.
    """
    fog = _fog(context, state, cells, cell, start)
    scale = scale_for(cell, fog.pixel)
    config = DescentConfig(scale, appearance=2, motion=0, shutters=None, sparsity=1e-4)
    known = _around(start, range(context.frame_count))
    beside = [(time, time - start) for time in known if time != start]
    still = state.with_bodies(*state.bodies, fog.to(CPU)).with_blur(NoBlur())
    kept = _train(context, still, config, range(start, start + 1), _CONFIG.steps[0])
    if kept.sum() < 8:
        return None
    rigid, fog, config = still.bodies[-1].only(kept), fog.only(kept), replace(config, motion=0.15)
    for time, side in beside:
        Tracker(context, still.with_last(rigid), scale).advance(time, side, None)
    if len(context.stores) <= _CONFIG.few_cameras:
        young = _through_blur(
            context, state.copy(), replace(rigid, splats=fog.splats), start, config
        )
        tried = young and track_last(context, young[0], start, young[1])
        if tried and len(tried.misfits) > len(known) and tried.misfit < _CONFIG.rigid_misfit:
            return tried
    body = nodes.with_nodes(rigid, cell)
    for time, side in beside:
        Tracker(context, still.with_last(body), scale).align(time, side)
    young = _through_blur(context, state, replace(body, splats=fog.splats), start, config)
    if not young:
        return None
    state, scale = young
    if if_it_bends and _bends(context, state, start, scale):
        return if_it_bends() or track_last(context, state, start, scale)
    new = track_last(context, state, start, scale)
    if if_it_bends and new.state.bodies[-1].bends and Price.BODY.is_paid(new.misfit):
        return if_it_bends() or new
    return new


def _bends(context: FitContext, state: FitState, start: int, scale: int) -> bool:
    """Whether the last body bends in the next frames.

    It works on copies, and with random numbers of its own, so that the fit goes on as without it.
    """
    context, state = replace(context, rng=np.random.default_rng(start)), state.copy()
    body, clip = state.bodies[-1], range(context.frame_count)
    if not body.bends or nodes.is_small(body):
        return False
    tracker = Tracker(context, state, scale)
    misfits = {time: tracker.losses(time).misfit for time in _around(start, clip)}
    if not Price.BODY.is_paid(max(misfits.values())):
        return False
    for side in -1, 1:
        for time in (start + side * step for step in range(2, _CONFIG.glance_frames + 1)):
            if time not in clip:
                break
            if (misfit := tracker.advance(time, side, misfits[time - side])) >= TRACKING.lost:
                break
            misfits[time] = misfit
    body = replace(body, animation=body.animation.cut(range(min(misfits), max(misfits) + 1)))
    return simplest(context, state.with_last(body), body, body.splats[OPACITY], scale).bends


def _through_blur(
    context: FitContext, state: FitState, body: Body, start: int, config: DescentConfig
) -> tuple[FitState, int] | None:
    """Adds and fits a body whose motion around `start` is roughly known. Also gives its scale."""
    known, body = _around(start, range(context.frame_count)), body.to(CPU)
    if len(known) == 2:
        extrapolate(body, start, -1 if start == known[0] else 1)
    state = state.with_bodies(*state.bodies, body)
    body = body.only(_train(context, state, config, known, _CONFIG.steps[1]))
    if len(body.splats) < 8:
        return None
    last = tracked_scale(config.scale)
    while config.scale > last:
        config = replace(config, scale=config.scale // 2, appearance=1, shutters=_CONFIG.shutters)
        part = replace(body, animation=body.animation.cut(known))
        body = densified(body, visible_areas(context, state, part, config.scale), 4)
        _train(context, state.with_last(body), config, known, _CONFIG.steps[1])
    return state.with_last(body), config.scale


def track_last(context: FitContext, state: FitState, start: int, scale: int) -> Tracked:
    """Tracks the last body, and cuts off the frames at its ends in which it was lost."""
    body, known = state.bodies[-1], _around(start, state.bodies[-1].frames)
    body = replace(body, animation=body.animation.extended(range(context.frame_count)))
    shutters = _CONFIG.shutters if len(state.bodies) == 1 else None
    config = DescentConfig(
        scale, shading=True, shutters=shutters, spacing_px=2, backward_share=0.33, pooled=4
    )
    found = track(context, state.with_last(body), known, config)
    good = [time for time, misfit in found.items() if misfit < TRACKING.lost] or known
    body = replace(body, animation=body.animation.cut(range(min(good), max(good) + 1)))
    if body.bends:
        areas = visible_areas(context, state, body, scale)
        body = simplest(context, state.with_last(body), body, areas, scale)
    return Tracked(state.with_last(body), start, {time: found[time] for time in body.frames})


def _around(start: int, frames: range) -> range:
    """A frame, and those of `frames` that are beside it."""
    return range(max(start - 1, frames.start), min(start + 2, frames.stop))


def _fog(context: FitContext, state: FitState, cells: np.ndarray, cell: float, time: int) -> Body:
    """Faint splats in the colours that the cameras see there, at rest in all frames."""
    colours = [
        each.frame()[each.view.look_up(cells)[0]] / np.sqrt(each.gain)
        for each in Thumbnail.all_at(context, state, time)
    ]
    points = torch.tensor(cells + context.rng.uniform(-0.2, 0.2, cells.shape) * cell).float()
    splats = round_splats(
        points, 0.55 * cell, torch.tensor(np.median(colours, axis=0)), _CONFIG.opacities[0]
    )
    centre = points.mean(dim=0)
    animation = Animation.through(0, centre.expand(context.frame_count, 1, 3))
    return Body.rigid(splats, centre, animation, state.pixel_at(cells))


def _train(
    context: FitContext, state: FitState, config: DescentConfig, frames: range, steps: int
) -> torch.Tensor:
    """Trains the last body in place, and returns which of its splats have not faded."""
    trainer, count = Trainer(context, state, config, [len(state.bodies) - 1]), context.steps(steps)
    trainer.bodies[len(state.bodies) - 1].known = frames
    trainer.run(np.resize(frames, count).tolist(), np.geomspace(1, 0.4, count))
    return state.bodies[-1].splats[OPACITY] > _CONFIG.opacities[1]
