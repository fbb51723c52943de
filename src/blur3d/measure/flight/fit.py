"""Finding free flight in a timed 3D track. Inside, lengths are such that gravity is about 9.81."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from jaxtyping import Float, Int
from threadpoolctl import threadpool_limits

from blur3d.geometry.least_squares import Problem, Table, Term
from blur3d.measure.flight.arcs import Vector, falling, find_arcs, points_down, roughness
from blur3d.measure.flight.ballistics import (
    DRAG_SPREAD,
    GRAVITY_M_S2,
    LIFT,
    POSITION,
    VELOCITY,
    Ballistics,
    fly,
    with_likely_lift,
)
from blur3d.measure.flight.free_flight import CONTACT_S, FreeFlight

_FEWEST_ROWS = 5
_LIFT_SPREAD = 0.2
_LEAST_SHARE = 0.5
"""Of its way that a thing must fly, unless it bounces. A swing is a parabola in parts, too."""
_MOST_LIFT, _MOST_DOUBT = 0.8, 0.25
"""As shares of gravity: a flight's lift, and gravity's own standard error."""
_MOST_MISFIT, _MOST_MISFIT_OF_SAG = 3.0, 0.05
"""A flight misses its rows by less than so many errors, or than this share of its sag."""
_LEAST_KICK = 0.08
"""Of the speed. A smaller change of velocity is no bounce."""
_LONGEST_GAP_S = 0.3
"""For how long the thing may be unseen around a bounce."""
_REACH = 0.6
"""In rows: beyond a flight's own, but short of the next."""
_ROUNDS = 6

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
    if len(times) < _FEWEST_ROWS or not (extent := np.ptp(places, axis=0).max()):
        return None
    level = max(
        roughness(times, places, sizes), 1e-5 * extent / np.median(sizes), errors is not None
    )
    if errors is None and len(times) > 4 * _FEWEST_ROWS:  # It may have been smoothed.
        level = np.clip(roughness(times[::2], places[::2], sizes[::2]), level, 4 * level)
    found = falling(find_arcs(times, places, level * sizes), up)
    if found is None:
        return None
    arcs, gravity = found
    origin, unit = places.mean(0), float(np.linalg.norm(gravity)) / GRAVITY_M_S2
    whiten = np.linalg.inv(np.linalg.cholesky(covariances)) * unit / level
    track = _Track(times, (places - origin) / unit, whiten)
    settled = _settled(track, [np.array(arc.rows) for arc in arcs], gravity / unit)
    if settled is None or not _is_gravity(settled[0], up):
        return None
    fit, spans = settled
    flying = ((spans[:, :1] <= times) & (times <= spans[:, 1:])).any(0)
    steps = np.linalg.norm(np.gradient(places, axis=0), axis=1)
    share = float(np.average(flying, weights=np.maximum(steps - 2 * level * sizes, 1e-3 * steps)))
    flown = FreeFlight(fit, origin, unit, spans, _REACH * track.interval, share, scale_error)
    return flown if share >= _LEAST_SHARE or flown.bounces else None


@dataclass(frozen=True)
class _Track:
    times: Float[np.ndarray, " n"]
    places: Float[np.ndarray, "n 3"]
    whiten: Float[np.ndarray, "n 3 3"]

    @property
    def interval(self) -> float:
        return float(np.median(np.diff(self.times)))

    def misses(self, rows: Rows, places: np.ndarray) -> Float[np.ndarray, "m 3"]:
        return np.einsum("nij,nj->ni", self.whiten[rows], places - self.places[rows])


def _settled(
    track: _Track, parts: list[Rows], gravity: Vector
) -> tuple[Ballistics, np.ndarray] | None:
    """The flights and their spans, once fitting no longer changes which rows they have."""
    for _ in range(_ROUNDS):
        fit = _fit(track, parts, gravity)
        spans = np.array([track.times[rows[[0, -1]]] for rows in parts])
        sound = np.array([_is_flight(track, fit, index, rows) for index, rows in enumerate(parts)])
        joined = np.zeros(len(parts) + 1, bool)
        for index in np.flatnonzero(sound[:-1] & sound[1:]).tolist():
            ends = spans[index, 1], spans[index + 1, 0]
            joined[index + 1], bounce = _junction(fit, index, *ends, track.interval)
            if bounce is not None:
                spans[index, 1] = spans[index + 1, 0] = bounce
        if not (new := _revised(track, fit, parts, spans, sound, joined)):
            return None
        if list(map(len, new)) == list(map(len, parts)):
            break
        parts, gravity = new, fit.values[0, 9:12]
    return fit, spans


def _revised(
    track: _Track,
    fit: Ballistics,
    parts: list[Rows],
    spans: np.ndarray,
    sound: np.ndarray,
    joined: np.ndarray,
) -> list[Rows]:
    """Without what is no flight or is blurred by a bounce, and with the stray rows that fit."""
    bounced = np.r_[False, spans[1:, 0] == spans[:-1, 1], False]
    spare = set(range(len(track.times))).difference(
        *(rows.tolist() for rows in compress(parts, sound))
    )
    new: list[Rows] = []
    for index in np.flatnonzero(sound).tolist():
        rows, sides = parts[index], slice(index, index + 2)
        if len(rows) + 2 * bounced[sides].sum() < _FEWEST_ROWS and not joined[sides].any():
            continue
        low, high = spans[index] + track.interval / 2 * bounced[sides] * (1, -1)
        clear = rows[(low <= track.times[rows]) & (track.times[rows] <= high)]
        beside = np.array(
            [row for row in (rows[[0, -1]] + (-1, 1))[~bounced[sides]] if row in spare], int
        )
        misses = track.misses(
            beside, fit.states(np.full(len(beside), index), track.times[beside])[:, POSITION]
        )
        beside = beside[np.linalg.norm(misses, axis=1) < 2 * _MOST_MISFIT]
        spare -= set(beside.tolist())
        rows = np.union1d(clear if len(clear) > 2 else rows, beside)
        new.append(np.r_[new.pop(), rows] if joined[index] else rows)
    return new


def _fit(track: _Track, parts: list[Rows], gravity: Vector) -> Ballistics:
    rows, which = np.concatenate(parts), np.repeat(np.arange(len(parts)), list(map(len, parts)))
    epochs = np.array([track.times[own].mean() for own in parts])
    since, first = track.times[rows] - epochs[which], np.zeros((len(parts), 9))
    for index, own in enumerate(parts):
        level = track.places[own] - np.outer(since[which == index] ** 2 / 2, gravity)
        first[index, :6] = np.polyfit(since[which == index], level, 1)[::-1].ravel()
    air = Table([[*gravity, 0]], [*[GRAVITY_M_S2] * 3, DRAG_SPREAD])
    flights = Table(first, np.repeat([100, 100, _LIFT_SPREAD], 3))
    level = 1.0

    def misses(own: np.ndarray, shared: np.ndarray) -> np.ndarray:
        return (
            track.misses(rows, fly(own, shared[:, :3], shared[:, 3:], since)[:, POSITION]) / level
        )

    term = Term(misses, [(flights, which), (air, np.zeros_like(which))])
    Problem([term], 10).solve(10)
    level = _level(misses(*term.arguments()), which)
    covariance = Problem([term], 4).solve(10).covariance(flights, air)
    picks = np.c_[
        np.arange(first.size).reshape(-1, 9), np.tile(first.size + np.arange(4), (len(first), 1))
    ]
    values = np.r_[flights.values.ravel(), air.values[0]]
    values, covariance = with_likely_lift(values, covariance, len(parts), _LIFT_SPREAD)
    return Ballistics(epochs, values[picks], covariance[picks[:, :, None], picks[:, None]])


def _level(misses: Float[np.ndarray, "n 3"], which: Rows) -> float:
    """By how much the errors must grow to be honest. Misses that resemble the next tell less."""
    squares = np.square(misses).sum(1)
    usual = squares < 12 * np.median(squares)
    spare = max(3 * usual.sum() - 8 * (which[-1] + 1) - 4, 0)
    variance = (
        (squares[usual].sum() + 3 * squares.mean().clip(max=1)) / (spare + 1) if spare > 3 else 1
    )
    pairs = usual[1:] & usual[:-1] & (np.diff(which) == 0)
    likeness = np.vecdot(misses[1:], misses[:-1])[pairs].sum() / (squares[usual].sum() + 1e-30)
    likeness = np.clip(likeness + 3 * (which[-1] + 1) / len(which), 0, 0.85)  # Fitting hides some.
    return max(float(np.sqrt(variance * (1 + likeness) / (1 - likeness))), 1e-3)


def _is_flight(track: _Track, fit: Ballistics, index: int, rows: Rows) -> bool:
    states = fit.states(np.full(len(rows), index), track.times[rows])
    weight = np.linalg.norm(fit.values[index, 9:12])
    lift = np.linalg.norm(np.cross(fit.values[index, LIFT], states[:, VELOCITY]), axis=1).mean()
    misfit = np.median(np.linalg.norm(track.misses(rows, states[:, POSITION]), axis=1))
    apart = np.median(np.linalg.norm(states[:, POSITION] - track.places[rows], axis=1))
    sag = weight * np.ptp(track.times[rows]) ** 2 / 8
    return lift < _MOST_LIFT * weight and (
        misfit < _MOST_MISFIT or apart < _MOST_MISFIT_OF_SAG * sag
    )


def _junction(
    fit: Ballistics, index: int, end: float, start: float, interval: float
) -> tuple[bool, float | None]:
    """Whether a flight and the next are one; and if not, when they meet in a bounce."""
    pair, time = index + np.arange(2), (end + start) / 2
    before, after = fit.states(pair, np.full(2, time))
    gap, kick = np.split(after - before, 2)
    variances = np.diagonal(fit.spreads(pair, np.full(2, time)).sum(0))
    off, unsure = np.sqrt(variances.reshape(2, 3).sum(1))
    speed, jump = np.linalg.norm(before[VELOCITY]), np.linalg.norm(kick)
    if start - end > max(_LONGEST_GAP_S, 2.5 * interval):
        return False, None
    if jump < max(_LEAST_KICK * speed, min(3 * unsure, 0.4 * speed)):
        return bool(np.linalg.norm(gap) < 4 * off + CONTACT_S * speed), None
    wait = -gap @ kick / jump**2
    meet = np.linalg.norm(gap + wait * kick) < 4 * off + CONTACT_S * jump
    within = (
        max(end - interval, fit.epochs[index])
        < time + wait
        < min(start + interval, fit.epochs[index + 1])
    )
    return False, time + wait if meet and within else None


def _is_gravity(fit: Ballistics, up: Vector | None) -> bool:
    gravity, doubt = fit.values[0, 9:12], np.sqrt(np.diagonal(fit.covariances[0])[9:])
    pushed = fit.values[0, 12] < -3 * doubt[3] - 0.01
    certain = doubt[:3].max() < _MOST_DOUBT * np.linalg.norm(gravity)
    return bool(certain and points_down(gravity, up) and not pushed)
