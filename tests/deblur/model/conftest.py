import numpy as np
import pytest
import torch

from blur3d.deblur.model.body import Body
from blur3d.deblur.model.motion import Motion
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
        cells = np.indices((20, 20, 20)).reshape(3, -1).T - 10
        body = Body.of_cells(cells, 0.05, Motion.through(0, path), 0)
        points = body.origin + body.grid.points * body.cell
        body.grid.values[:, 0] = ((0.4 - points.norm(dim=1)) * 60).clamp(-12, 4)
        body.grid.values[:, 1:] = 0.55 + 0.4 * (9 * points).sin()
        return body

    return make
