"""A ball's flight through air, off the floor and unseen walls. Metres and seconds, with z up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float

from blur3d.compiling import cached
from blur3d.deblur.synthetic.solids import Vector

Triple = tuple[float, float, float]

_TICK_S = 2e-4
_RESTITUTION = 0.88


@dataclass(frozen=True)
class Throw:
    """It starts at time 0."""

    position: Triple = (-1.4, -0.8, 1.1)
    velocity: Triple = (3.6, 2.2, 2.6)
    radius: float = 0.08
    drag: float = 0.02
    """The deceleration over the squared speed. This is a tennis ball's."""
    lift: Triple = (0, 0, 0)
    """Its cross product with the velocity is the acceleration from spin."""
    colours: tuple[Triple, Triple] = ((0.9, 0.85, 0.1), (0.9, 0.25, 0.05))
    """Of its panels, in linear light."""
    gravity: float = 9.81
    walls: tuple[float, float] = (1.7, 1.0)
    """How far they stand from the middle, along x and y."""
    duration_s: float = 4.0

    def positions(self, times: np.ndarray) -> Float[np.ndarray, "*times 3"]:
        return self._at(times)[..., :3]

    def velocities(self, times: np.ndarray) -> Float[np.ndarray, "*times 3"]:
        return self._at(times)[..., 3:]

    @property
    def bounces_s(self) -> Float[np.ndarray, " n"]:
        jumps = np.linalg.norm(np.diff(self._states[:, 3:], axis=0), axis=1)
        return (np.flatnonzero(jumps > 0.2) + 1) * _TICK_S

    def _at(self, times: np.ndarray) -> np.ndarray:
        ticks = np.clip(np.asarray(times) / _TICK_S, 0, len(self._states) - 1.001)
        before, part = ticks.astype(int), (ticks % 1)[..., None]
        return self._states[before] * (1 - part) + self._states[before + 1] * part

    @cached_property
    def _states(self) -> Float[np.ndarray, "ticks 6"]:
        low, high = np.r_[np.negative(self.walls), self.radius], np.r_[self.walls, np.inf]
        start = np.array([*self.position, *self.velocity], float)
        air = np.array(self.lift, float), float(self.drag), float(self.gravity)
        return _flown(start, low, high, *air, round(self.duration_s / _TICK_S))


@cached
def _flown(
    state: Vector, low: Vector, high: Vector, lift: Vector, drag: float, gravity: float, ticks: int
) -> Float[np.ndarray, "ticks 6"]:
    states, change = np.empty((ticks, 6)), np.empty(3)
    for tick in range(ticks):
        slowing = drag * np.sqrt(state[3] ** 2 + state[4] ** 2 + state[5] ** 2)
        for i, j, k in (0, 1, 2), (1, 2, 0), (2, 0, 1):
            states[tick, i], states[tick, 3 + i] = state[i], state[3 + i]
            change[i] = lift[j] * state[3 + k] - lift[k] * state[3 + j] - slowing * state[3 + i]
        change[2] -= gravity
        for i in range(3):
            state[i] += (state[3 + i] + change[i] * _TICK_S / 2) * _TICK_S
            state[3 + i] += change[i] * _TICK_S
            if state[i] < low[i] if state[3 + i] < 0 else state[i] > high[i]:
                state[3 + i] *= -_RESTITUTION
    return states
