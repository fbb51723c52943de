"""Adjusting the rig to things in free flight, which gives the metre and the way up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from blur3d.deblur.rig.adjust import Estimate
from blur3d.deblur.rig.arcs import Vector, falling, find_arcs
from blur3d.deblur.rig.ballistics import (
    DRAG_SPREAD,
    GRAVITY_M_S2,
    POSITION,
    VELOCITY,
    fly,
    with_likely_lift,
)
from blur3d.deblur.rig.bundle import TURN, Rows, Sightings, project
from blur3d.deblur.rig.flights import find_flights
from blur3d.deblur.rig.solver import Problem, Table, Term
from blur3d.deblur.rig.things import Thing, instants_of

_LEAST_SHARE = 0.7
"""Of its way that a thing must fly to give the metre, unless it bounces."""
_FEWEST_ROWS = 5
_LIFT_SPREAD = 0.04
_SAME_GRAVITY = 0.3
_MOST_FLIGHTS = 60
_CLEAR_OF_BOUNCE = 0.55
"""In frames. Nearer to a bounce, a streak may be bent."""


@dataclass(frozen=True)
class Gravity:
    vector: Vector
    """In the rig's own lengths."""
    scale_error: float
    """Of a speed in metres a second, as a share."""
    flights: int
    balls: tuple[Thing, ...]


def level_up(rows: Rows) -> Vector:
    """Up, as far as cameras are set with level horizons and look roughly ahead."""
    right, down, _ = Rotation.from_rotvec(rows[:, TURN]).as_matrix().transpose(2, 0, 1)
    up = np.linalg.solve(right.T @ right + 0.05 * len(rows) * np.eye(3), -down.mean(0))
    return up / np.linalg.norm(up)


def adjust_to_flights(estimate: Estimate, balls: Sequence[Thing], most: float) -> Gravity | None:
    """Adjusts the cameras to the plates and to the balls' flights, if any are shown.

    Wrong focal lengths warp space, and two cameras cannot tell theirs from points alone. So arcs
    that merely may be flights come first, and straighten it for the strict test.
    """
    trial, gravity = replace(estimate), None
    for find in _likely, _shown, _shown:
        up = level_up(trial.rows[trial.placed])
        flown = _of_one_gravity([f for ball in balls if (f := find(ball, trial.rows, most, up))])
        if not flown:
            return None
        gravity = _adjust(trial, flown, most)
    estimate.rows, estimate.covariance = trial.rows, trial.covariance
    return gravity


@dataclass(frozen=True)
class _Flown:
    ball: Thing
    seen: Sightings
    """Each frame's own streak. Its point is a flight, and its instant that flight's epoch."""
    rows: Float[np.ndarray, "flights 9"]
    gravity: Vector
    drag: float


def _likely(ball: Thing, cameras: Rows, most: float, up: Vector) -> _Flown | None:
    times, places, covariances = ball.path(cameras, most)
    errors = np.sqrt(np.trace(covariances, axis1=1, axis2=2) / 3)
    found = falling(find_arcs(times, places, errors), up) if len(times) > _FEWEST_ROWS else None
    arcs = [arc for arc in found[0] if len(arc.rows) > _FEWEST_ROWS] if found else []
    if not (found and arcs):
        return None
    spans = np.array([times[[arc.rows[0], arc.rows[-1]]] for arc in arcs])
    rows = np.array([[*arc.position, *arc.velocity, 0, 0, 0] for arc in arcs])
    return _Flown(
        ball, _sighted(ball, cameras, spans, spans.mean(1), spans.ravel()), rows, found[1], 0
    )


def _shown(ball: Thing, cameras: Rows, most: float, up: Vector) -> _Flown | None:
    found = find_flights(*ball.path(cameras, most), up=up)
    if found is None or (found.share < _LEAST_SHARE and not found.bounces):
        return None
    rows = found.ballistics.values[:, :9] * np.repeat([found.unit, found.unit, 1], 3)
    rows[:, POSITION] += found.origin
    bounces = np.array([bounce.time_s for bounce in found.bounces])
    seen = _sighted(ball, cameras, found.spans, found.ballistics.epochs, bounces)
    return _Flown(ball, seen, rows, found.gravity, found.drag)


def _sighted(
    ball: Thing, cameras: Rows, spans: np.ndarray, epochs: np.ndarray, bounces: np.ndarray
) -> Sightings:
    parts = []
    for track in ball.tracks:
        instants = instants_of(track, cameras)[:, None]
        clear = (
            np.abs(instants - bounces).min(1, initial=np.inf)
            > _CLEAR_OF_BOUNCE * track.reel.interval
        )
        within = (spans[:, 0] - 1e-3 <= instants) & (instants <= spans[:, 1] + 1e-3)
        frames, which = np.nonzero(within & clear[:, None])
        parts.append(track.sightings(track.times[frames], which, epochs[which]))
    return Sightings.join(parts, apart=False)


def _of_one_gravity(flown: list[_Flown]) -> list[_Flown]:
    """The best seen, and then those that share its gravity."""
    flown, kept = (
        sorted((f for f in flown if len(f.seen)), key=lambda f: -len(f.seen)),
        list[_Flown](),
    )
    for one in flown:
        apart = np.linalg.norm(one.gravity - flown[0].gravity) / np.linalg.norm(flown[0].gravity)
        if apart < _SAME_GRAVITY and sum(len(other.rows) for other in kept) < _MOST_FLIGHTS:
            kept.append(one)
    return kept


def _adjust(estimate: Estimate, flown: list[_Flown], most: float) -> Gravity:
    seen = Sightings.join([one.seen for one in flown])
    owner = np.repeat(np.arange(len(flown)), [one.seen.count for one in flown])[seen.point]
    first = np.vstack([one.rows[: one.seen.count] for one in flown])
    metre = np.linalg.norm(flown[0].gravity) / GRAVITY_M_S2
    flights = Table(first, np.repeat([30, 100, _LIFT_SPREAD], 3), first * np.repeat([1, 1, 0], 3))
    gravity = Table([flown[0].gravity], GRAVITY_M_S2 * metre)
    drags = Table([[one.drag] for one in flown], DRAG_SPREAD / metre, 0)
    cameras, level = estimate.table(), 1.0

    def misses(own: Rows, flight: np.ndarray, down: np.ndarray, drag: np.ndarray) -> np.ndarray:
        places = fly(flight, down, drag, seen.exposed(own) - seen.instant)[:, POSITION]
        return seen.whitened(project(own, places) - seen.at) / level

    uses = (cameras, seen.camera), (flights, seen.point), (gravity, 0 * owner), (drags, owner)
    terms = [Term(misses, uses), estimate.term(cameras, estimate.sound(estimate.still, most))]
    Problem(terms, 5).solve(20)
    level = _level(misses(*terms[0].arguments()), seen)
    tables = flights, gravity, cameras
    covariance = Problem(terms, 2.5).solve(20).covariance(*tables)
    values = np.concatenate([table.values.ravel() for table in tables])
    values, covariance = with_likely_lift(values, covariance, len(first), _LIFT_SPREAD)
    size = estimate.rows.size
    estimate.rows, estimate.covariance = (
        values[-size:].reshape(estimate.rows.shape),
        covariance[-size:, -size:],
    )
    error = _scale_error(values, covariance, np.bincount(seen.point))
    return Gravity(values[first.size :][:3], error, len(first), tuple(one.ball for one in flown))


def _level(misses: np.ndarray, seen: Sightings) -> float:
    """By how much the streaks' errors must grow. Misses that resemble the next tell less."""
    squares = np.square(misses).sum(1)
    usual = squares < 12 * np.median(squares)
    pairs = usual[1:] & usual[:-1] & (np.diff(seen.point) == 0) & (np.diff(seen.camera) == 0)
    likeness = np.clip(
        np.vecdot(misses[1:], misses[:-1])[pairs].sum() / squares[usual].sum(), 0, 0.85
    )
    variance = squares[usual].sum() / max(2 * usual.sum() - 8 * seen.count - 12, 1)
    return float(np.sqrt(variance * (1 + likeness) / (1 - likeness)))


def _scale_error(values: np.ndarray, covariance: np.ndarray, counts: np.ndarray) -> float:
    """That of a usual flight's speed over gravity."""
    size = 9 * len(counts)
    velocities, gravity = values[:size].reshape(-1, 9)[:, VELOCITY], values[size : size + 3]
    slopes = np.zeros((len(counts), len(values)))
    for index, velocity in enumerate(velocities):
        slopes[index, 9 * index + 3 : 9 * index + 6] = velocity / (velocity @ velocity)
    slopes[:, size : size + 3] = -gravity / (gravity @ gravity)
    errors = np.sqrt(np.vecdot(slopes @ covariance, slopes))
    return float(np.quantile(errors, 0.5, weights=counts, method="inverted_cdf"))
