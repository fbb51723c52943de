"""How fast each part of a body learns, and one step of it."""

from dataclasses import dataclass, replace

import torch

from blur3d.deblur.model.animation import DETAIL, TURN, Animation
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import AXES, CENTRE, OPACITY, TONES
from blur3d.deblur.optimise.adam import Learned
from blur3d.deblur.optimise.priors import Priors

_AXIS_STEP, _CENTRE_STEP, _TONE_STEP, _OPACITY_STEP = 0.02, 0.03, 0.01, 0.02
_SHADING_STEP = 0.004
_TURNING = 1.8
"""A node's quaternion steps by this, times its position's step over its radius."""
_LONGEST_PX = 4


@dataclass(frozen=True)
class Training:
    """The settings of one stretch of training. Step sizes are in its own pixels."""

    scale: int
    """How many times smaller than the frames its pictures are."""
    look: float = 1.0
    """Scales the step sizes of the splats."""
    motion: float = 0.15
    cameras: float = 0.0
    """The step size of corrections to the cameras."""
    shutters: tuple[float, float] | None = 0.01, 1.0
    """The range within which the shutter is learned, as shares of the frame interval."""
    timing: bool = False
    """Whether each camera's delay and exposure are learned."""
    shading: bool = False
    tolerance: float = 0.03
    """Errors in tone far above this count as their size, not as its square."""
    views: int = 3
    spacing_px: float = 1.5
    """Between taps."""
    fade: float = 0.0
    """The cost of a splat's opacity, in pixels of full error."""


class Learner:
    """One body's tensors with their moments."""

    def __init__(self, body: Body, level: Training):
        self.body, self.priors, pixel = body, Priors(body), body.pixel * level.scale
        rates = torch.empty(1, 4, 4)
        rates[AXES], rates[CENTRE] = _AXIS_STEP * pixel, _CENTRE_STEP * pixel
        rates[TONES], rates[OPACITY] = _TONE_STEP, _OPACITY_STEP
        self.splats = Learned(body.splats, level.look * rates.to(body.splats), 0.99)
        radius, shade = self.priors.radius, _SHADING_STEP * level.shading
        move = level.motion * pixel
        rates = torch.tensor(
            [move] * 3 + [_TURNING * move / radius] * 4 + [shade / radius] * 3 + [shade]
        )
        self.controls = Learned(body.animation.controls, rates.to(body.splats))
        self.detail = Learned(body.animation.detail, level.motion * pixel / 2)
        self.known = body.frames
        """The frames whose poses mean something."""
        self._longest = _LONGEST_PX * pixel

    def around(self, time: int, detail: bool) -> Body:
        """The body with only the controls near a frame, ready for autograd."""
        frames = range(max(time - 2, self.known.start), min(time + 3, self.known.stop))
        near = self.body.animation.cut(frames)
        leaves = (
            near.controls.detach().requires_grad_(),
            near.detail.detach().requires_grad_(detail),
        )
        splats = self.body.splats.detach().requires_grad_()
        return replace(self.body, splats=splats, animation=Animation(near.first, *leaves))

    @torch.no_grad()
    def step(self, near: Body, time: int, pace: float, fade: float) -> None:
        """The controls that do not reach into the frame only take part in the priors."""
        animation, splats, whole = near.animation, self.body.splats, self.body.animation
        assert near.splats.grad is not None
        assert animation.controls.grad is not None
        near.splats.grad[OPACITY] += fade
        self.splats.step(near.splats.grad, pace)
        splats[AXES].clamp_(-self._longest, self._longest)
        splats[:, 3].clamp_(0.01, 1.1)
        splats[OPACITY].clamp_(max=1)
        own, row = time - animation.first, time - whole.first
        self.controls.step(animation.controls.grad[own : own + 3], pace, slice(row, row + 3))
        turns = whole.controls[row : row + 3, :, TURN]
        turns /= turns.norm(dim=-1, keepdim=True)
        if animation.detail.grad is not None:
            own, row, count = (DETAIL * own + DETAIL // 2, DETAIL * row + DETAIL // 2, DETAIL + 1)
            self.detail.step(
                animation.detail.grad[own : own + count], pace, slice(row, row + count)
            )
