import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blur3d.background.pixels import to_tone
from blur3d.background.registration import (
    camera_move,
    displacement_px,
    drift_px,
    register,
    warp_affine,
)
from blur3d.restore.reader import VideoReader
from blur3d.restore.synthetic import Swing

WALL = to_tone(Swing(0.5).wall)


@given(st.floats(-2, 2), st.floats(-2, 2), st.floats(-0.3, 0.3), st.floats(0.8, 1.2))
def test_tremor_is_found_under_flicker_and_beside_a_subject(x, y, degrees, gain):
    true = cv2.getRotationMatrix2D((80, 60), degrees, 1) + np.array([[0, 0, x], [0, 0, y]])
    frame = warp_affine(to_tone(Swing(0.5).sharp(5)[0]), true) * np.float32(gain)
    assert displacement_px(register(WALL, frame) - true + np.eye(2, 3), WALL.shape) < 0.15


def test_a_subject_before_a_plain_wall_is_no_tremor():
    frames = np.full((2, 120, 160, 3), 0.5, np.float32)
    frames[0, 30:90, 40:90] = frames[1, 32:92, 45:95] = WALL[:60, :50]
    np.testing.assert_array_equal(register(*frames), np.eye(2, 3))


def test_a_camera_is_followed_before_a_wall_with_no_corners():
    rows, columns = np.mgrid[:120, :170]
    shades = 0.5 + 0.2 * np.sin(columns / 9 + np.sin(rows / 14)) * np.cos(rows / 30)
    wall = np.dstack([shades] * 3).astype(np.float32)
    wall[50:70, 75:95] = (
        np.random.default_rng(0).uniform(0.1, 1, (5, 5, 1)).repeat(4, 0).repeat(4, 1)
    )
    before, after = wall[:, 6:166].copy(), wall[:, :160].copy()
    np.testing.assert_array_equal(register(before, after), np.eye(2, 3))
    np.testing.assert_allclose(camera_move(before, after) @ (80, 60, 1), (86, 60, 1), atol=0.3)


def test_a_treadmill_that_fills_most_of_the_picture_is_no_camera(data):
    frames = VideoReader.open(data / "footage/mouse/run.mp4").read([100, 118])
    np.testing.assert_array_equal(camera_move(*frames), np.eye(3))


@pytest.mark.parametrize("scale", [1, 3])
def test_drift_is_what_the_whole_picture_shares(scale):
    wall = to_tone(Swing(scale).wall)
    covered, (height, width, _) = wall.copy(), wall.shape
    covered[: height * 3 // 4, : width * 2 // 3] = np.roll(wall, 9, 1)[
        : height * 3 // 4, : width * 2 // 3
    ]
    assert drift_px([covered, wall, 0.6 * wall]) < 0.3
    assert drift_px([np.roll(wall, 12, 1), wall]) == pytest.approx(12, abs=0.3)


def test_a_plain_wall_tells_no_drift():
    assert drift_px([np.full_like(WALL, 0.5)] * 3) is None
