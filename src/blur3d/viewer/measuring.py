"""Clicks in the picture: points that are followed, and lengths."""

import csv
import io
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import viser
from msgspec.structs import replace

from blur3d.deblur.markers import Marker
from blur3d.deblur.markers.lengths import Click, Spot, end_at, spot_at
from blur3d.deblur.outputs.motion_summary import speed_in_words
from blur3d.deblur.scene.scene import Scene
from blur3d.measure.point_table import PLACES
from blur3d.measure.summary import figure, with_error
from blur3d.text.tables import number
from blur3d.viewer.chart import Chart, stroke
from blur3d.viewer.display import BrowserFrame
from blur3d.viewer.markup import WARNING, colour_key, paragraph
from blur3d.viewer.measurements import End, KnownLength, Measurements, Point
from blur3d.viewer.overlays import Speeds, add_dot, add_path, speed_colours

POINT, LENGTH = "follows a point", "ends a length"
_NO_POINT = "(choose a point)"
_MOST_POINTS, _LONGEST_NUMBER = 40, 40
_FEWEST_ERRORS = 3
"""A length of fewer standard errors may be none at all, and sets no scale."""

Later = Callable[[Callable[[], None]], None]


class Measuring:
    """`taken` is in the scene's own units. `scene` and all that is shown may be in the user's."""

    def __init__(
        self, client: viser.ClientHandle, scene: Scene, centres: Sequence[Marker], later: Later
    ):
        self._client, self._own, self.scene, self._display = (
            client,
            scene,
            scene,
            BrowserFrame.of(scene),
        )
        self._centres, self._markers = centres, list(centres)
        self._drawn, self._dots = list[viser.SceneNodeHandle](), list[viser.FrameHandle]()
        self.taken, self.changes = Measurements(), 0
        gui, self.paths = client.gui, client.scene.add_frame("/paths", show_axes=False)
        self.kind = gui.add_dropdown("A click", (POINT, LENGTH) if centres else (LENGTH,))
        self._message, self._lengths = gui.add_html(""), gui.add_html("")
        self._metres = gui.add_text("True length, m", "", visible=False)
        self._removed = gui.add_dropdown("Remove", (_NO_POINT,), visible=False)
        self._save, self._clear = gui.add_button("Save points"), gui.add_button("Clear")
        self._plot = gui.add_html("")
        self._metres.on_update(lambda _: later(self._rescale))
        self._removed.on_update(lambda _: later(self._remove))
        self._save.on_click(lambda _: later(self._download))
        self._clear.on_click(lambda _: later(lambda: self.show(Measurements())))
        self.show(self.taken)

    def click(self, click: Click) -> None:
        if self.kind.value == LENGTH:
            self._add_end(end_at(self._own, click), click.time)
        else:
            self._add_point(spot_at(self._own, click), click.time)

    def say(self, message: str = "") -> None:
        """It stands until the next thing that the user does."""
        self._message.content = paragraph(message, WARNING) if message else ""

    def show(self, taken: Measurements) -> None:
        if taken.typed != self.taken.typed:
            self._metres.value = taken.typed  # type: ignore[misc]  # mypy misses viser's setter.
        if (taken.points, taken.scale) != (self.taken.points, self.taken.scale):
            self.scene, markers = (
                taken.scaled(self._own),
                [*self._centres, *taken.markers(self._own)],
            )
            self._markers = [each.within(self.scene) if taken.scale else each for each in markers]
        self.taken, self.changes = taken, self.changes + 1
        for handle in *self._drawn, *self._dots:
            handle.remove()
        self._drawn, self._dots = [], []
        self._draw_paths()
        self._draw_length()
        self.say()
        self._lengths.content = "".join(map(paragraph, self._sentences()))
        self._metres.visible = len(taken.ends) == 2 and not self._own.unit
        self._removed.options = _NO_POINT, *(point.name for point in taken.points)
        self._save.visible = self._removed.visible = bool(taken.points)
        self._clear.visible = bool(taken.points or taken.ends)

    def report(self, time: float) -> str:
        """Moves the dots to an instant, and gives the speeds then, as HTML."""
        lines, speeds = [], []
        for index, (marker, dot) in enumerate(zip(self._markers, self._dots, strict=True)):
            read = marker.at(time)
            dot.position = self._display.points(read.positions[0] / self._factor)
            dot.visible = bool(read.trusted[0])
            if read.trusted[0]:
                speeds.append(read.speeds[0])
                speed = speed_in_words(self.scene, read.speeds[0], read.speed_errors[0])
                text = f"{marker.name or f'object {marker.number}'}: {speed}"
                lines.append(paragraph(text, stroke(index), 1.15))
        self._plot.content = self._key + self._chart.svg(time, speeds) if self._markers else ""
        return "".join(lines)

    @property
    def _factor(self) -> float:
        return self.scene.world.scale / self._own.world.scale

    def _add_point(self, spot: Spot | None, time: float) -> None:
        taken = self.taken
        if not (spot and spot.pick):
            return self.say("Nothing that moves is there.")
        if len(taken.points) >= _MOST_POINTS:
            return self.say(f"{_MOST_POINTS} points are the most; save and clear them.")
        if any(_is_at(spot, each.moving.position(time)) for each in taken.markers(self._own)):
            return self.say()
        x, y, z = (float(f"{value:.6g}") for value in spot.pick.offset)
        point = Point(f"point{taken.named + 1}", spot.pick.number, (x, y, z))
        return self.show(replace(taken, points=(*taken.points, point), named=taken.named + 1))

    def _add_end(self, spot: Spot | None, time: float) -> None:
        """An earlier length's scale stays, so that others can be measured in metres."""
        ends, scene = self.taken.ends, self._own
        if spot is None:
            return self.say("No depth is known there.")
        if spot.covariance is None:
            return self.say("Fewer than two cameras see that place.")
        if ends and _is_at(spot, ends[-1].place):
            return self.say()
        end = End.of(spot, round(float(np.interp(time, scene.times, scene.frames)), 2))
        return self.show(replace(self.taken, ends=(*ends[: len(ends) % 2], end), typed=""))

    def _rescale(self) -> None:
        typed, length = self._metres.value[:_LONGEST_NUMBER], self.taken.length
        if typed == self.taken.typed or not length:
            return
        self.taken = replace(self.taken, typed=typed)
        true_m, fault = number(_bare(typed)), ""
        if not 1e-9 < true_m / length[0] < 1e9:
            fault = "Type the length in metres, such as 0.44."
        elif length[0] < _FEWEST_ERRORS * length[1]:
            fault = "That length is too unsure to set the scale; click a longer one."
        self.show(replace(self.taken, scale=None if fault else KnownLength.of(true_m, *length)))
        self.say(fault if typed else "")

    def _remove(self) -> None:
        if (name := self._removed.value) != _NO_POINT:
            points = tuple(point for point in self.taken.points if point.name != name)
            self.show(replace(self.taken, points=points))

    def _draw_paths(self) -> None:
        api, speeds = self._client.scene, Speeds.of(self.scene, self._markers)
        for index, (marker, values) in enumerate(zip(self._markers, speeds.values, strict=True)):
            points = self._display.points(marker.moving.position(speeds.times) / self._factor)
            self._drawn.append(add_path(api, f"/paths/{index}", points, values / speeds.top))
            self._dots.append(api.add_frame(f"/paths/dot{index}", show_axes=False, visible=False))
            if marker.name:
                add_dot(api, f"/paths/dot{index}/mark", np.zeros(3), stroke(index))
                api.add_label(f"/paths/dot{index}/name", marker.name, anchor="bottom-left")
        self._chart, ramp = (
            Chart(speeds, self.scene.clock.unit),
            speed_colours(np.linspace(0, 1, 9)),
        )
        title = f"Speed, in {self.scene.speed_unit}:"
        self._key = colour_key(title, ramp, ["0", figure(speeds.top)])

    def _draw_length(self) -> None:
        api = self._client.scene
        ends = [self._display.points(np.array(end.place)) for end in self.taken.ends]
        self._drawn += [add_dot(api, f"/end{n}", end, "#ffffff") for n, end in enumerate(ends)]
        if len(ends) == 2:
            line = api.add_line_segments(
                "/length", np.array([ends]), (255, 255, 255), thickness=2, thickness_units="screen"
            )
            label = api.add_label("/span", self._length_in_words(), position=np.mean(ends, axis=0))
            self._drawn += line, label

    def _length_in_words(self) -> str:
        """A true length is as it was typed. Its error has become the scale's."""
        taken = self.taken
        if taken.scale and taken.typed:
            return f"{_bare(taken.typed)} m"
        length, error = self._factor * np.array(taken.length)
        error = math.hypot(error, self.scene.scale_error * length)
        return f"{with_error(length, error)} {self.scene.length_unit}"

    def _sentences(self) -> Iterator[str]:
        match self.taken.ends:
            case (first,):
                yield f"One end lies on {first.on}. Click the other end."
            case (first, second):
                yield f"Length: {self._length_in_words()}"
                is_alike = first.on == second.on
                yield (
                    f"Both ends lie on {first.on}."
                    if is_alike
                    else (f"One end lies on {first.on}, and the other on {second.on}.")
                )
        if scale := self.taken.scale:
            yield (
                f"The scale is good to {scale.error:.1%}, which the speeds' errors include. For "
                f"files, add --unit {scale.metres:g} --unit-error {scale.error:g} to blur3d motion."
            )

    def _download(self) -> None:
        """Each point is given where its object is slowest, since the fit is surest there."""
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerow(PLACES)
        for marker in self.taken.markers(self._own):
            row = int(np.where(marker.readings.trusted, marker.readings.speeds, np.inf).argmin())
            writer.writerow(
                [marker.name, marker.moving.frames[row], *marker.readings.positions[row].tolist()]
            )
        self._client.send_file_download(
            "points.csv", text.getvalue().encode(), save_immediately=True
        )
        self.say("Follow them with: blur3d motion SCENE --points points.csv -o tracks.csv")


def _bare(typed: str) -> str:
    return typed.strip().removesuffix("m").strip()


def _is_at(spot: Spot, place: Sequence[float] | np.ndarray) -> bool:
    """Whether a click cannot be told from that place, as the second of a double click cannot."""
    miss, covariance = spot.place - place, spot.covariance
    return bool(
        not miss.any() if covariance is None else miss @ np.linalg.solve(covariance, miss) < 1
    )
