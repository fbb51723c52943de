"""Muon for the inner convolutions, and AdamW for the heads, biases and scales."""

import torch
from torch import Tensor

from blur3d.restore.network.definition import DeblurNet

_ADAMW_RATE = 0.7
"""As a share of Muon's."""
_LONGEST_GRADIENT = 3.0


class MuonAdam:
    """It lays the network out channels last, where a kernel is a matrix in the same memory."""

    def __init__(self, network: DeblurNet) -> None:
        self.network = network.to(memory_format=torch.channels_last)
        self._kernels: list[Tensor] = []
        others: list[Tensor] = []
        for name, values in network.named_parameters():
            (self._kernels if values.ndim == 4 and ".head." not in name else others).append(values)
        self._matrices = [_rows(kernel.detach()).view(len(kernel), -1) for kernel in self._kernels]
        self._inner = {
            "muon": torch.optim.Muon(self._matrices, adjust_lr_fn="match_rms_adamw"),
            "adamw": torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0),
        }

    def step(self, loss: Tensor, rate: float) -> bool:
        """Returns whether the loss and its gradient are finite. If not, nothing is changed."""
        if not loss.isfinite():  # Going back through a warp by NaN crashes PyTorch on a CPU.
            return False
        network = self.network
        network.zero_grad()
        loss.backward()
        # The two parts have their own losses, so one's gradient must not shrink the other's.
        motion = [*network.encoder.parameters(), *network.motion.parameters()]
        parts = motion, network.restorer.parameters()
        lengths = [torch.nn.utils.clip_grad_norm_(each, _LONGEST_GRADIENT) for each in parts]
        if not all(length.isfinite() for length in lengths):
            return False
        for matrix, kernel in zip(self._matrices, self._kernels, strict=True):
            matrix.grad = None if kernel.grad is None else _rows(kernel.grad).flatten(1)
        for optimiser, share in zip(self._inner.values(), (1, _ADAMW_RATE), strict=True):
            optimiser.param_groups[0]["lr"] = share * rate
            optimiser.step()
        return True

    def tensors(self) -> dict[str, Tensor]:
        """Its state, as `optimiser/parameter's number/quantity`."""
        return {
            f"{name}/{number}/{quantity}": values
            for name, optimiser in self._inner.items()
            for number, state in optimiser.state_dict()["state"].items()
            for quantity, values in state.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        states = {name: optimiser.state_dict() for name, optimiser in self._inner.items()}
        for key, values in tensors.items():
            name, number, quantity = key.split("/")
            states[name]["state"].setdefault(int(number), {})[quantity] = values
        for name, optimiser in self._inner.items():
            optimiser.load_state_dict(states[name])


def _rows(kernel: Tensor) -> Tensor:
    """With its axes in the order of channels-last memory."""
    return kernel.permute(0, 2, 3, 1)
