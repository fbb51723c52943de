"""`blur3d.synth.objects` on the card. Surfaces are planes of inverse depth and of flow."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float32, Int
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

from blur3d.geometry.camera import Camera
from blur3d.synth.batch import images_of
from blur3d.synth.card import require, sent
from blur3d.synth.exposure import nearness
from blur3d.synth.gpu.tiles import MOVER_CELL
from blur3d.synth.objects import PARTING_PX, TINGE, Travel, steps_of
from blur3d.synth.rays import advanced, rays_at, shift

Surfaces = Float32[Tensor, "batch 3 height width"]


def object_flows(
    instances: Int[Tensor, "_ height width"],
    travel: Travel,
    inverse: Float32[Tensor, "_ height width"],
    cameras: Sequence[Camera],
) -> Float32[Tensor, "batch height width 2"]:
    """`object_flow` for a batch."""
    shape, steps = (len(cameras), *inverse.shape[1:]), inverse.new_zeros(3, *instances.shape)
    for number, step in steps_of(travel).items():
        own = instances == number
        require(own.flatten(1).any(1), f"the travel names object {number}, which a map lacks")
        steps = steps.where(~own, sent(step.astype(np.float32).reshape(3, 1, 1, 1), steps))
    steps = (steps * inverse).expand(3, *shape)
    require(steps[2].abs() <= 1, "an object travels along z by more than its depth")
    y, x = (torch.arange(side, device=inverse.device).float() for side in shape[1:])
    flows = inverse.new_empty(*shape, 2)
    for camera, images in images_of(cameras).items():
        own, rays = sent(np.array(images), flows), rays_at(camera, x, y[:, None])
        across, down, ahead = steps[:, own]
        ends = (advanced(rays, (across, down, ahead), half) for half in (-0.5, 0.5))
        flows[own] = torch.stack(shift(camera, *ends), dim=-1)
    return flows


def with_fringes(
    light: Float32[Tensor, "batch channels height width"],
    inverse: Float32[Tensor, "batch height width"],
    flows: Float32[Tensor, "batch 2 height width"],
) -> Surfaces:
    """A pixel that holds a nearer neighbour's colour moves with that one; see `fringes`."""
    (height, width), out = inverse.shape[1:], torch.cat([inverse[:, None], flows], dim=1)
    planes = pad(torch.cat([out, _order(out)[:, None], light], dim=1), (2,) * 4, mode="replicate")
    for y, x in (0, -1), (0, 1), (-1, 0), (1, 0):
        behind, own, beside, beyond = (
            planes[..., 2 + n * y :, 2 + n * x :][..., :height, :width] for n in (-1, 0, 1, 2)
        )
        parted = (beside[:, 1:3] - own[:, 1:3]).abs().amax(1) > PARTING_PX
        contrast = beyond[:, 4:] - behind[:, 4:]
        share = ((own[:, 4:] - behind[:, 4:]) * contrast).sum(1) / (contrast.square().sum(1) + 1e-3)
        follows = parted & (beside[:, 3] > own[:, 3]) & (share > TINGE)
        out = torch.where(follows[:, None], beside[:, :3], out)
    return out.contiguous()


def foremost(surfaces: Surfaces) -> Float32[Tensor, "batch 3 rows columns"]:
    """In each small cell, the nearest surface that moves, or else one that does not."""
    order = _order(surfaces) * surfaces[:, 1:].any(1)
    at = max_pool2d(order[:, None], MOVER_CELL.value, ceil_mode=True, return_indices=True)[1]
    found = surfaces.flatten(2).take_along_dim(at.flatten(2), dim=2)
    return found.unflatten(2, at.shape[2:]).contiguous()


def _order(surfaces: Surfaces) -> Tensor:
    return nearness(surfaces[:, 0], surfaces[:, 1:].abs().sum(1))
