"""Cameras that are early or late by whole frames."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.deblur.fitting.alignment import Aligner
from blur3d.deblur.fitting.context import FitContext, FitState
from blur3d.deblur.fitting.refining import coarsest_scale
from blur3d.deblur.fitting.shots import shots_at

MOST_DELAY = 8
_TIMES = 5
_SUSPECT, _EVIDENCE = 1.5, 0.7
"""A camera is suspect with so many times the best cameras' misfit, and late if a delay leaves
less than this share of it."""


def whole_delays(context: FitContext, estimate: FitState) -> Float[Tensor, " camera"]:
    """By the estimate's last body. The median camera has none."""
    body, cameras = estimate.movers.bodies[-1], range(len(context.footages))
    scale, most = coarsest_scale(context, estimate, body), min(MOST_DELAY, context.frame_count // 4)
    times = np.linspace(body.frames[0], body.frames[-1], _TIMES + 2)[1:-1].round().astype(int)

    def misfit(camera: int, delay: int) -> float:
        delays = torch.zeros_like(estimate.movers.delays)
        delays[camera] = delay
        late, found = replace(estimate, movers=replace(estimate.movers, delays=delays)), []
        for time in times.tolist():
            frames = [each for each in late.frames_at(context, time) if each[0] == camera]
            if shots := shots_at(context, late, [body], frames, scale):
                found.append(Aligner(late).agreement(shots, time).misfit)
        return float(np.median(found)) if len(found) > 1 else np.inf

    delays, misfits = torch.zeros(len(cameras)), np.array([misfit(each, 0) for each in cameras])
    for camera in np.flatnonzero(misfits > _SUSPECT * np.sort(misfits)[len(cameras) // 4]).tolist():
        tried = {delay: misfit(camera, delay) for delay in range(-most, most + 1)}
        best = min(tried, key=tried.__getitem__)
        delays[camera] = best * (tried[best] < _EVIDENCE * min(tried[0], 0.7))
    return delays - delays.quantile(0.5).trunc()
