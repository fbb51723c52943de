"""`march` in plain PyTorch: the tests' reference."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from blur3d.deblur.scene.voxels import constants
from blur3d.deblur.scene.voxels.grid import BRICK, CORNERS, Tables


def pieces(
    charts: Float[Tensor, "chart 6 4"],
    origins: Float[Tensor, "ray 3"],
    directions: Float[Tensor, "ray 3"],
) -> Float[Tensor, "ray piece 2 5"]:
    """Both ends of each ray in each chart, nearest first: the cell, and u / w and 1 / w."""
    fixed = (directions @ charts[:, :3]).transpose(0, 1)
    slope = (origins @ charts[:, :3] + charts[:, 3:4]).transpose(0, 1)
    signs = charts.new_tensor([[1], [-1]])
    a, b = (
        signs * (h[..., None, :3] - charts[:, 4:, :3] * h[..., None, 3:]) for h in (fixed, slope)
    )
    bounds = -a / torch.where(b == 0, -1e-20, b)
    near = (
        torch.where(b > 0, constants.NEAREST, bounds).amin(dim=(2, 3)).clamp(max=constants.NEAREST)
    )
    far = torch.where(b > 0, bounds, 0).amax(dim=(2, 3)).clamp(min=constants.FARTHEST)
    u = torch.stack([near, far], dim=-1)[..., None]
    ends = fixed[:, :, None] + u * slope[:, :, None]
    ends = torch.cat([ends[..., :3], u, torch.ones_like(u)], dim=-1) / ends[..., 3:]
    ends = torch.where((near > far)[..., None, None], ends, 1)
    return ends.take_along_dim(near.argsort(dim=1, descending=True)[..., None, None], dim=1)


def _corner_weights(within: Float[Tensor, "n 3"]) -> Float[Tensor, "n 8"]:
    upper = torch.as_tensor(CORNERS, device=within.device) == 1
    return torch.where(upper, within[:, None], 1 - within[:, None]).prod(dim=-1)


def _cell_rows(tables: Tables, cell: Int[Tensor, "*batch 3"]) -> Int[Tensor, "*batch"]:
    """-1 where there is no cell."""
    inside = ((cell >= 0) & (cell < cell.new_tensor(tables.bricks.shape) * BRICK)).all(dim=-1)
    brick = tables.bricks[(cell * inside[..., None] // BRICK).unbind(dim=-1)]
    inside &= brick >= 0
    place = (cell % BRICK * cell.new_tensor([BRICK**2, BRICK, 1])).sum(dim=-1)
    rows = torch.full_like(brick, -1)
    rows[inside] = tables.cells[brick[inside], place[inside]]
    return rows


def march(
    tables: Tables,
    values: Float[Tensor, "row 4"],
    ends: Float[Tensor, "ray piece 2 5"],
) -> Float[Tensor, "ray 5"]:
    """Each ray's opacity, light, and weighted sum of disparity."""
    lengths = ends.diff(dim=2)[:, :, 0, :3].norm(dim=-1)
    reached = lengths.cumsum(dim=1)
    count = int(reached.max() / constants.STEP) + 1 if len(ends) else 1
    along = (torch.arange(count, device=ends.device) + 0.5).expand(len(ends), -1).to(
        ends
    ) * constants.STEP
    piece = torch.searchsorted(reached, along, right=True).clamp(max=lengths.shape[1] - 1)
    ray = torch.arange(len(ends), device=ends.device)[:, None]
    share = 1 - (reached[ray, piece] - along) / lengths[ray, piece].clamp(min=1e-9)
    samples = torch.lerp(ends[ray, piece, 0], ends[ray, piece, 1], share.clamp(0, 1)[..., None])

    cell = samples[..., :3].floor()
    rows = _cell_rows(tables, cell.long())
    hit = (rows >= 0) & (along < reached[:, -1:])
    weights = _corner_weights((samples[..., :3] - cell)[hit])
    value = samples.new_zeros(*hit.shape, 4)
    value[hit] = (weights[..., None] * values[tables.corners[rows[hit]]]).sum(dim=1)
    hit = hit & (value[..., 0] > constants.EMPTY)
    u = torch.where(hit, samples[..., 3] / samples[..., 4], 0)

    depth = value[..., 0].exp() * constants.STEP * hit
    clear = torch.exp(-torch.nn.functional.pad(depth, (1, 0)).cumsum(dim=1)[:, :-1])
    weights = (clear * -torch.expm1(-depth))[..., None]
    parts = torch.ones_like(weights), value[..., 1:] ** 2, u[..., None]
    return (weights * torch.cat(parts, dim=-1)).sum(dim=1)
