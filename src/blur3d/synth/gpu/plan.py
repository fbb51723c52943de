"""What each tile of the fused kernel needs to know, worked out on the card."""

import math

import numpy as np
import torch
from jaxtyping import Float32
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

from blur3d.synth import lens
from blur3d.synth.batch import ExposureBatch
from blur3d.synth.card import require, sent
from blur3d.synth.exposure import MAX_SAMPLES, SPACING_PX
from blur3d.synth.gpu.tiles import TILE_HEIGHT, TILE_WIDTH
from blur3d.synth.matrices import MAX_STREAK_PX, ROOM, check_reach, reach

_TILE = TILE_HEIGHT.value, TILE_WIDTH.value
_REACHES_PX = 256, 64, 16
"""The host does not know how far a tile looks, so the card picks the least of these that serves."""


def check_turns(batch: ExposureBatch, width: int, height: int) -> None:
    """Refuses what can be told without the depth."""
    matrices, times = batch.matrices, batch.times
    if behind := [index for own in batch.lenses.values() for index in own]:
        check_reach(lens.facing(matrices[behind]), 0, 0, 0)
        matrices, times = (np.delete(values, behind, axis=0) for values in (matrices, times))
    # A turn is greatest near the ends of a path. The card checks the poses between them.
    ends = np.s_[:, :: max(times.shape[1] - 1, 1)]
    far = np.zeros(len(matrices))
    reach(matrices[ends].copy(), times[ends].copy(), batch.physical, width, height, far)


def poses_of(
    batch: ExposureBatch, inverse: Float32[Tensor, "batch height width"]
) -> Float32[Tensor, "batch rows columns n 13"]:
    """Each knot's matrix and time: for each image, or behind a real lens for each tile."""
    count, height, width = inverse.shape
    numbers = np.empty((count, 1, 1, batch.times.shape[1], 13), np.float32)
    numbers[:, 0, 0, :, :12] = batch.matrices.reshape(count, -1, 12)
    numbers[:, 0, 0, :, 12] = batch.times
    poses = sent(numbers, inverse)
    if not batch.lenses:
        return poses
    rows, columns = _corners(height, width)
    poses = poses.repeat(1, len(rows) - 1, len(columns) - 1, 1, 1)
    y, x = (sent(np.clip(at, 0, n - 1), poses) for at, n in ((rows, height), (columns, width)))
    depths = inverse[:, y[:, None], x, None].double()
    for camera, images in batch.lenses.items():
        own, cells = sent(np.array(images), poses), lens.cells_of(camera, columns, rows)
        across, down, *rays = (sent(part, poses) for part in (cells.x, cells.y, *cells.rays))
        cells = lens.Cells(across, down, (rays[0], rays[1], rays[2]))
        paths = sent(batch.matrices[images][:, None, None], poses)
        local = lens.local_matrices(camera, cells, paths, depths[own], batch.physical)
        poses[own, ..., :12] = local.float()
    return poses


def plan_of(
    batch: ExposureBatch,
    poses: Float32[Tensor, "batch _ _ n 13"],
    inverse: Float32[Tensor, "batch height width"],
    flows: Float32[Tensor, "batch 2 height width"] | None,
) -> Float32[Tensor, "batch rows columns 5"]:
    """For each tile: the least and the greatest inverse depth in its reach, the longest flow there,
    its samples, and the readout."""
    planes = [-inverse, inverse] + ([] if flows is None else [flows.abs().amax(1)])
    # Tiles cover the image and a rim of one pixel.
    rimmed = pad(torch.stack(planes, 1), (1, 1, 1, 1), mode="replicate")
    own = max_pool2d(rimmed, _TILE, ceil_mode=True)
    own = pad(own, (0, 0, 0, 0, 0, 3 - len(planes)))
    bounds = own.amax((2, 3), keepdim=True)
    nearest, fastest = bounds[:, 1], bounds[:, 2]
    readouts = sent(batch.readouts.astype(np.float32)[:, None, None], own)
    shutters = 1 - readouts.abs()

    moves = _moves(poses, inverse.shape[1], inverse.shape[2], bool(batch.lenses))
    approach = (poses[..., 11] * (1 if batch.physical else -1)).amax((1, 2, 3))[:, None, None]
    room = 1 - approach.clip(min=0) * nearest
    parallax = 1 if batch.physical else room**-2

    def greatest(values: Tensor) -> Tensor:
        return values.abs().amax((-2, -1) if batch.lenses else (2, 3, 4, 5), keepdim=True)[
            ..., 0, 0
        ]

    turn, slide = greatest(moves)
    farthest = turn + slide * nearest * parallax
    require(
        (room >= ROOM) & (farthest <= MAX_STREAK_PX),
        f"the path runs through the scene, or smears the picture over more than {MAX_STREAK_PX:,} "
        "pixels; is it one exposure long, and in the depth's unit?",
    )
    if batch.physical:
        farthest = (farthest + fastest / 2 / shutters)[:, None]
        for px in _REACHES_PX:
            bounds = torch.where(farthest < px - 2, _dilated(own, px), bounds)
    low, high, flow = (bounds if batch.physical else own).unbind(1)

    if batch.samples:
        samples = torch.full_like(high, batch.samples)
    else:
        turn, slide = greatest(moves.diff(dim=-2) / poses[..., 12:].diff(dim=-2))
        streak = (turn + slide * high * parallax) * shutters + flow
        samples = (1 + (streak / SPACING_PX).ceil()).clip(max=MAX_SAMPLES)
    return torch.stack([-low, high, flow, samples, readouts.expand_as(high)], dim=-1)


def _corners(height: int, width: int) -> tuple[range, range]:
    """The rows and the columns that bound the tiles."""
    return range(-1, height + _TILE[0] + 1, _TILE[0]), range(-1, width + _TILE[1] + 1, _TILE[1])


def _moves(
    poses: Float32[Tensor, "batch _ _ n 13"], height: int, width: int, by_tile: bool
) -> Float32[Tensor, "2 batch rows columns n 2"]:
    """The turn and the slide at each tile's middle, or else at the image's corners."""
    y, x = np.array([0, height - 1]), np.array([0, width - 1])
    if by_tile:
        y, x = (np.array(at[:-1]) + at.step / 2 for at in _corners(height, width))
    grid = np.stack(np.broadcast_arrays(x, y[:, None]), axis=-1)[:, :, None]
    pixels, rows = sent(grid.astype(np.float32), poses), poses[..., :12].unflatten(-1, (3, 4))
    change = rows[..., 0] * pixels[..., :1] + rows[..., 1] * pixels[..., 1:] + rows[..., 2]
    turn = (change[..., :2] - pixels * change[..., 2:]) / (1 + change[..., 2:])
    return torch.stack([turn, rows[..., :2, 3] - (pixels + turn) * rows[..., 2:, 3]])


def _dilated(tiles: Tensor, px: int) -> Tensor:
    rows, columns = (math.ceil(px / side) for side in _TILE)
    tiles = max_pool2d(tiles, (2 * rows + 1, 1), 1, (rows, 0))
    return max_pool2d(tiles, (1, 2 * columns + 1), 1, (0, columns))
