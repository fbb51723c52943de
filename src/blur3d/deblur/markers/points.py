"""The points that are measured: those of a user's table, or else each object's own."""

import warnings
from pathlib import Path

import numpy as np

from blur3d.deblur.capture.lens import Lens
from blur3d.deblur.markers import picking
from blur3d.deblur.markers.marker import Marker
from blur3d.deblur.markers.point_table import from_text, read_point_table
from blur3d.deblur.scene.recording import Recording
from blur3d.deblur.scene.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.text.tables import number

_SPREAD = 12


def markers_of(scene: Scene, points: Path | str | None = None) -> list[Marker]:
    """The points that a table names. Without one: each object's centre, and some that bend.

    A point that cannot be followed is left out with a warning, unless all are.
    """
    if points is not None:
        markers, refusals = read_points(scene, Path(points))
        for refusal in refusals:
            warnings.warn(refusal, stacklevel=2)
        return markers
    markers = [Marker(scene, index) for index in range(len(scene.objects))]
    for index in (index for index, each in enumerate(scene.objects) if each.bends):
        for order, pick in enumerate(picking.spread(scene, index, _SPREAD)):
            markers.append(Marker(scene, index, f"object{index}_{order}", pick.offset))
    return markers


def read_points(scene: Scene, path: Path) -> tuple[list[Marker], list[str]]:
    """The table's points that can be followed, and for each other one the reason."""
    (header, rows), markers, refusals = read_point_table(path), dict[str, Marker](), []
    for row in rows:
        cells = dict(zip(header, row.cells, strict=False))
        name = from_text(cells.get("point", ""))
        try:
            if any(row.cells[len(header) :]):
                raise Blur3dError(
                    "it has more cells than the header; use decimal points, and put the name in "
                    "double quotes"
                )
            if not name or name in markers:
                raise Blur3dError("give each point a name of its own, and one row")
            pick = (_click if cells.get("camera") else _place)(scene, cells)
            markers[name] = Marker(scene, pick.number, name, pick.offset)
        except Blur3dError as error:
            refusals.append(f"{path}, line {row.line}: {error}")
    if not markers:
        raise Blur3dError(refusals[0])
    return list(markers.values()), refusals


def _numbers(cells: dict[str, str], *columns: str) -> list[float]:
    values = [number(cells.get(column, "")) for column in columns]
    for column in np.compress(~np.isfinite(values), columns):
        raise Blur3dError(f"{column} is {cells.get(column, '')[:40]!r}; write a number there")
    return values


def _place(scene: Scene, cells: dict[str, str]) -> picking.Pick:
    frame, *place = _numbers(cells, "frame", "x", "y", "z")
    first, last = scene.frames[0], scene.frames[-1]
    if not first <= frame <= last:
        raise Blur3dError(f"the scene has no frame {frame:g}; choose from {first} to {last}")
    if not (pick := picking.at_place(scene, np.array(place), (frame - first) / scene.frames.step)):
        raise Blur3dError(
            f"nothing that moves is near that place in frame {frame:g}; "
            "give it in the frame and units of the capture's poses"
        )
    return pick


def _click(scene: Scene, cells: dict[str, str]) -> picking.Pick:
    """The frame and the pixel are those of the camera's own video."""
    name, (frame, u, v) = cells["camera"], _numbers(cells, "frame", "u", "v")
    view, frames = scene.camera(name), np.array(scene.frames)
    as_fitted = Recording(
        Lens(view.camera, view.width, view.height), (), frames, np.arange(len(frames))
    )
    recording = scene.recordings.get(name, as_fitted)
    lens, first, last = recording.lens, recording.numbers[0], recording.numbers[-1]
    if not first <= frame <= last:
        raise Blur3dError(
            f"frame {frame:g} of {name} was not fitted; choose from {first} to {last}"
        )
    if not (-0.5 <= u <= lens.width and -0.5 <= v <= lens.height):
        raise Blur3dError(f"u and v lie outside {name}'s {lens.width}×{lens.height} pixels")
    size = np.array([view.width, view.height])
    pixel = (recording.straightened(np.array([u, v])) + 0.5) * size / (
        lens.width,
        lens.height,
    ) - 0.5
    count = np.interp(frame, recording.numbers, recording.instants)
    if name in scene.training_cameras:
        camera, movers = scene.training_cameras.index(name), scene.movers
        count += movers.readouts[camera].numpy() @ (pixel - (size - 1) / 2)
        count -= movers.delays[camera].item()
    if not (pick := picking.at_pixel(scene, view, pixel, float(count))):
        raise Blur3dError(
            f"nothing that moves is at that pixel in frame {frame:g} of {name}; "
            "count frames from 0, and pixels from the top left"
        )
    return pick
