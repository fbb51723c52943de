import numpy as np
import pytest
import torch

from blur3d.deblur.fitting.knocks import with_corners
from blur3d.deblur.model.motion import Motion

FRAMES = torch.arange(16.0)


@pytest.mark.parametrize("corner", [7.25, 7.75, 8.0])
def test_a_rounded_bounce_gets_its_corner_back(corner):
    since = (FRAMES - corner).abs()
    path = torch.stack([10 * FRAMES, 0 * FRAMES, 40 * since - 3 * since**2], dim=1)
    rounded = Motion.through(0, path)
    redrawn, times = with_corners(rounded, cell=1)
    assert times == [pytest.approx(corner, abs=0.05)]
    before, after = ((m.position(FRAMES) - path).norm(dim=1)[7:9].max() for m in (rounded, redrawn))
    assert after < before / 3


def test_a_fast_swing_is_left_alone():
    motion = Motion.through(0, 100 * (FRAMES[:, None] / 3 + torch.arange(3) * np.pi / 2).sin())
    assert with_corners(motion, cell=1) == (motion, [])
