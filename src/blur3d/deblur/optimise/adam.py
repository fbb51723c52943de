"""Adam for tensors of which only some rows learn at a time."""

import torch
from torch import Tensor

_MOMENTUM = 0.8


class Learned:
    """A tensor, changed in place, with its step sizes and moments."""

    def __init__(self, tensor: Tensor, rate: Tensor | float, memory: float = 0.98):
        self.tensor, self.rate, self._memory = torch.atleast_1d(tensor.detach()), rate, memory
        self._mean, self._square = torch.zeros_like(self.tensor), torch.zeros_like(self.tensor)
        self._steps = self.tensor.new_zeros(len(self.tensor), *[1] * (self.tensor.dim() - 1))

    @torch.no_grad()
    def step(
        self, gradient: Tensor | None, pace: float, rows: slice | list[int] = slice(None)
    ) -> None:
        """`gradient` is that of the `rows`. The others keep their values and their moments."""
        if gradient is None:
            return
        steps = self._steps[rows] = self._steps[rows] + 1
        mean = self._mean[rows] = self._mean[rows].lerp_(gradient, 1 - _MOMENTUM)
        square = self._square[rows] = self._square[rows].lerp_(gradient.square(), 1 - self._memory)
        if isinstance(rows, slice) and rows == slice(None):
            steps = steps[0]
        unbiased = pace * (1 - self._memory**steps).sqrt() / (1 - _MOMENTUM**steps)
        self.tensor[rows] -= (mean / square.sqrt().add_(1e-9)).mul_(self.rate).mul_(unbiased)
