"""Streaks against the mean of many sharp discs."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from blur3d.background.pixels import to_tone
from blur3d.deblur.rig.detect.streaks import _coverage, _cut, _fit
from blur3d.deblur.rig.scale import UnitConfig

CENTRE, SWEEP = np.array([40.3, 29.6]), np.array([14.0, -5.0])


def test_the_coverage_has_the_slopes_that_it_states():
    pixels = np.random.default_rng(0).normal(CENTRE, 6, (200, 2))
    values = np.r_[CENTRE, SWEEP, 5.0]
    cover = _coverage(pixels, values, 0.6)
    nudged = [_coverage(pixels, values + 1e-6 * way, 0.6)[:, 5] for way in np.eye(5)]
    np.testing.assert_allclose((nudged - cover[:, 5]).T / 1e-6, cover[:, :5], atol=1e-4)


@pytest.mark.parametrize("radius", [2.5, 7])
def test_a_swept_disc_is_found_from_a_rough_guess(radius):
    random = np.random.default_rng(0)
    plate = gaussian_filter(random.uniform(0, 0.5, (60, 80, 3)), (1, 1, 0))
    pixels = np.indices((60, 80))[::-1].transpose(1, 2, 0)
    centres = CENTRE + np.linspace(-0.5, 0.5, 300)[:, None] * SWEEP + random.random((300, 2)) - 0.5
    cover = np.mean([np.linalg.norm(pixels - c, axis=2) < radius for c in centres], 0)[..., None]
    tones = to_tone(plate + cover * (0.8 - plate)) + random.normal(0, 0.003, plate.shape)
    patch = _cut(np.float32(tones), np.float32(to_tone(plate)), CENTRE + 1, 2 * SWEEP, radius + 2)
    guess = np.r_[CENTRE + 1, 0.8 * SWEEP, 1.2 * radius, 0.3, 0.3, 0.3]
    values, _, explained = _fit(patch, guess, np.r_[3, 3, 10, 10, 2, 1, 1, 1])
    np.testing.assert_allclose(values[:2], CENTRE, atol=0.15)
    assert values[4] == pytest.approx(radius, abs=2 * UnitConfig.radius_error_px)
    assert explained > 0.9
