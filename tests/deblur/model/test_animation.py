import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from blur3d.deblur.model.animation import Animation, node_poses, rotation_matrix

seeds = st.integers(0, 1000)


def wandering(seed, detail=0.02):
    rng = np.random.default_rng(seed)
    turn = Rotation.from_rotvec(rng.normal(0, 0.1, (10, 3)).cumsum(axis=0)).as_quat()
    controls = np.c_[rng.normal(size=(10, 3)), turn, rng.normal(0, 0.1, (10, 4))][:, None]
    return Animation(3, torch.tensor(controls), torch.tensor(rng.normal(0, detail, (37, 3))))


TIMES = torch.linspace(2.5, 10.5, 3201, dtype=torch.float64)


@given(seeds)
def test_the_path_is_the_integral_of_the_velocity(seed):
    motion = wandering(seed)
    travelled = torch.cumulative_trapezoid(motion.at(TIMES, derivative=True), TIMES, dim=0)
    assert_close(motion.at(TIMES[1:]) - motion.at(TIMES[:1]), travelled, atol=1e-5, rtol=0)


@given(seeds)
def test_velocity_is_linear_between_control_velocities(seed):
    motion = wandering(seed, detail=0)
    controls = motion.controls[:, 0].diff(dim=0).numpy()
    expected = [np.interp(TIMES, 2.5 + np.arange(9), axis) for axis in controls.T]
    np.testing.assert_allclose(motion.at(TIMES, derivative=True)[:, 0].T, expected, atol=1e-9)


@given(seeds)
def test_rotations_match_scipy(seed):
    quaternion = np.random.default_rng(seed).normal(size=4)
    expected = Rotation.from_quat(quaternion).as_matrix()
    np.testing.assert_allclose(rotation_matrix(torch.tensor(quaternion)), expected, atol=1e-9)


@given(seeds)
def test_a_pose_turns_about_its_node_and_shades_along_its_slope(seed):
    state = wandering(seed).at(TIMES[100])
    rest, offset = torch.tensor(np.random.default_rng(seed).normal(size=(2, 1, 3)))
    found = node_poses(state, rest)[0] @ torch.cat([(rest + offset)[0], torch.ones(1)])
    turned = Rotation.from_quat(state[0, 3:7]).apply(offset[0].numpy())
    np.testing.assert_allclose(found[:3], state[0, :3].numpy() + turned, atol=1e-9)
    assert_close(found[3], 1 + state[0, 7:10] @ offset[0] + state[0, 10])


def test_cutting_and_extending_keep_the_motion_of_the_frames_that_stay():
    motion, times = wandering(0), TIMES[(TIMES >= 4.5) & (TIMES <= 7.5)]
    cut = motion.cut(range(5, 8))
    assert (cut.frames, cut.extended(range(20)).frames) == (range(5, 8), range(20))
    assert_close(cut.at(times), motion.at(times))
    assert_close(cut.extended(range(20)).at(times), motion.at(times))
