"""The files and folders of motion labs, each written from its tool's own definition."""

import json
import tomllib

import av
import cv2
import numpy as np
import pytest

from blur3d.deblur import fit
from blur3d.deblur.capture import load_capture
from blur3d.deblur.capture.load import read_rig
from blur3d.deblur.capture.rig_toml import as_toml
from blur3d.deblur.rig.known import Known
from blur3d.deblur.rig.sources import RigSources
from blur3d.errors import Blur3dError
from blur3d.io.calibration.labs import Timing
from blur3d.io.video.display import Display

MATRIX = [[70.0, 0.0, 30.0], [0.0, 71.0, 25.0], [0.0, 0.0, 1.0]]
BEND = [-0.1, 0.02, 0.001, -0.002, 0.003]


def extrinsics(pose):
    inverse = np.linalg.inv(pose)
    return cv2.Rodrigues(inverse[:3, :3])[0].ravel(), inverse[:3, 3]


def toml(studio, file, key="cam_{index}", names=None, tail="", each=None, **shared):
    lines = []
    for index, (name, pose) in enumerate(zip(names or studio.names, studio.poses, strict=True)):
        rotation, translation = (vector.tolist() for vector in extrinsics(pose))
        table = {"name": name, "size": [64.0, 48.0], "matrix": MATRIX, "distortions": BEND}
        table |= {"rotation": rotation, "translation": translation} | shared
        table |= each(index) if each else {}
        lines += [f"[{key.format(index=index)}]"]
        lines += [f"{k} = {json.dumps(v)}" for k, v in table.items() if v is not None]
    (studio.root / file).parent.mkdir(parents=True, exist_ok=True)
    (studio.root / file).write_text("\n".join([*lines, tail]))


def pose2sim(studio):
    studio.videos(folder="videos")
    names = ["int_cam00_img", "int_cam01_img", "int_cam04_img"]
    toml(studio, "calibration/Calib.toml", names=names, fisheye=False, tail="[metadata]\nerror=0")
    (studio.root / "Config.toml").write_text("[project]\nframe_rate = 'auto'")
    return "Pose2Sim", "m"


def anipose(studio):
    studio.names = ("walk-camA", "walk-camB", "walk-camC")
    studio.videos(folder="videos-raw")
    studio.videos(folder="calibration", frames=2)
    toml(studio, "calibration/calibration.toml", names="ABC")
    return "Anipose", ""


def freemocap(studio):
    studio.names = tuple(f"Camera_00{index}_synchronized" for index in range(3))
    studio.videos(folder="synchronized_videos")
    studio.videos(folder="annotated_videos", frames=2)
    toml(studio, "take_camera_calibration.toml", tail="[metadata]\ncharuco_square_size = 126")
    return "FreeMoCap", "mm"


def freemocap_2(studio):
    studio.names = ("take.id-0a1.idx-2", "take.id-7f3.idx-0", "take.id-c09.idx-1")
    studio.videos(folder="synchronized_videos")
    file = studio.root / "take_camera_calibration.toml"
    toml(studio, file.name, names=("0a1", "7f3", "c09"))
    first, *others = file.read_text().split("[cam_")[1:]
    board = "[metadata.board]\nsquare_length_mm = 54.0"
    file.write_text("".join(f"[cam_{table}" for table in (*others, first)) + board)
    return "FreeMoCap", "mm"


def sleap(studio):
    for camera, view in enumerate(("back", "mid", "top")):
        studio.names = (f"minimal_{view}",) * 3
        studio.video(camera, folder=view)
        studio.video(camera, frames=2, folder=f"{view}/calibration_images")
        for number in 0, 19:
            studio.image(f"{view}/reprojection-{number}.png", studio.frame(0, 0))
    studio.names = ("back", "mid", "top")
    toml(studio, "calibration.toml")
    return "Anipose", ""


def caliscope(studio):
    def camera(index):
        return {"cam_id": index, "rotation": studio.poses[index, :3, :3].T.tolist()}

    studio.names = ("cam_0", "cam_1", "cam_2")
    studio.videos(folder="recordings/walk")
    studio.videos(folder="calibration/extrinsic", frames=2)
    toml(studio, "camera_array.toml", "cameras.{index}", each=camera, name=None)
    toml(studio, "camera_array_aniposelib.toml")
    return "Caliscope", "m"


def easymocap(studio):
    studio.names = ("1", "2", "10")
    studio.images("images/{name}/{frame:06}.png")
    for file in "intri", "extri":
        storage = cv2.FileStorage(
            "", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY | cv2.FILE_STORAGE_FORMAT_YAML
        )
        storage.write("names", list(studio.names))
        for name, pose in zip(studio.names, studio.poses, strict=True):
            values = (MATRIX, [BEND]) if file == "intri" else extrinsics(pose)
            for key, value in zip(("K", "dist") if file == "intri" else "RT", values, strict=True):
                storage.write(f"{key}_{name}", np.array(value).reshape(len(value), -1))
        (studio.root / f"{file}.yml").write_text(storage.releaseAndGetString())
    return "EasyMocap", "m"


def qualisys(studio, serials=(21386, 21390, 21388), names=None, models=("Video",) * 3, more=""):
    studio.names = names or tuple(f"run_Miqus_{n}_{serial}" for n, serial in enumerate(serials))
    studio.videos()
    cameras = ['<camera serial="7" model="Miqus M3"/>', more]
    for serial, pose, model in reversed(list(zip(serials, studio.poses, models, strict=True))):
        turn = np.diag([1, -1, -1]) @ pose[:3, :3].T
        place = {f"r{i + 1}{j + 1}": turn[i, j] for i in range(3) for j in range(3)}
        place |= dict(zip("xyz", pose[:3, 3], strict=True))
        cameras.append(
            f'<camera serial="{serial}" model="Miqus {model}">'
            '<fov_video left="8" top="4" right="71" bottom="51"/>'
            f"<transform {' '.join(f'{key}={str(value)!r}' for key, value in place.items())}/>"
            f'<intrinsic focalLengthU="{70 * 64}" focalLengthV="{71 * 64}" '
            f'centerPointU="{38 * 64}" centerPointV="{29 * 64}" radialDistortion1="-0.1" '
            'radialDistortion2="0.02" radialDistortion3="0.003" tangentalDistortion1="0.001" '
            'tangentalDistortion2="-0.002"/></camera>'
        )
    text = f"<calibration><cameras>{''.join(cameras)}</cameras></calibration>"
    (studio.root / "lab.qca.txt").write_text(text)
    return "Qualisys", "mm"


TOOLS = pose2sim, anipose, freemocap, freemocap_2, sleap, caliscope, easymocap, qualisys


def assert_is_the_studio(capture, studio):
    assert [view.name for view in capture.views] == list(studio.names)
    for index, (view, pose) in enumerate(zip(capture.views, studio.poses, strict=True)):
        assert studio.shown(view) == [(index, frame) for frame in range(4)]
        np.testing.assert_allclose(view.world_from_camera, pose, atol=1e-9)
        ray = view.camera.rays(np.array([5.0, 7.0]))
        recorded, _ = cv2.projectPoints(
            ray, np.zeros(3), np.zeros(3), np.array(MATRIX), np.array(BEND)
        )
        np.testing.assert_allclose(view.lens.sources()[7, 5], recorded.ravel(), atol=1e-4)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_project_opens_as_it_is(studio, tool):
    expected = tool(studio)
    capture = load_capture(studio.root)
    assert (capture.layout, capture.unit) == expected
    assert_is_the_studio(capture, studio)


@pytest.mark.parametrize(
    ("tool", "part"),
    [
        (pose2sim, "videos"),
        (pose2sim, "calibration/Calib.toml"),
        (caliscope, "recordings/walk"),
        (easymocap, "extri.yml"),
    ],
)
def test_a_part_of_a_project_may_be_named(studio, tool, part):
    tool(studio)
    assert_is_the_studio(load_capture(studio.root / part), studio)


def test_trials_share_the_calibration_of_their_session(studio):
    toml(studio, "calibration/Calib.toml")
    for trial in "walk", "run":
        studio.videos(folder=f"{trial}/videos")
    assert_is_the_studio(load_capture(studio.root / "run"), studio)
    with pytest.raises(Blur3dError, match="recordings run/videos, walk/videos; name the folder"):
        load_capture(studio.root)


def test_one_video_names_its_take(studio):
    toml(studio, "calibration/calibration.toml", names="123")
    for take, frames in (1, 2), (2, 4), (3, 2):
        studio.names = tuple(f"walk-{take}-cam{number}" for number in "123")
        studio.videos(folder="videos-raw", frames=frames)
    with pytest.raises(Blur3dError, match="3 recordings; name one video"):
        load_capture(studio.root)
    studio.names = tuple(f"walk-2-cam{number}" for number in "123")
    assert_is_the_studio(load_capture(studio.root / "videos-raw/walk-2-cam3.mp4"), studio)


@pytest.mark.parametrize("names", [("cam_0", "cam_1", "cam_2"), ("26578", "26579", "26580")])
def test_other_names_are_paired_in_order_and_noted(studio, names):
    studio.names = ("cam1", "cam2", "cam3")
    studio.videos()
    toml(studio, "rig.toml", names=names)
    capture = load_capture(studio.root)
    assert_is_the_studio(capture, studio)
    assert f"in order: cam1 is {names[0]}" in capture.notes[0]
    (studio.root / "rig.toml").write_text(as_toml(read_rig(studio.root)[1]))
    (studio.root / "cam3.mp4").unlink()
    poses = [view.world_from_camera for view in load_capture(studio.root).views]
    np.testing.assert_allclose(poses, studio.poses[:2])


@pytest.mark.parametrize("tool", TOOLS)
def test_the_rig_that_we_write_is_the_same_rig(studio, tool):
    tool(studio)
    (studio.root / "rig.toml").write_text(as_toml(read_rig(studio.root)[1], made_from="a test"))
    capture = load_capture(studio.root)
    assert capture.layout == "rig.toml"
    assert "in order" not in str(capture.notes)
    assert_is_the_studio(capture, studio)


def written(rig):
    return [table for key, table in tomllib.loads(as_toml(rig)).items() if key != "metadata"]


def test_anipose_finds_its_cameras_in_our_file(studio):
    anipose(studio)
    assert [table["name"] for table in written(read_rig(studio.root)[1])] == list("ABC")
    (studio.root / "calibration/calibration.toml").unlink()
    (studio.root / "config.toml").write_text("[triangulation]\ncam_regex = '-cam([A-Z])'")
    assert [table["name"] for table in written(RigSources.of(studio.root, Known()).rig)] == list(
        "ABC"
    )
    studio.names = ("run-camA", "run-camB", "run-camC")
    studio.videos(folder="videos-raw")
    with pytest.raises(Blur3dError, match="several recordings"):
        RigSources.of(studio.root, Known())


def test_anipose_may_film_a_part_of_what_it_calibrated(studio):
    studio.names = ("walk-camA", "walk-camB", "walk-camC")
    studio.videos(folder="fly/day/videos-raw")
    whole = np.add(MATRIX, [[0, 0, 20], [0, 0, 8], [0, 0, 0]]).tolist()
    toml(studio, "calibration/calibration.toml", names="ABC", size=[128, 96], matrix=whole)
    offsets = "".join(f"[cameras.{name}]\noffset = [20, 8, 64, 48]\n" for name in "ABC")
    (studio.root / "config.toml").write_text(f"{offsets}[triangulation]\ncam_regex = 'cam(.)'")
    session = studio.root / "fly/day"
    assert_is_the_studio(load_capture(session), studio)
    rig = read_rig(session)[1]
    assert written(rig)[0]["matrix"] == whole
    (session / "rig.toml").write_text(as_toml(rig))
    assert_is_the_studio(load_capture(session), studio)


def test_pose2sim_orders_clips_by_their_last_number(studio):
    studio.names = ("front_3", "left_1", "right_2")
    studio.videos(folder="videos")
    toml(studio, "calibration/Calib.toml", names="abc", fisheye=False)
    rig = read_rig(studio.root)[1]
    np.testing.assert_allclose([c.world_from_camera for c in rig.cameras], studio.poses[[2, 0, 1]])
    assert [table["name"] for table in written(rig)] == list("abc")


def test_phones_keep_their_cameras_in_a_later_take(studio):
    studio.names = ("IMG_7", "PXL_2", "VID_5")
    studio.videos(folder="one")
    toml(studio, "one/rig.toml")
    (studio.root / "rig.toml").write_text(as_toml(read_rig(studio.root / "one")[1], made_from="a"))
    studio.names = ("IMG_8", "PXL_9", "VID_1")
    studio.videos()
    assert_is_the_studio(load_capture(studio.root), studio)


@pytest.mark.parametrize(
    ("models", "more"),
    [
        (("Video", "Hybrid", "Video Color"), ""),
        (("Video",) * 3, '<camera serial="9" model="Miqus Hybrid" active="0"/>'),
    ],
)
def test_qualisys_is_paired_by_rising_serial(studio, models, more):
    qualisys(studio, (9999, 21386, 21390), ("cam01", "cam02", "cam03"), models, more)
    assert_is_the_studio(load_capture(studio.root), studio)


def test_easymocap_has_two_keys_for_distortion_and_may_lack_a_pose(studio):
    easymocap(studio)
    intri, extri = studio.root / "intri.yml", studio.root / "extri.yml"
    intri.write_text(intri.read_text().replace("dist_", "D_"))
    assert_is_the_studio(load_capture(studio.root), studio)
    extri.write_text(extri.read_text().partition("R_10")[0])
    assert load_capture(studio.root).unregistered == ("10",)


@pytest.mark.parametrize("file", ["camera_array.toml", "camera_array_aniposelib.toml"])
def test_caliscope_calibrates_stored_pixels(studio, file):
    """A spot is drawn where OpenCV projects a point, and found where we and our TOML do."""
    caliscope(studio)
    point = np.array([0.5, 0.3, 2.0])
    spot = cv2.projectPoints(point, np.zeros(3), np.zeros(3), np.array(MATRIX), np.array(BEND))[0]
    stored = 255 * np.exp(-np.square(np.indices((64, 48)).T - spot[0]).sum(-1) / 8)
    for name, degrees in zip(studio.names, (90, 180, 270), strict=True):
        with av.open(studio.root / f"recordings/walk/{name}.mp4", "w") as container:
            stream = container.add_stream("libx264", 25, {"qp": "0"}, width=64, height=48)
            stream.set_display_rotation(degrees)
            for _ in range(4):
                container.mux(
                    stream.encode(av.VideoFrame.from_ndarray(stored.astype("u1"), "gray"))
                )
            container.mux(stream.encode())
    rig = read_rig(studio.root, studio.root / file)[1]
    for posed, table, pose in zip(rig.cameras, written(rig), studio.poses, strict=True):
        shown = cv2.moments(next(posed.clip.read([0]))[..., 1].astype(float) ** 2)
        parts = (
            np.array(table[key]) for key in ("rotation", "translation", "matrix", "distortions")
        )
        ours = cv2.projectPoints(pose[:3] @ (*point, 1), *parts)[0].ravel()
        np.testing.assert_allclose(
            ours, np.divide([shown["m10"], shown["m01"]], shown["m00"]), atol=0.02
        )


def test_a_camera_without_a_lens_keeps_its_place_in_the_order(studio):
    studio.videos()
    toml(studio, "rig.toml", names="abc", each=lambda index: {"ignore": index == 0})
    capture = load_capture(studio.root)
    assert capture.unregistered == ("cam00",)
    np.testing.assert_allclose([view.world_from_camera for view in capture.views], studio.poses[1:])


def test_an_unposed_camera_is_left_out(studio):
    studio.videos()
    unposed = {"rotation": None, "translation": None}
    toml(studio, "rig.toml", each=lambda index: unposed if index == 1 else {})
    assert load_capture(studio.root).unregistered == ("cam01",)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"size": None}, "without 'size'"),
        ({"rotation": [1, 2]}, "rotation of cam00 needs 3 or 9"),
        ({"rotation": np.diag([1, 1, 2]).tolist()}, "not rigid"),
        ({"distortions": [0.1] * 14}, "distortion of cam00"),
        ({"matrix": [[1, 2], [3, 4]]}, "camera matrix"),
        ({"name": "cam00"}, "two of its cameras"),
        ({"readout_s": 26}, "in seconds"),
        ({"rotation": None, "translation": None}, "no camera poses"),
        ({"tail": "error = 0,5"}, "line 22"),
        ({"tail": "[metadata]\nunit = 'feet'"}, "its unit"),
    ],
)
def test_faults_name_the_file(studio, fields, cause):
    studio.videos()
    toml(studio, "rig.toml", **fields)
    with pytest.raises(Blur3dError, match=rf"rig\.toml.*{cause}"):
        load_capture(studio.root)


def test_of_two_calibrations_the_user_chooses(studio):
    studio.videos()
    toml(studio, "old.toml", translation=[0, 0, 1])
    toml(studio, "new.toml")
    with pytest.raises(Blur3dError, match="choose one with --rig"):
        load_capture(studio.root)
    assert_is_the_studio(load_capture(studio.root, rig=studio.root / "new.toml"), studio)


@pytest.mark.parametrize(("bar", "scale"), [(0, 1), (4, 1080 / 1088)])
def test_a_size_that_is_nearly_the_calibrated_one(studio, bar, scale):
    frame = np.full((1088, 1080, 3), 120, np.uint8)
    frame[:bar] = frame[1088 - bar :] = 0
    for name in studio.names:
        studio.image(f"{name}/0.png", frame)
    matrix = [[900, 0, 543.5], [0, 900, 643.5], [0, 0, 1]]
    toml(studio, "rig.toml", size=[1088, 1088], matrix=matrix)
    capture = load_capture(studio.root)
    expected = [[900 * scale, 0, 539.5], [0, 900 * scale, 543.5 + 100 * scale], [0, 0, 1]]
    np.testing.assert_allclose(capture.views[0].camera.matrix, expected)
    assert "calibrated at 1088×1088" in capture.notes[0]


def test_each_camera_keeps_its_own_clock(studio):
    clocks = [(30, 10, 1.0), (25, 20, 1.1), (60, 14, 0.9)]
    for camera, (fps, frames, _) in enumerate(clocks):
        studio.video(camera, frames, fps=fps)
    toml(
        studio,
        "rig.toml",
        each=lambda i: {"start_s": clocks[i][2]},
        exposure_s=0.01,
        readout_s=0.024,
    )
    capture = load_capture(studio.root, "2:", 0.5)
    first, slow, fast = capture.views
    assert capture.fps == 30
    assert [view.frame_numbers for view in capture.views] == [range(2, 10), range(6), range(9, 14)]
    np.testing.assert_allclose(first.instants, range(8))
    np.testing.assert_allclose(slow.instants, 1 + 1.2 * np.arange(6))
    assert fast.instants == pytest.approx([-0.5, 0, 0.5, 1, 1.5])
    assert (fast.interval, fast.exposure, *fast.readout) == pytest.approx((0.5, 0.3, 0, 0.03))
    assert studio.shown(fast)[0] == (2, 9)
    late = load_capture(studio.root, "7:")
    assert [view.name for view in late.views] == ["cam00", "cam01"]


def test_frames_that_no_other_camera_shares_are_left_out(studio):
    studio.videos(frames=10)
    toml(studio, "rig.toml", each=lambda index: {"start_s": [0, 0.16, 0.24][index]})
    capture = load_capture(studio.root, "::2")
    assert list(capture.frame_numbers) == [4, 6, 8]
    np.testing.assert_allclose(capture.views[2].instants, [1, 2])


def test_the_starts_of_other_clips_are_not_used(studio):
    studio.videos()
    toml(studio, "rig.toml", each=lambda index: {"start_s": index / 25}, clip_bytes=1)
    capture = load_capture(studio.root)
    assert "those of other clips" in capture.notes[0]
    np.testing.assert_allclose([view.instants for view in capture.views], [range(4)] * 3)


def test_a_take_is_known_by_its_content_and_a_rate_outlasts_it(studio):
    studio.videos()
    toml(studio, "rig.toml", each=lambda index: {"start_s": index / 100, "fps": 100})
    (studio.root / "rig.toml").write_text(as_toml(read_rig(studio.root)[1]))
    assert read_rig(studio.root)[1].cameras[1].timing == Timing(0.01, 100)
    clip = studio.root / "cam01.mp4"
    clip.write_bytes(clip.read_bytes().replace(b"Lavf", b"lavf"))
    assert read_rig(studio.root)[1].cameras[1].timing == Timing(None, 100)
    assert load_capture(studio.root).fps == 100
    assert load_capture(studio.root, fps=25).fps == 25
    studio.videos(fps=50)
    assert load_capture(studio.root).fps == 50


def test_cameras_with_one_pose_are_named_and_not_fitted(studio):
    studio.videos()
    studio.poses[2] = studio.poses[0]
    toml(studio, "rig.toml")
    assert "the same pose: cam00 and cam04" in load_capture(studio.root).notes[-1]
    with pytest.raises(Blur3dError, match="cam00 and cam04 have the same pose"):
        fit(studio.root)


@pytest.mark.parametrize("header", ["sync_index,cam_id,frame_time", "cam_id,frame_time"])
def test_a_log_of_times_overrules_the_videos(studio, header):
    caliscope(studio)
    times = 500 + np.arange(4) / 10 + np.array([[0], [0.02], [0]])
    times[2, 2] += 0.01
    rows = [(n, c, times[c, n])[-header.count(",") - 1 :] for n in range(4) for c in (2, 0, 1)]
    log = studio.root / "recordings/walk/timestamps.csv"
    log.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    capture = load_capture(studio.root)
    assert capture.fps == pytest.approx(10)
    np.testing.assert_allclose([v.instants for v in capture.views], 10 * (times - 500), atol=1e-6)
    log.write_text(log.read_text().rpartition("\n")[0])
    with pytest.raises(Blur3dError, match="3 times for the 4 frames of cam_1"):
        load_capture(studio.root)


def test_the_real_lab_is_the_rig_of_its_shrunk_copy(data):
    lab, copy = (load_capture(data / "footage" / name) for name in ("lab", "balance"))
    assert (lab.unit, lab.frame_count, lab.fps) == ("mm", 100, 60)
    assert "padded" in lab.notes[0]
    for view, small in zip(lab.views, copy.views, strict=True):
        np.testing.assert_allclose(
            view.world_from_camera[:3] / (1, 1, 1, 1000), small.world_from_camera[:3]
        )
        assert view.camera.fy == pytest.approx(4 * small.camera.fy, rel=0.01)


def test_the_real_board(data):
    capture = load_capture(data / "footage/board")
    assert (capture.unit, capture.fps) == ("m", 6)
    np.testing.assert_allclose(
        [view.instants for view in capture.views], [range(57)] * 4, atol=0.13
    )


def test_the_readout_runs_along_the_stored_rows():
    stored = np.indices((4, 6))[0]
    for matrix in (1, 0, 0, 0, 1), (0, 1, 0, -1, 0), (0, -1, 0, 1, 0), (-1, 0, 0, 0, -1):
        display = Display((6, 4), matrix=matrix)
        down, right = np.gradient(display.to_shown(stored))
        assert display.downwards == (right.mean(), down.mean())
