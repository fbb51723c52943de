"""Likely starts of the cameras, by how people's landmarks move together in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from jaxtyping import Float
from scipy.signal import fftconvolve, find_peaks

from blur3d.deblur.rig.detect.figures import Figure
from blur3d.deblur.rig.detect.silhouettes import Silhouettes

Steps = Float[np.ndarray, "ticks landmarks 2"]


@dataclass(frozen=True)
class CorrelationConfig:
    step_s: float = 0.2
    """Landmarks are compared by their steps over this time, which stand clear of their noise."""
    any_fits_s: float = 0.5
    """Any two movements that are this short correlate."""
    chance: float = 0.4
    """The correlation that unrelated movements reach."""


CONFIG = CorrelationConfig()


def likely_starts(
    views: Sequence[Silhouettes], windows: Sequence[tuple[float, float]]
) -> list[Float[np.ndarray, " cameras"]]:
    """Searches a beam of starts after the first camera's, in quarter frames within the windows.

    The likeliest set comes first.
    """
    tick = max(view.stream.interval for view in views) / 4
    count = int(max(view.times[-1] for view in views) / tick) + 1
    longest = (sorted(view.figures, key=lambda own: -len(own.track))[:12] for view in views)
    steps = [list(filter(None, (_steps(figure, tick) for figure in own))) for own in longest]

    @cache
    def log_odds(a: int, b: int) -> np.ndarray:
        """By b's start after a's, modulo its length. Any two figures may be one person."""
        total = np.zeros(4 * count)
        for (first, own), (second, other) in product(steps[a], steps[b]):
            shifts = first - second + np.arange(1 - len(other), len(own))
            total[shifts] += _log_odds(own, other, tick).clip(min=0)
        return total

    beam: list[tuple[float, tuple[int, ...]]] = [(0, (0,))]
    for camera, window in enumerate(windows[1:], 1):
        tried, grown = np.arange(*np.clip(np.divide(window, tick), -count, count).astype(int)), []
        for score, starts in beam:
            partners = list(enumerate(starts))[-3:]
            gains = np.sum([log_odds(a, camera)[tried - start] for a, start in partners], axis=0)
            peaks = sorted(find_peaks(gains, 0, distance=12)[0], key=lambda k: -gains[k])
            grown += [(score + gains[k], (*starts, tried[k])) for k in peaks[:4]]
        beam = sorted(grown, reverse=True)[:8]
    return [tick * np.array(starts) for _, starts in beam]


def _steps(figure: Figure, tick: float) -> tuple[int, Steps] | None:
    """Its first tick, and its steps, which are 0 where it is not seen.

    Long steps are shortened, since a figure may gain or lose a limb.
    """
    ticks = np.arange(*np.ceil((figure.track.times[[0, -1]] - (0, CONFIG.step_s)) / tick))
    if len(ticks) * tick <= CONFIG.any_fits_s:
        return None
    times, later = ticks * tick, ticks * tick + CONFIG.step_s
    steps = np.stack([mark.path(later) - mark.path(times) for mark in figure.landmarks], axis=1)
    lengths = np.linalg.norm(steps, axis=2, keepdims=True)
    seen = figure.track.covers(times) & figure.track.covers(later)
    return int(ticks[0]), seen[:, None, None] * steps / np.hypot(
        lengths, 2 * np.median(lengths) + 1e-9
    )


def _log_odds(a: Steps, b: Steps, tick: float) -> Float[np.ndarray, " shifts"]:
    """seconds·log((1 − chance²) / (1 − ρ²)), with ρ the first canonical correlation."""

    def summed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Σ first(t)·second(t − shift) over the ticks that both have."""
        return fftconvolve(first, second[::-1], axes=0)

    in_a, in_b = (np.array(own.any((1, 2), keepdims=True), float) for own in (a, b))
    aa, bb = summed(a.mT @ a, in_b), summed(in_a, b.mT @ b)
    ab = summed(a[..., None], b[:, :, None]).sum(1)
    forth, back = (np.linalg.solve(own + 1e-9 * np.eye(2), x) for own, x in ((aa, ab), (bb, ab.mT)))
    squared = np.linalg.eigvals(forth @ back).real.max(1).clip(max=0.99)
    seconds = (summed(in_a, in_b).ravel() * tick - CONFIG.any_fits_s).clip(min=0)
    return seconds * np.log((1 - CONFIG.chance**2) / (1 - squared))
