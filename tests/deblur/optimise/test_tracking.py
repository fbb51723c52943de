import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from blur3d.deblur.model.animation import POSITION
from blur3d.deblur.optimise.crops import cut_crops
from blur3d.deblur.optimise.selection import Price, misfit
from blur3d.deblur.optimise.tracking.alignment import Aligner
from blur3d.deblur.optimise.tracking.normal_equations import NormalEquations, ResidualBlocks
from blur3d.deblur.optimise.tracking.timing import delays_from_renders, select_timing
from blur3d.deblur.optimise.tracking.tracker import TRACKING, Tracker


@given(st.integers(0, 1000))
def test_normal_equations_equal_those_of_the_written_out_jacobian(seed):
    rng, rows = np.random.default_rng(seed), 60
    roots, (points, gradients) = rng.normal(size=(rows, 3, 3)), rng.normal(size=(2, rows, 3))
    chain = rng.permutation(6)[np.arange(rows)[:, None] % 5 + (0, 1)]
    blocks = ResidualBlocks(chain, rng.normal(size=(rows, 2)), points, roots @ roots.mT, gradients)
    twists = np.eye(36).reshape(36, 6, 6)[:, chain]
    moves = twists[..., :3] + np.cross(twists[..., 3:], points[:, None])
    jacobian = (moves * blocks.weights[..., None]).sum(axis=2).transpose(1, 2, 0)
    inverse = np.linalg.inv((jacobian.mT @ blocks.hessians @ jacobian).sum(0))
    equations, own = NormalEquations([blocks], 6), np.arange(6)
    step = -inverse @ (gradients[:, None] @ jacobian).sum(0)[0]
    np.testing.assert_allclose(equations.solve().ravel(), step, atol=1e-7)
    np.testing.assert_allclose(
        equations.covariances(), inverse.reshape(6, 6, 6, 6)[own, :, own], atol=1e-7
    )


@pytest.mark.parametrize("jump", [0.1, 0.9])
def test_a_body_is_found_near_its_prediction_and_far_from_it(filmed, jump):
    context, state = filmed
    controls, true = state.bodies[0].animation.controls, state.bodies[0].animation.controls.clone()
    controls[3:6, :, 1] -= jump
    assert Tracker(context, state, 1).advance(4, 1, 0.02) < TRACKING.lost
    assert (controls[5] - true[5])[..., POSITION].norm() < 0.04


@pytest.mark.slow
def test_the_covariance_has_the_size_of_the_poses_scatter_under_noise(filming):
    moves, variances = [], []
    for seed in range(4):
        context, state = filming(noise=3, seed=seed)
        for time in range(2, 7):
            (body,) = (own := state.copy()).bodies
            crops = cut_crops(context, own, [body], own.frames_at(context, time), 1)
            aligner, controls = Aligner(own, body), body.animation.controls
            variances.append(np.trace(aligner.covariances(crops, time, 1)[0, :3, :3]))
            before = controls[time + 1, 0, POSITION].clone()
            aligner.step(crops, time, 1, 0, 1)
            moves.append(float((controls[time + 1, 0, POSITION] - before).square().sum()))
    assert 0.6 < np.sqrt(np.mean(moves) / np.mean(variances)) < 1.5


def test_a_body_pays_its_price_once(filmed):
    context, state = filmed
    both = state.with_bodies(*state.bodies, *state.copy().bodies)
    assert Price.BODY.is_paid(misfit(context, state, state.bodies[0], 1))
    assert not Price.BODY.is_paid(misfit(context, both, both.bodies[1], 1))


def test_a_delay_is_kept_only_if_the_footage_has_it(filmed):
    context, state = filmed
    assert not delays_from_renders(context, state).any()
    assert not select_timing(
        context, state.with_delays(torch.tensor([0, 0.3, 0]))
    ).movers.delays.any()
    context.stores[1].instants += 0.3
    late = state.with_delays(torch.tensor([0, 0.3, 0]))
    assert torch.equal(select_timing(context, late).movers.delays, late.movers.delays)
    context.stores[1].instants += 0.7
    assert delays_from_renders(context, state).tolist() == [0, 1, 0]


@pytest.mark.parametrize("delay", [0, 0.3])
def test_a_delay_is_judged_rightly_where_most_of_the_misfit_has_another_cause(filming, delay):
    """The right delay lowers this misfit by a quarter, as it does on real footage."""
    context, state = filming(noise=50)
    context.stores[1].instants += delay
    selected = select_timing(context, state.with_delays(torch.tensor([0, 0.3, 0])))
    assert selected.movers.delays.tolist() == pytest.approx([0, delay, 0])
