"""Finding the exposure time.

With too short a shutter the layer must paint the rest of the streak, and its matte goes soft.
With too long a one it cannot match the frames. The product of the two is least at the true one.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from blur3d.restore.fit import Fitting, fit, frame_losses
from blur3d.restore.window import Window
from blur3d.threads import spread

_TRIALS = (0.25, 0.5, 0.75, 1.0)
_CONVINCING = 0.1
"""By how much, as a logarithm, a shutter must do better than none."""
_WORST = 0.1
"""A frame whose motion was lost does badly at any shutter, and must not outvote the others."""
_QUICK = Fitting(steps=(30, 30, 20), departs=False, misfit_power=0, clear_cut=5e-4)


def scores(window: Window, shutters: Sequence[float], brightest: float, threads: int) -> np.ndarray:
    """For each shutter, in frame intervals, the logarithm of misfit × softness."""
    return np.array(spread(partial(_score, window, brightest), shutters, threads))


def find_shutter(windows: Sequence[Window], brightest: float, threads: int = 1) -> float:
    """The exposure as a share of the frame interval, or 0 if the windows show no blur."""

    def tried(shutters: Sequence[float]) -> dict[float, float]:
        each = np.array([scores(window, shutters, brightest, threads) for window in windows])
        return dict(zip(shutters, np.minimum(each - sharp, _WORST).mean(axis=0), strict=True))

    sharp = np.array([scores(window, [0.0], brightest, threads) for window in windows])
    found = {0.0: 0.0} | tried(_TRIALS)
    best = min(found, key=found.__getitem__)
    found |= tried([shutter for shutter in (best - 0.125, best + 0.125) if 0 < shutter < 1])
    shutters, values = np.array(sorted(found.items())).T
    at = values.argmin()
    if values[at] > -_CONVINCING:
        return 0.0
    if at == len(values) - 1:
        return float(shutters[at])
    curve, slope, _ = np.polyfit(shutters[at - 1 : at + 2], values[at - 1 : at + 2], 2)
    return float(-slope / (2 * curve))


def _score(window: Window, brightest: float, shutter: float) -> float:
    *_, level = fit(window, shutter, brightest, _QUICK)
    opacity = level.state[..., 3]
    return float(
        np.log((frame_losses(level, _QUICK) + 1e-6) * ((opacity * (1 - opacity)).sum() + 1))
    )
