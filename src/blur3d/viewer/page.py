"""One browser tab, with its own camera, instant and controls."""

import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
import viser

from blur3d.deblur.measure import Marker
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.camera import Camera
from blur3d.viewer.footage import Footage
from blur3d.viewer.measuring import Measuring
from blur3d.viewer.overlays import add_cameras
from blur3d.viewer.panel import Panel, add_notes
from blur3d.viewer.pictures import FILMED, SHARP, WIPE, Look, picture
from blur3d.viewer.refine import Refiner, Shot
from blur3d.viewer.stations import Stations

_MOST_ENLARGEMENT = 2
"""The scene holds no detail that is finer than the capture's pixels by more than this."""


class Page:
    """viser calls back on other threads, so what they ask for waits for `update`."""

    def __init__(
        self,
        client: viser.ClientHandle,
        stations: Stations,
        footage: Footage | None,
        centres: Sequence[Marker],
    ) -> None:
        self.client, self.scene = client, stations.scene
        self._stations, self._footage = stations, footage
        self._waiting: deque[Callable[[], None]] = deque()
        self._refiner, self._updated_s, self._time = Refiner(), math.nan, 0.0
        later, scene = self._waiting.append, self.scene
        self.panel = panel = Panel(client.gui, scene, footage)
        self.measuring = Measuring(client, scene, centres, later)
        add_notes(client.gui, scene, footage)
        self._frustums = add_cameras(client.scene, scene, stations.display, self._visit)
        panel.paths.on_update(lambda _: setattr(self.measuring.paths, "visible", panel.paths.value))
        panel.mode.on_update(lambda _: later(self._go_where_filmed))
        panel.flip.on_click(lambda _: later(self._flip))
        client.scene.on_click()(lambda event: later(lambda: self._click(event.screen_pos)))

        @panel.camera.on_update
        async def _(event: viser.GuiEvent) -> None:  # At once, before `update` names the old place.
            if event.client and panel.camera.value in stations.all:
                self._visit(panel.camera.value)

    def update(self, now_s: float) -> bool:
        """Renders one picture if one is due, and says whether it did."""
        while self._waiting:
            self._waiting.popleft()()
        panel, playing = self.panel, self.panel.play.value
        if playing and now_s > self._updated_s:
            panel.advance(now_s - self._updated_s)
        self._updated_s, look = now_s, self._look()
        for name, frustum in self._frustums.items():
            frustum.visible = panel.cameras.value and name != look.camera
        self._time = look.take.time if look.take else panel.time
        wanted = Shot(self._window(), self._time, (look, self.measuring.changes))
        if (shot := self._refiner.next(wanted, now_s, playing=playing)) is None:
            return False
        image, words = picture(self.scene, self._footage, shot.view, shot.time, look)
        self.client.scene.set_background_image(image, "jpeg", jpeg_quality=92)
        if self._refiner.done and not playing:
            panel.settle()
        state = "refined" if self._refiner.done else "coarse"
        panel.readout.content = self.measuring.report(shot.time)
        words = f"{words}, {shot.view.width}×{shot.view.height}, {state}"
        panel.report(shot.time, words, self.measuring.scene)
        return True

    def _look(self) -> Look:
        """Also names the place in the panel, and fits what it shows to the window."""
        panel, camera, stations = self.panel, self.client.camera, self._stations
        name, mode = stations.of(camera), panel.mode.value
        if not self._waiting:
            panel.camera.value = name  # type: ignore[misc]
        if name in stations.all:
            fov = stations.all[name].fov(max(camera.image_width, 1) / max(camera.image_height, 1))
            if abs(camera.fov - fov) > 1e-3:
                camera.fov = fov
        if name not in self.scene.cameras:
            depth = self._window().project(self.scene.centre[None])[1][0]
            return Look(mode, None, near=max(float(depth) - stations.radius, 0))
        if mode in (FILMED, WIPE) and self._footage and name in self._footage.recordings:
            wipe = 1 if mode == FILMED else panel.wipe.value / 100
            return Look(mode, name, self._footage.take(name, panel.time), wipe)
        return Look(mode, name)

    def _window(self) -> Viewpoint:
        """Rounded, since the browser's camera keeps creeping after it has been let go."""
        camera = self.client.camera
        width, height = max(camera.image_width, 1), max(camera.image_height, 1)
        focal = height / 2 / math.tan(round(camera.fov, 4) / 2)
        pose = self._stations.display.world_from_camera(
            camera.wxyz.round(4), camera.position.round(3)
        )
        finest = _MOST_ENLARGEMENT * max(view.camera.fy for view in self.scene.cameras.values())
        view = Viewpoint(Camera.centred(width, height, focal), pose, width, height)
        return view.scaled(min(1, finest / focal))

    def _visit(self, name: str) -> None:
        self._waiting.append(lambda: self._stations.go(self.client, name))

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
        view, look = self._window(), self._look()
        pixel = np.multiply(share, (view.width, view.height)) - 0.5
        if look.camera:
            ray, view = view.camera.rays(pixel), self.scene.cameras[look.camera]
            pixel = view.camera.project(ray)
        column, row = np.rint(pixel).astype(int)
        if 0 <= column < view.width and 0 <= row < view.height:
            depth = self.scene.render(view, self._time, near=look.near).depth[row, column]
            self.measuring.click(view, pixel, self._time, float(depth))
