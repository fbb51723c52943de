"""The controls beside the picture."""

import html

import numpy as np
import viser
from matplotlib.ticker import MaxNLocator
from viser import uplot

from blur3d.deblur.scene import Scene
from blur3d.viewer.overlays import Speeds, speed_colours

SHARP, BLURRED, DEPTH = "sharp", "re-blurred", "depth"
WHOLE_RIG = "(the whole rig)"
_RATES = {"1/16": 1 / 16, "1/8": 1 / 8, "1/4": 1 / 4, "1/2": 1 / 2, "real time": 1.0}
_STROKES = ("#56b4e9", "#e69f00", "#00c08b", "#cc79a7", "#f0e442", "#d55e00")
_INK, _GRID = "#c1c2c5", "#373a40"


class Panel:
    def __init__(self, gui: viser.GuiApi, scene: Scene, speeds: Speeds, camera: str) -> None:
        self._scene, self._speeds = scene, speeds
        first, last = scene.frames[0], scene.frames[-1]
        moves = last > first
        self.mode = gui.add_dropdown("Show", (SHARP, BLURRED, DEPTH) if moves else (SHARP, DEPTH))
        self.frame = gui.add_slider(
            "Frame", first, max(last, first + 1), 0.05, (first + last) // 2, visible=moves
        )
        self.play = gui.add_checkbox("Play", False, visible=moves)
        self._rate = gui.add_dropdown("Rate", tuple(_RATES), initial_value="1/8", visible=moves)
        self.camera = gui.add_dropdown(
            "Look from", (*scene.cameras, WHOLE_RIG), initial_value=camera
        )
        self.cameras = gui.add_checkbox("Cameras", True)
        self.paths = gui.add_checkbox("Paths", True, visible=bool(scene.objects))
        self._plot = self._add_plot(gui) if scene.objects else None
        self._status = gui.add_html("")
        for note in scene.notes:
            gui.add_html(_paragraph(note))
        self._unplayed = 0.0

    @property
    def time(self) -> float:
        return float(np.interp(self.frame.value, self._scene.frames, self._scene.times))

    def advance(self, elapsed_s: float) -> None:
        """Plays on, in a loop. What is less than the slider's step is kept for the next call."""
        frames = self._scene.frames
        self._unplayed += elapsed_s * _RATES[self._rate.value] * self._scene.fps * frames.step
        steps, self._unplayed = divmod(self._unplayed, self.frame.step)
        played = self.frame.value - frames[0] + steps * self.frame.step
        frame = round(frames[0] + played % (frames[-1] - frames[0] or 1), 2)
        self.frame.value = frame  # type: ignore[misc]  # mypy misses viser's setter.

    def report(self, time: float, picture: str) -> None:
        """Says what the picture shows, and marks its instant in the plot."""
        now = int(np.abs(self._speeds.times - time).argmin())
        speeds = (
            _paragraph(f"object {number}: {speed:.3g} units/s", _stroke(number))
            for number, speed in enumerate(self._speeds.values[:, now])
            if np.isfinite(speed)
        )
        self._status.content = _paragraph(f"{time:.3f} s, {picture}") + "".join(speeds)
        if self._plot:
            self._plot.data = self._plot_data(now)

    def _plot_data(self, now: int) -> tuple[np.ndarray, ...]:
        speeds = self._speeds
        marks = np.where(np.arange(len(speeds.times)) == now, speeds.values, np.nan)
        return (speeds.times, *speeds.values, *marks)

    def _add_plot(self, gui: viser.GuiApi) -> viser.GuiUplotHandle:
        top = self._speeds.top
        ramp = ",".join(f"rgb({r},{g},{b})" for r, g, b in speed_colours(np.linspace(0, 1, 9)))
        bar = f'<div style="height:8px;margin:10px;background:linear-gradient(90deg,{ramp})"></div>'
        gui.add_html(_paragraph(f"Speed, from 0 to {top:.3g} units a second:") + bar)
        strokes = [_stroke(number) for number in range(len(self._speeds.values))]
        lines = (uplot.Series(stroke=ink, width=2, points={"show": False}) for ink in strokes)
        marks = (
            uplot.Series(stroke=ink, points={"show": True, "size": 9, "fill": "white"})
            for ink in strokes
        )
        ticks = MaxNLocator(4).tick_values(*self._speeds.times[[0, -1]])
        step = float(f"{ticks[1] - ticks[0]:.3g}")  # uPlot finds none for some spans.
        return gui.add_uplot(
            self._plot_data(0),
            (uplot.Series(), *lines, *marks),
            scales={"x": {"time": False}, "y": {"range": (0, 1.1 * top)}},
            axes=(
                uplot.Axis(
                    label="seconds",
                    incrs=(step,),
                    space=20,
                    stroke=_INK,
                    grid={"stroke": _GRID},
                    size=30,
                ),
                uplot.Axis(stroke=_INK, grid={"stroke": _GRID}, size=40),
            ),
            legend={"show": False},
            height=200,
            padding=(10, 16, 0, 0),
        )


def _stroke(number: int) -> str:
    return _STROKES[number % len(_STROKES)]


def _paragraph(text: str, ink: str = _INK) -> str:
    return f'<p style="font-size:0.8em;margin:6px 10px;color:{ink}">{html.escape(text)}</p>'
