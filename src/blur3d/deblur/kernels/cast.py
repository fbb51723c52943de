"""Casting cameras' rays into a moving, bending box, as a PyTorch operation."""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from numpy import float32 as f32
from torch import Tensor

from blur3d.deblur.kernels import backend, twin
from blur3d.deblur.kernels.constants import BENT_KNOTS, DEGREE
from blur3d.deblur.kernels.march import Rays
from blur3d.deblur.kernels.simd import dot, inline, kernel, load, pack, part, store
from blur3d.threads import spread

Array = np.ndarray


def cast(
    poses: Float[Tensor, "group tap 3 4"],
    directions: Float[Tensor, "group taps_or_1 pixel 3"],
    bends: Float[Tensor, "group tap term 4"],
    far: Float[Tensor, "group pixel"],
    box: Float[Tensor, "2 3"],
) -> Rays:
    """The part of each ray that lies in the box and nearer than `far`.

    Args:
        poses: From the camera's frame to cells.
        directions: In the camera's frame, with z = 1.
        bends: Coefficients of a displacement in cells, a polynomial of the place in the box
            (-1..1). No terms means no bend. Gradients take the place as fixed.
        far: The z-depth at which each ray ends.
        box: Its lowest and highest corner, in cells.
    """
    run = _Cast.apply if backend.compiled(poses) else twin.cast
    knots, ratios = run(poses, directions, bends, far, box)
    return Rays(knots, ratios, 1)


class _Cast(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        *ctx.inputs, ctx.box = backend.arrays(*inputs)
        poses, directions, bends, _ = ctx.inputs
        shape = (*poses.shape[:2], directions.shape[2], BENT_KNOTS if bends.shape[2] else 2)
        knots, ctx.ratios = np.empty((*shape, 3), f32), np.empty((*shape, 2), f32)
        _by_group(_forward, ctx.box, *ctx.inputs, knots, ctx.ratios)
        ratios = torch.from_numpy(ctx.ratios)
        ctx.mark_non_differentiable(ratios)
        ctx.set_materialize_grads(False)
        return torch.from_numpy(knots), ratios

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.inputs[:3]
        results = [np.zeros_like(array) for array in inputs]
        _by_group(
            _backward, ctx.box, *inputs[:2], ctx.ratios, *backend.arrays(gradients[0]), *results
        )
        return *map(torch.from_numpy, results), None, None


def _by_group(run: Any, box: Array, *arrays: Array) -> None:
    parts = backend.shares(len(arrays[0]), backend.lanes())
    spread(lambda share: run(box, *(array[share] for array in arrays)), parts)


@inline
def _columns(pose: Array) -> Any:
    return (
        pack(pose[0, 0], pose[1, 0], pose[2, 0], 0),
        pack(pose[0, 1], pose[1, 1], pose[2, 1], 0),
        pack(pose[0, 2], pose[1, 2], pose[2, 2], 0),
        pack(pose[0, 3], pose[1, 3], pose[2, 3], 0),
    )


@inline
def _corners(box: Array) -> Any:
    return pack(box[0, 0], box[0, 1], box[0, 2], 0), pack(box[1, 0], box[1, 1], box[1, 2], 1)


@inline
def _polynomial(bends: Array, row: int, place: Any, value: Any, adjoint: bool) -> Any:
    """`value` plus the polynomial at `place`. The adjoint adds `value` to the terms instead."""
    x = f32(1)
    for i in range(DEGREE + 1):
        xy = x
        for j in range(DEGREE + 1 - i):
            xyz = xy
            for _ in range(DEGREE + 1 - i - j):
                if adjoint:
                    store(bends, row, load(bends, row) + value * xyz)
                else:
                    value = value + load(bends, row) * xyz
                row += 1
                xyz *= part(place, 2)
            xy *= part(place, 1)
        x *= part(place, 0)
    return value


@kernel
def _forward(
    box: Array,
    poses: Array,
    directions: Array,
    bends: Array,
    far: Array,
    knots: Array,
    ratios: Array,
) -> None:
    groups, taps, pixels, count, _ = knots.shape
    low, high = _corners(box)
    scale, terms = f32(2) / (high - low), bends.shape[2]
    for group in range(groups):
        for tap in range(taps):
            right, down, forward, origin = _columns(poses[group, tap])
            rays = directions[group, min(tap, directions.shape[1] - 1)]
            for pixel in range(pixels):
                along = right * rays[pixel, 0] + down * rays[pixel, 1] + forward * rays[pixel, 2]
                enter, leave = f32(1e-6), far[group, pixel]
                for axis in range(3):
                    step = part(along, axis)
                    inverse = f32(1) / step if abs(step) > f32(1e-9) else f32(1e9)
                    a, b = part(low - origin, axis) * inverse, part(high - origin, axis) * inverse
                    enter, leave = max(enter, min(a, b)), min(leave, max(a, b))
                for knot in range(count):
                    point, depth = pack(0, 0, 0, 0), f32(1)
                    if enter < leave:
                        depth = enter + (leave - enter) * f32(knot) / f32(count - 1)
                        point = origin + along * depth
                        if terms:
                            place, row = (
                                (point - low) * scale - f32(1),
                                (group * taps + tap) * terms,
                            )
                            point = _polynomial(bends, row, place, point, False)
                    for axis in range(3):
                        knots[group, tap, pixel, knot, axis] = part(point, axis)
                    ratios[group, tap, pixel, knot, 0] = 1
                    ratios[group, tap, pixel, knot, 1] = depth


@kernel
def _backward(
    box: Array,
    poses: Array,
    directions: Array,
    ratios: Array,
    d_knots: Array,
    d_poses: Array,
    d_directions: Array,
    d_bends: Array,
) -> None:
    groups, taps, pixels, count, _ = d_knots.shape
    low, high = _corners(box)
    scale, terms = f32(2) / (high - low), d_bends.shape[2]
    for group in range(groups):
        for tap in range(taps):
            right, down, forward, origin = _columns(poses[group, tap])
            shared = min(tap, directions.shape[1] - 1)
            d_right = d_down = d_forward = d_origin = pack(0, 0, 0, 0)
            for pixel in range(pixels):
                depths = ratios[group, tap, pixel]
                if depths[0, 1] == depths[count - 1, 1]:
                    continue
                ray = directions[group, shared, pixel]
                along = right * ray[0] + down * ray[1] + forward * ray[2]
                d_along = pack(0, 0, 0, 0)
                for knot in range(count):
                    given, depth = d_knots[group, tap, pixel, knot], depths[knot, 1]
                    d_point = pack(given[0], given[1], given[2], 0)
                    d_origin, d_along = d_origin + d_point, d_along + d_point * depth
                    if terms and dot(d_point, d_point) > 0:
                        place = (origin + along * depth - low) * scale - f32(1)
                        _polynomial(d_bends, (group * taps + tap) * terms, place, d_point, True)
                d_right, d_down = d_right + d_along * ray[0], d_down + d_along * ray[1]
                d_forward = d_forward + d_along * ray[2]
                d_directions[group, shared, pixel, 0] += dot(d_along, right)
                d_directions[group, shared, pixel, 1] += dot(d_along, down)
                d_directions[group, shared, pixel, 2] += dot(d_along, forward)
            for axis in range(3):
                d_poses[group, tap, axis, 0] = part(d_right, axis)
                d_poses[group, tap, axis, 1] = part(d_down, axis)
                d_poses[group, tap, axis, 2] = part(d_forward, axis)
                d_poses[group, tap, axis, 3] = part(d_origin, axis)
