"""The kernel model's regularisers, which take the place of our prior on the path."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from blur3d.background.foreground import FOREGROUND
from blur3d.background.pixels import despeckle
from blur3d.deblur.model import kernel, losses
from blur3d.deblur.model.animation import POSITION
from blur3d.deblur.model.blur import Kernel
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.filming import Takes
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.shots import Shot
from blur3d.deblur.render.splatting import Taps

POSTER_WEIGHTS = {
    "photometric": 1.0,
    "direction": 1e-3,
    "magnitude": 1e-3,
    "velocity_2d": 1e-4,
    "kernel": 0.1,
}
"""The poster gives no weights; these are ours."""
SQUARED = 1.0
"""A tolerance so wide that the photometric loss is the poster's squared error."""


class PosterLosses:
    def __init__(
        self, context: FitContext, estimate: FitState, blur: Kernel, bodies: Sequence[Body]
    ):
        self._context, self._estimate, self._blur = context, estimate, blur
        self.photometric = context.poster_weights["photometric"]
        self._centroid = cache(self._mask_centroid)
        self._fastest_px = dict.fromkeys(bodies, 0.0)

    def regularisers(
        self,
        shots: Sequence[Shot],
        takes: Takes,
        taps: Taps,
        bodies: Sequence[Body],
        near: Sequence[Body],
    ) -> Tensor:
        """Weighted, for a photometric loss that is a mean. `near` are `bodies` under autograd."""
        places, times, cameras = taps.places[0] - 0.5, takes.times.detach(), takes.cameras.detach()
        focal = times.new_tensor([self._estimate.views[shot.camera].camera.fx for shot in shots])
        terms = [("kernel", losses.kernel(taps.shares[..., None] / kernel.tap_shares(places)))]
        for body, learning in zip(bodies, near, strict=True):
            path = learning.animation.controls[..., POSITION].mean(dim=1)
            terms.append(("direction", losses.direction(path.diff(dim=0) / body.pixel, rest=1)))
            masks = [
                [self._centroid(body, s.camera, s.frame + d) for d in (-1, 0, 1)] for s in shots
            ]
            before, centroids, after = times.new_tensor(np.array(masks)).unbind(dim=1)
            spacing = [self._context.footages[shot.camera].instants for shot in shots]
            frames = times.new_tensor([np.ptp(each) / max(len(each) - 1, 1) for each in spacing])
            observed = (after - before) * (focal / (2 * frames))[:, None]
            if not (known := (observed + centroids).isfinite().all(dim=1)).any():
                continue
            fastest = max(self._fastest_px[body], observed[known].norm(dim=1).max().item())
            self._fastest_px[body] = fastest
            offsets, depths, velocities = self._blur.offsets(learning, cameras, times, places)
            # A shutter is open for a frame at most, so no tap lies beyond half a frame's motion.
            terms.append(
                ("magnitude", losses.magnitude(offsets * focal[:, None, None, None], fastest / 2))
            )
            a = velocities * torch.stack([focal, focal, torch.ones_like(focal)], dim=1)
            parts = observed, centroids * focal[:, None], depths[:, 0].detach(), a
            terms.append(("velocity_2d", losses.velocity_2d(*(part[known] for part in parts))))
        return torch.stack(
            [self._context.poster_weights[name] * term for name, term in terms]
        ).sum()

    def _mask_centroid(self, body: Body, camera: int, frame: int) -> np.ndarray:
        """Of what changed around a body, in focal lengths from the axis. NaN if it is cut off."""
        footage, unknown = self._context.footages[camera], np.full(2, np.nan)
        if not 0 <= frame < len(footage.instants) or len(body.frames) < 3:
            return unknown
        view = self._estimate.views[camera].resized(*footage.small_shape[::-1])
        time = float(footage.instants[frame] - self._estimate.movers.delays[camera].item())
        ends = body.position(body.rest.new_tensor([time - 0.5, time + 0.5])).detach().cpu().numpy()
        (pixel, depth), changed = (
            view.project(ends.mean(axis=0)),
            footage.marks(frame) == FOREGROUND,
        )
        radius = (body.reach + np.linalg.norm(ends[1] - ends[0]) / 2) * view.camera.fx / abs(depth)
        pixels = np.argwhere(despeckle(changed))[:, ::-1]
        pixels = pixels[np.linalg.norm(pixels - pixel, axis=1) < 1.2 * radius]
        if not len(pixels) or pixels.min() == 0 or (pixels + 1 == (view.width, view.height)).any():
            return unknown
        return view.camera.rays(pixels.mean(axis=0))[:2]
