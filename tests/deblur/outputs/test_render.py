from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from blur3d.deblur import RenderOptions, Scene, Viewpoint, markers_of, render
from blur3d.deblur.outputs.flight import fly_through
from blur3d.deblur.outputs.motion_summary import describe_motion
from blur3d.deblur.scoring import psnr
from blur3d.deblur.synthetic.stage import Stage, poses
from blur3d.errors import Blur3dError
from blur3d.io.images import read_image
from blur3d.io.video import probe_video, read_video


def test_a_folder_gets_each_frame(run, saved, tmp_path):
    run("render", "-o", tmp_path, "--camera", "cam00")
    assert sorted(file.name for file in tmp_path.iterdir()) == [f"{n:03}.png" for n in range(8)]
    expected = Scene.load(saved).render("cam00", 7 / 20).colour
    np.testing.assert_array_equal(read_image(tmp_path / "003.png").pixels, expected)
    assert "--overwrite" in run("render", "-o", tmp_path, "--slow", 0.5, status=1)


def test_a_scene_without_a_rate_speaks_of_frames_and_plays_at_30(toy_scene, tmp_path):
    scene = replace(toy_scene, clock=replace(toy_scene.clock, fps=1))
    render(scene, tmp_path / "a.mp4")
    assert probe_video(tmp_path / "a.mp4").fps == 30
    assert "units/frame on average" in describe_motion(scene, markers_of(scene))
    assert "units/s on average" in describe_motion(toy_scene, markers_of(toy_scene))


def test_slow_motion_shows_instants_between_frames(run, toy_scene, tmp_path):
    run("render", "-o", tmp_path / "a.mp4", "--camera", "cam01", "--slow", 2, "--scale", 2)
    info, (frame,) = probe_video(tmp_path / "a.mp4"), read_video(tmp_path / "a.mp4", [11])
    assert (info.frame_count, info.fps, info.width) == (15, 20, 128)
    view = toy_scene.cameras["cam01"].scaled(2)
    scores = [psnr(frame, toy_scene.render(view, number / 20).colour) for number in (9, 9.5, 10)]
    assert scores[1] > 3 + max(scores[0], scores[2])


def test_depth_is_kept_in_the_captures_units(run, saved, tmp_path):
    run("render", "-o", tmp_path / "d.png", "--camera", "cam00", "--time", 0.4, "--depth")
    depth = np.load(tmp_path / "d.npy")
    assert depth.min() == pytest.approx(36, abs=1)
    np.testing.assert_array_equal(depth, Scene.load(saved).render("cam00", 0.4).depth)
    assert read_image(tmp_path / "d.png").pixels.shape == (48, 64, 3)


def test_blurred(run, saved, tmp_path):
    run("render", "-o", tmp_path / "b.png", "--camera", "cam00", "--time", 0.5, "--blurred")
    scene, picture = Scene.load(saved), read_image(tmp_path / "b.png").pixels
    np.testing.assert_array_equal(picture, scene.render("cam00", 0.5, blurred=True).colour)
    assert (picture != scene.render("cam00", 0.5).colour).any()


def test_the_default_is_a_smooth_flight(run, tmp_path):
    assert "127 pictures" in run("render", "-o", tmp_path / "a.mp4", "--scale", 0.25)


@pytest.mark.parametrize(("ring", "sweep"), [(False, 0.64), (True, 2 * np.pi)])
def test_a_flight_stays_among_the_cameras(ring, sweep):
    stage, centre = Stage(ring=ring), np.array([0, 0, 0.85])
    cameras = {
        str(n): Viewpoint(stage.camera, pose, 200, 150) for n, pose in enumerate(poses(stage))
    }
    scene = SimpleNamespace(cameras=cameras, centre=centre, up=np.eye(3)[2], distance=3.6)
    views = fly_through(scene, 200)
    x, y, z = eyes = np.transpose([view.position for view in views])
    assert np.ptp(np.arctan2(x, -y)) == pytest.approx(sweep, abs=0.04)
    assert np.hypot(x, y) == pytest.approx(3.6, abs=0.05)
    assert 0.9 < z.min() < z.max() < 2.1
    assert np.linalg.norm(eyes - np.roll(eyes, 1, axis=1), axis=0).max() < 0.12
    for view in views[::20]:
        assert view.project(centre)[0] == pytest.approx((99.5, 74.5))
        assert view.project(centre + np.array([0, 0, 0.5]))[0][1] < 60


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--camera", "cam9"], "choose from cam00, cam01"),
        (["--time", 3], "choose from 0.2 to 0.55"),
        (["--time", "nan"], "no time nan"),
        (["--time", 0.3, "--slow", 2], "leave it out"),
        (["--slow", 0], "above 0"),
        (["--slow", 1e9], "lower it"),
        (["--scale", 1e4], "cannot render"),
    ],
)
def test_mistakes_write_nothing(run, tmp_path, options, cause):
    assert cause in run("render", "-o", tmp_path / "a.mp4", *options, status=1)
    assert not list(tmp_path.iterdir())


def test_the_captures_videos_are_safe(toy_scene, tmp_path):
    (tmp_path / "cam00.mp4").write_bytes(b"filmed")
    with pytest.raises(Blur3dError, match="capture's own files"):
        render(replace(toy_scene, capture=tmp_path), tmp_path / "cam00.mp4", RenderOptions("cam00"))
    assert (tmp_path / "cam00.mp4").read_bytes() == b"filmed"
