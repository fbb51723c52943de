from dataclasses import replace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from blur3d.deblur.initialise import nodes
from blur3d.deblur.model.animation import ROTATION, Animation
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import AXES, CENTRE, halves, round_splats

seeds = st.integers(0, 1000)


@given(seeds)
def test_halves_keep_a_splats_place_and_most_of_its_spread(seed):
    whole = torch.tensor(np.random.default_rng(seed).normal(size=(1, 4, 4)))
    parts = halves(whole)
    torch.testing.assert_close(parts[CENTRE].mean(dim=0), whole[CENTRE][0])
    spread = (parts[AXES] @ parts[AXES].mT)[0] + parts[CENTRE].T.cov(correction=0)
    wanted = (whole[AXES] @ whole[AXES].mT)[0]
    assert (spread - wanted).norm() <= 0.16 * wanted.norm()


def two_legs():
    """Joined at one end. They tumble as one."""
    cells = np.indices((40, 12, 4)).reshape(3, -1).T
    points = torch.tensor(cells[(cells[:, 0] < 4) | (np.abs(cells[:, 1] - 5.5) > 2)]).float()
    animation = Animation.through(0, torch.arange(5.0)[:, None, None] * torch.ones(3))
    turns = Rotation.from_rotvec(np.arange(7)[:, None] * [0.1, -0.2, 0.05])
    animation.controls[:, 0, ROTATION] = torch.tensor(turns.as_quat())
    return Body.rigid(round_splats(points, 0.5, torch.ones(3), 1), points.mean(0), animation, 0.3)


def test_nodes_join_along_limbs_and_not_across_gaps():
    body = nodes.with_nodes(two_legs(), 1)
    own, other = body.rest[nodes.edges(body)]
    far = (own[:, 0] > 12) & (other[:, 0] > 12)
    assert far.sum() > 10
    assert ((own[:, 1] > 5.5) == (other[:, 1] > 5.5))[far].all()


def test_nodes_that_move_as_one_make_the_same_rigid_body_again():
    rigid = two_legs()
    body, everywhere = nodes.with_nodes(rigid, 1), torch.ones(len(rigid.splats))
    again, _ = nodes.as_rigid(body, everywhere)
    torch.testing.assert_close(again.posed(2.3), rigid.posed(2.3), atol=0.3, rtol=0)


def test_a_short_bend_in_a_long_clip_is_found_and_a_larger_glitch_is_not():
    body = nodes.with_nodes(two_legs(), 1)
    body = replace(body, animation=body.animation.extended(range(200)), pixel=0.1)
    body.animation.controls[50:53, :, 2] += body.rest[:, 0] ** 2 / 10
    body.animation.controls[150:162, :, 2] += body.rest[:, 0] ** 2 / 50
    assert 151 <= nodes.as_rigid(body, torch.ones(len(body.splats)))[1] <= 158
