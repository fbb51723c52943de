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
from blur3d.deblur.optimise.selection import misfit
from blur3d.deblur.optimise.training import trainer
from blur3d.deblur.optimise.training.adam import Adam
from blur3d.deblur.optimise.training.parameters import DescentConfig

EVERYTHING = DescentConfig(appearance=2, cameras=0.02, timing=True, shading=True)


def test_adam_equals_pytorchs_and_leaves_resting_rows_alone():
    ours, theirs = torch.zeros(3, 2), torch.zeros(2, requires_grad=True)
    own, adam = Adam(ours, 0.1), torch.optim.Adam([theirs], 0.1, (0.8, 0.98))
    for gradient in torch.tensor(np.random.default_rng(0).normal(size=(9, 2))).float():
        own.step(gradient[None], 1, slice(1, 2))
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
    state.movers.readouts[:, 1] = 1e-3

    def operators(every, spacing_px):
        body = replace(state.bodies[0], pixel=0.02).only(torch.arange(0, 1200, every))
        own = state.with_bodies(with_nodes(body, 0.04))
        config = replace(EVERYTHING, spacing_px=spacing_px)
        run = trainer.Trainer(context, own, config, [0], torch.device("meta"))
        run.run([4])
        launches.clear()
        with Counter() as counter:
            run.run([4])
        assert launches == [False, True]
        return counter.count

    assert operators(1, 0.5) == operators(2, 2) < 1400
