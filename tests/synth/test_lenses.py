"""Real lenses, against the mean of many sharp renders of a wall and a box through them."""

import json
import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from blur3d import Blur3dError, Camera, Motion, MotionBlur, Trajectory, Warp, blur
from blur3d.augment import carrier
from blur3d.geometry.distortion import COEFFICIENTS, DistortedCamera, Distortion
from blur3d.io.calibration import read_calibration
from blur3d.io.images import read_image, write_image
from blur3d.jobs import sources
from blur3d.jobs.settings import SceneInputs

SIZE = 96, 128
PIXELS = np.stack(np.indices(SIZE)[::-1], axis=-1).astype(float)
INNER = np.s_[12:-12, 12:-12]
D = {"fisheye": [-0.03, 0.01, 0, 0], "barrel": [-0.28, 0.09, 0.002, -0.003, -0.01]}
K = {
    "fisheye": np.array([[62, 0, 65], [0, 64, 46], [0, 0, 1.0]]),
    "barrel": np.array([[100, 0, 65], [0, 102, 46], [0, 0, 1.0]]),
}
TURN, TRAVEL = np.array([0.05, 0.1, 0.03]), np.array([0.16, -0.05, 0.08])


def steady(turn, travel, readout):
    ends = np.array([[-0.5], [0.5]])
    return Trajectory(ends * travel, ends * turn, readout=readout)


class Film:
    """A wall 2 m away, and perhaps a square at 1 m. OpenCV gives the rays."""

    def __init__(self, kind, square=False):
        self.camera = DistortedCamera.of_opencv(K[kind], D[kind], kind == "fisheye")
        self.pinhole, self.square = Camera(*K[kind][[0, 1, 0, 1], [0, 1, 2, 2]]), square
        points, lens = PIXELS.reshape(-1, 1, 2), (K[kind], np.array(D[kind]))
        if kind == "fisheye":
            plane = cv2.fisheye.undistortPoints(points, *lens)
        else:
            plane = cv2.undistortPoints(points, *lens, criteria=(cv2.TERM_CRITERIA_COUNT, 60, 0))
        self.rays = np.dstack([plane.reshape(*SIZE, 2), np.ones(SIZE)])
        self.sharp, points = self.seen(np.zeros((1, 3)), np.zeros((1, 3)))
        self.depth = np.linalg.norm(points, axis=-1) if kind == "fisheye" else points[..., 2]
        self.points = points

    def seen(self, turns, centres, carried=0):
        """The picture from these poses, one or by row, and the points that it shows."""
        rays, centres = self.rays @ Rotation.from_rotvec(turns).as_matrix().mT, centres[:, None]
        wall, near = (centres + rays * (z - centres[..., 2:]) / rays[..., 2:] for z in (2, 1))
        own = near - carried
        hit = self.square & (np.abs(own[..., :2] - (0.3, 0.25)) < 0.22).all(axis=-1)
        points = np.where(hit[..., None], own, wall)
        x, y = (np.arctan2(points[..., i], points[..., 2]) for i in (0, 1))
        waves = np.sin(x * self.camera.fx / 3) * np.cos(y * self.camera.fx / 4)
        return np.where(hit, 0.85 + 0.1 * waves, 0.4 + 0.3 * waves), points

    def at(self, share, turn, travel, readout, step=(0, 0, 0)):
        rows = (np.arange(SIZE[0]) + 0.5) / SIZE[0] - 0.5
        times = (readout * rows + (1 - abs(readout)) * share)[:, None]
        carried = (times / (1 - abs(readout)) * step)[:, None]
        return self.seen(times * turn, times * travel, carried)

    def blurred(self, *motion):
        return np.mean([self.at(s, *motion)[0] for s in (np.arange(32) + 0.5) / 32 - 0.5], axis=0)


def error(picture, truth):
    return np.abs(np.asarray(picture).squeeze() - truth)[INNER].mean()


@pytest.mark.parametrize("kind", D)
@pytest.mark.parametrize("readout", [0, 0.5])
@pytest.mark.parametrize("travels", [False, True])
def test_the_blur_is_the_mean_of_sharp_renders(kind, readout, travels):
    film, motion = Film(kind), (TURN, TRAVEL * travels, readout)
    truth, depth = film.blurred(*motion), film.depth if travels else None
    ours, pinhole = (
        error(blur(film.sharp, depth, camera, steady(*motion), linear=True), truth)
        for camera in (film.camera, film.pinhole)
    )
    assert ours < min(0.003, pinhole / 3)


@pytest.mark.parametrize("kind", D)
@pytest.mark.parametrize("model", ["physical", "paper"])
def test_the_twin_and_the_kernels_agree_with_the_renders(kind, model):
    torch = pytest.importorskip("torch")
    film, motion = Film(kind), (TURN, TRAVEL, 0.5)
    image, rest = torch.tensor(film.sharp)[None], (film.camera, steady(*motion), model)
    depth = torch.tensor(film.depth, requires_grad=True)
    twin = blur(image, depth, *rest, linear=True)
    assert error(twin.detach(), film.blurred(*motion)) < (0.002 if model == "physical" else 0.007)
    assert error(blur(film.sharp, film.depth, *rest, linear=True), twin[0].detach().numpy()) < 0.002
    assert 0 < torch.autograd.grad(twin.square().sum(), depth)[0].abs().sum() < np.inf


@pytest.mark.parametrize("readout", [0, 0.5])
@pytest.mark.parametrize("step", [(0, 0, 0), (-0.08, 0.05, 0)])
def test_a_near_square_hides_the_wall_and_may_move(readout, step):
    film, motion = Film("fisheye", square=True), (TURN / 2, TRAVEL / 2, readout)
    instances = (film.points[..., 2] < 1.5).astype(int)
    objects = {"instances": instances, "travel": {1: step}} if any(step) else {}
    out = blur(film.sharp, film.depth, film.camera, steady(*motion), linear=True, **objects)
    truth, around = film.blurred(*motion, step), np.s_[40:82, 60:108]
    wrong = np.abs(out - truth)  # What is left lies on the edge, which the sharp render aliases.
    assert wrong[around].mean() < np.abs(film.sharp - truth)[around].mean() / 3
    assert np.median(wrong[around]) < 0.002


@pytest.mark.parametrize("kind", D)
def test_labels_follow_the_picture(kind):
    film, motion = Film(kind, square=True), (TURN, TRAVEL, 0.6)
    warp = pickle.loads(pickle.dumps(Warp(steady(*motion), film.camera, SIZE, film.depth)))
    points = film.at(0, *motion)[1]
    square, before = points[..., 2] < 1.5, film.points[..., 2] < 1.5
    off_edge = cv2.morphologyEx(np.uint8(square), cv2.MORPH_GRADIENT, np.ones((3, 3))) == 0
    assert (warp.mask(before) != square)[off_edge].sum() == 0 < (before != square)[off_edge].sum()
    y, x = np.nonzero(before)
    box = warp.boxes([[x.min(), y.min(), x.max() + 1, y.max() + 1]])[0]
    y, x = np.nonzero(square)
    assert box == pytest.approx([x.min(), y.min(), x.max() + 1, y.max() + 1], abs=1.2)

    wall = np.s_[16:-16, 16:50]
    landed = warp.points(film.camera.project(points[wall]))
    assert np.abs(landed - PIXELS[wall]).max() < 0.1
    times = 0.6 * ((np.arange(SIZE[0]) + 0.5) / SIZE[0] - 0.5)[:, None]

    def relative(t):
        return (points - (t * TRAVEL)[:, None]) @ Rotation.from_rotvec(t * TURN).as_matrix()

    flow = film.camera.project(relative(times + 0.2)) - film.camera.project(relative(times - 0.2))
    assert np.abs(warp.flow - flow)[wall].max() < 0.05
    depth = (
        np.linalg.norm(relative(times), axis=-1) if kind == "fisheye" else relative(times)[..., 2]
    )
    assert np.abs(warp.depth(film.depth) / depth - 1)[wall].max() < 0.03


@pytest.mark.parametrize("kind", D)
def test_a_streak_in_pixels_is_the_median_through_the_lens(kind):
    camera = DistortedCamera.of_opencv(K[kind], D[kind], kind == "fisheye")
    out = MotionBlur(p=1, seed=0, motion=Motion(streak=8, wander=0)).labelled(
        np.zeros(SIZE, np.uint8), None, camera
    )
    assert np.median(np.linalg.norm(out.flow, axis=-1)) == pytest.approx(8, rel=0.05)


@pytest.mark.parametrize("readout", [0, 0.5])
@pytest.mark.parametrize("depth", [None, np.full(SIZE, 3.0)])
@pytest.mark.parametrize(("focal", "k1", "fisheye"), [(24, -0.05, True), (60, -0.4, False)])
def test_pixels_past_the_lens_s_field_stay_sane(focal, k1, fisheye, depth, readout):
    matrix = Camera.centred(*SIZE[::-1], focal).matrix
    camera = DistortedCamera.of_opencv(matrix, [k1, 0, 0, 0], fisheye)
    path = steady(TURN / 2, TRAVEL * (depth is not None), readout)
    image = np.full((*SIZE, 3), 200, np.uint8)
    np.testing.assert_array_equal(blur(image, depth, camera, path), image)
    assert np.abs(Warp(path, camera, SIZE, depth).flow).max() < 40
    noise = np.random.default_rng(0).integers(256, size=SIZE, dtype=np.uint8)
    np.testing.assert_array_equal(blur(noise, depth, camera, None), noise)


@pytest.mark.parametrize("model", COEFFICIENTS)
@pytest.mark.parametrize("orientation", [1, 6])
def test_rays_undo_any_lens_and_follow_crops_and_flips(model, orientation):
    values = np.random.default_rng(0).uniform(-0.02, 0.02, len(COEFFICIENTS[model].split()))
    values = {"FOV": (0.9,), "EUCM": (0.6, 1.1)}.get(model, tuple(values))
    camera = DistortedCamera(110, 100, 60, 50, Distortion(model, values, orientation))
    rays = camera.rays(pixels := PIXELS[::8, ::8])
    assert np.abs(camera.project(rays) - pixels).max() < 0.01
    moved = camera.cropped(8, 0).mirrored(100).project(rays * (-1, 1, 1))
    assert np.abs(moved - (pixels * (-1, 1) + (107, 0))).max() < 0.01


def test_a_fisheye_sees_behind_itself():
    camera = DistortedCamera.of_opencv(Camera(30, 30, 0, 0).matrix, [0] * 4, fisheye=True)
    assert camera.rays(np.array([[60.0, 0]]))[0] == pytest.approx([np.sin(2), 0, np.cos(2)])


def test_a_packed_depth_refuses_a_lens():
    with pytest.raises(Blur3dError, match="blur first"):
        carrier.pack(np.ones(SIZE), Film("barrel").camera, None, -1)


MATRIX = "K: [62, 0, 65, 0, 64, 46, 0, 0, 1]\nwidth: 128\nheight: 96\n"
NAMED = "%YAML:1.0\nCamera.fx: 62\nCamera.fy: 64\nCamera.cx: 65\nCamera.cy: 46\nCamera.k1: 0.1\n"
KALIBR = "cam0:\n  intrinsics: [62, 64, 65, 46]\n  distortion_coeffs: [0.1, 0.2, 0, 0]\n"
REALSENSE = {"fx": 62, "fy": 64, "ppx": 65, "ppy": 46, "coeffs": [0.1, 0.2, 0, 0, 0]}
ROS = MATRIX + "distortion_coefficients:\n  rows: 1\n  data: [0.1, 0.2, 0, 0%s]\n"


@pytest.mark.parametrize(
    ("text", "fisheye"),
    [
        (ROS % ", 0" + "distortion_model: plumb_bob", False),
        (ROS % ", 0, 0, 0, 0" + "distortion_model: rational_polynomial", False),
        (ROS % "" + "distortion_model: equidistant", True),
        (ROS % "" + "fisheye_model: 1", True),
        (MATRIX + "D: [0.1, 0.2, 0, 0, 0]", False),
        (KALIBR + "  distortion_model: radtan", False),
        (KALIBR + "  distortion_model: equidistant", True),
        (NAMED + "Camera.k2: 0.2\nCamera.p1: 0\nCamera.p2: 0", False),
        (NAMED + 'Camera.k2: 0.2\nCamera.type: "KannalaBrandt8"', True),
        (json.dumps(REALSENSE | {"model": "Kannala Brandt4"}), True),
        ("1 OPENCV_FISHEYE 128 96 62 64 65.5 46.5 0.1 0.2 0 0", True),
    ],
)
def test_files_give_their_lens(tmp_path, text, fisheye):
    (tmp_path / "lens").write_text(text)
    camera = read_calibration(tmp_path / "lens", distorted=True).distorted_camera
    assert camera == DistortedCamera.of_opencv(K["fisheye"], [0.1, 0.2, 0, 0], fisheye)


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_so_do_opencv_s_own(tmp_path, suffix):
    storage = cv2.FileStorage(str(file := tmp_path / f"a{suffix}"), cv2.FILE_STORAGE_WRITE)
    storage.write("camera_matrix", K["barrel"])
    storage.write("distortion_coefficients", np.array([D["barrel"]]))
    storage.release()
    assert read_calibration(file, distorted=True).distorted_camera == Film("barrel").camera


@pytest.mark.parametrize(
    ("values", "cause"),
    [("0.1, 0.2, 0, 0", "distortion_model"), ("0.1, 0.2", "4, 5 or 8"), ("a, b", "convert")],
)
def test_a_doubtful_distortion_is_refused_where_it_would_be_used(tmp_path, values, cause):
    (file := tmp_path / "lens.yaml").write_text(f"{MATRIX}D: [{values}]")
    with pytest.raises(Blur3dError, match=f"lens.yaml.*{cause}"):
        read_calibration(file, distorted=True)
    assert read_calibration(file).camera.fx == 62


def test_the_command_blurs_through_the_lens_and_replays(tmp_path, command):
    film, photos, file = Film("fisheye"), tmp_path / "photos", tmp_path / "lens.yaml"
    photos.mkdir()
    write_image(photos / "a.png", sharp := (255 * film.sharp).astype(np.uint8))
    file.write_text(f"{MATRIX}D: {D['fisheye']}\ndistortion_model: equidistant")
    (path := tmp_path / "path.txt").write_text("0 -0.1 0 0 0 0 0 1\n0.02 0.1 0 0 0 0 0 1\n")
    options = "--camera", file, "--trajectory", path, "--depth", "ground"
    assert command("blur", photos, "-o", tmp_path / "out", *options)[0] == 0
    depth = 1.5 / film.camera.rays(PIXELS)[..., 1].clip(min=1e-12)
    expected = blur(sharp, depth, film.camera, Trajectory.load(path))
    assert np.abs(read_image(tmp_path / "out/a.png").pixels.squeeze() - 1.0 * expected).max() <= 1
    assert command("replay", tmp_path / "out", "-o", tmp_path / "again")[0] == 0

    file.write_text(f"{MATRIX}D: {D['barrel']}")
    scene = replace(SceneInputs(), camera=str(file))
    assert sources.read_shot(photos, "a.png", scene, first_format=4).camera == film.pinhole
    assert isinstance(sources.read_shot(photos, "a.png", scene).camera, DistortedCamera)
