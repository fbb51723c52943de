"""First poses from a subject that all cameras see whole."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.deblur.rig.adjust import Estimate
from blur3d.deblur.rig.bundle import (
    BEND,
    PLACE,
    READOUT,
    ZOOM,
    Rows,
    Sightings,
    project,
)
from blur3d.deblur.rig.figures import Figure
from blur3d.deblur.rig.things import Thing
from blur3d.geometry.least_squares import Problem

_AZIMUTHS = 8
_ELEVATION = 0.25
"""Cameras are first taken to look down by so many radians."""
_MOST_POINTS = 400
_SHARED_ERROR = 4
"""A landmark errs alike in all frames, so together they tell this many times less."""


def place_around(estimate: Estimate, figures: Sequence[Figure]) -> None:
    """Tries the second camera all round the subject, and puts each other where it fits best."""
    rows, trials = estimate.rows.copy(), []
    rows[:, :ZOOM] = [_facing(figure, 0) for figure in figures]
    free = estimate.free.copy()
    free[:, ZOOM:] = False
    seen = landmarks(figures, rows)
    for azimuth in 2 * np.pi * (np.arange(_AZIMUTHS) + 0.4) / _AZIMUTHS:
        trial = replace(estimate, rows=rows.copy(), free=free, placed=[0])
        trial.rows[1, :ZOOM] = _facing(figures[1], azimuth)
        for camera in range(1, len(figures)):
            if camera > 1:
                trial.rows[camera, :ZOOM] = _best_facing(trial, figures[camera], camera, seen)
            trial.placed.append(camera)
            cost = trial.adjust_to(seen[seen.camera <= camera].shared(), 2, rounds=8)
        trials.append((cost, trial.rows))
    estimate.rows, estimate.placed = (
        min(trials, key=lambda trial: trial[0])[1],
        list(range(len(figures))),
    )


def loosely_adjusted(estimate: Estimate, figures: Sequence[Figure], still: Sightings) -> None:
    """Gives the estimate the covariance that the landmarks and these matches leave."""
    estimate.free = estimate.free.copy()
    estimate.rows[estimate.free[:, READOUT], READOUT] = 0
    estimate.free[:, READOUT] = False
    estimate.free[:, BEND] &= bool(len(still))
    seen = landmarks(figures, estimate.rows)
    seen = Sightings.join([replace(seen, whiten=seen.whiten / _SHARED_ERROR), still])
    cameras = estimate.table()
    problem = Problem([estimate.term(cameras, seen)], 2).solve(20 * bool(len(still)))
    estimate.rows, estimate.covariance = cameras.values, problem.covariance(cameras)


def landmarks(figures: Sequence[Figure], rows: Rows) -> Sightings:
    """At the instants at which all cameras see the subject."""
    things = map(Thing, zip(*(figure.landmarks for figure in figures), strict=True))
    seen = Sightings.join([thing.sightings(rows) for thing in things])
    seen = seen[np.bincount(seen.point)[seen.point] == len(figures)].shared()
    return seen[seen.point % (1 + seen.count // _MOST_POINTS) == 0].shared()


def _facing(figure: Figure, azimuth: float) -> np.ndarray:
    """A pose that sees the subject, at the origin with z up, in its place and size."""
    at = np.array([mark.reel.normalised(mark.pixels) for mark in figure.landmarks])
    size = np.std((at - at.mean(0)) @ figure.downwards)
    away = np.r_[
        np.cos(_ELEVATION) * np.array([np.cos(azimuth), np.sin(azimuth)]), np.sin(_ELEVATION)
    ]
    in_camera = [[*at.mean((0, 1)), 1], [*figure.downwards, 0]]
    turn = Rotation.align_vectors([-away, [0, 0, -1]], in_camera, [np.inf, 1])[0]
    return np.r_[turn.as_rotvec(), away * 0.15 / size]


def _best_facing(estimate: Estimate, figure: Figure, camera: int, seen: Sightings) -> np.ndarray:
    own, points = (
        seen[seen.camera == camera],
        seen[seen.camera < camera].triangulated(estimate.rows),
    )
    rows = np.tile(estimate.rows[camera], (3 * _AZIMUTHS, 1))
    rows[:, :ZOOM] = [_facing(figure, 2 * np.pi * k / len(rows)) for k in range(len(rows))]
    rows[:, PLACE] += np.median(points, axis=0)
    misses = (project(row, points[own.point]) - own.at for row in rows)
    return rows[np.argmin([np.abs(miss - miss.mean(0)).sum() for miss in misses]), :ZOOM]
