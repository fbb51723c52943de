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


def corner_errors(
    before: Float[np.ndarray, "row axis"], after: Float[np.ndarray, "row axis"]
) -> Float[np.ndarray, " row"]:
    """A speed's error beside a sudden turn, from the velocities a frame before and a frame after.

    A smooth path cuts the corner, and errs by anything up to half the change. Elsewhere it is 0.
    """
    kicks, *speeds = np.linalg.norm([after - before, before, after], axis=2)
    is_sudden = kicks > np.maximum(_KICK * np.maximum(*speeds), _SUDDEN * np.nanmedian(kicks))
    return is_sudden * kicks / 12**0.5


def sag(flight: FreeFlight) -> float:
    """How far the longest arc bulges from its chord. Jitter can pass for a flight with little."""
    return float(np.linalg.norm(flight.gravity) * np.diff(flight.spans).max() ** 2 / 8)


def near_bounce(
    flight: FreeFlight | None, times: Float[np.ndarray, " row"], within: float
) -> Bool[np.ndarray, " row"]:
    bounces = [bounce.time_s for bounce in flight.bounces] if flight else []
    return (np.abs(times[:, None] - bounces) <= within).any(axis=1)
