"""What is trained, and how fast."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from blur3d.deblur.model.animation import DETAIL, ROTATION
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import AXES, CENTRE, OPACITY, TONES
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.training.adam import Adam
from blur3d.deblur.optimise.training.priors import Priors
from blur3d.deblur.optimise.training.window import FrameWindow, Snapshot, Support


@dataclass(frozen=True)
class DescentConfig:
    """One stretch of training. Learning rates of lengths are in its own pixels."""

    scale: int = 1
    """How many times smaller than the frames its pictures are."""
    appearance: float = 1.0
    """Scales the splats' learning rates."""
    motion: float = 0.15
    """The learning rate of the nodes."""
    ends: float = 1.0
    """Scales that of the first and last controls, which move the picture a sixth as much."""
    cameras: float = 0.0
    """The learning rate of corrections to the cameras."""
    shutters: tuple[float, float] | None = 0.01, 1.0
    """The range within which the shutter is learned, as shares of the frame interval."""
    timing: bool = False
    """Whether each camera's delay and exposure are learned."""
    shading: bool = False
    spacing_px: float = 1.5
    """Between taps."""
    backward_share: float = 1.0
    """Of the taps, that take the backward pass. Fewer give nearly the same gradient, but add fine
    noise to the splats, which blurred frames cannot show and only many steps average away."""
    pooled: int = 1
    """So many of a batch's frames are rendered side by side, for one step of the splats. That
    keeps more cores busy, but suits only a run that has steps to spare."""
    sparsity: float = 0.0
    """The cost of a splat's opacity, in pixels of full error."""
    shrinkage: float = 0.0
    """Decoupled weight decay of the splats' axes. Unopposed, faint splats grow and cost time."""


def _leaf(tensor: Tensor, learns: bool = True) -> Tensor:
    return tensor.detach().clone().requires_grad_(learns)


class BodyParameters:
    """Trains one body in place."""

    def __init__(self, body: Body, priors: Priors, config: DescentConfig):
        self.body, self.priors, self._config = body, priors, config
        self.known = body.frames
        """The frames whose poses mean something."""
        self.splats = body.splats.clone()
        """These learn on a thread of their own. `publish` copies them into the body."""
        pixel, radius, rates = body.pixel * config.scale, self.priors.radius, torch.empty(1, 4, 4)
        rates[AXES], rates[CENTRE], rates[TONES], rates[OPACITY] = (
            0.02 * pixel,
            0.03 * pixel,
            0.01,
            0.02,
        )
        self._splats = Adam(self.splats, config.appearance * rates.to(body.splats), 0.99)
        move, shade = config.motion * pixel, 0.004 * config.shading
        rates = torch.tensor(
            [move] * 3 + [1.8 * move / radius] * 4 + [shade / radius] * 3 + [shade]
        )
        rates = rates.repeat(len(body.animation.controls), 1, 1)
        rates[[0, -1]] *= config.ends
        self._controls = Adam(body.animation.controls, rates.to(body.splats))
        self._detail = Adam(body.animation.detail, move / 2)
        bounds = torch.full((2, 4, 4), torch.inf)
        bounds[AXES], bounds[:, 3] = 4 * pixel, torch.tensor([1.1, 1.1, 1.1, 1])
        bounds[0], bounds[0, 3] = -bounds[0], 0.01
        self._bounds = bounds.to(body.splats)

    def snapshot(self, window: FrameWindow, bounces: Sequence[int]) -> Snapshot:
        """The path may change within those of the window's frames that are in `bounces`."""
        body, rows = window.of(self.body, self.known)
        body.animation.controls.requires_grad_()
        body.animation.detail.requires_grad_(bool(bounces))
        first = self.body.animation.first
        reached = (
            np.add.outer(np.subtract(window.times, first), range(3)),
            np.add.outer(DETAIL * np.subtract(bounces, first), range(DETAIL + 1)) + DETAIL // 2,
        )
        parts = (Support.of(*pair, body.rest.device) for pair in zip(rows, reached, strict=True))
        return Snapshot(body, self.priors, *parts)

    def step_splats(self, gradients: Sequence[Tensor], pace: float) -> None:
        """One step on the mean of n frames' gradients, and n^¾ times as long as on one's."""
        gradient = sum(gradients[1:], gradients[0]) / len(gradients)
        pace *= len(gradients) ** 0.75
        if self._config.sparsity:
            gradient[OPACITY] += self._config.sparsity * self._config.scale**2
        self._splats.step(gradient, pace)
        self._splats.tensor[AXES] *= 1 - pace * self._config.shrinkage
        self._splats.tensor.clamp_(*self._bounds)

    def publish(self) -> None:
        self.body.splats.copy_(self.splats)

    def step_motion(self, snapshot: Snapshot, pace: float) -> None:
        near, controls = snapshot.body.animation, self.body.animation.controls
        snapshot.controls.step(self._controls, near.controls, pace)
        rows = snapshot.controls.rows
        controls[rows, :, ROTATION] = normalize(controls[rows, :, ROTATION], dim=-1)
        if near.detail.requires_grad:
            snapshot.detail.step(self._detail, near.detail, pace)


class CameraParameters:
    """Trains a state's shutter, gains and timing in place, and the cameras' `corrections`."""

    def __init__(
        self, context: FitContext, state: FitState, config: DescentConfig, corrections: Tensor
    ):
        self._state, self._config, self._corrections = state, config, corrections
        self._interval, blur = context.interval, state.movers.blur
        rates = [
            0.002 * (not context.shares_background),  # If it does, that told the gains better.
            0.002 * config.timing,
            0.002 * config.timing,
            config.cameras * config.scale,
            *[0.004 * bool(config.shutters)] * len([*blur.parameters()]),
        ]
        tensors = self._tensors(state, corrections)
        self._adams = [Adam(*pair) for pair in zip(tensors, rates, strict=True)]

    def snapshot(self) -> tuple[FitState, Tensor]:
        """The state without its bodies, and the corrections, as leaves for autograd."""
        gains, delays, exposures, corrections = (
            _leaf(a.tensor, bool(a.rate)) for a in self._adams[:4]
        )
        blur = deepcopy(self._state.movers.blur).requires_grad_(bool(self._config.shutters))
        movers = replace(
            self._state.movers, blur=blur, delays=delays, exposures=exposures, bodies=()
        )
        return replace(self._state, movers=movers, gains=gains), corrections

    def step(self, snapshot: FitState, corrections: Tensor, pace: float) -> None:
        """The median camera defines brightness, time and exposure."""
        for adam, leaf in zip(self._adams, self._tensors(snapshot, corrections), strict=True):
            if leaf.grad is not None:
                adam.step(leaf.grad, pace)
        movers, gains = self._state.movers, self._state.gains
        if snapshot.gains.requires_grad:
            gains /= _median(gains)
        if self._config.shutters and movers.blur.shutter.requires_grad:
            movers.blur.shutter.data.clamp_(*(self._interval * x for x in self._config.shutters))
        if self._config.timing:
            movers.delays.sub_(_median(movers.delays))
            movers.exposures.div_(_median(movers.exposures)).clamp_(0.1, 10)

    @staticmethod
    def _tensors(state: FitState, corrections: Tensor) -> list[Tensor]:
        movers = state.movers
        return [
            state.gains,
            movers.delays,
            movers.exposures,
            corrections,
            *movers.blur.parameters(),
        ]


def _median(values: Tensor) -> Tensor:
    ranked = values.sort(dim=0).values
    return (ranked[len(ranked) // 2] + ranked[(len(ranked) - 1) // 2]) / 2
