"""Four of the poster's five losses. The photometric one is `rendering.loss`."""

import torch
from jaxtyping import Float
from torch import Tensor


def direction(velocities: Float[Tensor, "time 3"], rest: float = 0.0) -> Float[Tensor, ""]:
    """mean (cos(v_t, v_t+1) − 1)². Velocities far below `rest` have no direction, and cost nothing.

    >>> float(direction(torch.tensor([[1.0, 0, 0], [0, 2, 0], [0, 1, 0]])))
    0.5
    """
    lengths = (velocities.square().sum(dim=-1) + 1e-24).sqrt()
    product = lengths[:-1] * lengths[1:]
    gap = (velocities[:-1] * velocities[1:]).sum(dim=-1) - product
    return (gap / (product + rest**2)).square().mean()


def magnitude(offsets: Float[Tensor, "group tap pixel 2"], limit: float) -> Float[Tensor, ""]:
    """1 / (2m·B) · ΣΣ ReLU(|y − y_j| − t_h), over B pixels and 2m + 1 taps."""
    excess = (torch.linalg.vector_norm(offsets, dim=-1) - limit).relu()
    return excess.sum(dim=1).mean() / max(offsets.shape[1] - 1, 1)


def image_velocity(
    pixels: Float[Tensor, "*batch 2"], depths: Float[Tensor, "*batch"], a: Float[Tensor, "*batch 3"]
) -> Float[Tensor, "*batch 2"]:
    """T·v, with T = (1/d)·[I₂ | −y]·K·R and a = K·R·v."""
    return (a[..., :2] - pixels * a[..., 2:]) / depths[..., None]


def velocity_2d(
    mask_velocities: Float[Tensor, "*batch 2"],
    pixels: Float[Tensor, "*batch 2"],
    depths: Float[Tensor, "*batch"],
    a: Float[Tensor, "*batch 3"],
) -> Float[Tensor, ""]:
    """mean |v_mask − T·v|"""
    error = mask_velocities - image_velocity(pixels, depths, a)
    return torch.linalg.vector_norm(error, dim=-1).mean()


def kernel(weights: Float[Tensor, "group tap pixel"]) -> Float[Tensor, ""]:
    """Σ (w_j+1 − w_j)², averaged over pixels."""
    return weights.diff(dim=1).square().sum(dim=1).mean()
