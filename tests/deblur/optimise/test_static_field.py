"""The static field on the ray-traced stage, whose depth is known."""

from functools import cache

import numpy as np
import pytest
import torch

from blur3d.colour import to_srgb
from blur3d.deblur.model.detail import Plate, sharpened
from blur3d.deblur.model.world import World
from blur3d.deblur.optimise import static_field
from blur3d.deblur.scoring import psnr
from blur3d.deblur.synthetic.film import Film
from blur3d.deblur.synthetic.stage import Stage, poses, room
from blur3d.deblur.viewpoint import Viewpoint

pytestmark = pytest.mark.slow
STAGE = Stage(cameras=7, width=128, height=96, objects=0, pole=True)


@cache
def rig():
    """The views in the normalised world and their plates. The first is to be held out."""
    views = [Viewpoint(STAGE.camera, pose, STAGE.width, STAGE.height) for pose in poses(STAGE)]
    plates = [Film.of(STAGE, pose, room(STAGE)).expose([[]])[0] for pose in poses(STAGE)]
    world = World.of_rig(views[1:])
    return [world.normalised(view) for view in views], plates, world


def fit(views, plates):
    valid = [None] * len(views)
    return static_field.fit_background(
        views, plates, valid, 0.5, 0, torch.device("cpu"), lambda _: None
    )


@cache
def clean():
    return fit(*(part[1:] for part in rig()[:2]))


def picture(images):
    return to_srgb(images[0].numpy().clip(0, 1))


def test_what_one_camera_alone_shows_leaves_no_ghost_and_a_pole_hides():
    views, plates, world = rig()
    haunted = [plate.copy() for plate in plates[1:]]
    haunted[2][30:, 15:40] = 40, 50, 110
    found = fit(views[1:], haunted)
    scores = [psnr(picture(each.backdrop.render(views[0])), plates[0]) for each in (clean(), found)]
    assert scores[1] > scores[0] - 0.7 > 27
    for view, occluder in zip(views[1:], found.occluders, strict=True):
        pole = (np.array([0.25, -1.1, 1.1]) - world.origin) @ world.rotation / world.scale
        where, depth, _ = view.look_up(pole[None])
        assert 1 / occluder[where] == pytest.approx(depth, rel=0.06)


def test_two_cameras_give_a_field_and_no_depth_far_too_near():
    views, plates, _ = rig()
    found = fit(views[3:5], plates[3:5])
    truth, shown = plates[0][:, 20:-20], picture(found.backdrop.render(views[0]))[:, 20:-20]
    assert psnr(shown, truth) > psnr(0 * shown + shown.mean(axis=(0, 1)), truth) + 3
    reference = clean().occluders[2].astype(float)
    assert (found.occluders[0] > 0).mean() > 0.4
    assert (found.occluders[0] > 1.2 * reference)[reference > 0].mean() < 0.02


def test_cameras_that_share_nothing_get_a_plain_backdrop_and_hide_nothing():
    views, plates, _ = rig()
    found = fit(views[1:5], [plates[1], plates[2][::-1], plates[3][:, ::-1], plates[4][::-1, ::-1]])
    light, disparity = found.backdrop.render(views[0])
    assert (light == light[0, 0]).all()
    assert not disparity.any()
    assert not np.any(found.occluders)
    assert (found.gains == 1).all()


def test_the_plates_lend_the_detail_that_a_small_field_lacks(monkeypatch):
    monkeypatch.setattr(static_field, "_CONFIG", static_field.StaticConfig(most_splats=2500))
    views, plates, _ = rig()
    found = fit(views[1:], plates[1:])
    lenders = list(map(Plate, views[1:], plates[1:], found.occluders, found.gains))
    coarse = found.backdrop.render(views[0])
    fine = sharpened(views[0], coarse, found.backdrop.cell_angle, lenders)
    assert psnr(picture(fine), plates[0]) > psnr(picture(coarse), plates[0]) + 1
