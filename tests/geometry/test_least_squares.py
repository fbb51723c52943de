import numpy as np
import pytest
from scipy.signal import lfilter

from blur3d.geometry.least_squares import Problem, ResidualBlock, Unknowns, variance_factor


def test_a_linear_problem_has_the_textbook_solution_and_covariance():
    random = np.random.default_rng(0)
    x, which = random.normal(size=(40, 1)), np.arange(40) % 2
    y = (1 + which[:, None]) * x + 3 + random.normal(size=(40, 1))
    slopes, shared = Unknowns(np.zeros((2, 1)), 2), Unknowns([[0, 7]], [10, 0])
    term = ResidualBlock(lambda a, b: a * x + b[:, :1] - y, [(slopes, which), (shared, 0 * which)])
    covariance = Problem([term], 1e4).solve().covariance(slopes, shared)
    design = np.c_[x * np.eye(2)[which], np.ones(40)]
    expected = np.linalg.inv(design.T @ design + np.diag([1 / 4, 1 / 4, 1 / 100]))
    np.testing.assert_allclose(covariance, np.pad(expected, (0, 1)), atol=1e-6)
    found = np.r_[slopes.values[:, 0], shared.values[0]]
    np.testing.assert_allclose(found, [*(expected @ design.T @ y)[:, 0], 7], atol=1e-4)


def test_a_block_may_have_a_loss_of_its_own():
    values, rows = np.r_[np.zeros(9), 100][:, None], np.zeros(10, int)
    for scale, expected in (0, 0), (1e4, 10):
        mean = Unknowns([[1]], 1e3)
        Problem([ResidualBlock(lambda own: own - values, [(mean, rows)], scale)], 2).solve()
        assert mean.values[0, 0] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("rho", [0, 0.6])
def test_the_variance_factor_is_that_of_a_mean_of_correlated_noise(rho):
    noise = lfilter([2], [1, -rho], np.random.default_rng(0).normal(size=(4000, 3)), axis=0)
    noise[::500] = 1000
    factor = variance_factor(noise, np.zeros(len(noise), int), 0)
    assert factor == pytest.approx((2 / (1 - rho)) ** 2, rel=0.1)
