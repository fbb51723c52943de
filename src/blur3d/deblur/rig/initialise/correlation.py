"""Likely starts of the cameras, by how a person's landmarks move together in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from jaxtyping import Float
from scipy.signal import find_peaks

from blur3d.deblur.rig.detect.silhouettes import SilhouetteTrack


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
    views: Sequence[SilhouetteTrack], windows: Sequence[tuple[float, float]]
) -> list[Float[np.ndarray, " cameras"]]:
    """Searches a beam of starts after the first camera's, in quarter frames within the windows.

    The likeliest set comes first.
    """
    tick = max(view.stream.interval for view in views) / 4
    steps = [_steps(view, tick) for view in views]

    @cache
    def log_odds(a: int, b: int, shift: int) -> float:
        """seconds·log((1 − chance²) / (1 − ρ²)), with ρ the first canonical correlation."""
        ticks = np.arange(max(shift, 0), min(len(steps[a]), len(steps[b]) + shift), 4)
        both = np.concatenate([steps[a][ticks], steps[b][ticks - shift]], axis=2)
        both = both[np.isfinite(both[:, 0].sum(1))]
        if (seconds := len(both) * 4 * tick - CONFIG.any_fits_s) <= 0 or len(both) < 4:
            return 0.0
        moments = both.reshape(-1, 4).T @ both.reshape(-1, 4) + 1e-9 * np.eye(4)
        forth = np.linalg.solve(moments[:2, :2], moments[:2, 2:])
        back = np.linalg.solve(moments[2:, 2:], moments[2:, :2])
        squared = np.linalg.eigvals(forth @ back).real.max().clip(max=0.99)
        return seconds * float(np.log((1 - CONFIG.chance**2) / (1 - squared)))

    beam: list[tuple[float, tuple[int, ...]]] = [(0, (0,))]
    for camera, (low, high) in enumerate(windows[1:], 1):
        low, high = max(-len(steps[camera]), low / tick), min(len(steps[0]), high / tick)
        tried, grown = range(round(low), round(high)), []
        for score, starts in beam:
            partners = list(enumerate(starts))[-3:]
            gains = [sum(log_odds(a, camera, at - start) for a, start in partners) for at in tried]
            peaks = sorted(find_peaks(gains, 0, distance=12)[0], key=lambda k: -gains[k])
            grown += [(score + gains[k], (*starts, tried[k])) for k in peaks[:4]]
        beam = sorted(grown, reverse=True)[:8]
    return [tick * np.array(starts) for _, starts in beam]


def _steps(view: SilhouetteTrack, tick: float) -> Float[np.ndarray, "ticks landmarks 2"]:
    """NaN where it is not seen. Long ones are tamed: a silhouette may gain or lose a piece."""
    times = np.arange(0, view.times[-1], tick)
    later, covers = times + CONFIG.step_s, view.landmarks[0].covers
    steps = np.stack([mark.path(later) - mark.path(times) for mark in view.landmarks], axis=1)
    lengths = np.linalg.norm(steps, axis=2, keepdims=True)
    steps /= np.hypot(lengths, 2 * np.median(lengths) + 1e-9)
    return np.where((covers(times) & covers(later))[:, None, None], steps, np.nan)
