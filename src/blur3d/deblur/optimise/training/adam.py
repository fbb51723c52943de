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

    def step(self, gradient: Tensor, pace: Tensor | float, rows: Tensor | None = None) -> None:
        """`gradient` is that of the `rows`. The others keep their values and their moments."""
        wholes = self.tensor, self._mean, self._square, self._steps
        parts = wholes if rows is None else [whole[rows] for whole in wholes]
        values, mean, square, steps = parts
        steps = (steps[:1] if rows is None else steps).add_(1)
        mean.lerp_(gradient, 1 - _BETA1)
        square.mul_(self._beta2).addcmul_(gradient, gradient, value=1 - self._beta2)
        rate = (1 - self._beta2**steps).sqrt_() / (1 - _BETA1**steps) * pace
        own = self.rate if rows is None or isinstance(self.rate, float) else self.rate[rows]
        values.addcdiv_(mean * (rate * own), square.sqrt().add_(1e-9), value=-1)
        if rows is not None:
            for whole, part in zip(wholes, parts, strict=True):
                whole[rows] = part
