"""A pair of cameras from matches, and one more from known points."""

from dataclasses import replace

import cv2
import numpy as np

from blur3d.deblur.rig.adjust import Estimate
from blur3d.deblur.rig.bundle import (
    PLACE,
    START,
    ZOOM,
    Rows,
    Sightings,
    directions,
    project,
    row_of,
)
from blur3d.deblur.rig.offsets import Guess
from blur3d.deblur.rig.uncertainty import ZOOMS

FEWEST_POINTS = 12
_MISS, _WARP = 0.006, 0.03
"""In focal lengths: how far a first pose may miss a point, and how far if its space is warped."""


def parallax(seen: Sightings, rows: Rows) -> float:
    """The usual widest angle between the rays to a point."""
    rays = directions(rows[seen.camera], seen.at)
    sums = np.zeros((seen.count, 3))
    np.add.at(sums, seen.point, rays)
    lengths = np.linalg.norm(sums, axis=1) / np.bincount(seen.point)
    return 2 * float(np.arccos(np.median(lengths).clip(max=1))) if seen.count else 0


def paired(estimate: Estimate, a: int, b: int, guess: Guess) -> tuple[float, Estimate] | None:
    """Two cameras from the essential matrix of the likeliest focal length, and their parallax."""
    count, trials = len(guess.pairs), []
    errors = np.full(2 * count, _MISS / 3)
    seen = Sightings.still(
        np.arange(count).repeat(2), np.tile([a, b], count), guess.pairs.reshape(-1, 2), errors
    )
    for zoom in ZOOMS if estimate.free[[a, b], ZOOM].any() else (1.0,):
        trial = replace(estimate, rows=estimate.rows.copy(), placed=[a, b])
        zooms = np.where(estimate.free[[a, b], ZOOM], zoom, 1)
        first, second = (guess.pairs / zooms[:, None]).swapaxes(0, 1).copy()
        try:
            essential, _ = cv2.findEssentialMat(
                first, second, np.eye(3), cv2.RANSAC, 0.99, _MISS / zoom, 300
            )
        except cv2.error:  # Points that coincide leave its polynomial without terms.
            continue
        if essential is not None:
            _, turn, shift, _ = cv2.recoverPose(essential[:3], first, second, np.eye(3))
            trial.rows[b, :ZOOM] = _row(turn, shift)[:ZOOM]
            trial.rows[[a, b], ZOOM] = np.log(zooms)
            trials.append((trial.adjust_to(seen, 2), trial))
    if not trials:
        return None
    _, best = min(trials, key=lambda trial: trial[0])
    best.rows[b, START] = guess.offset
    best.rows[b, PLACE] /= np.linalg.norm(best.rows[b, PLACE])
    return parallax(seen, best.rows), best


def resection(
    row: Rows, points: np.ndarray, spots: np.ndarray, zooming: bool
) -> tuple[Rows, np.ndarray]:
    """The camera that sees most of the points near their spots, and which of them fit closely.

    Space may still be warped, so that is judged by a camera with any 3×4 matrix.
    """
    best, fits, top = row.copy(), np.zeros(len(points), bool), 0.0
    for zoom in np.geomspace(ZOOMS[0], ZOOMS[-1], 8) if zooming else (1,):
        if len(points) >= FEWEST_POINTS:
            found, turn, shift, _ = cv2.solvePnPRansac(
                points,
                spots,
                np.diag([zoom, zoom, 1.0]),
                None,
                None,
                None,
                False,
                400,
                _WARP,
                flags=cv2.SOLVEPNP_AP3P,
            )
            if found:
                tried = np.r_[
                    _row(cv2.Rodrigues(turn)[0], shift)[:ZOOM], np.log(zoom), row[ZOOM + 1 :]
                ]
                misses = np.linalg.norm(project(tried, points) - spots, axis=1)
                if (score := np.sum(1 / (1 + (misses / _MISS) ** 2))) > top:
                    best, fits, top = tried, misses < _WARP, score
    whole = np.c_[points, np.ones(len(points))]
    equations = (
        np.dstack([np.tile(np.eye(2), (len(spots), 1, 1)), -spots])[..., None]
        * whole[:, None, None]
    ).reshape(-1, 2, 12)
    for most in (_WARP / 2, 2 * _MISS, _MISS) if fits.any() else ():
        own = equations[fits].reshape(-1, 12)
        seen = whole @ np.linalg.eigh(own.T @ own)[1][:, 0].reshape(3, 4).T
        fits = np.linalg.norm(seen[:, :2] - spots * seen[:, 2:], axis=1) < most * np.abs(seen[:, 2])
    return best, fits


def _row(turn: np.ndarray, shift: np.ndarray) -> Rows:
    """From camera_from_world."""
    return row_of(np.c_[turn.T, -turn.T @ shift])
