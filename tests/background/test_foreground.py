import cv2
import numpy as np

from blur3d.background.foreground import (
    BACKGROUND,
    FOREGROUND,
    SHADOW,
    align_plate,
    noise_map,
    residual,
    segment,
    soft_mask,
)
from blur3d.background.lighting import relight
from blur3d.background.pixels import gaussian, to_tone
from blur3d.background.registration import warp_affine
from blur3d.restore.synthetic import Swing

WALL = to_tone(Swing(0.5).wall)


def test_relighting_follows_flicker_and_a_soft_shadow_but_not_the_subject():
    shade = 1 - 0.25 * gaussian(cv2.circle(np.zeros((120, 160), "f"), (100, 70), 30, 1, -1), 14)
    lit = WALL * shade[..., None] * np.float32([1.1, 1.0, 0.95])
    frame = cv2.circle(lit.copy(), (40, 40), 12, (0.9, 0.3, 0.2), -1)
    assert np.abs(relight(WALL, frame) - lit).max() < 0.04 < np.abs(WALL - lit).max() / 3


def noisy(picture, seed=0):
    return picture + np.random.default_rng(seed).normal(0, 0.004, picture.shape).astype(np.float32)


def test_a_subject_is_told_from_its_shadow_and_from_noise():
    frame = cv2.circle(WALL.copy(), (40, 40), 12, (0.9, 0.3, 0.2), -1)
    frame[80:100, 90:130] *= 0.75
    labels = segment(noisy(frame), WALL)
    assert (labels[34:46, 34:46] == FOREGROUND).all()
    assert (labels[83:97, 93:127] == SHADOW).all()
    assert (labels[:70, 60:] == BACKGROUND).all()


def test_the_soft_mask_follows_tremor_and_flicker():
    frame = 1.1 * warp_affine(WALL, np.array([[1, 0, 1.5], [0, 1, -1]]))
    frame = noisy(cv2.circle(frame, (40, 40), 12, (0.9, 0.3, 0.2), -1))
    mask = soft_mask(frame, align_plate(WALL, frame))
    assert mask[34:46, 34:46].min() == 1
    assert mask[:, 60:].max() == 0
    assert align_plate(WALL, WALL[::-1, ::-1].copy()) is None


def test_a_faint_ball_stands_out_of_a_noise_map_and_a_flickering_screen_does_not():
    frames = [noisy(WALL, seed) for seed in range(9)]
    for number, frame in enumerate(frames):
        frame[10:40, 10:50] += 0.05 * (-1) ** number
    noise = noise_map(residual(frame, WALL, 1.5) for frame in frames)
    frames[0][78:83, 98:103] += 0.015
    rows, columns = np.nonzero(residual(frames[0], WALL, 1.5) / noise > 7)
    assert len(rows) > 4
    assert np.hypot(rows - 80, columns - 100).max() < 4
