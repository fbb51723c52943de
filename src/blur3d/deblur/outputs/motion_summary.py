"""Motion in words."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from blur3d.deblur.capture.rig import listing
from blur3d.deblur.markers import Marker
from blur3d.deblur.outputs.axes import Axis, upright_axes
from blur3d.deblur.outputs.labels import labels_in
from blur3d.deblur.scene.scene import Scene
from blur3d.measure.flight.free_flight import FreeFlight

_DOUBT = "it explains too little of the footage, or fewer than two cameras see it"


def describe_motion(scene: Scene, markers: Sequence[Marker]) -> str:
    """Points beside their objects' centres are a spread, of which only the fastest is named."""
    lines, centres = list[str](), [marker for marker in markers if not marker.name]
    for marker in centres or markers:
        lines += _sentences(scene, marker)
        points = [each for each in markers if each.name and each.number == marker.number]
        if centres and points and marker.readings.trusted.any():
            fastest = max(points, key=lambda each: each.readings.speeds[_peak(each)])
            place = _vector(fastest.readings.positions[_peak(fastest)])
            lines.append(
                f"  Of {len(points)} points on it, {fastest.name} is the fastest: "
                f"{_top_speed(scene, fastest)}, at {place}."
            )
    if markers and not scene.unit:
        lines.append("Lengths are in the units of the capture's poses; --unit names them.")
    return "\n".join(lines) or "The scene has no moving object."


def describe_file(file: Path, markers: Sequence[Marker], up: Axis) -> str:
    """That it is written, and what its format made of the axes and the names."""
    suffix, names, said = file.suffix.lower(), [marker.label for marker in markers], ""
    if suffix == ".trc":
        said = f" Its X, Y and Z are the capture's {', '.join(upright_axes(up))}, so that Y is up."
    labels = zip(names, labels_in(suffix, names), strict=True)
    if changed := [f"{name} is {label}" for name, label in labels if name != label]:
        said += f" In it, {listing(changed)}."
    return f"Wrote {file}.{said}"


def _sentences(scene: Scene, marker: Marker) -> Iterator[str]:
    frames, read = np.array(marker.moving.frames), marker.readings
    title = f"{marker.name or f'Object {marker.number}'}, frames {frames[0]} to {frames[-1]}"
    if not read.trusted.any():
        yield f"{title}: not measured, since {_DOUBT}."
        return
    steps = (read.speeds[1:] + read.speeds[:-1])[read.trusted[1:] & read.trusted[:-1]]
    yield (
        f"{title}: travels {figure(steps.sum() / 2 / scene.fps)} {scene.length_unit}, at "
        f"{figure(read.speeds[read.trusted].mean())} {scene.speed_unit} on average and at most "
        f"{_top_speed(scene, marker)}."
    )
    if not read.trusted.all():
        runs = _runs(frames, ~read.trusted)
        yield f"  Left out, where {_DOUBT}: frames {runs}."
    if not marker.name and marker.spins is not None:
        rate = np.median(np.linalg.norm(marker.spins[read.trusted], axis=1))
        yield f"  It turns by {rate:.3g} rad a {scene.clock.unit} ({rate / (2 * np.pi):.3g} turns)."
    if marker.flight:
        yield from _flights(scene, marker.flight)


def _flights(scene: Scene, found: FreeFlight) -> Iterator[str]:
    def speed(value: float, error: float) -> str:
        return speed_in_words(scene, value, float(np.hypot(error, scene.scale_error * value)))

    def when(time: float) -> str:
        return f"{time:.3f} s" if scene.clock.unit == "second" else f"frame {time:.2f}"

    bounces = {bounce.time_s: bounce for bounce in found.bounces}
    for flight in found.flights:
        apex = ""
        if flight.apex is not None and flight.apex_s is not None and flight.rise is not None:
            rise = f"{figure(flight.rise)} {scene.length_unit}"
            apex = f"; apex {rise} higher, at {when(flight.apex_s)} and {_vector(flight.apex)}"
        angle = (
            f"{abs(flight.launch_angle_deg):.1f}° {'up' if flight.launch_angle_deg > 0 else 'down'}"
        )
        launch = speed(flight.launch_speed, flight.launch_speed_error)
        yield f"  Flight from {when(flight.start_s)}: launched at {launch}, {angle}{apex}."
        if bounce := bounces.get(flight.end_s):
            before = speed(bounce.speed_before, bounce.speed_before_error)
            after = speed(bounce.speed_after, bounce.speed_after_error)
            yield f"  Bounce at {when(bounce.time_s)}: {before} before, {after} after."


def _peak(marker: Marker) -> int:
    """The fastest frame that is trusted, and beside no bounce if there is such a one."""
    return int(np.lexsort([marker.readings.speeds, ~marker.bouncing, marker.readings.trusted])[-1])


def _top_speed(scene: Scene, marker: Marker) -> str:
    read, peak = marker.readings, _peak(marker)
    speed = speed_in_words(scene, read.speeds[peak], read.speed_errors[peak])
    return f"{speed} in frame {marker.moving.frames[peak]}"


def speed_in_words(scene: Scene, value: float, error: float) -> str:
    return f"{with_error(value, error)} {scene.speed_unit}"


def with_error(value: float, error: float) -> str:
    """The error ends at the value's last digit, or has one digit if it is smaller."""
    lead = np.diff(np.floor(np.log10(np.maximum([error, value], 1e-30))))[0]
    return f"{figure(value)} ± {figure(error, int(np.clip(3 - lead, 1, 3)))}"


def figure(value: float, digits: int = 3) -> str:
    """With no exponent.

    >>> figure(12345.6), figure(0.012345), figure(2.0)
    ('12300', '0.0123', '2.00')
    """
    return np.format_float_positional(
        value, digits, unique=False, fractional=False, trim="k"
    ).rstrip(".")


def _vector(values: np.ndarray) -> str:
    return f"({', '.join(figure(value, 4) for value in values)})"


def _runs(frames: np.ndarray, chosen: np.ndarray) -> str:
    """
    >>> _runs(np.arange(4, 9), np.array([True, True, True, False, True]))
    '4 to 6, 8'
    """
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
    return ", ".join(f"{frames[a]}" + f" to {frames[b - 1]}" * int(b - a > 1) for a, b in edges)
