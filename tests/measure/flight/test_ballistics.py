import numpy as np

from blur3d.measure.flight.ballistics import marginalise_lift


def test_the_lift_does_not_depend_on_the_prior_that_the_fit_had():
    random = np.random.default_rng(0)
    design = 30 * random.normal(size=(20, 12))
    true = np.r_[0, 0, 1, 500, 0, 0, 0, 0.1, 0, 0, 0, -900]
    data, results = design @ true + random.normal(size=20), []
    for sigma in 0.04, 0.2:
        prior = np.diag(np.repeat([0, 0, sigma**-2, 0], 3))
        covariance = np.linalg.inv(design.T @ design + prior)
        results.append(marginalise_lift(covariance @ design.T @ data, covariance, 1, sigma))
    np.testing.assert_allclose(results[0][0], results[1][0], atol=1e-4)
    np.testing.assert_allclose(results[0][1], results[1][1], atol=1e-6)
