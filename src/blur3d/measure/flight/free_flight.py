"""What is known of a thing in free flight. Lengths are in the track's own unit."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import brentq
from scipy.special import ndtr

from blur3d.measure.flight.arcs import Vector
from blur3d.measure.flight.ballistics import DRAG, GRAVITY, LIFT, POSITION, VELOCITY, Ballistics

CONTACT_S = 0.004
"""How long a bounce may take."""


class State(NamedTuple):
    positions: Float[np.ndarray, "n 3"]
    velocities: Float[np.ndarray, "n 3"]
    speed_errors: Float[np.ndarray, " n"]


@dataclass(frozen=True)
class Flight:
    """Its launch is the bounce that starts it, or else its first seen moment."""

    start_s: float
    end_s: float
    launch_speed: float
    launch_speed_error: float
    launch_angle_deg: float
    """Above the horizontal."""
    apex_s: float | None
    apex: Vector | None
    rise: float | None
    """From the launch to the apex."""
    lift: Vector
    """A second. Its cross product with the velocity is the acceleration from spin."""


@dataclass(frozen=True)
class Bounce:
    time_s: float
    position: Vector
    speed_before: float
    speed_after: float
    speed_before_error: float
    speed_after_error: float
    time_error_s: float


@dataclass(frozen=True, eq=False)
class FreeFlight:
    ballistics: Ballistics = field(repr=False)
    """In lengths of `unit`, from `origin`."""
    origin: Vector
    unit: float
    spans: Float[np.ndarray, "flights 2"]
    """A flight that ends in a bounce ends just when the next starts."""
    reach_s: float
    """How far beyond its span a flight is taken to hold. The next row may follow a bounce."""
    share: float
    """Of the track's length that is flown."""
    scale_error: float = 0.0

    @property
    def gravity(self) -> Vector:
        return self.ballistics.values[0, GRAVITY] * self.unit

    @property
    def drag(self) -> float:
        """The deceleration over the squared speed."""
        return float(self.ballistics.values[0, DRAG] / self.unit)

    def flight_at(self, times_s: np.ndarray) -> Int[np.ndarray, " n"]:
        """Each time's flight, or −1."""
        outside = np.maximum(self.spans[:, :1] - times_s, times_s - self.spans[:, 1:])
        return np.where(outside.min(0) <= self.reach_s, outside.argmin(0), -1)

    def at(self, times_s: np.ndarray) -> State:
        """NaN outside all flights."""
        times = np.atleast_1d(np.asarray(times_s, float))
        which = self.flight_at(times)
        state = self._state(which, np.where(which < 0, self.ballistics.epochs[-1], times))
        for bounce in self.bounces:  # Close to one, the speed may be that of its other side.
            odds = ndtr(-np.abs(times - bounce.time_s) / bounce.time_error_s)
            jump = bounce.speed_after - bounce.speed_before
            state.speed_errors[:] = np.sqrt(state.speed_errors**2 + 2 * odds * jump**2)
        for values in state:
            values[which < 0] = np.nan
        return state

    @cached_property
    def flights(self) -> tuple[Flight, ...]:
        return tuple(self._flight(index, *span) for index, span in enumerate(self.spans.tolist()))

    @cached_property
    def bounces(self) -> tuple[Bounce, ...]:
        def bounce(index: int) -> Bounce:
            time = float(self.spans[index, 1])
            places, velocities, errors = self._state(index + np.arange(2), np.full(2, time))
            speeds = np.linalg.norm(velocities, axis=1)
            (kick,) = np.diff(velocities, axis=0) / self.unit
            gap = self.ballistics.state_covariances(index + np.arange(2), np.full(2, time)).sum(0)
            when = np.hypot(np.sqrt(kick @ gap[:3, :3] @ kick) / (kick @ kick), CONTACT_S / 2)
            (before, after), (before_error, after_error) = speeds.tolist(), errors.tolist()
            return Bounce(time, places.mean(0), before, after, before_error, after_error, when)

        return tuple(map(bounce, np.flatnonzero(self.spans[:-1, 1] == self.spans[1:, 0]).tolist()))

    def _state(self, which: np.ndarray, times: np.ndarray) -> State:
        states = self.ballistics.states(which, times) * self.unit
        covariances = self.ballistics.state_covariances(which, times)[:, VELOCITY, VELOCITY]
        velocities = states[:, VELOCITY]
        squares = np.vecdot(velocities, velocities)
        variances = np.einsum("ni,nij,nj->n", velocities, covariances, velocities) / squares
        errors = np.sqrt(variances * self.unit**2 + squares * self.scale_error**2)
        return State(states[:, POSITION] + self.origin, velocities, errors)

    def _flight(self, index: int, start: float, end: float) -> Flight:
        up = -self.gravity / np.linalg.norm(self.gravity)

        def state(time: float) -> State:
            return self._state(np.array([index]), np.array([time]))

        def climb(time: float) -> float:
            return self.ballistics.states(np.array([index]), np.array([time]))[0, VELOCITY] @ up

        (place,), (velocity,), (error,) = state(start)
        speed = float(np.linalg.norm(velocity))
        angle = float(np.degrees(np.arcsin(np.clip(velocity @ up / speed, -1, 1))))
        apex_s = apex = rise = None
        if climb(start) > 0 > climb(end):
            apex_s = float(brentq(climb, start, end))
            apex = state(apex_s).positions[0]
            rise = float((apex - place) @ up)
        lift = self.ballistics.values[index, LIFT]
        return Flight(start, end, speed, float(error), angle, apex_s, apex, rise, lift)
