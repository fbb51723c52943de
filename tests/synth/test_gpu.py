"""The Triton kernels against the twin: on a card if there is one, else under the interpreter."""

import os
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from scipy.ndimage import distance_transform_edt

from blur3d import Camera, DepthBlur, Motion, MotionBlur, MovingObjects, Noise, Trajectory, blur
from blur3d.augment import CCMBADepthBlur
from blur3d.depth.maps import near_depth
from blur3d.geometry.distortion import DistortedCamera
from blur3d.synth import card
from blur3d.synth.exposure import Encoding
from blur3d.synth.lamps import find_lamps
from blur3d.values import from_unit, to_unit

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
pytest.importorskip("triton")

CAMERAS = [Camera(300, 300, 20, 6), Camera(200, 220, -30, 40)]
PATHS = [
    Trajectory.shake(0.02, "A3", seed=1, rotation_rad=0.01),
    Trajectory([[0, 0, 0], [0.02, -0.013, 0.01], [0.021, 0, 0]], times=[0, 3, 4]),
]
FISHEYE = DistortedCamera.of_opencv(Camera(120, 125, -70, 50).matrix, [-0.03, 0.01, 0, 0], True)
ROLLING = Trajectory([[-0.02, 0, 0], [0.02, 0, 0.01]], [[0, -0.03, 0], [0, 0.03, 0]], readout=0.6)


@pytest.fixture(autouse=True)
def _fused(monkeypatch):
    if DEVICE == "cpu":
        monkeypatch.setattr(card, "fused", lambda _: True)


def batch(channels, dtype, size=(11, 36)):
    values = 0.1 + 0.9 * torch.rand(2, channels, *size, generator=torch.Generator().manual_seed(0))
    depths = torch.full((2, *size), 3.0)
    depths[0, 3:8, 10:22], depths[1, 2:, 30:] = 1, 1.5
    return from_unit(values, torch.zeros(1, dtype=dtype)).to(DEVICE), depths.to(DEVICE)


def error(images, depths, *arguments, **options):
    options["alpha"] = images.shape[1] in (2, 4)
    out = blur(images, depths, *arguments, **options)
    assert (out.dtype, out.device) == (images.dtype, images.device)
    twin = blur(to_unit(images).double().requires_grad_(), depths, *arguments, **options)
    return (to_unit(out) - twin).abs().detach()


@pytest.mark.parametrize("model", ["paper", "physical"])
@pytest.mark.parametrize(
    ("channels", "dtype", "tolerance"),
    [(3, torch.uint8, 0.51 / 255), (4, torch.float32, 1e-4), (1, torch.float16, 1e-3)],
)
def test_each_image_has_its_own_path_and_camera(model, channels, dtype, tolerance):
    wrong = error(*batch(channels, dtype), CAMERAS, PATHS, model, samples=4) > tolerance
    assert wrong.float().mean() <= (0.005 if model == "physical" else 0)


@pytest.mark.parametrize("model", ["paper", "physical"])
def test_continuous_exposures_with_holes_and_a_keep_mask(model):
    images, depths = batch(1, torch.float32)
    depths[:, 0, :9] = 0
    assert error(images, depths, CAMERAS, PATHS, model, keep=depths == 1.5).mean() < 4e-3


@pytest.mark.parametrize(("model", "samples"), [("paper", 3), ("physical", 3), ("physical", None)])
def test_a_rolling_shutter_beside_a_global_one(model, samples):
    paths = [Trajectory(PATHS[0].positions, PATHS[0].rotations, readout=-0.6), PATHS[1]]
    wrong = error(*batch(1, torch.float32), CAMERAS, paths, model, samples)
    assert (wrong > 1e-3).float().mean() <= 0.01 if samples else wrong.mean() < 4e-3


def test_a_lamp_under_a_turn_without_depth():
    images, path = (
        torch.zeros(1, 3, 8, 40, device=DEVICE),
        Trajectory(np.zeros((2, 3)), [[0, -0.02, 0], [0, 0.02, 0]]),
    )
    images[..., 3:5, 20:22] = 1
    assert error(images, None, CAMERAS[0], path, samples=7).max() < 1e-4
    assert blur(images, None, CAMERAS[0], path).max() > 0.8


def test_one_pixel():
    assert error(*batch(2, torch.uint16, (1, 1)), CAMERAS, PATHS, samples=1).max() < 1e-4


@pytest.mark.parametrize(("model", "path"), [("paper", PATHS[1]), ("physical", ROLLING)])
def test_a_fisheye_beside_a_pinhole(model, path):
    images, depths = batch(1, torch.float32)
    wrong = error(images, depths, [FISHEYE, CAMERAS[0]], path, model, samples=3)
    pinhole = blur(images, depths, Camera(120, 125, -70, 50), path, model, samples=3)
    bent = (blur(images, depths, FISHEYE, path, model, samples=3) - pinhole)[0].abs().mean()
    assert wrong[0].mean() < bent / 5
    assert wrong[1].mean() < 1e-3


@pytest.mark.parametrize("model", ["paper", "physical"])
def test_noise_has_its_variance_and_follows_its_seed(model):
    images = torch.full((3, 2, 16, 62), 0.5, device=DEVICE)
    noises = [Noise(0, 0.01, seed=1), Noise(0, 0.01, seed=1), Noise(0.004, 0, seed=2)]
    out = blur(images, None, CAMERAS[0], None, model, 1, noise=noises, alpha=True).cpu()
    assert torch.equal(out[0], out[1])
    assert (out[:, 1] == 0.5).all()
    for own, noise in zip(out[:, 0], noises, strict=True):
        expected = noise.add_to(np.full(10_000, 0.5), srgb=True)
        assert own.std().item() == pytest.approx(expected.std(), rel=0.08)
        assert own.mean().item() == pytest.approx(expected.mean(), abs=0.004)


def test_holes_take_the_nearest_known_pixel():
    from blur3d.synth.gpu.holes import nearest_known

    known = np.random.default_rng(0).random((2, 20, 30)) < [[[0.01]], [[0.4]]]
    for own, found in zip(known, nearest_known(torch.tensor(known, device=DEVICE)), strict=True):
        at = np.unravel_index(found.cpu().numpy(), own.shape)
        assert own[at].all()
        assert np.hypot(*(at - np.indices(own.shape))) == pytest.approx(
            distance_transform_edt(~own)
        )


def test_the_near_depth_is_the_host_s():
    from blur3d.synth.gpu.holes import near_depths

    depths = torch.rand(2, 20, 30, generator=torch.Generator().manual_seed(0)).to(DEVICE) + 1
    depths[0, :3], depths[1, 5:] = 0, torch.inf
    for keeps in None, depths < 1.2:
        expected = [
            near_depth(own, None if keeps is None else keeps[i]) for i, own in enumerate(depths)
        ]
        assert near_depths(depths, keeps).flatten().tolist() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("scale", [1, 4])
def test_lamps_are_those_that_the_host_finds(scale):
    from blur3d.synth.gpu.lamps import brighten

    images = np.full((4, 90 * scale, 120 * scale, 3), 20, np.uint8)
    images[1], images[2, : 30 * scale] = 170, 255  # Sunlit ground, and a white sky.
    for image in images:
        for x, y, radius in (20, 50, 2), (60, 60, 5), (95, 60, 9), (0, 70, 3):
            cv2.circle(image, (x * scale, y * scale), radius * scale, (255,) * 3, -1)
        cv2.line(image, (35 * scale, 75 * scale), (41 * scale, 81 * scale), (255,) * 3, 2 * scale)
    images[3, :, : 30 * scale] = 20
    expected = np.ones(images.shape, np.float32)
    for image, gains in zip(images, expected, strict=True):
        if lamps := find_lamps(image, Encoding(255, True, False)):
            lamps.brighten(gains, 0, 0)
    assert [gains.max() > 1.5 for gains in expected] == [True, False, False, True]
    planes = torch.tensor(images, device=DEVICE).permute(0, 3, 1, 2)
    brighten(light := torch.ones(planes.shape, device=DEVICE), planes)
    assert np.abs(light.permute(0, 2, 3, 1).cpu().numpy() - expected).max() < 0.05


@pytest.mark.parametrize(
    "path", [None, Trajectory(ROLLING.positions, ROLLING.rotations, readout=0.25)]
)
def test_things_move_by_themselves(path):
    y, x = torch.meshgrid(torch.arange(14), torch.arange(30), indexing="ij")
    instances = ((x - 11).abs() < 5) * ((y - 6).abs() < 4) + 2 * ((x - 21).abs() < 3) * (y > 8)
    image = (0.3 + 0.1 * (x / 3).sin() * (y / 4).cos() + 0.25 * instances)[None, None].to(DEVICE)
    depth, camera = (6.0 - 2 * instances).to(DEVICE), Camera(100, 100, 15, 7)
    things = {"instances": instances.to(DEVICE), "travel": {1: (0.2, 0.1, 0), 2: (-0.1, 0, 0)}}
    twin = image.double().requires_grad_()
    out, expected, still = (
        blur(own, depth, camera, path, samples=3, linear=True, **more)
        for own, more in ((image, things), (twin, things), (twin, {}))
    )
    assert (out - expected).abs().mean() < (still - expected).abs().mean() / 4


def on_host(monkeypatch, work):
    with monkeypatch.context() as patch:
        patch.setattr(card, "fused", lambda _: False)
        return work()


@pytest.mark.parametrize(
    "transform",
    [
        MotionBlur(p=1, motion=Motion(0.01, (0.3, 0.6), 0.5, heading=None)),
        MotionBlur(2, 1, objects=MovingObjects(4, p=1)),
        DepthBlur("L2", 1),
        CCMBADepthBlur("L2", 1),
    ],
)
def test_a_transform_blurs_as_on_the_host(monkeypatch, transform):
    depths = batch(1, torch.uint8, (6, 30))[1][[0, 1, 0]]
    y, x = torch.meshgrid(torch.arange(6), torch.arange(30), indexing="ij")
    images = (120 + 100 * (x + y).sin()).byte().expand(3, 1, 6, 30).to(DEVICE)
    first, last = transform.draws(2, np.random.default_rng(0))
    given = [first, None, last], images, depths, [*CAMERAS, FISHEYE], (depths < 2).byte()
    out, expected = transform.apply(*given), on_host(monkeypatch, lambda: transform.apply(*given))
    assert torch.equal(out[1], images[1])
    assert (out.float() - expected).abs().mean() < (images.float() - expected).abs().mean() / 4


def test_the_right_camera_of_a_pair_swings_on_its_baseline():
    transform = MotionBlur(p=1, motion=Motion(0.01, 1, readout=0.01, roll=1))
    image = (0.5 + 0.4 * torch.arange(30).sin()).expand(1, 6, 30).to(DEVICE)
    twin, draw = image.double().requires_grad_(), transform.draw(np.random.default_rng(0))
    out, right, left = (
        transform.apply(draw, own, np.ones((6, 30)), CAMERAS[0], offset=offset)
        for own, offset in ((image, 20), (twin, 20), (twin, 0))
    )
    assert (out - right).abs().mean() < (left - right).abs().mean() / 3


def test_a_batch_s_noise_is_each_image_s():
    motion = Motion.of("drone", noise_at=0.01)
    moves = MotionBlur(p=1, seed=0, motion=motion).draws(6)
    noises, own = motion.noises_of(moves, range(6)), list(map(motion.noise_of, moves, range(6)))
    assert noises.seeds.tolist() == [noise.seed for noise in own]
    np.testing.assert_allclose(noises.levels, [(noise.shot, noise.read) for noise in own])


@pytest.mark.parametrize("camera", [Camera(90, 90, 20, 10), replace(FISHEYE, fx=90, fy=90)])
def test_labels_move_as_on_the_host(monkeypatch, camera):
    from blur3d.synth import gpu

    monkeypatch.setattr(gpu, "blur", lambda images, *_: images)
    depth = torch.full((30, 40), 4.0, device=DEVICE)
    depth[16:26, 10:24] = 2
    labels = {
        "mask": (depth < 3).byte(),
        "boxes": torch.tensor([[10.0, 16, 24, 26, 7]], device=DEVICE),
        "keypoints": torch.tensor([[12.0, 20], [30, 4]], device=DEVICE),
    }

    def labelled():
        motion = Motion(0.005, 3, 6, 0.03, heading=(1, 0, 0.3))
        image = torch.zeros(1, 30, 40, device=DEVICE)
        return MotionBlur(p=1, seed=0, motion=motion).labelled(image, depth, camera, **labels)

    out, expected = labelled(), on_host(monkeypatch, labelled)
    assert (out.mask != expected.mask).sum() < (labels["mask"] != expected.mask).sum() / 3
    torch.testing.assert_close(out[2:4], expected[2:4], rtol=0, atol=0.05)
    assert (out.depth - expected.depth).abs().median() < 0.002
    assert (out.flow - expected.flow).abs().median() < 0.002


@pytest.mark.skipif(DEVICE == "cuda", reason="there it ends the process")
@pytest.mark.parametrize(
    ("brightness", "depth", "cause"),
    [(9, 1, "0..1"), (np.nan, 1, "NaN"), (1, 0, "no valid"), (1, 1e-4, "through the scene")],
)
def test_the_card_checks_what_the_host_cannot_see(brightness, depth, cause):
    images, depths = batch(1, torch.float32, (4, 8))
    with pytest.raises(RuntimeError, match=cause):
        blur(images * brightness, depths * depth, CAMERAS, PATHS)


COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from blur3d.synth.gpu import holes, pixels, tiles
floats = "light inverse surfaces movers poses plan mean levels".split()
kinds = dict.fromkeys(floats, "*fp32") | {"images": "*u8", "known": "*u8", "columns": "*i32"}
kinds |= {"seeds": "*i64", "nearest": "*i64"}
least = {"height": 1, "width": 1, "knots": 1}
for on, rolling in (True, False), (True, True), (False, True), (False, False):
    ones = {} if on else least
    flags = dict.fromkeys("physical continuous turns slides srgb alpha noise_srgb".split(), on)
    flags |= {"rolling": rolling, "by_tile": rolling, "moving": on and rolling, "noisy": on + 0}
    for kernel in pixels.decode, tiles.expose, pixels.develop, holes.along_rows, holes.across_rows:
        fixed = flags | ones | {"channels": 2, "white": 255.0}
        fixed = {name: value for name, value in fixed.items() if name in kernel.arg_names}
        types = {n: "constexpr" if n in fixed else kinds.get(n, "i32") for n in kernel.arg_names}
        source = triton.compiler.ASTSource(kernel, types, fixed)
        assert triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]
"""


@pytest.mark.slow
def test_the_kernels_compile_for_a_real_card(tmp_path):
    """The interpreter accepts Python that the compiler does not."""
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", COMPILE], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
