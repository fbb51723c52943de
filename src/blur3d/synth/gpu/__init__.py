"""The GPU back end: one fused Triton kernel for a whole batch, between two colour passes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float32, Shaped
from torch import Tensor
from torch.nn.functional import max_pool2d

from blur3d.synth.exposure import MAX_SAMPLES, SPACING_PX, CameraExposure, Encoding
from blur3d.synth.gpu.pixels import BLOCK, decode, develop
from blur3d.synth.gpu.tiles import TILE_HEIGHT, TILE_WIDTH, expose
from blur3d.synth.lamps import Lamps
from blur3d.synth.matrices import Reach, reach
from blur3d.values import beside, to_numpy

_EVEN_KNOTS = 257


def blur(
    images: Shaped[Tensor, "batch channels height width"],
    inverse: Float32[Tensor, "batch height width"],
    exposures: Sequence[CameraExposure],
    encoding: Encoding,
    lamps: Sequence[Lamps | None],
) -> Shaped[Tensor, "batch channels height width"]:
    """Blurs uint8 images, or floats in 0..1. Memory is the same for any number of poses."""
    images, inverse = images.contiguous(), inverse.contiguous()
    count, channels, height, width = images.shape
    physical, continuous = exposures[0].physical, exposures[0].samples is None
    white = 255.0 if images.dtype == torch.uint8 else 1.0
    light = images.new_empty(images.shape, dtype=torch.float32)
    blocks = (count * math.ceil(height * width / BLOCK.value),)
    colour = (height, width, channels, white, encoding.srgb, encoding.alpha)

    with torch.cuda.device_of(images):
        decode[blocks](images, light, *colour)
        for own, found in zip(light, lamps, strict=True):
            if found:
                rows, columns, gains = (beside(values, light) for values in found[:3])
                own[: found.colours, rows, columns] *= gains
        readouts = np.array([exposure.path.readout for exposure in exposures])
        rolling = bool(readouts.any())
        matrices, times = _evenly(exposures) if rolling else _stacked(exposures)
        high = _per_tile(inverse)
        nearest = high.amax(dim=(1, 2))
        shutters = 1 - np.abs(readouts)[:, None]
        moved = reach(matrices, times / shutters, physical, width, height, to_numpy(nearest))
        plan = _plan(inverse, high, nearest, moved, exposures[0], readouts)
        poses = torch.from_numpy(np.dstack([matrices.reshape(count, -1, 12), times])).to(light)

        mean = light.new_empty(count, channels + 2 * physical, height + 2, width + 2)
        turns = bool(matrices[..., :3].any())
        expose[(plan[..., 0].numel(),)](
            light, inverse, poses, plan, mean, poses.shape[1], height, width,
            channels, physical, continuous, turns, rolling,
        )  # fmt: skip
        out = torch.empty_like(images)
        develop[blocks](mean, out, *colour, physical)
    return out


def _stacked(exposures: Sequence[CameraExposure]) -> tuple[np.ndarray, np.ndarray]:
    """A shorter path stands still after its end, at times that are never sampled."""
    longest = max(len(exposure.knots) for exposure in exposures)
    matrices = np.empty((len(exposures), longest, 3, 4))
    times = np.tile(np.arange(1.0, longest + 1), (len(exposures), 1))
    for i, exposure in enumerate(exposures):
        own = len(exposure.knots)
        matrices[i, :own], matrices[i, own:] = exposure.matrices, exposure.matrices[-1]
        times[i, :own] = exposure.knots.times
    return matrices, times


def _evenly(exposures: Sequence[CameraExposure]) -> tuple[np.ndarray, np.ndarray]:
    times = np.linspace(0, 1, max(_EVEN_KNOTS, *(len(exposure.path) for exposure in exposures)))
    matrices = [replace(exposure, samples=None).matrices_at(times) for exposure in exposures]
    return np.stack(matrices), np.tile(times, (len(exposures), 1))


def _per_tile(planes: Float32[Tensor, "batch height width"]) -> Tensor:
    """The greatest value under each tile. Tiles cover the image and a rim of one pixel."""
    tile = TILE_HEIGHT.value, TILE_WIDTH.value
    padded = torch.nn.functional.pad(planes, (1, 1, 1, 1), mode="replicate")
    return max_pool2d(padded, tile, ceil_mode=True)


def _plan(
    inverse: Tensor,
    high: Tensor,
    nearest: Tensor,
    moved: Reach,
    exposure: CameraExposure,
    readouts: np.ndarray,
) -> Tensor:
    """For each tile: the least and greatest inverse depth in reach, its samples, the readout."""
    low = high
    if exposure.physical:
        rows, columns = (math.ceil((moved.shift + 2) / s.value) for s in (TILE_HEIGHT, TILE_WIDTH))
        both = torch.cat([_per_tile(-inverse), high])
        both = max_pool2d(both, (2 * rows + 1, 1), 1, (rows, 0))
        low, high = max_pool2d(both, (1, 2 * columns + 1), 1, (0, columns)).chunk(2)
        low = -low
    far, near = torch.from_numpy(np.stack(moved[:2])).to(high)[..., None, None]
    streak = far + (near - far).clip(min=0) * high / nearest.clip(min=1e-30)[:, None, None]
    samples = (1 + (streak / SPACING_PX).ceil()).clip(max=MAX_SAMPLES)
    if exposure.samples:
        samples.fill_(exposure.samples)
    readout = beside(readouts, high).to(high)[:, None, None].expand_as(high)
    return torch.stack([low, high, samples, readout], dim=-1)
