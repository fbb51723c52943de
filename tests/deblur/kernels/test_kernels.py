"""Each Numba kernel against its PyTorch twin in float64, on values and on gradients."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from blur3d.deblur.kernels import backend, constants, twin
from blur3d.deblur.kernels.cast import cast
from blur3d.deblur.kernels.descent import GridDescent
from blur3d.deblur.kernels.grid import Grid
from blur3d.deblur.kernels.march import Layer, Rays, march, stacked

SHAPE = (22, 17, 26)


def random(rng, *shape):
    return torch.from_numpy(rng.random(shape, np.float32))


def clumps(rng):
    """Cells in a few balls, so that rays leap over empty bricks between them."""
    cells = np.indices(SHAPE).reshape(3, -1).T
    centres = rng.random((5, 3)) * SHAPE
    grid = Grid.of_cells(
        SHAPE, cells[np.linalg.norm(cells[:, None] - centres, axis=2).min(1) < 4], 0
    )
    grid.values[:] = random(rng, len(grid.values), 4) * torch.tensor([7, 1, 1, 1])
    grid.values[:, 0] -= 5
    return grid


def random_rays(rng, knots, stride, count=400):
    places = (1.2 * random(rng, count, knots, 3) - 0.1) * torch.tensor(SHAPE)
    depths = (1 + random(rng, count, knots)).cumsum(dim=1)
    return Rays(places, torch.stack([torch.ones_like(depths), depths], dim=-1), stride)


def mostly_close(actual, expected, tolerance=2e-3):
    """A sample on a cell's wall may fall on either side in float32."""
    assert expected.abs().max() > 0
    wrong = (actual - expected).abs() > tolerance * (expected.abs() + expected.abs().mean())
    assert wrong.float().mean() < 0.002


@pytest.mark.parametrize(("knots", "stride"), [(2, 1), (5, 1), (6, 2)])
@pytest.mark.parametrize("lanes", [1, 3])
def test_march_matches_its_twin(knots, stride, lanes, monkeypatch):
    monkeypatch.setattr(backend, "lanes", lambda: lanes)
    rng = np.random.default_rng(knots)
    grid, rays = clumps(rng), random_rays(rng, knots, stride)
    upstream, sink = random(rng, 400, 6) - 0.5, GridDescent(grid, 0, 0).sink
    sums = march(grid, rays._replace(knots=rays.knots.requires_grad_()), sink).sums
    sums.backward(upstream)

    values, places = (t.detach().double().requires_grad_() for t in (grid.values, rays.knots))
    jitter = torch.full((400,), 0.5).double()
    expected, touched, seen = twin.march(
        grid.tables, values, places, rays.ratios.double(), jitter, stride
    )
    expected.backward(upstream.double())
    assert 0.2 < (expected[:, 0] > 0.1).float().mean() < 1
    mostly_close(sums, expected)
    mostly_close(sink.gradient.sum(dim=0), values.grad)
    mostly_close(rays.knots.grad, places.grad)
    for marks, rows in ((sink.touched, touched), (sink.seen, seen)):
        assert len(set(marks.nonzero()[:, 0].tolist()) ^ set(rows.tolist())) <= 4


def test_even_fog_follows_beer_and_lambert():
    grid = Grid.of_cells((40, 2, 2), np.indices((40, 2, 2)).reshape(3, -1).T, math.log(0.03))
    layer = march(grid, Rays(torch.tensor([[[0.0, 1, 1], [40, 1, 1]]]), torch.ones(1, 2, 2), 1))
    opacity = 1 - math.exp(-0.03 * 40)
    assert_close(layer.sums[0, :4], torch.tensor([1, 0.25, 0.25, 0.25]) * opacity)


def test_subdividing_a_grid_keeps_its_picture():
    rng = np.random.default_rng(0)
    grid, rays = clumps(rng), random_rays(rng, 2, 1)
    grid.values[:, 0] = grid.values[:, 0] / 4 - 3
    fine = grid.resampled(grid.filled, 2)
    assert len(fine.cells) == 8 * len(grid.cells)
    difference = march(fine, rays._replace(knots=2 * rays.knots)).sums - march(grid, rays).sums
    assert difference.abs().mean() < 2e-3


@pytest.mark.parametrize("terms", [0, len(constants.POWERS)])
@pytest.mark.parametrize("direction_taps", [1, 3])
def test_cast_matches_its_twin(terms, direction_taps):
    rng = np.random.default_rng(terms)
    poses = torch.eye(3, 4) + 0.2 * random(rng, 5, 3, 3, 4)
    poses[..., 2, 3] -= 6
    directions = random(rng, 5, direction_taps, 40, 3) * torch.tensor([1.2, 1.2, 0]) + torch.tensor(
        [-0.4, -0.4, 1]
    )
    inputs = [t.requires_grad_() for t in (poses, directions, 0.3 * random(rng, 5, 3, terms, 4))]
    fixed = 4 + 8 * random(rng, 5, 40), torch.tensor([[0.0, 0, 0], [4, 5, 3]])
    precise = [t.detach().double().requires_grad_() for t in inputs]
    rays, (knots, ratios) = cast(*inputs, *fixed), twin.cast(*precise, *(t.double() for t in fixed))
    upstream = random(rng, *knots.shape) - 0.5
    rays.knots.backward(upstream)
    knots.backward(upstream.double())
    assert 0.1 < (ratios[..., 0, 1] > 1).float().mean() < 0.9
    mostly_close(rays.knots, knots)
    mostly_close(rays.ratios, ratios)
    for mine, theirs in list(zip(inputs, precise, strict=True))[: 3 if terms else 2]:
        mostly_close(mine.grad, theirs.grad)


def test_descent_on_the_twins_follows_descent_on_the_kernels(monkeypatch):
    def descended():
        rng = np.random.default_rng(3)
        grid = clumps(rng)
        start, descent = grid.values.clone(), GridDescent(grid, 1e-3, 1e-2)
        for _ in range(3):
            march(grid, random_rays(rng, 2, 1), descent.sink, rng).light.square().sum().backward()
            descent.step(0.5)
        return grid.values - start

    compiled = descended()
    monkeypatch.setattr(backend, "compiled", lambda tensor: False)
    mostly_close(compiled, descended(), 1e-2)


@pytest.mark.parametrize("order", [1, -1])
def test_the_nearer_layer_covers_the_farther(order):
    near, far = (
        Layer(torch.tensor([[0.5, *light, 0.5 * u, 0]]))
        for light, u in [((0.5, 0, 0), 2), ((0, 0.5, 0), 1)]
    )
    assert_close(
        stacked([near, far][::order]).over(torch.tensor([0.0, 0, 1])),
        torch.tensor([[0.5, 0.25, 0.25]]),
    )


def test_a_grid_with_missing_corners_is_refused():
    grid = clumps(np.random.default_rng(0))
    grid.check()
    with pytest.raises(ValueError, match="do not match"):
        Grid(grid.shape, grid.points, torch.ones_like(grid.filled), grid.values).check()
