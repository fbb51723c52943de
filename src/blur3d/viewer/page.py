"""One browser tab, with its own camera, instant and controls."""

import math

import numpy as np
import viser

from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.camera import Camera
from blur3d.viewer.display import DISTANCE, Display
from blur3d.viewer.overlays import Speeds, add_cameras, add_paths
from blur3d.viewer.panel import BLURRED, DEPTH, WHOLE_RIG, Panel
from blur3d.viewer.refine import Refiner, Shot

_MOST_ENLARGEMENT = 2
"""The field holds no detail that is finer than the capture's pixels by more than this."""


class Page:
    def __init__(self, client: viser.ClientHandle, scene: Scene, speeds: Speeds) -> None:
        self.client, self.scene, self.display = client, scene, Display.of(scene)
        self.panel = panel = Panel(client.gui, scene, speeds, _middle_camera(scene))
        cameras = add_cameras(client.scene, scene, self.display)
        paths = add_paths(client.scene, scene, speeds, self.display)
        panel.cameras.on_update(lambda _: setattr(cameras, "visible", panel.cameras.value))
        panel.paths.on_update(lambda _: setattr(paths, "visible", panel.paths.value))
        panel.camera.on_update(lambda _: self._look_from(panel.camera.value))
        self._look_from(panel.camera.value)
        self._refiner = Refiner()
        self._updated_s: float | None = None

    def update(self, now_s: float) -> bool:
        """Renders one picture if one is due, and says whether it did."""
        panel, playing = self.panel, self.panel.play.value
        if playing and self._updated_s is not None:
            panel.advance(now_s - self._updated_s)
        self._updated_s = now_s
        wanted = Shot(self._viewpoint(), panel.time, panel.mode.value)
        shot = self._refiner.next(wanted, now_s, playing=playing)
        if shot is None:
            return False
        rendering = self.scene.render(shot.view, shot.time, blurred=shot.mode == BLURRED)
        picture = (
            self.scene.depth_picture(rendering.depth) if shot.mode == DEPTH else rendering.colour
        )
        self.client.scene.set_background_image(picture, "jpeg", jpeg_quality=92)
        state = "refined" if self._refiner.done else "coarse"
        panel.report(shot.time, f"{shot.mode}, {shot.view.width}×{shot.view.height}, {state}")
        return True

    def _viewpoint(self) -> Viewpoint:
        """Rounded, since the browser's camera keeps creeping after it has been let go."""
        camera = self.client.camera
        width, height = max(camera.image_width, 1), max(camera.image_height, 1)
        focal = height / 2 / math.tan(round(camera.fov, 4) / 2)
        pose = self.display.world_from_camera(camera.wxyz.round(4), camera.position.round(3))
        finest = _MOST_ENLARGEMENT * max(view.camera.fy for view in self.scene.cameras.values())
        view = Viewpoint(Camera.centred(width, height, focal), pose, width, height)
        return view.scaled(min(1, finest / focal))

    def _look_from(self, name: str) -> None:
        view = self.scene.cameras[_middle_camera(self.scene) if name == WHOLE_RIG else name]
        eye = self.display.points(view.position)
        _, down, ahead = self.display.turn.apply(view.rotation.T)
        target = eye + ahead * max(-eye @ ahead, DISTANCE / 4)
        if name == WHOLE_RIG:
            eye = eye - DISTANCE * (0.9 * ahead + 0.25 * down)
        camera = self.client.camera
        with self.client.atomic():
            camera.position = eye
            camera.look_at = target
            camera.up_direction = np.array([0.0, 0, 1]) if down[2] < -0.5 else -down
            camera.fov = 2 * math.atan(view.height / 2 / view.camera.fy)
            camera.near = 0.25  # Beyond the drawing of the camera that we look from.


def _middle_camera(scene: Scene) -> str:
    middle = np.mean([view.position for view in scene.cameras.values()], axis=0)
    return min(scene.cameras, key=lambda name: math.dist(scene.cameras[name].position, middle))
