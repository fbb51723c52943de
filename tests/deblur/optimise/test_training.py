from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from blur3d.deblur.initialise.nodes import with_nodes
from blur3d.deblur.model.splats import TONES
from blur3d.deblur.optimise.selection import misfit, simplest
from blur3d.deblur.optimise.training import trainer
from blur3d.deblur.optimise.training.adam import Adam
from blur3d.deblur.optimise.training.parameters import BodyParameters, DescentConfig
from blur3d.deblur.optimise.training.priors import Priors
from blur3d.deblur.optimise.training.window import FrameWindow

EVERYTHING = DescentConfig(appearance=2, cameras=0.02, timing=True, shading=True)


def test_adam_equals_pytorchs_and_leaves_resting_rows_alone():
    ours, theirs = torch.zeros(3, 2), torch.zeros(2, requires_grad=True)
    own, adam = Adam(ours, 0.1), torch.optim.Adam([theirs], 0.1, (0.8, 0.98))
    for gradient in torch.tensor(np.random.default_rng(0).normal(size=(9, 2))).float():
        own.step(gradient[None], 1, torch.tensor([1]))
        theirs.grad = gradient
        adam.step()
    torch.testing.assert_close(ours, torch.eye(3)[:, 1:2] * theirs.detach())


def test_training_finds_the_colours_again_and_repeats_exactly(filmed):
    context, state = filmed
    state.bodies[0].splats[TONES] = 0.5

    def trained():
        own = replace(context, rng=np.random.default_rng(0))
        run = trainer.Trainer(own, state.copy(), EVERYTHING, [0])
        run.run([3, 5, 4] * 12)
        return run.result()

    first, second = trained(), trained()
    before, after = (misfit(context, each, each.bodies[0], 1) for each in (state, first))
    assert after < before / 3
    assert torch.equal(first.bodies[0].splats, second.bodies[0].splats)
    assert torch.equal(first.bodies[0].animation.controls, second.bodies[0].animation.controls)


@pytest.mark.parametrize("times", [[0, 39, 20, 21], [7, 7, 8, 30], [2, 12, 22, 33]])
def test_a_window_has_the_whole_clips_poses_and_the_whole_priors_gradient(filmed, times):
    body = filmed[1].bodies[0]
    body = with_nodes(replace(body, animation=body.animation.extended(range(40)), pixel=0.02), 0.04)
    for part in body.animation.controls, body.animation.detail:
        part += 0.01 * torch.randn(part.shape, generator=torch.Generator().manual_seed(0))
    window, priors = FrameWindow(times), Priors(body, torch.device("cpu"))
    near = BodyParameters(body, priors, EVERYTHING).snapshot(window, [])
    numbers = torch.tensor([window.number(time) for time in times])
    torch.testing.assert_close(
        near.body.poses(numbers + 0.9), body.poses(torch.tensor(times) + 0.9)
    )
    near.cost(steady=True).backward()
    whole, rows = body.animation.controls.requires_grad_(), near.controls.rows
    priors.cost(body.animation, rows, steady=True).backward()
    counts = torch.bincount((torch.tensor(times)[:, None] + torch.arange(3)).flatten())[rows]
    found = near.body.animation.controls.grad[near.controls.places]
    torch.testing.assert_close(found, counts[:, None, None] * whole.grad[rows])


@pytest.mark.parametrize("bends", [False, True])
def test_nodes_stay_only_if_the_pictures_bear_them_out(filming, bends):
    def sheared(body, share):
        body = with_nodes(replace(body, pixel=0.01), 0.04)
        shears = share * torch.linspace(-1, 1, len(body.animation.controls))
        body.animation.controls[..., 0] += shears[:, None] * body.rest[:, 1]
        return body

    context, state = filming(changed=lambda ball: sheared(ball, 0.5) if bends else ball)
    body = state.bodies[0] if bends else sheared(state.bodies[0], 0.5)
    shown = torch.ones(len(body.splats))
    assert simplest(context, state.with_bodies(body), body, shown, 1).bends == bends


class Counter(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.count = 0

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.count += not operator.is_view
        return operator(*arguments, **options or {})


def at_once(work, *arguments):
    (future := Future()).set_result(work(*arguments))
    return future


@pytest.mark.slow
def test_a_step_on_a_card_reads_nothing_back_and_its_launches_do_not_grow(filmed, monkeypatch):
    """Meta tensors hold no values, so any copy to the host raises."""
    pytest.importorskip("triton")
    from blur3d.deblur.rendering import compositing_gpu

    (context, state), launches = filmed, []
    monkeypatch.setattr(compositing_gpu, "_launch", lambda *_, backward: launches.append(backward))
    pool = nullcontext(SimpleNamespace(submit=at_once))
    monkeypatch.setattr(trainer, "ThreadPoolExecutor", lambda _: pool)
    monkeypatch.setattr(trainer.Trainer, "_batch_size", lambda *_: 4)
    state.movers.readouts[:, 1] = 1e-3

    def operators(every, spacing_px):
        body = replace(state.bodies[0], pixel=0.02).only(torch.arange(0, 1200, every))
        own = state.with_bodies(with_nodes(body, 0.04))
        config = replace(EVERYTHING, spacing_px=spacing_px)
        run = trainer.Trainer(context, own, config, [0], torch.device("meta"))
        run.run([4, 2, 5, 6])
        launches.clear()
        with Counter() as counter:
            run.run([4, 2, 5, 6])
        assert launches == [False, True] * 4
        return counter.count / 4

    assert operators(1, 0.5) == operators(2, 2) < 700
