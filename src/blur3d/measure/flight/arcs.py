"""Cutting a timed 3D track into smooth arcs, and telling which may be free flight."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

Vector = Float[np.ndarray, " 3"]

_LONGEST_ARC = 300
"""In rows. Longer flights are joined again later."""
_CHANGE_S = 0.5
"""The time in which a thing's velocity is expected to change by its own size."""
_LEAST_NOISE = 3e-4
"""Of the track's extent. A smoothed track errs by more than its roughness shows."""
_CLEAR = 6
"""In standard errors: an acceleration that can stand for gravity."""
MOST_TILT = np.radians(40)
"""Between gravity and the down that the cameras suggest."""
_MOST_LIFT = 0.5
"""Of gravity."""


@dataclass(frozen=True)
class Arc:
    """Some rows, and the parabola through them at their middle."""

    rows: range
    position: Vector
    velocity: Vector
    acceleration: Vector
    error: float
    """Of the acceleration, along any axis."""

    def may_fall_by(self, gravity: Vector) -> bool:
        """Drag may slow it by any amount, and lift turn it a little."""
        ahead = self.velocity / (np.linalg.norm(self.velocity) + 1e-30)
        rest = self.acceleration - gravity
        drag = max(-rest @ ahead, 0)
        slack = _MOST_LIFT * np.linalg.norm(gravity) + 0.2 * drag + 3 * self.error
        return bool(np.linalg.norm(rest + drag * ahead) < slack)


def roughness(times: np.ndarray, positions: np.ndarray, errors: np.ndarray) -> float:
    """The noise that five rows in a row show about their parabola, in `errors`."""
    spans, scales = (sliding_window_view(values, 5) for values in (times, errors))
    basis = (spans - spans[:, 2:3])[..., None] ** np.arange(3) / scales[..., None]
    values = sliding_window_view(positions, 5, axis=0).swapaxes(1, 2) / scales[..., None]
    misses = values - basis @ np.linalg.pinv(basis) @ values
    return float(np.sqrt(np.quantile(np.square(misses).sum((1, 2)), 0.35) / 4.2))  # χ² of 6


def find_arcs(times: np.ndarray, positions: np.ndarray, errors: np.ndarray) -> list[Arc]:
    """The likeliest partition into cubics, by dynamic programming. Lone rows are strays."""
    extent = float(np.linalg.norm(np.ptp(positions, axis=0)))
    errors = np.maximum(errors, _LEAST_NOISE * extent)
    speed = np.quantile(np.linalg.norm(np.diff(positions, axis=0), axis=1) / np.diff(times), 0.9)
    spreads = np.r_[extent, (speed + 1e-9 * extent) / _CHANGE_S ** np.arange(3) / (1, 2, 12)]
    costs, firsts = np.zeros(len(times) + 1), np.zeros(len(times) + 1, int)
    for last in range(len(times)):
        rows = np.arange(last, max(last - _LONGEST_ARC, -1), -1)
        basis = (times[rows] - times[last])[:, None] ** np.arange(4) * spreads / errors[rows, None]
        values = (positions[rows] - positions[last]) / errors[rows, None]
        matrices = np.cumsum(basis[:, :, None] * basis[:, None], axis=0) + np.eye(4)
        sums = np.cumsum(basis[:, :, None] * values[:, None], axis=0)
        fitted = (sums * np.linalg.solve(matrices, sums)).sum((1, 2))
        totals = np.square(values).sum(1).cumsum() - fitted + 3 * np.linalg.slogdet(matrices)[1]
        totals += costs[rows]
        costs[last + 1], firsts[last + 1] = totals.min(), rows[totals.argmin()]
    cuts = [len(times)]
    while cuts[-1]:
        cuts.append(firsts[cuts[-1]])
    parts = (range(*ends) for ends in pairwise(cuts[::-1]))
    return [_arc(rows, times, positions, errors) for rows in parts if len(rows) > 1]


def falling(arcs: list[Arc], up: Vector | None) -> tuple[list[Arc], Vector] | None:
    """The most rows that one gravity can explain, and roughly that gravity."""
    clear = [a.acceleration for a in arcs if np.linalg.norm(a.acceleration) > _CLEAR * a.error]
    choices = [([a for a in arcs if a.may_fall_by(g)], g) for g in clear if points_down(g, up)]

    def support(choice: tuple[list[Arc], Vector]) -> float:
        own, gravity = choice
        apart = (
            np.linalg.norm(arc.acceleration - gravity) / np.linalg.norm(gravity) for arc in own
        )
        return sum(len(arc.rows) / (1 + float(off)) for arc, off in zip(own, apart, strict=True))

    return max(choices, key=support, default=None)


def points_down(vector: Vector, up: Vector | None) -> bool:
    return up is None or -vector @ up > np.cos(MOST_TILT) * np.linalg.norm(vector) * np.linalg.norm(
        up
    )


def _arc(rows: range, times: np.ndarray, positions: np.ndarray, errors: np.ndarray) -> Arc:
    since = times[rows] - times[[rows[0], rows[-1]]].mean()
    if len(rows) == 2:
        velocity = np.diff(positions[rows], axis=0)[0] / np.ptp(since)
        return Arc(rows, positions[rows].mean(0), velocity, np.zeros(3), np.inf)
    solver = np.linalg.pinv(since[:, None] ** np.arange(3) / (1, 1, 2) / errors[rows, None])
    position, velocity, acceleration = solver @ (positions[rows] / errors[rows, None])
    return Arc(rows, position, velocity, acceleration, float(np.linalg.norm(solver[2])))
