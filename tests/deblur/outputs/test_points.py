"""Points on what moves, and what is said and withheld about their motion."""

import csv
import json
import re
from dataclasses import replace

import c3d
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from blur3d.cli import main
from blur3d.deblur import markers_of, write_motion
from blur3d.deblur.markers import Marker, picking
from blur3d.deblur.markers.camera_video import CameraVideo
from blur3d.deblur.model.animation import Animation
from blur3d.deblur.outputs.motion_summary import describe_motion
from blur3d.deblur.outputs.plot import plot_motion
from blur3d.deblur.scene.moving_object import Clock
from blur3d.errors import Blur3dError
from blur3d.io.video import read_video
from blur3d.measure.labels import labels_in


def hand(scene, frames):
    """The end of the arm, on the side that faces the cameras."""
    t = np.asarray(frames, float) - 5
    x, y = 1 - 0.05 * t - 0.6 * np.sin(0.15 * t), 0.6 * np.cos(0.15 * t) - 0.3
    return scene.world.points(np.stack([x, y, 4.88 + 0 * t], axis=-1))


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def numbers(rows, *names):
    return np.array([[float(row[name]) for name in names] for row in rows])


def with_misfit(scene, *misfits):
    bodies = (
        replace(b, misfit=torch.tensor(m))
        for b, m in zip(scene.movers.bodies, misfits, strict=True)
    )
    return replace(scene, movers=replace(scene.movers, bodies=tuple(bodies)))


@pytest.fixture
def points(filmed_scene, tmp_path):
    """The hand, given once in 3D and once as a click in the distorted video of the early camera."""
    lens, view = filmed_scene.recordings["cam02"].lens, filmed_scene.cameras["cam02"]
    ray = (hand(filmed_scene, [6]) - view.position) @ view.rotation
    u, v = lens.camera.project(np.append(lens.distortion.apply(ray), 1))
    x, y, z = hand(filmed_scene, 9)
    rows = (
        "point,frame,x,y,z,camera,u,v",
        f"=hand,9,{x},{y},{z},,,",
        f"left hand,8,,,,cam02,{u},{v}",
    )
    (tmp_path / "points.csv").write_text("\n".join(rows))
    return tmp_path / "points.csv"


def test_a_place_and_a_click_are_followed(filmed_scene, points, tmp_path):
    write_motion(filmed_scene, tmp_path / "a.csv", points)
    rows = table(tmp_path / "a.csv")
    assert ",".join(rows[0]) == "point,frame,time,x,y,z,vx,vy,vz,speed,speed_error"
    assert [row["point"] for row in rows] == ["'=hand"] * 6 + ["left hand"] * 6
    frames = numbers(rows, "frame")[:, 0]
    misses = np.linalg.norm(numbers(rows, *"xyz") - hand(filmed_scene, frames), axis=1)
    assert misses[:6].max() < 0.01
    assert misses[6:].max() < 0.25  # A third of a pixel.
    speeds = (
        20
        * np.linalg.norm(
            hand(filmed_scene, frames + 0.005) - hand(filmed_scene, frames - 0.005), axis=1
        )
        / 0.01
    )
    np.testing.assert_allclose(numbers(rows, "speed")[:, 0], speeds, rtol=0.02)


@pytest.mark.filterwarnings("ignore:.*(analog|missing parameter)")
def test_trc_and_c3d_hold_the_same_tracks_with_gaps(filmed_scene, points, tmp_path):
    scene = replace(filmed_scene, unit="m")
    for name in "a.trc", "a.c3d":
        write_motion(scene, tmp_path / name, points, up="z")
    lines = [line.split("\t") for line in (tmp_path / "a.trc").read_text().splitlines()]
    facts = dict(zip(*lines[1:3], strict=True))
    assert [facts[key] for key in ("DataRate", "NumFrames", "NumMarkers", "Units")] == [
        "20",
        "8",
        "2",
        "m",
    ]
    assert (lines[0][3], lines[3][2::3], lines[4][2:5]) == (
        "a.trc",
        ["'=hand", "left_hand"],
        ["X1", "Y1", "Z1"],
    )
    assert lines[6] == ["5", "0.2", *["NaN"] * 6]
    np.testing.assert_allclose(
        np.array(lines[7:13], float)[:, [4, 2, 3]], hand(scene, range(5, 11)), atol=0.01
    )
    with (tmp_path / "a.c3d").open("rb") as file:
        reader = c3d.Reader(file)
        frames, places, _ = zip(*reader.read_frames(), strict=True)
    assert (reader.point_rate, reader.get("POINT:UNITS").string_value) == (20, "mm")
    assert [label.strip() for label in reader.point_labels] == ["=hand", "left hand"]
    assert reader.get("POINT:Y_SCREEN").string_value == "+Z"
    assert (frames[0], places[0][0, 3], places[-1][0, 3]) == (5, -1, -1)
    np.testing.assert_allclose(
        np.array(places)[1:-1, 0, :3], 1000 * hand(scene, range(5, 11)), atol=10
    )


@given(st.integers(0, 2999), st.floats(0.6, 6.4))
def test_a_picked_point_is_where_it_was_picked(busy_scene, splat, count):
    place = busy_scene.world.points(busy_scene.movers.bodies[1].posed(count)[splat, :3, 3].numpy())
    number, offset, _ = picking.at_place(busy_scene, place, count)
    found = Marker(busy_scene, number, "a", offset).moving.position(busy_scene.clock.seconds(count))
    assert number == 1
    assert np.linalg.norm(found - place) < 0.07


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,x,y,z\na,1,2,3", "needs the header"),
        ("point,frame,x,y,z", "has 0 points"),
        ("point,frame,x,y,z\na,6,#DIV/0!,,", "line 2: x is '#DIV/0!'"),
        ("point,frame,x,y,z\na,6,1,5,2,5,3,5", "more cells"),
        ("point,frame,x,y,z\na,60,1,2,3", "choose from 4 to 11"),
        ("point,frame,x,y,z\na,6,1000,2,3", "nothing that moves is near"),
        ("point,frame,camera,u,v\na,6,cam9,2,3", "choose from cam00"),
        ("point,frame,camera,u,v\na,4,cam02,2,3", "choose from 6 to 13"),
        ("point,frame,camera,u,v\na,6,cam01,200,3", "outside cam01's 128×96"),
        ("point,frame,camera,u,v\na,6,cam01,60,90", "nothing that moves is at"),
    ],
)
def test_a_mistake_in_the_table_is_named(filmed_scene, tmp_path, text, cause):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(Blur3dError, match=cause):
        markers_of(filmed_scene, tmp_path / "p.csv")


def test_a_refused_point_does_not_stop_the_others(filmed_scene, points, tmp_path, capsys):
    rows = points.read_text().splitlines()
    points.write_text("\n".join([rows[0], "lost,6,1000,2,3", *rows[1:], rows[1]]))
    filmed_scene.save(scene := tmp_path / "scene")
    assert main(["motion", str(scene), "--points", str(points), "-o", f"{tmp_path}/a.csv"]) == 1
    assert {row["point"] for row in table(tmp_path / "a.csv")} == {"'=hand", "left hand"}
    assert re.search("line 2: nothing.*\n.*line 5: give each point a name", capsys.readouterr().err)
    with pytest.warns(UserWarning, match="line [25]"):
        assert len(markers_of(filmed_scene, points)) == 2


NAMES = "#2", "%load", "% MVC", "marker #3", "a;b", "a,b", "a|b", "'a", "a", "7", '5" pin', "_é"


@pytest.mark.parametrize("mark", ",;\t")
def test_any_name_is_a_name(filmed_scene, tmp_path, mark):
    place = hand(filmed_scene, 9).tolist()
    with (tmp_path / "p.csv").open("w", encoding="utf-8") as file:
        rows = [("point", "frame", *"xyz"), ("#a remark",), ("# not now", 9, *place)]
        rows += [(name, 9, *place[:2], f"{place[2]} # a remark") for name in NAMES]
        csv.writer(file, delimiter=mark).writerows(rows)
    assert tuple(marker.name for marker in markers_of(filmed_scene, tmp_path / "p.csv")) == NAMES


@given(st.lists(st.text("a _2é=' 肩\t", min_size=1).map(lambda name: name * 30), unique=True))
def test_names_stay_distinct_in_every_format(names):
    names = list(dict.fromkeys([*names, *(name[:3] for name in names)]))
    trc, in_c3d = labels_in(".trc", names), labels_in(".c3d", names)
    assert len(set(trc)) == len({label.strip() for label in in_c3d}) == len(names)
    assert all(label.split() == [label] for label in trc)
    assert all(label.isascii() and 0 < len(label) <= 64 for label in in_c3d)


@pytest.mark.parametrize("seed", range(6))
def test_what_rises_in_any_world_rises_in_the_y_of_a_trc(toy_scene, tmp_path, seed):
    """The ball goes to the cameras' right and down, and the TRC's axes stay right-handed."""
    level = Rotation.create_group("O")[4 * seed + 1].as_matrix()
    world = replace(toy_scene.world, rotation=level)
    cameras = {
        n: world.original(toy_scene.world.normalised(v)) for n, v in toy_scene.cameras.items()
    }
    scene = replace(toy_scene, world=world, cameras=cameras)
    rows = ["point,frame,x,y,z"]
    for name, step in zip("orda", np.vstack([np.zeros(3), level.T]), strict=True):
        x, y, z = scene.objects[0].position(0.3) + step
        rows.append(f"{name},6,{x},{y},{z}")
    (tmp_path / "p.csv").write_text("\n".join(rows))
    (file,) = write_motion(scene, tmp_path / "a.trc", tmp_path / "p.csv")
    origin, *others = np.loadtxt(file, skiprows=6)[2, 2:].reshape(4, 3)
    np.testing.assert_allclose(others[1] - origin, (0, -1, 0), atol=1e-4)
    assert np.linalg.det(others - origin) == pytest.approx(1, abs=1e-3)


def test_a_trajectory_is_in_metres(toy_scene, tmp_path):
    (file,) = write_motion(replace(toy_scene, unit="mm"), tmp_path / "a.tum")
    expected = toy_scene.objects[0].position(toy_scene.times) / 1000
    np.testing.assert_allclose(np.loadtxt(file)[:, 1:4], expected, atol=1e-8)


def test_a_spreadsheets_table_gives_the_same_points(filmed_scene, points):
    expected = [marker.offset for marker in markers_of(filmed_scene, points)]
    text = points.read_text().replace(",", ";").replace(".", ",").replace("point;", "Point ;")
    points.write_text(f"My points\r\n{text}\r\n;;;;\r\n", "utf-16")
    assert [marker.offset for marker in markers_of(filmed_scene, points)] == expected
    with pytest.raises(Blur3dError, match="is an input"):
        write_motion(filmed_scene, points, points, overwrite=True)


def test_what_bends_gets_a_spread_and_a_pattern_shows_spin(busy_scene, tmp_path):
    objects, spread = map(table, write_motion(busy_scene, tmp_path / "m.csv"))
    spin = 20 * busy_scene.world.rotation @ (0.1, 0.2, 0.05)
    assert np.abs(numbers(objects[:8], "wx", "wy", "wz") - spin).max() < 0.02
    assert {row["wx"] for row in objects[8:]} == {""}
    fastest = max(spread, key=lambda row: float(row["speed"]))
    assert len({row["point"] for row in spread}) == 12
    assert np.linalg.norm(numbers([fastest], *"xyz") - hand(busy_scene, fastest["frame"])) < 2.5
    assert f"{fastest['point']} is the fastest" in describe_motion(
        busy_scene, markers_of(busy_scene)
    )


def test_frames_that_an_object_does_not_explain_are_left_out(toy_scene, tmp_path):
    scene = with_misfit(toy_scene, [0.9, 0.6, 0.02, 0.02, 0.2, 0.02, 0.4, 0.02])
    rows = table(*write_motion(scene, tmp_path / "m.csv"))
    assert [row["frame"] for row in rows] == ["6", "7", "8", "9", "11"]
    assert "frames 4 to 5, 10." in describe_motion(scene, markers_of(scene))
    with pytest.raises(Blur3dError, match="no speed to report"):
        write_motion(with_misfit(toy_scene, [0.6] * 8), tmp_path / "none.csv")


def test_frames_that_only_one_camera_sees_are_left_out(filmed_scene):
    late = replace(filmed_scene.recordings["cam02"], instants=np.arange(8.0) + 3)
    scene = replace(filmed_scene, recordings={"cam02": late})
    assert Marker(scene, 0).readings.trusted.tolist() == [False] * 3 + [True] * 5
    assert not Marker(filmed_scene, 0, "outside", (0, 30, 0)).readings.trusted.any()


def bouncing(scene, metres_a_unit):
    """Thrown at 5 m/s and 30° from 1 m up, at 60 frames a second. A bounce keeps 80%."""
    times, rise = np.arange(80) / 60, 2.5
    fall = (rise**2 + 2 * 9.81) ** 0.5
    since = times - (rise + fall) / 9.81
    heights = np.where(
        since < 0, 1 + rise * times - 4.905 * times**2, 0.8 * fall * since - 4.905 * since**2
    )
    path = np.column_stack([4.330 * times, -heights, 80 + 0 * times])
    path += np.random.default_rng(0).normal(0, 3e-4, path.shape)
    animation = Animation.through(0, torch.tensor(path / 10 / metres_a_unit).float()[:, None])
    ball = replace(scene.movers.bodies[0], animation=animation, pixel=1e-3 / metres_a_unit)
    return replace(scene, clock=Clock(range(80), 60), movers=replace(scene.movers, bodies=(ball,)))


def test_the_jitter_of_what_sits_is_no_flight(toy_scene):
    """It hops as a ball does, but by a two-hundredth of its radius."""
    scene = bouncing(toy_scene, 2)
    assert Marker(scene, 0).flight.bounces
    assert Marker(bouncing(toy_scene, 2 * 20), 0).flight is None


def test_the_top_speed_is_not_that_of_a_bounce(toy_scene):
    path = torch.tensor([[0.0, -0.3 * abs(t - 4), 4] for t in range(8)])
    ball = replace(toy_scene.movers.bodies[0], animation=Animation.through(0, path[:, None]))
    marker = Marker(replace(toy_scene, movers=replace(toy_scene.movers, bodies=(ball,))), 0)
    assert marker.bouncing[3:6].all()
    assert not marker.bouncing[:3].any()
    top = re.search(r"at most (\S+) .* in frame (\d+)", describe_motion(marker.scene, [marker]))
    assert float(top[1]) == pytest.approx(60, rel=0.04)
    assert int(top[2]) not in (7, 8, 9)


def test_a_flight_has_its_launch_apex_and_bounce(toy_scene, tmp_path, capsys):
    bouncing(toy_scene, 2).save(tmp_path)
    assert main(["motion", str(tmp_path), "--unit", "2"]) == 0
    told = capsys.readouterr().out
    launch = re.search(
        r"launched at (\S+) ± \S+ m/s, (\S+)° up; apex (\S+) m higher, at (\S+) s", told
    )
    bounce = re.search(r"Bounce at (\S+) s: (\S+) ± \S+ m/s before, (\S+) ±", told)
    found = list(map(float, launch.groups() + bounce.groups()))
    assert found == pytest.approx([5, 30, 0.319, 0.255, 0.773, 6.68, 5.94], rel=0.01)
    assert main(["motion", str(tmp_path), "--unit", "m"]) == 0
    assert "Flight" not in capsys.readouterr().out  # Nothing falls at half of g.
    assert main(["motion", str(tmp_path)]) == 0
    assert " m" not in capsys.readouterr().out.replace(" most", "")
    assert main(["motion", str(tmp_path), "--unit", "feet"]) == 1


def test_keypoints_in_two_cameras_name_a_joint(filmed_scene, tmp_path):
    """They jitter, one strays, and cam02 starts early and sees a bystander first."""
    rng = np.random.default_rng(0)
    for name, lead in ("cam01", 0), ("cam02", 2):
        (folder := tmp_path / f"pose/{name}_json").mkdir(parents=True)
        pixels = CameraVideo(filmed_scene, name).recorded(hand(filmed_scene, range(5, 11)))
        pixels += rng.normal(0, 0.2, pixels.shape) + 15 * (np.arange(6) == 2 + lead)[:, None]
        for frame, pixel in enumerate(pixels, 5 + lead):
            poses = np.zeros((2, 26, 3))
            poses[:, 9] = (5, 90, lead / 2), (*pixel, 0.9)
            people = [{"pose_keypoints_2d": pose.ravel().tolist()} for pose in poses]
            (folder / f"{name}_{frame:06}.json").write_text(json.dumps({"people": people}))
    (marker,) = markers_of(filmed_scene, tmp_path / "pose")
    assert marker.name == "LWrist"
    assert np.abs(marker.readings.positions - hand(filmed_scene, range(5, 11))).max() < 0.4


def test_an_overlay_rings_the_point_in_the_cameras_own_video(filmed_scene, points, tmp_path):
    *_, u, v = points.read_text().split(",")
    (file,) = write_motion(filmed_scene, tmp_path / "a.mp4", points, camera="cam02")
    frames, (x, y) = list(read_video(file)), np.rint(6 * np.array([u, v], float) + 2.5).astype(int)
    assert [round(frame[0, 0, 1] / 10) for frame in frames] == [*range(6, 14)]
    assert np.abs(frames[2][y - 6 : y + 7, x - 6 : x + 7] - frames[2][0, 0].astype(int)).max() > 80
    assert frames[0].std(axis=(0, 1)).max() < 1  # The arm is not there yet.
    with pytest.raises(Blur3dError, match="no longer in"):
        write_motion(replace(filmed_scene, capture=tmp_path / "gone"), tmp_path / "b.mp4")


def test_the_legend_covers_no_plot_and_no_ticks_meet(busy_scene, tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr("blur3d.measure.plot.save_figure", lambda figure, _: figures.append(figure))
    plot_motion(tmp_path / "a.png", busy_scene, markers_of(busy_scene))
    figures[0].draw_without_rendering()
    speeds, paths, _ = figures[0].axes
    assert not speeds.get_legend().get_window_extent().overlaps(speeds.get_window_extent())
    for axis in speeds.xaxis, paths.xaxis, paths.yaxis, paths.zaxis:
        low, high = sorted(axis.get_view_interval())
        ticks = [tick for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
        boxes = [tick.label1.get_window_extent() for tick in ticks]
        assert [box.count_overlaps(boxes) for box in boxes] == [1] * max(len(boxes), 2)
