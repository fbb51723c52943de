import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from blur3d.deblur.model.world import World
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
