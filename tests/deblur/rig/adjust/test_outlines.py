import numpy as np
from scipy.ndimage import map_coordinates

from blur3d.deblur.rig.adjust.outlines import _outside


def test_the_look_up_is_bilinear_in_space_and_a_quadratic_spline_in_time():
    random = np.random.default_rng(0)
    picture, in_time = random.normal(0, 4, (9, 12)), random.normal(0, 4, 6)
    pixels, layers = random.uniform(-2, 14, (300, 2)), random.uniform(0, 5, 300)
    distances = map_coordinates(picture, pixels.T[::-1], order=1, mode="nearest")
    distances += map_coordinates(in_time, [layers], order=2, mode="nearest", prefilter=False)
    found = _outside(np.float32(picture + in_time[:, None, None]), pixels, layers)
    np.testing.assert_allclose(found, np.logaddexp(0, 2 * distances) / 2, atol=0.03)
