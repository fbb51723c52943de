"""Adam for tensors of which only some rows learn at a time."""

import torch
from torch import Tensor

_BETA1 = 0.8


class Adam:
    """Changes one tensor in place. Its learning rate may differ between elements."""

    def __init__(self, tensor: Tensor, rate: Tensor | float, beta2: float = 0.98):
        self.tensor, self.rate, self._beta2 = torch.atleast_1d(tensor.detach()), rate, beta2
        self._mean, self._square = torch.zeros_like(self.tensor), torch.zeros_like(self.tensor)
        self._steps = self.tensor.new_zeros(len(self.tensor), *[1] * (self.tensor.dim() - 1))

    def step(self, gradient: Tensor, pace: float, rows: slice = slice(None)) -> None:
        """`gradient` is that of the `rows`. The others keep their values and their moments."""
        steps = (self._steps[:1] if rows == slice(None) else self._steps[rows]).add_(1)
        mean = self._mean[rows].lerp_(gradient, 1 - _BETA1)
        square = (
            self._square[rows].mul_(self._beta2).addcmul_(gradient, gradient, value=1 - self._beta2)
        )
        rate = (1 - self._beta2**steps).sqrt_() / (1 - _BETA1**steps) * self.rate
        self.tensor[rows].addcdiv_(mean * rate, square.sqrt().add_(1e-9), value=-pace)
