"""Balls that are too small to be tracked by their appearance, found by their streaks."""

from dataclasses import replace

import numpy as np
import torch

from blur3d.background.pixels import srgb_to_tone
from blur3d.deblur.capture import Capture
from blur3d.deblur.initialise.hull import shadow_shares
from blur3d.deblur.initialise.small_balls import LARGEST_RADIUS_PX, ball_along
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.world import World
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.densification import side_px
from blur3d.deblur.optimise.thumbnails import Thumbnail
from blur3d.deblur.optimise.tracking.detection import starting_frames
from blur3d.deblur.optimise.tracking.tracker import TRACKING
from blur3d.deblur.rig import small_paths


def with_small_balls(
    context: FitContext, state: FitState, capture: Capture, world: World
) -> FitState:
    """They come last, and replace any small body that was tracked in their place.

    `capture` holds the training cameras.
    """
    small = [b for b in state.bodies if side_px(context, state, b) < 2.5 * LARGEST_RADIUS_PX]
    is_whole = all(store.thumbnail_scale == 1 for store in context.stores)
    if state.bodies and is_whole and not small and not starting_frames(context, state):
        return state
    some = np.s_[:: -(-len(capture.views) // TRACKING.cameras)]
    pairs = zip(capture.views, state.movers.delays.tolist(), strict=True)
    views = tuple(replace(view, instants=view.instants - delay) for view, delay in pairs)
    capture, balls = replace(capture, views=views[some]), []
    plates = [srgb_to_tone(plate) for plate in state.plates[some]]
    for path in small_paths(capture, radius_px=3 * LARGEST_RADIUS_PX, plates=plates):
        pixel = state.pixel_at(world.normalised_points(path.positions))
        if not (ball := ball_along(path, world, pixel, context.frame_count, capture.fps)):
            continue
        if hosts := [body for body in state.bodies if _is_within(ball, body)]:
            balls += [ball] * all(host in small for host in hosts)
        elif not any(store.masked for store in context.stores):  # Masks have chosen already.
            balls += [ball] * (not _is_shadow(context, state, ball))
    kept = [body for body in state.bodies if not any(_is_within(ball, body) for ball in balls)]
    return state.with_bodies(*kept, *balls)


def _is_within(ball: Body, body: Body) -> bool:
    """Whether it is a part of the body, or the same thing."""
    times = torch.tensor(ball.frames).float()
    near = (ball.position(times) - body.position(times)).norm(dim=1) < 1.5 * body.radius
    return bool((near & body.animation.exists(times)).float().mean() > 0.5)


def _is_shadow(context: FitContext, state: FitState, ball: Body) -> bool:
    """Whether it mostly dims a static surface that it lies on, while a body could cast it."""
    votes = []
    for time in ball.frames[:: len(ball.frames) // 5 + 1]:
        thumbnails = Thumbnail.all_at(context, state.with_bodies(), time, TRACKING.cameras)
        centre = ball.position(torch.tensor([float(time)])).numpy()
        shares = shadow_shares([each.silhouette() for each in thumbnails], centre)
        votes += (shares.min(axis=1) * bool(state.bodies_at(time))).tolist()
    return bool(np.mean(votes or 0) > 0.3)
