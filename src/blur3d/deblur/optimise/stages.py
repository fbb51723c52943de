"""The stages that fit what moves, in order. A checkpoint follows each."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from blur3d.deblur.model.body import Body
from blur3d.deblur.optimise.centring import centred
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.delays import borne_out
from blur3d.deblur.optimise.discovery import find_bodies
from blur3d.deblur.optimise.ghosts import mended_plate
from blur3d.deblur.optimise.lamps import fit_lamps
from blur3d.deblur.optimise.learner import Training
from blur3d.deblur.optimise.refining import Pass, coarsest_scale, refine
from blur3d.deblur.optimise.shots import probes

COARSE = Pass(Training(1, cameras=0.02, timing=True, shading=True), 696, 2, 0.3)
"""At each size above the frames' own, from that at which a body was followed."""
MIDDLE = Pass(
    Training(1, motion=0.1, cameras=0.02, timing=True, shading=True, spacing_px=1.8), 792, 3, 0.3
)
FINE = Pass(Training(1, motion=0.04, shading=True, spacing_px=1.5), 960, 1.5, 0.05, focus=1)


_STILL_PX = 1.5


@dataclass(frozen=True)
class Stage:
    title: str
    run: Callable[[FitContext, FitState], FitState]


def _coarsely(context: FitContext, estimate: FitState) -> FitState:
    scales = [coarsest_scale(context, estimate, body) for body in estimate.movers.bodies]
    rounds = max(max(scales).bit_length() - 1, 1)
    share = replace(context, advance=lambda steps, note: context.advance(steps / rounds, note))
    for scale in (max(scales) >> halvings for halvings in range(rounds)):
        for camera, footage in enumerate(context.footages if scale > max(scales) / 4 else ()):
            footage.plate = mended_plate(context, estimate, camera)
        chosen = [index for index, own in enumerate(scales) if own >= scale]
        estimate = refine(
            share, estimate, chosen, replace(COARSE, level=replace(COARSE.level, scale=scale))
        )
    return estimate


def _fully(context: FitContext, estimate: FitState) -> FitState:
    estimate = refine(context, estimate, range(len(estimate.movers.bodies)), MIDDLE)
    return borne_out(context, estimate)


def _finely(context: FitContext, estimate: FitState) -> FitState:
    estimate = refine(context, estimate, range(len(estimate.movers.bodies)), FINE)
    first, *others = (centred(context, estimate, body) for body in estimate.movers.bodies)
    still = tuple(body for body in others if _is_still(body))
    bodies = first, *(body for body in others if body not in still)
    movers = replace(estimate.movers, bodies=bodies, scraps=still)
    return fit_lamps(context, replace(estimate, movers=movers))


def _is_still(body: Body) -> bool:
    """Such a body has only patched the plates."""
    spreads = probes(body, torch.tensor(body.frames).float()).std(dim=0).norm(dim=1)
    return bool(spreads.median() < _STILL_PX * body.pixel)


STAGES = (
    Stage("Following what moves", find_bodies),
    Stage("Fitting it coarsely", _coarsely),
    Stage("Refining it", _fully),
    Stage("Sharpening it", _finely),
)
