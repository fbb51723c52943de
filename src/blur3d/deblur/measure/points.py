"""The points that are measured: those of a user's table, or else each object's own."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from blur3d.deblur.capture.rig import listing
from blur3d.deblur.measure import picking
from blur3d.deblur.measure.marker import Marker
from blur3d.deblur.scene.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.text.tables import Row, Table, number, read_table

MOST_POINTS = 1000
PLACES, CLICKS = ("point", "frame", "x", "y", "z"), ("point", "frame", "camera", "u", "v")
_SPREAD = 12


def markers_of(scene: Scene, points: Path | str | None = None) -> list[Marker]:
    """The points that a table names. Without one: each object's centre, and some that bend."""
    if points is not None:
        return _read(scene, read_table(Path(points)))
    markers = [Marker(scene, index) for index in range(len(scene.objects))]
    for index in (index for index, each in enumerate(scene.objects) if each.bends):
        for order, pick in enumerate(picking.spread(scene, index, _SPREAD)):
            markers.append(Marker(scene, index, f"object{index}_{order}", pick.offset))
    return markers


def _read(scene: Scene, table: Table) -> list[Marker]:
    header, rows = _header_and_rows(table)
    markers: dict[str, Marker] = {}
    for row in rows:
        cells = dict(zip(header, row.cells, strict=False))

        def value(column: str, row: Row = row, cells: dict[str, str] = cells) -> float:
            if not np.isfinite(found := number(cell := cells.get(column, ""))):
                raise table.fault(row, f"{column} is {cell[:40]!r}; write a number there")
            return found

        name = cells.get("point", "").removeprefix("'")
        if any(row.cells[len(header) :]):
            raise table.fault(row, "it has more cells than the header; use decimal points")
        if not name or name in markers:
            raise table.fault(row, "give each point a name of its own, and one row")
        try:
            pick = (
                _click(scene, cells["camera"], value)
                if cells.get("camera")
                else _place(scene, value)
            )
        except LookupError as error:
            raise table.fault(row, error.args[0]) from None
        markers[name] = Marker(scene, pick.number, name, pick.offset)
    return list(markers.values())


def _header_and_rows(table: Table) -> tuple[list[str], list[Row]]:
    """A damaged first row has too few numbers to be taken for one, and so stands above the rest."""
    for index, row in enumerate(table.above):
        names = [cell.strip().lower() for cell in row.cells]
        if any(all(names.count(name) == 1 for name in kind) for kind in (PLACES, CLICKS)):
            rows = [*(r for r in table.above[index + 1 :] if not r.comment), *table.rows]
            rows = [each for each in rows if each.cells != row.cells]
            if not 0 < len(rows) <= MOST_POINTS:
                raise Blur3dError(
                    f"{table.path} has {len(rows)} points; give it 1 to {MOST_POINTS}"
                )
            return names, rows
    raise Blur3dError(f"{table.path} needs the header {','.join(PLACES)} or {','.join(CLICKS)}")


def _place(scene: Scene, value: Callable[[str], float]) -> picking.Pick:
    frames, place = scene.frames, np.array([value(axis) for axis in "xyz"])
    if not frames[0] <= (frame := value("frame")) <= frames[-1]:
        raise LookupError(
            f"the scene has no frame {frame:g}; choose from {frames[0]} to {frames[-1]}"
        )
    if not (pick := picking.at_place(scene, place, (frame - frames.start) / frames.step)):
        raise LookupError(
            f"nothing that moves is near that place in frame {frame:g}; "
            "give it in the frame and units of the capture's poses"
        )
    return pick


def _click(scene: Scene, name: str, value: Callable[[str], float]) -> picking.Pick:
    """The frame and the pixel are those of the camera's own video."""
    if name not in scene.cameras:
        raise LookupError(
            f"the scene has no camera {name[:40]!r}; choose from {listing([*scene.cameras])}"
        )
    view, recording, movers = scene.cameras[name], scene.recordings.get(name), scene.movers
    numbers = np.array(scene.frames) if recording is None else recording.numbers
    frame, pixel = value("frame"), np.array([value("u"), value("v")])
    if not numbers[0] <= frame <= numbers[-1]:
        raise LookupError(
            f"frame {frame:g} of {name} was not fitted; choose from {numbers[0]} to {numbers[-1]}"
        )
    count = np.interp(
        frame, numbers, np.arange(len(numbers)) if recording is None else recording.instants
    )
    filmed = (
        view if recording is None else view.resized(recording.lens.width, recording.lens.height)
    )
    if (pixel < -0.5).any() or (pixel > (filmed.width, filmed.height)).any():
        raise LookupError(f"u and v lie outside {name}'s {filmed.width}×{filmed.height} pixels")
    pixel = pixel if recording is None else recording.straightened(pixel)
    pixel = (pixel + 0.5) * (view.width / filmed.width, view.height / filmed.height) - 0.5
    if name in scene.training_cameras:
        camera, middle = (
            scene.training_cameras.index(name),
            np.array([view.width - 1, view.height - 1]) / 2,
        )
        count += movers.readouts[camera].numpy() @ (pixel - middle) - movers.delays[camera].item()
    if not (pick := picking.at_pixel(scene, view, pixel, float(count))):
        raise LookupError(
            f"nothing that moves is at that pixel in frame {frame:g} of {name}; "
            "count frames from 0, and pixels from the top left"
        )
    return pick
