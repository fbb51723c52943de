"""What is drawn over the rendered picture: the cameras, and the paths coloured by speed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import viser
from jaxtyping import Float, UInt8
from matplotlib import colormaps

from blur3d.colour import to_linear
from blur3d.deblur.measure import Marker
from blur3d.deblur.scene.scene import Scene
from blur3d.viewer.display import Display

_SAMPLES_A_FRAME = 4
_MOST_SAMPLES = 4000
_MOST_NAMES = 24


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


def add_cameras(
    api: viser.SceneApi, scene: Scene, display: Display, visit: Callable[[str], None]
) -> dict[str, viser.CameraFrustumHandle]:
    """Held-out cameras are orange. A click on one calls `visit` with its name."""
    frustums = {}
    for number, (name, view) in enumerate(scene.cameras.items()):
        frustums[name] = frustum = api.add_camera_frustum(
            f"/cameras/{number}",
            fov=2 * math.atan(view.height / 2 / view.camera.fy),
            aspect=view.width / view.height,
            scale=0.12 if len(scene.cameras) <= 8 else 0.08,
            thickness=3,
            thickness_units="screen",
            color=(255, 90, 0) if name in scene.held_out else (0, 110, 255),
            wxyz=display.quat_wxyz(view.world_from_camera),
            position=display.points(view.position),
        )
        frustum.on_click(lambda _, name=name: visit(name))  # type: ignore[misc]
        if number % -(-len(scene.cameras) // _MOST_NAMES) == 0:
            api.add_label(
                f"/cameras/{number}/name",
                name,
                position=(0, -0.1, 0),
                anchor="bottom-center",
                font_screen_scale=0.8,
            )
    return frustums
