"""Turning without depth, the rolling shutter, and labels that follow it."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from blur3d import Blur3dError, Camera, Trajectory, Warp, blur

CAMERA, SIZE = Camera(200, 210, 70, 45), (96, 128)
PIXELS = np.stack(np.indices(SIZE)[::-1], axis=-1)


def texture(pixels):
    return 0.5 + 0.4 * np.sin(pixels[..., 0] / 4) * np.cos(pixels[..., 1] / 5)


def steady(turn, travel, readout):
    ends = np.array([[-0.5], [0.5]])
    return Trajectory(ends * travel, ends * turn, readout=readout)


def filmed(turn, travel, readout):
    """A wall 2 m away, as each row sees it at 40 instants of its own."""
    total, rows = 0, (np.arange(SIZE[0]) + 0.5) / SIZE[0] - 0.5
    for share in (np.arange(40) + 0.5) / 40 - 0.5:
        times = (readout * rows + (1 - abs(readout)) * share)[:, None]
        rays = CAMERA.rays(PIXELS) @ Rotation.from_rotvec(times * turn).as_matrix().mT
        centres = (times * travel)[:, None]
        total += texture(CAMERA.project(centres + rays * (2 - centres[..., 2:]) / rays[..., 2:]))
    return total / 40


@given(st.integers(0, 999), st.sampled_from([0, 0.3, 0.8, -0.6]), st.sampled_from([0, 0.08]))
def test_each_row_has_its_own_exposure(seed, readout, speed):
    turn, travel = np.random.default_rng(seed).uniform(-1, 1, (2, 3)) * [[0.06], [speed]]
    depth = np.full(SIZE, 2.0) if speed else None
    out = blur(texture(PIXELS), depth, CAMERA, steady(turn, travel, readout), linear=True)
    error = np.abs(out - filmed(turn, travel, readout))[16:-16, 16:-16]
    assert error.max() < (0.02 if speed and not readout else 0.015)  # Tiles share long shifts.
    assert error.mean() < 0.003


def test_the_paper_model_rolls_too():
    turn, travel = np.array([0.02, 0.06, 0.03]), np.array([0.05, 0.03, 0])
    out = blur(texture(PIXELS), np.full(SIZE, 2.0), CAMERA, steady(turn, travel, 0.7), "paper")
    assert np.abs(out - filmed(turn, travel, 0.7))[16:-16, 16:-16].max() < 0.012


@pytest.mark.parametrize("shape", [(1, 1), (2, 700, 1), (300, 3, 4), (9, 9, 7), (270, 530, 3)])
@pytest.mark.parametrize("readout", [0, 0.5])
def test_turning_keeps_any_shape_and_an_even_colour(shape, readout):
    image, path = np.full(shape, 200, np.uint8), steady([0.05, 0.1, 0.2], [0, 0, 0], readout)
    out = blur(image, None, Camera.from_fov(*shape[1::-1]), path)
    np.testing.assert_array_equal(out, image, strict=True)


@pytest.mark.parametrize("readout", [0, 0.6])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_turning_equals_the_kernels_for_depth_across_blocks(scene, readout, channels):
    image = np.tile(np.dstack([scene.image, scene.image[..., 0] | 128]), (7, 9, 1))[..., :channels]
    path = Trajectory.shake(0, "A2", 3, rotation_rad=0.04)
    path = Trajectory(path.positions, path.rotations, readout=readout)
    arguments, options = (image, None, Camera(600, 600, 280, 170), path), {"alpha": channels == 4}
    fast, exact = (blur(*arguments, samples=n, **options).astype(int) for n in (None, 300))
    assert np.abs(fast - exact).mean() < 0.6
    assert np.abs(fast - exact).max() <= 8
    assert (blur(*arguments, threads=1, **options) == fast).all()


@pytest.mark.parametrize("travel", [0, 0.12])
@pytest.mark.parametrize("readout", [0.9, -0.9])
def test_labels_land_where_the_picture_does(travel, readout):
    mask, depth = np.zeros(SIZE, np.uint8), np.full(SIZE, 8.0)
    mask[12:30, 40:70], depth[12:30, 40:70] = 7, 1
    path = steady([0.03, 0.08, 0.05], [travel, 0, travel], readout)
    shown = blur(np.float32(mask > 0), depth, CAMERA, path, linear=True)
    warp = Warp(path, CAMERA, SIZE, depth)
    moved, (y, x) = warp.mask(mask) == 7, np.nonzero(shown > 0.5)
    assert (moved ^ (shown > 0.5)).sum() < 0.06 * moved.sum() < 0.2 * (moved ^ (mask > 0)).sum()
    assert warp.boxes([40, 12, 70, 30])[0] == pytest.approx(
        [x.min(), y.min(), x.max() + 1, y.max() + 1], abs=1.1
    )
    assert warp.points([54.5, 20.5]) == pytest.approx([x.mean(), y.mean()], abs=0.4)
    assert ((warp.depth(depth) < 2) == moved).all()
    small = warp.mask(mask[::2, ::2]) == 7
    assert (small ^ moved[::2, ::2]).sum() < 0.3 * small.sum()


def test_depth_is_that_of_the_moved_camera():
    path = steady([0, 0.1, 0], [0, 0, 0.4], 0.9)
    warp, depth = Warp(path, CAMERA, SIZE, np.full(SIZE, 2.0)), np.full(SIZE, 2.0)
    time = 0.9 * (80.5 / 96 - 0.5)
    ray = Rotation.from_rotvec([0, 0.1 * time, 0]).apply(CAMERA.rays(np.array([100, 80])))
    assert warp.depth(depth)[80, 100] == pytest.approx((2 - 0.4 * time) / ray[2], rel=1e-3)


def test_what_is_kept_keeps_its_labels():
    keep = PIXELS[..., 1] > 80
    warp = Warp(steady([0, 0.1, 0], [0, 0, 0], 0.9), CAMERA, SIZE, keep=keep)
    assert ((warp.mask(PIXELS[..., 0]) == PIXELS[..., 0])[[70, 90], 60] == [False, True]).all()
    assert warp.points([[60, 90]]).tolist() == [[60, 90]]


def test_a_readout_needs_a_path_that_spans_it():
    with pytest.raises(Blur3dError, match="span the readout"):
        Trajectory(np.zeros((2, 3)), times=[0, 0.01], readout=0.02)


@pytest.mark.parametrize("readout", [0, 0.2])
def test_a_long_streak_in_two_passes_stays_near_the_exact_one_and_has_no_ghosts(scene, readout):
    image = cv2.resize(scene.image, (400, 96))
    depth = np.full((96, 400), 20.0)
    image[:, 198:201], depth[:, 198:201] = 240, 1
    arguments = image, depth, Camera(400, 400, 200, 48), steady([0, 0, 0], [0.5, 0, 0], readout)
    fast, exact = (blur(*arguments, samples=n).astype(float) for n in (None, 600))
    assert np.abs(fast - exact).mean() < 0.7
    image[depth > 1] = 0
    assert np.ptp(blur(*arguments)[48, 130:185]) <= 6  # Forty bare copies would give 45.
