import numpy as np
import pytest

from blur3d.deblur.rig.adjust.delays import find_delays
from blur3d.deblur.rig.cameras import parameters_of, project
from blur3d.deblur.synthetic import PHONES, Throw

POSES = [phone.world_from_camera for phone in PHONES]


def tracks(delays):
    random, frames, found = np.random.default_rng(0), np.arange(10.0, 50), []
    for pose, delay in zip(POSES, delays, strict=True):
        xy = project(parameters_of(pose), Throw().positions((frames - delay) / 60))
        found.append(np.c_[frames, random.normal(xy, 2e-4), np.full(len(xy), 2e-4)])
    return found


@pytest.mark.parametrize("delays", [(0, 0, 1), (2.4, 0, -1.3)])
def test_delays_are_found_about_their_median(delays):
    np.testing.assert_allclose(find_delays(POSES, tracks(delays), 8), delays, atol=0.1)


def test_cameras_in_step_or_without_tracks_have_none():
    assert find_delays(POSES, tracks((0, 0, 0)), 8) is None
    assert find_delays(POSES, [np.zeros((0, 4))] * 3, 8) is None
