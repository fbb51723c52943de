"""Projection of skinned splats to their footprints on the CPU, and its backward pass.

A splat is a 4×4 matrix (`model.splats`), and so is a node's pose, whose rows give a rest point's
u·z, v·z, z and brightness. Each is one vector here.
"""

from typing import Any

import numpy as np
import torch
from numpy import float32 as f32
from torch import Tensor

from blur3d.compiling import kernel
from blur3d.deblur.rendering.footprint import (
    CENTRES,
    FILTER_PX2,
    MAX_OPACITY,
    MIN_DETERMINANT,
    NEAR_DEVIATIONS,
    NEAR_PLANE,
    Footprints,
    Poses,
    Skinned,
)
from blur3d.simd import inlined, lane, load, pack, shuffle, splat, store, total
from blur3d.threads import own_cores, spread

_LEAST_PROJECTIONS = 8000
_transposed = shuffle(*(4 * (i % 4) + i // 4 for i in range(16)))
_row0, _row1, _row2, _row3 = (shuffle(*range(4 * r, 4 * r + 4)) for r in range(4))
_rows0, _rows1, _rows2, _rows3 = (shuffle(*[*range(4 * r, 4 * r + 4)] * 4) for r in range(4))
_columns0, _columns1, _columns2, _columns3 = (
    shuffle(*(i // 4 * 4 + c for i in range(16))) for c in range(4)
)
_across = shuffle(*[3, 7, 11, 15] * 4)
"""A matrix's last column, in each row."""
_down = shuffle(*(i // 4 for i in range(16)))
"""A vector of four, in each column."""
_joined4, _joined8 = shuffle(*range(8)), shuffle(*range(16))
_last_row_from = shuffle(*range(12), *range(28, 32))


def project(skinned: Skinned, poses: Poses) -> Footprints:
    return _Project.apply(*skinned, poses)


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        *skinned, poses = ctx.inputs = [each.detach().contiguous().numpy() for each in inputs]
        out = np.empty((len(poses), len(skinned[0]), CENTRES + 2 * poses.shape[1]), f32)

        def forward(part: slice) -> None:
            for view in zip(poses, out[:, part], strict=True):
                _forward(*(each[part] for each in skinned), *view)

        spread(forward, _parts(*out.shape[:2]))
        ctx.out = out
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: Any, d_footprints: Tensor) -> tuple[Tensor | None, ...]:
        (*skinned, poses), d_out = ctx.inputs, d_footprints.contiguous().numpy()
        d_splats = np.zeros_like(skinned[0])

        def backward(part: slice) -> np.ndarray:
            d_poses = np.zeros_like(poses)
            for view in zip(poses, ctx.out[:, part], d_out[:, part], d_poses, strict=True):
                _backward(*(each[part] for each in skinned), *view, d_splats[part])
            return d_poses

        d_poses = sum(spread(backward, _parts(*d_out.shape[:2])))
        return torch.from_numpy(d_splats), None, None, torch.from_numpy(d_poses)


def _parts(views: int, splats: int) -> list[slice]:
    """A run of splats for each core that is worth waking."""
    count = min(views * splats // _LEAST_PROJECTIONS + 1, own_cores())
    return [slice(splats * part // count, splats * (part + 1) // count) for part in range(count)]


@inlined
def _stacked(a: Any, b: Any, c: Any, d: Any) -> Any:
    return _joined8(_joined4(a, b), _joined4(c, d))


@inlined
def _product(a: Any, b: Any) -> Any:
    top = _columns0(a, a) * _rows0(b, b) + _columns1(a, a) * _rows1(b, b)
    return top + _columns2(a, a) * _rows2(b, b) + _columns3(a, a) * _rows3(b, b)


@inlined
def _last(value: Any) -> Any:
    return pack(f32(0), f32(0), f32(0), f32(value))


@inlined
def _shape(record: Any) -> Any:
    """The splat's affine map from the unit ball."""
    one = _last(1)
    return _last_row_from(record, _stacked(one, one, one, one))


@inlined
def _blended(poses: Any, links: Any, weights: Any, index: int, key: int) -> Any:
    pose = splat(0, 16)
    for link in range(links.shape[1]):
        at = 16 * (key * poses.shape[1] + links[index, link])
        pose += weights[index, link] * load(poses, at, 16)
    return pose


@inlined
def _flattened(seen: Any) -> tuple[Any, Any, Any, Any, Any]:
    """1 / z, the centre's u and v, and how far each axis reaches along u and along v."""
    inverse = f32(1) / lane(seen, 11)
    u, v, deep = lane(seen, 3) * inverse, lane(seen, 7) * inverse, _row2(seen, seen)
    across, down = _row0(seen, seen) - u * deep, _row1(seen, seen) - v * deep
    return inverse, u, v, across * inverse, down * inverse


@inlined
def _covariance(across: Any, down: Any) -> tuple[Any, Any, Any, Any, Any]:
    """Before the pixel's filter, with its determinants before and after."""
    a, b, c = total(across * across), total(across * down), total(down * down)
    own = max(a * c - b * b, f32(0))
    return a, b, c, own + f32(MIN_DETERMINANT), own + f32(FILTER_PX2) * (a + c + f32(FILTER_PX2))


@kernel
def _forward(splats: Any, links: Any, weights: Any, poses: Any, out: Any) -> None:
    """Shape, light and depth are those at the middle key. Behind the camera, opacity is 0."""
    keys = len(poses)
    for index in range(len(splats)):
        record, nearest = load(splats, 16 * index, 16), f32(np.inf)
        shape = middle = _shape(record)
        for key in range(keys):
            seen = _product(_blended(poses, links, weights, index, key), shape)
            inverse, nearest = f32(1) / lane(seen, 11), min(nearest, lane(seen, 11))
            out[index, CENTRES + 2 * key] = lane(seen, 3) * inverse
            out[index, CENTRES + 2 * key + 1] = lane(seen, 7) * inverse
            if key == keys // 2:
                middle = seen
        deep = _row2(middle, middle) * pack(f32(1), f32(1), f32(1), f32(0))
        if not nearest > NEAR_PLANE + NEAR_DEVIATIONS * np.sqrt(total(deep * deep)):
            store(out, index * out.shape[1], splat(0, 8))
            continue
        _, _, _, across, down = _flattened(middle)
        a, b, c, own, filtered = _covariance(across, down)
        opacity = min(lane(record, 15) * np.sqrt(own / filtered), f32(MAX_OPACITY))
        tones, at = _row3(record, record), index * out.shape[1]
        store(out, at, pack(a + f32(FILTER_PX2), b, c + f32(FILTER_PX2), opacity))
        store(out, at + 4, tones * tones * max(lane(middle, 15), f32(0)))
        out[index, 7] = lane(middle, 11)


@kernel
def _backward(
    splats: Any,
    links: Any,
    weights: Any,
    poses: Any,
    out: Any,
    d_out: Any,
    d_poses: Any,
    d_splats: Any,
) -> None:
    """Adds to `d_poses` and `d_splats`. `d_out` is the gradient of the footprints."""
    keys, zero = len(poses), _last(0)
    for index in range(len(splats)):
        if d_out[index, 3] == 0:
            continue
        record = load(splats, 16 * index, 16)
        shape, pose = _shape(record), _blended(poses, links, weights, index, keys // 2)
        seen = _product(pose, shape)
        inverse, u, v, across, down = _flattened(seen)
        d_u, d_v = d_out[index, CENTRES + keys - 1], d_out[index, CENTRES + keys]
        d_across, d_down, d_opacity = _through_filter(across, down, record, d_out, index)
        tones, bright = _row3(record, record), max(lane(seen, 15), f32(0))
        d_light = pack(d_out[index, 4], d_out[index, 5], d_out[index, 6], f32(0))
        d_look = d_light * tones * (f32(2) * bright) + _last(d_opacity)
        d_bright = total(d_light * tones * tones) * f32(bright > 0)
        deep = _row2(seen, seen) * inverse
        d_first = (d_across + _last(d_u - total(d_across * deep))) * inverse
        d_second = (d_down + _last(d_v - total(d_down * deep))) * inverse
        d_depth = _last(total(d_across * across + d_down * down) * -inverse)
        d_seen = _stacked(d_first, d_second, d_depth - u * d_first - v * d_second, _last(d_bright))
        d_shape = _product(_transposed(pose, pose), d_seen)
        d_pose = _product(d_seen, _transposed(shape, shape))
        _lend(d_poses, links, weights, index, keys // 2, d_pose)
        centre, d_terms = _across(shape, shape), splat(0, 16)
        for key in range(keys):
            if key != keys // 2:
                d_u, d_v = d_out[index, CENTRES + 2 * key], d_out[index, CENTRES + 2 * key + 1]
                u, v = out[index, CENTRES + 2 * key], out[index, CENTRES + 2 * key + 1]
                pose = _blended(poses, links, weights, index, key)
                terms = pose * centre
                d_point = pack(d_u, d_v, -u * d_u - v * d_v, f32(0)) / total(_row2(terms, terms))
                d_terms += pose * _down(d_point, d_point)
                _lend(d_poses, links, weights, index, key, _down(d_point, d_point) * centre)
        d_centre = _row0(d_terms, d_terms) + _row1(d_terms, d_terms) + _row2(d_terms, d_terms)
        d_shape += _down(d_centre, d_centre) * _stacked(_last(1), _last(1), _last(1), zero)
        d_record = _last_row_from(d_shape, _stacked(zero, zero, zero, d_look))
        store(d_splats, 16 * index, load(d_splats, 16 * index, 16) + d_record)


@inlined
def _lend(d_poses: Any, links: Any, weights: Any, index: int, key: int, d_pose: Any) -> None:
    """The backward pass of `_blended`."""
    for link in range(links.shape[1]):
        at = 16 * (key * d_poses.shape[1] + links[index, link])
        store(d_poses, at, load(d_poses, at, 16) + weights[index, link] * d_pose)


@inlined
def _through_filter(
    across: Any, down: Any, record: Any, d_out: Any, index: int
) -> tuple[Any, Any, Any]:
    """The gradients of the axes' reach and of the splat's own opacity."""
    a, b, c, own, filtered = _covariance(across, down)
    fade, opacity = np.sqrt(own / filtered), lane(record, 15)
    d_opacity = d_out[index, 3] * fade * f32(opacity * fade < MAX_OPACITY)
    d_log, widening = f32(0.5) * d_opacity * opacity, f32(FILTER_PX2) / filtered
    apart = f32(1) / own - f32(1) / filtered
    d_a = f32(2) * (d_out[index, 0] + d_log * (c * apart - widening))
    d_b = d_out[index, 1] - f32(2) * d_log * b * apart
    d_c = f32(2) * (d_out[index, 2] + d_log * (a * apart - widening))
    return d_a * across + d_b * down, d_b * across + d_c * down, d_opacity
