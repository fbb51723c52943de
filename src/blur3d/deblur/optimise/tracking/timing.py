"""Cameras that are early or late, or expose for another time than the rest: only on evidence."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.background.foreground import FOREGROUND
from blur3d.background.pixels import despeckle
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.densification import coarsest_scale
from blur3d.deblur.optimise.frames import FrameStore
from blur3d.deblur.optimise.selection import Price, misfit
from blur3d.deblur.optimise.tracking.tracker import TRACKING
from blur3d.deblur.rig.adjust.delays import find_delays
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.threads import spread

MOST_DELAY = 8
"""In frames."""


def delays_from_centroids(context: FitContext, time: int) -> Float[Tensor, " camera"] | None:
    """The delays at which the rays through the foreground's centroids meet, if not at none.

    With few cameras a body can bend to fit clips that are out of step, and then no one camera
    looks late. A centroid needs no body, but is only roughly one point from all sides.
    """
    if (most := _most_delay(context)) < 1:
        return None
    tracks = [_centroids(*own, time) for own in zip(context.stores, context.given, strict=True)]
    delays = find_delays([view.world_from_camera for view in context.given], tracks, most)
    return None if delays is None else torch.tensor(delays).float()


def _centroids(store: FrameStore, view: Viewpoint, time: int) -> Float[np.ndarray, "frames 4"]:
    """Each whole silhouette's instant, normalised centroid and standard error, around a time."""
    lens, track = view.resized(*store.thumbnail_shape[::-1]).camera, []
    for frame in np.flatnonzero(np.abs(store.instants - time) <= 4 * MOST_DELAY).tolist():
        mask = despeckle(store.labels(frame) == FOREGROUND)
        if mask.sum() > 1 and not (mask[[0, -1]].any() or mask[:, [0, -1]].any()):
            at = lens.rays(np.argwhere(mask)[:, ::-1].astype(float))[:, :2]
            error = np.linalg.norm(at.std(axis=0)) / 10
            track.append([store.instants[frame], *at.mean(axis=0), error])
    return np.reshape(track, (-1, 4))


def delays_from_renders(context: FitContext, state: FitState) -> Float[Tensor, " camera"]:
    """Tries each whole delay in the cameras that fit the first body worst. The median has none."""
    cameras, most = range(len(context.stores)), _most_delay(context)
    scale = coarsest_scale(context, state, state.bodies[0])

    def left(camera: int, delay: int = 0) -> float:
        return misfit(
            context, _with(state, "delays", camera, delay), state.bodies[0], scale, camera
        )

    delays, misfits = torch.zeros(len(cameras)), spread(left, cameras)
    for camera in cameras:
        if Price.TIMING.is_paid(np.sort(misfits)[len(cameras) // 4], misfits[camera]):
            tried = {delay: left(camera, delay) for delay in range(-most, most + 1)}
            best = min(tried, key=tried.__getitem__)
            delays[camera] = best * Price.TIMING.is_paid(tried[best], min(tried[0], TRACKING.lost))
    return delays - delays.quantile(0.5).trunc()


def select_timing(context: FitContext, state: FitState) -> FitState:
    """Takes back each learned fraction of a delay, and each exposure, that does not pay."""
    body, movers = state.bodies[0], state.movers
    scale = max(coarsest_scale(context, state, body) // 2, 1)
    whole, stated = movers.delays.round(), context.exposures
    for name, plain, is_large in (  # Smaller ones never pay, and are not tried.
        ("delays", whole, (movers.delays - whole).abs() > 0.04),
        ("exposures", stated, (movers.exposures / stated).log().abs() > 0.12),
    ):
        for camera, value in enumerate(plain.tolist()):
            without = _with(state, name, camera, value)
            misfits = (misfit(context, each, body, scale, camera) for each in (state, without))
            if not (is_large[camera] and Price.FINE_TIMING.is_paid(*misfits)):
                state = without
    return state


def _most_delay(context: FitContext) -> int:
    return min(MOST_DELAY, context.frame_count // 4)


def _with(state: FitState, name: str, camera: int, value: float) -> FitState:
    values = getattr(state.movers, name).clone()
    values[camera] = value
    return replace(state, movers=replace(state.movers, **{name: values}))
