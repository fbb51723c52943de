"""Paths and velocities as a table, as motion capture's files, as TUM trajectories, or drawn."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.deblur.markers import Marker, markers_of
from blur3d.deblur.outputs.axes import Axis, nearest_axis
from blur3d.deblur.outputs.guard import guard_scene
from blur3d.deblur.outputs.marker_files import write_c3d, write_trc
from blur3d.deblur.outputs.overlay import write_overlay
from blur3d.deblur.outputs.plot import plot_motion
from blur3d.deblur.outputs.tracks import track_of
from blur3d.deblur.scene.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.measure.keypoints import files_of
from blur3d.measure.overlay import OVERLAY_SUFFIXES
from blur3d.measure.plot import PLOT_SUFFIXES
from blur3d.measure.tables import columns, rows_of, write_table, write_tracks

_OBJECTS = "object", *columns("xyz"), "wx", "wy", "wz"
_TUM = "#", "time", "tx", "ty", "tz", "qx", "qy", "qz", "qw"
_MARKERS, _TRAJECTORIES = (".trc", ".c3d"), (".tum", ".txt")


def write_motion(
    scene: Scene,
    output: Path | str,
    points: Path | str | None = None,
    *,
    up: Axis | None = None,
    camera: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Writes what the suffix names: .csv, .trc, .c3d, .tum or .txt; a .png, .svg or .pdf; an .mp4.

    Frames that the footage does not bear out are left out. Returns the files.

    Args:
        scene: A fitted scene.
        output: Beside a table of objects, NAME-points.csv gets a spread of points on those that
            bend. A TUM file holds one trajectory, so several get NAME-object0.tum, ….
        points: A table of the points to follow, or keypoint files, in place of the objects.
        up: The capture's upward axis, for .trc and .c3d. Default: as the cameras' horizons suggest.
        camera: Whose video an .mp4 is drawn on. Default: the first that was fitted.
        overwrite: Whether other files may be replaced.
    """
    check_measured(markers := markers_of(scene, points))
    return write_markers(
        scene, markers, Path(output), points, up=up, camera=camera, overwrite=overwrite
    )


def write_markers(
    scene: Scene,
    markers: Sequence[Marker],
    output: Path,
    points: Path | str | None,
    *,
    up: Axis | None,
    camera: str | None,
    overwrite: bool,
    show: bool = False,
) -> list[Path]:
    suffix, files, up = output.suffix.lower(), [output], up or nearest_axis(scene.up)
    if suffix not in (".csv", *_MARKERS, *_TRAJECTORIES, *PLOT_SUFFIXES, *OVERLAY_SUFFIXES):
        raise Blur3dError(
            f"cannot write {output}; end its name with .csv, .trc, .c3d, .tum, .png, .svg, .pdf "
            "or .mp4"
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
    inputs = [] if points is None else files_of(Path(points))
    with guard_scene(*files, scene=scene, inputs=inputs, overwrite=overwrite) as writing:
        if suffix in _TRAJECTORIES:
            for file, marker in zip(writing.drafts, centres, strict=True):
                write_table(file, _TUM, _poses(marker.within(scene.in_metres())), " ")
        elif suffix == ".csv":
            if centres or not named:
                rows = (row for marker in centres for row in _object_rows(marker))
                write_table(writing.drafts[0], _OBJECTS, rows)
            if named:
                write_tracks(writing.drafts[-1], list(map(track_of, named)), "xyz")
        elif suffix == ".trc":
            write_trc(writing.drafts[0], scene, markers, output.name, up)
        elif suffix == ".c3d":
            write_c3d(writing.drafts[0], scene, markers, up)
        elif suffix in OVERLAY_SUFFIXES:
            write_overlay(writing.drafts[0], scene, markers, camera, show)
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


def _object_rows(marker: Marker) -> list[list[object]]:
    rows, spins = rows_of(track_of(marker)), marker.spins
    turns = [[""] * 3] * len(rows) if spins is None else spins[marker.readings.trusted].tolist()
    return [[marker.number, *row, *turn] for row, turn in zip(rows, turns, strict=True)]


def _poses(marker: Marker) -> list[list[float]]:
    """The rotation is the turn since the first row, about the world's axes."""
    if not len(times := marker.moving.times[marker.readings.trusted]):
        return []
    poses = marker.moving.pose(times)
    turns = Rotation.from_matrix(poses[:, :3, :3] @ poses[0, :3, :3].T)
    return np.column_stack([times, poses[:, :3, 3], turns.as_quat(canonical=True)]).tolist()
