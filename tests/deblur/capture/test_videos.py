"""Cameras are paired by time, and give true light."""

from fractions import Fraction

import numpy as np
import pytest

from blur3d.colour import HLG, to_linear
from blur3d.deblur.capture import load_capture
from blur3d.errors import Blur3dError


def numbers(studio, view):
    return [number for _, number in studio.shown(view)]


def test_a_dropped_frame_does_not_shift_the_later_ones(studio):
    studio.llff()
    studio.videos(frames=8)
    studio.stamped(1, 24 * np.array([0, 1, 2, 4, 5, 6, 7]))
    capture = load_capture(studio.root)
    assert numbers(studio, capture.views[1]) == [0, 1, 2, 2, 3, 4, 5, 6]
    assert capture.views[1].instants == pytest.approx([0, 1, 2, 2, 4, 5, 6, 7])
    assert capture.notes == ("cam01 dropped frame 3; the nearest in time stands in",)


@pytest.mark.parametrize("frames", [None, "5::3"])
def test_a_slow_stretch_does_not_shift_the_later_frames(studio, frames):
    studio.llff()
    stamps = np.cumsum([0, *[20] * 10, *[25] * 12, *[20] * 10])
    for camera in range(3):
        studio.stamped(camera, stamps if camera == 1 else 20 * np.arange(36), 30)
    capture = load_capture(studio.root, frames)
    view, beats = capture.views[1], np.array(capture.frame_numbers)
    nearest = np.abs(stamps - 20 * beats[:, None]).argmin(axis=1)
    assert (beats[-1], nearest[-1]) == (35, 32)
    assert numbers(studio, view) == (nearest % 23).tolist()
    np.testing.assert_allclose(beats[0] / 30 + view.instants / capture.fps, stamps[nearest] / 600)


def test_29_97_does_not_drift_beside_30(studio):
    studio.llff()
    for camera, step in enumerate([1000, 1001, 1000]):
        studio.stamped(camera, step * np.arange(1100), Fraction(30000, step), Fraction(1, 30000))
    capture = load_capture(studio.root, "1001:1004")
    assert capture.fps == 30
    assert numbers(studio, capture.views[0]) == [n % 23 for n in (1001, 1002, 1003)]
    assert numbers(studio, capture.views[1]) == [n % 23 for n in (1000, 1001, 1002)]
    np.testing.assert_allclose(capture.views[1].instants, [0, 1.001, 2.002], atol=1e-9)


def test_videos_of_other_rates_give_all_their_frames(studio):
    studio.llff()
    studio.videos()
    studio.video(1, frames=9, fps=50)
    capture = load_capture(studio.root)
    assert (capture.fps, capture.views[1].interval) == (25, 0.5)
    assert numbers(studio, capture.views[1]) == list(range(7))
    np.testing.assert_allclose(capture.views[1].instants, np.arange(7) / 2)


def test_a_stated_rate_overrules_a_misstated_one(studio):
    studio.llff()
    studio.videos()
    studio.video(1, fps=50)
    capture = load_capture(studio.root, fps=100)
    assert (capture.fps, numbers(studio, capture.views[1])) == (100, [0, 1, 2, 3])


def test_a_video_of_mostly_pauses_is_refused(studio):
    studio.llff()
    studio.videos()
    studio.stamped(1, 24 * np.array([0, 1, 2, 500]))
    with pytest.raises(Blur3dError, match=r"cam01\.mp4 has only 4 frames in the time of 501"):
        load_capture(studio.root)


def test_without_a_rate_time_counts_in_frames(studio):
    studio.llff()
    studio.images("{name}/{frame}.png")
    capture = load_capture(studio.root, "::2")
    assert capture.fps == 1 / 2
    assert "speeds are per frame" in capture.notes[0]


def test_masks_follow_the_frames_that_they_were_drawn_on(studio):
    studio.llff()
    studio.videos(frames=6)
    studio.stamped(1, 24 * np.array([0, 1, 3, 4, 5]))
    for number in range(5):
        studio.image(f"masks/cam01/{number}.png", np.eye(48, 64, 8 * number, np.uint8))
    view = load_capture(studio.root).views[1]
    assert [mask[0].argmax() // 8 for mask in view.object_masks()] == numbers(studio, view)


@pytest.mark.parametrize("calibrated", ["stored", "shown"])
def test_wide_pixels_widen_the_lens(studio, calibrated):
    studio.llff()
    studio.size = (64, 48) if calibrated == "stored" else (32, 48)
    for camera in range(3):
        studio.stamped(camera, [0, 24], sample_aspect_ratio=Fraction(2))
    view, stretch = load_capture(studio.root).views[0], 2 if calibrated == "stored" else 1
    assert next(view.frames()).shape == (48, 64 * stretch, 3)
    assert (view.camera.fx, view.camera.fy) == pytest.approx((70 * stretch, 70))


def test_hdr_highlights_keep_their_light_in_all_cameras(studio):
    studio.llff()
    light = np.array([[0.2, 0.6], [0.2, 1.5], [0.2, 3.0]])
    for camera, pair in enumerate(light):
        levels = np.rint(255 * HLG.from_linear(pair)).astype(np.uint8)
        frame = np.broadcast_to(levels.repeat(32)[:, None], (48, 64, 3)).copy()
        studio.stamped(camera, [0, 24], frames=[frame] * 2, pix_fmt="yuv420p10le", color_trc=18)
    frames = np.array([next(view.frames()) for view in load_capture(studio.root).views])
    np.testing.assert_allclose(to_linear(frames[:, 9, [9, 50], 1] / 255), light / 3, rtol=0.04)
