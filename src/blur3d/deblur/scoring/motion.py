"""Errors of paths and velocities, with each true object matched to a fitted one."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment


@dataclass(frozen=True, eq=False)
class ScoredPath:
    """An object's positions, and its velocities in units a second, in the frames that it is in."""

    frames: Int[np.ndarray, " n"]
    positions: Float[np.ndarray, "n 3"]
    velocities: Float[np.ndarray, "n 3"]


@dataclass(frozen=True)
class MotionScore:
    """Lengths are in scene units. Errors are root mean squares over the frames that both have."""

    fitted_object: int
    frames: int
    offset: float
    """The constant distance between the paths: the two may follow different points of a body."""
    path_error: float
    """With that offset removed."""
    path_extent: float
    """The diagonal of the true path's bounding box."""
    velocity_error: float
    rms_speed: float
    speed_cosine: float
    """Between the two series of speeds."""
    path_cosine: float
    """Between the two paths, each about its own mean so that the world's origin plays no part."""

    @property
    def relative_path_error(self) -> float:
        return self.path_error / self.path_extent if self.path_extent else np.nan

    @property
    def relative_velocity_error(self) -> float:
        return self.velocity_error / self.rms_speed if self.rms_speed else np.nan


def score_motion(
    fitted: Mapping[int, ScoredPath], truth: Mapping[int, ScoredPath]
) -> dict[int, MotionScore | None]:
    """For each true object, the score of its nearest fitted one; None if none is left for it."""
    pairs = [[_compare(key, fitted[key], true) for key in fitted] for true in truth.values()]
    distances = np.array(
        [[np.hypot(s.offset, s.path_error) if s else np.nan for s in row] for row in pairs]
    ).reshape(len(truth), len(fitted))
    costs = np.nan_to_num(distances, nan=1 + 2 * np.nansum(distances))
    matches = dict(zip(*linear_sum_assignment(costs), strict=True))
    return {
        key: pairs[row][matches[row]] if row in matches else None for row, key in enumerate(truth)
    }


def _compare(key: int, fitted: ScoredPath, truth: ScoredPath) -> MotionScore | None:
    shared, mine, theirs = np.intersect1d(fitted.frames, truth.frames, return_indices=True)
    if not len(shared):
        return None
    path, true_path = fitted.positions[mine], truth.positions[theirs]
    velocity, true_velocity = fitted.velocities[mine], truth.velocities[theirs]
    offset = (path - true_path).mean(0)
    return MotionScore(
        fitted_object=key,
        frames=len(shared),
        offset=float(np.linalg.norm(offset)),
        path_error=_rms(path - true_path - offset),
        path_extent=float(np.linalg.norm(np.ptp(true_path, axis=0))),
        velocity_error=_rms(velocity - true_velocity),
        rms_speed=_rms(true_velocity),
        speed_cosine=_cosine(*np.linalg.norm([velocity, true_velocity], axis=-1)),
        path_cosine=_cosine(path - path.mean(0), true_path - true_path.mean(0)),
    )


def _rms(vectors: Float[np.ndarray, "n 3"]) -> float:
    return float(np.sqrt(np.square(vectors).sum(-1).mean()))


def _cosine(a: np.ndarray, b: np.ndarray) -> float:
    lengths = np.linalg.norm(a) * np.linalg.norm(b)
    return float(np.vdot(a, b) / lengths) if lengths else np.nan
