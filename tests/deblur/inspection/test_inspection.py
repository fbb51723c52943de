import re
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from blur3d.background.pixels import srgb_to_tone
from blur3d.background.registration import drift_px
from blur3d.cli import main
from blur3d.deblur.capture import load_capture
from blur3d.deblur.inspection import describe, inspect_capture
from blur3d.deblur.synthetic import Stage, make_capture
from blur3d.io.images import read_image
from blur3d.io.video import read_video, write_video


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return make_capture(tmp_path_factory.mktemp("clean"), Stage(cameras=6, frames=3, objects=0))


@pytest.fixture
def folder(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "capture")


def named(inspection, state):
    return [check.name for check in inspection.cameras if getattr(check, state)]


def reposed(capture, edit, names=None):
    views = (
        replace(view, world_from_camera=edit(view.world_from_camera))
        if names is None or view.name in names
        else view
        for view in capture.views
    )
    return replace(capture, views=tuple(views))


def motion(degrees=(0, 0, 0), shift=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix(), shift
    return matrix


def test_a_clean_capture_in_any_world_raises_no_alarm(clean):
    def elsewhere(pose):
        moved = motion((50, -80, 20), (7, 8, 9)) @ pose
        moved[:3, 3] *= 100
        return moved

    inspection = inspect_capture(reposed(load_capture(clean), elsewhere))
    assert all(check.misfit_px < 0.3 and check.drift_px < 0.3 for check in inspection.cameras)
    assert describe(inspection).endswith("No camera looks misposed, moving or unregistered.")


@pytest.mark.parametrize("error", [motion((0, 1, 0)), motion((0, 0, 3)), motion(shift=(0.1, 0, 0))])
def test_only_the_misposed_camera_is_named(clean, error):
    inspection = inspect_capture(reposed(load_capture(clean), lambda pose: pose @ error, ["cam03"]))
    assert named(inspection, "misposed") == ["cam03"]


def test_swapped_videos_are_named(clean, folder):
    shutil.copy(clean / "cam01.mp4", folder / "cam04.mp4")
    shutil.copy(clean / "cam04.mp4", folder / "cam01.mp4")
    assert named(inspect_capture(load_capture(folder)), "misposed") == ["cam01", "cam04"]


def test_the_wrong_axes_are_blamed_on_the_whole_rig(clean):
    capture = reposed(load_capture(clean), lambda pose: pose * (1, -1, -1, 1))
    assert "the poses as a whole" in describe(inspect_capture(capture))


def test_flicker_and_a_large_object_are_no_drift(clean):
    tones = srgb_to_tone(next(read_video(clean / "cam00.mp4")))
    covered = tones.copy()
    covered[20:130, :110] = tones[20:130, 9:119]
    assert drift_px([covered, tones, 0.6 * tones]) < 0.3
    assert drift_px([np.roll(tones, 12, 1), tones]) == pytest.approx(12, abs=0.3)


def test_the_command_names_moving_and_blank_cameras(folder, tmp_path, monkeypatch, capsys):
    frames = list(read_video(folder / "cam02.mp4"))
    frames[2] = cv2.warpAffine(frames[2], np.array([[1.0, 0, 3], [0, 1, 0]]), (200, 150))
    write_video(folder / "cam02.mp4", frames, 30)
    write_video(folder / "cam05.mp4", np.zeros_like(frames), 30)
    monkeypatch.chdir(tmp_path)
    assert main(["inspect", str(folder)]) == 0
    text = capsys.readouterr().out
    assert "Neural 3D Video layout, 6 cameras × 3 frames" in text
    assert re.search(r"cam02 looks moving: its picture slides by (2.9|3.0) px", text)
    assert "to check the pose of cam05." in text
    assert "misposed" not in text
    assert read_image(tmp_path / "capture-rig.png").pixels.std() > 10


def test_an_unregistered_camera_is_named(clean):
    capture = replace(load_capture(clean), unregistered=("cam09",))
    assert "cam09 is unregistered" in describe(inspect_capture(capture))


def test_the_drawing_never_lands_among_photographs(folder, capsys):
    (folder / "images").mkdir()
    for video in folder.glob("*.mp4"):
        cv2.imwrite(folder / f"images/{video.stem}.png", next(read_video(video)))
        video.unlink()
    assert main(["inspect", str(folder), "-o", str(folder / "images/cam00.png")]) == 1
    assert "among the capture's own files" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "step"), [("captures/ring", 2), ("fox", 5)])
def test_no_false_alarm_on_reference_data(data, name, step):
    capture = load_capture(data / name, "::8")
    inspection = inspect_capture(replace(capture, views=capture.views[::step]))
    assert describe(inspection).endswith("No camera looks misposed, moving or unregistered.")
