"""One pass of training over all the bodies' frames, with finer splats than before."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from blur3d.deblur.model.blur import ExposureBlur
from blur3d.deblur.optimise.bounces import with_corners
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.densification import densified, visible_areas
from blur3d.deblur.optimise.selection import simplest
from blur3d.deblur.optimise.training.parameters import DescentConfig
from blur3d.deblur.optimise.training.trainer import Trainer


@dataclass(frozen=True)
class Pass:
    training: DescentConfig
    steps: int
    """For a body of up to 20,000 splats that bends, in 24 frames."""
    area: float
    """A splat that takes more of the pass's pixels than this is split first."""
    last_pace: float
    """The learning rates decay to this share."""
    focus: float = 0
    """How much sharper frames, which hold the fine detail, are preferred: a power of the blur."""
    rigid_share: float = 0.39
    """Of the steps, if no body bends: every frame then teaches the same splats."""


def refine(context: FitContext, state: FitState, chosen: Sequence[int], plan: Pass) -> FitState:
    """Trains the bodies with these numbers."""
    bodies, config, bounces = list(state.bodies), plan.training, []
    blur = state.movers.blur
    for index in chosen:
        areas = visible_areas(context, state, bodies[index], config.scale)
        body = simplest(context, state, bodies[index], areas, config.scale)
        bodies[index] = densified(body, areas, plan.area)
        if isinstance(blur, ExposureBlur) and not bodies[index].bends and config.scale == 1:
            bodies[index], corners = with_corners(bodies[index], blur.shutter.item())
            bounces += corners
    if not any(bodies[index].bends for index in chosen):  # Fewer steps: exact, and longer.
        exact = replace(config, spacing_px=1.5, backward_share=1, pooled=1, shrinkage=0)
        config = replace(exact, appearance=1.5, cameras=3 * config.cameras)
        plan = replace(plan, steps=round(plan.rigid_share * plan.steps))
    trainer = Trainer(context, state.with_bodies(*bodies).copy(), config, chosen, context.device)
    trainer.bounces = bounces
    times = _schedule(context, trainer, plan).tolist()
    trainer.run(times, np.geomspace(1, plan.last_pace, len(times)), context.advance)
    return trainer.result()


def _schedule(context: FitContext, trainer: Trainer, plan: Pass) -> np.ndarray:
    """The frame of each step.

    A long clip is gone through less often, since all its frames teach the same splats; and so is
    a large body, whose splats have little left to learn from each finer picture. Each of four
    rounds takes blocks of 32 frames in turn, so that their crops stay in memory.
    """
    bodies, rng = [own.body for own in trainer.bodies.values()], context.rng
    frames = np.unique([frame for body in bodies for frame in body.frames])
    steps = plan.steps * context.effort * max(len(frames) / 24, 0.65) ** 0.8
    steps /= max(sum(len(body.splats) for body in bodies) / 20_000, 1) ** 0.85
    odds = np.ones(len(frames))
    if plan.focus:
        odds = np.array([trainer.streak_px(time) + 6 for time in frames.tolist()]) ** -plan.focus
    odds[(np.abs(frames[:, None] - np.array(trainer.bounces)) < 0.8).any(axis=1)] *= 4
    counts = np.maximum(np.rint(steps * odds / odds.sum()), 2).astype(int)
    shares = np.concatenate([(np.arange(count) + rng.random(count)) / count for count in counts])
    times, blocks = frames.repeat(counts), len(frames) // 32 + 1
    rounds = (4 * shares).astype(int)
    turns = rng.random((4, blocks))[rounds, np.searchsorted(frames, times) * blocks // len(frames)]
    return times[np.lexsort([shares, turns, rounds])]
