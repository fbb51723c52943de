import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blur3d.geometry.distortion import COEFFICIENTS, NERFSTUDIO, Distortion

RAYS = np.r_[np.random.default_rng(0).uniform((-1, -1, 1.5), (1, 1, 3), (50, 3)), [[0, 0, 1]]]


def drawn(model):
    values = np.random.default_rng(1).uniform(-0.05, 0.1, len(COEFFICIENTS[model].split()))
    return Distortion(model, {"FOV": (0.9,), "EUCM": (0.6, 1.1)}.get(model, tuple(values)))


@pytest.mark.parametrize("model", sorted(COEFFICIENTS.keys() - {NERFSTUDIO}))
def test_each_model_projects_as_colmap_does(model):
    camera, distortion = (
        pytest.importorskip("pycolmap").Camera(model=model, width=1, height=1),
        drawn(model),
    )
    camera.params = [*[1] * len(camera.focal_length_idxs()), 0, 0, *distortion.coefficients]
    np.testing.assert_allclose(distortion.apply(RAYS), camera.img_from_cam(RAYS), atol=1e-12)


@pytest.mark.parametrize("model", COEFFICIENTS)
def test_inverting_gives_the_rays_back(model):
    points = drawn(model).invert(drawn(model).apply(RAYS))
    np.testing.assert_allclose(points, RAYS[:, :2] / RAYS[:, 2:], atol=1e-6)


@given(st.tuples(*[st.floats(-0.2, 0.2)] * 5), st.floats(-1, 1), st.floats(-1, 1))
def test_nerfstudios_other_terms_are_opencvs(terms, x, y):
    (k1, k2, k3, p1, p2), ray = terms, np.array([[x, y, 1]])
    opencv = Distortion("FULL_OPENCV", (k1, k2, p1, p2, k3, 0, 0, 0)).apply(ray)
    assert Distortion(NERFSTUDIO, (k1, k2, k3, 0, p1, p2)).apply(ray) == pytest.approx(opencv)
