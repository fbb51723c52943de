import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from blur3d.deblur.model.atlas import Atlas
from blur3d.deblur.model.world import World
from blur3d.deblur.rendering.voxels.twin import pieces
from blur3d.deblur.synthetic.stage import Stage, poses
from blur3d.deblur.viewpoint import Viewpoint


def rig(ring):
    stage = Stage(ring=ring)
    return [Viewpoint(stage.camera, pose, stage.width, stage.height) for pose in poses(stage)]


@pytest.mark.parametrize("ring", [False, True])
@pytest.mark.parametrize("scale", [0.01, 100])
def test_the_normalised_rig_does_not_depend_on_the_world(ring, scale):
    views, moved, turn = rig(ring), rig(ring), Rotation.from_rotvec([2, -1, 0.5]).as_matrix()
    for view in moved:
        view.world_from_camera[:3] = np.c_[turn @ view.rotation, scale * (turn @ view.position + 7)]
    here, there = World.of_rig(views), World.of_rig(moved)
    for a, b in zip(views, moved, strict=True):
        assert np.array_equal(
            here.normalised(a).world_from_camera, there.normalised(b).world_from_camera
        )
        np.testing.assert_allclose(
            there.points(there.normalised(b).position), b.position, atol=1e-4 * scale
        )


@pytest.mark.parametrize(("ring", "several"), [(False, False), (True, True)])
def test_rays_pass_through_their_points_cells_at_the_right_depth(ring, several):
    rng, world = np.random.default_rng(0), World.of_rig(rig(ring))
    views = [world.normalised(view) for view in rig(ring)]
    directions = np.concatenate(
        [view.directions(rng.random((30, 2)) * (200, 150)) for view in views]
    )
    origins = np.array([view.position for view in views]).repeat(30, axis=0)
    depths = 1 / rng.uniform(0.02, 0.7, len(origins))
    points = origins + directions * depths[:, None]
    atlas = Atlas.around(points, views, 0.02)
    assert (len(atlas.charts) > 1) == several
    inputs = (torch.tensor(part).double() for part in (atlas.table, origins, directions))
    knots, ratios = np.split(pieces(*inputs).flatten(1, 2).numpy(), [3], axis=-1)
    for point, depth, ends, ratio in zip(points, depths, knots, ratios, strict=True):
        cell = atlas.cells(point[None])[0]
        disparities = (ratio[:, 0] / ratio[:, 1]).reshape(-1, 2)
        used = disparities[np.diff(disparities)[:, 0] < 0].ravel()
        assert (np.diff(used) < 1e-5).all()
        (piece,) = np.flatnonzero((disparities[:, 0] > 1 / depth) & (disparities[:, 1] < 1 / depth))
        before, after = ratio[2 * piece : 2 * piece + 2] @ (1, -1 / depth)
        found = ends[2 * piece] + before / (before - after) * (
            ends[2 * piece + 1] - ends[2 * piece]
        )
        assert np.abs(found - cell - 0.5).max() < 0.51
