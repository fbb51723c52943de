"""Finding the exposure time.

With too short a shutter the layer must paint the rest of the streak, and its matte goes soft.
With too long a one it cannot match the frames. The product of the two is least at the true one.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from blur3d.background.pixels import Plane, Rgb, downsample, gaussian, grey, magnitude
from blur3d.restore.layers.fit import LayerConfig, fit
from blur3d.restore.layers.window import FrameWindow
from blur3d.threads import spread

_TRIALS, _FINER = (0.25, 0.5, 0.75, 1.0), 0.125
_CONVINCING = (0.25, 0.375, 0.75), (0.7, 0.1, 0.04)
"""Shutters, and by how much each must do better than none, as a logarithm.

The softness of a lens or a splat favours a short one, but nothing except blur a long one.
"""
_WORST = 0.15
"""A frame whose motion was lost does badly at any shutter, and must not outvote the others."""
_OVERSHOOT = 1.06
"""On footage of known shutter, the least score lies this much too high."""
_FAST_PX = 4
_QUICK = LayerConfig(steps=(30, 30, 20), departs=False, misfit_power=0, clear_cut=5e-4)


def find_shutter(windows: Sequence[FrameWindow], brightest: float, threads: int = 1) -> float:
    """The exposure as a share of the frame interval, or 0 if the windows show no blur."""

    def scores(shutters: Sequence[float]) -> np.ndarray:
        return np.array([spread(partial(_score, w, brightest), shutters, threads) for w in windows])

    def tried(shutters: Sequence[float]) -> dict[float, float]:
        gains = np.minimum(scores(shutters) - sharp, _WORST).mean(axis=0)
        return dict(zip(shutters, gains, strict=True))

    sharp = scores([0.0])
    found = {0.0: 0.0} | tried(_TRIALS)
    best = min(found, key=found.__getitem__)
    found |= tried([shutter for shutter in (best - _FINER, best + _FINER) if 0 < shutter < 1])
    shutters, values = np.array(sorted(found.items())).T
    at = values.argmin()
    if -values[at] < np.interp(shutters[at], *_CONVINCING):
        return 0.0
    if at == len(values) - 1:
        return float(shutters[at])
    curve, slope, _ = np.polyfit(shutters[at - 1 : at + 2], values[at - 1 : at + 2], 2)
    return float(-slope / (2 * curve)) / _OVERSHOOT


def _score(window: FrameWindow, brightest: float, shutter: float) -> float:
    """The logarithm of misfit × softness, place by place, averaged over what moves fast."""

    def pooled(plane: Plane) -> Plane:
        return gaussian(downsample(plane, 8), 2)

    def size(error: Rgb) -> Plane:
        return np.sqrt(grey(error**2) + _QUICK.other_knee**2) - _QUICK.other_knee

    level = fit(window, shutter, brightest, _QUICK)
    own, others = size(level.error(0)) * level.inside, level.neighbour_errors(size)[0]
    opacity, moving = level.state[..., 3], window.cut(window.frames[0].moving, level.scale)
    misfit = pooled(own + _QUICK.other_weight * others) + 6e-4 * pooled(moving) + 1e-9
    softness = pooled(opacity * (1 - opacity) + 0.003 * moving) + 1e-9
    speed = magnitude(window.first_motion().on(level.shape, 8, level.scale).velocity(level.shape))
    weights = pooled(moving * np.minimum(speed[..., 0] / _FAST_PX, 1) ** 2) + 1e-9
    return float(np.average(np.log(misfit) + np.log(softness), weights=weights))
