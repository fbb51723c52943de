"""Likely starts of the cameras, by how a subject's landmarks move together in them."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from jaxtyping import Float
from scipy.signal import find_peaks

from blur3d.deblur.rig.figures import Figure

_TICKS = 4
"""In a frame of the slowest camera."""
_STEP_S = 0.2
"""Landmarks are compared by their steps over this time."""
_ANY_FITS_S = 0.5
"""Any two movements that are this short correlate."""
_CHANCE = 0.4
"""The correlation that unrelated movements reach."""
_MOST_PARTNERS, _PEAKS, _BEAM = 3, 4, 8


def likely_starts(
    figures: Sequence[Figure], windows: Sequence[tuple[float, float]]
) -> list[Float[np.ndarray, " cameras"]]:
    """Seconds after the first camera's, each within its window. The likeliest set comes first."""
    tick = max(figure.reel.interval for figure in figures) / _TICKS
    steps = [_steps(figure, tick) for figure in figures]

    @cache
    def likeness(a: int, b: int, shift: int) -> float:
        """By the first canonical correlation, which is 1 for distant cameras."""
        ticks = np.arange(max(shift, 0), min(len(steps[a]), len(steps[b]) + shift), _TICKS)
        both = np.concatenate([steps[a][ticks], steps[b][ticks - shift]], axis=2)
        both = both[np.isfinite(both[:, 0].sum(1))]
        if (seconds := len(both) * _TICKS * tick - _ANY_FITS_S) <= 0 or len(both) < 4:
            return 0.0
        moments = both.reshape(-1, 4).T @ both.reshape(-1, 4) + 1e-9 * np.eye(4)
        link = np.linalg.solve(moments[:2, :2], moments[:2, 2:])
        back = np.linalg.solve(moments[2:, 2:], moments[2:, :2])
        squared = np.linalg.eigvals(link @ back).real.max().clip(max=0.99)
        return seconds * float(np.log((1 - _CHANCE**2) / (1 - squared)))

    beam: list[tuple[float, tuple[int, ...]]] = [(0, (0,))]
    for camera, (low, high) in enumerate(windows[1:], 1):
        low, high = max(-len(steps[camera]), low / tick), min(len(steps[0]), high / tick)
        tried, grown = range(round(low), round(high)), []
        for score, starts in beam:
            partners = list(enumerate(starts))[-_MOST_PARTNERS:]
            gains = [sum(likeness(a, camera, at - start) for a, start in partners) for at in tried]
            peaks = sorted(find_peaks(gains, 0, distance=3 * _TICKS)[0], key=lambda k: -gains[k])
            grown += [(score + gains[k], (*starts, tried[k])) for k in peaks[:_PEAKS]]
        beam = sorted(grown, reverse=True)[:_BEAM]
    return [tick * np.array(starts) for _, starts in beam]


def _steps(figure: Figure, tick: float) -> Float[np.ndarray, "ticks landmarks 2"]:
    """NaN where it is not seen. Long ones are tamed: a silhouette may gain or lose a piece."""
    times = np.arange(0, figure.times[-1], tick)
    steps = np.stack([m.path(times + _STEP_S) - m.path(times) for m in figure.landmarks], axis=1)
    lengths = np.linalg.norm(steps, axis=2, keepdims=True)
    steps /= np.hypot(lengths, 2 * np.median(lengths) + 1e-9)
    covers = figure.landmarks[0].covers
    return np.where((covers(times) & covers(times + _STEP_S))[:, None, None], steps, np.nan)
