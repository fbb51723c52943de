"""What real rigs bring. Most of these need only the static field and the first tracks."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from blur3d.deblur import FitOptions, fit, load_capture
from blur3d.deblur.fitting import background, objects, pipeline
from blur3d.deblur.fitting.following import follow
from blur3d.deblur.scoring import psnr, read_truth
from blur3d.deblur.synthetic import Stage, make_capture
from blur3d.io.images import write_image
from blur3d.io.video import read_video, write_video

STAGE = Stage(cameras=7, frames=10, width=96, height=72)
QUICK = FitOptions(effort=0.1)


def tracked(capture, effort=0.1):
    """A fit up to its first tracks, over a static field of the two coarse levels only."""
    job = pipeline._Job(load_capture(capture), FitOptions(effort=effort), False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(background, "LEVELS", background.LEVELS[:2])
        patch.setattr(background, "_CELL_PX", 1.6)
        job.backdrop = job._static().backdrop
    return job, *job.tracking


def followed(job):
    bench = job._bench(2, lambda error: None)
    return bench, follow(bench, job._no_movers())


def gap(job, track, truth):
    """The usual distance from the true path, in metres."""
    errors = job.world.points(track.positions) - truth.positions[track.frames]
    return np.median(np.linalg.norm(errors, axis=1))


def edit(video, change):
    write_video(video, change(list(read_video(video))), STAGE.fps, crf=8, full_chroma=True)


def test_two_objects_that_cross_behind_a_pole_are_counted_and_kept_apart(tmp_path):
    job, tracks, delays = tracked(make_capture(tmp_path, replace(STAGE, objects=2, pole=True)))
    assert [len(track.frames) for track in tracks] == [10, 10]
    for truth in read_truth(tmp_path).tracks.values():
        assert min(gap(job, track, truth) for track in tracks) < 0.08
    assert not delays.any()


def test_a_late_camera_and_a_dark_one_are_measured(tmp_path):
    make_capture(tmp_path, STAGE)
    edit(tmp_path / "cam03.mp4", lambda frames: frames[:1] * 2 + frames[:-2])
    edit(tmp_path / "cam05.mp4", lambda frames: [np.uint8(0.8 * f + 0.5) for f in frames])
    scene = fit(tmp_path, options=QUICK)
    np.testing.assert_allclose(np.array([*scene.delays.values()]) * 30, 2 * np.eye(7)[3], atol=0.06)
    np.testing.assert_allclose(scene.gains.mean(axis=1), 1 - 0.38 * np.eye(7)[5], atol=0.03)
    assert [note.split()[0] for note in scene.notes] == ["cam03", "cam05"]


def test_cameras_all_round(tmp_path):
    job, (track,), _ = tracked(
        make_capture(tmp_path, replace(STAGE, cameras=10, frames=4, ring=True))
    )
    assert len(job.backdrop.atlas.charts) > 1
    assert gap(job, track, read_truth(tmp_path).tracks[0]) < 0.05


def test_an_object_that_rests_for_most_of_the_clip_is_not_part_of_the_background(tmp_path):
    job, tracks, _ = tracked(
        make_capture(tmp_path, replace(STAGE, cameras=5, frames=24, action="rest"))
    )
    assert tracks[0].frames == range(24)
    truth = read_truth(tmp_path)
    (_, resting), (last, _) = truth.frame(0), truth.frame(23)
    assert psnr(job.footage.plate(0)[resting], last[resting]) > 32
    assert gap(job, tracks[0], truth.tracks[0]) < 0.11  # A quarter of the block's side.


def test_users_masks_choose_what_counts_as_an_object(tmp_path):
    stage = replace(STAGE, cameras=5, frames=6, objects=2)
    capture = make_capture(tmp_path, stage)
    block, ball = read_truth(capture).tracks.values()
    for view in load_capture(capture).views:
        rotation, eye = view.world_from_camera[:3, :3], view.world_from_camera[:3, 3]
        for frame, pixel in enumerate(view.camera.project((ball.positions - eye) @ rotation)):
            disc = np.linalg.norm(np.indices((72, 96)).T - pixel[::-1], axis=-1).T < 8
            write_image(capture / f"masks/{view.name}/{frame:03}.png", disc * np.uint8(255))
    job, (track,), _ = tracked(capture)
    assert gap(job, track, ball) < 0.05 < gap(job, track, block)


def test_an_object_exists_only_from_entering_to_leaving(tmp_path):
    job, *_ = tracked(make_capture(tmp_path, replace(STAGE, cameras=5, frames=20, action="pass")))
    (block,) = objects.confirmed(*followed(job)).bodies
    assert 2 <= block.motion.first <= 6 < 13 <= block.motion.last <= 17


def test_a_bar_that_bends_is_fitted_with_a_bend(tmp_path):
    stage = Stage(cameras=5, frames=12, width=256, height=192, shutter=0.4, action="bend")
    job, *_ = tracked(make_capture(tmp_path, stage), effort=0.3)
    bench, movers = followed(job)
    assert [b.bends for b in objects.bent_or_rigid(replace(bench, effort=1.4), movers).bodies] == [
        True
    ]


def test_motion_that_fits_no_object_is_rendered_and_reported(tmp_path):
    stage = replace(STAGE, cameras=4, frames=4, objects=0, screen=True)
    scene = fit(make_capture(tmp_path, stage), options=QUICK)
    assert any("no object explains" in note for note in scene.notes)
    without, truth = (
        replace(scene, movers=replace(scene.movers, remainders=())),
        read_truth(tmp_path),
    )
    sharp, moving = (np.array(parts) for parts in zip(*map(truth.frame, scene.frames), strict=True))
    inside = ndimage.binary_erosion(moving, np.ones((1, 3, 3)))
    shown, missing = (
        np.array([s.render("cam00", t).colour for t in s.times]) for s in (scene, without)
    )
    assert psnr(shown[inside], sharp[inside]) > psnr(missing[inside], sharp[inside]) + 6


@pytest.mark.parametrize("frames", [1, 2])
def test_two_cameras_that_see_only_black_still_give_a_scene(tmp_path, frames):
    make_capture(tmp_path, Stage(cameras=2, frames=frames, width=32, height=24, objects=0))
    for video in tmp_path.glob("*.mp4"):
        edit(video, lambda frames: [0 * frame for frame in frames])
    assert fit(tmp_path, options=QUICK).render("cam00").colour.max() <= 2
