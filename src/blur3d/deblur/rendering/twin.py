"""The rasteriser and its loss in plain PyTorch: the tests' reference.

A GPU runs all of it but `composite`, which sorts every fragment at each tap.
"""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from blur3d.background.pixels import DARKEST, FLOOR
from blur3d.colour import to_linear
from blur3d.deblur.rendering import footprint as fp
from blur3d.deblur.rendering.footprint import Depth, Footprints, Layer, Poses, Skinned, Taps


def project(skinned: Skinned, poses: Poses) -> Footprints:
    """Shape, light and depth are those at the middle key. Behind the camera, opacity is 0."""
    splats, links, weights = skinned
    blended = (poses[:, :, links.long()] * weights[..., None, None]).sum(dim=3)
    seen = (blended[..., :3, None] * splats[:, None, :3]).sum(dim=-2)
    points = seen[..., 3] + blended[..., 3]
    depths, middle = points[..., 2].clamp(min=fp.NEAR_PLANE), poses.shape[1] // 2
    pixels = points[..., :2] / depths[..., None]
    axes, depth = seen[:, middle, :, :3, :3], depths[:, middle, :, None]
    reaches = axes[..., :2, :] - pixels[:, middle, ..., None] * axes[..., 2:, :]
    across, down = (reaches / depth[..., None]).unbind(dim=-2)
    own = torch.stack([across * across, across * down, down * down], dim=-1).sum(dim=-2)
    filtered = own + own.new_tensor([fp.FILTER_PX2, 0, fp.FILTER_PX2])
    fade = ((_determinant(own).clamp(min=0) + fp.MIN_DETERMINANT) / _determinant(filtered)).sqrt()
    nearest = fp.NEAR_PLANE + fp.NEAR_DEVIATIONS * axes[..., 2, :].detach().norm(dim=-1)
    ahead = (depths.amin(dim=1) > nearest)[..., None]
    opacity = (splats[:, 3, 3:] * fade).clamp(max=fp.MAX_OPACITY) * ahead
    light = splats[:, 3, :3].square() * points[:, middle, :, 3:].clamp(min=0)
    return torch.cat([filtered, opacity, light, depth, pixels.movedim(1, 2).flatten(2)], dim=-1)


def conics(covariances: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3"]:
    """Q = Σ⁻¹ / CUTOFF, so that a footprint's profile is (1 − dᵀ Q d)²."""
    signs = covariances.new_tensor([1, -1, 1])
    return signs * covariances.flip(-1) / (fp.CUTOFF * _determinant(covariances).clamp(min=1e-3))


def centres(
    footprints: Footprints, places: Float[Tensor, "view tap"]
) -> Float[Tensor, "view tap splat 2"]:
    """Interpolates the keys' centres at the taps."""
    keys = footprints[..., fp.CENTRES :].unflatten(-1, (-1, 2))
    numbers = torch.arange(keys.shape[2], device=keys.device)
    weights = (1 - (places[..., None] * (len(numbers) - 1) - numbers).abs()).clamp(min=0)
    return torch.einsum("vtk,vskx->vtsx", weights, keys)


def composite(
    footprints: Footprints, taps: Taps, fars: Sequence[Depth]
) -> tuple[Sequence[Layer], Tensor]:
    """Each view's layer, and the splats' visible areas. Every splat meets every pixel."""
    layers, areas = [], []
    views = zip(footprints, centres(footprints, taps.places), taps.shares, fars, strict=True)
    for unsorted, places, shares, far in views:
        order = unsorted[:, fp.DEPTH].argsort()
        rows, (u, v) = unsorted[order], places[:, order, :, None, None].unbind(dim=2)
        dx, dy = torch.arange(far.shape[1]) - u, torch.arange(far.shape[0])[:, None] - v
        qa, qb, qc = conics(rows[:, fp.COVARIANCE]).T[..., None, None]
        profile = (1 - qa * dx**2 - 2 * qb * dx * dy - qc * dy**2).clamp(min=0) ** 2
        alpha = rows[:, fp.OPACITY, None, None] * profile * (rows[:, fp.DEPTH, None, None] < far)
        taken = torch.einsum("t,tsyx->syx", shares, alpha * (1 - alpha).cumprod(1) / (1 - alpha))
        layers.append(torch.einsum("syx,sc->yxc", taken, pad(rows[:, fp.LIGHT], (0, 1), value=1)))
        areas.append(taken.sum(dim=(1, 2))[order.argsort()].detach())
    return layers, torch.stack(areas)


def photometric_loss(
    layer: Layer, recorded: Tensor, behind: Tensor, gain: Tensor, tolerance: float
) -> Tensor:
    light = gain * layer[..., :3] + (1 - layer[..., 3:]) * to_linear(behind.to(layer) / 255)
    wanted = to_linear(recorded[..., :3].to(layer) / 255)
    errors = (light + FLOOR).clamp(min=DARKEST).sqrt() - (wanted + FLOOR).sqrt()
    weights = recorded[..., 3:] / 255 * (layer[..., 3:] > 0)
    return (weights * ((errors.square() + tolerance**2).sqrt() - tolerance)).sum()


def _determinant(covariances: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 1"]:
    xx, xy, yy = covariances.split(1, dim=-1)
    return xx * yy - xy * xy
