"""Motion through air: dv/dt = g − k·|v|·v + s × v, with drag k and lift s."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from jaxtyping import Float, Int

from blur3d.compiling import cached

GRAVITY_M_S2 = 9.81
POSITION, VELOCITY, LIFT = slice(0, 3), slice(3, 6), slice(6, 9)
"""A flight's row, at its epoch."""
GRAVITY, DRAG = slice(9, 12), 12
"""What all flights of a thing share. `Ballistics` appends it to each row."""
DRAG_SIGMA = 0.1
"""Per metre. A tennis ball has 0.02, a table-tennis ball 0.13 and a shuttlecock 0.2."""
LIFT_SIGMA = 0.2
"""Per second. Heavy topspin on a tennis ball gives about this."""
_LIFTS = 0.002, 0.02, 0.06, 0.15, 0.3
"""The priors that are averaged, from no spin to more than that."""
_STEPS = 6
"""Of the integration, from a flight's middle to its end."""


def fly(
    flights: Float[np.ndarray, "n 9"],
    gravity: Float[np.ndarray, "n 3"],
    drag: Float[np.ndarray, "n 1"],
    since: Float[np.ndarray, " n"],
) -> Float[np.ndarray, "n 6"]:
    """Position and velocity so many seconds after each epoch, by Runge and Kutta's method."""
    return _fly(np.hstack([flights, gravity, drag]), np.array(since, float))


@cached
def _fly(flights: Float[np.ndarray, "n 13"], since: np.ndarray) -> Float[np.ndarray, "n 6"]:
    states, v, pull = flights[:, :6].copy(), np.empty(3), np.zeros(3)
    for row in range(len(since)):
        state, lift, step = states[row], flights[row, 6:9], since[row] / _STEPS
        for _ in range(_STEPS):
            first = state[3], state[4], state[5]
            for reach, weight in (0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6):
                for i in range(3):
                    v[i] = first[i] + reach * step * pull[i]
                slowing = flights[row, DRAG] * np.sqrt(v[0] ** 2 + v[1] ** 2 + v[2] ** 2)
                for i, j, k in (0, 1, 2), (1, 2, 0), (2, 0, 1):
                    pull[i] = flights[row, 9 + i] - slowing * v[i] + lift[j] * v[k] - lift[k] * v[j]
                    state[i] += weight * step * v[i]
                    state[3 + i] += weight * step * pull[i]
        pull[:] = 0
    return states


def marginalise_lift(
    values: Float[np.ndarray, " n"],
    covariance: Float[np.ndarray, "n n"],
    flights: int,
    sigma: float,
) -> tuple[Float[np.ndarray, " n"], Float[np.ndarray, "n n"]]:
    """Averages a fit, whose lift had a prior of this `sigma`, over other priors by evidence.

    Topspin passes for gravity, so neither leaving lift out nor leaving it free will do. It has a
    prior apart from sidespin's. `values` start with the flights' rows and then gravity.
    """
    rows, gravity = values[: 9 * flights].reshape(-1, 9), values[9 * flights :][:3]
    planes = np.stack([rows[:, VELOCITY], np.broadcast_to(gravity, (flights, 3))], axis=1)
    picks = np.zeros((3 * flights, len(values)))
    for index, axes in enumerate(np.linalg.svd(planes)[2]):  # The last axis is that of topspin.
        picks[3 * index : 3 * index + 3, 9 * index + LIFT.start : 9 * index + LIFT.stop] = axes
    lifts, links = picks @ values, picks @ covariance
    surprises, shifts, inverses = [], [], []
    for side, top in product(_LIFTS, repeat=2):
        extra = 1 / (np.tile([side, side, top], flights) ** -2.0 - sigma**-2)
        inverses.append(inverse := np.linalg.inv(links @ picks.T + np.diag(extra)))
        shifts.append(inverse @ lifts)
        volume = np.linalg.slogdet(inverse)[1] + np.log(np.abs(extra + sigma**2)).sum()
        surprises.append(lifts @ shifts[-1] - volume)
    odds = np.exp((min(surprises) - np.array(surprises)) / 2)
    loss = np.average(inverses, 0, odds) - np.cov(np.transpose(shifts), aweights=odds, bias=True)
    return values - np.average(shifts, 0, odds) @ links, covariance - links.T @ loss @ links


@dataclass(frozen=True, eq=False)
class Ballistics:
    """One thing's flights, with their uncertainty."""

    epochs: Float[np.ndarray, " flights"]
    values: Float[np.ndarray, "flights 13"]
    """Each flight's row, then gravity and drag."""
    covariances: Float[np.ndarray, "flights 13 13"]

    def states(self, which: Int[np.ndarray, " n"], times: np.ndarray) -> Float[np.ndarray, "n 6"]:
        return _fly(self.values[which], times - self.epochs[which])

    def state_covariances(
        self, which: Int[np.ndarray, " n"], times: np.ndarray
    ) -> Float[np.ndarray, "n 6 6"]:
        """The covariances of `states`."""
        nudged = self.values[which, None] + (nudge := 1e-6) * np.eye(14, 13, -1)
        since = np.repeat(times - self.epochs[which], 14)
        states = _fly(nudged.reshape(-1, 13), since).reshape(-1, 14, 6)
        slopes = (states[:, 1:] - states[:, :1]) / nudge
        return slopes.mT @ self.covariances[which] @ slopes
