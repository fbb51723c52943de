import cv2
import numpy as np
import pytest

from blur3d.background.pixels import to_tone
from blur3d.background.plate import blend, plate_weights, stratified_sample
from blur3d.restore.synthetic import Swing

WALL = to_tone(Swing(0.5).wall)


def test_the_plate_is_clean_where_the_subject_stays_for_most_of_the_clip():
    random, frames = np.random.default_rng(0), []
    for x in [10, 130, *(70 + random.integers(-4, 5, 14))]:
        frame = WALL + random.normal(0, 0.003, WALL.shape).astype(np.float32)
        frames.append(
            cv2.circle(frame, (int(x), 60 + int(random.integers(-3, 4))), 22, (0.8, 0.4, 0.3), -1)
        )
    assert np.abs(np.median(frames, axis=0) - WALL).max() > 0.2
    assert np.abs(blend(frames, plate_weights(frames)) - WALL).max() < 0.03


@pytest.mark.parametrize("period", [5, 10, 20, 40])
def test_a_plates_samples_catch_a_repeated_motion_in_many_poses(period):
    frames = stratified_sample(range(240), 24)
    assert frames == sorted(set(frames))
    assert len(frames) == 24
    assert len({frame % period for frame in frames}) >= min(period, 24) / 2
    assert stratified_sample(range(3, 20), 24) == list(range(3, 20))


def test_a_ball_too_small_for_the_thumbnails_leaves_no_ghost():
    wall = cv2.resize(WALL, None, fx=4, fy=4)
    frames = [cv2.circle(wall.copy(), (40 + 45 * n, 200), 2, (1, 1, 1), -1) for n in range(12)]
    weights = plate_weights(
        [cv2.resize(f, (160, 120), interpolation=cv2.INTER_AREA) for f in frames]
    )
    assert np.abs(np.mean(frames, axis=0) - wall).max() > 0.03
    assert np.abs(blend(frames, weights) - wall).max() < 0.005


def test_a_ball_that_rests_for_most_of_the_clip_is_no_background():
    frames = [WALL.copy() for _ in range(24)]
    for frame in frames[:20]:
        cv2.circle(frame, (70, 50), 7, (0.9, 0.3, 0.2), -1)
    assert np.abs(blend(frames, plate_weights(frames)) - WALL).max() < 0.03


def test_a_plain_subject_that_pauses_before_blinds_is_no_background():
    blinds = WALL + np.float32(0.15) * (np.arange(120) // 2 % 2).astype(np.float32)[:, None, None]
    frames = [blinds.copy() for _ in range(24)]
    for frame, x in zip(frames[8:11], (55, 70, 85), strict=True):
        cv2.circle(frame, (x, 60), 24, (0.9, 0.4, 0.2), -1)
    assert np.abs(blend(frames, plate_weights(frames)) - blinds).max() < 0.03


def test_a_shadow_that_lies_in_most_frames_stays_out_of_the_plate():
    floor = np.random.default_rng(0).uniform(0.4, 0.8, (48, 64, 1)).repeat(3, axis=2)
    samples = [floor.astype(np.float32) for _ in range(12)]
    for index in 0, 1, 3, 4, 6, 7, 9, 10:
        samples[index][14:34, 20:44] *= 0.75
    shares = plate_weights(samples, None, 10_000)
    plate = sum(sample * share[..., None] for sample, share in zip(samples, shares, strict=True))
    assert np.abs(plate - floor)[17:31, 23:41].max() < 0.02
