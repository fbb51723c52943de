"""The controls beside the picture."""

import numpy as np
import viser

from blur3d.deblur.scene.scene import Scene
from blur3d.measure.summary import figure
from blur3d.viewer.footage import CaptureFrames
from blur3d.viewer.markup import colour_key, paragraph
from blur3d.viewer.pictures import BLURRED, DEPTH, FILMED, SHARP, WIPE, depth_colours
from blur3d.viewer.stations import ELSEWHERE, WHOLE_RIG

_RATES = {"1/16": 1 / 16, "1/8": 1 / 8, "1/4": 1 / 4, "1/2": 1 / 2, "real time": 1.0}


class Panel:
    def __init__(self, gui: viser.GuiApi, scene: Scene, footage: CaptureFrames | None) -> None:
        self._scene, self._unplayed, self._has_played = scene, 0.0, False
        first, last = scene.frames[0], scene.frames[-1]
        moves = last > first
        self.readout = gui.add_html("")
        self.frame = gui.add_slider(
            "Frame", first, max(last, first + 1), 0.05, (first + last) // 2, visible=moves
        )
        self.play = gui.add_checkbox("Play", False, visible=moves)
        self._rate = gui.add_dropdown("Rate", tuple(_RATES), initial_value="1/8", visible=moves)
        self.camera = gui.add_dropdown("Look from", (WHOLE_RIG, *scene.cameras, ELSEWHERE))
        modes = [SHARP, *[BLURRED] * moves, DEPTH, *[FILMED, WIPE] * bool(footage)]
        self.mode = gui.add_dropdown("Show", modes)
        self.wipe = gui.add_slider("Wipe", 0, 100, 1, 50, visible=False)
        self.flip = gui.add_button("Flip filmed and sharp", visible=bool(footage))
        self._depth_key = gui.add_html("", visible=False)
        self.status = gui.add_html("")
        self.cameras = gui.add_checkbox("Cameras", True)
        self.paths = gui.add_checkbox("Paths", True, visible=bool(scene.objects))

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
        self._has_played = True

    def settle(self) -> None:
        """Says the frame again, since the last steps of play may have crossed the user's own."""
        if self._has_played:
            frame, self._has_played = self.frame.value, False
            for value in self.frame.min, self.frame.max, frame:  # viser sends only changes.
                self.frame.value = value  # type: ignore[misc]

    def hold_to_range(self) -> None:
        """While typing, a number may be too small on its way to a right one, but not too large."""
        for slider in self.frame, self.wipe:
            if slider.value > slider.max:
                slider.value = slider.max  # type: ignore[misc]

    def report(self, time: float, words: str, depths: np.ndarray | None, unit: str) -> None:
        """Says what the picture shows, and which two depths its colours span."""
        when = f"{time:.3f} s" if self._scene.clock.unit == "second" else f"frame {time:.2f}"
        self.status.content = paragraph(f"{when}, {words}")
        self.wipe.visible = self.mode.value == WIPE
        self._depth_key.visible = depths is not None
        if depths is not None:
            labels = list(map(figure, np.geomspace(depths[0], depths[1], 5)))
            colours = depth_colours(np.linspace(0, 1, 13))
            self._depth_key.content = colour_key(f"Depth, in {unit}:", colours, labels)


def add_notes(gui: viser.GuiApi, scene: Scene, footage: CaptureFrames | None) -> None:
    notes = list(scene.notes)
    if footage is None:
        notes.append(
            "The videos were not found. To compare with them, name their folder with --capture."
        )
    elif footage.folder != scene.capture:
        notes.append(f"The videos are taken from {footage.folder}.")
    gui.add_html("".join(map(paragraph, notes)))
