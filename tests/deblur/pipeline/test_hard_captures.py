"""What real rigs bring."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from blur3d.cli import main
from blur3d.deblur import FitOptions, Scene, fit, load_capture
from blur3d.deblur.pipeline import run as pipeline
from blur3d.deblur.scoring import psnr, read_truth
from blur3d.deblur.synthetic import Stage, make_capture
from blur3d.errors import Blur3dError
from blur3d.io.images import write_image
from blur3d.io.video import read_video, write_video

pytestmark = pytest.mark.slow

STAGE = Stage(cameras=7, frames=10, width=96, height=72)
QUICK = FitOptions(effort=0.1)


def fitted(capture):
    return fit(capture, options=QUICK)


def drift(each, truth):
    """The usual distance from the true path without their offset, where `motion` reports it."""
    errors = each.position(each.times) - truth.positions[each.frames]
    errors = errors[each.body.misfit.numpy() <= 0.3]
    return np.median(np.linalg.norm(errors - np.median(errors, axis=0), axis=1))


def edit(video, change):
    write_video(video, change(list(read_video(video))), STAGE.fps, crf=8, full_chroma=True)


def test_two_objects_that_cross_behind_a_pole_are_counted_and_kept_apart(tmp_path):
    scene = fitted(make_capture(tmp_path, replace(STAGE, objects=2, pole=True)))
    assert [len(each.frames) for each in scene.objects] == [10, 10]
    for truth in read_truth(tmp_path).tracks.values():
        assert min(drift(each, truth) for each in scene.objects) < 0.05
    assert not any(scene.delays.values())


def test_a_late_camera_and_a_dark_one_are_measured(tmp_path):
    make_capture(tmp_path, STAGE)
    edit(tmp_path / "cam03.mp4", lambda frames: frames[:1] * 2 + frames[:-2])
    edit(tmp_path / "cam05.mp4", lambda frames: [np.uint8(0.8 * f + 0.5) for f in frames])
    scene = fit(tmp_path, options=QUICK)
    np.testing.assert_allclose(np.array([*scene.delays.values()]) * 30, 2 * np.eye(7)[3], atol=0.06)
    np.testing.assert_allclose(scene.gains.mean(axis=1), 1 - 0.38 * np.eye(7)[5], atol=0.03)
    assert [note.split()[0] for note in scene.notes] == ["cam03", "cam05"]


def test_three_clips_of_one_length_that_start_apart_show_a_rigid_block(tmp_path):
    make_capture(tmp_path, replace(STAGE, cameras=3, frames=11))
    for camera, start in enumerate((1, 0, 2)):
        edit(tmp_path / f"cam0{camera}.mp4", lambda frames, start=start: frames[start:][:9])
    scene = fitted(tmp_path)
    np.testing.assert_allclose(np.array([*scene.delays.values()]) * 30, [0, 1, -1], atol=0.25)
    assert [each.bends for each in scene.objects] == [False]


def test_what_moves_corrects_a_camera_that_the_plates_cannot(tmp_path, monkeypatch):
    capture = load_capture(make_capture(tmp_path, STAGE))
    right, pose = capture.views[2], capture.views[2].world_from_camera.copy()
    pose[:3, :3] @= Rotation.from_rotvec([1.5 / right.camera.fx, 0, 0]).as_matrix()
    views = *capture.views[:2], replace(right, world_from_camera=pose), *capture.views[3:]
    monkeypatch.setattr(pipeline, "refine_on_plates", lambda views, _: views)
    scene = fit(replace(capture, views=views), options=FitOptions(effort=0.4))
    path, found = read_truth(tmp_path).tracks[0].positions, scene.cameras["cam02"]
    true = replace(found, camera=right.camera, world_from_camera=right.world_from_camera)
    assert np.abs(found.project(path)[0] - true.project(path)[0]).mean() < 0.3
    assert [note.split(" is ")[0] for note in scene.notes] == ["the pose of cam02"]


def test_cameras_all_round(tmp_path):
    scene = fitted(make_capture(tmp_path, replace(STAGE, cameras=10, frames=4, ring=True)))
    assert drift(*scene.objects, read_truth(tmp_path).tracks[0]) < 0.05


def test_two_cameras(tmp_path):
    scene = fitted(make_capture(tmp_path, replace(STAGE, cameras=2)))
    assert drift(*scene.objects, read_truth(tmp_path).tracks[0]) < 0.11  # A quarter of its side.


def test_an_object_that_rests_for_most_of_the_clip_is_not_part_of_the_plate(tmp_path):
    scene = fitted(make_capture(tmp_path, replace(STAGE, cameras=5, frames=24, action="rest")))
    (block,), truth = scene.objects, read_truth(tmp_path)
    (_, resting), (last, _) = truth.frame(0), truth.frame(23)
    assert block.frames == range(24)
    assert psnr(scene.plates["cam00"][resting], last[resting]) > 32
    assert drift(block, truth.tracks[0]) < 0.05


def test_users_masks_choose_what_counts_as_an_object(tmp_path):
    capture = make_capture(tmp_path, replace(STAGE, cameras=5, objects=2))
    block, ball = read_truth(capture).tracks.values()
    for view in load_capture(capture).views:
        rotation, eye = view.world_from_camera[:3, :3], view.world_from_camera[:3, 3]
        for frame, pixel in enumerate(view.camera.project((ball.positions - eye) @ rotation)):
            disc = np.linalg.norm(np.indices((72, 96)).T - pixel[::-1], axis=-1).T < 8
            write_image(capture / f"masks/{view.name}/{frame:03}.png", disc * np.uint8(255))
    (found,) = fitted(capture).objects
    assert drift(found, ball) < 0.05 < drift(found, block)


def test_an_object_exists_only_from_entering_to_leaving(tmp_path):
    capture = make_capture(tmp_path, replace(STAGE, cameras=5, frames=20, action="pass"))
    (block,) = fitted(capture).objects
    assert 2 <= block.frames[0] <= 6 < 13 <= block.frames[-1] <= 17


def test_a_bar_that_bends_keeps_its_nodes(tmp_path):
    stage = Stage(cameras=5, frames=12, width=256, height=192, shutter=0.4, action="bend")
    scene = fitted(make_capture(tmp_path, stage))
    assert [each.bends for each in scene.objects] == [True]
    assert scene.notes[0].startswith("cannot load the networks, so parts that never move")


def test_a_fit_that_explains_little_fails_each_time_and_says_why(tmp_path, capsys):
    capture = load_capture(make_capture(tmp_path / "capture", replace(STAGE, cameras=3)))
    edit(tmp_path / "capture/cam01.mp4", lambda frames: [frame[::-1] for frame in frames[::-1]])
    edit(tmp_path / "capture/cam02.mp4", lambda frames: [np.roll(f, 25, 0) for f in frames])
    command = ["fit", str(capture.path), "-o", str(tmp_path / "scene"), "--effort", "0.1"]
    for _ in range(2):
        assert main(command) == 1
        assert "of what moves unexplained" in capsys.readouterr().err
    assert Scene.load(tmp_path / "scene").errors


def test_a_screen_that_flickers_is_not_taken_for_a_moving_thing(tmp_path):
    stage = replace(STAGE, cameras=4, frames=6, objects=0, screen=True)
    with pytest.raises(Blur3dError, match="unexplained"):
        fit(make_capture(tmp_path, stage), options=QUICK)


@pytest.mark.parametrize(("frames", "note"), [(1, "one frame"), (2, "nothing moves")])
def test_two_cameras_that_see_only_black_still_give_a_scene(tmp_path, frames, note):
    make_capture(tmp_path, Stage(cameras=2, frames=frames, width=32, height=24, objects=0))
    for video in tmp_path.glob("*.mp4"):
        edit(video, lambda frames: [0 * frame for frame in frames])
    scene = fit(tmp_path, options=QUICK)
    assert scene.render("cam00").colour.max() <= 2
    assert note in scene.notes[-1]
