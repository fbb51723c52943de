"""What decides a training run's result, and what it does at each step."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from blur3d.errors import Blur3dError
from blur3d.restore.network.training.scenes import SceneConfig

_MOTION_FIRST = 4 / 15
"""The share of a run from scratch that trains the motion part alone."""
_WARM_UP_STEPS = 100
_TEACHING = 1 / 8
"""For this share of its steps, a new restorer is sometimes given the true flow."""


@dataclass(frozen=True)
class TrainingConfig:
    """`blur3d train-restorer --help` explains them."""

    steps: int
    batch: int
    size: int
    rate: float
    seed: int
    held_out: int
    scenes: SceneConfig = field(default_factory=SceneConfig)

    def __post_init__(self) -> None:
        for option, least in ("steps", 1), ("batch", 1), ("held_out", 1), ("seed", 0):
            if (value := getattr(self, option)) < least:
                raise Blur3dError(f"--{option.replace('_', '-')} is {least} or more, not {value}")
        if self.size % 32 or not 64 <= self.size <= 1024:
            raise Blur3dError(f"--size is a multiple of 32 from 64 to 1024, not {self.size}")
        if not 0 < self.rate < math.inf:
            raise Blur3dError(f"--rate is a number over 0, such as 3e-4, not {self.rate}")


class StepSchedule(NamedTuple):
    restoring: bool
    """Whether the restorer learns too."""
    pace: float
    """The learning rate, as a share of its peak."""
    taught: float = 0
    """The share of the clips whose restorer is given the true flow."""


def schedule_at(step: int, steps: int, from_scratch: bool) -> StepSchedule:
    """Steps count from 0. In each phase the rate warms up, and then falls evenly towards 0.

    >>> [schedule_at(step, 4, from_scratch=True).restoring for step in range(4)]
    [False, True, True, True]
    >>> schedule_at(5_000, 20_000, from_scratch=False)
    StepSchedule(restoring=True, pace=0.75, taught=0.0)
    """
    motion_steps = round(_MOTION_FIRST * steps) if from_scratch else 0
    if step < motion_steps:
        return StepSchedule(False, _warmup_decay(step, motion_steps))
    step, steps = step - motion_steps, steps - motion_steps
    taught = from_scratch * max(0, 1 - step / steps / _TEACHING) / 2
    return StepSchedule(True, _warmup_decay(step, steps), taught)


def _warmup_decay(step: int, steps: int) -> float:
    return min((step + 1) / min(_WARM_UP_STEPS, steps / 2), 1 - step / steps)
