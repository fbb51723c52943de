import json
import struct
from dataclasses import astuple
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blur3d import Blur3dError, Camera
from blur3d.io.calibration import check_camera, read_calibration
from blur3d.io.images import write_image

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
OPEN3D = {"width": 1200, "height": 340, "intrinsic_matrix": CAMERA.matrix.T.ravel().tolist()}
NERFSTUDIO = {"w": 1200, "h": 340, "fl_x": 700, "fl_y": 710, "cx": 600.5, "cy": 170.5}
KALIBR = "cam0:\n  intrinsics: [700, 710, 600, 170]\n  resolution: [1200, 340]\n"
COLMAP = "# Camera list\n1 OPENCV 1200 340 700 710 600.5 170.5 0.1 0 0 0\n"
SIZED = {
    "ros": "image_width: 1200\nimage_height: 340\ncamera_name: left\ncamera_matrix:\n  rows: 3\n"
    "  cols: 3\n  data: [700, 0, 600, 0, 710, 170, 0, 0, 1]\ndistortion_model: plumb_bob\n",
    "ros's echo": "height: 340\nwidth: 1200\nK: [700, 0, 600, 0, 710, 170, 0, 0, 1]\n---\n" * 2,
    "kalibr": KALIBR,
    "orb-slam": "%YAML:1.0\nCamera.fx: 700\nCamera.fy: 710\nCamera.cx: 600\nCamera.cy: 170\n"
    "Camera.width: 1200\nCamera.height: 340\n",
    "realsense": '{"fx": 700, "fy": 710, "ppx": 600, "ppy": 170, "width": 1200, "height": 340}',
    "open3d": json.dumps(OPEN3D),
    "open3d's parameters": json.dumps({"extrinsic": [0] * 16, "intrinsic": OPEN3D}),
    "nerfstudio": json.dumps(NERFSTUDIO | {"frames": []}),
    "nerfstudio by frame": json.dumps({"frames": [NERFSTUDIO | {"file_path": "a"}] * 2}),
    "colmap": COLMAP,
    "a headed row": "cy;cx;fy;fx;width;height;note\n170;600;710,0;700;1200;340;checked\n",
}
MATRICES = {
    "3×3": "700 0 600\n0 710 170\n0 0 1\n",
    "csv": "K\n700,0,600\n0,710,170\n0,0,1\n",
    "matlab": "700 0 0\n0 710 0\n600 170 1\n",
    "scannet": "700 0 600 0\n0 710 170 0\n0 0 1 0\n0 0 0 1\n",
    "printed": str(CAMERA.matrix),
    "numpy's repr": repr(CAMERA.matrix.astype(np.float32)),
    "matlab's source": "K = [700 0 600; 0 710 170; 0 0 1];",
    "json": json.dumps(CAMERA.matrix.tolist()),
    "named": json.dumps({"K": CAMERA.matrix.tolist()}),
}


def read(tmp_path, text, image=None):
    (tmp_path / "calib").write_bytes(text.encode())
    return read_calibration(tmp_path / "calib", image and Path(image))


@pytest.mark.parametrize("text", [OURS, CITYSCAPES, KITTI, KITTI_RAW, MIDDLEBURY])
@pytest.mark.parametrize("windows", [False, True])
def test_every_stereo_format_gives_the_same_camera(tmp_path, text, windows):
    calibration = read(tmp_path, "\ufeff" + text.replace("\n", "\r\n") if windows else text)
    assert (calibration.camera, calibration.baseline) == (CAMERA, 0.5)


@pytest.mark.parametrize("name", SIZED | MATRICES)
def test_every_other_format_does_too(tmp_path, name):
    calibration = read(tmp_path, (SIZED | MATRICES)[name])
    assert calibration.camera == CAMERA
    assert calibration.size == ((1200, 340) if name in SIZED else None)


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_what_opencv_writes(tmp_path, suffix):
    storage = cv2.FileStorage(str(tmp_path / f"a{suffix}"), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", 1200)
    storage.write("image_height", 340)
    storage.write("distortion_coefficients", np.zeros((5, 1)))
    storage.write("camera_matrix", CAMERA.matrix)
    storage.release()
    calibration = read_calibration(tmp_path / f"a{suffix}")
    assert (calibration.camera, calibration.size) == (CAMERA, (1200, 340))


def test_binary_files(tmp_path):
    np.save(tmp_path / "a.npy", CAMERA.matrix)
    np.savez(tmp_path / "a.npz", mtx=CAMERA.matrix, dist=np.zeros(5))
    colmap = struct.pack("<QIiQQ4d", 1, 7, 1, 1200, 340, 700, 710, 600.5, 170.5)
    (tmp_path / "cameras.bin").write_bytes(colmap)
    for file in tmp_path.iterdir():
        assert read_calibration(file).camera == CAMERA
        file.write_bytes(file.read_bytes()[:-9])
        with pytest.raises(Blur3dError, match=file.name):
            read_calibration(file)


def test_an_image_picks_its_own_camera(tmp_path):
    assert read(tmp_path, KITTI, "drive/image_03/data/0.png").camera.cx == 601
    frames = [{"file_path": f"./{side}/0", "fl_x": f} for side, f in (("l", 700), ("r", 800))]
    assert read(tmp_path, json.dumps(NERFSTUDIO | {"frames": frames}), "r/0.png").camera.fx == 800
    pose = "1 0 0 0 0 0 0"
    (tmp_path / "images.txt").write_text(f"1 {pose} 1 a.jpg\n1 2 -1\n2 {pose} 2 my b.jpg\n\n")
    two = COLMAP + "2 SIMPLE_RADIAL 1200 340 800 600 170 0.1\n"
    assert astuple(read(tmp_path, two, "x/my b.jpg").camera) == (800, 800, 599.5, 169.5)
    with pytest.raises(Blur3dError, match="2 cameras and does not say which"):
        read(tmp_path, two, "c.jpg")


def test_an_angle_alone_is_for_the_images_own_size(tmp_path):
    write_image(tmp_path / "a.png", np.zeros((20, 40), np.uint8))
    camera = read(tmp_path, json.dumps({"camera_angle_x": np.pi / 2}), tmp_path / "a.png").camera
    assert astuple(camera) == pytest.approx((20, 20, 19.5, 9.5))


def test_a_resized_image_gets_a_resized_camera(tmp_path):
    half = read(tmp_path, MIDDLEBURY).for_image(600, 170)
    assert (half.camera, half.disparity_offset) == (CAMERA.scaled(0.5, 0.5), 15)


@pytest.mark.parametrize(
    ("text", "size", "cause"),
    [
        (MIDDLEBURY, (300, 300), "aspect ratio"),
        (OURS, (300, 300), "outside"),
        (OURS, (2400, 680), "far from the middle"),
    ],
)
def test_another_image_is_refused(tmp_path, text, size, cause):
    with pytest.raises(Blur3dError, match=cause):
        read(tmp_path, text).for_image(*size)


@given(st.integers(200, 8000), st.floats(0.3, 3), st.floats(5, 135))
def test_real_lenses_pass_and_shares_of_the_image_do_not(width, aspect, fov_deg):
    height = round(width * aspect)
    camera = Camera.from_fov(width, height, fov_deg)
    check_camera(camera, width, height)
    with pytest.raises(Blur3dError, match="no camera"):
        check_camera(Camera(camera.fx / width, camera.fy / height, 0.5, 0.5), width, height)


@pytest.mark.parametrize("numbers", [(26, 26, 2000, 1500), (3000, 600, 2000, 1500)])
def test_millimetres_and_oblong_pixels_are_no_camera(numbers):
    with pytest.raises(Blur3dError, match="no camera"):
        check_camera(Camera(*numbers), 4000, 3000)


def test_a_principal_point_outside_the_image_needs_a_stated_size(tmp_path):
    with pytest.raises(Blur3dError, match="outside the 400×300 image"):
        check_camera(CAMERA, 400, 300)
    crop = read(tmp_path, json.dumps(json.loads(OURS) | {"width": 400, "height": 300}))
    assert crop.for_image(400, 300).camera == CAMERA


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON with fx"),
        ("name: value", "not JSON with fx"),
        ("a: [", "not valid YAML: line 1"),
        ("#N/A,0,600\n0,710,170\n0,0,1", "line 1"),
        ("<a>", "calibration"),
        (OURS[:-1], "not valid JSON"),
        (OURS.replace("fy", "f"), "without 'fy'"),
        (OURS.replace("700", "0"), "above 0"),
        (KITTI[:20], "not 12"),
        (MIDDLEBURY.replace("=30", "=30,5"), "30,5"),
        (MIDDLEBURY + "doffs=1", "twice"),
        ("1 2 3\n4 5 6\n7 8 9", "no camera matrix"),
        ("0 -1 0 3\n1 0 0 2\n0 0 1 5\n0 0 0 1", "no camera matrix"),
        ("fx;fy;cx;cy;w;h\n700;710;600;170;1,200;340", "thousands marks"),
        ("700 710 600 170", "line of names"),
        (COLMAP.replace("OPENCV", "OPENCV_FISHEYE"), "far from a pinhole"),
        (COLMAP.replace(" 0.1", ""), "8 parameters"),
        ("1 EQUIRECTANGULAR 64 48 64 48", "far from a pinhole"),
        (KALIBR + "  distortion_model: equidistant", "far from a pinhole"),
        (KALIBR + KALIBR.replace("cam0", "cam1").replace("700", "705"), "2 cameras"),
    ],
)
def test_faults_are_named(tmp_path, text, cause):
    with pytest.raises(Blur3dError, match=cause) as caught:
        read(tmp_path, text)
    assert "\n" not in str(caught.value)
