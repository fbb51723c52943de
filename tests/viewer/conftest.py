import runpy
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from blur3d.viewer import Viewer

_scenes = runpy.run_path(Path(__file__).parents[1] / "deblur/conftest.py")
toy_scene, busy_scene, filmed_scene = (_scenes[f"{n}_scene"] for n in ("toy", "busy", "filmed"))


@pytest.fixture
def viewer(filmed_scene):
    filmed_scene.render("cam00", 0.3)  # Compiles the kernels before the browser starts to wait.
    viewer = Viewer(replace(filmed_scene, notes=("<b>bold</b> stays text",)), port=0)
    thread = threading.Thread(target=viewer.run)
    thread.start()
    yield viewer
    viewer.stop()
    thread.join()
