"""Tracking a body from the frames in which it is known, outwards a frame at a time."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from blur3d.deblur.model.animation import POSITION
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.crops import Crop, cut_crops
from blur3d.deblur.optimise.selection import Losses, Price, body_losses
from blur3d.deblur.optimise.tracking.alignment import Aligner, extrapolate
from blur3d.deblur.optimise.tracking.relocalisation import best_shift
from blur3d.deblur.optimise.training.parameters import DescentConfig
from blur3d.deblur.optimise.training.trainer import Trainer
from blur3d.threads import spread


@dataclass(frozen=True)
class TrackingConfig:
    lost: float = 0.7
    """The misfit past which a body is not where it is thought to be."""
    patience: int = 8
    """For so many frames a lost body keeps its velocity, as it may only be hidden."""
    cameras: int = 6
    """At most, in one frame. More cost time, and add little."""
    schedule: tuple[tuple[int, float], ...] = (
        *((3, 300), (2, 100), (2, 4.5), (1, 4.5)),
        *((1, 1.5), (1, 1.5), (0, 1.5), (0, 0.75)),
    )
    """Each step's pyramid level and stiffness: from coarse to fine, and from rigid to supple."""
    training_steps: int = 33
    """After each of the first 24 frames. Later ones have less to teach the appearance."""
    first_search: float = 6
    """In radii: how far a body is sought while its speed is not known."""


TRACKING = TrackingConfig()


def scale_for(length: float, pixel: float) -> int:
    """The power of two that shrinks a length to about a pixel and a half."""
    return 2 ** max(round(np.log2(length / pixel / 1.5)), 0)


def track(
    context: FitContext, state: FitState, known: range, config: DescentConfig
) -> dict[int, float]:
    """Tracks the last body in place, and returns its misfit in each frame that was reached.

    Its animation must span the clip. Both directions advance at once, and then it is trained.
    """
    forwards, backwards = (replace(context, rng=rng) for rng in context.rng.spawn(2))
    trackers = {
        1: Tracker(forwards, state, config.scale),
        -1: Tracker(backwards, state, config.scale),
    }
    found = {time: trackers[1].losses(time).misfit for time in known}
    if not Price.BODY.is_paid(max(found.values())):
        return found
    trainer = Trainer(context, state, config, [len(state.bodies) - 1])
    (parameters,), good, ends = trainer.bodies.values(), list(known), {1: known[-1], -1: known[0]}

    def advance(side: int) -> float:
        return trackers[side].advance(ends[side], side, found[ends[side] - side])

    while ends := {s: t + s for s, t in ends.items() if 0 <= t + s < context.frame_count}:
        found |= zip(ends.values(), spread(advance, ends), strict=True)
        parameters.known = range(min(found), max(found) + 1)
        good += (new := [time for time in ends.values() if found[time] < TRACKING.lost])
        steps = context.steps(TRACKING.training_steps * np.clip(24 / len(good), 0.3, 1)) * len(new)
        trainer.run([int(context.rng.choice((new, good[-5:], good)[i % 3])) for i in range(steps)])
        context.advance(len(ends) / context.frame_count)
        for side, time in [*ends.items()]:
            recent = (found.get(time - side * back, 0) for back in range(TRACKING.patience))
            if min(recent) >= TRACKING.lost:
                del ends[side]
    return found


class Tracker:
    """Moves a state's last body in place, on pictures `scale` times smaller than the frames."""

    def __init__(self, context: FitContext, state: FitState, scale: int):
        self._context, self._state, self._scale = context, state, scale
        self._body = state.bodies[-1]
        self._aligner = Aligner(state, self._body)

    def losses(self, time: int) -> Losses:
        return body_losses(self._state, self._body, self._crops(time), time)

    def advance(self, time: int, side: int, last: float | None) -> float:
        """Finds the pose in a new frame, and returns its misfit.

        It starts from a constant velocity, and relocalises if that ends worse than the `last`.
        """
        body, lost = self._body, TRACKING.lost
        controls, rows = body.animation.controls, [time + 1, time + 1 + side]
        if last is not None:
            extrapolate(body, time - side, side, 0.9 if body.bends and last < lost else 1)
        extrapolate(body, time, side)
        predicted = controls[rows].clone()
        best = self.align(time, side)
        if last is None or not best.misfit < min(1.3 * last + 0.03, lost):
            aligned, controls[rows] = controls[rows].clone(), predicted
            if self._relocalise(time, side, TRACKING.first_search if last is None else 1):
                far = self.align(time, side)
                if far.misfit < lost and far.without - far.with_it > best.without - best.with_it:
                    return far.misfit
            controls[rows] = aligned if best.misfit < lost or last is None else predicted
        return best.misfit

    def align(self, time: int, side: int) -> Losses:
        if len(crops := self._crops(time)) < 2:
            return Losses(0, 0)
        top = max(int(np.log2(self._body.radius / self._body.pixel / self._scale / 3)), 0)
        for level, stiffness in TRACKING.schedule:
            level += (top > 4) * (level > 1)
            self._aligner.step(crops, time, side, min(level, top), stiffness)
        return body_losses(self._state, self._body, crops, time)

    def _relocalise(self, time: int, side: int, radii: float) -> bool:
        """Moves the whole body to where it correlates best. Returns whether that is elsewhere."""
        body, controls = self._body, self._body.animation.controls
        before, own = controls[[time + 1 - side, time + 1]][..., POSITION].mean(dim=1)
        radius = 2.5 * float((own - before).norm()) + radii * body.radius
        scale = max(scale_for(body.radius / 6, body.pixel), self._scale)
        if len(crops := self._crops(time, scale, radius / body.radius + 0.1)) < 2:
            return False
        shift = best_shift(self._state, body, crops, own.numpy(), radius, self._context.rng)
        controls[time + 1, :, POSITION] += torch.tensor(shift).float()
        extrapolate(body, time, side)
        return bool(np.linalg.norm(shift) > body.pixel * scale)

    def _crops(self, time: int, scale: int | None = None, margin: float = 0.4) -> list[Crop]:
        context, state = self._context, self._state
        frames = state.frames_at(context, time, TRACKING.cameras)
        return cut_crops(context, state, [self._body], frames, scale or self._scale, margin)
