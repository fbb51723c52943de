"""Each kernel against its plain twin, on values and gradients."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from blur3d.background.pixels import gaussian
from blur3d.restore.layers import losses, twin
from blur3d.restore.layers.smear import new_scratch, smear, smear_backward

SHAPE = 32, 48, 4
seeds = st.integers(0, 10_000)


def double(array):
    return torch.tensor(array, dtype=torch.float64, requires_grad=True)


def some_blocks(random, share=0.7):
    chosen = np.pad(random.random((6, 10)) < share, 1)
    return np.ascontiguousarray(np.argwhere(chosen) * 4, np.int32), np.kron(
        chosen, np.ones((4, 4), "f")
    )


def some_paths(random, cell, speed, rough):
    shape = (SHAPE[0] - 1) // cell + 2, (SHAPE[1] - 1) // cell + 2, 8
    return np.float32(speed * (random.normal(size=8) + rough * random.normal(size=shape)))


@given(
    seeds,
    st.sampled_from([4, 8, 16]),
    st.sampled_from([0, 0.05, 3, 12, 80]),
    st.sampled_from([0, 0.1, 1]),
)
def test_smear_and_its_adjoint(seed, cell, speed, rough):
    random = np.random.default_rng(seed)
    (layer, pull), (blocks, _) = random.random((2, *SHAPE), np.float32), some_blocks(random)
    paths = some_paths(random, cell, speed, rough)
    out, d_layer = np.zeros((2, *SHAPE), np.float32)
    smear(layer, blocks, paths, cell, new_scratch(), out)
    smear_backward(
        layer, blocks, paths, cell, new_scratch(), pull, d_layer, d_paths := np.zeros_like(paths)
    )
    plain = twin.smear(given := double(layer), torch.tensor(blocks), nodes := double(paths), cell)
    (plain * torch.tensor(pull)).sum().backward()
    np.testing.assert_allclose(out, plain.detach(), rtol=2e-3, atol=2e-3)
    np.testing.assert_allclose(d_layer, given.grad, rtol=2e-3, atol=2e-3)
    np.testing.assert_allclose(d_paths, nodes.grad, rtol=2e-3, atol=5e-3)


@given(seeds)
def test_sliding_is_the_derivative_of_a_moving_blob(seed):
    random = np.random.default_rng(seed)
    pull = gaussian(random.normal(size=SHAPE).astype(np.float32), 3)
    y, x = np.indices(SHAPE[:2])
    layer = np.float32(np.exp(-((x - 24) ** 2 + (y - 16) ** 2) / 30)[..., None] * np.ones(4))
    paths = some_paths(random, 16, 1, 0)
    paths[..., 2:4] += 9, 5
    blocks, d_paths = some_blocks(random, 1)[0], np.zeros_like(paths)
    smear_backward(layer, blocks, paths, 16, new_scratch(), pull, np.zeros_like(layer), d_paths)

    path, s = double(paths[0, 0, :6]), torch.linspace(-0.495, 0.495, 100)[:, None, None, None]
    offsets = double(np.dstack([x - 24, y - 16])) - path[:2] - s * path[2:4] - s**2 * path[4:]
    (torch.exp(-(offsets**2).sum(-1) / 30).mean(0) * double(pull).sum(-1)).sum().backward()
    errors = d_paths.sum(axis=(0, 1))[:6] - path.grad.numpy()
    scale = np.abs(d_paths).sum(axis=(0, 1))[:6].reshape(3, 2).sum(axis=1).repeat(2)
    assert (np.abs(errors) < 0.1 * scale).all()


@given(seeds, st.sampled_from([0.0, 0.3]))
def test_the_misfit(seed, far):
    smeared, frame, plate = np.random.default_rng(seed).random((3, *SHAPE), np.float32) + 0.01
    smeared[..., 3] *= 1.5
    plate[..., 3], frame[..., 3] = 1, frame[..., 3] > 0.2
    given, pictures = double(smeared), (double(frame), double(plate))
    (0.4 * twin.misfit(given, *pictures, 0.05, far)).backward()
    losses.compare(smeared, frame, plate, 0.05, far, 0.4)
    np.testing.assert_allclose(smeared, given.grad, rtol=1e-3, atol=1e-6)


@given(seeds)
def test_the_priors(seed):
    random = np.random.default_rng(seed)
    (state, pull), (blocks, inside) = random.random((2, *SHAPE), np.float32), some_blocks(random)
    state[..., 3] *= inside
    priors, given = losses.LayerPriors(0.3, 0.2, 0.1), double(state)
    through = (twin.premultiplied(given) * torch.tensor(pull)).sum()
    (through + twin.prior(given, torch.tensor(inside), priors)).backward()
    losses.add_prior_gradient(state, blocks, inside, priors, pull)
    np.testing.assert_allclose(pull[inside > 0], given.grad[inside > 0], atol=1e-4)


def test_a_step_of_the_layer_is_adams():
    random = np.random.default_rng(0)
    state, (blocks, inside) = random.uniform(0.3, 0.7, SHAPE).astype("f"), some_blocks(random)
    given, layer = double(state), np.zeros_like(state)
    adam = torch.optim.Adam([given], 0.05, (losses.MOMENTUM, losses.MEMORY))
    moments = np.zeros((len(blocks), 4, 2, 16), np.float32)
    for step in 1, 2, 3:
        gradient = np.float32(100 * np.sign(random.normal(size=SHAPE)) * step * inside[..., None])
        given.grad = torch.tensor(gradient).double()
        adam.step()
        rate = 0.05 * (1 - losses.MEMORY**step) ** 0.5 / (1 - losses.MOMENTUM**step)
        losses.step_layer(state, blocks, gradient, moments, (rate, rate), 1.0, layer)
        assert not gradient.any()
    np.testing.assert_allclose(state, given.detach(), atol=1e-4)
    np.testing.assert_allclose(
        layer, twin.premultiplied(given).detach().numpy() * inside[..., None], atol=1e-4
    )


@given(seeds)
def test_the_stiffness(seed):
    random = np.random.default_rng(seed)
    controls, weights = random.random((5, 6, 16), np.float32), random.random(16, np.float32)
    links, gradient = random.random((5, 6, 2), np.float32), np.zeros_like(controls)
    links[:, -1, 0] = links[-1, :, 1] = 0
    losses.add_stiffness(controls, links, weights, 0.3, gradient)
    given = double(controls)
    for axis, link in (1, links[:, :-1, 0]), (0, links[:-1, :, 1]):
        size = ((given.diff(dim=axis) ** 2 * torch.tensor(weights)).sum(-1) + 0.09).sqrt()
        (torch.tensor(link) * size).sum().backward()
    np.testing.assert_allclose(gradient, given.grad, atol=1e-5)
