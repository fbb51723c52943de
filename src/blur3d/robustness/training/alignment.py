"""The photometric loss for short runs, which end before a pose network learns to see a turn.

Each pose is corrected by aligning the frames, from coarse to fine (as in Wang et al. 2018), and
each scale is compared at its own resolution. The constants are ours.
"""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from blur3d.geometry.camera import Camera
from blur3d.robustness.networks.base import Images
from blur3d.robustness.networks.litemono import Disparity, inverse_depth
from blur3d.robustness.training.photometric import (
    Intrinsics,
    Map,
    Poses,
    photometric_loss,
    pixel_grid,
    pose_matrix,
    warp,
)

STEPS = (1, 2, 2)
"""Gauss-Newton steps at full, half and quarter size."""
OUTLIER = 0.03
"""A pixel that differs by this much counts half."""
DAMPING = 0.01


def aligned_loss(
    disparities: list[Disparity],
    target: Images,
    neighbours: list[Images],
    neighbour_from_target: list[Poses],
    intrinsics: Intrinsics,
) -> Tensor:
    """As `photometric_loss`, with the given poses as first guesses."""
    poses, levels = neighbour_from_target, []
    for scale, disparity in reversed(list(enumerate(disparities))):
        middle, *others = (functional.avg_pool2d(x, 2**scale) for x in (target, *neighbours))
        k = _shrunk(intrinsics, 2**scale)
        for _ in range(STEPS[scale]):
            poses = [
                aligned(pose, other, middle, inverse_depth(disparity), k)
                for pose, other in zip(poses, others, strict=True)
            ]
        levels.append((disparity, middle, others, k))
    losses = [photometric_loss([d], middle, others, poses, k) for d, middle, others, k in levels]
    return torch.stack(losses).mean()


def aligned(
    source_from_target: Poses, source: Images, target: Images, inverse_depths: Map, k: Intrinsics
) -> Poses:
    """The pose after one Gauss-Newton step. Gradients reach the pose, but not the step."""
    with torch.no_grad():
        warped = warp(source.mean(1, keepdim=True), inverse_depths, source_from_target, k)
        step = _motion(warped, target.mean(1, keepdim=True), inverse_depths, k)
    rotation, translation = source_from_target.split([3, 1], dim=2)
    return rotation @ pose_matrix(step) + functional.pad(translation, (3, 0))


def _motion(
    source: Map, target: Map, inverse_depths: Map, k: Intrinsics
) -> Float[Tensor, "batch 6"]:
    """The small (ω, t) that best explains target − source = (ray × g)·ω + g·t / Z.

    g is the gradient of brightness with respect to the pixel's ray.
    """
    rays = k.inverse() @ pixel_grid(source)
    down, across = (d.flatten(1) for d in torch.gradient((source + target) / 2, dim=(2, 3)))
    x, y = across * k[:, 0, 0, None], down * k[:, 1, 1, None]
    g = torch.stack([x, y, -x * rays[:, 0] - y * rays[:, 1]], dim=1)
    jacobian = torch.cat([rays.cross(g, dim=1), g * inverse_depths.flatten(2)], dim=1)
    residual = (target - source).flatten(2)
    weighted = jacobian / (1 + (residual / OUTLIER) ** 2)
    normal = weighted @ jacobian.mT
    damping = DAMPING * normal.diagonal(dim1=1, dim2=2) + 1e-3  # A blank frame gives no step.
    return torch.linalg.solve(normal + damping.diag_embed(), weighted @ residual.mT)[..., 0]


def _shrunk(k: Intrinsics, factor: int) -> Intrinsics:
    return k.new_tensor(Camera(1, 1, 0, 0).scaled(1 / factor, 1 / factor).matrix) @ k
