"""How much of the footage a fit explains."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float

from blur3d.background.foreground import FOREGROUND
from blur3d.background.pixels import despeckle
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.coverage import Glance, glance
from blur3d.deblur.optimise.footage import to_codes

_CAMERAS = 6
"""In each frame; all cameras take their turns."""


@dataclass(frozen=True)
class CameraError:
    psnr: float
    """In sRGB, where something moves or a body is drawn."""
    unexplained: float
    """The share of the squared change from the plate that is left there."""


def judged(context: FitContext, estimate: FitState) -> tuple[FitState, dict[int, CameraError]]:
    """The bodies with their misfits, and the error of each camera that saw something move."""
    bodies, cameras = estimate.movers.bodies, len(context.footages)
    sums = np.zeros((cameras, 3))
    misfits = np.ones((len(bodies), context.frame_count), np.float32)
    turns = np.zeros(cameras)
    for time in range(context.frame_count):
        frames = sorted(estimate.frames_at(context, time), key=lambda each: turns[each[0]])
        present, shares = [i for i, body in enumerate(bodies) if time in body.frames], []
        for camera, number in frames[:_CAMERAS]:
            seen, turns[camera] = glance(context, estimate, camera, number, 2), turns[camera] + 1
            frame, background = to_codes(seen.frame()), seen.background()
            left, change = (
                _squares(frame, to_codes(each)) for each in (seen.fitted(background), background)
            )
            moving = despeckle(seen.marks == FOREGROUND) | (seen.cover > 0.05)
            sums[camera] += left[moving].sum(), change[moving].sum(), 3 * moving.sum()
            shares.append(_shares(seen, estimate, present, left, change))
        for index, each in zip(present, np.array(shares).reshape(len(shares), -1).T, strict=False):
            misfits[index, time] = np.median(each[each >= 0]) if (each >= 0).sum() > 1 else 1
        context.advance(1 / context.frame_count)
    bodies = tuple(
        replace(body, misfit=torch.from_numpy(own[body.frames]).clamp(0, 1))
        for body, own in zip(bodies, misfits, strict=True)
    )
    errors = {
        camera: CameraError(10 * np.log10(255**2 * count / (left + 1)), min(left / (change + 1), 1))
        for camera, (left, change, count) in enumerate(sums.tolist())
        if count
    }
    return estimate.with_bodies(*bodies), errors


def _squares(first: np.ndarray, second: np.ndarray) -> Float[np.ndarray, "height width"]:
    return np.square(first - second.astype(np.float32)) @ np.ones(3, np.float32)


def _shares(
    seen: Glance, estimate: FitState, present: list[int], left: np.ndarray, change: np.ndarray
) -> list[float]:
    """For each body, what is left of the change where it shows; −1 if it hardly does."""
    drawn = [i for i, body in enumerate(estimate.movers.bodies) if round(seen.time) in body.frames]
    owners = np.repeat(drawn, [len(estimate.movers.bodies[i].splats) for i in drawn])
    shares = []
    for index in present:
        cover = seen.cover * (index in drawn)
        if seen.drawn and len(drawn) > 1:
            cover = seen.pasted(seen.drawn[1].painted((owners == index)[:, None]))[..., 0]
        weight = np.minimum(4 * cover, 1)
        shares.append(
            (weight * left).sum() / ((weight * change).sum() + 1) if weight.sum() > 2 else -1
        )
    return shares
