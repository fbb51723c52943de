"""What is asked of motion besides matching the footage, in pixels and frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from blur3d.deblur.fitting.batches import Batch
from blur3d.deblur.fitting.bench import Bench
from blur3d.deblur.fitting.tracking import Track
from blur3d.deblur.model import losses
from blur3d.deblur.model.blur import Taps
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.motion import Motion

POSTER_WEIGHTS = {
    "photometric": 1.0,
    "direction": 1e-3,
    "magnitude": 1e-3,
    "velocity_2d": 1e-4,
    "kernel": 0.1,
}
"""The poster gives no weights; these are ours."""

_JERK, _DETAIL, _TURN, _BEND, _BEND_RATE = 8e-5, 3e-5, 1e-4, 1e-4, 1e-4


def _robust(vectors: Tensor, scale: float) -> Tensor:
    """Square for short vectors, and ever flatter beyond `scale`, so that a bounce costs little."""
    return (vectors.square().sum(dim=-1) / scale**2).log1p().sum() * scale


def smooth_path(motion: Motion, pixel: float, stiffness: float) -> Tensor:
    """Little jerk, and no detail but where the footage insists."""
    jerk, detail = motion.path.diff(n=3, dim=0) / pixel, motion.detail / pixel
    return stiffness * _JERK * _robust(jerk, 2) + _DETAIL * (
        _robust(detail, 0.3) + 2 * _robust(detail.diff(n=3, dim=0), 0.3)
    )


def smooth_pose(body: Body, motion: Motion, pixel: float) -> Tensor:
    """A steady turn, and a small, slow bend."""
    rim = 2 * body.reach / pixel * normalize(motion.turn, dim=1)
    penalty = _TURN * _robust(rim.diff(n=2, dim=0), 2)
    if body.bends:
        bend = motion.bend / pixel
        penalty = (
            penalty + _BEND * _robust(bend, 1) + _BEND_RATE * _robust(bend.diff(n=2, dim=0), 1)
        )
    return penalty


@dataclass(frozen=True, eq=False)
class MaskMotion:
    """How an object's masks move, in focal lengths from the principal point."""

    centroids: Float[Tensor, "time camera 2"]
    velocities: Float[Tensor, "time camera 2"]

    @classmethod
    def of(cls, body: Body, bench: Bench) -> "MaskMotion":
        track, frame_count = _nearest(bench.tracks, body), bench.evidence.footage.frame_count
        centroids = np.full((frame_count + 2, *track.centroids.shape[1:]), np.nan, np.float32)
        centroids[1 + track.first :][: len(track.centroids)] = track.centroids
        parts = centroids[1:-1], (centroids[2:] - centroids[:-2]) / 2
        return cls(*(torch.from_numpy(part).to(bench.device) for part in parts))


def _nearest(tracks: Sequence[Track], body: Body) -> Track:
    """The track that a body was made from."""

    def distance(track: Track) -> float:
        frames = np.intersect1d(track.frames, body.motion.frames)
        path = body.motion.position(torch.tensor(frames, dtype=torch.float32)).numpy()
        gaps = np.linalg.norm(track.positions[frames - track.first] - path, axis=1)
        return float(np.median(gaps)) if len(frames) else np.inf

    return min(tracks, key=distance)


def poster_terms(
    motion: Motion,
    masks: MaskMotion,
    pixel: float,
    batch: Batch,
    times: Tensor,
    taps: Taps,
    index: int,
) -> Mapping[str, Tensor]:
    """The poster's four regularisers for the body whose taps are at `index`."""
    sight, rows = batch.sight, times.detach().round().long().clamp(0, len(masks.centroids) - 1)
    centroids, observed = (
        masks.centroids[rows, batch.cameras],
        masks.velocities[rows, batch.cameras],
    )
    # No shutter is open for longer than a frame, so no tap lies beyond half a frame's motion.
    limit = float(masks.velocities.nan_to_num().norm(dim=-1).max() * sight.focal.max()) / 2
    terms = {
        "direction": losses.direction(motion.path.diff(dim=0) / pixel, rest=1),
        "magnitude": losses.magnitude(taps.offsets_px[index], limit),
        "kernel": losses.kernel(taps.weights[index]),
    }
    known = (centroids + observed).isfinite().all(dim=1) & motion.exists(times)
    if known.any():
        rotation, focal, when = (
            sight.rotation[known],
            sight.focal[known],
            times[known, None].detach(),
        )
        depths = ((motion.position(when) - sight.position[known, None]) @ rotation)[
            :, 0, 2
        ].detach()
        a = (motion.velocity(when) @ rotation)[:, 0] * torch.nn.functional.pad(
            focal, (0, 1), value=1
        )
        terms["velocity_2d"] = losses.velocity_2d(
            observed[known] * focal, centroids[known] * focal, depths, a
        )
    return terms
