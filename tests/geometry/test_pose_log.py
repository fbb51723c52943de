import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from blur3d import Blur3dError, Trajectory

CLEAN = "# a comment\n0 -0.1 0 0 0 0 0 1\n1 0.3 0 0.2 0 0 0 1\n"
HEADED = "time,x,y,z,qx,qy,qz,qw\n0,-0.1,0,0,0,0,0,1\n0.5,0,0,0,0,0,0,1\n1,0.3,0,0.2,0,0,0,1\n"

OWN = Rotation.from_rotvec([[0, -0.1, 0], [0, 0, 0], [0.05, 0.1, 0]])
POSITIONS = np.array([[-0.1, 0, 0.02], [0, 0, 0], [0.3, 0.1, 0]])
WORLD = Rotation.from_rotvec([1, 2, 0.5])
TIMES, PLACES, TURNS = np.arange(3) / 64, WORLD.apply(POSITIONS) + 100, WORLD * OWN
XYZW, WXYZ = TURNS.as_quat(), TURNS.as_quat(scalar_first=True)
NANOSECONDS = 1_403_636_580 * 10**9 + np.arange(3) * 15_625_000


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    file = tmp_path_factory.mktemp("poses") / "path.txt"

    def load(text, *arguments, **options):
        file.write_bytes(text.encode())
        return Trajectory.load(file, *arguments, **options)

    return load


def rows(*columns, mark=" "):
    table = np.column_stack([np.asarray(column, object) for column in columns])
    return "".join(mark.join(map(str, row)) + "\n" for row in table)


def assert_is_the_path(path):
    assert path.positions == pytest.approx(POSITIONS, abs=1e-5)
    assert path.rotations == pytest.approx(OWN.as_matrix(), abs=1e-5)
    assert path.times == pytest.approx([0, 0.5, 1], abs=1e-4)


EUROC = (
    "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], "
    "q_RS_z [], v_RS_R_x [m s^-1], v_RS_R_y [m s^-1], v_RS_R_z [m s^-1], b_w_RS_S_x [rad s^-1], "
    "b_w_RS_S_y [rad s^-1], b_w_RS_S_z [rad s^-1]\n"
)
POSE = [f"position.{axis}" for axis in "xyz"] + [f"orientation.{axis}" for axis in "xyzw"]
ROS = "%time,field.header.stamp,field.header.frame_id," + ",".join(f"field.pose.{n}" for n in POSE)
ROS_2 = "header.stamp.sec,header.stamp.nanosec," + ",".join(f"pose.{name}" for name in POSE)
MATRICES = np.concatenate([TURNS.as_matrix(), PLACES[..., None]], axis=2).reshape(3, 12)
FORMATS = {
    "tum": rows(1.7e9 + TIMES, PLACES, XYZW),
    "tum in nanoseconds": rows(NANOSECONDS, PLACES, XYZW),
    "tum as windows saves it": "\ufeff"
    + rows(TIMES, PLACES, XYZW, mark="\t").replace("\n", "\r\n"),
    "tum with decimal commas": rows(TIMES, PLACES, XYZW).replace(".", ","),
    "w first in a comment": "# each row: t tx ty tz qw qx qy qz\n" + rows(TIMES, PLACES, WXYZ),
    "euroc": EUROC + rows(NANOSECONDS, PLACES, WXYZ, np.ones((3, 6)), mark=","),
    "ros": f"{ROS}\n" + rows([1, 2, 9], NANOSECONDS, ["my map"] * 3, PLACES, XYZW, mark=","),
    "ros 2": f"{ROS_2}\n" + rows(*np.divmod(NANOSECONDS, 10**9), PLACES, XYZW, mark=","),
    "kitti": rows(MATRICES),
    "4×4": rows(MATRICES, [[0, 0, 0, 1]] * 3),
    "numbered": "t_us x y z q0 q1 q2 q3\n" + rows(TIMES * 1e6, PLACES, WXYZ),
    "a row of units": "t,x,y,z,qx,qy,qz,qw\nms,cm,cm,cm,,,,\n"
    + rows(TIMES * 1e3, PLACES * 100, XYZW, mark=","),
    "units in a comment below": "t,x,y,z,qx,qy,qz,qw\n# ms,cm,cm,cm,,,,\n"
    + rows(TIMES * 1e3, PLACES * 100, XYZW, mark=","),
    "units in a remark": "# Positions in millimetres, 35 mm lens\n"
    + rows(TIMES, PLACES * 1e3, XYZW),
    "remarks on other things": "# pose in 3D, position error in mm, exposure time in ms\n"
    + rows(TIMES, PLACES, XYZW),
    "units below the rows": rows(TIMES, PLACES * 100, XYZW) + "# units: s, cm\n",
    "one unit for all axes": "t,x [cm],y,z,qx,qy,qz,qw\n"
    + rows(TIMES, PLACES * 100, XYZW, mark=","),
    "with turn rates": "t x y z qx qy qz qw wx wy wz\n" + rows(TIMES, PLACES, XYZW, PLACES),
    "thousands marks": "t;x [mm];y [mm];z [mm];qx;qy;qz;qw\n"
    + rows(TIMES, np.vectorize("{:,.4f}".format)(PLACES * 1000), XYZW, mark=";"),
    "a repeated stamp": rows(*(column[[0, 1, 1, 2]] for column in (TIMES, PLACES, XYZW))),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_path(load, name):
    assert_is_the_path(load(FORMATS[name]))


@given(
    order=st.permutations(range(10)),
    mark=st.sampled_from([",", ";", "\t", ", ", " "]),
    length=st.sampled_from([("m", 1), ("mm", 1000), ("in", 1 / 0.0254)]),
    clock=st.sampled_from([("s", 1), ("ms", 1e3), ("ns", 1e9)]),
    style=st.sampled_from(["{} [{}]", "{} ({})", "{}_{}"]),
    title=st.sampled_from(["", "Flight 7, take 2\n\n", "sep=;\n"]),
)
def test_a_table_is_read_by_its_header(load, order, mark, length, clock, style, title):
    names = [style.format(f"Pos{axis}", length[0]) for axis in "XYZ"]
    names += [style.format("Time", clock[0]), "qx", "qy", "qz", "qw", "index", "note"]
    columns = [*(PLACES * length[1]).T, TIMES * clock[1], *XYZW.T, range(3), ["ok"] * 3]
    body = rows(*(columns[index] for index in order), mark=mark)
    body = body.replace(".", ",") if mark in ";\t" else body
    assert_is_the_path(load(title + mark.join(names[index] for index in order) + "\n" + body))


def test_a_camera_that_does_not_turn(load):
    path = load("t z y x\n" + rows(TIMES, POSITIONS[:, ::-1]))
    assert path.positions == pytest.approx(POSITIONS)
    assert not path.turns


SECONDS = np.arange(300) / 10
LOG = rows(1e9 + SECONDS, np.outer(SECONDS**2, [1, 0, 0]), [[0, 0, 0, 1]] * 300)
KITTI_LOG = "".join(f"1 0 0 {second**2} 0 1 0 0 0 0 1 0\n" for second in SECONDS)


@pytest.mark.parametrize(
    ("text", "at", "rate"), [(LOG, 1e9 + 20.05, None), (KITTI_LOG, 20.05, 10)], ids=["tum", "kitti"]
)
def test_an_exposure_is_cut_from_a_log(load, text, at, rate):
    assert load(text, 0.01, at, rate).positions[:, 0] == pytest.approx([-0.2, 0.2], abs=1e-3)
    assert len(load(text, 0.25, at, rate)) == 4
    assert len(load(text, "all")) == 300


@pytest.mark.parametrize(
    ("text", "arguments", "cause"),
    [
        (LOG, (), "runs from 1000000000.000000 to 1000000029.9.*--exposure"),
        (LOG, (0.01,), "--at"),
        (LOG, (0.01, 20), "leaves out"),
        (LOG, (0.01, 1e9), "leaves out"),
        (LOG, (-1, 1e9 + 5), "above 0"),
        (LOG, (0.01, 1e9 + 5, 10), "without times"),
        (LOG + "1000000099 0 0 0 0 0 0 1", (0.01, 1e9 + 50), "a gap of 69"),
        *(
            (f"{time},x,y,z,qx,qy,qz,qw\n0,0,0,0,0,0,0,1\n9000,1,0,0,0,0,0,1", (), "runs from 0")
            for time in ("Zeit [s]", "temps_ms", "elapsed")
        ),
        (KITTI_LOG, (), "--pose-rate"),
        (KITTI_LOG, (0.01, 20), "--pose-rate"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_long_log_is_never_one_exposure(load, text, arguments, cause):
    with pytest.raises(Blur3dError, match=cause):
        load(text, *arguments)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no poses"),
        ("0 1 2 3\n", "line 1: expected 8 numbers"),
        ("0 0 0 0 0 0 0 0\n", "unit quaternion"),
        ("1 " * 12, "a rigid pose"),
        (CLEAN + CLEAN, "line 5: expected a time later"),
        (CLEAN.replace("\n1 ", "\n0 "), "all their digits"),
        (CLEAN.replace("0.3", "0,3"), "points and commas are mixed"),
        (CLEAN.replace("0.3 ", ""), "line 3: expected 8 values, found 7"),
        (CLEAN.replace("\n0 ", "\n#N/A "), "line 2: column 1 holds '#N/A'"),
        (HEADED.replace("0.5,", "#DIV/0!,"), "line 3: column 1 holds '#DIV/0!'"),
        (HEADED.replace("0.3", "#WERT!"), "line 4: column 2"),
        (HEADED.replace("0.3", ""), "line 4: column 2 holds ''"),
        (HEADED.replace("0.3", "nan"), "line 4: column 2"),
        (HEADED.replace("0.3", "0,3"), "line 4: expected 8 values, found 9"),
        (HEADED.replace("0,-0.1,0,0,0,0,0,1", "0,,,,,,,"), "line 2"),
        (HEADED.replace("qx,qy,qz,qw", "roll,pitch,yaw,fix"), "no quaternion"),
        (HEADED.replace(",x,", ",x [px],"), "the unit 'px'"),
        (HEADED.replace("x,y,z", "mx,my,mz"), "cannot tell what the columns hold"),
        ("# positions in mm or cm\n" + HEADED, "line 1: both mm and cm"),
        (HEADED.replace("x,y,z", "a,b,c"), "cannot tell what the columns hold"),
        ("t pos1x pos1y pos1z pos2x pos2y pos2z\n" + "0 " * 7, "several poses"),
    ],
)
def test_faults_name_their_line(load, text, cause):
    with pytest.raises(Blur3dError, match=cause):
        load(text)
