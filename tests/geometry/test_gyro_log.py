import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from blur3d import Blur3dError, Trajectory
from blur3d.geometry.motion_log import camera_from, read_log

TIMES, RATE = np.arange(400) / 200, np.array([0.3, -1.2, 0.5])
EUROC = "#timestamp [ns],w_RS_S_x [rad s^-1],w_RS_S_y [rad s^-1],w_RS_S_z [rad s^-1],a_x,a_y,a_z"
GCSV = (
    "GYROFLOW IMU LOG\nversion,1.3\nid,cam\norientation,{}\ntscale,0.001\ngscale,0.01\n{}t,gx,gy,gz"
)


def table(folder, header, times, rate, mark=","):
    rows = (mark.join(map(str, [time, *rate])) for time in times)
    (path := folder / "log.csv").write_text("\n".join([header, *rows]))
    return path


def rate_of(path, at=1.0, **options):
    turns = Rotation.from_matrix(Trajectory.load(path, 0.02, at, readout=0, **options).rotations)
    return (turns[0].inv() * turns[-1]).as_rotvec() / 0.02


@pytest.mark.parametrize(
    ("header", "times", "values", "mark"),
    [
        (EUROC, (TIMES * 1e9).round().astype(int), [*RATE, 0, 9.8, 0], ","),
        ("time gx gy gz", TIMES, RATE, " "),
        (
            "My gyro\nTime (ms);Gyro Z (deg/s);Gyro Y (deg/s);Gyro X (deg/s)",
            TIMES * 1000,
            np.degrees(RATE[::-1]),
            ";",
        ),
        (
            "t,accel_x,accel_y,accel_z,angular_velocity.x,angular_velocity.y,angular_velocity.z",
            TIMES,
            [0, 9, 0, *RATE],
            ",",
        ),
        (GCSV.format("yxz", ""), TIMES * 1000, 100 * RATE, ","),
        (GCSV.format("XYZ", ""), TIMES * 1000, -100 * RATE[[1, 0, 2]], ","),
    ],
)
def test_each_form_gives_the_rate_in_the_cameras_axes(tmp_path, header, times, values, mark):
    assert rate_of(table(tmp_path, header, times, values, mark)) == pytest.approx(RATE, abs=1e-6)


@pytest.mark.parametrize(
    "axes", ["FLU", "flu", "forward, left, up", [[0, -1, 0], [0, 0, -1], [1, 0, 0]]]
)
def test_a_robot_that_turns_left_turns_the_camera_left(tmp_path, axes):
    path = table(tmp_path, "t,wx,wy,wz", TIMES, [0, 0, 1])
    assert rate_of(path, axes=axes) == pytest.approx([0, -1, 0], abs=1e-6)


def test_a_bodys_poses_take_axes_too(tmp_path):
    poses = np.c_[TIMES, np.outer(TIMES, [3, 0, 0]), Rotation.identity(400).as_quat()]
    np.savetxt(tmp_path / "tum.txt", poses)
    path = Trajectory.load(tmp_path / "tum.txt", 0.01, 1, readout=0.03, axes="FLU")
    assert path.positions[-1] == pytest.approx([0, 0, 0.06])
    assert path.readout == pytest.approx(0.75)


def test_rates_that_change_axis_integrate_in_the_gyros_own_frame(tmp_path):
    truth = Rotation.from_rotvec(np.c_[np.sin(3 * TIMES), TIMES, np.cos(2 * TIMES)])
    rates = (truth[:-2].inv() * truth[2:]).as_rotvec() * 100
    np.savetxt(tmp_path / "log.txt", np.c_[TIMES[1:-1], rates], header="t gx gy gz")
    found = read_log(tmp_path / "log.txt").rotations
    assert (found.inv() * truth[1].inv() * truth[1:-1]).magnitude().max() < 1e-3


@pytest.mark.parametrize(("direction", "sign"), [("", 1), ("frame_readout_direction,1\n", -1)])
def test_gyroflows_readout_is_the_default(tmp_path, direction, sign):
    header = GCSV.format("YxZ", f"frame_readout_time,30\n{direction}")
    path = Trajectory.load(table(tmp_path, header, TIMES * 1000, RATE), 0.01, 1)
    assert path.readout == pytest.approx(0.75 * sign)


@pytest.mark.parametrize(
    ("header", "times", "values", "options", "cause"),
    [
        ("t,gx,gy,gz", TIMES, np.degrees(RATE), {}, "deg/s"),
        ("t,gx,gy,gz", TIMES * 1000, RATE, {}, r"time \[ms\]"),
        ("n,gx,gy,gz", TIMES, RATE, {}, "names no time"),
        ("t,gx,gy,gz", TIMES[::-1], RATE, {}, "later than"),
        ("t,gx,gy,gz", TIMES[:1], RATE, {}, "fewer than two"),
        ("t,gx,gy,gz", TIMES + 5, RATE, {}, "runs from 5"),
        ("t,gx,gy,gz", TIMES, RATE, {"axes": "FRU"}, "left-handed"),
        ("t,gx,gy,gz", TIMES, RATE, {"axes": "xyz"}, "as in FLU"),
        (GCSV.format("YxZ", ""), TIMES, RATE[:2], {}, "expected 4 values"),
        (GCSV.format("Yx", ""), TIMES, RATE, {}, "orientation"),
        (GCSV.format("YxZ", "").replace("gscale", "scale"), TIMES, RATE, {}, "gscale"),
    ],
)
def test_mistakes_are_named(tmp_path, header, times, values, options, cause):
    with pytest.raises(Blur3dError, match=cause):
        rate_of(table(tmp_path, header, times, values), **options)


@given(share=st.floats(0, 1, exclude_max=True), later=st.floats(0, 9))
def test_a_drawn_exposure_never_touches_a_gap_or_an_end(tmp_path_factory, share, later):
    times = np.r_[TIMES[:50], TIMES[200:203], TIMES[300:]]
    log = read_log(table(tmp_path_factory.mktemp("log"), "t,gx,gy,gz", times, RATE))
    at = log.draw_time(0.1, share, later)
    assert len(Trajectory.from_log(log, 0.1, at)) > 19


def test_axes_are_a_rotation():
    assert (camera_from("RDF") == np.eye(3)).all()


def gopro(rate):
    """An MP4 of two seconds of GPMF, whose gyro reads this in rad/s."""

    def box(kind, *parts):
        return struct.pack(">I", 8 + sum(map(len, parts))) + kind + b"".join(parts)

    def entry(key, kind, size, data):
        return (
            key + kind + struct.pack(">BH", size, len(data) // size) + data + bytes(-len(data) % 4)
        )

    def numbers(*values):
        return struct.pack(f">{len(values)}I", *values)

    stream = entry(b"SIUN", b"c", 5, b"rad/s") + entry(b"SCAL", b"s", 2, struct.pack(">h", 1000))
    stream += entry(b"GYRO", b"s", 6, struct.pack(">3h", *(round(1000 * r) for r in rate)) * 200)
    second = entry(b"DEVC", b"\0", 4, entry(b"STRM", b"\0", 4, stream))
    start = box(b"ftyp", b"mp41", numbers(0), b"mp41")
    tables = (
        box(b"stsd", numbers(0, 1), box(b"gpmd", numbers(0, 1, 0))),
        box(b"stts", numbers(0, 1, 2, 1000)),
        box(b"stsc", numbers(0, 1, 1, 2, 1)),
        box(b"stsz", numbers(0, 0, 2, len(second), len(second))),
        box(b"stco", numbers(0, 1, len(start) + 8)),
    )
    media = (
        box(b"mdhd", numbers(0, 0, 0, 1000, 2000, 0)),
        box(b"hdlr", numbers(0, 0), b"meta", bytes(12), b"GoPro MET\0"),
        box(b"minf", box(b"stbl", *tables)),
    )
    track = box(
        b"trak", box(b"tkhd", numbers(3, 0, 0, 1, 0, 2000), bytes(60)), box(b"mdia", *media)
    )
    movie = box(b"moov", box(b"mvhd", numbers(0, 0, 0, 1000, 2000), bytes(80)), track)
    return start + box(b"mdat", second, second) + movie


def test_a_gopros_video_is_a_log(tmp_path):
    pytest.importorskip("telemetry_parser")
    (tmp_path / "GX01.MP4").write_bytes(gopro(RATE))
    assert rate_of(tmp_path / "GX01.MP4") == pytest.approx(-RATE[[1, 0, 2]], abs=1e-3)
    (tmp_path / "edited.mp4").write_bytes(gopro(RATE)[:40])
    with pytest.raises(Blur3dError, match="no gyro track"):
        rate_of(tmp_path / "edited.mp4")


DEGREES, TURNS = np.degrees(RATE), RATE / 2 / np.pi


def in_names(style):
    return "t," + ",".join(style.format(axis) for axis in "xyz")


@pytest.mark.parametrize(
    ("header", "values"),
    [
        *(
            (in_names(style), DEGREES)
            for style in (
                *("g{} (º/s)", "g{} [°/sec]", "g{} (Grad/s)", "g{}_dps", "gyro_{}_deg_s"),
                *("gyro_dps_{}", "Gyro {} degrees per second", "gyro_{}_deg", "{} (deg/s)"),
            )
        ),
        (in_names("g{} [rpm]"), 60 * TURNS),
        (in_names("g{} [rev/s]"), TURNS),
        (in_names("g{}_mdps"), 1000 * DEGREES),
        (in_names("g{} [mrad/s]"), 1000 * RATE),
        (in_names("g{} [deg/h]"), 3600 * DEGREES),
        (in_names("gyro_{}_filtered"), RATE),
        (in_names("imu_g{}"), RATE),
        ("t,GyroXDps,GyroYDps,GyroZDps", DEGREES),
        ("t,gx (deg/s),gy,gz", DEGREES),
        ("t,gx,gy,gz\ns,deg/s,deg/s,deg/s", DEGREES),
        ("t,gx,gy,gz\n# s,deg/s,deg/s,deg/s", DEGREES),
        ("t,gx,gy,gz\n# all in deg/s", DEGREES),
        ("t,x,y,z\n[s],[deg/s],[deg/s],[deg/s]", DEGREES),
        ("t,gx,gy,gz # deg/s", DEGREES),
        ("Units: deg/s\nt,gx,gy,gz", DEGREES),
        ("Units: degrees\nt,gx,gy,gz", DEGREES),
        ("# accel in m/s^2, gyro in dps\nt,gx,gy,gz", DEGREES),
        ("Gyroscope, in degrees per second\nt,x,y,z", DEGREES),
        ("t,gx,gy,gz,unit", [*DEGREES, "deg/s"]),
        ("# range 2000 dps\n" + in_names("g{} [rad/s]"), RATE),
        ("# inertial measurement unit, 35 mm lens, exposure time in ms\nt,gx,gy,gz", RATE),
        ("time,gx,gy,gz,roll,pitch,yaw", [*RATE, 9, 9, 9]),
        ("time,gx,gy,gz,qw,qx,qy,qz", [*RATE, 1, 0, 0, 0]),
        ("time,gx,gy,gz,hx,hy,hz,qw,qx,qy,qz", [*RATE, 9, 9, 9, 1, 0, 0, 0]),
        ("time,gFx,gFy,gFz,wx,wy,wz", [0, 0, 1, *RATE]),
        ("time,gx (g),gy (g),gz (g),wx,wy,wz", [0, 0, 1, *RATE]),
        ("time,gyro_x,gyro_y,gyro_z,gyro_x_bias,gyro_y_bias,gyro_z_bias", [*RATE, 0, 0, 0]),
        ("Time (s),X (rad/s),Y (rad/s),Z (rad/s)", RATE),
        ("t,X (g),Y (g),Z (g),X (deg/s),Y (deg/s),Z (deg/s)", [0, 0, 1, *DEGREES]),
        ("t,X (deg/s),Y (deg/s),Z (deg/s),qw,qx,qy,qz", [*DEGREES, 1, 0, 0, 0]),
    ],
)
def test_a_rate_is_found_among_other_columns_in_the_unit_that_is_stated(tmp_path, header, values):
    assert rate_of(table(tmp_path, header, TIMES, values)) == pytest.approx(RATE, abs=1e-6)


@pytest.mark.parametrize(
    "header", ["Time unit: ms\nt,gx,gy,gz", "t,gx,gy,gz\n# ms,rad/s,rad/s,rad/s", "millis,gx,gy,gz"]
)
def test_the_times_unit_is_used_wherever_it_is_stated(tmp_path, header):
    assert rate_of(table(tmp_path, header, TIMES * 1000, RATE)) == pytest.approx(RATE, abs=1e-6)


@pytest.mark.parametrize(
    ("header", "values", "cause"),
    [
        *(
            (in_names(style), RATE, "no unit of a turn rate")
            for style in ("g{} (m/s^2)", "g{} [g]", "g{} [rps]", "g{} [rad/s^2]", "gyro_{}_lsb")
        ),
        (in_names("g{} [0.1 deg/s]"), RATE, "no unit of a turn rate"),
        ("t,gx,gy,gz\n# s,m/s^2,m/s^2,m/s^2", RATE, "no unit of a turn rate"),
        ("time,gFx,gFy,gFz", [0, 0, 1], "cannot tell what the columns hold"),
        ("Accelerometer\nt,x,y,z", RATE, "a sensor's readings"),
        ("Gyroscope\nt,x,y,z", RATE, "a sensor's readings"),
        ("Units: m/s^2\nt,gx,gy,gz", RATE, "line 1: this leaves open"),
        ("# gyro range 2000 dps\nt,gx,gy,gz", RATE, "line 1: this leaves open"),
        ("# deg/s\n# rad/s\nt,gx,gy,gz", RATE, "line 2: both deg/s and rad/s"),
        ("t,gx,gy,gz,wx,wy,wz", [*RATE, *RATE], "several turn rates"),
        ("t,gx,gy,gz", [0, 23, 0], "degrees or radians"),
        ("t,gx,gy,gz", [0, 0, 9.81], "degrees or radians"),
    ],
)
def test_what_may_be_no_rate_in_radians_is_refused(tmp_path, header, values, cause):
    with pytest.raises(Blur3dError, match=cause):
        rate_of(table(tmp_path, header, TIMES, values))
