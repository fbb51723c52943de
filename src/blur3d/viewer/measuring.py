"""Clicks in the picture: points that are followed, and lengths."""

import csv
import io
import math
from collections.abc import Callable, Sequence
from itertools import count

import numpy as np
import viser

from blur3d.deblur.measure import Marker, picking
from blur3d.deblur.measure.point_table import PLACES
from blur3d.deblur.outputs.motion_summary import figure, speed_in_words
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.viewer.chart import Chart, stroke
from blur3d.viewer.display import Display
from blur3d.viewer.markup import colour_key, paragraph
from blur3d.viewer.overlays import Speeds, add_path, speed_colours

POINT, LENGTH = "follows a point", "ends a length"
_MOST_POINTS = 40
_HIDDEN = 0.95
"""An object is hidden where the picture's depth is less than this share of its own."""

Later = Callable[[Callable[[], None]], None]


class Measuring:
    """Markers and ends are kept in the scene's own units. `scene` may be in the user's."""

    def __init__(
        self, client: viser.ClientHandle, scene: Scene, centres: Sequence[Marker], later: Later
    ):
        self._client, self._own, self.scene, self._display = client, scene, scene, Display.of(scene)
        self._centres, self._markers, self._ends = centres, list(centres), list[np.ndarray]()
        self._drawn, self._dots = list[viser.SceneNodeHandle](), list[viser.FrameHandle]()
        self._names, self.changes = (f"point{number}" for number in count(1)), 0
        gui, self.paths = client.gui, client.scene.add_frame("/paths", show_axes=False)
        self._kind = gui.add_dropdown("A click", (POINT, LENGTH) if centres else (LENGTH,))
        self._message = gui.add_html("")
        self._metres = gui.add_number("True length, m", 0.0, min=0.0, step=0.001, visible=False)
        self._save, self._clear = gui.add_button("Save points"), gui.add_button("Clear")
        self._plot = gui.add_html("")
        self._metres.on_update(lambda _: later(self._rescale))
        self._save.on_click(lambda _: later(self._download))
        self._clear.on_click(lambda _: later(self._forget))
        self._redraw("")

    def click(self, view: Viewpoint, pixel: np.ndarray, time: float, depth: float) -> None:
        """`depth` is that of what the picture shows there."""
        scene = self._own
        pick = picking.at_pixel(scene, view, pixel, float(scene.clock.counts(time)))
        place = view.position + view.directions(pixel) * depth if math.isfinite(depth) else None
        if pick:
            (on_object,) = Marker(scene, pick.number, "", pick.offset).moving.position([time])
            is_hidden = depth < _HIDDEN * view.project(on_object[None])[1][0]
            pick, place = None if is_hidden else pick, on_object if place is None else place
        if self._kind.value == LENGTH:
            if place is None:
                return self._redraw("No depth is known there.")
            self._ends = [*self._ends[: len(self._ends) % 2], place]
        elif not pick:
            return self._redraw("Nothing that moves is there.")
        elif len(self._markers) - len(self._centres) >= _MOST_POINTS:
            return self._redraw(f"{_MOST_POINTS} points are the most; save and clear them.")
        else:
            self._markers.append(Marker(scene, pick.number, next(self._names), pick.offset))
        return self._redraw("")

    def report(self, time: float) -> str:
        """Moves the dots to an instant, and gives the speeds then, as HTML."""
        lines, speeds = [], []
        for index, (marker, dot) in enumerate(zip(self._markers, self._dots, strict=True)):
            read = marker.at(time)
            dot.position = self._display.points(read.positions[0])
            dot.visible = bool(read.trusted[0])
            if read.trusted[0]:
                speeds.append(self._factor * read.speeds[0])
                speed = speed_in_words(self.scene, speeds[-1], self._factor * read.speed_errors[0])
                text = f"{marker.name or f'object {marker.number}'}: {speed}"
                lines.append(paragraph(text, stroke(index), 1.15))
        self._plot.content = self._key + self._chart.svg(time, speeds) if self._markers else ""
        return "".join(lines)

    @property
    def _factor(self) -> float:
        return self.scene.world.scale / self._own.world.scale

    def _redraw(self, message: str) -> None:
        api, speeds = self._client.scene, Speeds.of(self._own, self._markers)
        for handle in *self._drawn, *self._dots:
            handle.remove()
        self._drawn, self._dots, self.changes = [], [], self.changes + 1
        for index, (marker, values) in enumerate(zip(self._markers, speeds.values, strict=True)):
            points = self._display.points(marker.moving.position(speeds.times))
            self._drawn.append(add_path(api, f"/paths/{index}", points, values / speeds.top))
            self._dots.append(api.add_frame(f"/paths/dot{index}", show_axes=False, visible=False))
            if marker.name:
                self._add_dot(f"/paths/dot{index}/mark", np.zeros(3), stroke(index))
                api.add_label(f"/paths/dot{index}/name", marker.name, anchor="bottom-left")
        shown = Speeds(speeds.times, self._factor * speeds.values)
        self._chart, ramp = Chart(shown, self.scene.clock.unit), speed_colours(np.linspace(0, 1, 9))
        self._key = colour_key(
            f"Speed, in {self.scene.speed_unit}:", ramp, ["0", figure(shown.top)]
        )
        self._message.content = "".join(map(paragraph, filter(None, [message, *self._lengths()])))
        self._metres.visible = len(self._ends) == 2 and not self._own.unit
        self._save.visible = len(self._markers) > len(self._centres)
        self._clear.visible = self._save.visible or bool(self._ends)

    def _lengths(self) -> list[str]:
        """Draws the length, and says what is known of it."""
        api, ends, said = self._client.scene, [self._display.points(end) for end in self._ends], []
        self._drawn += [self._add_dot(f"/end{n}", end, "#ffffff") for n, end in enumerate(ends)]
        if len(ends) == 1:
            said.append("Click the other end.")
        if len(ends) == 2:
            text = f"{figure(self._factor * math.dist(*self._ends))} {self.scene.length_unit}"
            line = api.add_line_segments(
                "/length", np.array([ends]), (255, 255, 255), thickness=2, thickness_units="screen"
            )
            self._drawn.append(line)
            self._drawn.append(api.add_label("/span", text, position=np.mean(ends, axis=0)))
            said.append(f"Length: {text}")
        if self.scene is not self._own:
            said.append(f"For metres in files, add --unit {self._factor:.6g} to blur3d motion.")
        return said

    def _add_dot(self, name: str, position: np.ndarray, ink: str) -> viser.SceneNodeHandle:
        colour = np.array([list(bytes.fromhex(ink[1:]))], np.uint8)
        return self._client.scene.add_point_cloud(
            name, np.zeros((1, 3)), colour, point_size=0.04, point_shape="circle", position=position
        )

    def _rescale(self) -> None:
        if len(self._ends) == 2 and (length := math.dist(*self._ends)) > 0:
            is_given = 0 < self._metres.value < math.inf
            self.scene = (
                self._own.measured_in("m", self._metres.value / length) if is_given else self._own
            )
            self._redraw("")

    def _forget(self) -> None:
        self._markers, self._ends = list(self._centres), []
        self._redraw("")

    def _download(self) -> None:
        """Each point is given where its object is slowest, since the fit is surest there."""
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerow(PLACES)
        for marker in self._markers[len(self._centres) :]:
            row = int(np.where(marker.readings.trusted, marker.readings.speeds, np.inf).argmin())
            writer.writerow(
                [marker.name, marker.moving.frames[row], *marker.readings.positions[row].tolist()]
            )
        self._client.send_file_download(
            "points.csv", text.getvalue().encode(), save_immediately=True
        )
        self._redraw("Follow them with: blur3d motion SCENE --points points.csv -o tracks.csv")
