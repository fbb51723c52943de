"""The blur models against many averaged sharp renders, and shadows against geometry."""

from dataclasses import replace

import pytest
import torch

from blur3d.deblur.kernels.constants import POWERS
from blur3d.deblur.model.blur import Blur, Exposure, Kernel
from blur3d.deblur.model.light import Lamp, Shadows
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.model.picture import compose


def picture(view, bodies, time, blur=None, wall=8.0):
    stripes = (torch.arange(view.width) % 4 / 4)[:, None].expand(view.height, -1, 3)
    static = stripes, torch.full(stripes.shape[:2], 1 / wall)
    return compose(view, static, Movers(blur or Blur(), torch.zeros(1), bodies), time, True)


def averaged(view, bodies, shutter):
    times = 2 + shutter * ((torch.arange(60) + 0.5) / 60 - 0.5)
    return torch.stack([picture(view, bodies, float(time))[0] for time in times]).mean(dim=0)


def opened(model, shutter=0.9):
    blur = model()
    blur.shutter.data.fill_(shutter)
    return blur


@pytest.mark.parametrize("model", [Exposure, Kernel])
def test_the_blur_of_a_sliding_ball_is_the_mean_of_sharp_renders(view, ball, model):
    bodies = (ball(velocity=(0.6, 0.2, 0.3)),)
    expected = averaged(view, bodies, 0.9)
    error, unblurred = (
        (picture(view, bodies, 2, b)[0] - expected).abs().mean() for b in (opened(model), None)
    )
    assert error < unblurred / 15


def test_only_the_exposure_model_blurs_a_spin(view, ball):
    body = ball(velocity=(0, 0, 0))
    half_angles = 0.4 * torch.arange(-3.0, 4)
    body.motion.turn[:, 2], body.motion.turn[:, 3] = half_angles.sin(), half_angles.cos()
    expected = averaged(view, (body,), 0.9)
    exposure, kernel = (
        (picture(view, (body,), 2, opened(m))[0] - expected).abs().mean()
        for m in (Exposure, Kernel)
    )
    assert exposure < kernel / 20


def test_objects_that_cross_hide_each_other_at_every_instant(view, ball):
    bodies = ball((0, 0, 5)), ball((0, 0.1, 4), (-0.6, 0, 0))
    error = picture(view, bodies, 2, opened(Exposure))[0] - averaged(view, bodies, 0.9)
    assert error.abs().max() < 0.03
    assert 1 / picture(view, bodies, 2)[1][17, 24] == pytest.approx(3.6, abs=0.06)


def test_a_static_thing_in_front_hides_the_object(view, ball):
    assert torch.equal(picture(view, (ball(),), 2, wall=3)[0], picture(view, (), 2)[0])


def test_a_bent_body_is_drawn_where_it_places_its_points(view, ball):
    body = ball()
    modes = torch.eye(len(POWERS))[:, [POWERS.index((0, 0, 0)), POWERS.index((0, 2, 0))]]
    bend = torch.tensor([[-0.05, 0, 0], [0.4, 0, 0]]).expand(7, 2, 3)
    body = replace(body, modes=modes, motion=replace(body.motion, bend=bend))
    points = body.surface()[body.surface().norm(dim=1) < 0.33]
    (rows, columns), _, _ = view.look_up(body.place(points, torch.tensor(2.0)).numpy())
    covered, straight = (picture(view, (each,), 2)[1] > 0.2 for each in (body, ball()))
    assert covered[rows, columns].all()
    assert (covered != straight).sum() > 10


@pytest.mark.parametrize(("nearness", "radius"), [(0, 0.4), (0.5, 0.61)])
def test_a_shadow_has_the_size_that_its_lamp_gives_it(ball, nearness, radius):
    centre, up = torch.tensor([0.0, 0, 4]), torch.tensor([0.0, -1, 0])
    shadows = Shadows([ball()], [Lamp(centre, up, nearness, 0, torch.ones(3))], torch.tensor([2.0]))
    line = torch.linspace(-1, 1, 201)[:, None] * torch.tensor([1, 0, 0])
    rows, times = torch.zeros(2, dtype=torch.long), torch.full((2, 1), 2.0)
    below, above = shadows.covers(
        torch.stack([centre + line - up, centre + line + up]), rows, times
    )[0]
    assert below.sum() / 200 == pytest.approx(radius, rel=0.1)
    assert not above.any()


def test_placing_points_inverts_a_strong_bend(ball):
    body = ball()
    modes = torch.eye(len(POWERS))[:, [POWERS.index((1, 0, 0))]]
    squeeze = torch.tensor([0.75, 0, 0]).expand(7, 1, 3)  # x takes its look from 2.5 x.
    body = replace(body, modes=modes, motion=replace(body.motion, bend=squeeze))
    points = body.surface()[::50]
    placed = body.place(points, torch.full((2,), 2.0)) - torch.tensor([0, 0, 4])
    assert (placed - points / torch.tensor([2.5, 1, 1])).abs().max() < 1e-3
