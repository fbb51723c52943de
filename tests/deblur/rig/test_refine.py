from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from blur3d.background.pixels import srgb_to_tone
from blur3d.background.registration import drift_px
from blur3d.deblur.capture import load_capture
from blur3d.deblur.rig import refine_on_plates
from blur3d.deblur.synthetic import Stage, make_capture
from blur3d.deblur.viewpoint import Viewpoint


def views_and_plates(capture):
    views = [Viewpoint(v.camera, v.world_from_camera, v.width, v.height) for v in capture.views]
    return views, [next(view.frames()) for view in capture.views]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    """In millimetres, far from the origin."""
    folder = make_capture(tmp_path_factory.mktemp("rig"), Stage(cameras=6, frames=1, objects=0))
    views, plates = views_and_plates(load_capture(folder))
    for view in views:
        view.world_from_camera[:3, 3] = 1000 * view.position + 1e5
    return views, plates


def spoilt(view, degrees, zoom=1.0):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    camera = replace(view.camera, fx=view.camera.fx * zoom, fy=view.camera.fy * zoom)
    return replace(view, camera=camera, world_from_camera=view.world_from_camera @ turn)


def apart_px(view, other):
    pixels = view.pixels()[::10, ::10]
    seen, _ = other.project(view.position + 4000 * view.directions(pixels))
    return np.linalg.norm(seen - pixels, axis=-1).mean()


@pytest.mark.parametrize(("degrees", "zoom"), [((0, 1, 0), 1), ((3, 0, 2), 1), ((0, 0, 0), 1.03)])
def test_only_the_wrong_camera_moves_and_it_comes_back(rig, degrees, zoom):
    views, plates = rig
    given = [spoilt(view, degrees, zoom) if i == 3 else view for i, view in enumerate(views)]
    refined = refine_on_plates(given, plates)
    assert [i for i, view in enumerate(refined) if view is not given[i]] == [3]
    assert apart_px(views[3], refined[3]) < 0.2 < 1.5 < apart_px(views[3], given[3])


def test_right_cameras_and_those_that_share_nothing_stay(rig):
    views, plates = rig
    assert refine_on_plates(views, plates) == views
    noise = np.random.default_rng(0).integers(0, 256, np.shape(plates), np.uint8)
    assert refine_on_plates(views, list(noise)) == views


def test_a_sparse_real_rig_stays(data):
    views, plates = views_and_plates(load_capture(data / "footage/balance"))
    assert refine_on_plates(views, plates) == views


def test_a_subject_that_fills_a_webcam_is_no_drift(data):
    view = load_capture(data / "footage/board", "::4", 0.6).view("cam_1")
    assert drift_px([srgb_to_tone(frame) for frame in view.frames()]) < 0.3
