"""Adjusting the rig to things in free flight, which gives the metre and the way up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from blur3d.deblur.rig.adjust import Estimate
from blur3d.deblur.rig.bundle import TURN, Points, Rows, Sightings, project
from blur3d.deblur.rig.things import Thing, instants_of
from blur3d.deblur.rig.uncertainty import Candidate, Uncertainty, descended, search
from blur3d.geometry.least_squares import Problem, Table, Term
from blur3d.measure.flight.arcs import Vector, falling, find_arcs
from blur3d.measure.flight.ballistics import (
    DRAG_SPREAD,
    GRAVITY_M_S2,
    POSITION,
    VELOCITY,
    fly,
    with_likely_lift,
)
from blur3d.measure.flight.fit import find_flights

_LEAST_SHARE = 0.7
"""Of its way that a thing must fly to give the metre, unless it bounces."""
_FEWEST_ROWS = 5
_LIFT_SPREAD = 0.04
_LOOSE = 1000
"""In metres and seconds: the spread of what has no prior."""
_TOLERANCE = 2.5
_SAME_GRAVITY = 0.3
_MOST_FLIGHTS = 60
_MOMENT_S = 1e-4
_CLEAR_OF_BOUNCE = 0.55
"""In frames. Nearer to a bounce, a streak may be bent."""


@dataclass(frozen=True)
class Gravity:
    vector: Vector
    """In the rig's own lengths."""
    flights: int
    balls: tuple[Thing, ...]
    """The best seen first."""
    drag: float
    """Of that ball."""
    drag_error: float
    floor: Vector | None
    """Where a ball's centre was in its lowest bounce from below, if any."""


def level_up(rows: Rows) -> Vector:
    """Up, as far as cameras are set with level horizons and look roughly ahead."""
    right, down, _ = Rotation.from_rotvec(rows[:, TURN]).as_matrix().transpose(2, 0, 1)
    up = np.linalg.solve(right.T @ right + 0.05 * len(rows) * np.eye(3), -down.mean(0))
    return up / np.linalg.norm(up)


def adjust_to_flights(
    estimate: Estimate, balls: Sequence[Thing], most: float
) -> tuple[Gravity, Uncertainty] | None:
    """Adjusts the cameras to the plates and to the balls' flights, if any are shown.

    Wrong focal lengths warp space, and two cameras cannot tell theirs from points alone. So arcs
    that merely may be flights come first, and straighten it for the strict test.
    """
    trial = replace(estimate)
    for find in _likely, _shown, _shown:
        up = level_up(trial.rows[trial.placed])
        flown = _of_one_gravity([f for ball in balls if (f := find(ball, trial.rows, most, up))])
        if not flown:
            return None
        adjustment = _Adjustment(trial, flown, most)
    found = adjustment.concluded()
    estimate.rows, estimate.covariance = trial.rows, trial.covariance
    return found


@dataclass(frozen=True)
class _Flown:
    ball: Thing
    seen: Sightings
    """Each frame's own streak. Its point is a flight, and its instant that flight's epoch."""
    rows: Float[np.ndarray, "flights 9"]
    gravity: Vector
    drag: float
    landings: Sequence[Vector] = ()
    """Where it bounces up from a fall."""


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
    falls = [found.at(time + _MOMENT_S * np.array([-1, 1])).velocities @ up for time in bounces]
    landings = [b.position for b, (v, w) in zip(found.bounces, falls, strict=True) if v < 0 < w]
    return _Flown(ball, seen, rows, found.gravity, found.drag, landings)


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


class _Adjustment:
    """The cameras and the flights, fitted to one set of streaks and plates' matches."""

    def __init__(self, estimate: Estimate, flown: list[_Flown], most: float) -> None:
        self._estimate, self._flown, self._level = estimate, flown, 1.0
        self._seen = Sightings.join([one.seen for one in flown])
        self._still = estimate.sound(estimate.still, most)
        self._moving = estimate.moving([one.ball for one in flown], most)
        self._flights = np.vstack([one.rows[: one.seen.count] for one in flown])
        self._gravity, self._drags = flown[0].gravity, np.array([[one.drag] for one in flown])
        self._first_points = self._points = self._moving.triangulated(estimate.rows)
        terms = self._terms(estimate.rows, estimate.free)
        Problem(terms, 5).solve(20)
        self._level = _level(terms[0].misses(*terms[0].arguments()), self._seen)
        self._keep(terms)

    def concluded(self) -> tuple[Gravity, Uncertainty]:
        """Tries other focal lengths, and gives the estimate the best cameras and their errors."""
        estimate = self._estimate
        best, rivals = search(estimate, self._moving, self._candidate)
        cameras, flights, gravity, drags = self._keep(self._terms(best.rows, estimate.free))
        tables = flights, gravity, cameras, drags
        values = np.concatenate([table.values.ravel() for table in tables])
        values, covariance = with_likely_lift(
            values, self._problem.covariance(*tables), len(self._flights), _LIFT_SPREAD
        )
        own = slice(self._flights.size, -self._drags.size)
        down, rows = values[own][:3], values[own][3:].reshape(estimate.rows.shape)
        rivals = [
            Candidate(r.rows + rows - best.rows, r.gravity + down - best.gravity, r.misfit)
            for r in rivals
        ]
        estimate.rows, estimate.covariance = rows, covariance[own, own][3:, 3:]
        landings = (self._moved(place, rows) for one in self._flown for place in one.landings)
        found = Gravity(
            down,
            len(self._flights),
            tuple(one.ball for one in self._flown),
            float(values[own.stop]),
            float(np.sqrt(covariance[own.stop, own.stop])),
            max(landings, key=lambda place: place @ down, default=None),
        )
        return found, Uncertainty(
            Candidate(rows, down, best.misfit), covariance[own, own], rivals, self._moving
        )

    def _candidate(self, rows: Rows, free: np.ndarray) -> Candidate:
        misfit = descended(terms := self._terms(rows, free), _TOLERANCE)
        cameras, _, gravity, _ = (table.values for table, _ in terms[0].uses)
        return Candidate(cameras, gravity[0], misfit)

    def _keep(self, terms: list[Term]) -> list[Table]:
        self._problem = Problem(terms, _TOLERANCE).solve(20)
        cameras, flights, gravity, drags = tables = [table for table, _ in terms[0].uses]
        self._flights, self._gravity, self._drags = flights.values, gravity.values[0], drags.values
        self._estimate.rows = cameras.values
        self._estimate.covariance = self._problem.covariance(cameras)
        self._points = self._moving.triangulated(cameras.values)
        return tables

    def _terms(self, rows: Rows, free: np.ndarray) -> list[Term]:
        """From these cameras, with the flights carried over into the space that they see."""
        seen, warp, first = self._seen, self._warp(self._points, rows), self._flights.copy()
        first[:, POSITION] = first[:, POSITION] @ warp[:3] + warp[3]
        first[:, VELOCITY] = first[:, VELOCITY] @ warp[:3]
        metre = np.linalg.norm(down := self._gravity @ warp[:3]) / GRAVITY_M_S2
        spreads = np.repeat([_LOOSE * metre, _LOOSE * metre, _LIFT_SPREAD], 3)
        flights = Table(first, spreads, first * np.repeat([1, 1, 0], 3))
        gravity = Table([down], _LOOSE * metre)
        drags = Table(self._drags, DRAG_SPREAD / metre, 0)
        cameras = replace(self._estimate, rows=rows, free=free).table()

        def misses(own: Rows, flight: np.ndarray, down: np.ndarray, drag: np.ndarray) -> np.ndarray:
            places = fly(flight, down, drag, seen.exposed(own) - seen.instant)[:, POSITION]
            return seen.whitened(project(own, places) - seen.at) / self._level

        counts = [one.seen.count for one in self._flown]
        owner = np.repeat(np.arange(len(counts)), counts)[seen.point]
        uses = (cameras, seen.camera), (flights, seen.point), (gravity, 0 * owner), (drags, owner)
        return [Term(misses, uses), self._estimate.term(cameras, self._still)]

    def _warp(self, points: Points, rows: Rows) -> Float[np.ndarray, "4 3"]:
        """The affine map that takes the balls' points to where these cameras put them."""
        moves = self._moving.triangulated(rows) - points
        return np.eye(4, 3) + np.linalg.lstsq(np.c_[points, np.ones(len(points))], moves, 1e-3)[0]

    def _moved(self, place: Vector, rows: Rows) -> Vector:
        return np.r_[place, 1] @ self._warp(self._first_points, rows)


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
