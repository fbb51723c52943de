"""The delays at which the rays through the centroids of what moves meet best.

With few cameras, a body can bend to fit clips that are out of step, and then no one camera looks
late. A centroid needs no body, but is only roughly the same point from all sides: this is a hint.
"""

import numpy as np
from jaxtyping import Float

from blur3d.background.foreground import FOREGROUND
from blur3d.background.pixels import despeckle
from blur3d.deblur.optimise.context import FitContext
from blur3d.deblur.optimise.footage import Footage
from blur3d.deblur.rig.bundle import START, Rows, Sightings, row_of
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.least_squares import Problem, Table

_REACH = 30
"""The frames that are used on each side of the given one."""
_CENTROID_ERROR = 0.1
"""Of the silhouette's spread."""
_ROUNDS, _FEWEST_FRAMES = 6, 4
_EVIDENCE = 0.25
"""Delays must leave less than this share of the squared misses."""
_LEAST_DELAY = 0.3
"""In frames. Training finds smaller ones."""


def hinted_delays(context: FitContext, time: int, most: int) -> Float[np.ndarray, " camera"] | None:
    """In frames, from those around `time`. None unless they meet far better than with none."""
    if most < 1:
        return None
    tracks = [_track(*own, time) for own in zip(context.footages, context.given, strict=True)]
    rows = np.array([row_of(view.world_from_camera) for view in context.given])
    spread, misses = np.zeros_like(rows), []
    spread[:, START] = most
    for _ in range(_ROUNDS):
        if (seen := _sighted(tracks, rows)).count < _FEWEST_FRAMES:
            return None
        cameras, points = Table(rows, spread, 0), Table(seen.located(rows)[0], 10)
        term = seen.term(cameras, points)
        misses.append(np.median(np.square(term.lengths())))
        Problem([term]).solve(5)
        rows = cameras.values
        rows[:, START] -= np.median(rows[:, START])
    delays = -rows[:, START]
    clear = misses[-1] < _EVIDENCE * misses[0] and _LEAST_DELAY < np.abs(delays).max() <= most
    return delays if clear else None


def _track(footage: Footage, view: Viewpoint, time: int) -> Float[np.ndarray, "frames 4"]:
    """Each whole silhouette's instant, normalised centroid and standard error."""
    lens, track = view.resized(*footage.small_shape[::-1]).camera, []
    for frame in np.flatnonzero(np.abs(footage.instants - time) <= _REACH).tolist():
        mask = despeckle(footage.marks(frame) == FOREGROUND)
        if mask.sum() > 1 and not (mask[[0, -1]].any() or mask[:, [0, -1]].any()):
            at = lens.rays(np.argwhere(mask)[:, ::-1].astype(float))[:, :2]
            error = _CENTROID_ERROR * np.linalg.norm(at.std(axis=0))
            track.append([footage.instants[frame], *at.mean(axis=0), error])
    return np.reshape(track, (-1, 4))


def _sighted(tracks: list[np.ndarray], rows: Rows) -> Sightings:
    """At each whole frame of the scene, by the nearest of each camera's own."""
    parts = []
    for camera, track in enumerate(tracks):
        if len(track) >= _FEWEST_FRAMES:
            times, at = track[:, 0], track[:, 1:3]
            instants = np.rint(times + rows[camera, START])
            kept = np.unique(instants, return_index=True)[1]
            kept = kept[instants[kept] >= 0]
            own = Sightings(
                instants.astype(int),
                np.full(len(times), camera),
                at,
                np.eye(2) / track[:, 3, None, None],
                np.gradient(at, times, axis=0),
                times,
                np.zeros(len(times)),
                instants,
            )
            parts.append(own[kept])
    return Sightings.join(parts, apart=False).shared()
