"""The controls beside the picture."""

import html

import numpy as np
import viser

from blur3d.deblur.scene.scene import Scene
from blur3d.viewer.chart import INK, Chart, stroke
from blur3d.viewer.overlays import Speeds, speed_colours

SHARP, BLURRED, DEPTH = "sharp", "re-blurred", "depth"
WHOLE_RIG = "(the whole rig)"
_RATES = {"1/16": 1 / 16, "1/8": 1 / 8, "1/4": 1 / 4, "1/2": 1 / 2, "real time": 1.0}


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
        gui.add_html(_legend(speeds.top, scene.clock.unit), visible=bool(scene.objects))
        self._chart = Chart(speeds, scene.clock.unit) if scene.objects else None
        self._status = gui.add_html("")
        for note in scene.notes:
            gui.add_html(_paragraph(note))
        self._unplayed = 0.0

    @property
    def time(self) -> float:
        return float(np.interp(self.frame.value, self._scene.frames, self._scene.times))

    def advance(self, elapsed_s: float) -> None:
        """Plays on, in a loop. What is less than the slider's step is kept for the next call."""
        frames, fps = self._scene.frames, self._scene.fps * self._scene.clock.playback
        self._unplayed += elapsed_s * _RATES[self._rate.value] * fps * frames.step
        steps, self._unplayed = divmod(self._unplayed, self.frame.step)
        played = self.frame.value - frames[0] + steps * self.frame.step
        frame = round(frames[0] + played % (frames[-1] - frames[0] or 1), 2)
        self.frame.value = frame  # type: ignore[misc]  # mypy misses viser's setter.

    def report(self, time: float, picture: str) -> None:
        """Says what the picture shows, and marks its instant in the plot."""
        now = int(np.abs(self._speeds.times - time).argmin())
        unit = "s" if self._scene.clock.unit == "second" else "frame"
        speeds = (
            _paragraph(f"object {number}: {speed:.3g} units/{unit}", stroke(number))
            for number, speed in enumerate(self._speeds.values[:, now])
            if np.isfinite(speed)
        )
        plot = self._chart.svg(now) if self._chart else ""
        when = f"{time:.3f} s" if unit == "s" else f"frame {time:.2f}"
        self._status.content = plot + _paragraph(f"{when}, {picture}") + "".join(speeds)


def _legend(top: float, unit: str) -> str:
    ramp = ",".join(f"rgb({r},{g},{b})" for r, g, b in speed_colours(np.linspace(0, 1, 9)))
    bar = f'<div style="height:8px;margin:10px;background:linear-gradient(90deg,{ramp})"></div>'
    return _paragraph(f"Speed, from 0 to {top:.3g} units a {unit}:") + bar


def _paragraph(text: str, ink: str = INK) -> str:
    return f'<p style="font-size:0.8em;margin:6px 10px;color:{ink}">{html.escape(text)}</p>'
