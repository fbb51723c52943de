"""Following a body from the frames in which it is known, outwards a frame at a time."""

import numpy as np
import torch

from blur3d.deblur.model.animation import POSITION
from blur3d.deblur.optimise.alignment import Agreement, Aligner, coast
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.leaps import best_leap
from blur3d.deblur.optimise.learner import Training
from blur3d.deblur.optimise.shots import Shot, shots_at
from blur3d.deblur.optimise.training import Trainer

LOST = 0.7
"""The misfit past which a body is not where it is thought to be."""
MOST_MISFIT = 0.4
"""A body that does worse in its first frames, or in the median, is no body."""
_PATIENCE = 8
"""For so many frames a lost body coasts, as it may be hidden."""
_CAMERAS = 6
_SCHEDULE = (3, 300), (2, 100), (2, 4.5), (1, 4.5), (1, 1.5), (1, 1.5), (0, 1.5), (0, 0.75)
"""The steps on one frame: how often its pictures are halved, and the stiffness between nodes."""
_TRAINING_STEPS, _YOUNG_FRAMES = 33, 24
"""After each frame. Past so many frames, the look has less left to learn."""
_FIRST_LEAP = 6
"""In reaches: how far a body is sought while its speed is not known."""


def scale_for(length: float, pixel: float) -> int:
    """The power of two at which a length is about a pixel and a half."""
    return 2 ** max(round(np.log2(length / pixel / 1.5)), 0)


class Follower:
    """Moves an estimate's last body in place, whose animation must span the clip."""

    def __init__(self, context: FitContext, estimate: FitState, scale: int):
        self.context, self.estimate, self.scale = context, estimate, scale
        self._aligner, self._body = Aligner(estimate), estimate.movers.bodies[-1]

    def outwards(self, known: range, level: Training) -> dict[int, float]:
        """The misfit in each frame that was reached. The look keeps learning from them."""
        rng, trainer = self.context.rng, Trainer(self.context, self.estimate, level, [self._body])
        found = {time: self._aligner.agreement(self._shots(time), time).misfit for time in known}
        if max(found.values()) > MOST_MISFIT:
            return found
        good, sides = list(known), {1: known[-1], -1: known[0]}
        while sides := {s: t for s, t in sides.items() if 0 <= t + s < self.context.frame_count}:
            side = [*sides][len(found) % len(sides)]
            time = sides[side] = sides[side] + side
            found[time] = self.advance(time, side, found[time - side])
            trainer.learners[0].known = known = range(min(known[0], time), max(known[-1], time) + 1)
            if found[time] < LOST:
                good.append(time)
                steps = _TRAINING_STEPS * max(min(_YOUNG_FRAMES / len(good), 1), 0.3)
                for step in range(self.context.steps(steps)):
                    trainer.step(int(rng.choice((good[-1:], good[-5:], good)[step % 3])))
            elif all(found.get(time - side * back, 0) >= LOST for back in range(_PATIENCE)):
                del sides[side]
            self.context.advance(0.8 / self.context.frame_count)
        return found

    def advance(self, time: int, side: int, last: float | None) -> float:
        """From a steady velocity; and if that ends worse than the `last` misfit, from a leap."""
        body = self._body
        controls, rows = body.animation.controls, [time + 1, time + 1 + side]
        if last is not None:
            coast(body, time - side, side, 0.9 if body.bends and last < LOST else 1)
        coast(body, time, side)
        predicted = controls[rows].clone()
        best = self.align(time, side)
        if last is None or not best.misfit < min(1.3 * last + 0.03, LOST):
            aligned, controls[rows] = controls[rows].clone(), predicted
            if self._leap(time, side, _FIRST_LEAP if last is None else 1):
                leapt = self.align(time, side)
                if leapt.misfit < LOST and leapt.without - leapt.left > best.without - best.left:
                    return leapt.misfit
            controls[rows] = aligned if best.misfit < LOST or last is None else predicted
        return best.misfit

    def align(self, time: int, side: int) -> Agreement:
        if len(shots := self._shots(time)) < 2:
            return Agreement(0, 0)
        most = max(int(np.log2(self._body.reach / self._body.pixel / self.scale / 3)), 0)
        for halvings, stiffness in _SCHEDULE:
            halvings += (most > 4) * (halvings > 1)
            self._aligner.step(shots, time, side, min(halvings, most), stiffness)
        return self._aligner.agreement(shots, time)

    def _leap(self, time: int, side: int, reaches: float) -> bool:
        """Whether the body fits better far from where it is; it is then put there."""
        body = self._body
        before, own = body.animation.controls[[time + 1 - side, time + 1]][..., POSITION].mean(
            dim=1
        )
        radius = 2.5 * float((own - before).norm()) + reaches * body.reach
        scale = max(scale_for(body.reach / 6, body.pixel), self.scale)
        if len(shots := self._shots(time, scale, radius / body.reach)) < 2:
            return False
        projections, drawings = Aligner(self.estimate.with_bodies(body)).draw(shots, time)
        leap = best_leap(shots, drawings, projections, own.numpy(), radius, self.context.rng)
        body.animation.controls[time + 1, :, POSITION] += torch.tensor(leap).float()
        coast(body, time, side)
        return bool(np.linalg.norm(leap) > body.pixel * scale)

    def _shots(self, time: int, scale: int | None = None, margin: float = 0.3) -> list[Shot]:
        frames = self.estimate.frames_at(self.context, time, _CAMERAS)
        return shots_at(
            self.context, self.estimate, [self._body], frames, scale or self.scale, margin
        )
