"""The kernels' slopes and transposes, against their own values."""

import numpy as np
import pytest

from blur3d.background.pixels import gaussian
from blur3d.measure.video import smear, streak

POSE = np.array([0.3, -0.2, 6, 2, 0.05, 1, 0.5, -1, 0.9, 0.2, -0.1, 1.1, 0.4, -0.3])
PIXELS = np.argwhere(np.ones((15, 15))) - 7


def smeared(sprite, pose, relief):
    smear.smear(sprite, pose, relief, 5, PIXELS, layer := np.zeros((len(PIXELS), 4)))
    return layer


def test_gathering_is_the_transpose_of_smearing():
    rng = np.random.default_rng(0)
    sprite, values, relief = rng.random((21, 21, 4)), rng.random((225, 4)), rng.random((21, 21))
    smear.gather(values, POSE, relief, 5, PIXELS, gathered := np.zeros_like(sprite))
    assert np.vdot(gathered, sprite) == pytest.approx(
        np.vdot(smeared(sprite, POSE, relief), values)
    )


@pytest.mark.parametrize(("value", "column"), [(0, 0), (1, 1), (2, 2), (3, 3), (4, 4), (12, 10)])
def test_a_sprites_slopes(value, column):
    rng = np.random.default_rng(1)
    sprite, plate = gaussian(rng.random((41, 41, 4)), 2), rng.random((225, 3))
    relief = np.full((41, 41), 0.5)
    smear.slopes(sprite, POSE, relief, 5, PIXELS, plate, slopes := np.zeros((225, 3, 12)))
    moved = (
        smeared(sprite, POSE + 1e-6 * np.eye(14)[value], relief) - smeared(sprite, POSE, relief)
    ) / 1e-6
    expected = moved[:, :3] - moved[:, 3:] * plate
    assert np.linalg.norm(slopes[..., column] - expected) < 0.06 * np.linalg.norm(expected)


def test_a_streaks_slopes_and_area():
    def cover(values):
        out = np.empty((len(pixels), 1 + streak.COUNT))
        streak._cover(pixels, values, 9, 1.0, 0.0, 20.0, out)
        return out

    pixels = np.argwhere(np.ones((41, 41))) - 20.0
    values = np.r_[0.2, 0.4, 12, 5, 1, -2, np.log(6), np.random.default_rng(2).normal(0, 0.03, 10)]
    nudged = [cover(values + step)[:, 0] for step in 1e-6 * np.eye(streak.COUNT)]
    found = cover(values)
    np.testing.assert_allclose(found[:, 1:].T, (nudged - found[:, 0]) / 1e-6, atol=1e-4)
    radius = streak.StreakFit(values, np.eye(streak.COUNT), 0, 0, streak.UNKNOWN_COLOUR).radius
    assert found[:, 0].sum() == pytest.approx(np.pi * radius**2, rel=0.01)
