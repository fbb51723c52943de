"""Making any depth map dense and as large as its image."""

import math

import cv2
import numpy as np
from jaxtyping import Bool, Float, Float32, Int

from blur3d.errors import Blur3dError
from blur3d.values import Array, is_tensor, to_numpy

NEAR_PERCENTILE = 2
SMALLEST = 1e-30
"""Below this a depth counts as unknown: its inverse would overflow float32 in the kernels."""

_NONE_VALID = "the depth map has no valid depth: every pixel is 0, negative or NaN"


def dense_depth(
    depth: Float[np.ndarray, "rows columns"], height: int, width: int
) -> Float32[np.ndarray, "height width"]:
    """Gives unknown pixels (0, negative or NaN) the nearest known depth, and resizes.

    Infinity is a valid depth: the sky. Resizing is linear in inverse depth, so planes stay flat.
    """
    check_aspect(depth.shape, height, width)
    with np.errstate(over="ignore"):
        depth = np.asarray(depth, np.float32)
    if not depth.min() > SMALLEST:
        depth = depth.ravel()[nearest_known(depth > SMALLEST)]
    if depth.shape != (height, width):
        method = cv2.INTER_LINEAR if depth.size < height * width else cv2.INTER_NEAREST_EXACT
        with np.errstate(divide="ignore", over="ignore"):
            depth = 1 / cv2.resize(1 / depth, (width, height), interpolation=method)
    return np.ascontiguousarray(depth)


def check_aspect(shape: tuple[int, ...], height: int, width: int, what: str = "depth map") -> None:
    """Refuses a map that cannot be the whole image at another scale, give or take rounding."""
    rows, columns = shape
    slack = max(width, height, rows, columns) + 0.01 * rows * width
    if abs(rows * width - columns * height) >= slack or 0 in shape:
        raise Blur3dError(
            f"the {what} is {columns}×{rows} and the image {width}×{height}: another aspect "
            "ratio; crop or rotate it to cover the same view"
        )


def nearest_known(known: Bool[np.ndarray, "height width"]) -> Int[np.ndarray, "height width"]:
    """For each pixel, the flat index of the nearest known one."""
    if not known.any():
        raise Blur3dError(_NONE_VALID)
    _, labels = cv2.distanceTransformWithLabels(
        np.ascontiguousarray(~known).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.flatnonzero(known)[np.asarray(labels, np.int32) - 1]


def near_depth(depth: Array, keep: Array | None = None) -> float:
    """How far the nearest things are: a low percentile, so that stray pixels do not count.

    Nor does what a `keep` mask keeps sharp.
    """
    if keep is not None and not keep.all():
        depth = np.where(to_numpy(keep), 0, dense_depth(to_numpy(depth), *keep.shape))
    coarse = max(1, int(np.sqrt(depth.shape[0] * depth.shape[1]) / 64))
    for step in (coarse, 1):  # A sparse map can slip through the grid.
        sample = to_numpy(depth[::step, ::step])
        finite = sample[(sample > SMALLEST) & (sample < np.inf)]
        if finite.size > 100 or (finite.size and step == 1):
            rank = finite.size * NEAR_PERCENTILE // 100
            return float(np.partition(finite, rank)[rank])
    if (sample == np.inf).any():
        return 1.0  # All is sky, which no translation blurs.
    raise Blur3dError(_NONE_VALID)


def of_image(maps: Array | None, index: int) -> Array | None:
    """One image's own map, or the one that all share."""
    return None if maps is None else maps[index % len(maps)]


def as_planes(values: Array, count: int, what: str = "depth map") -> Array:
    """One H×W map for all of `count` images or one for each, as (1 or count, H, W)."""
    if not is_tensor(values):
        values = np.asarray(values)
        if values.ndim == 3 and values.shape[2] == 1 and values.shape[0] != count:
            values = values[..., 0]
    if values.ndim < 2 or math.prod(values.shape[:-2]) not in (1, count):
        each = f", or one for each of the {count} images" if count > 1 else ""
        raise Blur3dError(f"the {what} has shape {tuple(values.shape)}; give one H×W map{each}")
    return values.reshape(math.prod(values.shape[:-2]), *values.shape[-2:])
