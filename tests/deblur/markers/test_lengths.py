"""Clicked lengths, on shapes whose size is known."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from blur3d.deblur.markers.lengths import Click, end_at, length_between, spot_at
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import round_splats

HALF, TIME = 0.6, 0.35
ROTATION = Rotation.from_euler("yx", (35, 25), degrees=True).as_matrix()


@pytest.fixture(scope="module")
def block_scene(toy_scene):
    """The ball is a turned cube of flat splats, which stop short of its edges as fitted ones do."""
    side = np.linspace(0.03 - HALF, HALF - 0.03, 30)
    face = np.array([(x, y, z) for x, y in product(side, side) for z in (-HALF, HALF)])
    faces = []
    for axis in range(3):
        turn = torch.tensor(np.roll(ROTATION, axis, axis=1)).float()
        faces.append(round_splats(torch.tensor(face).float() @ turn.T, 1, torch.ones(3), 1.0))
        faces[-1][:, :3, :3] = turn * torch.tensor([0.025, 0.025, 1e-3])
    (ball,) = toy_scene.movers.bodies
    block = Body.rigid(torch.cat(faces), ball.centre, ball.animation, ball.pixel)
    return replace(toy_scene, movers=replace(toy_scene.movers, bodies=(block,)))


def between(*spots):
    return length_between(
        *map(np.array, zip(*((s.place, s.covariance) for s in spots), strict=True))
    )


@pytest.mark.parametrize("inwards_px", [-2.5, 0, 1])
def test_edges_are_true_though_the_clicks_miss_the_corners(block_scene, inwards_px):
    scene, signs, found = block_scene, np.array(list(product((-1, 1), repeat=3))), []
    centre = scene.objects[0].position(TIME)
    corners = centre + scene.world.vectors(HALF * signs @ ROTATION.T)
    for view in scene.cameras.values():
        pixels, _ = view.project(corners)
        inwards = view.project(centre[None])[0] - pixels
        pixels += inwards_px * inwards / np.linalg.norm(inwards, axis=1, keepdims=True)
        outline = np.argsort(np.linalg.norm(inwards, axis=1))[2:]
        ends = {index: end_at(scene, Click(view, pixels[index], TIME)) for index in outline}
        assert all(end.pick for end in ends.values())
        edges = (
            pair for pair in combinations(outline, 2) if np.ptp(signs[[*pair]], axis=0).sum() == 2
        )
        found += [between(ends[a], ends[b]) for a, b in edges]
    misses, errors = np.transpose(found) / (2 * HALF * scene.world.scale) - [[1], [0]]
    assert abs(np.median(misses)) < 0.02
    assert np.mean(abs(misses) < 2 * errors) > 0.9
    assert np.median(errors) < 0.1


def test_the_error_is_the_scatter_of_the_lengths(toy_scene):
    """Two ends on the wall, clicked with the error that is stated."""
    toy_scene = replace(toy_scene, movers=replace(toy_scene.movers, bodies=()))
    view, random = toy_scene.camera("cam00"), np.random.default_rng(0)
    pixels = np.array([[21.0, 24], [42, 24]]) + random.normal(0, 2, (60, 2, 2))
    found = [between(*(end_at(toy_scene, Click(view, p, TIME, 2)) for p in two)) for two in pixels]
    lengths, errors = np.transpose(found)
    depth = np.median(toy_scene.render(view, TIME).depth)
    assert lengths.mean() == pytest.approx(21 / 70 * depth, rel=0.04)
    assert np.median(errors) == pytest.approx(lengths.std(), rel=0.25)


def test_what_hides_an_object_is_picked_and_one_camera_fixes_nothing(filmed_scene):
    view, time = filmed_scene.camera("cam01"), filmed_scene.times[0]
    (pixel,), _ = view.project(filmed_scene.objects[0].position([time]))
    assert spot_at(replace(filmed_scene, plates={}), Click(view, pixel, time)).pick.number == 0
    hidden = spot_at(filmed_scene, Click(view, pixel, time))
    assert (hidden.pick, hidden.covariance) == (None, None)
