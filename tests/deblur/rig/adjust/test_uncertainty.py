"""What a rig adds to a speed, on simulated tracks and matches whose noise is known."""

from pathlib import Path

import numpy as np
import pytest

from blur3d.deblur.capture.clips import ImageClip
from blur3d.deblur.capture.lens import Lens
from blur3d.deblur.rig.adjust.association import MultiViewTrack
from blur3d.deblur.rig.adjust.bundle import Bundle, adjust
from blur3d.deblur.rig.adjust.uncertainty import Posterior, RigState, restart
from blur3d.deblur.rig.cameras import CENTRE, LOG_FOCAL, parameters_of, to_camera
from blur3d.deblur.rig.detect.stream import Stream
from blur3d.deblur.rig.detect.tracks import Track2D
from blur3d.deblur.synthetic import PHONES, Phone, Throw

TIMES = np.arange(40) / 20
PATH = Throw().positions(TIMES)
NOISE_PX = 0.08


def baseline(rig):
    return np.linalg.norm(rig.cameras[0, CENTRE] - rig.cameras[1, CENTRE])


def searched(phones, seed, zoom=0.0):
    """From focal lengths that are off by `zoom`. Also returns the RMS miss of the speeds."""
    random, tracks = np.random.default_rng(seed), []
    cameras = np.array([parameters_of(phone.world_from_camera) for phone in phones])
    for camera, phone in enumerate(phones):
        stream = Stream("", ImageClip((Path(),)), Lens(phone.camera, *phone.size), range(40), TIMES)
        pixels = phone.camera.project(to_camera(cameras[camera], PATH))
        pixels += random.normal(0, NOISE_PX, pixels.shape)
        covariances = np.tile(NOISE_PX**2 * np.eye(2), (40, 1, 1))
        tracks.append(Track2D(camera, stream, np.arange(40), pixels, covariances, np.ones(40)))
    free = np.zeros_like(cameras, bool)
    free[:, : LOG_FOCAL + 1] = True
    seen = MultiViewTrack(tuple(tracks)).observations(cameras)
    start = Bundle(cameras, free, (*range(len(cameras)),)).with_values(np.s_[:, LOG_FOCAL], zoom)
    best, rivals = restart(adjust(start, [seen], (1.3, 30)).bundle, [seen], seen)
    found = Posterior.of(best, seen, rivals)
    got, true = (
        np.linalg.norm(np.diff(seen.triangulate(own), axis=0), axis=1)
        / baseline(RigState(own, np.zeros(3)))
        for own in (found.best.cameras, cameras)
    )
    return found, np.sqrt(np.mean((got / true - 1) ** 2))


@pytest.mark.slow
def test_the_stated_error_is_the_usual_miss():
    results = [searched(PHONES, seed) for seed in range(10)]
    scores = [miss / found.speed_error(baseline) for found, miss in results]
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.5
    assert max(miss for _, miss in results) < 0.05


def test_a_start_far_from_the_true_lenses_is_left():
    found, _ = searched(PHONES, 0, zoom=-0.9)
    np.testing.assert_allclose(found.best.cameras[:, LOG_FOCAL], 0, atol=0.1)


@pytest.mark.parametrize("zoom", [-1, 0])
def test_parallel_cameras_leave_speeds_open_wherever_they_start(zoom):
    pair = [Phone("", (x, -8, 1), zoom=2, target=(x, 0, 1)) for x in (-0.4, 0.4)]
    assert searched(pair, 0, zoom)[0].speed_error(baseline) > 0.1
