"""Splats that look like a voxel grid, for the objects of format 1. Lengths are in cells."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.background.pixels import FLOOR
from blur3d.deblur.model.backdrop import still_raster
from blur3d.deblur.model.splats import AXES, CENTRE, OPACITY, TONES, Splats, round_splats
from blur3d.deblur.scene.voxels.atlas import Atlas
from blur3d.deblur.scene.voxels.backdrop import VoxelBackdrop
from blur3d.deblur.scene.voxels.grid import CORNERS, Grid
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.camera import Camera

CELL_PX = 0.85
_PARTS = 3
"""A cell is sampled this many times along each axis."""
_FAINTEST = 0.02
_WIDENING = 1.3
"""Of a cell's own extent, so that neighbours overlap."""
_DISTANCE = 8
"""Of the views that polish the splats, in diagonals of the grid."""
_RATES = 0.06, 0.03, 0.06
"""Of lengths, tones and opacity."""


def splats_of(grid: Grid, turns: Float[np.ndarray, "step 3 3"]) -> Splats:
    """Polished for cameras that are turned so, one step each."""
    splats = _one_a_cell(grid)
    if not len(splats):
        return round_splats(torch.zeros(1, 3), 1, torch.zeros(3), 0)
    return _polished(splats, grid, turns) if len(turns) else splats


def _one_a_cell(grid: Grid) -> Splats:
    """Each has the centre, spread and colour of what stops light in its cell."""
    places = (torch.tensor(np.indices((_PARTS,) * 3).reshape(3, -1).T) + 0.5) / _PARTS
    shares = torch.where(torch.tensor(CORNERS) == 1, places[:, None], 1 - places[:, None]).prod(-1)
    corners = grid.values[grid.tables.corners[grid.filled]]
    solid = corners[..., 0].amax(dim=1) > np.log(_FAINTEST)
    values = shares @ corners[solid]
    depths = (values[..., 0].exp() / _PARTS).view(-1, _PARTS, _PARTS, _PARTS)
    cover = torch.stack([1 - (-depths.sum(dim=axis)).exp() for axis in (1, 2, 3)]).mean(dim=(2, 3))
    weights = -(-depths.flatten(1)).expm1()
    weights /= weights.sum(dim=1, keepdim=True)
    centres = weights @ places
    spread = (weights @ (places[:, :, None] * places[:, None]).flatten(1)).view(-1, 3, 3)
    spread += torch.eye(3) / (12 * _PARTS**2) - centres[:, :, None] * centres[:, None]
    splats = torch.zeros(len(values), 4, 4)
    splats[AXES] = _WIDENING * torch.linalg.cholesky(spread)
    splats[CENTRE] = grid.points[grid.filled][solid] + centres
    splats[TONES] = (weights[..., None] * values[..., 1:].square()).sum(dim=1).sqrt()
    areas = 2 * np.pi * _WIDENING**2 * torch.linalg.det(spread) ** (1 / 3)
    splats[OPACITY] = (-(-0.99 * cover.mean(dim=0)).log1p() / areas).clamp(max=1)
    return splats[cover.mean(dim=0) > _FAINTEST]


def _polished(splats: Splats, grid: Grid, turns: Float[np.ndarray, "step 3 3"]) -> Splats:
    """Splats blur more than voxels do, so Adam fits them to the grid's pictures."""
    low, high = splats[CENTRE].amin(dim=0).numpy(), splats[CENTRE].amax(dim=0).numpy()
    rates = torch.full((4, 4), _RATES[0])
    rates[3, :3], rates[3, 3] = _RATES[1:]
    atlas = Atlas(np.eye(4)[None], np.array([[(0, 0, 0), grid.shape]], float))
    mean, square = torch.zeros_like(splats), torch.zeros_like(splats)
    for step, view in enumerate(_view(turn, low, high) for turn in turns):
        void = torch.full((3,), 0.05 if step % 2 else 0.5)
        wanted = VoxelBackdrop(void=void, distance=1, grid=grid, atlas=atlas).render(view)[0]
        gradient = _gradient(splats, view, void, wanted)
        mean.lerp_(gradient, 0.2)
        square.lerp_(gradient.square_(), max(0.05, 1 / (step + 1)))
        splats.addcdiv_(mean * rates, square.sqrt().add_(1e-4), value=step / len(turns) - 1)
        splats[:, 3].clamp_(min=0)
    return splats


def _view(axes: Float[np.ndarray, "3 3"], low: np.ndarray, high: np.ndarray) -> Viewpoint:
    """With pixels as large as the capture's, and just wide enough for the box."""
    distance, pose = _DISTANCE * (float(np.linalg.norm(high - low)) + 1), np.eye(4)
    pose[:3, :3] = axes
    pose[:3, 3] = (low + high) / 2 - distance * axes[:, 2]
    width, height = 4 * ((high - low) @ np.abs(axes[:, :2]) * CELL_PX // 4 + 2).astype(int)
    return Viewpoint(Camera.centred(width, height, distance * CELL_PX), pose, width, height)


@torch.enable_grad()
def _gradient(splats: Splats, view: Viewpoint, void: Tensor, wanted: Tensor) -> Splats:
    """Of the squared error in tone."""
    (layer,) = still_raster(splats := splats.detach().requires_grad_(), [view]).layers
    tones = (layer[..., :3] + (1 - layer[..., 3:]) * void + FLOOR).clamp(min=FLOOR).sqrt()
    return torch.autograd.grad((tones - (wanted + FLOOR).sqrt()).square().sum(), splats)[0]
