"""What is drawn over the rendered picture: the cameras, and the paths coloured by speed."""

import math
from dataclasses import dataclass

import numpy as np
import viser
from jaxtyping import Float, UInt8
from matplotlib import colormaps

from blur3d.colour import to_linear
from blur3d.deblur.scene.scene import Scene
from blur3d.viewer.display import Display

_SAMPLES_A_FRAME = 4
_MOST_SAMPLES = 4000


@dataclass(frozen=True, eq=False)
class Speeds:
    """Each object's speed on one clock; NaN while it is absent."""

    times: Float[np.ndarray, " time"]
    values: Float[np.ndarray, "object time"]

    @classmethod
    def of(cls, scene: Scene) -> "Speeds":
        count = min((len(scene.times) - 1) * _SAMPLES_A_FRAME + 1, _MOST_SAMPLES)
        times = np.linspace(scene.times[0], scene.times[-1], count)
        values = np.full((len(scene.objects), count), np.nan)
        for row, body in zip(values, scene.objects, strict=True):
            present = (times >= body.span[0]) & (times <= body.span[1])
            row[present] = np.linalg.norm(body.velocity(times[present]), axis=-1)
        return cls(times, values)

    @property
    def top(self) -> float:
        return float(np.nanmax(self.values, initial=0)) or 1.0


def speed_colours(shares: Float[np.ndarray, " n"]) -> UInt8[np.ndarray, "n 3"]:
    """For speeds as shares of the scene's top speed."""
    return colormaps["plasma"](shares, bytes=True)[:, :3]


def _as_light(colours: np.ndarray) -> UInt8[np.ndarray, "n 3"]:
    """The browser takes a line's vertex colours as linear light."""
    return np.rint(255 * to_linear(colours / 255)).astype(np.uint8)


def add_paths(
    api: viser.SceneApi, scene: Scene, speeds: Speeds, display: Display
) -> viser.FrameHandle:
    group = api.add_frame("/paths", show_axes=False)
    for number, (body, values) in enumerate(zip(scene.objects, speeds.values, strict=True)):
        present = np.isfinite(values)
        points = display.points(body.position(speeds.times[present]))
        colours = _as_light(speed_colours(values[present] / speeds.top))
        api.add_line_segments(
            f"/paths/{number}",
            np.stack([points[:-1], points[1:]], axis=1),
            np.stack([colours[:-1], colours[1:]], axis=1),
            thickness=3,
            thickness_units="screen",
        )
    return group


def add_cameras(api: viser.SceneApi, scene: Scene, display: Display) -> viser.FrameHandle:
    """Held-out cameras are orange."""
    group = api.add_frame("/cameras", show_axes=False)
    for number, (name, view) in enumerate(scene.cameras.items()):
        api.add_camera_frustum(
            f"/cameras/{number}",
            fov=2 * math.atan(view.height / 2 / view.camera.fy),
            aspect=view.width / view.height,
            scale=0.06,
            thickness=1.5,
            thickness_units="screen",
            color=(255, 160, 40) if name in scene.held_out else (90, 190, 255),
            wxyz=display.quat_wxyz(view.world_from_camera),
            position=display.points(view.position),
        )
    return group
