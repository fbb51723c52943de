"""From sightings to tracks: speeds against the background, in the user's units, with errors."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from blur3d.measure.flight.fit import find_flights
from blur3d.measure.flight.free_flight import FreeFlight
from blur3d.measure.track import Track, corner_errors, near_bounce, sag
from blur3d.measure.video.footage import RegisteredVideo
from blur3d.measure.video.path import Sighting, fit_path
from blur3d.measure.video.scale import Scale, growth
from blur3d.measure.video.subjects import Subject
from blur3d.measure.video.things import Thing

_DRIFT = 2.0
"""A slow change of look shifts a run of frames alike, so it shows as no scatter about the path.
Each frame's step is therefore given so many times its position's error as well."""
_SLOWEST_READOUT_S = 1 / 30
_LEAST_SAG = 0.5
"""In the thing's radii. A path that sags less is no flight."""
_MOST_GROWTH, _MOST_DOUBT = 0.2, 0.1
"""A thing whose radius changes by a larger share leaves the plane, and shows no true flight. Nor
does one whose launch is less sure."""


def track_of(
    footage: RegisteredVideo, subject: Subject, scale: Scale, readout: float | None
) -> Track | None:
    """None if it was seen in one frame only."""
    if not (runs := {start: run for start, run in subject.runs.items() if len(run) > 1}):
        return None
    indices, rows = _merged(footage, runs)
    positions, velocities, errors = rows[:, :2], rows[:, 2:4], rows[:, 4]
    sizes, doubts = scale.along(footage, subject.thing, indices)
    # A rolling shutter sees what moves down the sensor later and later, and so too fast.
    downwards = np.array(footage.info.display.downwards) / footage.size
    if readout is None:
        unknown = min(footage.interval_s, _SLOWEST_READOUT_S) / 2
        doubts = np.hypot(doubts, unknown * velocities @ downwards)
    delays = (readout or 0) * downwards
    factors = sizes / (1 + velocities @ delays).clip(0.2)
    velocities = velocities * factors[:, None]
    beside = np.pad(velocities, [(1, 1), (0, 0)], "edge")
    corners = corner_errors(
        *(np.where(np.isnan(side), velocities, side) for side in (beside[:-2], beside[2:]))
    )
    errors = np.linalg.norm([errors * factors, doubts * np.hypot(*velocities.T), corners], axis=0)
    frames = footage.numbers[indices]
    times, flight = footage.seconds[frames], _flight(footage, subject.thing, scale, delays)
    return Track(
        subject.name,
        frames,
        times,
        footage.to_video(positions),
        velocities,
        errors,
        trusted=np.isfinite(errors),
        bouncing=(corners > 0) | near_bounce(flight, times, footage.interval_s / 2),
        flight=flight and replace(flight, scale_error=float(np.nanmax(doubts))),
    )


def _merged(
    footage: RegisteredVideo, runs: dict[int, list[Sighting]]
) -> tuple[np.ndarray, Float[np.ndarray, "row 5"]]:
    """All frames from the first sighting to the last, each by the run that starts nearest."""
    seen = [each.index for run in runs.values() for each in run]
    indices = np.arange(min(seen), max(seen) + 1)
    rows, gaps = np.full((len(indices), 5), np.nan), np.full(len(indices), np.inf)
    for start, run in runs.items():
        own = np.array([each.index for each in run])
        nearer = np.abs(own - start) < gaps[own - indices[0]]
        rows[own[nearer] - indices[0]] = _rows(footage, run)[nearer]
        gaps[own[nearer] - indices[0]] = np.abs(own - start)[nearer]
    return indices, rows


def _rows(footage: RegisteredVideo, sightings: list[Sighting]) -> Float[np.ndarray, "row 5"]:
    """For each sighting: the position, the velocity a second, and the error of the speed."""
    path = fit_path(footage, sightings)
    rows = [each.index - path.indices.start for each in sightings]
    velocities, spreads = path.velocities[rows], path.covariances[rows, 2:4, 2:4]
    spreads = spreads + _DRIFT**2 * np.array([each.covariance[:2, :2] for each in sightings])
    # Near rest, the speed errs as much as the velocity does in any direction.
    ahead = velocities[:, :, None] * velocities[:, None] + spreads
    errors = np.sqrt(np.einsum("nij,nji->n", ahead, spreads) / np.trace(ahead, axis1=1, axis2=2))
    return np.c_[path.positions[rows], np.c_[velocities, errors] / footage.interval_s]


def _flight(
    footage: RegisteredVideo, thing: Thing | None, scale: Scale, delays: np.ndarray
) -> FreeFlight | None:
    """In the picture's plane, as the shot's first frame has it. `delays` are seconds a pixel."""
    if not thing:
        return None
    seen = thing.sightings
    indices, pixels = np.array([s.index for s in seen]), np.array([s.position for s in seen])
    if np.ptp(growth(thing, indices)[0]) > _MOST_GROWTH:
        return None
    first = footage.shot(indices[0]).start
    places = np.array([footage.carried(each.position, each.index, first) for each in seen])
    times = footage.times[indices] * footage.interval_s + (pixels - footage.size / 2) @ delays
    errors = np.sqrt([np.trace(each.covariance[:2, :2]) / 2 for each in seen])
    # Depth is not seen. It gets the noise of the other axes, or the path would seem surer.
    places = np.c_[places, np.resize([1, -1], len(seen)) * errors]
    found = find_flights(times, scale.size * places, scale.size * errors, up=np.array([0, -1, 0]))
    if not found or any(f.launch_speed_error > _MOST_DOUBT * f.launch_speed for f in found.flights):
        return None
    return found if sag(found) > _LEAST_SAG * scale.size * thing.radius(indices[0]) else None
