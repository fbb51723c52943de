import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from blur3d.deblur.model.motion import Motion, rotation_matrix

seeds = st.integers(0, 1000)


def wandering(seed, detail=0.02):
    rng = np.random.default_rng(seed)
    turn = Rotation.from_rotvec(rng.normal(0, 0.1, (10, 3)).cumsum(axis=0)).as_quat()
    parts = rng.normal(size=(10, 3)), rng.normal(0, detail, (37, 3)), turn, np.zeros((10, 0, 3))
    return Motion(3, *map(torch.tensor, parts))


TIMES = torch.linspace(2.5, 10.5, 3201, dtype=torch.float64)


@given(seeds)
def test_the_path_is_the_integral_of_the_velocity(seed):
    motion = wandering(seed)
    travelled = torch.cumulative_trapezoid(motion.velocity(TIMES), TIMES, dim=0)
    assert_close(
        motion.position(TIMES[1:]) - motion.position(TIMES[:1]), travelled, atol=1e-5, rtol=0
    )


@given(seeds)
def test_velocity_is_linear_between_control_velocities(seed):
    motion = wandering(seed, detail=0)
    controls = motion.path.diff(dim=0).numpy()
    expected = [np.interp(TIMES, 2.5 + np.arange(9), axis) for axis in controls.T]
    np.testing.assert_allclose(motion.velocity(TIMES).T, expected, atol=1e-9)


@given(seeds)
def test_rotations_match_scipy(seed):
    quaternion = np.random.default_rng(seed).normal(size=4)
    expected = Rotation.from_quat(quaternion).as_matrix()
    np.testing.assert_allclose(rotation_matrix(torch.tensor(quaternion)), expected, atol=1e-9)


@given(seeds)
def test_another_pivot_describes_the_same_motion(seed):
    motion, pivot = wandering(seed), torch.tensor([0.3, -0.2, 0.1], dtype=torch.float64)
    expected = motion.position(TIMES) + motion.rotation(TIMES) @ pivot
    assert_close(motion.about(pivot).position(TIMES), expected, atol=1e-3, rtol=0)


def test_cutting_keeps_the_motion_of_the_frames_that_stay():
    motion, times = wandering(0), TIMES[(TIMES >= 4.5) & (TIMES <= 7.5)]
    cut = motion.cut(range(5, 8))
    assert cut.frames == range(5, 8)
    assert_close(cut.position(times), motion.position(times))
    assert_close(cut.rotation(times), motion.rotation(times))
