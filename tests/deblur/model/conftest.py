import numpy as np
import pytest
import torch

from blur3d.deblur.model.animation import Animation
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import round_splats
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.camera import Camera


@pytest.fixture
def view():
    return Viewpoint(Camera.centred(48, 32, 60), np.eye(4), 48, 32)


@pytest.fixture
def ball():
    """Makes a patterned ball of radius 0.4 that passes `centre` at time 2."""

    def make(centre=(0, 0, 4), velocity=(0.6, 0, 0)):
        path = torch.tensor(centre) + torch.arange(-2.0, 3)[:, None] * torch.tensor(velocity)
        cells = (torch.tensor(np.indices((21, 21, 21)).reshape(3, -1).T) - 10) * 0.04
        points = cells[cells.norm(dim=1) < 0.375]
        splats = round_splats(points, 0.025, 0.55 + 0.4 * (9 * points).sin(), 0.9)
        return Body.rigid(splats, torch.zeros(3), Animation.through(0, path[:, None]), 4 / 60)

    return make
