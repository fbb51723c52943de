"""The CPU's passes and vector kernels against `samples=n`, and a rolling shutter's edge."""

import cv2
import numpy as np
import pytest

from blur3d import Camera, Motion, Noise, Trajectory, Warp, blur
from blur3d.colour import to_linear
from blur3d.synth.cpu import nodes
from blur3d.synth.exposure import CameraExposure
from blur3d.synth.variant import Variant
from blur3d.values import from_unit, to_unit

SIZE, CAMERA = (96, 128), Camera(400, 400, 64, 48)
SWAY = Trajectory(np.zeros((2, 3)), [[0, -0.05, 0], [0, 0.05, 0]], readout=0.98)


def psnr(a, b):
    return -10 * np.log10(np.mean((to_unit(a) - to_unit(b)) ** 2))


def large(scene):
    return np.tile(scene.image, (4, 5, 1)), np.tile(scene.depth, (4, 5)), Camera(400, 400, 160, 96)


@pytest.mark.parametrize("samples", [None, 3])
@pytest.mark.parametrize("kind", ["turn", "travel", "flow"])
def test_a_rolling_shutter_mirrors_the_picture_and_its_labels_beyond_the_edge(kind, samples):
    """The first row looks 20 px to the left, and the last as far to the right."""
    columns = np.tile(np.arange(SIZE[1]), (SIZE[0], 1))
    path, depth, flow = SWAY, None, None
    if kind == "travel":
        path, depth = Trajectory([[-0.1, 0, 0], [0.1, 0, 0]], readout=0.98), np.full(SIZE, 2.0)
    elif kind == "flow":
        flow = np.full((*SIZE, 2), (0.01, 0), np.float32)

    def shown(**options):
        arguments = np.float32(columns), depth, CAMERA, path, "physical", samples
        return blur(*arguments, linear=True, flow=flow, **options)

    out, mask = shown(), Warp(path, CAMERA, SIZE, depth, flow).mask(columns)
    assert out[0, :17] == pytest.approx(18.4 - np.arange(17), abs=1)
    assert out[-1, :-18:-1] == pytest.approx(108.6 + np.arange(17), abs=1)
    assert np.abs(out - mask).max() < 0.75
    assert np.ptp(shown(variant=Variant.DAYLIGHT)[0, :17]) < 1.01


@pytest.mark.parametrize(
    ("streak", "readout", "passes"), [(12, 0.03, 1), (60, 0, 2), (60, -0.01, 2)]
)
def test_a_large_picture_s_passes_stay_near_one_sampling(
    scene, monkeypatch, streak, readout, passes
):
    monkeypatch.setattr(nodes, "_MOST_SAMPLED", 0)
    (image, _, _), camera = large(scene), Camera(1500, 1500, 160, 96)
    motion = Motion(streak=streak, readout=readout, wander=6)
    path = motion.path(motion.draw(np.random.default_rng(0)), camera, (192, 320))
    plan = nodes.passes_of(CameraExposure(camera, path, True, None), 320, 192)
    assert (len(plan), plan[-1].skewed) == (passes, bool(readout))
    fast, exact = (blur(image, None, camera, path, samples=n) for n in (None, 200))
    assert psnr(fast, exact) > 45


@pytest.mark.parametrize("seed", range(3))
def test_a_skew_drawn_first_stays_near_the_exact_rolling_shutter(scene, seed):
    image, depth, camera = large(scene)
    motion = Motion.of("drone", speed=1.5, exposure=0.008)
    path = motion.path(motion.draw(np.random.default_rng(seed)), camera, depth.shape)
    fast, exact = (blur(image, depth, camera, path, samples=n) for n in (None, 40))
    assert psnr(fast, exact) > 35 > psnr(image, exact) + 12


@pytest.mark.parametrize(
    ("channels", "dtype", "readout", "deep"),
    [(3, "u1", 0, False), (1, "u2", 0, True), (4, "f4", 0.5, True), (5, "f4", -0.5, False)],
)
def test_what_moves_stays_near_the_exact_z_buffer(scene, channels, dtype, readout, deep):
    image, depth, camera = large(scene)
    image = from_unit(np.dstack([image, image | 128])[..., :channels] / 255, np.zeros(1, dtype))
    moving = cv2.circle(np.zeros(depth.shape, np.uint8), (250, 120), 40, 1, -1) > 0
    flow = np.zeros((*depth.shape, 2))
    flow[moving], flow[:30, :40], depth[moving] = (13.3, -4.1), (-6, 7), 0.8
    turn = np.array([[-1], [1]]) * [0.003, 0.008, 0.002]
    arguments = image, depth if deep else None, camera, Trajectory(0 * turn, turn, readout=readout)
    options = {"alpha": channels == 4}
    fast, exact = (blur(*arguments, samples=n, flow=flow, **options) for n in (None, 24))
    near, still = np.s_[70:170, 195:305], blur(*arguments, **options)
    assert psnr(fast[near], exact[near]) > psnr(still[near], exact[near]) + 6
    assert psnr(fast, exact) > 40


@pytest.mark.parametrize("shape", [(1, 1), (2, 300, 3), (17, 1, 3), (9, 9, 3)])
def test_any_shape_keeps_an_even_colour_under_a_flow_and_a_skew(shape):
    image, rng = np.full(shape, 200, np.uint8), np.random.default_rng(0)
    path = Trajectory([[-0.02, 0, 0], [0.02, 0.01, 0]], readout=0.5)
    depth, flow = rng.uniform(1, 3, shape[:2]), rng.uniform(-9, 9, (*shape[:2], 2))
    np.testing.assert_array_equal(blur(image, depth, CAMERA, path, flow=flow), image)


def test_the_noise_of_16_bits_has_its_variance_and_no_pattern():
    out = blur(
        np.full((300, 1000), 30000, np.uint16), None, CAMERA, None, noise=Noise(1e-3, 0.01, 0)
    )
    light = to_linear(out / 65535).ravel()
    assert light.var() == pytest.approx(1e-3 * light.mean() + 1e-4, rel=0.02)
    spectrum = np.abs(np.fft.rfft(light - light.mean())) ** 2
    assert np.abs(np.fft.irfft(spectrum)[1:]).max() < 0.02 * light.var() * light.size
