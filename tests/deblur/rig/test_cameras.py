import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.deblur.rig.cameras import (
    CENTRE,
    LOG_FOCAL,
    ROTATION,
    project,
    ray_directions,
)


def test_the_projection_kernel_is_the_formula():
    random = np.random.default_rng(0)
    cameras, points = random.normal(0, 0.2, (50, 11)), random.normal((0, 0, 5), 0.5, (50, 3))
    cameras[0, ROTATION] = 0
    local = Rotation.from_rotvec(cameras[:, ROTATION]).inv().apply(points - cameras[:, CENTRE])
    flat = local[:, :2] / local[:, 2:]
    squared = np.square(flat).sum(1)
    factor = np.exp(cameras[:, LOG_FOCAL]) * (
        1 + cameras[:, 7] * squared + cameras[:, 8] * squared**2
    )
    np.testing.assert_allclose(project(cameras, points), flat * factor[:, None], atol=1e-12)


def test_the_ray_through_a_points_image_meets_the_point():
    random = np.random.default_rng(0)
    cameras, points = random.normal(0, 0.1, (50, 11)), random.normal((0, 0, 5), 0.5, (50, 3))
    rays = ray_directions(cameras, project(cameras, points))
    np.testing.assert_allclose(np.cross(rays, points - cameras[:, CENTRE]), 0, atol=1e-8)
