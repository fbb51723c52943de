"""The plain twin of `splatting`: whole pictures, in float64."""

import itertools

import numpy as np

from blur3d.shutter.splatting import FILL, Layer


def half_exposure(
    own: Layer, other: Layer | None, end: float, gap: float, instants: int
) -> np.ndarray:
    times = end * (np.arange(instants) + 0.5) / instants
    return np.mean([_instant(own, other, time, gap) for time in times], axis=0)


def _instant(own: Layer, other: Layer | None, time: float, gap: float) -> np.ndarray:
    share = min(time / gap, 1) if other else 0
    sums = (1 - share) * _splat(own, time)
    if other:
        sums += share * _splat(other, time - gap)
    x, y = np.floor(_pixels(own) - _moves(own, time) + 0.5).astype(int)
    sums += FILL * own.light[y.clip(0, len(y) - 1), x.clip(0, x.shape[1] - 1)]
    return sums / sums[..., 3:]


def _splat(layer: Layer, time: float) -> np.ndarray:
    (x, y), sums = _pixels(layer) + _moves(layer, time), np.zeros(layer.light.shape)
    for right, below in itertools.product((0, 1), repeat=2):
        column, row = np.floor(x).astype(int) + right, np.floor(y).astype(int) + below
        weights = layer.weights * (1 - abs(column - x)) * (1 - abs(row - y))
        inside = (column >= 0) & (column < x.shape[1]) & (row >= 0) & (row < len(y))
        np.add.at(sums, (row[inside], column[inside]), (weights[..., None] * layer.light)[inside])
    return sums


def _pixels(layer: Layer) -> np.ndarray:
    return np.indices(layer.weights.shape)[::-1]


def _moves(layer: Layer, time: float) -> np.ndarray:
    curves = np.moveaxis(layer.curves, -1, 0).astype(float)
    return time * curves[:2] + time**2 * curves[2:]
