"""Cameras that are early or late, or expose for another time than the rest: only on evidence."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.deblur.optimise.alignment import Aligner
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.following import LOST
from blur3d.deblur.optimise.refining import coarsest_scale
from blur3d.deblur.optimise.shots import shots_at

MOST_DELAY = 8
_TIMES = 7
_SUSPECT, _EVIDENCE = 1.5, 0.7
"""A camera is suspect with so many times the best cameras' misfit, and late if a delay leaves
less than this share of it."""
_LEAST_DELAY, _LEAST_EXPOSURE = 0.04, 0.12
"""Finer timing is not even tried below this, in frames and as a share."""


def most_delay(context: FitContext) -> int:
    return min(MOST_DELAY, context.frame_count // 4)


def whole_delays(context: FitContext, estimate: FitState) -> Float[Tensor, " camera"]:
    """By the estimate's first body. The median camera has none."""
    cameras, most = range(len(context.footages)), most_delay(context)
    scale = coarsest_scale(context, estimate, estimate.movers.bodies[0])

    def misfit(camera: int, delay: int) -> float:
        return _misfit(context, _with(estimate, "delays", camera, delay), camera, scale)

    delays, misfits = torch.zeros(len(cameras)), np.array([misfit(each, 0) for each in cameras])
    for camera in np.flatnonzero(misfits > _SUSPECT * np.sort(misfits)[len(cameras) // 4]).tolist():
        tried = {delay: misfit(camera, delay) for delay in range(-most, most + 1)}
        best = min(tried, key=tried.__getitem__)
        delays[camera] = best * (tried[best] < _EVIDENCE * min(tried[0], LOST))
    return delays - delays.quantile(0.5).trunc()


def borne_out(context: FitContext, estimate: FitState) -> FitState:
    """Takes back each learned part of a frame's delay, and each exposure, that explains little."""
    scale = max(coarsest_scale(context, estimate, estimate.movers.bodies[0]) // 2, 1)
    delays, exposures = estimate.movers.delays, estimate.movers.exposures
    for name, plain, clear in (
        ("delays", delays.round(), (delays - delays.round()).abs() > _LEAST_DELAY),
        (
            "exposures",
            context.exposures,
            (exposures / context.exposures).log().abs() > _LEAST_EXPOSURE,
        ),
    ):
        for camera, value in enumerate(plain.tolist()):
            without = _with(estimate, name, camera, value)
            misfits = (_misfit(context, each, camera, scale) for each in (estimate, without))
            if not (clear[camera] and next(misfits) < _EVIDENCE * next(misfits)):
                estimate = without
    return estimate


def _with(estimate: FitState, name: str, camera: int, value: float) -> FitState:
    values = getattr(estimate.movers, name).clone()
    values[camera] = value
    return replace(estimate, movers=replace(estimate.movers, **{name: values}))


def _misfit(context: FitContext, estimate: FitState, camera: int, scale: int) -> float:
    body, found = estimate.movers.bodies[0], []
    aligner = Aligner(estimate.with_bodies(*estimate.movers.bodies[1:], body))
    for time in np.linspace(body.frames[0], body.frames[-1], _TIMES + 2)[1:-1].round().tolist():
        frames = [each for each in estimate.frames_at(context, time) if each[0] == camera]
        if shots := shots_at(context, estimate, [body], frames, scale):
            found.append(aligner.agreement(shots, int(time)).misfit)
    return float(np.mean(found)) if len(found) > 1 else np.inf
