"""The objective of a fit, and its estimate from one frame in a few cameras.

    E = Σ_frames [ mean_cameras Σ_pixels ρ(tone(render) − tone(recorded)) + P_motion + P_cameras ]

`render` is the mean of the splats' pictures over the exposure, before the camera's plate, and ρ is
Charbonnier's loss. `priors` has P_motion, and `corrections` P_cameras. Under the kernel model ρ is
the square, and `kernel_losses` take the place of the prior on the path.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from blur3d.deblur.model.body import Body, together
from blur3d.deblur.optimise.context import FitState
from blur3d.deblur.optimise.crops import Crop, camera_batch, taps_and_keys
from blur3d.deblur.optimise.training.corrections import Corrections
from blur3d.deblur.optimise.training.kernel_losses import KernelLosses
from blur3d.deblur.optimise.training.parameters import DescentConfig
from blur3d.deblur.optimise.training.priors import Priors
from blur3d.deblur.rendering.footprint import Taps
from blur3d.deblur.rendering.loss import photometric_loss
from blur3d.deblur.rendering.rasterize import rasterize

_TOLERANCE = 0.03
"""Errors in tone far above this count as their size, and not as its square."""


@dataclass(frozen=True, eq=False)
class Batch:
    """One step's share of the footage, and a snapshot of the motion and the cameras."""

    time: int
    crops: Sequence[Crop]
    state: FitState
    """Its first bodies are being trained, one for each of `priors`."""
    priors: Sequence[Priors]
    corrections: Tensor
    kernel: KernelLosses | None

    @property
    def trained(self) -> Sequence[Body]:
        return self.state.bodies[: len(self.priors)]


class Objective:
    """E on one batch, in pixels of a full frame.

    It comes in two halves, so that one step's rendering can run beside the next one's posing.
    Nothing in it waits for a GPU, except under the kernel model.
    """

    def __init__(self, batch: Batch, rig: Corrections, config: DescentConfig, phase: float):
        """Poses the bodies. `phase`, from 0 to 1, chooses the taps that take the backward pass."""
        self.batch, self._rig, self._matrices = batch, rig, rig.matrices(batch.corrections)
        crops, movers = batch.crops, batch.state.movers
        self._cameras = cameras = camera_batch(crops, movers, *self._matrices)
        count, keys = taps_and_keys(crops, config.spacing_px)
        if any(body.animation.detail.requires_grad for body in batch.trained):
            keys = 9  # A bounce is a corner.
        self._taps = movers.blur.taps(movers.bodies, cameras.cameras, cameras.times, count)
        self._sampled = (
            None
            if batch.kernel
            else _stratified(self._taps.places.shape[1], config.backward_share, phase)
        )
        gains = batch.state.gains[[crop.camera for crop in crops]]
        self._posed = cameras.poses(movers.bodies, movers.blur, keys), self._taps.shares, gains
        self._leaves = [each.detach().requires_grad_(each.requires_grad) for each in self._posed]

    def backward_data(self, splats: Sequence[Tensor]) -> Tensor:
        """Takes the photometric loss back to the trained bodies' `splats`. Returns their area."""
        batch, (poses, shares, gains) = self.batch, self._leaves
        live = [replace(body, splats=own) for body, own in zip(batch.trained, splats, strict=True)]
        skinned = together([*live, *batch.state.bodies[len(live) :]])
        taps, targets = (
            Taps(self._taps.places, shares, self._sampled),
            [c.target for c in batch.crops],
        )
        raster = rasterize(skinned, poses, taps, [target.far for target in targets])
        tolerance = 1.0 if batch.kernel else _TOLERANCE  # So wide a tolerance gives the square.
        weight = batch.kernel.weights["photometric"] if batch.kernel else 1
        pixel = batch.crops[0].scale ** 2 / len(targets)
        loss = photometric_loss(raster.layers, targets, gains, tolerance)
        (loss * (weight * pixel * tolerance / _TOLERANCE)).backward()
        return raster.areas.sum() * pixel

    def backward_motion(self, area: Tensor) -> None:
        """Takes that loss on to the motion and the cameras, together with the priors."""
        batch, kernel = self.batch, self.batch.kernel
        pairs = zip(batch.priors, batch.trained, strict=True)
        costs = [own.cost(body.animation, batch.time, steady=not kernel) for own, body in pairs]
        if batch.corrections.requires_grad:
            costs.append(area * self._rig.cost(*self._matrices))
        if kernel:
            inputs = batch.state.movers.blur, self._cameras, self._taps, batch.trained
            costs.append(kernel.regularisers(*inputs) * area / (2 * _TOLERANCE))
        posed = zip(self._posed, self._leaves, strict=True)
        costs += [(own * leaf.grad).sum() for own, leaf in posed if leaf.grad is not None]
        torch.autograd.backward(costs)


def _stratified(taps: int, share: float, phase: float) -> tuple[int, ...]:
    count = int(np.ceil(share * taps))
    return tuple(((np.arange(count) + phase) * taps / count).astype(int).tolist())
