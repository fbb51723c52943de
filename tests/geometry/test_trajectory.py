import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from blur3d import Blur3dError, Trajectory


@given(st.floats(1e-4, 10), st.sampled_from(["A1", "A2", "A3"]), st.integers(0, 2**53))
def test_a_shake_has_its_length_and_is_centred(length, anxiety, seed):
    path = Trajectory.shake(length, anxiety, seed)
    assert path.length == pytest.approx(length)
    middles = path.at((np.arange(320) + 0.5) / 320).positions
    assert np.abs(middles.mean(axis=0)).max() < 1e-9 * length


def test_anxiety_bends_the_path_and_all_axes_move_alike():
    def ends(anxiety):
        paths = (Trajectory.shake(1, anxiety, seed).positions for seed in range(300))
        return np.array([points[-1] - points[0] for points in paths])

    a1, a2, a3 = (np.linalg.norm(ends(a), axis=1).mean() for a in ("A1", "A2", "A3"))
    assert a1 > 0.95 > a2 > 0.7 > 0.5 > a3 > 0.3
    assert ends("A1").std(axis=0) == pytest.approx([3**-0.5] * 3, abs=0.07)


def test_a_seed_gives_the_same_path_in_every_release():
    """Manifests store seeds, not paths."""
    end = Trajectory.shake(1, "A2", seed=7).positions[-1]
    assert end == pytest.approx([0.065337, -0.002683, -0.210575], abs=1e-6)


def test_rotation_and_driving():
    path = Trajectory.shake(0, "A1", 0, rotation_rad=0.01, drive=0.4)
    assert path.positions[[0, -1]].tolist() == [[0, 0, -0.2], [0, 0, 0.2]]
    turns = Rotation.from_matrix(path.rotations[:-1].mT @ path.rotations[1:]).magnitude()
    assert turns.sum() == pytest.approx(0.01, rel=1e-3)


def test_uneven_times_and_turns_are_interpolated():
    path = Trajectory(
        [[0, 0, 0], [1, 0, 0], [1, 3, 0]], [[0, 0, 0], [0, 0, 1], [0, 0, 1]], [10, 11, 14]
    )
    poses = path.at([0.125, 0.5])
    assert poses.positions == pytest.approx(np.array([[0.5, 0, 0], [1, 1, 0]]))
    assert Rotation.from_matrix(poses.rotations).magnitude() == pytest.approx([0.5, 1])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([[0, 0]],), "shape"),
        (([[0, 0, np.nan]],), "finite"),
        (([[0, 0, 0]], [2 * np.eye(3)]), "orthonormal"),
        (([[0, 0, 0]] * 2, [[0, 0, 0]]), "as many rotations"),
        (([[0, 0, 0]] * 2, None, [1, 1]), "later"),
    ],
)
def test_bad_paths_are_refused(arguments, cause):
    with pytest.raises(Blur3dError, match=cause):
        Trajectory(*arguments)
