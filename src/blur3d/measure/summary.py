"""Motion in words."""

from collections.abc import Iterator
from decimal import Decimal

import numpy as np

from blur3d.measure.flight.free_flight import FreeFlight
from blur3d.measure.track import Track, Units

_MOST_RUNS = 12
_MOST_TILT_DEG = 5
"""A fall that leans more in the picture shows a tilted camera, or a flight out of the plane."""


def describe_track(track: Track, units: Units, doubt: str) -> Iterator[str]:
    """Its distance and speeds, and the frames that are left out because of `doubt`."""
    title = f"{track.name}, frames {track.frames[0]} to {track.frames[-1]}"
    if not track.trusted.any():
        yield f"{title}: not measured, since {doubt}."
        return
    yield (
        f"{title}: travels {figure(track.distance)} {units.length}, at "
        f"{figure(track.speeds[track.trusted].mean())} {units.speed} on average and at most "
        f"{top_speed(track, units)}."
    )
    if not track.trusted.all():
        yield f"  Left out, where {doubt}: frames {runs(track.frames, ~track.trusted)}."


def describe_flights(
    found: FreeFlight, units: Units, scale_error: float = 0.0, *, in_picture: bool = False
) -> Iterator[str]:
    """Angles and apexes are against the fall, so `in_picture` they need it to point down."""
    tilt = abs(np.degrees(np.arctan2(*found.gravity[:2]))) if in_picture else 0

    def speed(value: float, error: float) -> str:
        return f"{with_error(value, float(np.hypot(error, scale_error * value)))} {units.speed}"

    def when(time: float) -> str:
        return f"{time:.3f} s" if units.time == "second" else f"frame {time:.2f}"

    bounces = {bounce.time_s: bounce for bounce in found.bounces}
    for flight in found.flights:
        launch = speed(flight.launch_speed, flight.launch_speed_error)
        if tilt < _MOST_TILT_DEG:
            angle = flight.launch_angle_deg
            launch += f", {abs(angle):.1f}° {'up' if angle > 0 else 'down'}"
            if flight.apex is not None and flight.apex_s is not None and flight.rise is not None:
                launch += f"; apex {figure(flight.rise)} {units.length} higher, at "
                launch += when(flight.apex_s) + f" and {vector(flight.apex)}" * (not in_picture)
        yield f"  Flight from {when(flight.start_s)}: launched at {launch}."
        if bounce := bounces.get(flight.end_s):
            before = speed(bounce.speed_before, bounce.speed_before_error)
            after = speed(bounce.speed_after, bounce.speed_after_error)
            yield f"  Bounce at {when(bounce.time_s)}: {before} before, {after} after."
    if tilt >= _MOST_TILT_DEG:
        yield (
            f"  It falls {tilt:.0f}° off the picture's vertical, so its angle and apex are not "
            "known. Level the camera, and film from the side."
        )


def top_speed(track: Track, units: Units) -> str:
    speed = with_error(track.speeds[track.peak], track.speed_errors[track.peak])
    return f"{speed} {units.speed} in frame {track.frames[track.peak]}"


def with_error(value: float, error: float) -> str:
    """The error ends at the value's last digit, or has one digit if it is smaller."""
    lead = np.diff(np.floor(np.log10(np.maximum([error, value], 1e-30))))[0]
    return f"{figure(value)} ± {figure(error, int(np.clip(3 - lead, 1, 3)))}"


def figure(value: float, digits: int = 3) -> str:
    """With no exponent.

    >>> figure(12345.6), figure(0.012345), figure(2.0), figure(0.298, 2)
    ('12300', '0.0123', '2.00', '0.30')
    """
    return format(Decimal(f"{value:.{digits - 1}e}"), "f")


def vector(values: np.ndarray) -> str:
    return f"({', '.join(figure(value, 4) for value in values)})"


def runs(frames: np.ndarray, chosen: np.ndarray) -> str:
    """
    >>> runs(np.arange(4, 9), np.array([True, True, True, False, True]))
    '4 to 6, 8'
    """
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
    words = [f"{frames[a]}" + f" to {frames[b - 1]}" * int(b - a > 1) for a, b in edges]
    return ", ".join(words[:_MOST_RUNS]) + " and more" * (len(words) > _MOST_RUNS)
