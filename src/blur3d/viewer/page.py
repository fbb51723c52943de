"""One browser tab, with its own camera, instant and controls."""

import json
import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
import viser

from blur3d.deblur.markers import Marker
from blur3d.deblur.markers.lengths import Click
from blur3d.deblur.markers.picking import SLACK_PX
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.camera import Camera
from blur3d.viewer.footage import CaptureFrames
from blur3d.viewer.measuring import Measuring
from blur3d.viewer.memory import Memory
from blur3d.viewer.overlays import Cameras
from blur3d.viewer.panel import Panel, add_notes
from blur3d.viewer.pictures import FILMED, MOST_ENLARGEMENT, SHARP, WIPE, Look, picture
from blur3d.viewer.refine import Refiner, ViewRequest
from blur3d.viewer.server import tell
from blur3d.viewer.stations import Stations, Zoom, go

_POINTER_PX, _FINGER_PX = 1, 16
"""On the screen: a pointer's deviation, and how far a tap may miss an object."""
_WHEEL_A_DOUBLING = 300


class Page:
    """viser calls back on other threads, so what they ask for waits for `update`."""

    def __init__(
        self,
        client: viser.ClientHandle,
        stations: Stations,
        footage: CaptureFrames | None,
        centres: Sequence[Marker],
        key: str,
    ) -> None:
        """The tab keeps its memory of this scene under `key`."""
        self.client, self.scene = client, stations.scene
        self._stations, self._footage, self._key = stations, footage, key
        self._waiting: deque[Callable[[], None]] = deque()
        self._refiner, self._updated_s, self._time = Refiner(), math.nan, 0.0
        self._zoom, self._zooms = Zoom(), False
        self._width_px = (
            0.0  # Of the picture in the page's pixels, which may be several of the screen's.
        )
        self._kept: Memory | None = None
        self._has_recalled = False
        later, scene = self._waiting.append, self.scene
        self.panel = panel = Panel(client.gui, scene, footage)
        self.measuring = Measuring(client, scene, centres, later)
        add_notes(client.gui, scene, footage)
        self._cameras = Cameras(client.scene, scene, stations.display)
        panel.paths.on_update(lambda _: setattr(self.measuring.paths, "visible", panel.paths.value))
        panel.mode.on_update(lambda _: later(self._go_where_filmed))
        panel.flip.on_click(lambda _: later(self._flip))
        client.scene.on_click()(lambda event: later(lambda: self._click(event.screen_pos)))

        @panel.camera.on_update
        async def _(event: viser.GuiEvent) -> None:  # At once, before `update` names the old place.
            if event.client and panel.camera.value in stations.all:
                self._visit(panel.camera.value)

    def hear(self, call: str, text: str) -> None:
        """What page.js says."""
        if call == "recall":
            self._waiting.append(lambda: self._recall(Memory.of(text)))
        elif call == "zoom":
            x, y, turned = map(float, json.loads(text))
            more = 2 ** np.clip(-turned / _WHEEL_A_DOUBLING, -4, 4)
            self._waiting.append(lambda: self._zoom_about(np.array([x, y]), more))
        elif call == "width":
            self._width_px = float(text)

    def update(self, now_s: float) -> bool:
        """Renders one picture if one is due, and says whether it did."""
        while self._waiting:
            self._waiting.popleft()()
        panel, playing = self.panel, self.panel.play.value
        panel.hold_to_range()
        if playing and now_s > self._updated_s:
            panel.advance(now_s - self._updated_s)
        self._updated_s, look = now_s, self._look()
        self._cameras.show(self.scene.cameras.keys() - {look.camera} if panel.cameras.value else ())
        self._time = look.take.time if look.take else panel.time
        if not playing:
            self._keep()
        if self._has_recalled and self._zooms != bool(look.camera):
            self._zooms = bool(look.camera)
            tell(self.client, "zoom", self._zooms)
        wanted = ViewRequest(self._window(look), self._time, (look, self.measuring.changes))
        if (shot := self._refiner.next(wanted, now_s, playing=playing)) is None:
            return False
        image, words, depths = picture(self.scene, self._footage, shot.view, shot.time, look)
        self.client.scene.set_background_image(image, "jpeg", jpeg_quality=92)
        if self._refiner.done and not playing:
            panel.settle()
        state, measured = "refined" if self._refiner.done else "coarse", self.measuring.scene
        panel.readout.content = self.measuring.report(shot.time)
        words = f"{words}, {shot.view.width}×{shot.view.height}, {state}"
        factor = measured.world.scale / self.scene.world.scale
        panel.report(shot.time, words, depths and np.multiply(depths, factor), measured.length_unit)
        return True

    def _look(self) -> Look:
        """Also names the place in the panel, and fits what it shows to the window."""
        panel, camera, stations = self.panel, self.client.camera, self._stations
        name, mode = stations.of(camera), panel.mode.value
        if not self._waiting:
            panel.camera.value = name  # type: ignore[misc]
        if name not in self.scene.cameras and self._zoom != Zoom():
            camera.fov = 2 * math.atan(self._zoom.factor * math.tan(camera.fov / 2))
            self._zoom = Zoom()
        if name in stations.all:
            fov = stations.all[name].zoomed(self._zoom).fov(self._aspect)
            if abs(camera.fov / fov - 1) > 1e-3:
                camera.fov = fov
        if name not in self.scene.cameras:
            depth = self._screen().project(self.scene.centre[None])[1][0]
            return Look(mode, None, near=max(float(depth) - stations.radius, 0))
        if mode in (FILMED, WIPE) and self._footage and name in self._footage.recordings:
            wipe = 1 if mode == FILMED else panel.wipe.value / 100
            return Look(mode, name, self._footage.take(name, panel.time), wipe)
        return Look(mode, name)

    @property
    def _aspect(self) -> float:
        return max(self.client.camera.image_width, 1) / max(self.client.camera.image_height, 1)

    def _screen(self) -> Viewpoint:
        """Rounded, since the browser's camera keeps creeping after it has been let go."""
        camera = self.client.camera
        width, height = max(camera.image_width, 1), max(camera.image_height, 1)
        focal = height / 2 / math.tan(round(camera.fov, 4) / 2)
        pose = self._stations.display.world_from_camera(
            camera.wxyz.round(4), camera.position.round(3)
        )
        return Viewpoint(Camera.centred(width, height, focal), pose, width, height)

    def _window(self, look: Look) -> Viewpoint:
        """The screen with no more pixels than the scene has detail for, or than a wipe needs."""
        screen = self._screen()
        finest = MOST_ENLARGEMENT * max(view.camera.fy for view in self.scene.cameras.values())
        return screen if look.camera else screen.scaled(min(1, finest / screen.camera.fy))

    def _visit(self, name: str) -> None:
        self._waiting.append(lambda: self._go(name, Zoom()))

    def _go(self, name: str, zoom: Zoom) -> None:
        station, self._zoom = self._stations.all[name].zoomed(zoom), zoom
        go(self.client, station.eye, station.target, station.up)

    def _zoom_about(self, share: np.ndarray, more: float) -> None:
        if name := self._look().camera:
            self._go(name, self._zoom.about(share, more, self._stations.all[name], self._aspect))

    def _go_where_filmed(self) -> None:
        if self.panel.mode.value in (FILMED, WIPE) and self._look().camera is None:
            self._visit(self._stations.nearest_camera(self.client.camera.position))

    def _flip(self) -> None:
        """The sharp picture is then of the filmed frame's own instant."""
        panel, look = self.panel, self._look()
        if look.take:
            frame = np.interp(look.take.time, self.scene.times, self.scene.frames)
            panel.frame.value = round(float(frame), 2)  # type: ignore[misc]
        panel.mode.value = SHARP if look.mode == FILMED else FILMED  # type: ignore[misc]

    def _click(self, share: tuple[float, float]) -> None:
        """On a drawn camera, it looks from there. Anywhere else it measures, and stops the play."""
        look, screen = self._look(), self._screen()
        screen = screen.scaled(self._width_px / screen.width or 1)
        pixel = np.multiply(share, (screen.width, screen.height)) - 0.5
        if name := self._cameras.at(screen, pixel):
            self.measuring.say()
            return self._visit(name)
        view = self.scene.cameras[look.camera] if look.camera else self._window(look)
        (pixel,), _ = view.project(view.position + screen.directions(pixel[None]))
        if not (0 <= round(pixel[0]) < view.width and 0 <= round(pixel[1]) < view.height):
            return self.measuring.say("That is outside the camera's picture.")
        self.panel.play.value = False  # type: ignore[misc]
        self._keep()
        size = view.camera.fy / screen.camera.fy
        slack = max(_FINGER_PX * size, SLACK_PX / self._zoom.factor)
        return self.measuring.click(
            Click(view, pixel, self._time, _POINTER_PX * size, slack, look.near)
        )

    def _keep(self) -> None:
        """Tells the tab what to remember. Any change ends a message."""
        if not self._has_recalled:
            return
        panel, camera, measuring = self.panel, self.client.camera, self.measuring
        pose = np.round([camera.position, camera.look_at, camera.up_direction], 3).tolist()
        controls = panel.frame.value, panel.mode.value, measuring.kind.value
        memory = Memory(measuring.taken, *controls, self._stations.of(camera), pose)
        if memory != self._kept:
            tell(self.client, "keep", self._key, memory.as_text())
            if self._kept and memory.measurements == self._kept.measurements:
                measuring.say()
            self._kept = memory

    def _recall(self, memory: Memory | None) -> None:
        self._has_recalled = True
        if memory is None:
            return
        self.measuring.show(memory.measurements)
        self.panel.frame.value = memory.frame  # type: ignore[misc]
        for control, value in (self.panel.mode, memory.mode), (self.measuring.kind, memory.click):
            if value in control.options:
                control.value = value  # type: ignore[misc]
        if memory.station in self._stations.all:
            self._go(memory.station, Zoom())
        else:
            go(self.client, *memory.pose)
