"""Skinned splats through an exposure, as one differentiable function of tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.deblur.rendering import compositing, projection, twin
from blur3d.deblur.rendering.footprint import (
    CENTRES,
    DEPTH,
    LIGHT,
    Depth,
    Footprints,
    Layer,
    Poses,
    Skinned,
    Taps,
)


@dataclass(frozen=True, eq=False)
class Raster:
    """Some views of the same splats."""

    layers: Sequence[Layer]
    areas: Float[Tensor, "view splat"]
    """How many pixels each splat takes."""
    footprints: Footprints
    taps: Taps
    fars: Sequence[Depth]
    disparities: Sequence[Depth] = ()
    """If they were asked for: the mean 1 / z, and 0 where a layer is mostly clear."""

    @property
    def centres(self) -> Float[Tensor, "view splat key 2"]:
        return self.footprints[..., CENTRES:].unflatten(-1, (-1, 2))

    @property
    def depths(self) -> Float[Tensor, "view splat"]:
        return self.footprints[..., DEPTH]

    def painted(self, values: Float[Tensor, "*view splat channel"]) -> Sequence[Layer]:
        """The layers with other values, such as labels, in place of the light."""
        footprints = self.footprints.detach().clone()
        footprints[..., LIGHT] = values
        return _composite(footprints, self.taps, self.fars)[0]


def rasterize(
    skinned: Skinned, poses: Poses, taps: Taps, fars: Sequence[Depth], disparities: bool = False
) -> Raster:
    """layer = Σ_tap share · Σ_i α_i (RGB_i, 1) Π_{j<i} (1 − α_j), with splats in order of depth.

    A view is as large as its entry in `fars`, the depth past which the background hides a splat.
    Tensors on the CPU go to Numba, and those on a GPU to Triton. `disparities` are for pictures
    that take no gradient.
    """
    footprints = (projection if _on_cpu(poses) else twin).project(skinned, poses)
    layers, areas = _composite(footprints, taps, fars, disparities)
    if not disparities:
        return Raster(layers, areas, footprints, taps, fars)
    means = [torch.where(x[..., 3] > 0.5, x[..., 4] / x[..., 3], 0) for x in layers]
    return Raster([x[..., :4] for x in layers], areas, footprints, taps, fars, means)


def _composite(
    footprints: Footprints, taps: Taps, fars: Sequence[Depth], disparities: bool = False
) -> tuple[Sequence[Layer], Tensor]:
    if _on_cpu(footprints):
        return compositing.composite(footprints, taps, fars, disparities)
    from blur3d.deblur.rendering.compositing_gpu import composite

    layers, areas = composite(footprints, taps, fars)
    if disparities:
        near = footprints.detach().clone()
        near[..., LIGHT] = 1 / near[..., DEPTH, None]
        both = zip(layers, composite(near, taps, fars)[0], strict=True)
        layers = [torch.cat([layer, own[..., :1]], dim=-1) for layer, own in both]
    return layers, areas


def _on_cpu(tensor: Tensor) -> bool:
    return tensor.device == torch.device("cpu")
