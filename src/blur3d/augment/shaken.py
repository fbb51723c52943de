"""What the paper's augmentations share: a level and an anxiety to draw from."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import product
from typing import Any

import numpy as np

from blur3d.augment.transform import Transform
from blur3d.errors import Blur3dError
from blur3d.synth.layout import Channels
from blur3d.synth.shake import Shake


@dataclass(eq=False)
class Shaken(Transform):
    """A blur along a draw of Eq. 1. `DepthBlur` describes the options."""

    level: str | float | Sequence[str | float] = ("L1", "L2", "L3")
    p: float = 0.5
    seed: int | None = None
    _: KW_ONLY
    anxiety: str | Sequence[str] = ("A1", "A2", "A3")
    channels: Channels | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (_choices(self.level) and _choices(self.anxiety)):
            raise Blur3dError("give at least one level and one anxiety")
        for level, anxiety in product(_choices(self.level), _choices(self.anxiety)):
            Shake(level, anxiety, seed=0)

    def draw_blur(self, rng: np.random.Generator) -> Shake:
        level, anxiety = (
            n[rng.integers(len(n))] for n in map(_choices, (self.level, self.anxiety))
        )
        return Shake(level, anxiety, int(rng.integers(2**53)))


def _choices(given: Any) -> list[Any]:
    return list(given) if np.iterable(given) and not isinstance(given, str) else [given]
