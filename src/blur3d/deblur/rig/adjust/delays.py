"""The delays of posed cameras, from the track of one point in each."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from blur3d.deblur.rig.cameras import START, Parameters, parameters_of
from blur3d.deblur.rig.observations import Observations
from blur3d.geometry.least_squares import Problem, Unknowns

_FEWEST_FRAMES = 4
"""Fewer meet at any delay."""


def find_delays(
    poses: Sequence[Float[np.ndarray, "4 4"]],
    tracks: Sequence[Float[np.ndarray, "frames 4"]],
    most: float,
) -> Float[np.ndarray, " cameras"] | None:
    """Finds the delays, in frames and about their median, at which the rays meet best.

    A camera's frame at instant t shows the scene at t − delay. None unless the delays leave under a
    quarter of the squared residuals, and the largest lies between 0.3 frames and `most`.

    Args:
        poses: Each camera's world_from_camera.
        tracks: Rows of an instant in frames, a normalised x and y, and their standard error.
        most: In frames.
    """
    cameras, squares = np.array([parameters_of(pose) for pose in poses]), []
    sigma = np.zeros_like(cameras)
    sigma[:, START] = most
    for _ in range(6):  # Each round pairs frames anew, and reaches a frame or two further.
        if (seen := _observe(tracks, cameras)).count < _FEWEST_FRAMES:
            return None
        squares.append(np.median(seen.errors(cameras, seen.locate(cameras)[0]) ** 2))
        unknowns = Unknowns(cameras, sigma, 0)
        Problem(seen.blocks(unknowns)).solve(5)
        cameras = unknowns.values
        cameras[:, START] -= np.median(cameras[:, START])
    delays = -cameras[:, START]
    return delays if squares[-1] < squares[0] / 4 and 0.3 < np.abs(delays).max() <= most else None


def _observe(tracks: Sequence[np.ndarray], cameras: Parameters) -> Observations:
    """Observes each whole frame of the scene by the nearest of each camera's own."""
    parts = []
    for camera, track in enumerate(tracks):
        if len(track) >= _FEWEST_FRAMES:
            times, xy, errors = track[:, 0], track[:, 1:3], track[:, 3]
            instants = np.rint(times + cameras[camera, START])
            own = Observations.still(instants.astype(int), np.full(len(xy), camera), xy, errors)
            own = replace(
                own, velocity=np.gradient(xy, times, axis=0), time=times, instant=instants
            )
            firsts = np.unique(instants, return_index=True)[1]
            parts.append(own[firsts[instants[firsts] >= 0]])
    return Observations.join(parts, apart=False).shared()
