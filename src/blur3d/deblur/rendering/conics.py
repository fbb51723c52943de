"""Footprints in the form in which they are drawn, and their gradients back from it.

A conic is a footprint with Q = Σ⁻¹ / CUTOFF in place of its covariance Σ, and its half width and
height after its centres. Its moments are Σ dL/dα · √profile · (dx², dx·dy, dy²) in Q's place.
"""

from typing import Any

import numpy as np
from numpy import float32 as f32

from blur3d.compiling import kernel
from blur3d.deblur.rendering.footprint import CENTRES, CUTOFF, DEPTH, OPACITY
from blur3d.deblur.rendering.vectors import prefetch
from blur3d.simd import lane, load, maximum, minimum, pack, shuffle, sqrt, store

_AHEAD = 12
"""Sorted splats lie anywhere in memory, so each is fetched so many turns before its own."""
_diagonal = shuffle(0, 2)


def in_order(footprints: np.ndarray, rows: slice, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of those that reach into some rows, from near to far, and their conics there."""
    keys = np.empty(len(footprints) + 1, np.int64)
    keys = keys[
        : _sort_keys(footprints, footprints.view(np.int32), rows.start, rows.stop, width, keys)
    ]
    keys.sort()
    keys &= 0xFFFFFFFF
    conics = np.empty((len(keys), footprints.shape[1] + 2), f32)
    _to_conics(footprints, keys, f32(rows.start), conics)
    return keys, conics


@kernel
def _sort_keys(footprints: Any, words: Any, top: int, bottom: int, width: int, keys: Any) -> int:
    """A key is a depth's bits, which sort as it does, and then its splat's number."""
    count = 0
    for index in range(len(footprints)):
        row = footprints[index]
        low = high = load(row, CENTRES, 2)
        for column in range(CENTRES + 2, len(row), 2):
            low, high = minimum(low, load(row, column, 2)), maximum(high, load(row, column, 2))
        half = sqrt(f32(CUTOFF) * _diagonal(load(row, 0, 4), load(row, 0, 4)))
        low, high = low - half, high + half
        across = (lane(high, 0) > 0) & (lane(low, 0) < width - 1)
        down = (lane(high, 1) > top) & (lane(low, 1) < bottom - 1)
        keys[count] = np.int64(words[index, DEPTH]) << 32 | index
        count += across & down & (row[OPACITY] > 0)
    return count


@kernel
def _to_conics(footprints: Any, order: Any, top: Any, conics: Any) -> None:
    for index in range(len(order)):
        prefetch(footprints, order[min(index + _AHEAD, len(order) - 1)] * footprints.shape[1] + 4)
        row, out = footprints[order[index]], conics[index]
        xx, xy, yy = row[0], row[1], row[2]
        scale = f32(1 / CUTOFF) / max(xx * yy - xy * xy, f32(1e-3))
        store(out, 0, pack(yy * scale, -xy * scale, xx * scale, row[OPACITY]))
        store(out, 4, load(row, 4, 4))
        for key in range((len(row) - CENTRES) // 2):
            column = np.uintp(CENTRES + 2 * key)
            out[column], out[column + np.uintp(1)] = row[column], row[column + np.uintp(1)] - top
        store(out, len(row), sqrt(f32(CUTOFF) * _diagonal(load(row, 0, 4), load(row, 0, 4))))


@kernel
def to_gradients(conics: Any, moments: Any) -> None:
    """In place: dL/dΣ = 2·opacity·CUTOFF·Q M Q, and a centre's gradient is 4·opacity·Q m."""
    for index in range(len(conics)):
        row, own = conics[index], moments[index]
        qa, qb, qc, grow = row[0], row[1], row[2], f32(2 * CUTOFF) * row[OPACITY]
        ax, ay = qa * own[0] + qb * own[1], qa * own[1] + qb * own[2]
        bx, by = qb * own[0] + qc * own[1], qb * own[1] + qc * own[2]
        own[0], own[2] = grow * (ax * qa + ay * qb), grow * (bx * qb + by * qc)
        own[1], own[DEPTH] = f32(2) * grow * (ax * qb + ay * qc), 0
        for column in range(CENTRES, len(own) - 2, 2):
            x, y = f32(4) * row[OPACITY] * own[column], f32(4) * row[OPACITY] * own[column + 1]
            own[column], own[column + 1] = qa * x + qb * y, qb * x + qc * y


@kernel
def add_gradients(gradients: Any, order: Any, d_footprints: Any) -> None:
    for index in range(len(order)):
        prefetch(
            d_footprints, order[min(index + _AHEAD, len(order) - 1)] * d_footprints.shape[1] + 4
        )
        own, out = gradients[index], d_footprints[order[index]]
        store(out, 0, load(out, 0, 8) + load(own, 0, 8))
        for column in range(CENTRES, len(out), 2):
            store(out, column, load(out, column, 2) + load(own, column, 2))
