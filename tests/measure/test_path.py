"""The path through single frames' measurements, and its errors."""

import numpy as np
import pytest

from blur3d.measure.video.path import _solve_tridiagonal, smooth

SHUTTER, ERRORS = 0.7, np.array([0.4, 1.0, 1e4])


def measure(motion, times, rng, errors=ERRORS):
    """`motion` gives places at any time. Returns the true velocities and what `smooth` takes."""
    velocities = (motion(times + 1e-4) - motion(times - 1e-4)) / 2e-4
    exact = np.stack([motion(times), SHUTTER * velocities, 0 * velocities], axis=1)
    measured = exact + rng.normal(0, ERRORS[:, None], exact.shape) * [[1], [1], [0]]
    precisions = np.tile(np.eye(2) / errors[:, None, None] ** 2, (len(times), 1, 1, 1))
    return velocities, (times, measured, precisions, np.zeros((len(times), 2)))


def waving(times):
    return np.c_[40 * np.sin(0.4 * times), 5 * times + 20 * np.cos(0.25 * times)]


@pytest.mark.parametrize("claimed", [1, 0.25])
def test_errors_cover_the_truth_even_if_the_frames_claim_too_much(claimed):
    rng, scores, shutters = np.random.default_rng(0), [], []
    for _ in range(4):
        times = np.arange(40) + rng.uniform(-0.1, 0.1, 40)
        velocities, given = measure(waving, times, rng, claimed * ERRORS)
        states, covariances, shutter, _ = smooth(*given)
        scores.append((states[:, 1] - velocities) / np.sqrt(covariances[:, [2, 3], [2, 3]]))
        shutters.append(shutter)
    assert 0.9 < np.mean(np.abs(scores) < 2) < 0.995
    assert np.mean(shutters) == pytest.approx(SHUTTER, abs=0.02)


def test_a_bounce_and_a_stray_frame_spoil_no_others():
    def bouncing(times):
        return np.c_[8 * times, 20 * np.abs(times - 10.5) - (times - 10.5) ** 2 / 2]

    velocities, given = measure(bouncing, np.arange(22.0), np.random.default_rng(1))
    given[1][4, 0] += 15
    states, covariances, _, _ = smooth(*given)
    clear = np.r_[:10, 12:22]
    errors = np.sqrt(covariances[:, [2, 3], [2, 3]])[clear]
    assert np.all(np.abs(states[:, 1] - velocities)[clear] < 3 * errors)
    assert np.median(errors) < ERRORS[1] / SHUTTER / 2  # Half of what one streak would give.


def test_the_block_solver_gives_the_dense_inverse():
    rng, dense = np.random.default_rng(2), np.eye(24)
    for row in range(0, 18, 6):
        dense[row : row + 12, row : row + 12] += (root := rng.normal(size=(12, 12))) @ root.T
    sides, rows = rng.normal(size=(4, 6, 2)), np.arange(4)
    blocks, inverse = (m.reshape(4, 6, 4, 6).swapaxes(1, 2) for m in (dense, np.linalg.inv(dense)))
    solved, own, beside = _solve_tridiagonal(blocks[rows, rows], blocks[rows[:-1], rows[1:]], sides)
    np.testing.assert_allclose(dense @ solved.reshape(24, 2), sides.reshape(24, 2), atol=1e-9)
    np.testing.assert_allclose(own, inverse[rows, rows], atol=1e-9)
    np.testing.assert_allclose(beside, inverse[rows[:-1], rows[1:]], atol=1e-9)
