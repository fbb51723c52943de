import numpy as np
import pytest
import torch

from blur3d.deblur.model.splats import AXES, CENTRE, OPACITY, round_splats
from blur3d.deblur.render import backend, splatting_twin
from blur3d.deblur.render.splatting import Drawing, Skinned, Taps, Target, mismatch

SHAPE = 24, 32
OPEN = np.full(SHAPE, np.inf, np.float32)


def lens(shift=0.0):
    return torch.tensor([[40, 0, 15.5, shift], [0, 40, 11.5, 0], [0, 0, 1, 0], [0, 0, 0, 1.0]])


def evenly(count):
    return Taps((torch.arange(count) + 0.5) / count, torch.full((count,), 1 / count))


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


@pytest.mark.parametrize(("seed", "keys", "count"), [(0, 1, 1), (1, 3, 4), (2, 5, 9)])
def test_the_kernels_equal_their_twin_in_values_and_gradients(seed, keys, count, monkeypatch):
    skinned, poses, rng = cloud(seed, keys)
    places, shares = (torch.tensor(rng.random((2, count))).float() for _ in range(2))
    pictures = (rng.integers(256, size=(2, *SHAPE, n), dtype=np.uint8) for n in (4, 3))
    fars = rng.uniform(3.5, 9, (2, *SHAPE)).astype(np.float32)
    targets = [Target(*parts) for parts in zip(*pictures, fars, strict=True)]
    inputs = (
        skinned.splats,
        poses,
        shares / shares.sum(dim=1, keepdim=True),
        0.5 + places[:, :1] * torch.ones(3),
    )

    def run(kind):
        splats, poses, shares, gains = leaves = [
            x.to(kind).clone().requires_grad_() for x in inputs
        ]
        own = Skinned(splats, skinned.links, skinned.weights.to(kind))
        found = mismatch(own, poses, Taps(places.to(kind), shares), gains, targets, 0.05)
        slopes = torch.autograd.grad(found.loss / 2, leaves)
        return found.loss.detach(), torch.tensor(found.mean_square), found.seen, *slopes

    fast = run(torch.float32)
    monkeypatch.setattr(backend, "compiled", lambda tensor: False)
    for ours, plain in zip(fast, run(torch.float64), strict=True):
        assert (ours - plain).norm() < 2e-3 * plain.norm()


@pytest.mark.parametrize("deviation_px", [0.3, 1, 3])
def test_a_splat_keeps_the_mass_of_its_gaussian_at_any_size(deviation_px):
    splats = round_splats(torch.tensor([[0.013, 0.027, 4]]), deviation_px / 10, torch.ones(3), 0.5)
    skinned = Skinned(splats, torch.zeros(1, 1, dtype=torch.int32), torch.ones(1, 1))
    poses = torch.stack([lens(shift) for shift in (-9, 0, 9)])[:, None]
    layer = Drawing(skinned, poses, evenly(16), OPEN).layer
    assert layer[..., 3].sum() == pytest.approx(0.5 * 2 * np.pi * deviation_px**2, rel=0.03)


@pytest.mark.parametrize(("width", "size"), [(0.6, 1), (0.05, 1), (0.3, 3)])
def test_the_front_of_a_deep_opaque_body_still_gets_its_gradient(width, size):
    """Narrow or large splats pile up until what is left of a pixel is too small for a float."""
    skinned, poses, _ = cloud(3, 1, count=1500)
    skinned.splats[1:, :2, 3] *= width
    skinned.splats[1:, :3, :3] *= size
    skinned.splats[OPACITY] = 1
    drawing = Drawing(skinned, poses[0], evenly(1), OPEN)
    splats = skinned.splats.double().requires_grad_()
    plain = splats, skinned.links, skinned.weights.double()
    layer, _ = splatting_twin.layer(plain, poses[0].double(), *evenly(1), torch.tensor(OPEN))
    np.testing.assert_allclose(drawing.layer, layer.detach(), atol=0.01)
    (wanted,) = torch.autograd.grad(layer.sum(), splats)
    found = torch.from_numpy(drawing.back(np.ones_like(drawing.layer))[0])
    assert (found - wanted).norm() < 0.03 * wanted.norm()


def test_a_splat_beside_the_lens_does_not_veil_the_picture():
    splats = round_splats(torch.tensor([[0.2, 0, 0.01]]), 0.1, torch.ones(3), 0.5)
    skinned = Skinned(splats, torch.zeros(1, 1, dtype=torch.int32), torch.ones(1, 1))
    assert not Drawing(skinned, lens()[None, None], evenly(1), OPEN).layer.any()
