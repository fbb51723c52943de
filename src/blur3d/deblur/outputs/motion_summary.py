"""A scene's motion in words."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from blur3d.deblur.markers import Marker
from blur3d.deblur.outputs.axes import Axis, upright_axes
from blur3d.deblur.outputs.tracks import track_of, units_of
from blur3d.deblur.scene.scene import Scene
from blur3d.measure.labels import describe_labels
from blur3d.measure.summary import describe_flights, describe_track, top_speed, vector, with_error

_DOUBT = "it explains too little of the footage, or fewer than two cameras see it"


def describe_motion(scene: Scene, markers: Sequence[Marker]) -> str:
    """Points beside their objects' centres are a spread, of which only the fastest is named."""
    lines, centres = list[str](), [marker for marker in markers if not marker.name]
    for marker in centres or markers:
        lines += _sentences(scene, marker)
        points = [each for each in markers if each.name and each.number == marker.number]
        if centres and points and marker.readings.trusted.any():
            fastest = max(map(track_of, points), key=lambda track: track.speeds[track.peak])
            lines.append(
                f"  Of {len(points)} points on it, {fastest.name} is the fastest: "
                f"{top_speed(fastest, units_of(scene))}, at "
                f"{vector(fastest.positions[fastest.peak])}."
            )
    if markers and not scene.unit:
        lines.append("Lengths are in the units of the capture's poses; --unit names them.")
    return "\n".join(lines) or "The scene has no moving object."


def describe_file(file: Path, markers: Sequence[Marker], up: Axis) -> str:
    """That it is written, and what its format made of the axes and the names."""
    suffix, said = file.suffix.lower(), ""
    if suffix == ".trc":
        said = f" Its X, Y and Z are the capture's {', '.join(upright_axes(up))}, so that Y is up."
    return f"Wrote {file}.{said}{describe_labels(suffix, [marker.label for marker in markers])}"


def speed_in_words(scene: Scene, value: float, error: float) -> str:
    return f"{with_error(value, error)} {scene.speed_unit}"


def _sentences(scene: Scene, marker: Marker) -> Iterator[str]:
    track, units = track_of(marker), units_of(scene)
    yield from describe_track(track, units, _DOUBT)
    if not marker.name and track.trusted.any() and marker.spins is not None:
        rate = np.median(np.linalg.norm(marker.spins[track.trusted], axis=1))
        yield f"  It turns by {rate:.3g} rad a {units.time} ({rate / (2 * np.pi):.3g} turns)."
    if track.flight:
        yield from describe_flights(track.flight, units, scene.scale_error)
