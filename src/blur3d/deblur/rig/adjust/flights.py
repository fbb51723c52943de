"""Free flight as evidence: each streak must lie on a flight. It gives gravity, and so the metre."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int

from blur3d.deblur.rig.adjust.association import MultiViewTrack, inliers_of
from blur3d.deblur.rig.adjust.bundle import Bundle, adjust
from blur3d.deblur.rig.adjust.uncertainty import Posterior, RigState, restart
from blur3d.deblur.rig.cameras import Parameters, Points, level_up
from blur3d.deblur.rig.observations import Observations
from blur3d.geometry.least_squares import ResidualBlock, Unknowns, variance_factor
from blur3d.measure.flight.arcs import Vector, falling, find_arcs
from blur3d.measure.flight.ballistics import (
    DRAG_SIGMA,
    GRAVITY_M_S2,
    POSITION,
    VELOCITY,
    fly,
    marginalise_lift,
)
from blur3d.measure.flight.fit import CONFIG as FLIGHT_CONFIG
from blur3d.measure.flight.fit import find_flights


@dataclass(frozen=True)
class GravityConfig:
    least_share: float = 0.7
    """The share of its path that a thing must fly to give the metre, unless it bounces."""
    lift_sigma: float = 0.04
    """Per second, while cameras are adjusted. A looser lift would bend to fit a warped space."""
    same_gravity: float = 0.3
    """A second thing that falls within this share of the first is a ball, and no shadow."""
    most_flights: int = 60
    """Bounds the time. More make nothing surer, since drag and lift are only a model."""


CONFIG = GravityConfig()


@dataclass(frozen=True)
class Thrown:
    """What the flights tell of the balls, in the rig's own lengths."""

    flights: int
    balls: tuple[MultiViewTrack, ...]
    """The one with most streaks comes first."""
    drag: float
    """Of the first ball."""
    drag_error: float
    floor: Vector | None
    """Where a ball's centre was in its lowest bounce from below, if any."""


def adjust_to_flights(
    bundle: Bundle, balls: Sequence[MultiViewTrack], still: Observations
) -> tuple[Posterior, Thrown] | None:
    """Adjusts the cameras to the plates' matches and to the balls' flights, if any are shown.

    Wrong focal lengths warp space, and two cameras cannot tell theirs from points alone. So arcs
    that merely may be flights come first, and straighten it for the strict test.
    """
    for find in _arcs, _flights, _flights:
        flown = _of_one_gravity([own for ball in balls if (own := find(ball, bundle.cameras))])
        if not flown:
            return None
        flights, matches = FlightEvidence.of(flown, bundle), bundle.inliers(still)
        adjusted = adjust(bundle, [flights, matches], (2, 20))
        bundle, seen = adjusted.bundle, flights.streaks
        series = seen.point * len(bundle.cameras) + seen.camera
        residuals = adjusted.problem.blocks[0].residuals()
    level = np.sqrt(variance_factor(residuals, series, 8 * seen.count + 12))
    flights = replace(flights, streaks=replace(seen, whiten=seen.whiten / level))
    best, rivals = restart(bundle, [flights, matches], flights.moving)

    unknowns = [best.problem.named[name] for name in ("flights", "gravity", "cameras", "drags")]
    values = np.concatenate([own.values.ravel() for own in unknowns])
    covariance = best.problem.covariance(*unknowns)
    values, covariance = marginalise_lift(values, covariance, seen.count, CONFIG.lift_sigma)
    rig = slice(flights.rows.size, -len(flown))
    state = RigState(values[rig][3:].reshape(bundle.cameras.shape), values[rig][:3])
    posterior = Posterior.of(best, flights.moving, rivals)
    warp = flights.warp(state.cameras)
    landings = (place @ warp[:3] + warp[3] for own in flown for place in own.landings)
    floor = max(landings, key=lambda place: place @ state.gravity, default=None)
    drag = values[rig.stop], np.sqrt(covariance[rig.stop, rig.stop])
    thrown = Thrown(seen.count, tuple(own.ball for own in flown), *drag, floor)
    return replace(posterior, best=state, covariance=covariance[rig, rig]), thrown


@dataclass(frozen=True)
class _BallFlights:
    ball: MultiViewTrack
    streaks: Observations
    rows: Float[np.ndarray, "flights 9"]
    gravity: Vector
    drag: float = 0.0
    landings: Sequence[Vector] = ()
    """Where it bounces up from a fall."""


@dataclass(frozen=True)
class FlightEvidence:
    """The residual is project(fly(flight, gravity, drag, exposure − epoch)) − streak."""

    streaks: Observations
    """One for each frame. `point` numbers its flight, and `instant` is that flight's epoch."""
    rows: Float[np.ndarray, "flights 9"]
    owners: Int[np.ndarray, " flights"]
    gravity: Vector
    drags: Float[np.ndarray, "balls 1"]
    moving: Observations
    points: Points
    """`moving`, triangulated by the cameras with which the flights were found."""

    @classmethod
    def of(cls, flown: Sequence[_BallFlights], bundle: Bundle) -> "FlightEvidence":
        moving = inliers_of([own.ball for own in flown], bundle)
        return cls(
            Observations.join([own.streaks for own in flown]),
            np.vstack([own.rows[: own.streaks.count] for own in flown]),
            np.repeat(np.arange(len(flown)), [own.streaks.count for own in flown]),
            flown[0].gravity,
            np.array([[own.drag] for own in flown]),
            moving,
            moving.triangulate(bundle.cameras),
        )

    def warp(self, cameras: Parameters) -> Float[np.ndarray, "4 3"]:
        """Fits the affine map from the flights' space to the one that these cameras see."""
        design = np.c_[self.points, np.ones(len(self.points))]
        moves = self.moving.triangulate(cameras) - self.points
        return np.eye(4, 3) + np.linalg.lstsq(design, moves, 1e-3)[0]

    def blocks(self, cameras: Unknowns) -> list[ResidualBlock]:
        seen, warp, rows = self.streaks, self.warp(cameras.values), self.rows.copy()
        rows[:, POSITION] = rows[:, POSITION] @ warp[:3] + warp[3]
        rows[:, VELOCITY] = rows[:, VELOCITY] @ warp[:3]
        metre = np.linalg.norm(down := self.gravity @ warp[:3]) / GRAVITY_M_S2
        sigma = np.repeat([1000 * metre, 1000 * metre, CONFIG.lift_sigma], 3)
        flights = Unknowns(rows, sigma, rows * np.repeat([1, 1, 0], 3), "flights")
        gravity = Unknowns([down], 1000 * metre, name="gravity")
        drags = Unknowns(self.drags, DRAG_SIGMA / metre, 0, "drags")

        def residuals(own: Parameters, flight: np.ndarray, g: Points, k: np.ndarray) -> np.ndarray:
            return seen.residuals(own, fly(flight, g, k, seen.lag(own))[:, POSITION])

        owner = self.owners[seen.point]
        uses = (cameras, seen.camera), (flights, seen.point), (gravity, 0 * owner), (drags, owner)
        return [ResidualBlock(residuals, uses)]


def _arcs(ball: MultiViewTrack, cameras: Parameters) -> _BallFlights | None:
    """Takes every parabola that may be a flight."""
    times, places, covariances = ball.path(cameras)
    if len(times) <= FLIGHT_CONFIG.fewest_rows:
        return None
    errors = np.sqrt(np.trace(covariances, axis1=1, axis2=2) / 3)
    found = falling(find_arcs(times, places, errors), level_up(cameras))
    if not found or not (arcs := [a for a in found[0] if len(a.rows) > FLIGHT_CONFIG.fewest_rows]):
        return None
    spans = np.array([times[[arc.rows[0], arc.rows[-1]]] for arc in arcs])
    rows = np.array([[*arc.position, *arc.velocity, 0, 0, 0] for arc in arcs])
    streaks = _streaks(ball, cameras, spans, spans.mean(1), spans.ravel())
    return _BallFlights(ball, streaks, rows, found[1])


def _flights(ball: MultiViewTrack, cameras: Parameters) -> _BallFlights | None:
    """Takes the flights that `find_flights` accepts."""
    found = find_flights(*ball.path(cameras), up=(up := level_up(cameras)))
    if found is None or (found.share < CONFIG.least_share and not found.bounces):
        return None
    rows = found.ballistics.values[:, :9] * np.repeat([found.unit, found.unit, 1], 3)
    rows[:, POSITION] += found.origin
    bounces = np.array([bounce.time_s for bounce in found.bounces])
    streaks = _streaks(ball, cameras, found.spans, found.ballistics.epochs, bounces)
    climbs = (found.at(time + np.array([-1e-4, 1e-4])).velocities @ up for time in bounces)
    landings = [b.position for b, (v, w) in zip(found.bounces, climbs, strict=True) if v < 0 < w]
    return _BallFlights(ball, streaks, rows, found.gravity, found.drag, landings)


def _streaks(
    ball: MultiViewTrack,
    cameras: Parameters,
    spans: np.ndarray,
    epochs: np.ndarray,
    bounces: np.ndarray,
) -> Observations:
    """Assigns streaks to flights. One within half a frame of a bounce may be bent, and is not."""
    parts = []
    for track in ball.tracks:
        instants = track.instants(cameras)[:, None]
        clear = np.abs(instants - bounces).min(1, initial=np.inf) > 0.55 * track.stream.interval
        within = (spans[:, 0] - 1e-3 <= instants) & (instants <= spans[:, 1] + 1e-3)
        frames, flights = np.nonzero(within & clear[:, None])
        parts.append(track.sample(track.times[frames], flights, epochs[flights]))
    seen = Observations.join(parts, apart=False)
    return replace(seen, velocity=0 * seen.velocity)  # The flight itself carries the motion.


def _of_one_gravity(flown: list[_BallFlights]) -> list[_BallFlights]:
    """Keeps the ball with most streaks, and those that fall as it does."""
    flown = sorted((own for own in flown if len(own.streaks)), key=lambda own: -len(own.streaks))
    kept: list[_BallFlights] = []
    for own in flown:
        apart = np.linalg.norm(own.gravity - flown[0].gravity) / np.linalg.norm(flown[0].gravity)
        if apart < CONFIG.same_gravity and sum(len(k.rows) for k in kept) < CONFIG.most_flights:
            kept.append(own)
    return kept
