"""The schedule: the stages that refine the tracked bodies. Each maps a state to the next."""

from dataclasses import replace
from functools import partial

import torch

from blur3d.deblur.model.body import Body
from blur3d.deblur.model.centre import CentroidRays
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.crops import sample_points
from blur3d.deblur.optimise.densification import coarsest_scale
from blur3d.deblur.optimise.lights import fit_lights
from blur3d.deblur.optimise.plates import mended_plate
from blur3d.deblur.optimise.refinement import Pass, refine
from blur3d.deblur.optimise.tracking.timing import select_timing
from blur3d.deblur.optimise.training.parameters import DescentConfig
from blur3d.threads import spread

_ROUGH = DescentConfig(shading=True, spacing_px=2, backward_share=0.33, pooled=4, shrinkage=0.002)
_CALIBRATING = replace(_ROUGH, cameras=0.02, timing=True)
COARSE = Pass(_CALIBRATING, steps=576, area=2, last_pace=0.3)
"""At each size below the frames' own, from that at which a body was tracked."""
MIDDLE = Pass(replace(_CALIBRATING, motion=0.1, ends=4), steps=672, area=3, last_pace=0.3)
FINE = Pass(
    replace(_ROUGH, motion=0.04, ends=6, spacing_px=1.5), 816, area=1.5, last_pace=0.05, focus=1
)


def trainable(state: FitState) -> list[int]:
    """The numbers of all bodies but the small balls, whose paths are measured already."""
    return [index for index, body in enumerate(state.bodies) if body.covariances is None]


def coarse(context: FitContext, state: FitState) -> FitState:
    scales = {i: coarsest_scale(context, state, state.bodies[i]) for i in trainable(state)}
    top = max(scales.values())
    rounds = max(top.bit_length() - 1, 1)
    for scale in (top >> halvings for halvings in range(rounds)):
        if scale > top / 4:
            cameras = range(len(state.views))
            state = replace(state, plates=spread(partial(mended_plate, context, state), cameras))
        chosen = [index for index, own in scales.items() if own >= scale]
        plan = replace(COARSE, training=replace(COARSE.training, scale=scale))
        state = refine(context.part(1 / rounds), state, chosen, plan)
    return state


def middle(context: FitContext, state: FitState) -> FitState:
    return select_timing(context, refine(context, state, trainable(state), MIDDLE))


def fine(context: FitContext, state: FitState) -> FitState:
    """Also finds the bodies' centres and the lights."""
    chosen = trainable(state)
    state = refine(context, state, chosen, FINE)
    bodies = list(state.bodies)
    for index in chosen:
        bodies[index] = CentroidRays(bodies[index], state.views).centred()
    still = tuple(bodies[index] for index in chosen[1:] if _is_still(bodies[index]))
    moving = tuple(body for body in bodies if body not in still)
    movers = replace(state.movers, bodies=moving, scraps=still)
    return fit_lights(context, replace(state, movers=movers))


def _is_still(body: Body) -> bool:
    """Whether it moves by under a pixel and a half. It has then only patched the plates."""
    spreads = sample_points(body, torch.tensor(body.frames).float()).std(dim=0).norm(dim=1)
    return bool(spreads.median() < 1.5 * body.pixel)


REFINING = coarse, middle, fine
