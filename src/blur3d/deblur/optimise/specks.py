"""Things that are too small or too fast to be given a look. They still get their paths."""

from dataclasses import replace

import numpy as np
import torch
from scipy.interpolate import make_smoothing_spline

from blur3d.deblur.capture import Capture
from blur3d.deblur.model.animation import DETAIL, Animation
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import round_splats
from blur3d.deblur.model.world import World
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.discovery import candidates
from blur3d.deblur.optimise.refining import side_px
from blur3d.deblur.rig import Path3D, find_flights, small_paths

_CAMERAS = 6
_LARGEST_RADIUS_PX = 7
_POOR = 0.08
"""The misfit past which a small body is followed better by its streaks."""
_LAYERS = 3
"""Of one splat, which make it opaque."""


def with_specks(
    context: FitContext, estimate: FitState, capture: Capture, world: World, show: bool
) -> tuple[FitState, int]:
    """Also returns how many of the bodies are specks. They come last."""
    bodies = estimate.movers.bodies
    small = [b for b in bodies if side_px(context, estimate, b) < 2.5 * _LARGEST_RADIUS_PX]
    doubted = [b for b in small if b.bends or (b.misfit is not None and b.misfit.median() > _POOR)]
    surveyed_whole = all(footage.small_scale == 1 for footage in context.footages)
    if bodies and not doubted and surveyed_whole and not candidates(context, estimate):
        return estimate, 0
    some = replace(capture, views=capture.views[:: -(-len(capture.views) // _CAMERAS)])
    paths = small_paths(some, show=show, radius_px=3 * _LARGEST_RADIUS_PX)
    found = [_speck(path, context, estimate, world, capture.fps) for path in paths]
    masked = any(footage.masked for footage in context.footages)

    def wanted(speck: Body) -> bool:
        """A user's masks have chosen the things already."""
        hosts = [body for body in bodies if _within(speck, body)]
        return all(host in doubted for host in hosts) if hosts else not masked

    specks = [speck for speck in found if speck and wanted(speck)]
    kept = [body for body in bodies if not any(_within(speck, body) for speck in specks)]
    return estimate.with_bodies(*kept, *specks), len(specks)


def _speck(
    path: Path3D, context: FitContext, estimate: FitState, world: World, fps: float
) -> Body | None:
    instants, rows = np.unique(path.instants, return_index=True)
    places = (path.positions[rows] - world.origin) @ world.rotation / world.scale
    first, last = max(round(instants[0]), 0), min(round(instants[-1]), context.frame_count - 1)
    radius, pixel = path.radius / world.scale, estimate.pixel_at(places)
    if radius > _LARGEST_RADIUS_PX * pixel or len(rows) < 5 or last - first < 2:
        return None
    knots = first - 1 + np.arange(DETAIL * (last - first + 2) + 1) / DETAIL
    wanted = np.stack([make_smoothing_spline(instants, axis)(knots) for axis in places.T], axis=1)
    errors = world.rotation.T @ path.covariances[rows] @ world.rotation / world.scale**2
    if flight := find_flights(instants / fps, places, errors):
        flown = flight.at(knots / fps).positions
        wanted = np.where(np.isnan(flown), wanted, flown)
    target, times = torch.tensor(wanted).float(), torch.tensor(knots).float()
    animation = Animation.through(first, target[DETAIL:-1:DETAIL, None])
    for _ in range(10):
        animation.detail.add_(target - animation.at(times)[:, 0, :3])
    tones = torch.tensor(path.colour).float().clamp(0, 1).sqrt()
    splats = round_splats(torch.zeros(_LAYERS, 3), radius / 1.8, tones, 1.0)
    gaps = np.abs(instants - np.array(animation.frames)[:, None]).min(axis=1)
    body = Body.rigid(splats, torch.zeros(3), animation, pixel)
    return replace(body, misfit=torch.tensor(gaps > 2 * np.median(np.diff(instants)) + 0.5).float())


def _within(speck: Body, body: Body) -> bool:
    """Whether it is a part of the body, or the same thing."""
    times = torch.tensor(speck.frames).float()
    near = (speck.position(times) - body.position(times)).norm(dim=1) < 1.5 * body.reach
    return bool((near & body.animation.exists(times)).float().mean() > 0.5)
