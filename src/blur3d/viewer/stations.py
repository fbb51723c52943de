"""The places to look from: each camera, and one that shows the whole rig."""

import math
from dataclasses import dataclass, replace

import numpy as np
import viser
from jaxtyping import Float
from numpy.typing import ArrayLike

from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.viewer.display import DISTANCE, BrowserFrame

WHOLE_RIG, ELSEWHERE = "(the whole rig)", "(your own view)"
_MARGIN = 1.2
_SAME_PLACE, _MOST_ZOOM = 5e-3, 12

Vector = Float[np.ndarray, " 3"]


def go(client: viser.ClientHandle, eye: ArrayLike, target: ArrayLike, up: ArrayLike) -> None:
    with client.atomic():
        client.camera.position = np.array(eye)
        client.camera.look_at = np.array(target)
        client.camera.up_direction = np.array(up)


@dataclass(frozen=True, eq=False)
class Station:
    """In the browser's frame."""

    eye: Vector
    target: Vector
    up: Vector
    tangents: tuple[float, float]
    """Of half the angles across and down that must be in the window."""

    def fov(self, aspect: float) -> float:
        return 2 * math.atan(max(self.tangents[0] / aspect, self.tangents[1]))

    def holds(self, camera: viser.CameraHandle) -> bool:
        """Turning the browser's camera moves it too, unless it is zoomed."""
        return math.dist(self.eye, camera.position) < _SAME_PLACE

    def zoomed(self, zoom: "Zoom") -> "Station":
        """From the same eye, so that it shows a part of the same picture."""
        ahead = self.target - self.eye
        right = np.cross(ahead, self.up)
        axes = np.array([right, np.cross(ahead, right)])
        axes *= np.linalg.norm(ahead) / np.linalg.norm(axes, axis=1, keepdims=True)
        across, tall = np.divide(self.tangents, zoom.factor)
        return replace(self, target=self.target + zoom.aim @ axes, tangents=(across, tall))


@dataclass(frozen=True)
class Zoom:
    factor: float = 1.0
    aim: tuple[float, float] = (0.0, 0.0)
    """The middle of the window, on the camera's plane z = 1."""

    def about(self, share: np.ndarray, more: float, station: Station, aspect: float) -> "Zoom":
        """What lies at this share of the window stays there, while the picture fills the window."""
        factor = float(np.clip(self.factor * more, 1, _MOST_ZOOM))
        half = math.tan(station.fov(aspect) / 2) * np.array([aspect, 1])
        aim = self.aim + (2 * share - 1) * half * (1 / self.factor - 1 / factor)
        room = (station.tangents - half / factor).clip(min=0)
        x, y = aim.clip(-room, room).tolist()
        return Zoom(factor, (x, y))


class Stations:
    def __init__(self, scene: Scene):
        self.scene, self.display = scene, BrowserFrame.of(scene)
        cameras = {name: self._at(view) for name, view in scene.cameras.items()}
        self.all = {WHOLE_RIG: self._around(list(cameras.values()))} | cameras
        self.radius = max(math.dist(view.position, scene.centre) for view in scene.cameras.values())

    def make_home(self, initial: viser.InitialCameraConfig) -> None:
        """The first view, and the one that viser's "Reset View" returns to."""
        home = self.all[WHOLE_RIG]
        initial.position, initial.look_at, initial.up = home.eye, home.target, home.up
        initial.fov = home.fov(4 / 3)

    def of(self, camera: viser.CameraHandle) -> str:
        return next((name for name, each in self.all.items() if each.holds(camera)), ELSEWHERE)

    def nearest_camera(self, position: Vector) -> str:
        return min(self.scene.cameras, key=lambda name: math.dist(self.all[name].eye, position))

    def _at(self, view: Viewpoint) -> Station:
        """Its up keeps the camera's roll, and is near the world's so that orbits feel level."""
        eye, lens = self.display.points(view.position), view.camera
        right, down, ahead = self.display.turn.apply(view.rotation.T)
        up = np.eye(3)[2] - right[2] * right
        across = (max(lens.cx, view.width - 1 - lens.cx) + 0.5) / lens.fx
        tall = (max(lens.cy, view.height - 1 - lens.cy) + 0.5) / lens.fy
        target = eye + ahead * max(-eye @ ahead, DISTANCE / 4)
        return Station(
            eye, target, up / np.linalg.norm(up) if up @ down < -0.3 else -down, (across, tall)
        )

    def _around(self, cameras: list[Station]) -> Station:
        """From behind and above the middle camera."""
        eyes, up = np.array([each.eye for each in cameras]), np.eye(3)[2]
        middle = eyes[np.linalg.norm(eyes - eyes.mean(axis=0), axis=1).argmin()]
        turn, reach = math.atan2(middle[1], middle[0]) + 0.2, np.linalg.norm(eyes, axis=1).max()
        rise = np.clip(math.atan2(middle[2], math.hypot(*middle[:2])) + 0.3, 0.3, 1.1)
        way = np.array([math.cos(turn), math.sin(turn), math.tan(rise)]) * math.cos(rise)
        eye = 2.1 * max(reach, DISTANCE) * way
        right = np.array([-math.sin(turn), math.cos(turn), 0])
        shown = np.vstack([eyes, 0.3 * DISTANCE * np.eye(3), -0.3 * DISTANCE * np.eye(3)]) - eye
        axes = np.array([right, np.cross(way, right), -way])
        spots = (shown @ axes[:2].T) / (shown @ axes[2])[:, None]
        target = np.linalg.norm(eye) * (spots.min(axis=0) + spots.max(axis=0)) / 2 @ axes[:2]
        across, tall = _MARGIN * np.ptp(spots, axis=0) / 2
        return Station(eye, target, up, (across, tall))
