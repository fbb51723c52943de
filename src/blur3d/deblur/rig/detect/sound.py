"""The offset between two clips by their sound."""

import numpy as np
from jaxtyping import Float
from scipy.signal import correlate, correlation_lags

from blur3d.deblur.capture.clips import Clip, VideoClip
from blur3d.io.video.sound import read_sound

_RATE, _STEP = 8000, 40
"""Samples a second, and in the 5 ms over which loudness is taken."""
_CLEAR = 6
"""A peak of correlation must stand so many standard deviations high."""


def loudness_rises(clip: Clip) -> Float[np.ndarray, " steps"]:
    """Measures the rise of log power in each step since the first frame. Empty if mute."""
    samples = read_sound(clip.info, _RATE) if isinstance(clip, VideoClip) else np.zeros(0)
    steps = np.diff(samples)[: max(len(samples) - 1, 0) // _STEP * _STEP].reshape(-1, _STEP)
    if not steps.any():
        return np.zeros(0)
    power = np.square(steps).mean(1)
    rises = np.diff(np.log(power + np.median(power[power > 0]))).clip(min=0)
    return rises - rises.mean()


def sound_offset(first: np.ndarray, second: np.ndarray) -> float | None:
    """By how many seconds the second clip starts later, if their `loudness_rises` tell."""
    if not (len(first) and len(second)):
        return None
    correlation = correlate(first, second)
    if correlation.max() <= _CLEAR * correlation.std():
        return None
    return float(correlation_lags(len(first), len(second))[correlation.argmax()] * _STEP / _RATE)
