"""A point's motion as it is reported, whether from one video or from a fitted scene."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from blur3d.measure.flight.free_flight import FreeFlight

_KICK, _SUDDEN = 0.5, 3
"""A bounce changes the velocity by this share of the speed, and so many times more than usual."""


class Units(NamedTuple):
    length: str
    time: str = "second"
    """Or "frame"."""

    @property
    def speed(self) -> str:
        return f"{self.length}/{'s' if self.time == 'second' else self.time}"


@dataclass(frozen=True, eq=False)
class Track:
    """It has a row for each frame from its first to its last. Only trusted rows are measured."""

    name: str
    frames: Int[np.ndarray, " row"]
    times: Float[np.ndarray, " row"]
    positions: Float[np.ndarray, "row axis"]
    velocities: Float[np.ndarray, "row axis"]
    speed_errors: Float[np.ndarray, " row"]
    """Standard errors."""
    trusted: Bool[np.ndarray, " row"]
    bouncing: Bool[np.ndarray, " row"]
    """Beside a sudden turn, where a smooth path overshoots."""
    flight: FreeFlight | None = None

    @property
    def speeds(self) -> Float[np.ndarray, " row"]:
        return np.linalg.norm(self.velocities, axis=1)

    @property
    def peak(self) -> int:
        """The fastest row that is trusted, and beside no bounce if there is such a one."""
        return int(np.lexsort([self.speeds, ~self.bouncing, self.trusted])[-1])

    @property
    def distance(self) -> float:
        """Along its path, but for the gaps."""
        steps = (self.speeds[1:] + self.speeds[:-1]) / 2 * np.diff(self.times)
        return float(steps[self.trusted[1:] & self.trusted[:-1]].sum())


def turns_suddenly(
    before: Float[np.ndarray, "row axis"], after: Float[np.ndarray, "row axis"]
) -> Bool[np.ndarray, " row"]:
    """By the velocities a frame before and a frame after."""
    kicks, *speeds = np.linalg.norm([after - before, before, after], axis=2)
    return kicks > np.maximum(_KICK * np.maximum(*speeds), _SUDDEN * np.nanmedian(kicks))
