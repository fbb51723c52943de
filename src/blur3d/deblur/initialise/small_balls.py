"""A plain ball on the path that its streaks gave. Such a body is not trained."""

from dataclasses import replace

import numpy as np
import torch
from scipy.interpolate import make_smoothing_spline

from blur3d.deblur.model.animation import DETAIL, Animation
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import round_splats
from blur3d.deblur.model.world import World
from blur3d.deblur.rig import Path3D, find_flights

LARGEST_RADIUS_PX = 7
"""A larger ball shows enough of its surface to be tracked by that."""


def ball_along(
    path: Path3D, world: World, pixel: float, frame_count: int, fps: float
) -> Body | None:
    """None if it is large, or seen too briefly. `pixel` is the length of one on it."""
    instants, rows = np.unique(path.instants, return_index=True)
    places, radius = world.normalised_points(path.positions[rows]), path.radius / world.scale
    first, last = max(round(instants[0]), 0), min(round(instants[-1]), frame_count - 1)
    if radius > LARGEST_RADIUS_PX * pixel or len(rows) < 5 or last - first < 2:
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
    splats = round_splats(torch.zeros(3, 3), radius / 1.8, tones, 1.0)  # Three are opaque.
    gaps = np.abs(instants - np.array(animation.frames)[:, None])
    unseen = gaps.min(axis=1) > 2 * np.median(np.diff(instants)) + 0.5
    covariances = torch.zeros(len(gaps), 1, 6, 6)
    covariances[:, 0, :3, :3] = torch.from_numpy(errors[gaps.argmin(axis=1)])
    body = Body.rigid(splats, torch.zeros(3), animation, pixel)
    return replace(body, misfit=torch.tensor(unseen).float(), covariances=covariances)
