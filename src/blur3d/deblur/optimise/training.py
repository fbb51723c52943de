"""Gradient descent on splats, nodes, the blur and the cameras.

A step takes one frame in a few cameras, so its cost is the same in any clip.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from blur3d.deblur.model.blur import Kernel
from blur3d.deblur.model.body import Body, together
from blur3d.deblur.optimise import shots as shooting
from blur3d.deblur.optimise.adam import Learned
from blur3d.deblur.optimise.cameras import LEAST_CORRECTION_PX, Corrections, matrices
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.learner import Learner, Training
from blur3d.deblur.optimise.poster import SQUARED, PosterLosses
from blur3d.deblur.optimise.shots import Shot
from blur3d.deblur.render.splatting import mismatch

_CACHE_BYTES = 800_000_000
_CORRECTION_COST = 2e-3
"""Of moving a camera by a pixel, for each pixel of the subject. Right cameras then stay put."""
_BLUR_STEP, _CAMERA_STEP = 0.004, 0.002


class Trainer:
    """Trains the `chosen` bodies of an estimate in place, beside the others."""

    def __init__(
        self, context: FitContext, estimate: FitState, level: Training, chosen: Sequence[Body]
    ):
        self.context, self.estimate, self.level = context, estimate, level
        movers = estimate.movers
        self.learners = [Learner(body, level) for body in chosen]
        self._others = [body for body in movers.bodies if body not in chosen]
        self._poster = None
        if isinstance(movers.blur, Kernel):
            self._poster = PosterLosses(context, estimate, movers.blur, chosen)
        self._matrices = tuple(part.to(movers.delays) for part in matrices(estimate.views))
        self._shots: dict[tuple[int, int], Shot | None] = {}
        self._bytes = 0
        self.bounces: Sequence[float] = ()
        """Near these times a path may change within a frame."""
        self._shared: list[tuple[torch.Tensor, float]] = [
            (p, _BLUR_STEP) for p in movers.blur.parameters() if level.shutters
        ]
        if not context.shares_background:  # If it does, that has told the gains better.
            self._shared.append((estimate.gains, _CAMERA_STEP))
        if level.timing:
            self._shared += [(movers.delays, _CAMERA_STEP), (movers.exposures, _CAMERA_STEP)]
        self._corrections = None
        if level.cameras:
            body = chosen[0]
            times = torch.linspace(body.frames[0], body.frames[-1], 8).to(movers.delays)
            points = shooting.probes(body, times)[:, ::8].flatten(0, 1)
            self._corrections = Corrections(context.given, estimate.views, points)
            self._shared.append((self._corrections.values, level.cameras * level.scale))
        self._learned = [Learned(*pair) for pair in self._shared]

    def result(self) -> FitState:
        if not self._corrections:
            return self.estimate
        least = LEAST_CORRECTION_PX * max(self.level.scale / 2, 1)
        return replace(self.estimate, views=self._corrections.result(least))

    def streak_px(self, time: int) -> float:
        bodies = [learner.body for learner in self.learners if time in learner.known]
        return max((shot.streak_px for shot in self._drawn(time, bodies)), default=0)

    def step(self, time: int, pace: float = 1) -> float:
        """Returns the mean squared error."""
        level, movers = self.level, self.estimate.movers
        learners = [learner for learner in self.learners if time in learner.known]
        shots = self._drawn(time, [learner.body for learner in learners]) if learners else []
        if not shots:
            return np.nan
        bouncing = any(abs(time - bounce) < 1 for bounce in self.bounces)
        near = [learner.around(time, bouncing) for learner in learners]
        bodies = [*near, *(body for body in self._others if time in body.frames)]
        for tensor, _ in self._shared:
            tensor.requires_grad_()
        lenses, cameras = self._corrections.matrices() if self._corrections else self._matrices
        takes = shooting.takes(shots, movers, lenses, cameras)
        count, keys = shooting.sampling(shots, level.spacing_px)
        taps = movers.blur.taps(bodies, takes.cameras, takes.times, count)
        poses = takes.poses(bodies, movers.blur, 9 if bouncing else keys)
        gains, targets = self.estimate.gains[[s.camera for s in shots]], [s.target for s in shots]
        tolerance = SQUARED if self._poster else level.tolerance
        found = mismatch(together(bodies), poses, taps, gains, targets, tolerance)
        # In the frames' own pixels, for one view, and as steep near zero whatever the tolerance.
        pixel = level.scale**2 / len(shots)
        loss, area = found.loss * (pixel * tolerance / level.tolerance), found.seen.sum() * pixel
        if self._poster:
            others = self._poster.regularisers(
                shots, takes, taps, [each.body for each in learners], near
            )
            loss = self._poster.photometric * loss + others * area / (2 * level.tolerance)
        for learner, body in zip(learners, near, strict=True):
            loss = loss + learner.priors.cost(body.animation, time, steady=not self._poster)
        if self._corrections:
            moved_px = self._corrections.distances_px(lenses, cameras).mean()
            loss = loss + _CORRECTION_COST * area * moved_px
        loss.backward()
        self._step_shared(pace)
        for learner, body in zip(learners, near, strict=True):
            learner.step(body, time, pace, level.fade * level.scale**2)
        return found.mean_square

    @torch.no_grad()
    def _step_shared(self, pace: float) -> None:
        movers, gains = self.estimate.movers, self.estimate.gains
        for (tensor, _), learned in zip(self._shared, self._learned, strict=True):
            learned.step(tensor.grad, pace)
            tensor.grad = None
            tensor.requires_grad_(isinstance(tensor, torch.nn.Parameter))
        movers.blur.zero_grad()
        gains /= gains.quantile(0.5, dim=0)
        if self.level.shutters and movers.blur.shutter.requires_grad:
            movers.blur.shutter.clamp_(*(self.context.interval * x for x in self.level.shutters))
        if self.level.timing:
            movers.delays.sub_(movers.delays.quantile(0.5))
            movers.exposures.div_(movers.exposures.quantile(0.5)).clamp_(0.1, 10)

    def _frames(self, time: int) -> list[tuple[int, int]]:
        """All (camera, frame) that were recorded within this frame."""
        pairs = zip(self.context.footages, self.estimate.movers.delays.tolist(), strict=True)
        spans = (np.searchsorted(r.instants, [time + d - 0.5, time + d + 0.5]) for r, d in pairs)
        return [(camera, frame) for camera, span in enumerate(spans) for frame in range(*span)]

    def _drawn(self, time: int, bodies: Sequence[Body]) -> list[Shot]:
        frames = self._frames(time)
        frames = [frames[index] for index in self.context.rng.permutation(len(frames))]
        frames = [key for key in frames if self._shots.get(key, True)][: self.level.views]
        if self._bytes > _CACHE_BYTES:
            self._shots, self._bytes = {}, 0
        new = [key for key in frames if key not in self._shots]
        self._shots |= dict.fromkeys(new)
        for shot in shooting.shots_at(self.context, self.estimate, bodies, new, self.level.scale):
            self._shots[shot.camera, shot.frame] = shot
            self._bytes += 11 * shot.target.far.size
        return [kept for key in frames if (kept := self._shots[key])]
