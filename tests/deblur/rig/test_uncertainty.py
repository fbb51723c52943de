"""What a rig adds to a speed, on simulated tracks and matches whose noise is known."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from blur3d.deblur.capture.clips import ImageClip
from blur3d.deblur.capture.lens import Lens
from blur3d.deblur.rig.adjust import Estimate
from blur3d.deblur.rig.bundle import PLACE, TURN, ZOOM, Sightings, in_camera, project, row_of
from blur3d.deblur.rig.reel import Reel
from blur3d.deblur.rig.things import Thing
from blur3d.deblur.rig.tracks import Track
from blur3d.deblur.rig.uncertainty import search_by_points
from blur3d.deblur.synthetic import PHONES, Phone, Throw

TIMES = np.arange(40) / 20
PATH = Throw().positions(TIMES)
NOISE_PX = 0.08


def baseline(rig):
    return np.linalg.norm(rig.rows[0, PLACE] - rig.rows[1, PLACE])


def searched(phones, seed, zoom=0.0):
    """From focal lengths that are off by `zoom`. Also returns the RMS miss of the speeds."""
    random, tracks = np.random.default_rng(seed), []
    rows = np.array([row_of(phone.world_from_camera) for phone in phones])
    for camera, phone in enumerate(phones):
        reel = Reel("", ImageClip((Path(),)), Lens(phone.camera, *phone.size), range(40), TIMES)
        pixels = phone.camera.project(in_camera(rows[camera], PATH))
        pixels += random.normal(0, NOISE_PX, pixels.shape)
        covariances = np.tile(NOISE_PX**2 * np.eye(2), (40, 1, 1))
        tracks.append(Track(camera, reel, np.arange(40), pixels, covariances, np.ones(40)))
    free = np.zeros_like(rows, bool)
    free[:, : ZOOM + 1] = True
    estimate = Estimate(rows.copy(), free, Sightings.join([]), list(range(len(rows))))
    estimate.rows[:, ZOOM] = zoom
    seen = Thing(tuple(tracks)).sightings(rows)
    estimate.adjust_to(seen, 10, 30)
    found = search_by_points(estimate, [Thing(tuple(tracks))], 30)
    got, true = (
        np.linalg.norm(np.diff(seen.triangulated(own), axis=0), axis=1)
        / baseline(replace(found.best, rows=own))
        for own in (found.best.rows, rows)
    )
    return found, np.sqrt(np.mean((got / true - 1) ** 2))


@pytest.mark.slow
def test_the_stated_error_is_the_usual_miss():
    results = [searched(PHONES, seed) for seed in range(10)]
    scores = [miss / found.of_speeds(baseline) for found, miss in results]
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.5
    assert max(miss for _, miss in results) < 0.05


def test_a_start_far_from_the_true_lenses_is_left():
    found, _ = searched(PHONES, 0, zoom=-0.9)
    np.testing.assert_allclose(found.best.rows[:, ZOOM], 0, atol=0.1)


@pytest.mark.parametrize("zoom", [-1, 0])
def test_parallel_cameras_leave_speeds_open_wherever_they_start(zoom):
    pair = [Phone("", (x, -8, 1), zoom=2, target=(x, 0, 1)) for x in (-0.4, 0.4)]
    assert searched(pair, 0, zoom)[0].of_speeds(baseline) > 0.1


def test_the_projection_kernel_is_the_formula():
    random = np.random.default_rng(0)
    rows, points = random.normal(0, 0.2, (50, 11)), random.normal((0, 0, 5), 0.5, (50, 3))
    rows[0, TURN] = 0
    local = Rotation.from_rotvec(rows[:, TURN]).inv().apply(points - rows[:, PLACE])
    flat = local[:, :2] / local[:, 2:]
    squared = np.square(flat).sum(1)
    factor = np.exp(rows[:, ZOOM]) * (1 + rows[:, 7] * squared + rows[:, 8] * squared**2)
    np.testing.assert_allclose(project(rows, points), flat * factor[:, None], atol=1e-12)
