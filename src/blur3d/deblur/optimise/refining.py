"""Training the bodies on all their frames, with finer pictures and splats each time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial import KDTree
from torch import Tensor

from blur3d.deblur.initialise.nodes import simplest
from blur3d.deblur.model.blur import Exposure
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import CENTRE, halves
from blur3d.deblur.optimise.bounces import with_corners
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.learner import Training
from blur3d.deblur.optimise.shots import drawings, shots_at
from blur3d.deblur.optimise.training import Trainer

MOST_SPLATS = 100_000
"""Of one body. Past this, splats grow."""
_SURVEY_FRAMES, _SURVEY_CAMERAS, _BEST_VIEWS = 20, 3, 4
_HIDDEN = 0.05
"""A splat is dropped if it shows less than this share of the area at which one is halved."""
_COMPANY, _STRAY = 24, 2.2
"""A splat is a stray if its 24th neighbour is so many times farther away than is usual."""
_COARSEST_SIDE_PX = 45
_USUAL_FRAMES, _USUAL_SPLATS = 24, 20_000
_RIGID, _RIGID_CAMERAS = 0.275, 2
"""Rigid bodies get this share of the steps, and the cameras then take so many times longer ones."""
_BOUNCE_EMPHASIS = 4
_BLOCK_FRAMES = 32
"""A long clip is gone through in blocks, whose shots stay in memory."""


@dataclass(frozen=True)
class Pass:
    level: Training
    steps: int
    """For a body that bends, in a clip of the usual length."""
    area: float
    """A splat that shows more of the level's pixels than this is halved first."""
    last_pace: float
    focus: float = 0
    """How much sharper frames, which hold the fine detail, are preferred: a power of the blur."""


def shown(
    context: FitContext, estimate: FitState, body: Body, scale: int
) -> Float[Tensor, " splat"]:
    """The area that each splat shows in the views that see it best, of its body alone."""
    best = np.zeros((_BEST_VIEWS, len(body.splats)), np.float32)
    count = max(_SURVEY_FRAMES, len(body.frames) // 4)
    for time in np.linspace(body.frames[0], body.frames[-1], count).round().tolist():
        frames = estimate.frames_at(context, time, _SURVEY_CAMERAS)
        if shots := shots_at(context, estimate, [body], frames, scale):
            areas = [drawing.seen for drawing in drawings(shots, estimate, [body], np.inf)[1]]
            best = np.sort(np.r_[best, areas], axis=0)[-_BEST_VIEWS:]
    return torch.from_numpy(best.mean(axis=0))


def side_px(context: FitContext, estimate: FitState, body: Body) -> float:
    """The root of the area that a body usually covers."""
    time, scale = body.frames[len(body.frames) // 2], context.footages[0].small_scale
    shots = shots_at(context, estimate, [body], estimate.frames_at(context, time, 4), scale)
    drawn = drawings(shots, estimate, [body], np.inf)[1] if shots else []
    return scale * float(np.sqrt(np.median([each.seen.sum() for each in drawn] or [0])))


def coarsest_scale(context: FitContext, estimate: FitState, body: Body) -> int:
    """The power of two that shrinks a body to about the size at which it is followed."""
    shrinking = max(side_px(context, estimate, body) / _COARSEST_SIDE_PX, 1)
    return followed_scale(2 ** round(np.log2(shrinking)))


def followed_scale(born: int) -> int:
    """A large body gets finer splats before it is followed, or its pattern would not hold it."""
    return min(born, max(born // 4, 4))


def refine(context: FitContext, estimate: FitState, chosen: Sequence[int], plan: Pass) -> FitState:
    """Trains the bodies with these numbers."""
    bodies, level, bounces = list(estimate.movers.bodies), plan.level, []
    shutter = estimate.movers.blur.shutter.item()
    for index in chosen:
        areas = shown(context, estimate, bodies[index], level.scale)
        bodies[index] = resampled(simplest(bodies[index], areas, level.scale), areas, plan.area)
        if (
            isinstance(estimate.movers.blur, Exposure)
            and not bodies[index].bends
            and level.scale == 1
        ):
            bodies[index], corners = with_corners(bodies[index], shutter)
            bounces += corners
    if not any(bodies[index].bends for index in chosen):
        level = replace(level, cameras=_RIGID_CAMERAS * level.cameras)
    estimate = estimate.with_bodies(*bodies).to(context.device)
    trainer = Trainer(context, estimate, level, [estimate.movers.bodies[i] for i in chosen])
    trainer.bounces = bounces
    times, recent = _schedule(trainer, plan, context), np.nan
    for time, pace in zip(times.tolist(), np.geomspace(1, plan.last_pace, len(times)), strict=True):
        if np.isfinite(error := trainer.step(time, pace)):
            recent = error if np.isnan(recent) else 0.95 * recent + 0.05 * error
        context.advance(1 / len(times), f"{-10 * np.log10(recent + 1e-12):.1f} dB")
    return trainer.result().to(torch.device("cpu"))


def resampled(body: Body, areas: Tensor, most: float) -> Body:
    """Without the splats that hardly show, and with those halved that show more than `most`."""
    most = max(most, 1.5 * float(areas.sum()) / MOST_SPLATS)
    kept = areas >= min(_HIDDEN * most, float(areas.median()))
    body, areas = body.only(kept), areas[kept]
    kept = ~_strays(body)
    body, areas = body.only(kept), areas[kept]
    for _ in range(3):
        small, large = ((areas > most) == side for side in (False, True))
        order = torch.cat([small.nonzero(), large.nonzero(), large.nonzero()])[:, 0]
        splats = torch.cat([body.splats[small], halves(body.splats[large])])
        body, areas = replace(body.only(order), splats=splats), (areas / (1 + large))[order]
    return body


def _strays(body: Body) -> Tensor:
    """Splats that are far from all others in some frame. They would paint shadows and noise."""
    strays = np.zeros(len(body.splats), bool)
    for time in (
        np.linspace(body.frames[0], body.frames[-1], 7)[1::2] if len(strays) > 4 * _COMPANY else ()
    ):
        centres = body.posed(time)[CENTRE].numpy()
        gaps = KDTree(centres).query(centres, [_COMPANY])[0][:, 0]
        strays |= gaps > _STRAY * np.median(gaps)
    return torch.from_numpy(strays)


def _schedule(trainer: Trainer, plan: Pass, context: FitContext) -> np.ndarray:
    """The frame of each step.

    A long clip is gone through less often, since all its frames teach the same splats; and so is
    a large body, whose splats have little left to learn from each finer picture.
    """
    bodies, rng = [learner.body for learner in trainer.learners], context.rng
    frames = np.unique([frame for body in bodies for frame in body.frames])
    length = max(len(frames) / _USUAL_FRAMES, 0.65) ** 0.8
    steps = plan.steps * context.effort * length * (1 if any(b.bends for b in bodies) else _RIGID)
    steps /= max(sum(len(body.splats) for body in bodies) / _USUAL_SPLATS, 1) ** 0.85
    odds = np.ones(len(frames))
    if plan.focus:
        odds = np.array([trainer.streak_px(time) + 6 for time in frames.tolist()]) ** -plan.focus
    odds[(np.abs(frames[:, None] - np.array(trainer.bounces)) < 0.8).any(axis=1)] *= (
        _BOUNCE_EMPHASIS
    )
    counts = np.maximum(np.rint(steps * odds / odds.sum()), 2).astype(int)
    shares = np.concatenate([(np.arange(count) + rng.random(count)) / count for count in counts])
    times, blocks = frames.repeat(counts), len(frames) // _BLOCK_FRAMES + 1
    rounds = (4 * shares).astype(int)
    turns = rng.random((4, blocks))[rounds, np.searchsorted(frames, times) * blocks // len(frames)]
    return times[np.lexsort([shares, turns, rounds])]
