import numpy as np

from blur3d.geometry.least_squares import Problem, Table, Term
from blur3d.measure.flight.ballistics import with_likely_lift


def test_a_linear_problem_has_the_textbook_solution_and_covariance():
    random = np.random.default_rng(0)
    x, which = random.normal(size=(40, 1)), np.arange(40) % 2
    y = (1 + which[:, None]) * x + 3 + random.normal(size=(40, 1))
    slopes, shared = Table(np.zeros((2, 1)), 2), Table([[0, 7]], [10, 0])
    term = Term(lambda a, b: a * x + b[:, :1] - y, [(slopes, which), (shared, 0 * which)])
    covariance = Problem([term], 1e4).solve().covariance(slopes, shared)
    design = np.c_[x * np.eye(2)[which], np.ones(40)]
    expected = np.linalg.inv(design.T @ design + np.diag([1 / 4, 1 / 4, 1 / 100]))
    np.testing.assert_allclose(covariance, np.pad(expected, (0, 1)), atol=1e-6)
    found = np.r_[slopes.values[:, 0], shared.values[0]]
    np.testing.assert_allclose(found, [*(expected @ design.T @ y)[:, 0], 7], atol=1e-4)


def test_the_lift_does_not_depend_on_the_prior_that_the_fit_had():
    random = np.random.default_rng(0)
    design = 30 * random.normal(size=(20, 12))
    true = np.r_[0, 0, 1, 500, 0, 0, 0, 0.1, 0, 0, 0, -900]
    data, results = design @ true + random.normal(size=20), []
    for spread in 0.04, 0.2:
        prior = np.diag(np.repeat([0, 0, spread**-2, 0], 3))
        covariance = np.linalg.inv(design.T @ design + prior)
        results.append(with_likely_lift(covariance @ design.T @ data, covariance, 1, spread))
    np.testing.assert_allclose(results[0][0], results[1][0], atol=1e-4)
    np.testing.assert_allclose(results[0][1], results[1][1], atol=1e-6)
