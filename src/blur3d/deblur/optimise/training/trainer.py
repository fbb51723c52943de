"""Stochastic gradient descent. A step takes one frame in a few cameras, whatever the clip's size.

The motion and the cameras learn from a batch of steps at once, since their many small operations
take no longer for several frames than for one. While a batch is rendered, one thread finishes the
last batch's backward pass and poses the next. The order is fixed, and the result does not depend
on the threads' timing.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import groupby, islice

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from blur3d.deblur.model.blur import KernelBlur
from blur3d.deblur.optimise.context import CPU, FitContext, FitState
from blur3d.deblur.optimise.crops import Crop, cut_crops, sample_points
from blur3d.deblur.optimise.training.corrections import Corrections
from blur3d.deblur.optimise.training.kernel_losses import MaskMotion
from blur3d.deblur.optimise.training.objective import Minibatch, Objective, Step
from blur3d.deblur.optimise.training.parameters import (
    BodyParameters,
    CameraParameters,
    DescentConfig,
)
from blur3d.deblur.optimise.training.priors import Priors
from blur3d.deblur.optimise.training.window import FrameWindow
from blur3d.threads import spread

_VIEWS, _STEPS = 3, 4
"""In a step, and in a batch."""
_CAMERA_STEPS = 60
"""The cameras need so many batches to settle, so a short run has smaller ones."""
_CACHE_BYTES = 800_000_000


class Trainer:
    """Trains the bodies with the numbers `chosen`, beside the others. On the CPU, in place."""

    def __init__(
        self,
        context: FitContext,
        state: FitState,
        config: DescentConfig,
        chosen: Sequence[int],
        device: torch.device = CPU,
    ):
        self._context, self._host, self._config, self._device = context, state, config, device
        self._state = state if device == CPU else state.copy(device)
        self._threads = None if device == CPU else 1
        self.bodies = {
            index: BodyParameters(
                self._state.bodies[index], Priors(state.bodies[index], device), config
            )
            for index in chosen
        }
        self.bounces: Sequence[float] = ()
        """Near these times a path may change within a frame."""
        first = state.bodies[chosen[0]]
        points = sample_points(first, torch.linspace(first.frames[0], first.frames[-1], 8), 25)
        self._rig = Corrections(context.given, state.views, points.flatten(0, 1).to(device))
        self._corrections = torch.zeros(len(state.views), 6, device=device)
        self._cameras = CameraParameters(context, self._state, config, self._corrections)
        self._masks = (
            MaskMotion(context, state) if isinstance(state.movers.blur, KernelBlur) else None
        )
        self._crops: dict[tuple[int, int], Crop | None] = {}
        self._bytes = 0

    def run(
        self,
        times: Sequence[int],
        paces: ArrayLike = 1,
        advance: Callable[[float], None] = lambda _: None,
    ) -> None:
        """One step at each frame of `times`, at `paces` times the learning rates."""
        last, work = None, zip(times, np.broadcast_to(paces, len(times)).tolist(), strict=True)
        size = self._batch_size(times)
        with ThreadPoolExecutor(1) as renderer:
            for present, run in groupby(work, lambda each: self._present(each[0])):
                while some := [*islice(run, size)]:
                    frames, rates = zip(*some, strict=True)
                    own = [self.bodies[index] for index in present if index in self.bodies]
                    if batch := self._batch(frames, present):
                        job = Objective(batch, self._rig, self._config), own, rates[0]
                        started = *job, renderer.submit(self._step_splats, *job)
                        if last:
                            self._step_motion(*last)
                        last = started
                    advance(len(frames) / len(times))
            if last:
                self._step_motion(*last)
        for each in self.bodies.values():
            each.publish()

    def result(self) -> FitState:
        state = self._state.copy()
        if not self._config.cameras:
            return state
        return replace(state, views=self._rig.result(self._corrections, self._config.scale))

    def streak_px(self, time: int) -> float:
        return max((crop.streak_px for crop in self._sample(time)), default=0)

    def _batch_size(self, times: Sequence[int]) -> int:
        """Smaller where the frames would share their controls, each of which reaches three."""
        size = min(len(set(times)) // 3, _STEPS)
        return max(min(size, len(times) // _CAMERA_STEPS) if self._config.cameras else size, 1)

    def _active(self, time: int) -> list[int]:
        return [index for index, own in self.bodies.items() if time in own.known]

    def _present(self, time: int) -> list[int]:
        """The bodies in a frame, with those that are trained first."""
        others = enumerate(self._state.bodies)
        fixed = [i for i, body in others if i not in self.bodies and time in body.frames]
        return self._active(time) + fixed

    def _batch(self, times: Sequence[int], present: Sequence[int]) -> Minibatch | None:
        if not (seen := [(time, crops) for time in times if (crops := self._sample(time))]):
            return None
        window, active = FrameWindow([time for time, _ in seen]), self._active(times[0])
        bounces = [t for t in window.times if any(abs(t - bounce) < 1 for bounce in self.bounces)]
        trained = [self.bodies[index].snapshot(window, bounces) for index in active]
        others = (self._state.bodies[index] for index in present[len(active) :])
        bodies = *(own.body for own in trained), *(window.of(b, b.frames)[0] for b in others)
        steps = []
        for time, crops in seen:
            kernel = self._masks.losses(crops, active) if self._masks else None
            number = window.number(time)
            moved = [replace(crop, instant=crop.instant - time + number) for crop in crops]
            steps.append(Step(number, moved, self._context.rng.random(), kernel))
        state, corrections = self._cameras.snapshot()
        return Minibatch(steps, state.with_bodies(*bodies), trained, corrections)

    def _step_splats(
        self, objective: Objective, bodies: Sequence[BodyParameters], pace: float
    ) -> list[Tensor]:
        steps, size, areas = range(len(objective.batch.steps)), self._config.pooled, []
        backward = partial(objective.backward_data, splats=[own.splats for own in bodies])
        for start in steps[::size]:
            found = spread(backward, steps[start : start + size], self._threads)
            areas += [area for area, _ in found]
            for index, own in enumerate(bodies):
                own.step_splats([gradients[index] for _, gradients in found], pace)
        return areas

    def _step_motion(
        self,
        objective: Objective,
        bodies: Sequence[BodyParameters],
        pace: float,
        areas: Future[list[Tensor]],
    ) -> None:
        objective.backward_motion(areas.result())
        batch = objective.batch
        self._cameras.step(batch.state, batch.corrections, pace * len(batch.steps) ** 0.5)
        for own, snapshot in zip(bodies, batch.trained, strict=True):
            own.step_motion(snapshot, pace)

    def _sample(self, time: int) -> list[Crop]:
        """Crops of some of the frames that were recorded around a time. They stay on the device."""
        context, host, active = self._context, self._host, self._active(time)
        pairs = zip(context.stores, host.movers.delays.tolist(), strict=True)
        spans = (np.searchsorted(s.instants, [time + d - 0.5, time + d + 0.5]) for s, d in pairs)
        frames = [(camera, frame) for camera, span in enumerate(spans) for frame in range(*span)]
        frames = [frames[index] for index in context.rng.permutation(len(frames))]
        frames = [key for key in frames if self._crops.get(key, True)][: _VIEWS * bool(active)]
        if self._bytes > _CACHE_BYTES:
            self._crops, self._bytes = {}, 0
        new = [key for key in frames if key not in self._crops]
        self._crops |= dict.fromkeys(new)
        bodies = [host.bodies[index] for index in active]
        for crop in cut_crops(context, host, bodies, new, self._config.scale):
            self._crops[crop.camera, crop.frame] = crop.to(self._device)
            self._bytes += sum(part.nbytes for part in crop.target)
        return [kept for key in frames if (kept := self._crops[key])]
