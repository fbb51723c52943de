"""Both models against mathematics that shares no code with them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from blur3d import Camera, Trajectory, blur
from blur3d.colour import to_linear, to_srgb
from blur3d.io.calibration import read_calibration
from blur3d.io.depth import read_depth
from blur3d.io.images import read_image

SIDEWAYS = Trajectory([[-0.02, 0, 0], [0.02, 0, 0]])
models = pytest.mark.parametrize("model", ["paper", "physical"])


def psnr(a, b, white=255):
    return 10 * np.log10(white**2 / np.mean((a.astype(float) - b) ** 2))


def equation_2(image, depth, camera, poses):
    y, x = np.indices(depth.shape)
    points = np.linalg.inv(camera.matrix) @ np.stack([x, y, np.ones_like(x)]).reshape(3, -1)
    total = 0
    for rotation, position in zip(poses.rotations, poses.positions, strict=True):
        u, v, w = camera.matrix @ (rotation @ (points * depth.ravel()) + position[:, None])
        total += map_coordinates(image, [v / w, u / w], order=1, mode="nearest")
    return total.reshape(depth.shape) / len(poses)


@given(
    st.integers(0, 999),
    st.sampled_from([1, 2, 17, 70, 340]),
    st.sampled_from([1, 3, 31, 330]),
    st.integers(1, 9),
    st.sampled_from([0, 0.03]),
    st.sampled_from([0.001, 0.03, 0.2]),
)
def test_the_paper_model_is_equation_2(seed, height, width, samples, turn, travel):
    rng = np.random.default_rng(seed)
    image, depth = rng.random((height, width)), rng.uniform(1, 9, (height, width))
    camera = Camera(*rng.uniform(200, 400, 2), *rng.uniform(-20, 300, 2))
    path = Trajectory(rng.uniform(-travel, travel, (4, 3)), rng.uniform(-turn, turn, (4, 3)))
    expected = equation_2(image, depth, camera, path.evenly(samples))
    assert np.abs(blur(image, depth, camera, path, "paper", samples) - expected).max() < 2e-3


@pytest.mark.parametrize("turn", [(0.1, 0, 0), (-0.1, 0, 0), (0, 0.1, 0), (0, -0.1, 0)])
def test_a_path_far_from_the_sharp_pose_still_uses_each_pixels_own_depth(turn):
    rng = np.random.default_rng(0)
    image, depth = rng.random((90, 400)), rng.uniform(1, 9, (90, 400))
    camera, path = Camera(300, 300, 200, 45), Trajectory([[0.02, 0.02, 0]], [turn])
    expected = equation_2(image, depth, camera, path)
    assert np.abs(blur(image, depth, camera, path, "paper") - expected).max() < 2e-3


@models
@pytest.mark.parametrize("rotation", [0, 0.02])
def test_the_default_is_the_continuous_exposure(scene, model, rotation):
    path = Trajectory.shake(0.06, "A2", seed=1, rotation_rad=rotation)
    assert psnr(blur(*scene, path, model), blur(*scene, path, model, samples=2000)) > 48


@models
def test_a_lamp_leaves_an_even_streak_of_the_right_length(model):
    image = np.zeros((9, 400), np.float32)
    image[4, 200] = 1
    out = blur(
        image, np.full(image.shape, 0.2), Camera(1000, 1000, 200, 4), SIDEWAYS, model, linear=True
    )
    assert out[4, 103:298] == pytest.approx(1 / 200, rel=0.02)
    assert out.sum() == pytest.approx(1, rel=0.01)


@models
def test_the_sky_stays_sharp_unless_the_camera_turns(scene, model):
    image, depth, camera = scene
    sky = np.full_like(depth, np.inf)
    assert (blur(image, sky, camera, SIDEWAYS, model) == image).all()
    turning = Trajectory(np.zeros((2, 3)), [[0, -0.02, 0], [0, 0.02, 0]])
    assert (
        psnr(
            blur(image, sky, camera, turning, model),
            blur(image, depth * 0 + 1, camera, SIDEWAYS, model),
        )
        > 45
    )


@pytest.mark.parametrize("direction", [(1, 0), (-1, 0), (0, 1), (1, -1)])
def test_a_near_box_smears_over_the_wall_in_linear_light(direction):
    def render(x, y):  # The box moves by whole pixels, and the wall at infinity not at all.
        light = np.full((60, 60), 0.05)
        light[20 - y : 40 - y, 20 - x : 40 - x] = 0.9
        return light

    sharp, steps = render(0, 0), np.arange(-8, 9)[:, None] * direction
    expected = to_srgb(np.mean([render(*step) for step in steps], axis=0))
    path = Trajectory(np.pad(steps / 100, ((0, 0), (0, 1))))
    arguments = to_srgb(sharp), np.where(sharp > 0.5, 1, np.inf), Camera(100, 100, 30, 30), path
    assert np.abs(blur(*arguments, samples=17) - expected).max() < 0.5 / 255
    assert np.abs(blur(*arguments, "paper", samples=17) - expected).max() > 0.3


def test_a_plane_under_any_pose_is_a_homography():
    camera, (y, x) = Camera(100, 110, 40, 30), np.indices((60, 80))
    pose = Trajectory([[0.1, -0.05, 0.2]], [[0.02, -0.03, 0.05]])
    normal = np.array([0.1, 0.3, 0.5])  # normal · X = 1 on the plane.
    rays = camera.rays(np.stack([x, y], axis=-1))
    turned = rays @ pose.rotations[0].T
    hits = pose.positions + turned * ((1 - pose.positions @ normal) / (turned @ normal))[..., None]

    def texture(pixels):
        return 0.5 + 0.4 * np.sin(pixels[..., 0] / 3) * np.cos(pixels[..., 1] / 4)

    out = blur(texture(camera.project(rays)), 1 / (rays @ normal), camera, pose, linear=True)
    assert np.abs(out - texture(camera.project(hits)))[12:-12, 12:-12].max() < 0.012


def test_clear_pixels_lend_no_colour(scene):
    image = np.zeros((48, 64, 4), np.uint8)
    image[:, :32], image[:, 32:] = (200, 30, 0, 255), (0, 255, 0, 0)
    out = blur(image, np.ones((48, 64)), scene.camera, SIDEWAYS, alpha=True)
    assert (out[out[..., 3] > 0][:, :3] == (200, 30, 0)).all()
    assert out[0, 31:33, 3].mean() == pytest.approx(127.5, abs=1)


def test_light_is_conserved(scene):
    image, _, camera = scene
    padded = np.pad(image / 255, ((12, 12), (12, 12), (0, 0)))
    out = blur(padded, np.ones(padded.shape[:2]), camera, Trajectory.shake(0.03, seed=0))
    assert to_linear(out).sum() == pytest.approx(to_linear(padded).sum(), rel=2e-3)


def test_physical_leads_the_paper_against_path_traced_blur(data):
    leads = []
    for folder in (data / "shake" / name for name in ("sideways", "forward", "handheld")):
        arguments = (
            read_image(folder / "sharp.png").pixels,
            read_depth(folder / "depth.png", 256).values,
            read_calibration(folder / "camera.json").camera,
            Trajectory.load(folder / "path.txt"),
        )
        truth, inner = read_image(folder / "blurred.png").pixels, np.s_[16:-16, 16:-16]
        physical, paper = (
            psnr(blur(*arguments, m)[inner], truth[inner]) for m in ("physical", "paper")
        )
        leads.append(physical - paper)
    assert min(leads) > 0
    assert np.mean(leads) >= 3
