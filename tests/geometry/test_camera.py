import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blur3d import Blur3dError, Camera

CAMERA = Camera(500, 480, 310, 250)
points = st.tuples(st.floats(-5, 5), st.floats(-5, 5), st.floats(0.1, 50)).map(np.array)


@given(points)
def test_rays_undo_projection(point):
    assert CAMERA.rays(CAMERA.project(point)) * point[2] == pytest.approx(point, abs=1e-9)


@given(points, st.floats(0.1, 4), st.floats(0.1, 4))
def test_the_camera_follows_a_resize_a_crop_and_a_flip(point, x, y):
    pixel = CAMERA.project(point)
    assert CAMERA.scaled(x, y).project(point) == pytest.approx((pixel + 0.5) * (x, y) - 0.5)
    assert CAMERA.cropped(x, y).project(point) == pytest.approx(pixel - (x, y))
    assert CAMERA.mirrored(640).project(point * (-1, 1, 1))[0] == pytest.approx(639 - pixel[0])


def test_the_field_of_view_spans_the_longer_side():
    assert Camera.from_fov(100, 200, 90).fy == pytest.approx(100)


@pytest.mark.parametrize("numbers", [(0, 1, 0, 0), (1, -1, 0, 0), (1, 1, np.nan, 0)])
def test_impossible_intrinsics_are_refused(numbers):
    with pytest.raises(Blur3dError, match="focal lengths above 0"):
        Camera(*numbers)
