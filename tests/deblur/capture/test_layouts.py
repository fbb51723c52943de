"""The same capture in each layout gives the same cameras and the same frames."""

import math
import shutil
from dataclasses import astuple

import cv2
import numpy as np
import pytest

from blur3d.deblur.capture import load_capture
from blur3d.deblur.scoring import read_truth

pycolmap = pytest.importorskip("pycolmap")

FOLDERS = "{name}/{frame:04}.png"


def assert_is_the_studio(studio, frames=4):
    capture = load_capture(studio.root)
    assert tuple(view.name for view in capture.views) == studio.names
    for camera, view in enumerate(capture.views):
        np.testing.assert_allclose(view.world_from_camera, studio.poses[camera], atol=1e-9)
        assert astuple(view.camera) == pytest.approx((70, 70, 31.5, 23.5))
        assert (view.width, view.height, view.valid) == (64, 48, None)
        assert studio.shown(view) == [(camera, number) for number in range(frames)]
    return capture


def binary_colmap(studio):
    model = studio.colmap()
    reconstruction = pycolmap.Reconstruction(model)
    for file in model.iterdir():
        file.unlink()
    reconstruction.write_binary(model)


POSES = {
    "llff": lambda studio: studio.llff(),
    "colmap text": lambda studio: studio.colmap(),
    "colmap binary": binary_colmap,
    "colmap of first frames": lambda studio: studio.colmap("{name}/0000.png", folder="sparse"),
    "transforms": lambda studio: studio.transforms("images/{name}.png"),
}
CLIPS = {
    "videos": lambda studio: studio.videos(),
    "videos/": lambda studio: studio.videos(folder="videos"),
    "folders": lambda studio: studio.images(FOLDERS),
    "nested": lambda studio: studio.images("{name}/images/{frame}.jpg"),
    "by instant": lambda studio: studio.images("frames/frame{frame:03}/{name}.png"),
    "flat": lambda studio: studio.images("images/{name}_{frame:03}.png"),
}


@pytest.mark.parametrize("clips", CLIPS)
@pytest.mark.parametrize("poses", POSES)
def test_any_poses_with_any_clips(studio, poses, clips):
    POSES[poses](studio)
    CLIPS[clips](studio)
    capture = assert_is_the_studio(studio)
    assert capture.views[0].bounds == ((1.5, 9) if poses == "llff" else None)
    assert capture.fps == (25 if "videos" in clips else 1)
    assert any("speeds are per frame" in note for note in capture.notes) == ("videos" not in clips)


@pytest.mark.parametrize("timed", [False, True])
def test_transforms_that_list_every_frame(studio, timed):
    studio.images(FOLDERS)
    studio.transforms(FOLDERS, timed, edit=lambda document: document["frames"].reverse())
    assert assert_is_the_studio(studio).fps == pytest.approx(25 if timed else 1)


def test_transforms_that_list_videos_by_windows_paths(studio):
    studio.videos(folder="videos")
    studio.transforms("C:\\shoot\\videos\\{name}.mp4")
    assert_is_the_studio(studio)


def test_dnerf_has_an_angle_and_no_suffixes(studio):
    studio.images("train/{name}_{frame:03}.png")
    absent = dict.fromkeys(["fl_x", "fl_y", "cx", "cy", "w", "h"])
    angle = 2 * math.atan(32 / 70)
    studio.transforms("./train/{name}_{frame:03}", True, camera_angle_x=angle, **absent)
    (studio.root / "transforms.json").rename(studio.root / "transforms_train.json")
    assert_is_the_studio(studio)


@pytest.mark.parametrize("poses", ["llff", "colmap text", "transforms"])
def test_photographs_are_a_still_scene(studio, poses):
    studio.frames = 1
    studio.images("images/{name}.png")
    POSES[poses](studio)
    assert_is_the_studio(studio, frames=1)


@pytest.mark.parametrize("poses", ["llff", "colmap text", "transforms"])
def test_shrunk_videos_keep_their_calibration(studio, poses):
    POSES[poses](studio)
    studio.videos(size=(32, 24))
    assert astuple(load_capture(studio.root).views[1].camera) == (35, 35, 15.5, 11.5)


@pytest.mark.parametrize(
    "save", [str.rstrip, lambda text: "\ufeff" + text.replace("\n\n", "\r\n")], ids=["trim", "crlf"]
)
def test_colmap_text_from_an_editor(studio, save):
    studio.videos()
    model = studio.colmap()
    (model / "points3D.txt").unlink()
    for file in model.iterdir():
        file.write_bytes(save(file.read_text()).encode())
    assert_is_the_studio(studio)


@pytest.mark.parametrize("write", ["write_text", "write_binary"])
def test_colmaps_own_models_give_near_and_far(studio, write):
    options = pycolmap.SyntheticDatasetOptions(num_rigs=3, num_frames_per_rig=1, num_points3D=100)
    model = pycolmap.synthesize_dataset(options)
    getattr(model, write)(studio.root)
    for image in model.images.values():
        studio.image(f"images/{image.name}", studio.frame(0, 0))
    views = load_capture(studio.root).views
    points = np.array([[*point.xyz, 1] for point in model.points3D.values()])
    assert len(views) == 3
    for view in views:
        depths = points @ np.linalg.inv(view.world_from_camera)[2]
        assert 0 < view.bounds[0] < depths.min() < depths.max() < view.bounds[1]
    if write == "write_text":
        (studio.root / "points3D.txt").unlink()
        assert load_capture(studio.root).views[0].bounds is None


def test_photographs_may_skip_numbers_in_any_folder(studio):
    studio.names, studio.frames = ("0001", "0002", "0007"), 1
    studio.images("rgb/{name}.png")
    studio.transforms("rgb/{name}.png")
    assert_is_the_studio(studio, frames=1)


def test_strays_are_no_cameras(studio):
    studio.llff()
    studio.videos()
    for stray in ("._cam00.mp4", "render.mp4"):
        shutil.copy(studio.root / "cam01.mp4", studio.root / stray)
    studio.image("truth/000.png", studio.frame(0, 0))
    assert_is_the_studio(studio)


def test_a_camera_without_a_pose_is_named(studio):
    studio.videos()
    studio.colmap(cameras=[0, 2])
    capture = load_capture(studio.root)
    assert capture.unregistered == ("cam01",)
    assert studio.shown(capture.view("cam04"))[0] == (2, 0)
    np.testing.assert_allclose(capture.view("cam04").world_from_camera, studio.poses[2], atol=1e-9)


@pytest.mark.parametrize("layout", ["colmap", "transforms"])
@pytest.mark.parametrize("fisheye", [False, True])
def test_distortion_is_removed(studio, layout, fisheye):
    """A spot that OpenCV projects through the lens ends where the pinhole projects it."""
    point, matrix = (
        np.array([[[0.36, -0.25, 1]]]),
        np.array([[70, 0, 31.5], [0, 70, 23.5], [0, 0, 1]]),
    )
    terms = {"k1": 0.4, "k2": -0.1} | ({"k3": 0.3, "k4": 0.1} if fisheye else {"p1": 0.03, "p2": 0})
    terms["k1"] += 0.3 * fisheye
    project = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
    bent = project(point, np.zeros(3), np.zeros(3), matrix, np.array([*terms.values()]))[0].ravel()
    pixels = np.indices((48, 64))[::-1].transpose(1, 2, 0)
    spot = 255 * np.exp(-np.square(pixels - bent).sum(-1) / 3)
    for name in studio.names:
        studio.image(f"images/{name}.png", spot.round().astype(np.uint8))
    model = "OPENCV_FISHEYE" if fisheye else "OPENCV"
    if layout == "colmap":
        studio.colmap(lens=f"{model} 64 48 70 70 32 24 " + " ".join(map(str, terms.values())))
    else:
        studio.transforms("images/{name}.png", camera_model=model, **terms)
    view = load_capture(studio.root).views[0]
    weights = next(view.frames())[..., :1]
    straight = view.camera.project(point).ravel()
    assert np.linalg.norm(bent - straight) > 1.5
    assert (pixels * weights).sum((0, 1)) / weights.sum() == pytest.approx(straight, abs=0.1)
    assert view.valid[24, 32]
    assert not view.valid[0, 0]


def test_blender_poses_put_the_object_on_its_pixels(data):
    capture = load_capture(data / "captures/helix")
    view, truth = capture.view("cam00"), read_truth(capture.path)
    assert (len(capture.views), capture.frame_count, capture.fps) == (17, 24, 30)
    for frame, position in enumerate(truth.tracks[0].positions):
        seen = view.camera.project((np.linalg.inv(view.world_from_camera) @ [*position, 1])[:3])
        rows, columns = np.nonzero(truth.frame(frame)[1])
        assert np.linalg.norm(seen - (columns.mean(), rows.mean())) < 12


def test_fox_is_shrunk_distorted_and_incomplete(data):
    capture = load_capture(data / "fox")
    view = capture.view("0001")
    assert (len(capture.views), capture.frame_count, view.width, view.height) == (50, 1, 270, 480)
    assert astuple(view.camera) == pytest.approx((343.88, 343.6225, 138.1395, 240.817))
    assert capture.notes[0].startswith("17 listed images are missing")
    assert 0.9 < view.valid.mean() < 1
