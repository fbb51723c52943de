"""One person or animal through a video, and the joining of unnamed poses into individuals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

LEAST_SCORE = 0.5
_LONGEST_GAP = 30
"""Frames, after which a person without a name is taken for another."""

Pose = Float[np.ndarray, "joint 3"]
"""Each joint's u, v and score."""


@dataclass(frozen=True, eq=False)
class Individual:
    name: str
    """Empty if the file gives none."""
    joints: list[str]
    frames: Int[np.ndarray, " frame"]
    pixels: Float[np.ndarray, "frame joint 2"]
    """NaN where the estimator was not confident."""
    scores: Float[np.ndarray, "frame joint"]
    is_labelled: bool
    """Whether all its points were placed by hand, so that none is a false detection."""


def individual_of(name: str, joints: list[str], poses: dict[int, Pose]) -> Individual:
    frames = np.array(sorted(poses), int)
    values = np.array([poses[frame][: len(joints)] for frame in frames]).reshape(-1, len(joints), 3)
    scores = np.nan_to_num(values[..., 2], nan=1).clip(0, 1)
    return Individual(
        name, joints, frames, confident(values), scores, np.isnan(values[..., 2]).all()
    )


def point_names(individuals: Sequence[Individual]) -> list[list[str]]:
    """The joints' own if there is one individual, and else with the individual's before them."""
    if len(individuals) == 1:
        return [individuals[0].joints]
    names = [each.name for each in individuals]
    if not all(names) or len(set(names)) < len(names):
        names = [f"subject{count}" for count in range(1, len(names) + 1)]
    pairs = zip(names, individuals, strict=True)
    return [[f"{name}_{joint}" for joint in each.joints] for name, each in pairs]


def confident(poses: np.ndarray) -> np.ndarray:
    """Their pixels, or NaN. A point without a score was placed by hand."""
    is_sure = ~(poses[..., 2:] < LEAST_SCORE) & np.isfinite(poses[..., :2]).all(-1, keepdims=True)
    return np.where(is_sure, poses[..., :2], np.nan)


def linked(frames: dict[int, list[Pose]]) -> list[dict[int, Pose]]:
    """Joins poses into tracks, each to the nearest of the last poses.

    If someone came or went, a pose that is further than its own size from all starts a new track.
    """
    tracks: list[dict[int, Pose]] = []
    for frame in sorted(frames):
        poses = [pose for pose in frames[frame] if np.isfinite(confident(pose)).any()]
        live = [track for track in tracks if frame - next(reversed(track)) <= _LONGEST_GAP]
        lasts = [track[next(reversed(track))] for track in live]
        gaps = np.reshape([[_gap(a, b) for b in poses] for a in lasts], (len(live), len(poses)))
        pairs = zip(*linear_sum_assignment(gaps), strict=True)
        most = np.inf if len(live) == len(poses) else 1
        taken = {new: live[old] for old, new in pairs if gaps[old, new] < most}
        for index, pose in enumerate(poses):
            if index not in taken:
                tracks.append(taken.setdefault(index, {}))
            taken[index][frame] = pose
    return tracks


def _gap(first: Pose, second: Pose) -> float:
    """The median distance between two poses' joints, as a share of their size."""
    both = np.array([confident(first), confident(second)])
    gaps = np.linalg.norm(both[0] - both[1], axis=1)
    size = np.max(np.nanmax(both, axis=1) - np.nanmin(both, axis=1))
    return float(np.nanmedian(gaps) / (size + 1)) if np.isfinite(gaps).any() else 1.0
