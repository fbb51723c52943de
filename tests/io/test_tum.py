import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from blur3d import Blur3dError, Trajectory

CLEAN = "# a comment\n0 -0.1 0 0 0 0 0 1\n1 0.3 0 0.2 0 0 0 1\n"


def load(tmp_path, text):
    (tmp_path / "path.txt").write_bytes(text.encode())
    return Trajectory.load(tmp_path / "path.txt")


def test_the_world_frame_does_not_matter(tmp_path):
    own = Rotation.from_rotvec([[0, -0.1, 0], [0, 0, 0], [0.05, 0.1, 0]])
    positions = np.array([[-0.1, 0, 0.02], [0, 0, 0], [0.3, 0.1, 0]])
    world = Rotation.from_rotvec([1, 2, 0.5])
    rows = np.c_[1.7e9 + np.arange(3), world.apply(positions) + 100, (world * own).as_quat()]
    path = load(tmp_path, "\n".join(" ".join(map(str, row)) for row in rows))
    assert path.positions == pytest.approx(positions, abs=1e-9)
    assert path.rotations == pytest.approx(own.as_matrix(), abs=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" ", "\t") + "\n\n",
        "timestamp,tx,ty,tz,qx,qy,qz,qw\n" + CLEAN.replace(" ", ","),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert load(tmp_path, text).positions == pytest.approx(load(tmp_path, CLEAN).positions)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no poses"),
        ("0 1 2 3\n", "line 1: expected 8 numbers"),
        (CLEAN.replace(".", ","), "line 2: expected 8 numbers with decimal points"),
        ("t tx ty tz qw qx qy qz\n" + CLEAN, "line 1"),
        ("0 0 0 0 0 0 0 0\n", "unit quaternion"),
        (CLEAN + CLEAN, "line 5: the time is not later"),
    ],
)
def test_faults_name_their_line(tmp_path, text, cause):
    with pytest.raises(Blur3dError, match=cause):
        load(tmp_path, text)
