"""A ball's flight through air, off the floor and unseen walls. Metres and seconds, with z up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float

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
        place, velocity, states = np.array(self.position, float), np.array(self.velocity, float), []
        turning = np.cross(self.lift, np.eye(3))
        for _ in range(round(self.duration_s / _TICK_S)):
            states.append((*place, *velocity))
            change: Vector = (
                velocity @ turning - self.drag * np.sqrt(velocity @ velocity) * velocity
            )
            change[2] -= self.gravity
            place += (velocity + change * _TICK_S / 2) * _TICK_S
            velocity += change * _TICK_S
            velocity[np.where(velocity < 0, place < low, place > high)] *= -_RESTITUTION
        return np.array(states)
