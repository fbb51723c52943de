"""`blur3d.depth.maps` on the card. A map without holes costs two kernels that end at once."""

import numpy as np
import torch
import triton
import triton.language as tl
from jaxtyping import Bool, Float, Float32, Int
from torch import Tensor
from torch.nn.functional import interpolate

from blur3d.depth.maps import NEAR_PERCENTILE, SMALLEST, check_aspect
from blur3d.synth.card import require
from blur3d.synth.gpu.pixels import block_of, blocks

_FAR = tl.constexpr(2**30)
_FEW = 100


def dense_inverse(
    depths: Float[Tensor, "batch rows columns"], height: int, width: int
) -> Float32[Tensor, "batch height width"]:
    """`dense_depth`, inverted."""
    check_aspect(depths.shape[1:], height, width)
    depths = depths.float()
    known = depths > SMALLEST
    require(known.flatten(1).any(1), "a depth map has no valid depth")
    planes = 1 / picked(depths, nearest_known(known))
    if planes.shape[1:] == (height, width):
        return planes
    mode = "bilinear" if planes[0].numel() < height * width else "nearest-exact"
    return interpolate(planes[:, None], (height, width), mode=mode)[:, 0]


def near_depths(
    depths: Float[Tensor, "_ rows columns"], keeps: Bool[Tensor, "_ height width"] | None
) -> Float32[Tensor, "_ 1 1"]:
    """`near_depth`. A map that is too sparse for its grid is taken with its holes filled."""
    dense = 1 / dense_inverse(depths, *(depths if keeps is None else keeps).shape[1:])
    if keeps is not None:
        depths = dense = dense.where(~keeps, 0)
    step = max(1, int(np.sqrt(dense[0].numel()) / 64))
    samples = torch.stack([depths[:, ::step, ::step].float(), dense[:, ::step, ::step]]).flatten(2)
    samples = samples.where(samples > SMALLEST, torch.inf).sort().values
    counts = (samples < torch.inf).sum(-1, keepdim=True)
    own, filled = samples.gather(-1, counts * NEAR_PERCENTILE // 100)
    return own.where((counts[0] > _FEW) | (step == 1), filled).nan_to_num(posinf=1)[..., None]


def nearest_known(known: Bool[Tensor, "batch height width"]) -> Int[Tensor, "batch height width"]:
    """For each pixel, the flat index of the nearest known one, or its own if there is none."""
    columns = known.new_empty(known.shape, dtype=torch.int32)
    nearest = torch.empty_like(columns, dtype=torch.int64)
    with torch.cuda.device_of(known):
        along_rows[blocks(known)](known.contiguous().view(torch.uint8), columns, *known.shape[1:])
        across_rows[blocks(known)](columns, nearest, *known.shape[1:])
    return nearest


def picked(planes: Tensor, pixels: Tensor) -> Tensor:
    """The planes' values at these flat indices, which broadcast against them."""
    return planes.flatten(-2).take_along_dim(pixels.flatten(-2), dim=-1).view(planes.shape)


@triton.jit
def along_rows(known: tl.tensor, columns: tl.tensor, height: tl.tensor, width: tl.tensor) -> None:
    """The nearest known column of each pixel's own row, or −1."""
    image, pixel, real = block_of(height * width)
    at, x = image * height * width + pixel, pixel % width
    found, step = tl.where(tl.load(known + at, real, 1) != 0, x, -1), 1
    while (tl.min(found) < 0) & (step < width):
        left = tl.load(known + at - step, (found < 0) & (x >= step), 0)
        right = tl.load(known + at + step, (found < 0) & (x + step < width), 0)
        found = tl.where(left != 0, x - step, tl.where(right != 0, x + step, found))
        step += 1
    tl.store(columns + at, found, real)


@triton.jit
def across_rows(
    columns: tl.tensor, nearest: tl.tensor, height: tl.tensor, width: tl.tensor
) -> None:
    """The best of what `along_rows` found, in rows that are ever farther."""
    image, pixel, real = block_of(height * width)
    at, x, y = image * height * width + pixel, pixel % width, pixel // width
    best, found, step = tl.where(real, _FAR, 0), pixel, 0
    while (tl.max(best) > step * step) & (step < height):
        for side in tl.static_range(2):
            down = (2 * side - 1) * step
            wanted = (best > step * step) & (y + down >= 0) & (y + down < height)
            column = tl.load(columns + at + down * width, wanted, -1)
            distance = tl.where(column < 0, _FAR, (column - x) * (column - x) + step * step)
            found = tl.where(distance < best, (y + down) * width + column, found)
            best = tl.minimum(best, distance)
        step += 1
    tl.store(nearest + at, found, real)
