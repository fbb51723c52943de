"""The optimiser and its learning rate."""

import math

import torch
from torch import Tensor

from blur3d.robustness.networks import Net
from blur3d.robustness.settings import Schedule


class Optimiser:
    """SGD or AdamW on a schedule, with the loss scaling that float16 needs."""

    def __init__(self, net: Net, schedule: Schedule, device: torch.device, half: bool) -> None:
        self.schedule = schedule
        backbone = set(net.backbone_parameters())
        groups = [
            {"params": [p for p in net.parameters() if (p in backbone) == wanted], "share": share}
            for wanted, share in ((True, schedule.backbone_share), (False, 1.0))
        ]
        decay = schedule.weight_decay
        self.inner = (
            torch.optim.SGD(groups, momentum=0.9, weight_decay=decay)
            if schedule.optimiser == "sgd"
            else torch.optim.AdamW(groups, weight_decay=decay, fused=True)
        )
        self.scaler = torch.amp.GradScaler(device.type, enabled=half and device.type != "cpu")
        self.names: dict[Tensor, str] = {value: name for name, value in net.named_parameters()}

    def step(self, loss: Tensor, step: int) -> None:
        for group in self.inner.param_groups:
            group["lr"] = group["share"] * rate_at(self.schedule, step)
        self.inner.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.inner)
        self.scaler.update()

    def tensors(self) -> dict[str, Tensor]:
        """Its state, as `parameter/quantity`."""
        return {
            f"{self.names[parameter]}/{quantity}": value
            for parameter, state in self.inner.state.items()
            for quantity, value in state.items()
        }

    def restore(self, tensors: dict[str, Tensor], scaler: dict) -> None:
        parameters = {name: parameter for parameter, name in self.names.items()}
        for key, value in tensors.items():
            name, quantity = key.split("/")
            parameter = parameters[name]
            # The fused kernel walks raw memory, so a moment must be laid out like its parameter.
            like = torch.empty_like(parameter) if value.ndim else parameter.new_empty(())
            self.inner.state[parameter][quantity] = like.copy_(value)
        if scaler:
            self.scaler.load_state_dict(scaler)


def rate_at(schedule: Schedule, step: int) -> float:
    """The learning rate of a step, counted from 0.

    >>> [rate_at(Schedule(4, 2, rate=1, decay="linear", warm_up=2), step) for step in range(4)]
    [0.5, 0.75, 0.5, 0.25]
    """
    left = 1 - step / schedule.steps
    decay = {"poly": left**0.9, "linear": left, "cosine": (1 - math.cos(math.pi * left)) / 2}
    return schedule.rate * decay[schedule.decay] * min(1, (step + 1) / max(schedule.warm_up, 1))
