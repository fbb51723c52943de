from dataclasses import replace

import numpy as np

from blur3d.deblur.rig.cameras import READOUT, START, parameters_of, project
from blur3d.deblur.rig.observations import Observations
from blur3d.deblur.synthetic import PHONES

CAMERAS = np.array([parameters_of(phone.world_from_camera) for phone in PHONES])
POINTS = np.random.default_rng(0).normal((0, 0, 1), 0.4, (400, 3))
POINT, CAMERA = np.divmod(np.arange(1200), 3)


def test_located_points_scatter_as_their_covariances_say():
    errors = np.array([1e-3, 4e-3, 2e-3])[CAMERA]
    xy = np.random.default_rng(1).normal(project(CAMERAS[CAMERA], POINTS[POINT]), errors[:, None])
    points, covariances = Observations.still(POINT, CAMERA, xy, errors).locate(CAMERAS)
    squares = np.einsum(
        "ni,nij,nj->n", points - POINTS, np.linalg.inv(covariances), points - POINTS
    )
    assert 2.7 < squares.mean() < 3.3


def test_a_late_camera_and_a_late_row_are_moved_back_to_the_points_instant():
    cameras, rows = CAMERAS.copy(), np.linspace(-0.5, 0.5, 1200)
    cameras[:, START], cameras[:, READOUT] = (0, 0.01, -0.02), 0.03
    lags, velocity = cameras[CAMERA, START] + 0.03 * rows, np.tile([0.5, -0.2], (1200, 1))
    xy = project(cameras[CAMERA], POINTS[POINT]) + lags[:, None] * velocity
    seen = replace(Observations.still(POINT, CAMERA, xy, 1), velocity=velocity, row=rows)
    np.testing.assert_allclose(seen.triangulate(cameras), POINTS, atol=1e-6)
