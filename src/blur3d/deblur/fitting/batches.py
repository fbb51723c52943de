"""Drawing pixels from the footage, around where bodies appear."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from blur3d.deblur.fitting.footage import Footage
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.sight import Sight

_MARGIN = 0.12
"""Of a body's size in the image, on every side."""


@dataclass(frozen=True, eq=False)
class Batch:
    sight: Sight
    cameras: Int[Tensor, " group"]
    frames: Float[Tensor, " group"]
    """When each was recorded, in frames by its camera's clock."""
    observed: Float[Tensor, "group pixel 3"]
    plate: Float[Tensor, "group pixel 3"]
    valid: Float[Tensor, "group pixel"]


@dataclass(frozen=True, eq=False)
class Evidence:
    """The footage with the static disparity at each of its pixels."""

    footage: Footage
    disparity: Float[np.ndarray, "camera height width"]

    def batch(
        self,
        cameras: Int[np.ndarray, " group"],
        frames: Int[np.ndarray, " group"],
        pixels: Int[np.ndarray, "group pixel 2"],
        device: torch.device | None = None,
    ) -> Batch:
        camera, x, y = cameras[:, None], pixels[..., 0], pixels[..., 1]
        views = [self.footage.views[index] for index in cameras]
        sight = Sight.of(views, pixels, self.disparity[camera, y, x], device)
        observed, plate = self.footage.look(camera, frames[:, None], y, x)
        parts = (
            cameras,
            (frames + self.footage.lags[cameras, frames]).astype(np.float32),
            observed,
            plate,
            self.footage.valid[camera, y, x].astype(np.float32),
        )
        return Batch(sight, *(torch.as_tensor(part, device=device) for part in parts))

    def pixel_size(self, points: Float[np.ndarray, "n 3"]) -> float:
        """The usual length of a pixel at these points."""
        views = self.footage.views
        return float(np.median([np.abs(v.project(points)[1]) / v.camera.fx for v in views]))


@torch.no_grad()
def swept(body: Body, times: np.ndarray, shutter: float) -> Float[np.ndarray, "time tap point 3"]:
    """The body's outline at the start, middle and end of exposures."""
    instants = body.origin.new_tensor(times[:, None] + np.array([-0.5, 0, 0.5]) * shutter)
    return body.place(body.outline, instants, rounds=5).cpu().numpy()


class Windows:
    """For each body, time and camera, the rectangle of pixels that the body may cross."""

    def __init__(
        self,
        evidence: Evidence,
        bodies: Sequence[Body],
        times: np.ndarray,
        delays: Tensor,
        shutter: float,
    ):
        self.evidence, self.times = evidence, times
        footage, late = evidence.footage, delays.detach().round().long().tolist()
        found, streaks = [np.empty((0, 8), int)], [np.zeros(0)]
        for owner, body in enumerate(bodies):
            rows = np.flatnonzero(np.isin(times, body.motion.frames))
            points = swept(body, times[rows], shutter)
            for camera, view in enumerate(footage.views if len(rows) else ()):
                pixels, depths = view.project(points)
                low, high = pixels.min(axis=(1, 2)), pixels.max(axis=(1, 2))
                margin = 2 + _MARGIN * np.ptp(pixels[:, 1], axis=1).min(axis=1, keepdims=True)
                size, frames = (view.width, view.height), times[rows] + late[camera]
                low, high = (low - margin).clip(0, size), (high + margin + 1).clip(0, size)
                shown = (high - low >= 2).all(axis=1) & (depths.min(axis=(1, 2)) > 0)
                shown &= (frames >= 0) & (frames < footage.frame_count)
                labels = np.broadcast_arrays(owner, rows, camera, frames)
                found.append(np.column_stack([*labels, low, high]).astype(int)[shown])
                lengths = np.linalg.norm(np.diff(pixels[shown, :, ::8], axis=1), axis=-1)
                streaks.append(lengths.sum(axis=1).mean(axis=1))
        table = np.concatenate(found)
        self.owners, self.rows, self.cameras, self.frames = table[:, :4].T
        self._low, self._high = table[:, None, 4:6], table[:, None, 6:]
        self.streaks_px = np.concatenate(streaks)

    def __len__(self) -> int:
        return len(self.owners)

    def batch(
        self,
        chosen: np.ndarray,
        count: int,
        rng: np.random.Generator,
        device: torch.device | None = None,
    ) -> Batch:
        """`count` random pixels of each chosen window."""
        low, high = self._low[chosen], self._high[chosen]
        pixels = (low + rng.random((len(chosen), count, 2)) * (high - low)).astype(int)
        return self.evidence.batch(self.cameras[chosen], self.frames[chosen], pixels, device)
