"""How much of the footage a fit explains, and how well the footage determines its poses."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from jaxtyping import Float

from blur3d.deblur.model.body import Body
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.crops import cut_crops
from blur3d.deblur.optimise.densification import coarsest_scale
from blur3d.deblur.optimise.frames import to_srgb8
from blur3d.deblur.optimise.thumbnails import Thumbnail
from blur3d.deblur.optimise.tracking.alignment import Aligner
from blur3d.deblur.optimise.tracking.tracker import TRACKING
from blur3d.threads import spread

Frames = list[tuple[int, int]]


def evaluate(
    context: FitContext, state: FitState
) -> tuple[FitState, dict[int, tuple[float, float]]]:
    """Gives the bodies their misfits and covariances.

    Also returns, for each camera that saw something move, the PSNR there and the share of the
    squared change from the plate that is left.
    """
    turns, chosen = np.zeros(len(context.stores)), []
    for time in range(context.frame_count):
        frames = sorted(state.frames_at(context, time), key=lambda each: turns[each[0]])
        chosen.append(frames[: TRACKING.cameras])
        turns[[camera for camera, _ in chosen[-1]]] += 1
    sums, misfits = zip(*spread(partial(_compare, context.part(0.5), state), chosen), strict=True)
    bodies, rest = [], context.part(0.5 / max(len(state.bodies), 1))
    for body, own in zip(state.bodies, np.array(misfits, np.float32).T, strict=True):
        if body.covariances is None:  # A small ball has both from its streaks.
            covariances = _covariances(rest, state, body, chosen)
            body = replace(body, misfit=torch.tensor(own[body.frames]), covariances=covariances)
        bodies.append(body)
    errors = {
        camera: (10 * np.log10(255**2 * count / (left + 1)), min(left / (change + 1), 1))
        for camera, (left, change, count) in enumerate(np.sum(sums, axis=0).tolist())
        if count
    }
    return state.with_bodies(*bodies), errors


def _compare(
    context: FitContext, state: FitState, frames: Frames
) -> tuple[Float[np.ndarray, "camera 3"], list[float]]:
    """In one frame: each camera's squared error, change and count; each body's median misfit."""
    sums, shares = np.zeros((len(context.stores), 3)), [list[float]() for _ in state.bodies]
    for camera, number in frames:
        seen = Thumbnail(context, state, camera, number, spacing_px=2)
        frame, plate = to_srgb8(seen.frame()).astype(np.float32), seen.lit_plate()
        left, change = (
            np.square(frame - to_srgb8(each)) @ np.ones(3, np.float32)
            for each in (seen.over(plate), plate)
        )
        moving = seen.foreground | (seen.alpha > 0.05)
        sums[camera] = left[moving].sum(), change[moving].sum(), 3 * moving.sum()
        for body, own in zip(state.bodies, shares, strict=True):
            if (weights := np.minimum(4 * seen.coverage(body), 1)).sum() > 2:
                own.append((weights * left).sum() / ((weights * change).sum() + 1))
    context.advance(1 / context.frame_count)
    return sums, [min(float(np.median(own)), 1) if len(own) > 1 else 1 for own in shares]


def _covariances(
    context: FitContext, state: FitState, body: Body, chosen: list[Frames]
) -> Float[torch.Tensor, "frame node 6 6"]:
    """Where fewer than two cameras see it, a node may be anywhere in the body, at any angle."""
    aligner, scale = Aligner(state, body), max(coarsest_scale(context, state, body) // 2, 1)
    unknown = np.tile(np.diag([body.radius**2] * 3 + [1] * 3), (len(body.rest), 1, 1))

    def in_frame(time: int) -> np.ndarray:
        context.advance(1 / len(body.frames))
        crops = cut_crops(context, state, [body], chosen[time], scale)
        found = (
            aligner.covariances(crops, time, TRACKING.schedule[-1][1]) if len(crops) > 1 else None
        )
        return unknown if found is None else found

    return torch.tensor(np.array(spread(in_frame, body.frames)), dtype=torch.float32)
