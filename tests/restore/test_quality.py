"""Whole videos against their sharp truth."""

from fractions import Fraction

import cv2
import numpy as np
import pytest

from blur3d import Blur3dError
from blur3d.colour import HLG, to_linear
from blur3d.io.images import read_image, write_image
from blur3d.io.video import probe_video, read_stored, read_video
from blur3d.restore import read_layers, restore
from blur3d.restore.synthetic import Swing, to_codes

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("shutter", [0.45, 1.0])
def test_the_shutter_is_found_and_every_frame_gains(studio, shutter):
    video = studio.video(frames=studio.filmed(shutter))
    report = restore(video, "out.mp4")
    assert report.exposure_s * 30 == pytest.approx(shutter, abs=0.1)
    assert report.streak_px == pytest.approx(10 * shutter, rel=0.3)
    assert studio.gains(video, video.with_name("out.mp4")).min() > 3


def test_what_is_far_from_the_subject_stays_bit_for_bit(studio, known_shutter):
    restore(studio.video(), "out.mp4")
    swept = np.max([studio.scene.sharp(time)[1] for time in np.arange(2, 12, 0.25)], axis=0) > 0
    far = cv2.dilate(swept.astype(np.uint8), np.ones((17, 17))) == 0
    result = np.array(list(read_video(studio.lab.root / "out.mp4")))
    assert far.mean() > 0.3
    np.testing.assert_array_equal(result[:, far], np.array(studio.filmed())[:, far])


@pytest.mark.parametrize("times", [range(3, 11), [4] * 8], ids=["moving", "still"])
def test_a_sharp_video_comes_back_as_it_was(studio, times):
    video = studio.video(frames=studio.sharp(times), options={"crf": "18"})
    assert str(restore(video, "out.mp4")) == "changed none of 8 frames, which look sharp or still"
    np.testing.assert_array_equal(
        list(read_video(video.with_name("out.mp4"))), list(read_video(video))
    )


def shaken(frames, reach, flicker=0.0):
    random = np.random.default_rng(0)
    for frame in frames:
        move = np.c_[np.eye(2), random.uniform(-reach, reach, 2)]
        light = cv2.warpAffine(
            to_linear(frame / 255),
            move,
            (160, 120),
            flags=cv2.INTER_CUBIC,
            borderMode=cv2.BORDER_REFLECT,
        )
        yield to_codes(light * random.uniform(1 - flicker, 1))


def test_tremor_and_flicker_are_followed_and_kept(studio, known_shutter):
    filmed, truth = (list(shaken(clip, 0.7, 0.25)) for clip in (studio.filmed(), studio.sharp()))
    restore(studio.video(frames=filmed), "out.mp4")
    assert studio.gains(filmed, studio.lab.root / "out.mp4", truth).min() > 3


@pytest.mark.parametrize("fast", [False, True])
def test_a_hand_held_camera_gains_in_every_frame_and_does_not_flicker(studio, fast):
    filmed, truth = studio.handheld()
    report = restore(video := studio.video(frames=filmed), "out.mp4", fast=fast)
    assert (report.restored, report.unsteady, report.exposure_s) == (8, 8, 0)
    result = list(read_video(video.with_name("out.mp4")))
    assert studio.gains(filmed, result, truth).min() > (1.5 if fast else 2)
    before, after = (np.diff(np.array(c, float) - truth, axis=0).std() for c in (filmed, result))
    assert after < 0.8 * before


def test_a_moving_camera_has_slow_motion_but_no_mattes(studio, command):
    studio.video(frames=studio.handheld(times=(3, 4, 5, 6))[0])
    assert command("restore", "in.mp4", "-o", "slow.mp4", "--slow", 2) == (0, "")
    filmed, truth = studio.handheld(times=(3.5, 4.5, 5.5))
    between = list(read_video(studio.lab.root / "slow.mp4"))[1::2]
    gains = studio.gains(filmed, between, truth)  # Over a frame filmed at that very instant.
    assert gains.min() > 0
    assert gains.mean() > 1.5
    status, error = command("restore", "in.mp4", "-o", "out.mp4", "--mattes", "out-mattes")
    assert (status, error.count("\n"), "in.mp4 does not hold still" in error) == (1, 1, True)
    assert not list(studio.lab.root.glob("*out*"))
    with pytest.raises(Blur3dError, match="does not hold still"):
        next(read_layers("in.mp4"))


def test_a_swung_ball_comes_back_round(studio, known_shutter):
    scene, times = Swing(swung=True), range(5, 9)
    filmed = [to_codes(scene.exposed(time, 0.8)) for time in times]
    restore(studio.video(frames=filmed), "out.mp4")
    truth = [to_codes(scene.sharp(time)[0]) for time in times]
    assert studio.gains(filmed, studio.lab.root / "out.mp4", truth)[1:-1].min() > 6


def test_a_subject_that_jumps_about_does_no_harm(studio, known_shutter):
    times = 3, 9, 5, 12, 1, 7, 10, 2
    restore(video := studio.video(frames=studio.filmed(times=times)), "out.mp4")
    assert studio.gains(video, video.with_name("out.mp4"), studio.sharp(times)).min() > -0.3


def test_frames_stand_at_their_timestamps(studio, known_shutter):
    times = 3, 4, 5, 6.5, 7.5, 9.5, 10.5, 11.5
    stamps = [round(2 * (time - 3)) for time in times]
    video = studio.lossless(
        "in.mp4", studio.filmed(times=times), stamps=stamps, tick=Fraction(1, 60)
    )
    restore(video, result := video.with_name("out.mp4"))
    np.testing.assert_array_equal(probe_video(result).times, probe_video(video).times)
    assert studio.gains(video, result, studio.sharp(times)).min() > 3


def test_dim_footage_gains_too(studio, known_shutter):
    filmed, truth = (
        [to_codes(to_linear(f / 255) / 20) for f in clip]
        for clip in (studio.filmed(), studio.sharp())
    )
    restore(studio.video(frames=filmed), "out.mp4")
    assert studio.gains(filmed, studio.lab.root / "out.mp4", truth).min() > 3


def test_hdr_is_restored_above_white_and_stays_hdr(studio, known_shutter):
    import av

    def frame(light):
        coded = np.rint(65535 * HLG.from_linear(3.5 * light)).astype(np.uint16)
        return av.VideoFrame.from_ndarray(coded, "rgb48le")

    frames = [frame(studio.scene.exposed(time, 0.8)) for time in studio.times]
    video = studio.video("in.mkv", frames, codec="ffv1", layout="gbrp10le", color_trc=18)
    restore(video, result := video.with_name("out.mkv"))
    info = probe_video(result)
    assert (info.curve, info.coding.bit_depth) == (HLG, 10)
    before, after = (next(read_stored(probe_video(path), [4])).light() for path in (video, result))
    true = 3.5 * studio.scene.sharp(7)[0]
    assert np.mean((after - true) ** 2) < np.mean((before - true) ** 2) / 2


def test_slow_motion_is_sharp_between_the_frames_and_has_mattes(studio, known_shutter):
    restore(studio.video(), "slow", slow=4, mattes="mattes")
    times = np.arange(3, 10.1, 0.25).tolist()
    pictures, mattes = (
        [read_image(f).pixels for f in sorted(studio.lab.root.glob(f"{name}/*.png"))]
        for name in ("slow", "mattes")
    )
    assert studio.gains(studio.filmed(times=times), pictures, studio.sharp(times)).min() > 2
    for time, matte in zip(times, mattes, strict=True):
        found, true = matte > 127, studio.scene.sharp(time)[1] > 0.5
        assert (found & true).sum() / (found | true).sum() > 0.8


def test_the_layers_are_upright_and_in_seconds(studio, known_shutter):
    stored = [np.ascontiguousarray(np.rot90(frame, -1)) for frame in studio.filmed()]
    first, second = read_layers(
        studio.lossless("in.mp4", stored, turn=(90, False, False)), slice(2, 6, 3)
    )
    assert (first.number, second.number, second.time_s) == (2, 5, pytest.approx(5 / 30))
    scene = studio.scene
    x, y = scene.ball_at(5).round().astype(int)
    true = 30 * (scene.ball_at(5.5) - scene.ball_at(4.5))
    assert np.linalg.norm(first.velocity[y, x] - true) < 0.03 * np.linalg.norm(true)
    assert np.abs(first.plate - scene.wall).mean() < 0.005
    matte = first.matte[..., None]
    for picture in matte * first.colour + (1 - matte) * first.plate, first.sharp:
        assert np.abs(picture - scene.sharp(5)[0]).mean() < 0.005


@pytest.mark.parametrize("name", ["empty.png", "empty.mp4"])
def test_a_background_shows_what_the_video_never_does(studio, known_shutter, name):
    wall, video = (
        to_codes(studio.scene.wall * 0.8),
        studio.video(frames=studio.filmed(times=[4, 5, 6])),
    )
    path = studio.lab.root / name
    write_image(
        path, cv2.resize(wall, (320, 240), interpolation=cv2.INTER_CUBIC)
    ) if "png" in name else studio.video(name, [wall] * 4)
    alone, helped = (next(read_layers(video, background=given)).plate for given in (None, path))
    assert np.abs(helped - studio.scene.wall).max() < 0.1 < np.abs(alone - studio.scene.wall).max()


def test_another_scenes_background_is_refused(studio):
    wall = to_codes(studio.scene.wall)
    write_image("other.png", wall[::-1, ::-1])
    write_image("square.png", wall[:, :120])
    with pytest.raises(Blur3dError, match="does not show the scene"):
        restore(studio.video(), "out.mp4", background="other.png")
    with pytest.raises(Blur3dError, match=r"square\.png is 120×120"):
        restore(studio.video(), "out.mp4", background="square.png")


def test_a_real_man_gains_in_every_frame(studio, data):
    video = data / "footage/balance/cam03.mp4"
    restore(video, "out.mp4", frames=slice(8))
    truth = list(read_video(data / "footage/balance/truth/cam03.mkv", range(8)))
    gains = studio.gains(list(read_video(video, range(8))), studio.lab.root / "out.mp4", truth)
    assert gains.min() > 0
    assert gains.mean() > 4.5
