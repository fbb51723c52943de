"""The fit's parts, each against mathematics or a plain reading of its input."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from blur3d.background.plate import plate_weights
from blur3d.deblur import load_capture
from blur3d.deblur.initialise import nodes
from blur3d.deblur.model.animation import TURN, Animation
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import AXES, CENTRE, halves, round_splats
from blur3d.deblur.optimise.adam import Learned
from blur3d.deblur.optimise.footage import Box, Footage, shrunk_tones, to_codes, to_tones
from blur3d.deblur.optimise.twists import Pulls
from blur3d.deblur.synthetic import Stage, make_capture

seeds = st.integers(0, 1000)


def test_codes_survive_a_trip_through_tones():
    codes = np.arange(256, dtype=np.uint8).reshape(16, 16)
    assert np.array_equal(to_codes(to_tones(codes)), codes)


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    stage = Stage(cameras=2, frames=6, width=150, height=110)
    view = load_capture(make_capture(tmp_path_factory.mktemp("capture"), stage)).views[0]
    return Footage(view, 2, lambda: None), list(view.frames())


@settings(max_examples=30)
@given(st.integers(0, 5), st.integers(0, 17), st.integers(0, 12), st.sampled_from([1, 2, 4]))
def test_any_part_of_a_frame_reads_back_within_its_noise(filmed, frame, left, top, scale):
    (footage, frames), box = filmed, Box(8 * left, 8 * top, 72, 48)
    found, wanted = footage.picture(frame, box, scale), shrunk_tones(box.of(frames[frame]), scale)
    inside = np.s_[: (110 - box.top) // scale, : (150 - box.left) // scale]
    assert np.abs(found - wanted)[inside].max() < 0.04


@given(seeds)
def test_normal_equations_equal_those_of_the_written_out_jacobian(seed):
    rng = np.random.default_rng(seed)
    roots, (points, force) = rng.normal(size=(9, 3, 3)), rng.normal(size=(2, 9, 3))
    pulls = Pulls(
        rng.integers(4, size=(9, 2)), rng.normal(size=(9, 2)), points, roots @ roots.mT, force
    )
    twists = np.eye(24).reshape(24, 4, 6)[:, pulls.nodes]
    moves = twists[..., :3] + np.cross(twists[..., 3:], points[:, None])
    jacobian = (moves * pulls.weights[..., None]).sum(axis=2).transpose(1, 2, 0)
    matrix, vector = pulls.normal_equations(4)
    np.testing.assert_allclose(matrix, (jacobian.mT @ pulls.stiffness @ jacobian).sum(0), atol=1e-9)
    np.testing.assert_allclose(vector, (force[:, None] @ jacobian).sum(0)[0], atol=1e-9)


def test_adam_equals_pytorchs_and_leaves_resting_rows_alone():
    ours, theirs = torch.zeros(3, 2), torch.zeros(2, requires_grad=True)
    learned, adam = Learned(ours, 0.1), torch.optim.Adam([theirs], 0.1, (0.8, 0.98))
    for gradient in torch.tensor(np.random.default_rng(0).normal(size=(9, 2))).float():
        learned.step(gradient[None], 1, slice(1, 2))
        theirs.grad = gradient
        adam.step()
    torch.testing.assert_close(ours, torch.eye(3)[:, 1:2] * theirs.detach())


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
    animation.controls[:, 0, TURN] = torch.tensor(turns.as_quat())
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
    again, miss = nodes.as_rigid(body, everywhere)
    assert miss < 1e-3
    torch.testing.assert_close(again.posed(2.3), rigid.posed(2.3), atol=0.3, rtol=0)
    body.animation.controls[3:, :, 2] += body.rest[:, 0] ** 2 / 50
    assert nodes.as_rigid(body, everywhere)[1] > 1


@pytest.mark.parametrize(("frames", "bends"), [(3, False), (12, True)])
def test_a_short_bend_in_a_long_clip_counts_and_a_glitch_does_not(frames, bends):
    body = nodes.with_nodes(two_legs(), 1)
    body = replace(body, animation=body.animation.extended(range(200)), pixel=0.1)
    body.animation.controls[150 : 150 + frames, :, 2] += body.rest[:, 0] ** 2 / 50
    assert nodes.simplest(body, torch.ones(len(body.splats)), 1).bends == bends


def test_a_shadow_that_lies_in_most_frames_stays_out_of_the_plate():
    floor = np.random.default_rng(0).uniform(0.4, 0.8, (48, 64, 1)).repeat(3, axis=2)
    samples = [floor.astype(np.float32) for _ in range(12)]
    for index in 0, 1, 3, 4, 6, 7, 9, 10:
        samples[index][14:34, 20:44] *= 0.75
    shares = plate_weights(samples, None, 10_000)
    plate = sum(sample * share[..., None] for sample, share in zip(samples, shares, strict=True))
    assert np.abs(plate - floor)[17:31, 23:41].max() < 0.02
