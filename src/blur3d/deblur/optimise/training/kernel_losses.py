"""The kernel model's four regularisers, and the masks' motion that two of them compare with."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.background.foreground import FOREGROUND
from blur3d.background.pixels import despeckle
from blur3d.deblur.model import kernel, losses
from blur3d.deblur.model.animation import POSITION
from blur3d.deblur.model.blur import BlurModel, KernelBlur
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.cameras import CameraBatch
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.crops import Crop
from blur3d.deblur.rendering.footprint import Taps

KERNEL_WEIGHTS = {
    "photometric": 1.0,
    "direction": 1e-3,
    "magnitude": 1e-3,
    "velocity_2d": 1e-4,
    "kernel": 0.1,
}
"""The poster gives no weights; these are ours."""


@dataclass(frozen=True, eq=False)
class KernelLosses:
    """For one step. Masks' places and velocities are in pixels, and NaN where not known."""

    weights: Mapping[str, float]
    focal: Float[np.ndarray, " view"]
    centroids: Float[np.ndarray, "body view 2"]
    velocities: Float[np.ndarray, "body view 2"]
    fastest: Sequence[float]

    def regularisers(
        self, blur: BlurModel, batch: CameraBatch, taps: Taps, bodies: Sequence[Body], time: int
    ) -> Tensor:
        """Their weighted sum in a frame, for a photometric loss that is a mean."""
        assert isinstance(blur, KernelBlur)
        places, times, cameras = taps.places[0] - 0.5, batch.times.detach(), batch.cameras.detach()
        focal = times.new_tensor(self.focal)
        terms = [("kernel", losses.kernel(taps.shares[..., None] / kernel.tap_shares(places)))]
        masks = zip(bodies, self.centroids, self.velocities, self.fastest, strict=True)
        for body, centroids, observed, fastest in masks:
            near = range(max(time - 2, body.frames.start), min(time + 3, body.frames.stop))
            path = body.animation.cut(near).controls[..., POSITION].mean(dim=1)
            terms.append(("direction", losses.direction(path.diff(dim=0) / body.pixel, rest=1)))
            if not (known := np.flatnonzero(np.isfinite(observed + centroids).all(axis=1))).size:
                continue
            offsets, depths, velocities = blur.offsets(body, cameras, times, places)
            # A shutter is open for a frame at most, so no tap lies beyond half a frame's motion.
            offsets_px = offsets * focal[:, None, None, None]
            terms.append(("magnitude", losses.magnitude(offsets_px, fastest / 2)))
            a = velocities * torch.stack([focal, focal, torch.ones_like(focal)], dim=1)
            parts = *map(times.new_tensor, (observed, centroids)), depths[:, 0].detach(), a
            terms.append(("velocity_2d", losses.velocity_2d(*(part[known] for part in parts))))
        return torch.stack([self.weights[name] * term for name, term in terms]).sum()


class MaskMotion:
    """Measures how the foreground's centroid moves around each body."""

    def __init__(self, context: FitContext, state: FitState):
        self._context, self._state = context, state
        self._centroid, self._fastest = cache(self._mask_centroid), defaultdict[int, float](float)

    def losses(self, crops: Sequence[Crop], bodies: Sequence[int]) -> KernelLosses:
        focal = np.array([self._state.views[crop.camera].camera.fx for crop in crops])
        instants = [self._context.stores[crop.camera].instants for crop in crops]
        intervals = np.array([np.ptp(each) / max(len(each) - 1, 1) for each in instants])
        before, centroids, after = focal[:, None] * [
            [
                [self._centroid(body, crop.camera, crop.frame + step) for crop in crops]
                for body in bodies
            ]
            for step in (-1, 0, 1)
        ]
        velocities = (after - before) / (2 * intervals[:, None])
        for body, speeds in zip(bodies, np.linalg.norm(velocities, axis=2), strict=True):
            self._fastest[body] = float(np.nanmax([self._fastest[body], *speeds]))
        fastest = [self._fastest[body] for body in bodies]
        return KernelLosses(self._context.kernel_weights, focal, centroids, velocities, fastest)

    def _mask_centroid(self, index: int, camera: int, frame: int) -> np.ndarray:
        """In focal lengths from the axis. NaN if the mask is cut off."""
        store, body, unknown = (
            self._context.stores[camera],
            self._state.bodies[index],
            np.full(2, np.nan),
        )
        if not 0 <= frame < len(store.instants) or len(body.frames) < 3:
            return unknown
        view = self._state.views[camera].resized(*store.thumbnail_shape[::-1])
        time = float(store.instants[frame] - self._state.movers.delays[camera])
        ends = body.position(torch.tensor([time - 0.5, time + 0.5])).numpy()
        pixel, depth = view.project(ends.mean(axis=0))
        radius = (body.radius + np.linalg.norm(ends[1] - ends[0]) / 2) * view.camera.fx / abs(depth)
        pixels = np.argwhere(despeckle(store.labels(frame) == FOREGROUND))[:, ::-1]
        pixels = pixels[np.linalg.norm(pixels - pixel, axis=1) < 1.2 * radius]
        if not len(pixels) or pixels.min() == 0 or (pixels + 1 == (view.width, view.height)).any():
            return unknown
        return view.camera.rays(pixels.mean(axis=0))[:2]
