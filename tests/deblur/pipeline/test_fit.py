"""Whole fits of small ray-traced captures, scored against their truth."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from blur3d.cli import main
from blur3d.deblur import FitOptions, Scene, SceneGuide, fit, load_capture, score
from blur3d.deblur.pipeline import run as pipeline
from blur3d.deblur.pipeline.checkpoint import FitCheckpoint
from blur3d.deblur.pipeline.clicks import read_click
from blur3d.deblur.scoring import read_truth, score_images
from blur3d.deblur.synthetic import Stage, make_capture
from blur3d.deblur.synthetic.actors import movers
from blur3d.deblur.synthetic.film import Film
from blur3d.deblur.synthetic.stage import poses, room
from blur3d.errors import Blur3dError
from blur3d.io.video import read_video, write_video

STAGE = Stage(cameras=7, frames=8, width=112, height=84)
QUICK = FitOptions(hold_out=("cam00",), effort=0.25)


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return make_capture(tmp_path_factory.mktemp("capture"), STAGE)


@pytest.fixture(scope="module")
def fitted(capture, tmp_path_factory):
    """The scene's folder, with a copy of the checkpoint that preceded the last training stage."""
    folder, save = tmp_path_factory.mktemp("fit"), FitCheckpoint.save

    def keeping(self, scene, stages):
        scene = save(self, scene, stages)
        if stages == len(pipeline.REFINING) + 1:
            shutil.copytree(self.folder, folder / "killed")
            shutil.copytree(self.folder, folder / "unfinished")
        return scene

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FitCheckpoint, "save", keeping)
        command = ["fit", capture, "-o", folder / "scene", "--hold-out", "cam00", "--effort", 0.25]
        assert main(list(map(str, command))) == 0
    return folder


@pytest.fixture(scope="module")
def video_psnr(capture):
    truth = read_truth(capture)
    frames = enumerate(read_video(capture / "cam00.mp4"))
    return score_images((frame, *truth.frame(index)) for index, frame in frames)["dynamic"].psnr


def refit(fitted, capture, folder, **changes):
    """Another model on the same static field."""
    return fit(
        capture,
        shutil.copytree(fitted / "scene", folder / "scene"),
        replace(QUICK, **changes),
        overwrite=bool(changes),
    )


def test_the_held_out_view_is_sharp_and_the_motion_true(fitted, capture, video_psnr):
    scene = Scene.load(fitted / "scene")
    result = score(scene, capture)
    assert result.images["dynamic"].psnr > video_psnr + 5
    assert result.images["static"].psnr > 32
    assert result.motion[0].relative_path_error < 0.01
    assert result.motion[0].relative_velocity_error < 0.05
    assert result.motion[0].offset < 0.04
    assert scene.shutter == pytest.approx(STAGE.shutter, abs=0.06)
    assert (len(scene.objects), len(scene.movers.lights), scene.notes) == (1, 1, ())
    assert not scene.objects[0].bends
    assert list(scene.errors) == scene.training_cameras
    assert all(psnr > 25 and left < 0.1 for psnr, left in scene.errors.values())


def test_the_scene_guides_restore_to_a_sharper_video(fitted, capture, tmp_path):
    film = Film.of(STAGE, poses(STAGE)[1], room(STAGE))
    sharp = [film.expose([movers(STAGE)[0].parts(frame)] * 4)[0] for frame in range(STAGE.frames)]
    errors = []
    for name, more in ("plain", []), ("guided", ["--scene", fitted / "scene"]):
        output = tmp_path / f"{name}.mp4"
        command = ["restore", capture / "cam01.mp4", "-o", output, "--workers", 1, *more]
        assert main(list(map(str, command))) == 0
        errors.append(np.square(np.array(list(read_video(output)), float) - sharp).mean())
    assert errors[1] < 0.85 * errors[0]
    with pytest.raises(Blur3dError, match="was not fitted to the take"):
        SceneGuide.of(fitted / "scene", capture / "cam00.mp4")


def test_the_kernel_model_beats_no_blur_model(fitted, capture, tmp_path):
    kernel, none = (
        score(refit(fitted, capture, tmp_path / b, blur=b), capture) for b in ("kernel", "none")
    )
    assert kernel.images["dynamic"].psnr > none.images["dynamic"].psnr + 3
    assert kernel.motion[0].speed_cosine > 0.98
    assert none.shutter is None


def test_a_killed_fit_resumes_to_the_same_scene(fitted, capture, capsys):
    with pytest.raises(Blur3dError, match="not finished"):
        Scene.load(fitted / "killed")
    fit(capture, fitted / "killed", QUICK, show=True)
    assert "after stage 4 of 6" in capsys.readouterr().err
    resumed, unbroken = (
        {f.name: f.read_bytes() for f in (fitted / n).iterdir()} for n in ("killed", "scene")
    )
    assert resumed == unbroken


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"effort": 0.3}, {"hold_out": ("cam01",)}, "video"]
)
def test_nothing_is_reused_after_a_change(fitted, capture, tmp_path, monkeypatch, change):
    def afresh(*_):
        raise InterruptedError

    monkeypatch.setattr(pipeline._Job, "_background", afresh)
    copy = shutil.copytree(capture, tmp_path / "capture", copy_function=shutil.copy)
    assert refit(fitted, copy, tmp_path / "same").objects
    if change == "video":
        write_video(copy / "cam02.mp4", read_video(capture / "cam03.mp4"), STAGE.fps)
    scene = shutil.copytree(fitted / "scene", tmp_path / "scene")
    options = QUICK if change == "video" else replace(QUICK, **change)
    with pytest.raises(Blur3dError, match="another capture, or with other options"):
        fit(copy, scene, options)
    with pytest.raises(InterruptedError):
        fit(copy, scene, options, overwrite=True)
    assert Scene.load(scene).objects, "the old scene stays until the new one is whole"


def test_a_resumed_fit_of_release_0_5_still_looks_for_small_balls(
    fitted, capture, tmp_path, monkeypatch
):
    def searched(*_):
        raise InterruptedError

    killed = shutil.copytree(fitted / "unfinished", tmp_path / "scene")
    index = json.loads((file := killed / "checkpoint/scene.json").read_text())
    del index["fit"]["small_balls"]
    file.write_text(json.dumps(index))
    monkeypatch.setattr(pipeline, "with_small_balls", searched)
    with pytest.raises(InterruptedError):
        fit(capture, killed, QUICK)


def test_a_clip_in_which_nothing_moves_gives_a_static_scene(tmp_path, capsys):
    still = make_capture(
        tmp_path / "still", replace(STAGE, objects=0, frames=4, cameras=4, width=64, height=48)
    )
    assert main(["fit", str(still), "-o", str(tmp_path / "scene"), "--effort", "0.1"]) == 0
    assert "nothing moves" in capsys.readouterr().out
    scene = Scene.load(tmp_path / "scene")
    assert (scene.objects, scene.shutter) == ((), None)
    assert score(scene, still).images["whole"].psnr > 28


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--hold-out", "cam99"], "no camera 'cam99'"),
        (["--hold-out", "cam00,cam01,cam02", "--hold-out", "cam03,cam04,cam05"], "fewer than two"),
        (["--hold-out-every", "1"], "2 or more"),
        (["--device", "cuda:99"], "has no device cuda:99"),
        (["--device", "tpu"], "has no device tpu"),
        (["--effort", "0"], "above 0"),
        (["--seed", "-1"], "0 or more"),
        (["--without", "kernel"], "needs --blur kernel"),
        (["--subject", "cam01:3"], "CAMERA:FRAME:U,V"),
        (["--subject", "cam99:3:5,5"], "no camera 'cam99'"),
        (["--subject", "cam01:8:5,5"], "choose one such as 7"),
        (["--subject", "cam01:3:5,90"], "outside the 112×84 pixels"),
        (["--subject", "cam01:3:5,5", "--hold-out", "cam01"], "held out"),
    ],
)
def test_bad_options_are_refused_before_any_work(capture, tmp_path, capsys, options, message):
    assert main(["fit", str(capture), "-o", str(tmp_path / "scene"), *options]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "scene").exists()


def test_a_click_is_carried_into_a_shrunk_part_of_the_clip(capture):
    part = load_capture(capture, "2:8:2", 0.5)
    click = read_click("cam02:6:40.5,20.5", part, part.views[1:])
    assert (click.camera, click.frame) == (1, 2)
    np.testing.assert_allclose(click.pixel, (20, 10), atol=1e-6)


def test_a_click_makes_another_fit_and_needs_the_networks(fitted, capture, tmp_path):
    scene, options = tmp_path / "scene", replace(QUICK, subjects="cam01:3:56,30")
    with pytest.raises(Blur3dError, match="with other options"):
        fit(capture, shutil.copytree(fitted / "scene", scene), options)
    with pytest.raises(Blur3dError, match="cannot load the networks"):
        fit(capture, scene, options, overwrite=True)


def test_the_capture_is_not_its_own_output(capture):
    with pytest.raises(Blur3dError, match="the capture itself"):
        fit(capture, capture)


@pytest.mark.parametrize("name", ["scene.json", "checkpoint/weights.pt"])
def test_other_files_in_the_output_are_not_lost(capture, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(Blur3dError, match="name a"):
        fit(capture, tmp_path)
    assert (tmp_path / name).read_text() == "{}"
