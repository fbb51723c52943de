import json
from pathlib import Path

import pytest

from blur3d import Blur3dError, Camera
from blur3d.io.calibration import kitti_camera_of, read_calibration

CAMERA = Camera(700, 710, 600, 170)
OURS = '{"fx": 700, "fy": 710, "cx": 600, "cy": 170, "baseline": 0.5}'
CITYSCAPES = json.dumps(
    {"intrinsic": {"fx": 700, "fy": 710, "u0": 600, "v0": 170}, "extrinsic": {"baseline": 0.5}}
)
KITTI = "P2: 700 0 600 50 0 710 170 0 0 0 1 0\nP3: 700 0 601 -300 0 710 170 0 0 0 1 0\n"
KITTI_RAW = "calib_time: 09-Jan-2012 13:57:47\nS_rect_02: 1200 340\n" + KITTI.replace(
    "P", "P_rect_0"
)
MIDDLEBURY = "cam0=[700 0 600; 0 710 170; 0 0 1]\ndoffs=30\nbaseline=500\nwidth=1200\nheight=340\n"


def read(tmp_path, text, *arguments):
    (tmp_path / "calib").write_bytes(text.encode())
    return read_calibration(tmp_path / "calib", *arguments)


@pytest.mark.parametrize("text", [OURS, CITYSCAPES, KITTI, KITTI_RAW, MIDDLEBURY])
@pytest.mark.parametrize("windows", [False, True])
def test_every_format_gives_the_same_camera(tmp_path, text, windows):
    calibration = read(tmp_path, "\ufeff" + text.replace("\n", "\r\n") if windows else text)
    assert (calibration.camera, calibration.baseline) == (CAMERA, 0.5)


def test_kitti_images_pick_their_own_camera(tmp_path):
    assert (
        read(tmp_path, KITTI, kitti_camera_of(Path("drive/image_03/data/0.png"))).camera.cx == 601
    )


def test_a_resized_image_gets_a_resized_camera(tmp_path):
    half = read(tmp_path, MIDDLEBURY).for_image(600, 170)
    assert (half.camera, half.disparity_offset) == (CAMERA.scaled(0.5, 0.5), 15)


@pytest.mark.parametrize(("text", "cause"), [(MIDDLEBURY, "aspect ratio"), (OURS, "outside")])
def test_another_image_is_refused(tmp_path, text, cause):
    with pytest.raises(Blur3dError, match=cause):
        read(tmp_path, text).for_image(300, 300)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON with fx"),
        (OURS[:-1], "not valid JSON"),
        (OURS.replace("fy", "f"), "without 'fy'"),
        (OURS.replace("700", "0"), "above 0"),
        (KITTI[:20], "not 12"),
        (MIDDLEBURY.replace("=30", "=30,5"), "30,5"),
        (MIDDLEBURY + "doffs=1", "twice"),
    ],
)
def test_faults_are_named(tmp_path, text, cause):
    with pytest.raises(Blur3dError, match=cause):
        read(tmp_path, text)
