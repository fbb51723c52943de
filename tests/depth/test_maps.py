import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blur3d import Blur3dError, Camera
from blur3d.depth.ground import ground_depth
from blur3d.depth.maps import dense_depth, near_depth


@given(st.integers(0, 999), st.sampled_from([0, -1, np.nan]), st.floats(0.01, 0.9))
def test_holes_get_a_nearby_known_depth(seed, hole, share):
    depth = 1 + np.arange(600.0).reshape(20, 30)
    known = np.random.default_rng(seed).random(depth.shape) < share
    known[3, 4] = True
    source = np.divmod(dense_depth(np.where(known, depth, hole), 20, 30).astype(int) - 1, 30)
    assert known[source].all()
    here = np.indices(depth.shape)
    nearest = np.hypot(*(here[..., None] - np.array(known.nonzero())[:, None, None])).min(axis=-1)
    assert (np.hypot(*(here - source)) <= 1.05 * nearest).all()


def test_a_small_map_of_a_plane_stays_a_plane():
    camera = Camera(50, 50, 39.5, -10)
    small = ground_depth(camera.scaled(0.25, 0.25), 20, 15)
    expected = ground_depth(camera, 80, 60)
    assert dense_depth(small, 60, 80)[2:-2] == pytest.approx(expected[2:-2], rel=1e-5)


def test_the_near_depth_ignores_strays_holes_and_what_is_kept():
    depth = np.full((200, 200), 4.0)
    depth[0, :50], depth[100:] = 0.01, 0
    assert near_depth(depth) == 4
    depth[150:] = 0.5
    assert (near_depth(depth), near_depth(depth, np.indices(depth.shape)[0] >= 120)) == (0.5, 4)


@pytest.mark.parametrize(
    ("depth", "cause"), [(np.ones((30, 20)), "aspect"), (np.zeros((20, 30)), "no valid")]
)
def test_unusable_maps_are_refused(depth, cause):
    with pytest.raises(Blur3dError, match=cause):
        dense_depth(depth, 20, 30)
