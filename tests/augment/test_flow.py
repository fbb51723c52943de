"""The motion as a label."""

import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from blur3d import (
    Blur3dError,
    Camera,
    DepthBlur,
    Motion,
    MotionBlur,
    MovingObjects,
    Trajectory,
    Warp,
)
from blur3d.augment import MBA

CAMERA, SIZE = Camera(200, 210, 70, 45), (96, 128)
IMAGE = np.zeros((*SIZE, 3), np.uint8)
PIXELS = np.stack(np.indices(SIZE)[::-1], axis=-1)
SIDEWAYS = Motion(0.01, speed=8, heading=(1, 0, 0))


@pytest.mark.parametrize("readout", [0, 0.7, -0.5])
@pytest.mark.parametrize("seed", range(3))
def test_it_is_where_a_wall_s_points_go_while_their_row_is_exposed(seed, readout):
    turn, travel = np.random.default_rng(seed).uniform(-1, 1, (2, 3)) * [[0.08], [0.15]]
    ends = np.array([[-0.5], [0.5]])
    path = Trajectory(ends * travel, ends * turn, readout=readout)

    def pose(share):
        times = (readout * ((np.arange(96) + 0.5) / 96 - 0.5) + (1 - abs(readout)) * share)[:, None]
        return Rotation.from_rotvec(times * turn).as_matrix(), (times * travel)[:, None]

    rotations, centres = pose(0)
    rays = CAMERA.rays(PIXELS) @ rotations.mT
    points = centres + rays * (2 - centres[..., 2:]) / rays[..., 2:]
    start, end = (CAMERA.project((points - t) @ r) for r, t in (pose(-0.5), pose(0.5)))
    assert np.abs(end - start).max() > 2
    assert np.abs(Warp(path, CAMERA, SIZE, np.full(SIZE, 2.0)).flow - (end - start)).max() < 0.02


def test_things_pass_by_their_distance_and_objects_add_their_own():
    depth, own = np.full(SIZE, 8.0), np.zeros((*SIZE, 2), np.float32)
    depth[30:60, 40:80], own[30:60, 40:80] = 2, (3, -5)
    keep = PIXELS[..., 1] > 90
    flow = Warp(Trajectory([[-0.04, 0, 0], [0.04, 0, 0]]), CAMERA, SIZE, depth, own, keep).flow
    expected = (own + np.dstack([-16 / depth, 0 * depth])) * ~keep[..., None]
    np.testing.assert_allclose(flow, expected, atol=1e-3)


def test_under_a_rolling_shutter_it_lies_where_the_mask_does():
    mask = np.zeros(SIZE, np.uint8)
    mask[8:28, 40:80] = 1
    blur = MotionBlur(motion=Motion.of(SIDEWAYS, readout=0.03), p=1, seed=0)
    out = blur.labelled(IMAGE, 8.0 - 6 * mask, CAMERA, mask=mask)
    assert (out.mask != mask).sum() > 100
    np.testing.assert_allclose(out.flow[..., 0], -2 - 6.0 * out.mask, atol=1e-3)


def test_labelled_gives_it_when_asked_and_is_still_five_values():
    depth = np.full(SIZE, 2.0)
    out = MotionBlur(motion=SIDEWAYS, p=1).labelled(IMAGE, depth, CAMERA)
    assert (len(out), "flow" in vars(out)) == (5, False)
    depth *= 10
    flow = pickle.loads(pickle.dumps(out)).flow
    np.testing.assert_allclose(flow, np.full((*SIZE, 2), (-8, 0)), atol=1e-3)
    assert (flow.dtype, MotionBlur(p=0).labelled(IMAGE).flow.any()) == (np.float32, False)
    assert DepthBlur("L3", p=1, seed=0).labelled(IMAGE, depth).flow.any()
    with pytest.raises(Blur3dError, match="flat kernel"):
        MBA(p=1).labelled(IMAGE).flow.any()


def test_a_tensor_gets_a_tensor_with_its_objects_streaks():
    torch = pytest.importorskip("torch")
    mask = torch.zeros(SIZE, dtype=torch.uint8)
    mask[30:60, 40:80] = 1
    blur = MotionBlur(0, 1, 0, objects=MovingObjects(10, p=1))
    flow = blur.labelled(torch.zeros(3, *SIZE), mask=mask).flow
    torch.testing.assert_close(flow.norm(dim=-1), 10.0 * mask, atol=1e-3, rtol=0)
