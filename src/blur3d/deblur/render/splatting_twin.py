"""`splatting` in plain PyTorch: the tests' reference, and what a GPU runs."""

from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.background.pixels import DARKEST, FLOOR
from blur3d.deblur.render.compare import LIGHT
from blur3d.deblur.render.projection import CLEARANCE, FILTER_PX2, MOST_OPAQUE, NEAREST, THINNEST
from blur3d.deblur.render.raster import REACH2


def layer(
    skinned: Sequence[Tensor],
    poses: Float[Tensor, "key node 4 4"],
    places: Float[Tensor, " tap"],
    shares: Float[Tensor, " tap"],
    far: Float[Tensor, "height width"],
) -> tuple[Float[Tensor, "height width 4"], Float[Tensor, " splat"]]:
    """Premultiplied RGBA, and each splat's visible area."""
    splats, links, weights = skinned
    blended = (poses[:, links.long()] * weights[..., None, None]).sum(dim=2)
    seen = blended[..., :3] @ splats[:, :3]
    centres = seen[..., 3] + blended[..., 3]
    depths, middle = centres[..., 2].clamp(min=NEAREST), len(poses) // 2
    pixels = centres[..., :2] / depths[..., None]
    axes, depth = seen[middle, :, :3, :3], depths[middle]
    flat = (axes[:, :2] - pixels[middle, :, :, None] * axes[:, 2:]) / depth[:, None, None]
    own = flat @ flat.mT
    filtered = own + FILTER_PX2 * torch.eye(2).to(own)
    fade = ((_determinant(own).clamp(min=0) + THINNEST) / _determinant(filtered)).sqrt()
    opacity = (splats[:, 3, 3] * fade).clamp(max=MOST_OPAQUE) * (
        depths > NEAREST + CLEARANCE * axes[:, 2].norm(dim=1)
    ).all(dim=0)
    light = splats[:, 3, :3].square() * centres[middle, :, 3:].clamp(min=0)
    rgba = torch.nn.functional.pad(light, (0, 1), value=1)
    picture, areas = rgba.new_zeros(far.numel(), 4), torch.zeros_like(depth)
    for place, share in zip(places * (len(poses) - 1), shares, strict=True):
        nearness = (1 - (torch.arange(len(poses)).to(place) - place).abs()).clamp(min=0)
        at = (pixels * nearness[:, None, None]).sum(dim=0)
        index, pixel, taken = _fragments(at, filtered, opacity, depth, far)
        picture = picture.index_add(0, pixel, (share * taken)[:, None] * rgba[index])
        areas.index_add_(0, index, (share * taken).detach())
    return picture.view(*far.shape, 4), areas


def _determinant(matrices: Float[Tensor, "n 2 2"]) -> Float[Tensor, " n"]:
    return matrices[:, 0, 0] * matrices[:, 1, 1] - matrices[:, 0, 1].square()


def _fragments(
    centres: Tensor, covariances: Tensor, opacity: Tensor, depth: Tensor, far: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """For each pixel of each splat: the splat, the pixel, and the share of it that it takes."""
    with torch.no_grad():
        size = torch.tensor(far.shape[::-1], device=far.device)
        half = (REACH2 * covariances.diagonal(dim1=1, dim2=2)).sqrt()
        low, high = ((centres + s * half).ceil().clamp(0 * size, size).long() for s in (-1, 1))
        order = depth.argsort()
        counts = ((high - low).prod(dim=1) * (opacity > 0))[order]
        index = order.repeat_interleave(counts)
        step = torch.arange(len(index), device=far.device)
        step -= (counts.cumsum(dim=0) - counts).repeat_interleave(counts)
        width = (high - low)[index, 0]
        xy = low[index] + torch.stack([step % width, step // width], dim=1)
        pixel, by_pixel = (xy[:, 1] * size[0] + xy[:, 0]).sort(stable=True)
        index, xy = index[by_pixel], xy[by_pixel]
    offsets = xy - centres[index]
    squared = (offsets[:, :, None] * covariances.inverse()[index] * offsets[:, None]).sum((1, 2))
    alpha = opacity[index] * (1 - squared / REACH2).clamp(min=0).square()
    alpha = alpha * (depth[index] < far.flatten()[pixel])
    lost = (-alpha).log1p().double()
    before = lost.cumsum(dim=0) - lost
    return index, pixel, alpha * (before - before[torch.searchsorted(pixel, pixel)]).exp().to(alpha)


def mismatch(
    skinned: Sequence[Tensor],
    poses: Tensor,
    taps: Sequence[Tensor],
    gains: Tensor,
    targets: Sequence[Any],
    tolerance: float,
) -> tuple[Tensor, float, Tensor]:
    table, sums, seen = poses.new_tensor(LIGHT), poses.new_zeros(3), []
    for pose, places, shares, gain, target in zip(poses, *taps, gains, targets, strict=True):
        recorded, behind = (poses.new_tensor(p).long() for p in (target.recorded, target.behind))
        own, areas = layer(skinned, pose, places, shares, poses.new_tensor(target.far))
        light = gain * own[..., :3] + (1 - own[..., 3:]) * table[behind]
        tones = (light + FLOOR).clamp(min=DARKEST).sqrt()
        squares = (tones - (table[recorded[..., :3]] + FLOOR).sqrt()).square()
        weight = (recorded[..., 3:] / 255 * (own[..., 3:] > 0)).expand_as(squares)
        parts = (squares + tolerance**2).sqrt() - tolerance, squares, 1
        sums = sums + torch.stack([(weight * part).sum() for part in parts])
        seen.append(areas)
    return sums[0], (sums[1] / sums[2].clamp(min=1)).item(), torch.stack(seen)
