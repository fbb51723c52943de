"""Speeds' errors against Monte Carlo."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from blur3d.deblur.markers import Marker
from blur3d.deblur.markers.uncertainty import position_covariances, speed_errors
from blur3d.deblur.model.animation import Animation


@pytest.mark.parametrize("noise", [0.01, 0.3, 3])
def test_about_95_percent_of_speeds_lie_within_two_errors(noise):
    """The path has white jerk. The reported speed is the central difference of noisy places."""
    rng, fine, frames = np.random.default_rng(0), 20, 600
    jerks = rng.normal(0, fine**0.5, (frames * fine, 3))
    velocities = jerks.cumsum(0).cumsum(0) / fine**2 + (1e5, 0, 0)
    places = ((velocities.cumsum(0) - velocities / 2) / fine)[::fine]
    places += rng.normal(0, noise, places.shape)
    told = np.gradient(places, axis=0)
    errors = speed_errors(places, told, np.tile(noise**2 * np.eye(3), (frames, 1, 1)))
    misses = np.linalg.norm(told, axis=1) - np.linalg.norm(velocities[::fine], axis=1)
    assert 0.9 < np.mean(np.abs(misses) < 2 * errors) < 0.995
    assert errors[0] > np.median(errors)


def with_covariances(scene, *variances):
    (ball,) = scene.movers.bodies
    covariances = torch.diag(torch.tensor(variances)).expand(8, 1, 6, 6)
    return replace(
        scene, movers=replace(scene.movers, bodies=(replace(ball, covariances=covariances),))
    )


def test_a_rotations_error_counts_at_the_rim_and_not_at_the_centre(toy_scene):
    scene = with_covariances(toy_scene, 0, 0, 0, 0, 0, 1e-4)
    centre, rim = (position_covariances(Marker(scene, 0, "", (x, 0, 0)).moving) for x in (0, 3))
    np.testing.assert_allclose(np.trace(rim, axis1=1, axis2=2), 3**2 * 1e-4, rtol=0.05)
    assert np.abs(centre).max() < 1e-6


def test_the_error_grows_at_the_ends_and_with_the_covariance(toy_scene, tmp_path):
    with_covariances(toy_scene, *[1e-3] * 6).save(tmp_path)
    good = Marker(with_covariances(toy_scene, *[1e-6] * 6), 0).readings.speed_errors
    poor = Marker(type(toy_scene).load(tmp_path), 0).readings.speed_errors
    assert good[0] > 1.5 * good[3] < good[-1]
    assert (poor > 3 * good)[1:-1].all()


def test_a_speed_at_a_corner_that_no_flight_explains_is_not_sure(toy_scene):
    path = torch.tensor([[0.0, -0.3 * abs(t - 3.7), 4] for t in range(8)])
    ball = replace(toy_scene.movers.bodies[0], animation=Animation.through(0, path[:, None]))
    scene = replace(toy_scene, movers=replace(toy_scene.movers, bodies=(ball,)))
    read = Marker(with_covariances(scene, *[1e-8] * 6), 0).readings
    assert read.speeds.min() < 30
    assert (np.abs(read.speeds - 60) < 2 * read.speed_errors).all()
