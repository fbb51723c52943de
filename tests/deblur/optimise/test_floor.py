from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from blur3d.deblur.model.animation import Animation
from blur3d.deblur.model.backdrop import Backdrop
from blur3d.deblur.model.blur import ExposureBlur
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.model.splats import round_splats
from blur3d.deblur.optimise.context import FitState
from blur3d.deblur.optimise.floor import with_floor
from blur3d.deblur.optimise.frames import to_srgb8
from blur3d.deblur.synthetic.stage import looking_at
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.camera import Camera

EMPTY = Backdrop(torch.zeros(0, 4, 4), torch.full((3,), 0.2), 2)
ASKEW = Rotation.from_euler("xy", (11, -7), degrees=True).apply((0, 0, 1))


def view_from(angle):
    pose = looking_at(np.array([3 * np.cos(angle), 3 * np.sin(angle), 2]), (0, 0, 0))
    return Viewpoint(Camera.centred(128, 96, 130), pose, 128, 96)


def floor_in(view, seed):
    """The tones and the depths of a mottled plane at z = 0."""
    rays = view.directions(view.pixels())
    depths = -view.position[2] / rays[..., 2]
    places = (8 * (view.position + depths[..., None] * rays)[..., :2] + 40).astype(np.float32)
    pattern = np.random.default_rng(seed).uniform(0.3, 0.8, (80, 80, 3)).astype(np.float32)
    return cv2.remap(pattern, places, None, cv2.INTER_LINEAR), depths


def standing(seeds):
    points = torch.linspace(0, 1.7, 200)[:, None] * torch.tensor([0, 0, 1.0])
    splats, nodes = round_splats(points, 0.02, torch.ones(3), 1), points[[0, -1]]
    links, animation = torch.zeros(200, 1).int(), Animation.through(0, nodes.expand(3, 2, 3))
    body = Body(splats, links, torch.ones(200, 1), nodes, animation, points[100], 0.028)
    views = [view_from(angle) for angle in (0, 1.7, 3.1, 4.6)]
    plates = [to_srgb8(floor_in(*own)[0]) for own in zip(views, seeds, strict=True)]
    return FitState(
        replace(Movers.none(ExposureBlur(), 4), bodies=(body,)), views, torch.ones(4, 3), plates
    )


def test_a_new_view_shows_the_floor_at_its_depth_though_up_is_wrong():
    view, middle = view_from(0.8), np.s_[38:58, 44:84]
    light, disparity = with_floor(EMPTY, standing([0] * 4), ASKEW).render(view)
    tones, depths = floor_in(view, 0)
    assert 1 / disparity[middle].numpy() == pytest.approx(depths[middle], rel=0.015)
    assert np.abs(light[middle].sqrt().numpy() - tones[middle]).mean() < 0.03


def test_plates_that_agree_on_no_plane_give_no_floor():
    assert with_floor(EMPTY, standing(range(4)), ASKEW) is EMPTY
