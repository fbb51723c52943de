from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation


@pytest.fixture(scope="session")
def toy_scene():
    """Built by hand: a red ball that speeds up before a patterned wall, in a world that is askew.

    Its frames are 4 to 11, at 20 a second. cam00 is held out.
    """
    import torch

    from blur3d.deblur import Scene, Viewpoint
    from blur3d.deblur.kernels.grid import Grid
    from blur3d.deblur.model.animation import Animation
    from blur3d.deblur.model.atlas import Atlas
    from blur3d.deblur.model.backdrop import Backdrop
    from blur3d.deblur.model.blur import Exposure
    from blur3d.deblur.model.body import Body
    from blur3d.deblur.model.light import Lamp
    from blur3d.deblur.model.movers import Movers
    from blur3d.deblur.model.splats import round_splats
    from blur3d.deblur.model.world import World
    from blur3d.deblur.scene.moving_object import Clock
    from blur3d.geometry.camera import Camera

    world = World(np.array([30.0, -5, 9]), Rotation.from_rotvec([1, -2, 0.5]).as_matrix(), 10.0)
    cameras = {}
    for index, x in enumerate((0, -1, 1)):
        pose = np.eye(4)
        pose[:3, :3] = world.rotation @ Rotation.from_euler("y", -np.arctan(x / 4)).as_matrix()
        pose[:3, 3] = world.points(np.array([x, 0, 0]))
        cameras[f"cam{index:02}"] = Viewpoint(Camera.centred(64, 48, 70), pose, 64, 48)

    wall = np.mgrid[-6:6:0.05, -4:4:0.05, 6:7].reshape(3, -1).T
    atlas = Atlas.around(wall, [world.normalised(view) for view in cameras.values()], 0.02)
    grid = Grid.of_cells(atlas.shape, atlas.cells(wall), 3)
    grid.values[:, 1:] = 0.5 + 0.2 * (grid.points / 2).sin()[:, [0, 0, 1]]
    backdrop = Backdrop(grid.seen_cells(grid.filled), atlas, torch.full((3,), 0.2), 6.0)

    path = torch.tensor([[-1 + 0.15 * t + 0.02 * t**2, 0.02 * t, 4] for t in range(8)])
    heights, angles = torch.linspace(-1, 1, 2000), 2.399963 * torch.arange(2000)
    rings = (1 - heights**2).sqrt()
    skin = 0.36 * torch.stack([rings * angles.cos(), rings * angles.sin(), heights], dim=1)
    splats = round_splats(skin, 0.02, torch.tensor([0.9, 0.2, 0.2]), 1.0)
    ball = Body.rigid(splats, torch.zeros(3), Animation.through(0, path[:, None]), 0.057)
    lamp = Lamp(path[0], torch.tensor([0, -0.36, -0.933]), 0, 0.01, torch.full((3,), 0.5))
    movers = replace(Movers.none(Exposure(), 2), bodies=(ball,), lamps=(lamp,))
    return Scene(
        cameras, ("cam00",), Clock(range(4, 12), 20), world, backdrop, movers, np.ones((2, 3))
    )
