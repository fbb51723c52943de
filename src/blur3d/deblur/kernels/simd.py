"""A voxel (log-density, R, G, B) as one vector of `blur3d.simd`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from blur3d import simd
from blur3d.simd import lane as part
from blur3d.simd import pack, sqrt

__all__ = ["clip", "dot", "inline", "kernel", "load", "pack", "part", "sqrt", "store"]

kernel: Callable[..., Any] = njit(cache=True, nogil=True, fastmath=True, **simd.OPTIONS)
"""For loops that allocate nothing, and so need no reference counts."""
inline: Callable[..., Any] = njit(forceinline=True, fastmath=True, **simd.OPTIONS)


@inline
def load(array: np.ndarray, row: int) -> Any:
    """A row of a contiguous (n, 4) float32 array."""
    return simd.load(array, 4 * np.intp(row), 4)


@inline
def store(array: np.ndarray, row: int, vector: Any) -> None:
    simd.store(array, 4 * np.intp(row), vector)


@inline
def clip(vector: Any, low: Any, high: Any) -> Any:
    return simd.minimum(simd.maximum(vector, low), high)


@inline
def dot(a: Any, b: Any) -> Any:
    product = a * b
    return (part(product, 0) + part(product, 1)) + (part(product, 2) + part(product, 3))
