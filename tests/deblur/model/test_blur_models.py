"""The blur models against many averaged sharp renders, and shadows against geometry."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from blur3d.deblur.initialise.nodes import with_nodes
from blur3d.deblur.model.animation import ROTATION
from blur3d.deblur.model.blur import ExposureBlur, KernelBlur, NoBlur
from blur3d.deblur.model.cameras import CameraBatch, open_space
from blur3d.deblur.model.light import Light, Shadows
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.model.picture import compose
from blur3d.deblur.model.splats import CENTRE


def picture(view, bodies, time, blur=None, wall=8.0):
    stripes = (torch.arange(view.width) % 4 / 4)[:, None].expand(view.height, -1, 3)
    static = stripes, torch.full(stripes.shape[:2], 1 / wall)
    return compose(
        view, static, replace(Movers.none(blur or NoBlur(), 1), bodies=bodies), time, True
    )


def averaged(view, bodies, shutter):
    times = 2 + shutter * ((torch.arange(60) + 0.5) / 60 - 0.5)
    return torch.stack([picture(view, bodies, float(time))[0] for time in times]).mean(dim=0)


def opened(model, shutter=0.9):
    blur = model()
    blur.shutter.data.fill_(shutter)
    return blur


@pytest.mark.parametrize("model", [ExposureBlur, KernelBlur])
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
    body.animation.controls[:, 0, ROTATION][:, 2:] = torch.stack(
        [half_angles.sin(), half_angles.cos()], 1
    )
    expected = averaged(view, (body,), 0.9)
    exposure, kernel = (
        (picture(view, (body,), 2, opened(m))[0] - expected).abs().mean()
        for m in (ExposureBlur, KernelBlur)
    )
    assert exposure < kernel / 20


def test_objects_that_cross_hide_each_other_at_every_instant(view, ball):
    bodies = ball((0, 0, 5)), ball((0, 0.1, 4), (-0.6, 0, 0))
    error = picture(view, bodies, 2, opened(ExposureBlur))[0] - averaged(view, bodies, 0.9)
    assert error.abs().max() < 0.03
    assert 1 / picture(view, bodies, 2)[1][17, 24] == pytest.approx(3.6, abs=0.06)


def test_a_static_thing_in_front_hides_the_object(view, ball):
    assert torch.equal(picture(view, (ball(),), 2, wall=3)[0], picture(view, (), 2)[0])


def test_a_bent_body_is_drawn_where_it_places_its_points(view, ball):
    body = with_nodes(replace(ball(), pixel=0.01), 0.04)
    body.animation.controls[..., 0] += 4 * body.rest[:, 1] ** 2
    points = body.splats[CENTRE][body.splats[CENTRE].norm(dim=1) < 0.28]
    (rows, columns), _, _ = view.look_up(body.place(points, torch.tensor(2.0)).numpy())
    covered, straight = (picture(view, (each,), 2)[1] > 0.2 for each in (body, ball()))
    assert covered[rows, columns].all()
    assert (covered != straight).sum() > 10


@pytest.mark.parametrize(("nearness", "radius"), [(0, 0.4), (0.5, 0.61)])
def test_a_shadow_has_the_size_that_its_lamp_gives_it(ball, nearness, radius):
    centre, up = torch.tensor([0.0, 0, 4]), torch.tensor([0.0, -1, 0])
    shadows = Shadows(
        [ball()], [Light(centre, up, nearness, 0, torch.ones(3))], torch.tensor([2.0])
    )
    line = torch.linspace(-1, 1, 201)[:, None] * torch.tensor([1, 0, 0])
    rows, times = torch.zeros(2, dtype=torch.long), torch.full((2, 1), 2.0)
    below, above = shadows.covers(
        torch.stack([centre + line - up, centre + line + up]), rows, times
    )[0]
    assert below.sum() / 200 == pytest.approx(radius, rel=0.1)
    assert not above.any()


@pytest.mark.parametrize("bends", [False, True])
def test_a_rolling_shutter_shows_each_row_at_its_own_time(view, ball, bends):
    body, far, slope = ball(velocity=(0.9, 0.3, 0)), [open_space(32, 48)], 0.03
    body = with_nodes(replace(body, pixel=0.01), 0.04) if bends else body

    def drawn(time, readouts=None):
        batch = replace(CameraBatch.of(view, time), readouts=readouts)
        return batch.render([body], far).layers[0].numpy()

    expected = np.array([drawn(2 + slope * (row - 8))[row] for row in range(32)])
    rolled = drawn(2, torch.tensor([[0, slope, -8 * slope]]))
    assert np.abs(rolled - expected).mean() < np.abs(drawn(2.25) - expected).mean() / 5
