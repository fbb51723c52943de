"""The self-supervised loss of Monodepth2 (Godard et al. 2019), which Lite-Mono trains with.

Right depth and motion warp each neighbouring frame into the middle one.
"""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from blur3d.robustness.networks.base import Images
from blur3d.robustness.networks.litemono import Disparity, inverse_depth

SSIM_SHARE = 0.85
SMOOTHNESS = 1e-3

Map = Float[Tensor, "batch 1 height width"]
Poses = Float[Tensor, "batch 3 4"]
Intrinsics = Float[Tensor, "batch 3 3"]


def photometric_loss(
    disparities: list[Disparity],
    target: Images,
    neighbours: list[Images],
    neighbour_from_target: list[Poses],
    intrinsics: Intrinsics,
) -> Tensor:
    """Each pixel counts its best match among the warped neighbours and the unwarped ones.

    The minimum forgives occlusions, and things that move with the camera.
    """
    unwarped = torch.cat([photometric_error(frame, target) for frame in neighbours], dim=1)
    unwarped = unwarped + 1e-5 * torch.randn_like(unwarped)  # Breaks ties.
    losses = []
    for scale, disparity in enumerate(disparities):
        full = inverse_depth(functional.interpolate(disparity, target.shape[-2:], mode="bilinear"))
        warped = [
            photometric_error(warp(frame, full, pose, intrinsics), target)
            for frame, pose in zip(neighbours, neighbour_from_target, strict=True)
        ]
        best = torch.cat([unwarped, *warped], dim=1).min(dim=1).values
        rough = roughness(disparity, functional.avg_pool2d(target, 2**scale))
        losses.append(best.mean() + SMOOTHNESS / 2**scale * rough)
    return torch.stack(losses).mean()


def pose_matrix(motion: Float[Tensor, "batch 6"], inverse: bool = False) -> Poses:
    """[R | t] of an axis-angle and a translation, or its inverse."""
    x, y, z = motion[:, :3].unbind(dim=1)
    zero = torch.zeros_like(x)
    cross = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], dim=1).view(-1, 3, 3)
    rotation, translation = torch.linalg.matrix_exp(cross), motion[:, 3:, None]
    if inverse:
        rotation, translation = rotation.mT, -rotation.mT @ translation
    return torch.cat([rotation, translation], dim=2)


def warp(source: Images, inverse_depths: Map, source_from_target: Poses, k: Intrinsics) -> Images:
    """The source frame as the target camera would see it: x′ ~ K R K⁻¹ x + K t / Z."""
    batch, _, height, width = source.shape
    rotation, translation = (k @ source_from_target).split([3, 1], dim=2)
    seen = rotation @ k.inverse() @ pixel_grid(source) + translation * inverse_depths.flatten(2)
    places = (seen[:, :2] / seen[:, 2:].clamp(min=1e-4)).mT.reshape(batch, height, width, 2)
    grid = 2 * places / source.new_tensor([width - 1, height - 1]) - 1
    warped = functional.grid_sample(source, grid, padding_mode="border", align_corners=True)
    # grid_sample hides a NaN place, and its backward pass then crashes. Let the loss show it.
    return warped.masked_fill(grid.isnan().any(dim=3)[:, None], torch.nan)


def pixel_grid(images: Images) -> Float[Tensor, "3 pixels"]:
    """(x, y, 1) of each pixel, row by row."""
    y, x = torch.meshgrid(*map(torch.arange, images.shape[-2:]), indexing="ij")
    return torch.stack([x, y, torch.ones_like(x)]).flatten(1).to(images)


def photometric_error(a: Images, b: Images) -> Map:
    """0.85·(1 − SSIM)/2 + 0.15·|a − b|, with SSIM over 3×3 windows."""
    mean_a, mean_b = _window_mean(a), _window_mean(b)
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    covariance, variances = _window_mean(a * b) - product, _window_mean(a * a + b * b) - squares
    ssim = (2 * product + 0.01**2) * (2 * covariance + 0.03**2)
    ssim = ssim / ((squares + 0.01**2) * (variances + 0.03**2))
    error = SSIM_SHARE * ((1 - ssim) / 2).clamp(0, 1) + (1 - SSIM_SHARE) * (a - b).abs()
    return error.mean(dim=1, keepdim=True)


def roughness(disparity: Disparity, image: Images) -> Tensor:
    """Steps in the mean-normalised disparity, forgiven where the image has an edge."""
    disparity = disparity / (disparity.mean(dim=(2, 3), keepdim=True) + 1e-7)
    across, down = (
        disparity.diff(dim=axis).abs() * (-image.diff(dim=axis).abs().mean(1, keepdim=True)).exp()
        for axis in (3, 2)
    )
    return across.mean() + down.mean()


def _window_mean(x: Tensor) -> Tensor:
    """As a convolution, which on a CPU is several times faster than `avg_pool2d`."""
    channels = x.shape[1]
    padded = functional.pad(x, (1, 1, 1, 1), mode="reflect")
    return functional.conv2d(padded, x.new_full((channels, 1, 3, 3), 1 / 9), groups=channels)
