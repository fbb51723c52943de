"""The voxel grids of earlier formats against their plain twin in float64."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from blur3d.deblur.scene.voxels import twin
from blur3d.deblur.scene.voxels.atlas import Atlas
from blur3d.deblur.scene.voxels.backdrop import VoxelBackdrop
from blur3d.deblur.scene.voxels.grid import Grid
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.camera import Camera


def view_of(turn=(0, 0, 0), position=(0, 0, 0)):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), position
    return Viewpoint(Camera.centred(24, 20, 15), pose, 24, 20)


def as_stored(grid):
    return Grid.unpacked(grid.shape, **grid.packed)


def clumps(rng, charts=2):
    """Fog in some bricks, so that rays leap. A cube around the camera, and a frustum beyond it."""
    cube = np.r_[np.c_[10 * np.eye(3), [20, 20, 20]], [[0, 0, 0, 1]]]
    frustum = np.array([[20, 0, 20, 0], [0, 20, 20, 0], [0, 0, 42, 40], [0, 0, 1, 0]])
    boxes = np.array([[(0, 0, 0), (40, 40, 40)], [(0, 0, 42), (40, 40, 62)]], float)
    atlas = Atlas(np.array([cube, frustum])[-charts:], boxes[-charts:])
    filled = np.kron(rng.random((8, 8, 13)) < 0.15, np.ones((5, 5, 5)))[..., :62]
    filled[10:30, 10:30, :32] = 0
    grid = Grid.of_cells(atlas.shape, np.argwhere(filled), 0)
    grid.values[:] = torch.tensor(rng.uniform((-4, 0.1, 0.1, 0.1), (1, 1, 1, 1), grid.values.shape))
    void = torch.tensor([0.1, 0.3, 0.6])
    return VoxelBackdrop(void=void, distance=1, grid=as_stored(grid), atlas=atlas)


@pytest.mark.parametrize("charts", [1, 2])
def test_a_picture_matches_the_twin(charts):
    field, view = clumps(np.random.default_rng(0), charts), view_of((0, 0.1, 1), (0.2, 0.1, 0))
    light, disparity = field.render(view)
    directions = torch.tensor(view.directions(view.pixels())).flatten(0, 1)
    origins = torch.tensor(view.position).expand(480, 3)
    ends = twin.pieces(torch.tensor(field.atlas.table).double(), origins, directions)
    sums = twin.march(field.grid.tables, field.grid.values.double(), ends).float()
    solid = sums[:, 0] > 0.52
    assert 0.1 < solid.float().mean() < 0.95
    assert_close(
        light.view(-1, 3), sums[:, 1:4] + (1 - sums[:, :1]) * field.void, atol=0.02, rtol=0
    )
    assert_close(disparity.flatten()[solid], (sums[:, 4] / sums[:, 0])[solid], atol=0, rtol=0.02)
    assert not disparity.flatten()[sums[:, 0] < 0.48].any()


def test_even_fog_follows_beer_and_lambert():
    grid = Grid.of_cells((2, 2, 40), np.argwhere(np.ones((2, 2, 40))), math.log(0.03))
    atlas = Atlas(np.eye(4)[None], np.array([[(0.0, 0, 0), (2, 2, 40)]]))
    view = view_of(position=(1, 1, -5)).resized(1, 1)
    light, _ = VoxelBackdrop(void=torch.zeros(3), distance=1, grid=grid, atlas=atlas).render(view)
    assert_close(light[0, 0], torch.full((3,), 0.25 * (1 - math.exp(-1.2))), atol=0, rtol=0.03)


@given(st.integers(0, 99), st.tuples(*[st.integers(1, 9)] * 3), st.floats(0, 1))
def test_a_packed_grid_unpacks_exactly(seed, shape, share):
    rng = np.random.default_rng(seed)
    grid = Grid.of_cells(shape, np.argwhere(rng.random(shape) < share), 0)
    grid.values[:] = torch.tensor(rng.random(grid.values.shape))
    grid = as_stored(grid)
    again = Grid.unpacked(shape, **grid.packed)
    for name in "points", "filled", "values":
        assert torch.equal(getattr(again, name), getattr(grid, name))


@pytest.mark.parametrize("part", ["bricks", "cells", "values"])
def test_a_grid_whose_parts_do_not_fit_is_refused(part):
    grid = clumps(np.random.default_rng(0)).grid
    parts = dict(grid.packed)
    parts[part] = parts[part][1:] if part == "values" else ~parts[part]
    with pytest.raises(ValueError, match="do not match"):
        Grid.unpacked(grid.shape, **parts)
