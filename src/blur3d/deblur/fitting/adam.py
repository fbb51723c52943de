"""Adam for tensors of which only some rows learn at a time."""

import torch
from jaxtyping import Bool
from torch import Tensor

_MOMENTUM, _MEMORY = 0.8, 0.97


class Learned:
    """A tensor with its step size and moments. A row that rests keeps its value and its moments."""

    def __init__(self, tensor: Tensor, rate: float):
        self.tensor, self.rate = tensor.requires_grad_(), rate
        self.rows: Bool[Tensor, " row"] | slice = slice(None)
        self._mean, self._square, self._steps = (
            torch.zeros_like(torch.atleast_1d(tensor)) for _ in range(3)
        )

    @torch.no_grad()
    def step(self, pace: float) -> None:
        if self.tensor.grad is None:
            return
        gradient, self.tensor.grad = self.tensor.grad.view_as(self._mean), None
        learning = torch.zeros_like(gradient)
        learning[self.rows] = 1
        self._steps += learning
        self._mean.lerp_(gradient, learning * (1 - _MOMENTUM))
        self._square.lerp_(gradient.square(), learning * (1 - _MEMORY))
        steps = self._steps.clamp(min=1)
        size = (self._square / (1 - _MEMORY**steps)).sqrt() + 1e-12
        change = self._mean / (1 - _MOMENTUM**steps) / size * learning
        self.tensor.sub_(change.view_as(self.tensor), alpha=self.rate * pace)
