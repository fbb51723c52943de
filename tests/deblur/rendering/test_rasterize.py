"""The Numba and Triton rasterisers against their plain twin in float64, and against mathematics."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from blur3d.deblur.model.cameras import open_space
from blur3d.deblur.model.splats import AXES, CENTRE, OPACITY, round_splats
from blur3d.deblur.rendering import compositing, projection, twin
from blur3d.deblur.rendering.footprint import LIGHT, Skinned, Taps
from blur3d.deblur.rendering.loss import Target, photometric_loss
from blur3d.deblur.rendering.rasterize import rasterize

SHAPES = (24, 32), (21, 18)
OPEN = [open_space(*SHAPES[0])]


def lens(shift=0.0):
    return torch.tensor([[40, 0, 15.5, shift], [0, 40, 11.5, 0], [0, 0, 1, 0], [0, 0, 0, 1.0]])


def evenly(count):
    return Taps((torch.arange(count)[None] + 0.5) / count, torch.full((1, count), 1 / count))


def cloud(seed, keys, count=150, nodes=5):
    """Some splats lie beside the picture, and one behind the camera."""
    rng = np.random.default_rng(seed)

    def normal(*shape):
        return torch.tensor(rng.normal(size=shape)).float()

    splats = torch.tensor(rng.uniform(0.1, 0.9, (count, 4, 4))).float()
    splats[AXES], splats[CENTRE] = 0.07 * normal(count, 3, 3), 0.7 * normal(count, 3)
    splats[:, 2, 3] += 4
    splats[0, 2, 3] = -3
    links = torch.tensor(rng.integers(nodes, size=(count, 4)), dtype=torch.int32)
    poses = lens() @ (torch.eye(4) + 0.03 * normal(2, keys, nodes, 4, 4))
    return Skinned(splats, links, normal(count, 4).softmax(dim=1)), poses, rng


def alone(splats):
    return Skinned(splats, torch.zeros(1, 1, dtype=torch.int32), torch.ones(1, 1))


def with_numba(skinned, poses, taps, targets, gains):
    raster = rasterize(skinned, poses, taps, [target.far for target in targets])
    return raster.layers, raster.areas, photometric_loss(raster.layers, targets, gains, 0.05)


def with_twin(skinned, poses, taps, targets, gains, composite=twin.composite):
    layers, areas = composite(twin.project(skinned, poses), taps, [t.far for t in targets])
    views = zip(layers, targets, gains, strict=True)
    return layers, areas, sum(twin.photometric_loss(x, *t[:2], g, 0.05) for x, t, g in views)


def with_triton(*arguments):
    pytest.importorskip("triton")
    from blur3d.deblur.rendering import compositing_gpu

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(compositing_gpu._SIZES, "CHUNK", 16)  # So that there are several.
        device = "cuda" if torch.cuda.is_available() else "cpu"

        def composite(footprints, taps, fars):
            moved = Taps(taps.places.to(device), taps.shares.to(device))
            found = compositing_gpu.composite(
                footprints.to(device), moved, [f.to(device) for f in fars]
            )
            return [layer.cpu() for layer in found[0]], found[1].cpu()

        return with_twin(*arguments, composite)


@pytest.mark.parametrize(
    ("fast", "keys", "taps", "count"),
    [
        (with_numba, 1, 1, 150),
        (with_numba, 3, 4, 150),
        (with_numba, 5, 9, 150),
        pytest.param(with_triton, 3, 2, 24, marks=pytest.mark.slow),
    ],
)
def test_the_kernels_equal_their_twin_in_values_and_gradients(fast, keys, taps, count):
    skinned, poses, rng = cloud(taps, keys, count)
    places, shares = (torch.tensor(rng.random((2, taps))).float() for _ in range(2))
    targets = [
        Target(
            *(torch.tensor(rng.integers(256, size=(*shape, n), dtype=np.uint8)) for n in (4, 3)),
            torch.tensor(rng.uniform(3.5, 9, shape)).float(),
        )
        for shape in SHAPES
    ]
    inputs = skinned.splats, poses, shares / shares.sum(1, True), 0.5 + places[:, :1].expand(2, 3)

    def run(backend, kind):
        leaves = splats, poses, shares, gains = [
            x.to(kind).clone().requires_grad_() for x in inputs
        ]
        own = Skinned(splats, skinned.links, skinned.weights.to(kind))
        layers, areas, loss = backend(own, poses, Taps(places.to(kind), shares), targets, gains)
        return *layers, areas, loss, *torch.autograd.grad(loss / 2, leaves)

    for ours, plain in zip(run(fast, torch.float32), run(with_twin, torch.float64), strict=True):
        assert (ours - plain).norm() < 2e-3 * plain.norm()


@pytest.mark.parametrize("cores", [2, 7])
def test_bands_and_runs_of_splats_change_nothing(cores, monkeypatch):
    skinned, poses, _ = cloud(1, 3)
    inputs = skinned.splats.requires_grad_(), poses[:1].requires_grad_()

    def run():
        raster = rasterize(skinned, inputs[1], evenly(4), OPEN)
        return (
            *raster.layers,
            raster.areas,
            *torch.autograd.grad(raster.layers[0].square().sum(), inputs),
        )

    whole = run()
    for module, least in (compositing, "_LEAST_DRAWS"), (projection, "_LEAST_PROJECTIONS"):
        monkeypatch.setattr(module, "own_cores", lambda: cores)
        monkeypatch.setattr(module, least, 1)
    monkeypatch.setattr(compositing, "_LEAST_ROWS", 1)
    for parted, wanted in zip(run(), whole, strict=True):
        assert (parted - wanted).norm() < 2e-3 * wanted.norm()


def test_disparities_are_those_of_the_twin_painted_with_them():
    skinned, poses, _ = cloud(2, 3)
    raster = rasterize(skinned, poses[:1], evenly(3), OPEN, disparities=True)
    footprints = raster.footprints.clone()
    footprints[..., LIGHT] = 1 / raster.depths[..., None]
    (layer,), _ = twin.composite(footprints[:, 1:], evenly(3), OPEN)
    covered = layer[..., 3] > 0.51
    assert covered.sum() > 20
    wanted = (layer[..., 0] / layer[..., 3])[covered]
    torch.testing.assert_close(raster.disparities[0][covered], wanted, atol=0, rtol=1e-4)


COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from blur3d.deblur.rendering.compositing_gpu import _SIZES, _blend

kinds = ["*fp32"] * 7 + ["*i32"] + ["i32"] * 4 + ["constexpr"] * 4
for backward in False, True:
    signature, constants = dict(zip(_blend.arg_names, kinds)), _SIZES | {"BACKWARD": backward}
    source = triton.compiler.ASTSource(_blend, signature, constants)
    assert triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"]
"""


@pytest.mark.slow
def test_the_triton_kernel_compiles_for_a_card(monkeypatch, tmp_path):
    pytest.importorskip("triton")
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    subprocess.run([sys.executable, "-c", COMPILE], check=True)


def test_the_gradients_of_sampled_taps_average_to_the_whole():
    skinned, poses, _ = cloud(0, 3)
    skinned.splats.requires_grad_()

    def gradient(sampled):
        (layer,) = rasterize(skinned, poses[:1], evenly(6)._replace(sampled=sampled), OPEN).layers
        return torch.autograd.grad(layer.square().sum(), skinned.splats)[0]

    parts, whole = torch.stack([gradient((tap, tap + 3)) for tap in range(3)]), gradient(None)
    assert (parts.mean(dim=0) - whole).norm() < 1e-4 * whole.norm() < (parts[0] - whole).norm()


@pytest.mark.parametrize("deviation_px", [0.3, 1, 3])
def test_a_splat_keeps_the_mass_of_its_gaussian_at_any_size(deviation_px):
    splats = round_splats(torch.tensor([[0.013, 0.027, 4]]), deviation_px / 10, torch.ones(3), 0.5)
    poses = torch.stack([lens(shift) for shift in (-9, 0, 9)])[None, :, None]
    (layer,) = rasterize(alone(splats), poses, evenly(16), OPEN).layers
    assert layer[..., 3].sum() == pytest.approx(0.5 * 2 * np.pi * deviation_px**2, rel=0.03)


@pytest.mark.parametrize(("width", "size"), [(0.6, 1), (0.05, 1), (0.3, 3)])
def test_the_front_of_a_deep_opaque_body_still_gets_its_gradient(width, size):
    """Narrow or large splats pile up until what is left of a pixel is too small for a float."""
    skinned, poses, _ = cloud(3, 1, count=1500)
    skinned.splats[1:, :2, 3] *= width
    skinned.splats[1:, :3, :3] *= size
    skinned.splats[OPACITY] = 1
    skinned.splats.requires_grad_()
    (layer,) = rasterize(skinned, poses[:1], evenly(1), OPEN).layers
    plain = Skinned(skinned.splats.double(), skinned.links, skinned.weights.double())
    taps = Taps(*(each.double() for each in evenly(1)[:2]))
    (wanted,), _ = twin.composite(twin.project(plain, poses[:1].double()), taps, OPEN)
    torch.testing.assert_close(layer, wanted.float(), atol=1e-4, rtol=0)
    ours, theirs = (torch.autograd.grad(x.sum(), skinned.splats)[0] for x in (layer, wanted))
    assert (ours - theirs).norm() < 0.01 * theirs.norm()


def test_a_splat_beside_the_lens_does_not_veil_the_picture():
    splats = round_splats(torch.tensor([[0.2, 0, 0.01]]), 0.1, torch.ones(3), 0.5)
    assert not rasterize(alone(splats), lens().view(1, 1, 1, 4, 4), evenly(1), OPEN).layers[0].any()
