"""The settings of a fit."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from blur3d.errors import Blur3dError

BlurName = Literal["exposure", "kernel", "none"]
Loss = Literal["photometric", "direction", "magnitude", "velocity_2d", "kernel"]


@dataclass(frozen=True)
class FitOptions:
    hold_out: tuple[str, ...] = ()
    """Cameras to leave out of the fit, so that their views can be scored."""
    blur: BlurName = "exposure"
    """How blur forms: over the exposure, by DynaMoDe-NeRF's kernel, or not at all."""
    effort: float = 1.0
    """Scales the number of training steps."""
    seed: int = 0
    """The same seed gives the same scene on the same machine."""
    device: str = "cpu"
    """Where gradient descent runs: cpu, cuda or cuda:N."""
    without: tuple[Loss, ...] = ()
    """Losses of the kernel model to switch off, for ablations."""
    subjects: tuple[str, ...] = ()
    """A click on each subject that is not found by itself, as CAMERA:FRAME:U,V in its video."""

    def __post_init__(self) -> None:
        for name in "hold_out", "subjects":
            if isinstance(one := getattr(self, name), str):
                object.__setattr__(self, name, (one,))
        if self.blur not in get_args(BlurName):
            raise Blur3dError(f"--blur is exposure, kernel or none, not {self.blur!r}")
        if not (math.isfinite(self.effort) and 0 < self.effort <= 100):
            raise Blur3dError(f"--effort lies above 0 and up to 100, not {self.effort}")
        if self.seed < 0:
            raise Blur3dError(f"--seed is 0 or more, not {self.seed}")
        if self.without and (self.blur != "kernel" or set(self.without) - set(get_args(Loss))):
            raise Blur3dError(
                f"--without needs --blur kernel and names from {', '.join(get_args(Loss))}"
            )
