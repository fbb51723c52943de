"""Skinned splats through an exposure: the picture, and its error with gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int, UInt8
from torch import Tensor

from blur3d.deblur.render import backend, compare, projection, raster, splatting_twin
from blur3d.threads import spread


class Skinned(NamedTuple):
    splats: Float[Tensor, "splat 4 4"]
    links: Int[Tensor, "splat link"]
    weights: Float[Tensor, "splat link"]


class Taps(NamedTuple):
    """The instants that are drawn. Between keys, a splat moves straight across the image."""

    places: Float[Tensor, "*view tap"]
    """From 0 at the first key to 1 at the last."""
    shares: Float[Tensor, "*view tap"]
    """Their sum is 1."""


@dataclass(frozen=True, eq=False)
class Target:
    """A part of a recorded frame. Its sides are multiples of `raster.TILE`."""

    recorded: UInt8[np.ndarray, "height width 4"]
    """sRGB, and how much each pixel counts."""
    behind: UInt8[np.ndarray, "height width 3"]
    far: Float[np.ndarray, "height width"]
    """The depth past which the background hides a splat."""


class Drawing:
    """One picture, by the compiled kernels."""

    def __init__(
        self,
        skinned: Skinned,
        poses: Float[Tensor, "key node 4 4"],
        taps: Taps,
        far: Float[np.ndarray, "height width"],
    ):
        """The sides of `far` are multiples of `raster.TILE`."""
        self._inputs = backend.arrays(*skinned, poses)
        places, self._shares = backend.arrays(*taps)
        self._places, self._far = places * np.float32(len(poses) - 1), np.ascontiguousarray(far)
        count, tiles = len(skinned.splats), [side // raster.TILE for side in far.shape]
        self.footprints = np.empty((count, projection.HEAD + 2 * len(poses)), np.float32)
        projection.project(*self._inputs, self.footprints)
        self._order = np.argsort(self.footprints[:, 7])
        self.seen = np.empty(count, np.float32)
        """Each splat's visible area in pixels."""
        clear, canvas = _aligned(len(places), *tiles, 16), _aligned(*tiles, 4, 16)
        self._work = clear, canvas, np.empty(count, np.int64), self.seen
        self.layer = self._drawn(self.footprints)
        """Premultiplied RGBA in linear light."""

    @property
    def paths(self) -> Float[np.ndarray, "splat key 2"]:
        return self.footprints[:, projection.HEAD :].reshape(len(self.seen), -1, 2)

    @property
    def depths(self) -> Float[np.ndarray, " splat"]:
        return self.footprints[:, 7]

    def painted(
        self, values: Float[np.ndarray, "splat channel"]
    ) -> Float[np.ndarray, "height width 4"]:
        """The layer with other values in place of the splats' light."""
        footprints = self.footprints.copy()
        footprints[:, 4:7] = values
        return self._drawn(footprints)

    def back(self, d_layer: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gradients of the splats, the poses and the taps' shares. It works once."""
        slopes, behind = np.zeros_like(self.footprints), _aligned(*self._work[0].shape)
        drawing = self.footprints, self._order, self._places, self._work
        raster.draw_back(*drawing, d_layer, behind, slopes)
        d_splats, d_poses = np.zeros_like(self._inputs[0]), np.zeros_like(self._inputs[3])
        projection.project_back(*self._inputs, slopes, d_splats, d_poses)
        return d_splats, d_poses, behind

    def _drawn(self, footprints: np.ndarray) -> np.ndarray:
        layer = np.empty((*self._far.shape, 4), np.float32)
        taps = self._places, self._shares
        raster.draw(footprints, self._order, *taps, self._far, self._work, layer)
        return layer


def whole_tiles(far: Float[np.ndarray, "height width"]) -> Float[np.ndarray, "taller wider"]:
    return np.pad(far.astype(np.float32), [(0, -side % raster.TILE) for side in far.shape])


def _aligned(*shape: int) -> np.ndarray:
    """Empty, with each vector in one cache line."""
    return torch.empty(shape).numpy()


class Mismatch(NamedTuple):
    loss: Tensor
    """Summed over views and pixels."""
    mean_square: float
    seen: Float[Tensor, "view splat"]


def mismatch(
    skinned: Skinned,
    poses: Float[Tensor, "view key node 4 4"],
    taps: Taps,
    gains: Float[Tensor, "view 3"],
    targets: Sequence[Target],
    tolerance: float,
) -> Mismatch:
    """The error of `compare.compare` in several views, which autograd can follow."""
    if not backend.compiled(poses):
        return Mismatch(*splatting_twin.mismatch(skinned, poses, taps, gains, targets, tolerance))
    others = skinned, taps.places, targets, tolerance
    loss, mean_square, seen = _Mismatch.apply(skinned.splats, poses, taps.shares, gains, others)
    return Mismatch(loss, float(mean_square), seen)


class _Mismatch(torch.autograd.Function):
    """Takes the way back at once, while a view's buffers are still in the cache."""

    @staticmethod
    def forward(
        ctx: Any, _: Tensor, poses: Tensor, shares: Tensor, gains: Tensor, rest: Any
    ) -> Any:
        skinned, places, targets, tolerance = rest
        weighed, (colours,) = ctx.needs_input_grad[2], backend.arrays(gains)

        def view(index: int) -> tuple[Any, ...]:
            target, d_gain = targets[index], np.empty(3, np.float32)
            drawing = Drawing(skinned, poses[index], Taps(places[index], shares[index]), target.far)
            pictures = drawing.layer, target.recorded, target.behind
            sums = compare.compare(*pictures, colours[index], tolerance, d_gain)
            opacity_slope = drawing.layer[..., 3].sum() if weighed else 0
            d_splats, d_poses, behind = drawing.back(drawing.layer)
            d_shares = behind.sum(axis=(1, 2, 3)) + opacity_slope if weighed else 0
            return d_splats, d_poses, d_shares, d_gain, drawing.seen, sums

        d_splats, *parts = zip(*spread(view, range(len(targets))), strict=True)
        d_poses, d_shares, d_gains, seen, sums = (torch.from_numpy(np.array(p)) for p in parts)
        for more in d_splats[1:]:
            np.add(d_splats[0], more, out=d_splats[0])
        ctx.slopes = torch.from_numpy(d_splats[0]), d_poses, d_shares if weighed else None, d_gains
        loss, squares, count = sums.sum(dim=0).float()
        ctx.mark_non_differentiable(mean_square := squares / count.clamp(min=1), seen)
        return loss.clone(), mean_square, seen

    @staticmethod
    def backward(ctx: Any, scale: Tensor, *_: Tensor) -> Any:
        return *(slope if slope is None else slope.mul_(scale) for slope in ctx.slopes), None
