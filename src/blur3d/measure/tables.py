"""Tracks as text: CSV, and TRC as OpenSim reads it."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from blur3d.io.files import write_text
from blur3d.measure.labels import labels_in
from blur3d.measure.point_table import as_text
from blur3d.measure.track import Track


def columns(axes: str) -> list[str]:
    return ["frame", "time", *axes, *(f"v{axis}" for axis in axes), "speed", "speed_error"]


def rows_of(track: Track) -> list[list[float]]:
    parts = track.frames, track.times, track.positions, track.velocities, track.speeds
    return np.column_stack([*parts, track.speed_errors])[track.trusted].tolist()


def write_tracks(path: Path, tracks: Sequence[Track], axes: str) -> None:
    rows = ([as_text(track.name), *row] for track in tracks for row in rows_of(track))
    write_table(path, ["point", *columns(axes)], rows)


def write_table(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], separator: str = ","
) -> None:
    """Eleven digits keep the millimetres of a georeferenced capture."""
    writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([f"{x:.11g}" if isinstance(x, float) else x for x in row] for row in rows)
    write_text(path, text.getvalue())


def write_trc(
    path: Path,
    names: Sequence[str],
    times: Float[np.ndarray, " frame"],
    places: Float[np.ndarray, "frame marker 3"],
    *,
    title: str,
    fps: float,
    unit: str,
    first: int = 1,
) -> None:
    """The places have Y up, and are NaN where they are not known. Frames count from 1."""
    rate, count = f"{fps:.9g}", len(times)
    facts = {"DataRate": rate, "CameraRate": rate, "NumFrames": count, "NumMarkers": len(names)}
    facts |= {"Units": unit, "OrigDataRate": rate}
    facts |= {"OrigDataStartFrame": first, "OrigNumFrames": count}
    rows: list[Sequence[object]] = [
        ["PathFileType", 4, "(X/Y/Z)", *labels_in(".trc", [title])],
        list(facts),
        list(facts.values()),
        ["Frame#", "Time", *(cell for name in labels_in(".trc", names) for cell in (name, "", ""))],
        ["", "", *(f"{axis}{n + 1}" for n in range(len(names)) for axis in "XYZ")],
        [],
    ]
    for index, (time, own) in enumerate(zip(times, places, strict=True)):
        cells = ("NaN" if np.isnan(x) else f"{x:.11g}" for x in own.flat)
        rows.append([first + index, f"{time:.9g}", *cells])
    write_text(path, "".join("\t".join(map(str, row)) + "\n" for row in rows))
