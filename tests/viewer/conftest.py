import runpy
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from blur3d.deblur.scene.moving_object import Clock
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.camera import Camera
from blur3d.viewer import Viewer

TURN = Rotation.from_rotvec((1, -2, 0.5))


def askew(points):
    """Into a world that is turned, moved and a hundred times the size."""
    return 100 * TURN.apply(points) + (300, -50, 900)


class DotScene:
    """Stands in for a fitted scene: a dot that crosses three cameras' view, green when sharp."""

    frames, fps = range(4, 13), 10
    times, clock = np.array(frames) / fps, Clock(frames, fps)
    held_out = ("left",)
    notes = ("<b>bold</b> stays text",)
    centre, up, distance = askew([0, 0, 0]), TURN.apply((0, -1, 0)), 400

    def __init__(self):
        self.cameras, self.widths = {}, []
        for name, x in (("left", -1), ("middle", 0), ("right", 1)):
            pose = np.eye(4)
            pose[:3, :3], pose[:3, 3] = TURN.as_matrix(), askew([x, 0, -4])
            self.cameras[name] = Viewpoint(Camera.centred(400, 300, 400), pose, 400, 300)
        dot = SimpleNamespace(
            span=(0.4, 1.2),
            position=lambda times: askew(
                np.outer(times**2 - 0.64, (1, 0, 0)) + np.array([0, 0.5, 0])
            ),
            velocity=lambda times: 100 * TURN.apply(np.outer(2 * times, (1, 0, 0))),
        )
        self.objects = (dot,)

    def render(self, view, time, blurred=False):
        self.widths.append(view.width)
        pixel, depth = view.project(self.objects[0].position(np.array([time]))[0])
        on_dot = np.linalg.norm(view.pixels() - pixel, axis=-1) < 15 * view.camera.fx / depth
        colour = np.where(on_dot[..., None], (0, 255, 255 * blurred), 60).astype(np.uint8)
        return SimpleNamespace(colour=colour, depth=np.where(on_dot, depth, np.inf))

    def depth_picture(self, depth):
        return np.where(np.isfinite(depth)[..., None], (255, 0, 0), 0).astype(np.uint8)


toy_scene = runpy.run_path(Path(__file__).parents[1] / "deblur/conftest.py")["toy_scene"]


def serve(scene):
    viewer = Viewer(scene, port=0)
    thread = threading.Thread(target=viewer.run)
    thread.start()
    yield viewer
    viewer.stop()
    thread.join()


@pytest.fixture(scope="module")
def viewer():
    yield from serve(DotScene())


@pytest.fixture
def toy_viewer(toy_scene):
    toy_scene.render("cam00", 0.3)  # Compiles the kernels before the browser starts to wait.
    yield from serve(toy_scene)
