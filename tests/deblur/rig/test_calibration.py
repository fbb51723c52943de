"""From videos alone to a rig, on footage whose truth is known."""

import json
import shutil
import tomllib
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from blur3d.cli import main
from blur3d.deblur.capture import load_capture
from blur3d.deblur.rig import Known, Undetermined, calibrate, open_capture
from blur3d.deblur.synthetic import PHONES, Phone, Throw, Walker, film_people, film_throws
from blur3d.errors import Blur3dError

SMALL = [
    replace(phone, size=(320, 180), duration_s=1.7, fps=min(phone.fps, 30)) for phone in PHONES
]
THROW = Throw(duration_s=2.5)


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return film_throws(tmp_path_factory.mktemp("phones"), [THROW], SMALL)


@pytest.fixture(scope="module")
def rig(videos, tmp_path_factory):
    file = tmp_path_factory.mktemp("rig") / "rig.toml"
    assert main(["calibrate", str(videos), "-o", str(file)]) == 0
    return file


def degrees_off(found, true):
    """Each camera's, after the rigs are turned to agree."""
    found, true = (Rotation.from_matrix(np.array(poses)[:, :3, :3]) for poses in (found, true))
    return np.degrees((true.inv() * (true * found.inv()).mean() * found).magnitude())


@pytest.mark.slow
def test_a_thrown_ball_gives_poses_clocks_and_the_metre(videos, rig):
    capture = load_capture(videos, rig=rig)
    found = [view.world_from_camera for view in capture.views]
    assert degrees_off(found, [phone.world_from_camera for phone in SMALL]).max() < 0.5
    assert (capture.unit, capture.up.tolist()) == ("m", [0, 0, 1])
    rise = found[1][:3, 3] - found[2][:3, 3]
    assert (np.linalg.norm(rise), rise[2]) == pytest.approx((3.03, 1.1), rel=0.03)
    for view, phone in zip(capture.views, SMALL, strict=True):
        seconds = SMALL[0].start_s + (capture.frame_numbers[0] + view.instants) / capture.fps
        true = phone.start_s + np.array(view.frame_numbers) / phone.fps
        np.testing.assert_allclose(seconds, true, atol=0.002)
        assert view.camera.fx == pytest.approx(phone.camera.fx, rel=0.03)


@pytest.mark.slow
def test_other_tools_read_the_same_cameras(videos, rig):
    tables = tomllib.loads(rig.read_text())
    assert sorted(tables) == ["cam_0", "cam_1", "cam_2", "metadata"]
    for view, table in zip(load_capture(videos, rig=rig).views, tables.values(), strict=False):
        point = view.world_from_camera @ [*3 * view.camera.rays(np.array([40.0, 30.0])), 1]
        numbers = (
            np.array(table[key]) for key in ("rotation", "translation", "matrix", "distortions")
        )
        pixel, _ = cv2.projectPoints(point[:3], *numbers)
        np.testing.assert_allclose(pixel.ravel(), view.lens.sources()[30, 40], atol=1e-3)


@pytest.mark.slow
def test_a_second_run_is_done_and_other_options_replace_nothing(videos, rig):
    before = rig.stat().st_mtime_ns
    assert calibrate(videos, rig).unit == "m"
    assert open_capture(videos, kept=rig)[1] == rig.read_text()
    with pytest.raises(Blur3dError, match="--overwrite"):
        calibrate(videos, rig, Known(ball_diameter=0.16))
    assert rig.stat().st_mtime_ns == before


@pytest.mark.slow
def test_given_poses_stay_and_only_clocks_are_found(videos, tmp_path):
    frames = [
        {
            "file_path": shutil.copy(videos / f"{phone.name}.mp4", tmp_path),
            "transform_matrix": (phone.world_from_camera * (1, -1, -1, 1)).tolist(),
            "fl_x": phone.camera.fx,
            "k1": phone.k1,
        }
        for phone in SMALL[::2]
    ]
    (tmp_path / "transforms.json").write_text(json.dumps({"frames": frames}))
    capture, _ = open_capture(tmp_path)
    view = capture.views[1]
    np.testing.assert_allclose(view.world_from_camera, SMALL[2].world_from_camera, atol=1e-9)
    assert (capture.frame_numbers[0] + view.instants[0]) / 30 == pytest.approx(0.261, abs=0.002)


@pytest.mark.slow
def test_one_straight_throw_is_refused(tmp_path):
    phones = [replace(phone, start_s=0.02, duration_s=0.75) for phone in SMALL[::2]]
    film_throws(tmp_path, [Throw((-1.5, 0, 0.9), (3.6, 0, 3.6), duration_s=1)], phones, plain=True)
    with pytest.raises(Undetermined, match="film a ball that is thrown and bounced"):
        calibrate(tmp_path, tmp_path / "rig.toml")
    assert not (tmp_path / "rig.toml").exists()


@pytest.mark.slow
def test_a_large_ball_is_not_taken_for_a_person(tmp_path):
    phones = [replace(phone, start_s=0.02, duration_s=0.6) for phone in SMALL]
    throw = Throw((-1, 0, 0.9), (3, 0, 3), radius=0.2, duration_s=1)
    film_throws(tmp_path, [throw], phones, plain=True)
    with pytest.raises(Undetermined, match="one straight throw fits many rigs"):
        calibrate(tmp_path, tmp_path / "rig.toml")


@pytest.mark.slow
def test_long_lenses_side_by_side_and_a_pitch_towards_them_are_refused(tmp_path):
    lens = {"exposure_s": 0.001, "readout_s": 0, "size": (320, 240), "zoom": 2.65, "k1": -0.4}
    pair = [
        Phone(name, (x, -6.5, 1.3), 60, 0.02, 0.45, target=(x, 2, 1.3), **lens)
        for name, x in (("a", -0.26), ("b", 0.27))
    ]
    pitch = Throw((0.05, 1.2, 1.3), (0, -11, 1.7), 0.05, lift=(0.3, 0, 0), walls=(9, 9))
    film_throws(tmp_path, [pitch], pair)
    with pytest.raises(Undetermined, match="explain the footage about as well"):
        calibrate(tmp_path, tmp_path / "rig.toml", Known(distance=("a", "b", 0.53)))


@pytest.mark.slow
def test_a_rig_keeps_its_rate_for_a_later_take_in_slow_motion(rig, tmp_path):
    phones = [replace(phone, fps=30, start_s=phone.start_s / 2, slowed=2) for phone in SMALL[:2]]
    film_throws(tmp_path, [replace(THROW, radius=0.05)], phones)
    kept = tmp_path / "kept.toml"
    kept.write_text(rig.read_text().replace("clip_bytes", "fps = 30\nclip_fps = 15\nclip_bytes"))
    capture, found = open_capture(tmp_path, rig=kept)
    assert capture.fps == pytest.approx(30)
    assert tomllib.loads(found)["cam_1"]["start_s"] == pytest.approx(-0.0935, abs=0.003)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--distance a z 2", "no camera 'z'; choose from a, b, c"),
        ("--distance a a 2", "names a twice"),
        ("--ball-diameter 0", "above 0"),
        ("--ball-diameter 0.2 --distance a b 3", "both set the scale"),
        ("--length 2", "goes with --ends"),
        ("--length 2 --ends a:1,2 b:1,2,3,4", "CAMERA:X1,Y1,X2,Y2"),
        ("--intrinsics absent.json", "does not exist"),
        ("--fps 0", "above 0"),
    ],
)
def test_bad_options_are_refused_in_one_line(videos, tmp_path, capsys, options, cause):
    assert main(["calibrate", str(videos), "-o", str(tmp_path / "rig.toml"), *options.split()]) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.slow
def test_two_people_who_cross_give_the_rig_though_a_bystander_walks_behind(tmp_path):
    walkers = [
        Walker((0, 0), (1, 0.6), (1.3, 1.6), (-1.5, 0)),
        Walker((0, 0), (0.6, 1), (1.5, 1.2), (1, 2), 1.6, ((20, 40, 190), (120, 10, 90))),
        Walker((-3.3, 3.3), (0.6, 0.6), clothes=((20, 120, 40), (20, 20, 20))),
    ]
    eyes = {"a": (-3, -2.6, 1.9), "b": (2.9, -2.7, 1.4), "c": (2.6, 3, 2.1)}
    phones = [Phone(name, eye, 10, 0, 2, size=(320, 240), k1=0) for name, eye in eyes.items()]
    rig = calibrate(film_people(tmp_path, walkers, phones), tmp_path / "rig.toml")
    poses = [[each.world_from_camera for each in own] for own in (rig.cameras, phones)]
    assert degrees_off(*poses).max() < 1
    for posed, phone in zip(rig.cameras, phones, strict=True):
        assert posed.lens.camera.fx == pytest.approx(phone.camera.fx, rel=0.04)
    found, true = (pdist(own) / pdist(own)[0] for own in np.array(poses)[..., :3, 3])
    assert np.abs(found / true - 1).max() < 2 * rig.scale_error


@pytest.mark.slow
def test_a_real_person_gives_poses_and_clocks_with_no_ball(data, tmp_path):
    balance = data / "footage" / "balance"
    truth = json.loads((balance / "truth" / "transforms.json").read_text())["frames"]
    truth.sort(key=lambda frame: frame["file_path"])
    for frame in truth:
        shutil.copy(balance / frame["file_path"], tmp_path)
    rig = calibrate(tmp_path, tmp_path / "rig.toml")
    cameras = rig.cameras
    poses = [np.array(frame["transform_matrix"]) * (1, -1, -1, 1) for frame in truth]
    assert degrees_off([posed.world_from_camera for posed in cameras], poses).max() < 1.5
    for posed, frame in zip(cameras, truth, strict=True):
        assert posed.lens.camera.fx == pytest.approx(frame["fl_x"], rel=0.03)
        assert posed.timing.start_s == pytest.approx(0, abs=0.005)
    centres = np.array([[posed.world_from_camera for posed in cameras], poses])[..., :3, 3]
    found, true = (pdist(own) / pdist(own)[0] for own in centres)
    assert np.abs(found / true - 1).max() < 2 * rig.scale_error < 0.06
