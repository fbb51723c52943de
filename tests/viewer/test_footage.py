import shutil
from dataclasses import replace

import pytest

from blur3d.deblur import Scene
from blur3d.errors import Blur3dError
from blur3d.viewer.footage import CaptureFrames
from blur3d.viewer.pictures import FILMED, Look, picture


@pytest.fixture
def moved(filmed_scene, tmp_path):
    """A saved scene whose capture has gone into an archive, beside another take of its rig."""
    project = tmp_path / "a/b/project"
    replace(filmed_scene, capture=project / "capture").save(project / "scene")
    other = shutil.copytree(filmed_scene.capture, project / "another")
    (other / "cam01/4.png").write_bytes(b"other")
    return Scene.load(project / "scene"), shutil.copytree(
        filmed_scene.capture, project.parent / "old/take"
    )


def test_a_moved_capture_is_found_and_no_other_take(moved, tmp_path):
    scene, folder = moved
    assert CaptureFrames.find(scene).folder == folder
    far = folder.rename(tmp_path / "far")
    assert CaptureFrames.find(scene) is None
    assert CaptureFrames.find(scene, far).folder == far
    with pytest.raises(Blur3dError, match="does not hold the videos"):
        CaptureFrames.find(scene, tmp_path)


def test_each_camera_shows_its_own_frame_and_a_lost_one_is_said(moved):
    scene, folder = moved
    footage = CaptureFrames.find(scene)
    early, usual = (footage.take(name, 0.31) for name in ("cam02", "cam01"))
    assert (early.number, usual.number, early.time) == (8, 6, pytest.approx(0.3))
    (folder / "cam01/6.png").unlink()
    (shown, words, _), (_, excuse, _) = (
        picture(scene, footage, scene.camera(t.camera), t.time, Look(FILMED, t.camera, t, 1))
        for t in (early, usual)
    )
    assert (shown[24, 32].tolist(), words) == ([0, 80, 255], "filmed, frame 8 of cam02")
    assert "6.png" in excuse
