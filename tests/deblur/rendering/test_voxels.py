"""The static field's kernels against their PyTorch twin in float64, on values and gradients."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from blur3d.deblur.model.atlas import Atlas
from blur3d.deblur.model.backdrop import Backdrop
from blur3d.deblur.rendering.voxels import descent as descending
from blur3d.deblur.rendering.voxels import twin
from blur3d.deblur.rendering.voxels.descent import GridDescent, VoxelLoss
from blur3d.deblur.rendering.voxels.grid import Grid
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.camera import Camera

VOID = np.array([0.1, 0.3, 0.6], np.float32)
LOSS = VoxelLoss(VOID, 0.3, 2.0, 20.0, 1e-3, 1e-2)


def view_of(turn=(0, 0, 0), position=(0, 0, 0)):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), position
    return Viewpoint(Camera.centred(24, 20, 15), pose, 24, 20)


def clumps(rng, all_round):
    """Fog in some balls, so that rays leap over empty bricks, and perhaps through seven charts."""
    centres = rng.normal(0, 2, (60, 1, 3)) if all_round else rng.normal((0, 0, 4), 1, (12, 1, 3))
    points = (centres + rng.uniform(-0.5, 0.5, (len(centres), 600, 3))).reshape(-1, 3)
    atlas = Atlas.around(points, [view_of()], 0.03)
    assert len(atlas.charts) == (7 if all_round else 1)
    grid = Grid.of_cells(atlas.shape, atlas.cells(points), 0)
    grid.values[:] = torch.tensor(rng.uniform((-4, 0.1, 0.1, 0.1), (1, 1, 1, 1), grid.values.shape))
    return Backdrop(grid.seen_cells(grid.filled), atlas, torch.from_numpy(VOID), 1)


def random_rays(rng, count=500):
    rays = rng.random((count, 3, 4), np.float32)
    rays[:, :2, :3] -= np.array([[0.5, 0.5, 0.5], [0.5, 0.5, -0.3]], np.float32)
    return rays


def twin_sums(field, values, origins, directions, jitter):
    ends = twin.pieces(torch.tensor(field.atlas.table).double(), origins, directions)
    return twin.march(field.grid.tables, values, ends, jitter)


def mostly_close(actual, expected, tolerance=2e-3):
    """A sample on a cell's wall may fall on either side in float32."""
    assert expected.abs().max() > 0
    wrong = (actual - expected).abs() > tolerance * (expected.abs() + expected.abs().mean())
    assert wrong.sum() < 0.01 * expected.count_nonzero()


@pytest.mark.parametrize("all_round", [False, True])
def test_a_picture_matches_the_twin(all_round):
    field, view = clumps(np.random.default_rng(0), all_round), view_of((0, 0.1, 1), (0.2, 0.1, 0))
    light, disparity = field.render(view)
    directions = torch.tensor(view.directions(view.pixels())).flatten(0, 1)
    origins, jitter = torch.tensor(view.position).expand(480, 3), torch.full((480,), 0.5).double()
    sums = twin_sums(field, field.grid.values.double(), origins, directions, jitter)[0].float()
    solid = sums[:, 0] > 0.52
    assert 0.1 < solid.float().mean() < 0.95
    assert_close(
        light.view(-1, 3), sums[:, 1:4] + (1 - sums[:, :1]) * field.void, atol=0.02, rtol=0
    )
    assert_close(disparity.flatten()[solid], (sums[:, 4] / sums[:, 0])[solid], atol=0, rtol=0.02)
    assert not disparity.flatten()[sums[:, 0] < 0.48].any()


@pytest.mark.parametrize("all_round", [False, True])
@pytest.mark.parametrize("lanes", [1, 3])
def test_the_gradient_matches_the_twin(all_round, lanes, monkeypatch):
    monkeypatch.setattr(descending, "cores", lambda: lanes)
    field, rays = clumps(rng := np.random.default_rng(lanes), all_round), random_rays(rng)
    descent = GridDescent(field.grid, field.atlas.table, LOSS)
    error = descent.learn(rays)

    values, given = field.grid.values.double().requires_grad_(), torch.tensor(rays).double()
    sums, touched, seen = twin_sums(field, values, given[:, 0, :3], given[:, 1, :3], given[:, 0, 3])
    loss, expected = twin.loss(sums, given, given.new_tensor([[0, *VOID], [*LOSS[1:4], 0]]))
    assert error == pytest.approx(expected.item(), rel=1e-3)
    mostly_close(
        torch.from_numpy(descent.gradient.sum(axis=0)), torch.autograd.grad(loss, values)[0]
    )
    for marks, rows in ((descent.touched, touched), (descent.seen, seen)):
        assert len(set(marks.nonzero()[:, 0].tolist()) ^ set(rows.tolist())) <= 8


def test_descent_follows_the_twins():
    field, rng = clumps(np.random.default_rng(3), False), np.random.default_rng(4)
    descent, start = GridDescent(field.grid, field.atlas.table, LOSS), field.grid.values.clone()
    values, squares = start.clone(), torch.zeros_like(start)
    for _ in range(3):
        descent.learn(random_rays(rng))
        rows, lanes = descent.touched.nonzero()[:, 0], torch.tensor(descent.gradient)
        settings = torch.tensor(descent.smoothing), torch.tensor(0.5 * descending.RATES)
        twin.descend(rows, values, field.grid.neighbours, lanes, squares, *settings)
        descent.step(0.5)
    mostly_close(field.grid.values - start, values - start)


def test_even_fog_follows_beer_and_lambert():
    grid = Grid.of_cells((2, 2, 40), np.argwhere(np.ones((2, 2, 40))), math.log(0.03))
    atlas = Atlas(np.eye(4)[None], np.array([[(0.0, 0, 0), (2, 2, 40)]]))
    view = view_of(position=(1, 1, -5)).resized(1, 1)
    light, _ = Backdrop(grid, atlas, torch.zeros(3), 1).render(view)
    assert_close(light[0, 0], torch.full((3,), 0.25 * (1 - math.exp(-1.2))), atol=0, rtol=0.03)


def test_subdividing_a_grid_keeps_its_picture():
    field = clumps(np.random.default_rng(0), False)
    field.grid.values[:, 0] = field.grid.values[:, 0] / 4 - 2
    grid = field.grid.resampled(field.grid.filled, 2)
    assert len(grid.cells) == 8 * len(field.grid.cells)
    fine = replace(field, grid=grid, atlas=field.atlas.subdivided(2))
    assert (fine.render(view_of())[0] - field.render(view_of())[0]).abs().mean() < 4e-3


@given(st.integers(0, 99), st.tuples(*[st.integers(1, 9)] * 3), st.floats(0, 1))
def test_a_packed_grid_unpacks_exactly(seed, shape, share):
    rng = np.random.default_rng(seed)
    grid = Grid.of_cells(shape, np.argwhere(rng.random(shape) < share), 0)
    grid.values[:] = torch.tensor(rng.random(grid.values.shape))
    grid = grid.seen_cells(grid.filled)
    again = Grid.unpacked(shape, **grid.packed)
    for name in "points", "filled", "values":
        assert torch.equal(getattr(again, name), getattr(grid, name))


@pytest.mark.parametrize("part", ["bricks", "cells", "values"])
def test_a_grid_whose_parts_do_not_fit_is_refused(part):
    grid = clumps(np.random.default_rng(0), False).grid
    parts = dict(grid.packed)
    parts[part] = parts[part][1:] if part == "values" else ~parts[part]
    with pytest.raises(ValueError, match="do not match"):
        Grid.unpacked(grid.shape, **parts)
