"""Stochastic gradient descent. A step takes one frame in a few cameras, whatever the clip's size.

One thread renders and trains the splats. Beside it, another finishes the last step's backward pass
and poses the next. So only the motion's gradient is a step old, and mostly of another frame. The
order is fixed, and the result does not depend on the threads' timing.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from blur3d.deblur.model.blur import KernelBlur
from blur3d.deblur.optimise.context import CPU, FitContext, FitState
from blur3d.deblur.optimise.crops import Crop, cut_crops, sample_points
from blur3d.deblur.optimise.training.corrections import Corrections
from blur3d.deblur.optimise.training.kernel_losses import MaskMotion
from blur3d.deblur.optimise.training.objective import Batch, Objective
from blur3d.deblur.optimise.training.parameters import (
    BodyParameters,
    CameraParameters,
    DescentConfig,
)
from blur3d.deblur.optimise.training.priors import Priors

_VIEWS = 3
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
        last = None
        with ThreadPoolExecutor(1) as renderer:
            for time, pace in zip(times, np.broadcast_to(paces, len(times)).tolist(), strict=True):
                if batch := self._batch(time):
                    phase = self._context.rng.random()
                    step = Objective(batch, self._rig, self._config, phase)
                    own = step, pace, renderer.submit(self._step_splats, step, pace)
                    if last:
                        self._step_motion(*last)
                    last = own
                advance(1 / len(times))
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
        return max((crop.streak_px for crop in self._sample(time, self._active(time))), default=0)

    def _active(self, time: int) -> list[int]:
        return [index for index, own in self.bodies.items() if time in own.known]

    def _batch(self, time: int) -> Batch | None:
        if not (crops := self._sample(time, active := self._active(time))):
            return None
        bounces = any(abs(time - bounce) < 1 for bounce in self.bounces)
        trained = [self.bodies[index].snapshot(time, bounces) for index in active]
        others = enumerate(self._state.bodies)
        fixed = [body for index, body in others if index not in self.bodies and time in body.frames]
        state, corrections = self._cameras.snapshot()
        return Batch(
            time,
            crops,
            state.with_bodies(*trained, *fixed),
            [self.bodies[index].priors for index in active],
            corrections,
            self._masks.losses(crops, active) if self._masks else None,
        )

    def _step_splats(self, step: Objective, pace: float) -> Tensor:
        active = [self.bodies[index] for index in self._active(step.batch.time)]
        area = step.backward_data([own.splats for own in active])
        for own in active:
            own.step_splats(pace)
        return area

    def _step_motion(self, step: Objective, pace: float, area: Future[Tensor]) -> None:
        step.backward_motion(area.result())
        batch = step.batch
        self._cameras.step(batch.state, batch.corrections, pace)
        for index, snapshot in zip(self._active(batch.time), batch.trained, strict=True):
            self.bodies[index].step_motion(snapshot, batch.time, pace)

    def _sample(self, time: int, active: Sequence[int]) -> list[Crop]:
        """Crops of some of the frames that were recorded around a time. They stay on the device."""
        context, host = self._context, self._host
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
