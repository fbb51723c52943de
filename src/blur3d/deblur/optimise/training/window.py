"""The frames of one batch and those around them, laid end to end as a short clip of their own.

So a batch takes the same time and the same number of operations in a clip of any length.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from blur3d.deblur.model.animation import Animation
from blur3d.deblur.model.body import Body
from blur3d.deblur.optimise.training.adam import Adam
from blur3d.deblur.optimise.training.priors import Priors

_MARGIN = 4
"""A frame's controls reach one frame further, and a jerk three more. So no joint is ever felt."""


class FrameWindow:
    def __init__(self, times: Sequence[int]):
        self.times = times
        self._frames = np.unique(np.add.outer(times, range(-_MARGIN, _MARGIN + 1)))

    def number(self, frame: int) -> int:
        """The number here of one of the clip's frames."""
        return int(np.searchsorted(self._frames, frame))

    def of(self, body: Body, known: range) -> tuple[Body, tuple[np.ndarray, np.ndarray]]:
        """The body in its `known` frames here, and the rows of its animation that were copied."""
        first, whole = self.number(known.start), body.animation
        rows = whole.rows(self._frames[first : self.number(known.stop)])
        near = Animation(first, whole.controls[rows[0]], whole.detail[rows[1]])
        return replace(body, animation=near), rows


@dataclass(frozen=True, eq=False)
class Support:
    """The controls that reach into a batch's frames. The others only take part in the priors."""

    rows: Tensor
    """In the whole animation."""
    places: Tensor
    """In the window."""
    counts: Tensor
    """For each control of the window: into how many of the frames it reaches."""

    @classmethod
    def of(cls, copied: np.ndarray, reached: np.ndarray, device: torch.device) -> "Support":
        counts = np.equal.outer(copied, reached.ravel()).sum(axis=1, dtype=np.float32)
        parts = copied[counts > 0], np.flatnonzero(counts), counts
        return cls(*(torch.from_numpy(part).to(device) for part in parts))

    def weighted(self, controls: Tensor) -> Tensor:
        """The same values, whose gradients count once for each frame, as the pictures' do."""
        return controls.detach().lerp(controls, self._counts_like(controls))

    def step(self, adam: Adam, controls: Tensor, pace: float) -> None:
        """A step on n frames' gradients is √n times as long."""
        assert controls.grad is not None
        paces = pace * self._counts_like(controls)[self.places].sqrt()
        adam.step(controls.grad[self.places], paces, self.rows)

    def _counts_like(self, controls: Tensor) -> Tensor:
        return self.counts.view(-1, *[1] * (controls.dim() - 1))


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A body that is being trained, in a window. Its controls are leaves for autograd."""

    body: Body
    priors: Priors
    controls: Support
    detail: Support

    def cost(self, steady: bool) -> Tensor:
        """The batch's share of P_motion."""
        near = self.body.animation
        parts = self.controls.weighted(near.controls), self.detail.weighted(near.detail)
        return self.priors.cost(Animation(near.first, *parts), self.controls.places, steady)
