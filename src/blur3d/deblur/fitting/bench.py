"""What a stretch of training is given."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from blur3d.deblur.fitting.batches import Evidence
from blur3d.deblur.fitting.tracking import Track

ROUND_STEPS = 25
ROUND_FRAMES = 32


@dataclass(frozen=True)
class Level:
    """The settings of one stretch of training."""

    rounds: int
    rays: int
    """A step, for each body of the usual size."""
    paces: tuple[float, float]
    """The grids' step sizes at the start and at the end, as shares of the full ones."""
    motion_paces: tuple[float, float]
    smoothing: tuple[float, float]
    """Weights of the total variation of log-density and of colour."""
    tap_spacing: float = 1.5
    """In cells."""
    focus: float = 0
    """How much sharper frames, which hold the fine detail, are preferred: a power of the blur."""
    stiffness: float = 1
    """Of the path. A sharp model pins the path by itself, and smoothing only biases it."""
    distortion: float = 1e-4
    detail: bool = False
    """Whether paths may change within a frame, and cameras' delays by parts of one."""
    tolerance: float | None = None
    """Errors far above this count for less."""

    def schedule(self, frames: int, effort: float) -> tuple[int, int]:
        """How often the clip is gone through, and in how many rounds each time.

        A long clip is gone through less often, since all its frames teach the same grids.
        """
        parts = -(-frames // ROUND_FRAMES)
        return max(round(self.rounds * effort / max(parts, 1) ** (1 / 3)), 2), parts

    def steps(self, frames: int, effort: float) -> int:
        return ROUND_STEPS * math.prod(self.schedule(frames, effort))


@dataclass(frozen=True, eq=False)
class Bench:
    """What every stretch of training works with."""

    evidence: Evidence
    device: torch.device
    rng: np.random.Generator
    report: Callable[[float], None]
    """Takes a step's mean squared error."""
    effort: float
    weights: Mapping[str, float]
    tracks: Sequence[Track]
