"""Finding free flight in a timed 3D track. Inside, lengths are such that gravity is about 9.81."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from jaxtyping import Bool, Float, Int
from threadpoolctl import threadpool_limits

from blur3d.geometry.least_squares import Problem, ResidualBlock, Unknowns, variance_factor
from blur3d.measure.flight.arcs import Vector, falling, find_arcs, points_down, roughness
from blur3d.measure.flight.ballistics import (
    DRAG,
    DRAG_SIGMA,
    GRAVITY,
    GRAVITY_M_S2,
    LIFT,
    LIFT_SIGMA,
    POSITION,
    VELOCITY,
    Ballistics,
    fly,
    marginalise_lift,
)
from blur3d.measure.flight.free_flight import CONTACT_S, FreeFlight


@dataclass(frozen=True)
class FlightConfig:
    fewest_rows: int = 5
    """A flight has nine unknowns. A bounce at its end counts as two rows."""
    least_share: float = 0.5
    """Of its way that a thing must fly, unless it bounces. A swing is a parabola in parts, too."""
    most_lift: float = 0.8
    """As a share of gravity. With more, any turn would pass for a flight."""
    most_gravity_error: float = 0.25
    """As a share. Jitter has some acceleration too, but never a sure one."""
    loss_scale: float = 4.0
    """In standard errors. A row that misses by more is a stray, and counts for little."""
    most_misfit: float = 3.0
    """In standard errors: a flight's median residual."""
    most_misfit_of_sag: float = 0.05
    """A long flight may miss by this share of its sag, since drag and lift are only a model."""
    least_kick: float = 0.08
    """Of the speed. A smaller change of velocity is no bounce."""
    longest_gap_s: float = 0.3
    """For how long the thing may be hidden around a bounce."""


CONFIG = FlightConfig()

Rows = Int[np.ndarray, " m"]


@threadpool_limits.wrap(limits=1)
def find_flights(
    times_s: Float[np.ndarray, " n"],
    positions: Float[np.ndarray, "n 3"],
    errors: Float[np.ndarray, " n"] | Float[np.ndarray, "n 3 3"] | None = None,
    *,
    up: Vector | None = None,
    scale_error: float = 0.0,
) -> FreeFlight | None:
    """The track's flights under one gravity, or None if none is shown.

    Args:
        times_s: Rising. Rows that are not finite are passed over.
        positions: In any frame and unit.
        errors: Standard errors or covariances. Their level is estimated anew from the misses.
        up: Roughly. What accelerates some other way is not falling.
        scale_error: The standard error of the unit, as a share, which speeds inherit.
    """
    given = np.ones(len(times_s)) if errors is None else np.asarray(errors, float)
    covariances = given if given.ndim == 3 else given[:, None, None] ** 2 * np.eye(3)
    sizes = np.sqrt(np.trace(covariances, axis1=1, axis2=2) / 3)
    usable = np.isfinite(times_s + np.sum(positions, axis=1) + sizes) & (sizes > 0)
    times, first = np.unique(np.asarray(times_s, float)[usable], return_index=True)
    places, covariances, sizes = (
        np.asarray(v, float)[usable][first] for v in (positions, covariances, sizes)
    )
    if len(times) < CONFIG.fewest_rows or not (extent := np.ptp(places, axis=0).max()):
        return None
    level = max(
        roughness(times, places, sizes), 1e-5 * extent / np.median(sizes), errors is not None
    )
    if errors is None and len(times) > 4 * CONFIG.fewest_rows:  # It may have been smoothed.
        level = np.clip(roughness(times[::2], places[::2], sizes[::2]), level, 4 * level)
    found = falling(find_arcs(times, places, level * sizes), up)
    if found is None:
        return None
    arcs, gravity = found
    origin, unit = places.mean(0), float(np.linalg.norm(gravity)) / GRAVITY_M_S2
    track = _Path(times, (places - origin) / unit, covariances * (level / unit) ** 2)
    settled = _settle(track, [np.array(arc.rows) for arc in arcs], gravity / unit)
    if settled is None or not _is_gravity(settled[0], up):
        return None
    fit, spans = settled
    flying = ((spans[:, :1] <= times) & (times <= spans[:, 1:])).any(0)
    steps = np.linalg.norm(np.gradient(places, axis=0), axis=1)
    share = float(np.average(flying, weights=np.maximum(steps - 2 * level * sizes, 1e-3 * steps)))
    reach = 0.6 * track.interval  # Beyond a flight's own rows, but short of the next.
    flown = FreeFlight(fit, origin, unit, spans, reach, share, scale_error)
    return flown if share >= CONFIG.least_share or flown.bounces else None


@dataclass(frozen=True)
class _Path:
    times: Float[np.ndarray, " n"]
    places: Float[np.ndarray, "n 3"]
    covariances: Float[np.ndarray, "n 3 3"]

    @cached_property
    def interval(self) -> float:
        return float(np.median(np.diff(self.times)))

    @cached_property
    def _whiten(self) -> Float[np.ndarray, "n 3 3"]:
        return np.linalg.inv(np.linalg.cholesky(self.covariances))

    def residuals(self, rows: Rows, places: np.ndarray) -> Float[np.ndarray, "m 3"]:
        return np.einsum("nij,nj->ni", self._whiten[rows], places - self.places[rows])

    def with_kink(self, end: float, start: float, kick: float) -> "_Path":
        """Adds the error of the rows around a change of velocity between `end` and `start`.

        An exposure, or a curve through a camera's frames, cuts that corner. A row that lies d
        intervals T from it is off by about kick·T·(1 − d)² / 4.
        """
        away = np.maximum(end - self.times, self.times - start).clip(min=0) / self.interval
        errors = kick * self.interval * (1 - away.clip(max=1)) ** 2 / 4
        return replace(self, covariances=self.covariances + errors[:, None, None] ** 2 * np.eye(3))


def _settle(
    measured: _Path, parts: list[Rows], gravity: Vector
) -> tuple[Ballistics, np.ndarray] | None:
    """Fits flights and reassigns rows until none changes. Also returns the flights' spans."""
    track = measured
    for round_ in range(6):
        fit = _fit(track, parts, gravity)
        spans = np.array([track.times[rows[[0, -1]]] for rows in parts])
        sound = np.array([_is_flight(track, fit, index, rows) for index, rows in enumerate(parts)])
        if round_:  # Before, rows that cut the corner of a bounce may bend a flight.
            sound &= _air_can_lift(fit)
        joined, track = np.zeros(len(parts) + 1, bool), measured
        for index in np.flatnonzero(sound[:-1] & sound[1:]).tolist():
            end, start = spans[index, 1], spans[index + 1, 0]
            if start - end > max(CONFIG.longest_gap_s, 2.5 * track.interval):
                continue
            joined[index + 1], bounce, kick = _junction(fit, index, end, start, track.interval)
            if bounce is not None:
                spans[index, 1] = spans[index + 1, 0] = bounce
                track = track.with_kink(bounce, bounce, kick)
            elif not joined[index + 1]:  # As at two quick bounces: the end rows may be of neither.
                spans[index, 1] = max(end - track.interval, fit.epochs[index])
                spans[index + 1, 0] = min(start + track.interval, fit.epochs[index + 1])
                track = track.with_kink(end, start, kick)
        if not (new := _reassign(measured, fit, parts, spans, sound, joined)):
            return None
        if round_ and list(map(len, new)) == list(map(len, parts)):
            break
        parts, gravity = new, fit.values[0, GRAVITY]
    return fit, spans


def _reassign(
    track: _Path,
    fit: Ballistics,
    parts: list[Rows],
    spans: np.ndarray,
    sound: np.ndarray,
    joined: np.ndarray,
) -> list[Rows]:
    """Drops the parts that are no flight, merges those that are one, and adds strays that fit."""
    bounced = np.r_[False, spans[1:, 0] == spans[:-1, 1], False]
    spare = set(range(len(track.times))).difference(*map(set, compress(parts, sound)))
    new: list[Rows] = []
    for index in np.flatnonzero(sound).tolist():
        rows, sides = parts[index], slice(index, index + 2)
        if len(rows) + 2 * bounced[sides].sum() < CONFIG.fewest_rows and not joined[sides].any():
            continue
        beside = np.array([*spare & set((rows[[0, -1]] + (-1, 1))[~bounced[sides]])], int)
        states = fit.states(np.full(len(beside), index), track.times[beside])
        residuals = track.residuals(beside, states[:, POSITION])
        beside = beside[np.linalg.norm(residuals, axis=1) < 2 * CONFIG.most_misfit]
        spare -= set(beside)
        rows = np.union1d(rows, beside)
        new.append(np.r_[new.pop(), rows] if joined[index] else rows)
    return new


def _fit(track: _Path, parts: list[Rows], gravity: Vector) -> Ballistics:
    """Fits a state and a lift for each part, and one gravity and one drag for all."""
    rows, which = np.concatenate(parts), np.repeat(np.arange(len(parts)), list(map(len, parts)))
    epochs = np.array([track.times[own].mean() for own in parts])
    since, first = track.times[rows] - epochs[which], np.zeros((len(parts), 9))
    for index, own in enumerate(parts):
        straight = track.places[own] - np.outer(since[which == index] ** 2 / 2, gravity)
        first[index, :6] = np.polyfit(since[which == index], straight, 1)[::-1].ravel()
    air = Unknowns([[*gravity, 0]], [*[GRAVITY_M_S2] * 3, DRAG_SIGMA])
    flights, levels = Unknowns(first, np.repeat([100, 100, LIFT_SIGMA], 3)), np.ones(len(parts))

    def residuals(own: np.ndarray, shared: np.ndarray) -> np.ndarray:
        places = fly(own, shared[:, :3], shared[:, 3:], since)[:, POSITION]
        return track.residuals(rows, places) / levels[which, None]

    block = ResidualBlock(residuals, [(flights, which), (air, np.zeros_like(which))])
    Problem([block], 10).solve(10)
    levels *= np.sqrt(variance_factor(block.residuals(), which, 8 * len(parts) + 4))
    problem = Problem([block], CONFIG.loss_scale).solve(10)
    for _ in range(3):
        levels *= np.sqrt(_excess_variance(block.residuals(), which, flights.values[:, LIFT]))
        problem.solve(10)
    covariance = problem.covariance(flights, air)
    shared = np.tile(first.size + np.arange(4), (len(first), 1))
    picks = np.c_[np.arange(first.size).reshape(-1, 9), shared]
    values = np.r_[flights.values.ravel(), air.values[0]]
    values, covariance = marginalise_lift(values, covariance, len(parts), LIFT_SIGMA)
    return Ballistics(epochs, values[picks], covariance[picks[:, :, None], picks[:, None]])


def _excess_variance(
    residuals: Float[np.ndarray, "m 3"], which: Rows, lifts: Float[np.ndarray, "flights 3"]
) -> Float[np.ndarray, " flights"]:
    """Each flight's χ² over its degrees of freedom, and at least 1.

    One flight may be measured far worse than the rest. At their level of error it would tilt
    gravity to fit itself, and their lifts would make up for that.
    """
    squares = np.bincount(which, np.square(residuals).sum(1).clip(max=CONFIG.loss_scale**2))
    squares += np.square(lifts / LIFT_SIGMA).sum(1)
    return np.maximum(squares / (3 * np.bincount(which) - 6).clip(min=6), 1)


def _is_flight(track: _Path, fit: Ballistics, index: int, rows: Rows) -> bool:
    states = fit.states(np.full(len(rows), index), track.times[rows])
    weight = np.linalg.norm(fit.values[index, GRAVITY])
    lift = np.linalg.norm(np.cross(fit.values[index, LIFT], states[:, VELOCITY]), axis=1).mean()
    misfit = np.median(np.linalg.norm(track.residuals(rows, states[:, POSITION]), axis=1))
    apart = np.median(np.linalg.norm(states[:, POSITION] - track.places[rows], axis=1))
    sag = weight * np.ptp(track.times[rows]) ** 2 / 8
    fits = misfit < CONFIG.most_misfit or apart < CONFIG.most_misfit_of_sag * sag
    return fits and lift < CONFIG.most_lift * weight


def _air_can_lift(fit: Ballistics) -> Bool[np.ndarray, " flights"]:
    """A ball's lift is less than its drag. A path that bends by far more is mismeasured."""
    velocities, lifts = fit.values[:, VELOCITY], fit.values[:, LIFT]
    speeds, turns = np.linalg.norm([velocities, np.cross(lifts, velocities)], axis=2)
    return turns < (fit.values[:, DRAG] * speeds + 2 * LIFT_SIGMA) * speeds


def _junction(
    fit: Ballistics, index: int, end: float, start: float, interval: float
) -> tuple[bool, float | None, float]:
    """Whether a flight and the next are one; if not, when they meet in a bounce; and |Δv|."""
    pair, time = index + np.arange(2), (end + start) / 2
    before, after = fit.states(pair, np.full(2, time))
    gap, kick = np.split(after - before, 2)
    variances = np.diagonal(fit.state_covariances(pair, np.full(2, time)).sum(0))
    gap_error, kick_error = np.sqrt(variances.reshape(2, 3).sum(1))
    speed, jump = np.linalg.norm(before[VELOCITY]), float(np.linalg.norm(kick))
    if jump < max(CONFIG.least_kick * speed, min(3 * kick_error, 0.4 * speed)):
        return bool(np.linalg.norm(gap) < 4 * gap_error + CONTACT_S * speed), None, jump
    wait = -gap @ kick / jump**2
    meet = np.linalg.norm(gap + wait * kick) < 4 * gap_error + CONTACT_S * jump
    low, high = max(end - interval, fit.epochs[index]), min(start + interval, fit.epochs[index + 1])
    return False, time + wait if meet and low < time + wait < high else None, jump


def _is_gravity(fit: Ballistics, up: Vector | None) -> bool:
    """Whether the acceleration is sure and points down, and no negative drag pushes the thing."""
    values, errors = fit.values[0], np.sqrt(np.diagonal(fit.covariances[0]))
    pushed = values[DRAG] < -3 * errors[DRAG] - 0.01
    sure = errors[GRAVITY].max() < CONFIG.most_gravity_error * np.linalg.norm(values[GRAVITY])
    return bool(sure and points_down(values[GRAVITY], up) and not pushed)
