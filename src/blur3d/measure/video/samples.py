"""The pixels that a fit to a streak uses, and how much they tell."""

import numpy as np
from jaxtyping import Float, Int

_CELL = 4
"""Samples on a side of the squares within which misses may depend on each other."""


def near_segment(
    middle: Float[np.ndarray, " 2"],
    sweep: Float[np.ndarray, " 2"],
    reach: float,
    shape: tuple[int, ...],
    most: int,
) -> tuple[Int[np.ndarray, "pixel 2"], Float[np.ndarray, "pixel 2"], int]:
    """Up to about `most` of a picture's pixels near a segment, their offsets, and their stride."""
    length = np.linalg.norm(sweep) + 1e-9
    stride = int(np.ceil(np.sqrt(reach * (np.pi * reach + 2 * length) / most)))
    low = np.maximum(middle - np.abs(sweep) / 2 - reach, 0).astype(int)
    high = np.minimum(middle + np.abs(sweep) / 2 + reach + 1, shape[1::-1]).astype(int)
    columns, rows = (np.arange(*ends, stride) for ends in zip(low, high, strict=True))
    pixels = np.column_stack([np.tile(columns, len(rows)), np.repeat(rows, len(columns))])
    along = ((pixels - middle) @ sweep / length**2).clip(-0.5, 0.5)
    gaps = pixels - middle - along[:, None] * sweep
    near = np.vecdot(gaps, gaps) < reach**2
    return pixels[near], gaps[near], stride


def dependence(
    places: Int[np.ndarray, "pixel 2"], misses: Float[np.ndarray, "channel pixel"]
) -> Float[np.ndarray, " channel"]:
    """How many samples tell as much as one would if misses were independent (the design effect)."""
    columns, rows = (places - places.min(axis=0)).T // _CELL
    cells = rows * (columns.max() + 1) + columns
    sums = np.array([np.sum(np.bincount(cells, channel) ** 2) for channel in misses])
    return np.maximum(sums / (np.vecdot(misses, misses) + 1e-12), 1)
