import numpy as np
import pytest

from blur3d.deblur.initialise.hull import Silhouette, find_hull
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.camera import Camera

BALL, RADIUS = np.array([0, 0, 3.0]), 0.3


def silhouette(x):
    pose = np.eye(4)
    pose[0, 3] = x
    view = Viewpoint(Camera(100, 100, 47.5, 35.5), pose, 96, 72)
    mask = np.linalg.norm(view.pixels() - view.project(BALL)[0], axis=-1) < 100 * RADIUS / BALL[2]
    none = np.zeros_like(mask)
    return Silhouette(view, mask, mask, none, none, np.zeros(mask.shape))


@pytest.mark.parametrize("apart", [0.15, 0.3, 0.6])
@pytest.mark.parametrize("seed", range(3))
def test_two_close_cameras_give_a_hull_that_holds_the_ball(apart, seed):
    silhouettes = [silhouette(-apart / 2), silhouette(apart / 2)]
    cells, cell = find_hull(silhouettes, 1, np.random.default_rng(seed))
    assert np.linalg.norm(cells - BALL, axis=1).min() < cell
    assert np.ptp(cells[:, 2]) < 4 * RADIUS
