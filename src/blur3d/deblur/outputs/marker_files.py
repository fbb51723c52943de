"""Tracks of points as motion capture keeps them: TRC and C3D."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path

import c3d
import numpy as np
from jaxtyping import Float

from blur3d.deblur.markers import Marker
from blur3d.deblur.outputs.axes import Axis, upright_axes, vector_of
from blur3d.deblur.scene.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.io.files import write_bytes
from blur3d.measure import tables
from blur3d.measure.labels import labels_in

_MOST_C3D_POINTS = 255


def write_trc(path: Path, scene: Scene, markers: Sequence[Marker], title: str, up: Axis) -> None:
    """As OpenSim reads it: with Y up."""
    turned = _places(scene, markers) @ np.transpose(list(map(vector_of, upright_axes(up))))
    tables.write_trc(
        path,
        [marker.label for marker in markers],
        scene.times,
        turned,
        title=title,
        fps=scene.fps,
        unit=scene.length_unit,
        first=_first_frame(scene),
    )


def write_c3d(path: Path, scene: Scene, markers: Sequence[Marker], up: Axis) -> None:
    """In the capture's axes, with `up` stated. Metres become millimetres, as readers expect."""
    if len(markers) > _MOST_C3D_POINTS:
        raise Blur3dError(f"C3D holds up to {_MOST_C3D_POINTS} points; give fewer, or write a .trc")
    places = _places(scene, markers) * (1000 if scene.unit == "m" else 1)
    points = np.zeros((*places.shape[:2], 5), np.float32)
    points[..., :3] = np.nan_to_num(places)
    points[..., 3] = np.where(np.isnan(places[..., 0]), -1, 1)
    frames = np.empty((len(points), 2), object)
    for frame, each in zip(frames, points, strict=True):
        frame[0], frame[1] = each, np.zeros((0, 0))
    writer = c3d.Writer(scene.fps, point_units="mm" if scene.unit else scene.length_unit)
    writer.add_frames(frames)
    writer.set_point_labels(labels_in(".c3d", [marker.label for marker in markers]))
    writer.set_screen_axis(*(f"{axis.upper():+>2}" for axis in upright_axes(up)[:2]))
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
