"""Tracks of points as motion capture keeps them: TRC and C3D."""

import io
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import c3d
import numpy as np
from jaxtyping import Float

from blur3d.deblur.measure import Marker
from blur3d.deblur.scene.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.io.files import write_bytes, write_text

_MOST_C3D_POINTS, _LONGEST_C3D_LABEL = 255, 64


def as_text(name: str) -> str:
    """So that no spreadsheet takes a user's name for a formula.

    >>> as_text("=1+1"), as_text("wrist")
    ("'=1+1", 'wrist')
    """
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def write_trc(path: Path, scene: Scene, markers: Sequence[Marker], title: str) -> None:
    rate, first, count = f"{scene.fps:.9g}", _first_frame(scene), len(scene.frames)
    facts = {"DataRate": rate, "CameraRate": rate, "NumFrames": count, "NumMarkers": len(markers)}
    facts |= {"Units": scene.length_unit, "OrigDataRate": rate}
    facts |= {"OrigDataStartFrame": first, "OrigNumFrames": count}
    names = (as_text(re.sub(r"\s", "_", marker.label)) for marker in markers)
    rows: list[Sequence[object]] = [
        ["PathFileType", 4, "(X/Y/Z)", as_text(title)],
        list(facts),
        list(facts.values()),
        ["Frame#", "Time", *(cell for name in names for cell in (name, "", ""))],
        ["", "", *(f"{axis}{n + 1}" for n in range(len(markers)) for axis in "XYZ")],
        [],
    ]
    for index, (time, places) in enumerate(zip(scene.times, _places(scene, markers), strict=True)):
        cells = ("" if np.isnan(x) else f"{x:.11g}" for x in places.flat)
        rows.append([first + index, f"{time:.9g}", *cells])
    write_text(path, "".join("\t".join(map(str, row)) + "\n" for row in rows))


def write_c3d(path: Path, scene: Scene, markers: Sequence[Marker]) -> None:
    """Metres become millimetres, which is what readers of C3D expect."""
    labels = [marker.label for marker in markers]
    if len(labels) > _MOST_C3D_POINTS or any(
        len(label) > _LONGEST_C3D_LABEL or not label.isascii() for label in labels
    ):
        raise Blur3dError(
            f"C3D holds up to {_MOST_C3D_POINTS} points, named by up to {_LONGEST_C3D_LABEL} ASCII "
            "characters; change the points, or write a .trc"
        )
    places = _places(scene, markers) * (1000 if scene.unit == "m" else 1)
    points = np.zeros((*places.shape[:2], 5), np.float32)
    points[..., :3] = np.nan_to_num(places)
    points[..., 3] = np.where(np.isnan(places[..., 0]), -1, 1)
    frames = np.empty((len(points), 2), object)
    for frame, each in zip(frames, points, strict=True):
        frame[0], frame[1] = each, np.zeros((0, 0))
    writer = c3d.Writer(scene.fps, point_units="mm" if scene.unit else scene.length_unit)
    writer.add_frames(frames)
    writer.set_point_labels(labels)
    writer.set_start_frame(_first_frame(scene))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # That nothing is analog.
        writer.write(content := io.BytesIO())
    write_bytes(path, content.getbuffer())


def _first_frame(scene: Scene) -> int:
    """Both formats count from 1."""
    return scene.frames.start // scene.frames.step + 1


def _places(scene: Scene, markers: Sequence[Marker]) -> Float[np.ndarray, "frame marker 3"]:
    """NaN where a point is not known."""
    places = np.full((len(scene.frames), len(markers), 3), np.nan)
    for index, marker in enumerate(markers):
        positions, _, _, trusted = marker.readings
        places[np.array(marker.moving.body.frames)[trusted], index] = positions[trusted]
    return places
