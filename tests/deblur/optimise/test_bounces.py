import numpy as np
import pytest
import torch

from blur3d.deblur.model.animation import Animation
from blur3d.deblur.model.body import Body
from blur3d.deblur.optimise.bounces import with_corners

FRAMES = torch.arange(16.0)


def along(path):
    return Body.rigid(torch.ones(1, 4, 4), torch.zeros(3), Animation.through(0, path[:, None]), 1.0)


@pytest.mark.parametrize("corner", [7.25, 7.75, 8.0])
def test_a_rounded_bounce_gets_its_corner_back(corner):
    since = (FRAMES - corner).abs()
    path = torch.stack([10 * FRAMES, 0 * FRAMES, 40 * since - 3 * since**2], dim=1)
    rounded = along(path)
    redrawn, times = with_corners(rounded, 0.8)
    assert times == [pytest.approx(corner, abs=0.05)]
    before, after = ((m.position(FRAMES) - path).norm(dim=1)[7:9].max() for m in (rounded, redrawn))
    assert after < before / 3


def test_a_fast_swing_is_left_alone():
    motion = along(100 * (FRAMES[:, None] / 3 + torch.arange(3) * np.pi / 2).sin())
    assert with_corners(motion, 0.8) == (motion, [])


def test_a_turn_between_two_exposures_keeps_their_places_on_a_jerky_path():
    since = (FRAMES - 7.5).abs()
    path = torch.stack([30 * since + 2 * since**2 - 0.4 * since**3, 0 * since, 0 * since], dim=1)
    followed = along(path)
    for _ in range(30):
        followed.animation.controls[1:-1, 0, :3] += path - followed.position(FRAMES)
    redrawn, times = with_corners(followed, 0.8)
    assert times == [pytest.approx(7.5, abs=0.05)]
    assert (redrawn.position(FRAMES) - path).norm(dim=1).max() < 1
    assert redrawn.velocity(FRAMES[7:9])[:, 0].tolist() == pytest.approx([-31.7, 31.7], abs=3)
