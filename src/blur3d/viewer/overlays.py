"""What is drawn over the rendered picture: the cameras, and the paths coloured by speed."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
import viser
from jaxtyping import Float, UInt8
from matplotlib import colormaps

from blur3d.colour import to_linear
from blur3d.deblur.markers import Marker
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.viewer.display import BrowserFrame

_SAMPLES_A_FRAME = 4
_MOST_SAMPLES = 4000
_MOST_NAMES = 24
_LABEL = 0.0, -0.1, 0.0
"""Where a camera's name stands, in its own frame."""
_LETTER_PX, _LINE_PX = (7, 17), 3


@dataclass(frozen=True, eq=False)
class Speeds:
    """Each marker's speed on one clock; NaN while it is not known."""

    times: Float[np.ndarray, " time"]
    values: Float[np.ndarray, "marker time"]

    @classmethod
    def of(cls, scene: Scene, markers: Sequence[Marker]) -> "Speeds":
        count = min((len(scene.times) - 1) * _SAMPLES_A_FRAME + 1, _MOST_SAMPLES)
        times = np.linspace(scene.times[0], scene.times[-1], count)
        readings = (marker.at(times) for marker in markers)
        values = [np.where(each.trusted, each.speeds, np.nan) for each in readings]
        return cls(times, np.reshape(values, (-1, count)))

    @property
    def top(self) -> float:
        return float(np.nanmax(self.values, initial=0)) or 1.0


def speed_colours(shares: Float[np.ndarray, " n"]) -> UInt8[np.ndarray, "n 3"]:
    """For speeds as shares of the top speed."""
    return colormaps["plasma"](shares, bytes=True)[:, :3]


def _as_light(colours: np.ndarray) -> UInt8[np.ndarray, "n 3"]:
    """The browser takes a line's vertex colours as linear light."""
    return np.rint(255 * to_linear(colours / 255)).astype(np.uint8)


def add_path(
    api: viser.SceneApi, name: str, points: np.ndarray, shares: np.ndarray
) -> viser.LineSegmentsHandle:
    """`shares` are of the top speed, and NaN where nothing is to be drawn."""
    known, colours = np.isfinite(shares[:-1] + shares[1:]), _as_light(speed_colours(shares))
    pairs = (np.stack([each[:-1], each[1:]], axis=1)[known] for each in (points, colours))
    return api.add_line_segments(name, *pairs, thickness=3, thickness_units="screen")


def add_dot(
    api: viser.SceneApi, name: str, position: np.ndarray, ink: str
) -> viser.LineSegmentsHandle:
    """A line of next to no length, since a point would grow as the view comes closer."""
    ends, colour = np.array([[[0, 0, 0], [1e-4] * 3]]), np.array(list(bytes.fromhex(ink[1:])))
    colours = np.tile(_as_light(colour), (1, 2, 1))
    return api.add_line_segments(
        name, ends, colours, thickness=9, thickness_units="screen", position=position
    )


class Cameras:
    """The capture's cameras, drawn as pyramids with their names. Held-out ones are orange."""

    def __init__(self, api: viser.SceneApi, scene: Scene, display: BrowserFrame) -> None:
        self._frustums, self._corners, self._labels = {}, {}, {}
        size = 0.12 if len(scene.cameras) <= 8 else 0.08
        for number, (name, view) in enumerate(scene.cameras.items()):
            across, tall = view.width / 2 / view.camera.fy, view.height / 2 / view.camera.fy
            self._frustums[name] = api.add_camera_frustum(
                f"/cameras/{number}",
                fov=2 * math.atan(tall),
                aspect=across / tall,
                scale=size,
                thickness=3,
                thickness_units="screen",
                color=(255, 90, 0) if name in scene.held_out else (0, 110, 255),
                wxyz=display.quat_wxyz(view.world_from_camera),
                position=display.points(view.position),
            )
            base = np.array(list(product((-across, across), (-tall, tall), [1])))
            base *= size / np.cbrt(across * tall / 3)  # viser's scale is a cube's of its volume.
            own = np.vstack([_LABEL, np.zeros(3), base]) / display.scale
            label, *corners = view.position + own @ view.rotation.T
            self._corners[name] = np.array(corners)
            if number % -(-len(scene.cameras) // _MOST_NAMES) == 0:
                self._labels[name] = label
                api.add_label(
                    f"/cameras/{number}/name",
                    name,
                    position=_LABEL,
                    anchor="bottom-center",
                    font_screen_scale=0.8,
                )

    def show(self, names: Collection[str]) -> None:
        for name, frustum in self._frustums.items():
            frustum.visible = name in names

    def at(self, screen: Viewpoint, pixel: Float[np.ndarray, " 2"]) -> str | None:
        """The one whose name or pyramid is drawn at a pixel of the screen."""
        shown = [name for name, frustum in self._frustums.items() if frustum.visible]
        for name in (name for name in shown if name in self._labels):
            ((x, y),) = pixel - screen.project(self._labels[name][None])[0]
            if abs(x) <= _LETTER_PX[0] * (len(name) + 1) / 2 and -_LETTER_PX[1] <= y <= 0:
                return name
        gaps = {}
        for name in shown:
            corners, depths = screen.project(self._corners[name])
            hull = cv2.convexHull(corners.astype(np.float32))
            if depths.min() > 0 and cv2.pointPolygonTest(hull, pixel.tolist(), True) > -_LINE_PX:
                gaps[math.dist(corners.mean(axis=0), pixel)] = name
        return gaps[min(gaps)] if gaps else None
