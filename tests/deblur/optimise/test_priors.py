from dataclasses import replace

import numpy as np
import pytest
import torch

from blur3d.deblur.initialise.nodes import with_nodes
from blur3d.deblur.model.animation import Animation
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import round_splats
from blur3d.deblur.optimise.training.priors import Priors


@pytest.mark.parametrize("bends", [False, True])
def test_enlarging_the_footage_weighs_the_priors_as_it_does_the_pictures(bends):
    points = torch.tensor(np.indices((20, 4, 4)).reshape(3, -1).T).float()
    splats, centre = round_splats(points, 0.5, torch.ones(len(points), 3), 1), points.mean(dim=0)
    body = Body.rigid(splats, centre, Animation.through(0, centre.expand(5, 1, 3)), 0.01)
    body = with_nodes(body, 1) if bends else body
    assert body.bends == bends
    controls = body.animation.controls
    controls += 0.1 * torch.randn(controls.shape, generator=torch.Generator().manual_seed(0))
    small, large = (
        float(
            Priors(replace(body, pixel=pixel), torch.device("cpu")).cost(
                body.animation, torch.arange(2, 5), steady=True
            )
        )
        for pixel in (0.01, 0.0025)
    )
    assert large == pytest.approx(16 * small, rel=0.01)
