"""The Triton kernels against the twin: on a card if there is one, else under the interpreter."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from blur3d import Camera, DepthBlur, Noise, Trajectory, blur
from blur3d.synth import tensors
from blur3d.values import from_unit, to_unit

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
pytest.importorskip("triton")

CAMERAS = [Camera(300, 300, 20, 6), Camera(200, 220, -30, 40)]
PATHS = [
    Trajectory.shake(0.02, "A3", seed=1, rotation_rad=0.01),
    Trajectory([[0, 0, 0], [0.02, -0.013, 0.01], [0.021, 0, 0]], times=[0, 3, 4]),
]


@pytest.fixture(autouse=True)
def _fused(monkeypatch):
    if DEVICE == "cpu":
        monkeypatch.setattr(tensors, "fused", lambda _: True)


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


def test_one_pixel_and_noise():
    images, depths = batch(2, torch.uint16, (1, 1))
    assert error(images, depths, CAMERAS, PATHS, samples=1, noise=Noise(seed=0)).max() < 1e-4


def test_a_transform_sends_its_batch_through_one_kernel(monkeypatch):
    from blur3d.synth import gpu

    sizes = []
    monkeypatch.setattr(gpu, "blur", lambda images, *_: sizes.append(len(images)) or images * 0)
    assert not DepthBlur(p=1)(*batch(3, torch.uint8)).any()
    assert sizes == [2]


COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from blur3d.synth.gpu import pixels, tiles
kinds = dict.fromkeys(["light", "inverse", "poses", "plan", "mean"], "*fp32") | {"images": "*u8"}
least = {"height": 1, "width": 1, "knots": 1}
for on, rolling in (True, False), (True, True), (False, True), (False, False):
    ones = {} if on else least
    flags = dict.fromkeys(["physical", "continuous", "turns", "srgb", "alpha"], on)
    flags["rolling"] = rolling
    for kernel in pixels.decode, tiles.expose, pixels.develop:
        fixed = flags | ones | {"channels": 2, "white": 255.0}
        fixed = {name: value for name, value in fixed.items() if name in kernel.arg_names}
        types = {n: "constexpr" if n in fixed else kinds.get(n, "i32") for n in kernel.arg_names}
        source = triton.compiler.ASTSource(kernel, types, fixed)
        assert triton.compile(source, target=GPUTarget("cuda", 80, 32)).asm["cubin"]
"""


@pytest.mark.slow
def test_the_kernels_compile_for_a_real_card(tmp_path):
    """The interpreter accepts Python that the compiler does not."""
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", COMPILE], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
