"""The relative pose of two cameras from matches, and the resection of one more."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import Bool

from blur3d.deblur.rig.adjust.bundle import Bundle, adjust
from blur3d.deblur.rig.adjust.uncertainty import LOG_FOCALS
from blur3d.deblur.rig.cameras import (
    CENTRE,
    LOG_FOCAL,
    POSE,
    START,
    ImagePoints,
    Parameters,
    Points,
    parameters_of,
    project,
)
from blur3d.deblur.rig.initialise.offsets import Offset
from blur3d.deblur.rig.observations import Observations, thinned


@dataclass(frozen=True)
class PoseConfig:
    fewest_points: int = 12
    """Twice the six points that any projective camera fits."""
    miss: float = 0.006
    """In focal lengths: how far a first pose, with no distortion or readout, may miss a point."""
    warp: float = 0.03
    """In focal lengths: how far it may miss if wrong focal lengths have warped the points."""


CONFIG = PoseConfig()


def relative_pose(bundle: Bundle, a: int, b: int, offset: Offset) -> tuple[float, Bundle] | None:
    """Places two cameras by the essential matrix of the likeliest lens. Gives the parallax too."""
    pairs, zooming, trials = thinned(offset.pairs, 150), bundle.free[[a, b], LOG_FOCAL], []
    points, cameras = np.arange(len(pairs)).repeat(2), np.tile([a, b], len(pairs))
    seen = Observations.still(points, cameras, pairs.reshape(-1, 2), CONFIG.miss / 3)
    for log_focal in LOG_FOCALS if zooming.any() else (0,):
        first, second = (pairs / np.exp(log_focal * zooming)[:, None]).swapaxes(0, 1).copy()
        miss = CONFIG.miss / np.exp(log_focal)
        try:
            essential, _ = cv2.findEssentialMat(
                first, second, np.eye(3), cv2.RANSAC, 0.99, miss, 300
            )
        except cv2.error:  # Points that coincide leave its polynomial without terms.
            continue
        if essential is not None:
            _, turn, shift, _ = cv2.recoverPose(essential[:3], first, second, np.eye(3))
            trial = replace(bundle, placed=(a, b)).with_values((b, POSE), _pose(turn, shift))
            trial = trial.with_values(([a, b], LOG_FOCAL), log_focal * zooming)
            trials.append(adjust(trial, [seen]))
    if not trials:
        return None
    best = min(trials, key=lambda trial: trial.problem.cost()).bundle
    best.cameras[b, CENTRE] /= np.linalg.norm(best.cameras[b, CENTRE])
    parallax = float(np.median(seen.parallax(best.cameras)))
    return parallax, best.with_values((b, START), offset.seconds)


def resect(
    camera: Parameters, points: Points, xy: ImagePoints, zooming: bool
) -> tuple[Parameters, Bool[np.ndarray, " n"]]:
    """Finds the pose and focal length that see most points near `xy`, and which fit closely.

    The points may still be warped, so the fit is judged with a projective camera, by the DLT.
    """
    best, fits, top = camera.copy(), np.zeros(len(points), bool), 0.0
    if len(points) < CONFIG.fewest_points:
        return best, fits
    for log_focal in np.linspace(LOG_FOCALS[0], LOG_FOCALS[-1], 8) if zooming else (0,):
        matrix = np.diag(np.exp([log_focal, log_focal, 0]))
        found, turn, shift, _ = cv2.solvePnPRansac(
            points, xy, matrix, None, None, None, False, 400, CONFIG.warp, flags=cv2.SOLVEPNP_AP3P
        )
        if found:
            tried = np.r_[_pose(cv2.Rodrigues(turn)[0], shift), log_focal, camera[LOG_FOCAL + 1 :]]
            misses = np.linalg.norm(project(tried, points) - xy, axis=1)
            if (score := np.sum(1 / (1 + (misses / CONFIG.miss) ** 2))) > top:
                best, fits, top = tried, misses < CONFIG.warp, score
    homogeneous = np.c_[points, np.ones(len(points))]
    crosses = np.dstack([np.tile(np.eye(2), (len(xy), 1, 1)), -xy])
    for most in (CONFIG.warp / 2, 2 * CONFIG.miss, CONFIG.miss) if fits.any() else ():
        dlt = np.einsum("nij,nk->nijk", crosses[fits], homogeneous[fits]).reshape(-1, 12)
        seen = homogeneous @ np.linalg.eigh(dlt.T @ dlt)[1][:, 0].reshape(3, 4).T
        fits = np.linalg.norm(seen[:, :2] - xy * seen[:, 2:], axis=1) < most * np.abs(seen[:, 2])
    return best, fits


def _pose(turn: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """From camera_from_world."""
    return parameters_of(np.c_[turn.T, -turn.T @ shift])[POSE]
