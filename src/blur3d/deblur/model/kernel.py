"""The poster's blur kernel: where its taps lie, and how much each weighs."""

import math

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

FEATURES = 8
_WIDTH = 16


def tap_places(half_width: int) -> Float[Tensor, " tap"]:
    """(j − m − 1) / 2m for j = 1 … 2m + 1: the taps' times as shares of the exposure."""
    return torch.arange(-half_width, half_width + 1) / (2 * half_width)


def tap_shares(places: Float[Tensor, " tap"]) -> Float[Tensor, "tap 1"]:
    """An end tap stands for half as much of the exposure as the others."""
    return torch.where(places.abs() == 0.5, 0.5, 1.0)[:, None]


def locations(
    pixels: Float[Tensor, "group pixel 2"],
    depths: Float[Tensor, "group pixel"],
    a: Float[Tensor, "group 3"],
    times: Float[Tensor, " tap"],
) -> Float[Tensor, "group tap pixel 2"]:
    """The kernel location estimator, y_j = (d·y + s_j·a_xy) / (d + s_j·a_z), with a = K·R·v.

    >>> locations(torch.tensor([[[10.0, 0]]]), torch.tensor([[2.0]]), torch.tensor([[8.0, 0, 0]]),
    ...           torch.tensor([-0.5, 0.5])).flatten().tolist()
    [8.0, 0.0, 12.0, 0.0]
    """
    moves, depths = times[:, None, None] * a[:, None, None], depths[:, None, :, None]
    return (depths * pixels[:, None] + moves[..., :2]) / (depths + moves[..., 2:]).maximum(
        depths / 10
    )


class BlurKernelNet(nn.Module):
    """One small MLP scores each tap alone, and a softmax runs across the taps.

    So the same weights serve any number of taps. The last layer starts at zero: a box.
    """

    def __init__(self, seed: int = 0):
        super().__init__()
        rng = np.random.default_rng(seed)
        with torch.random.fork_rng(devices=[]):
            layers = nn.Linear(FEATURES, _WIDTH), nn.Linear(_WIDTH, _WIDTH), nn.Linear(_WIDTH, 1)
        for layer, gain in zip(layers, (1, 1, 0), strict=True):
            spread = gain * math.sqrt(2 / layer.in_features)
            layer.weight.data = torch.tensor(rng.normal(0, spread, layer.weight.shape)).float()
            layer.bias.data.zero_()
        self.mlp = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])

    def forward(
        self,
        places: Float[Tensor, " tap"],
        offsets: Float[Tensor, "group tap pixel 2"],
        depths: Float[Tensor, "group pixel"],
        velocities: Float[Tensor, "group 3"],
    ) -> Float[Tensor, "group tap pixel"]:
        """Offsets are in focal lengths, and velocities in the camera's frame."""
        shape = offsets.shape[:3]
        features = [
            (2 * places)[:, None, None].expand(*shape, 1),
            (2 * places).abs()[:, None, None].expand(*shape, 1),
            30 * offsets,
            depths.log()[:, None, :, None].expand(*shape, 1),
            (10 * velocities[:, None] / depths[..., None])[:, None].expand(*shape, 3),
        ]
        scores = self.mlp(torch.cat(features, dim=-1))[..., 0]
        return (scores + tap_shares(places).log()).softmax(dim=1)
