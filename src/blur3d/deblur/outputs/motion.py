"""Paths and velocities as a table, as motion capture's files, as TUM trajectories and as a plot."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.deblur.markers import Marker, markers_of
from blur3d.deblur.markers.point_table import as_text
from blur3d.deblur.outputs.axes import Axis, nearest_axis
from blur3d.deblur.outputs.guard import guard_scene
from blur3d.deblur.outputs.marker_files import write_c3d, write_trc
from blur3d.deblur.outputs.plot import plot_motion
from blur3d.deblur.scene.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.io.files import write_text

_COLUMNS = "frame", "time", "x", "y", "z", "vx", "vy", "vz", "speed", "speed_error"
_TUM = "#", "time", "tx", "ty", "tz", "qx", "qy", "qz", "qw"
_MARKERS, _TRAJECTORIES, _PLOTS = (".trc", ".c3d"), (".tum", ".txt"), (".png", ".svg", ".pdf")


def write_motion(
    scene: Scene,
    output: Path | str,
    points: Path | str | None = None,
    *,
    up: Axis | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Writes what the suffix names: .csv, .trc, .c3d, .tum or .txt, or a .png, .svg or .pdf.

    Frames that the footage does not bear out are left out. Returns the files.

    Args:
        scene: A fitted scene.
        output: Beside a table of objects, NAME-points.csv gets a spread of points on those that
            bend. A TUM file holds one trajectory, so several get NAME-object0.tum, ….
        points: A table of the points to follow, in place of the objects.
        up: The capture's upward axis, for .trc and .c3d. Default: as the cameras' horizons suggest.
        overwrite: Whether other files may be replaced.
    """
    inputs = [] if points is None else [Path(points)]
    check_measured(markers := markers_of(scene, points))
    return write_markers(scene, markers, Path(output), inputs, up, overwrite)


def write_markers(
    scene: Scene,
    markers: Sequence[Marker],
    output: Path,
    inputs: Sequence[Path],
    up: Axis | None,
    overwrite: bool,
) -> list[Path]:
    suffix, files, up = output.suffix.lower(), [output], up or nearest_axis(scene.up)
    if suffix not in (".csv", *_MARKERS, *_TRAJECTORIES, *_PLOTS):
        raise Blur3dError(
            f"cannot write {output}; end its name with .csv, .trc, .c3d, .tum, .png, .svg or .pdf"
        )
    centres, named = ([m for m in markers if bool(m.name) == has] for has in (False, True))
    if suffix in _TRAJECTORIES:
        if named and not centres:
            raise Blur3dError(
                f"{output} is for whole objects; write points to a .csv, .trc or .c3d"
            )
        files = _trajectory_files(output, len(centres))
    elif suffix == ".csv" and centres and named:
        files.append(output.with_stem(f"{output.stem}-points"))
    elif suffix in _MARKERS and not markers:
        raise Blur3dError(f"the scene has no moving object to write to {output}")
    with guard_scene(*files, scene=scene, inputs=inputs, overwrite=overwrite) as writing:
        if suffix in _TRAJECTORIES:
            for file, marker in zip(writing.drafts, centres, strict=True):
                _write_table(file, _TUM, _poses(marker.within(scene.in_metres())), " ")
        elif suffix == ".csv":
            if centres or not named:
                rows = (row for marker in centres for row in _object_rows(marker))
                _write_table(writing.drafts[0], ("object", *_COLUMNS, "wx", "wy", "wz"), rows)
            if named:
                rows = ([as_text(m.name), *row] for m in named for row in _rows(m))
                _write_table(writing.drafts[-1], ("point", *_COLUMNS), rows)
        elif suffix == ".trc":
            write_trc(writing.drafts[0], scene, markers, output.name, up)
        elif suffix == ".c3d":
            write_c3d(writing.drafts[0], scene, markers, up)
        else:
            plot_motion(writing.drafts[0], scene, markers)
    return files


def check_measured(markers: Sequence[Marker]) -> None:
    """Refuses a scene in which nothing can be measured."""
    if markers and not any(marker.readings.trusted.any() for marker in markers):
        raise Blur3dError(
            "in no frame is the motion both explained and seen by two cameras, so there is no "
            "speed to report; check the calibration with `blur3d inspect`, and fit again"
        )


def _trajectory_files(output: Path, count: int) -> list[Path]:
    """The file of an object that this scene lacks would pass for one of its own."""
    files = [output.with_stem(f"{output.stem}-object{number}") for number in range(count + 1)]
    if (stale := files[0 if count == 1 else count]).exists():
        raise Blur3dError(f"{stale} is of another scene; delete it, or choose another name")
    return [output] if count == 1 else files[:count]


def _rows(marker: Marker) -> list[list[float]]:
    moving, read = marker.moving, marker.readings
    columns = moving.frames, moving.times, read.positions, read.velocities, read.speeds
    return np.column_stack([*columns, read.speed_errors])[read.trusted].tolist()


def _object_rows(marker: Marker) -> list[list[object]]:
    rows, spins = _rows(marker), marker.spins
    turns = [[""] * 3] * len(rows) if spins is None else spins[marker.readings.trusted].tolist()
    return [[marker.number, *row, *turn] for row, turn in zip(rows, turns, strict=True)]


def _poses(marker: Marker) -> list[list[float]]:
    """The rotation is the turn since the first row, about the world's axes."""
    if not len(times := marker.moving.times[marker.readings.trusted]):
        return []
    poses = marker.moving.pose(times)
    turns = Rotation.from_matrix(poses[:, :3, :3] @ poses[0, :3, :3].T)
    return np.column_stack([times, poses[:, :3, 3], turns.as_quat(canonical=True)]).tolist()


def _write_table(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], separator: str = ","
) -> None:
    """Eleven digits keep the millimetres of a georeferenced capture."""
    writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([f"{x:.11g}" if isinstance(x, float) else x for x in row] for row in rows)
    write_text(path, text.getvalue())
