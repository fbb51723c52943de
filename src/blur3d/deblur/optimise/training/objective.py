"""The objective of a fit, and its estimate from some frames in a few cameras.

    E = Σ_frames [ mean_cameras Σ_pixels ρ(tone(render) − tone(recorded)) + P_motion + P_cameras ]

`render` is the mean of the splats' pictures over the exposure, before the camera's plate, and ρ is
Charbonnier's loss. `priors` has P_motion, and `corrections` P_cameras. Under the kernel model ρ is
the square, and `kernel_losses` take the place of the prior on the path.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from blur3d.deblur.model.body import together
from blur3d.deblur.optimise.context import FitState
from blur3d.deblur.optimise.crops import MOST_KEYS, Crop, camera_batch, key_count, tap_count
from blur3d.deblur.optimise.training.corrections import Corrections
from blur3d.deblur.optimise.training.kernel_losses import KernelLosses
from blur3d.deblur.optimise.training.parameters import DescentConfig
from blur3d.deblur.optimise.training.window import Snapshot
from blur3d.deblur.rendering.footprint import Taps
from blur3d.deblur.rendering.loss import photometric_loss
from blur3d.deblur.rendering.rasterize import rasterize

_TOLERANCE = 0.03
"""Errors in tone far above this count as their size, and not as its square."""


@dataclass(frozen=True, eq=False)
class Step:
    """One frame in a few cameras. Its time and its crops' instants are those of the window."""

    time: int
    crops: Sequence[Crop]
    phase: float
    """From 0 to 1. It chooses the taps that take the backward pass."""
    kernel: KernelLosses | None


@dataclass(frozen=True, eq=False)
class Minibatch:
    """Some steps, and a snapshot of the motion and the cameras."""

    steps: Sequence[Step]
    state: FitState
    """Its first bodies are those of `trained`."""
    trained: Sequence[Snapshot]
    corrections: Tensor


class Objective:
    """E on one batch, in pixels of a full frame.

    It comes in two halves, so that one batch's rendering can run beside the next one's posing.
    Nothing in it waits for a GPU, except under the kernel model.
    """

    def __init__(self, batch: Minibatch, rig: Corrections, config: DescentConfig):
        """Poses the bodies for all steps at once."""
        self.batch, self._rig, self._config = batch, rig, config
        self._matrices, movers = rig.matrices(batch.corrections), batch.state.movers
        crops = [crop for step in batch.steps for crop in step.crops]
        cameras = camera_batch(crops, movers, *self._matrices)
        keys = max(key_count(step.crops) for step in batch.steps)
        if not all(own.body.bends for own in batch.trained):
            keys = MOST_KEYS  # A rigid body may bounce, and its path is known to 0.05 px.
        edges = accumulate((len(step.crops) for step in batch.steps), initial=0)
        self._views = [slice(*ends) for ends in pairwise(edges)]
        self._cameras = [cameras[views] for views in self._views]
        self._taps = [
            movers.blur.taps(
                movers.bodies, own.cameras, own.times, tap_count(step.crops, config.spacing_px)
            )
            for own, step in zip(self._cameras, batch.steps, strict=True)
        ]
        gains = batch.state.gains[[crop.camera for crop in crops]]
        poses = cameras.poses(movers.bodies, movers.blur, keys)
        self._posed = poses, gains, *(taps.shares for taps in self._taps)
        self._leaves = [each.detach().requires_grad_(each.requires_grad) for each in self._posed]

    def backward_data(self, number: int, splats: Sequence[Tensor]) -> tuple[Tensor, list[Any]]:
        """The area that a step draws, and its photometric loss's gradient in the trained `splats`.

        Steps may run side by side, since each adds to its own views of the poses.
        """
        splats = [own.detach().requires_grad_() for own in splats]
        step, bodies = self.batch.steps[number], self.batch.state.bodies
        live = [replace(body, splats=own) for body, own in zip(bodies, splats, strict=False)]
        poses, gains = (leaf[self._views[number]] for leaf in self._leaves[:2])
        shares, targets = self._leaves[2 + number], [crop.target for crop in step.crops]
        sampled = _stratified(shares.shape[1], self._config.backward_share, step.phase)
        taps = Taps(self._taps[number].places, shares, None if step.kernel else sampled)
        skinned = together([*live, *bodies[len(live) :]])
        raster = rasterize(skinned, poses, taps, [target.far for target in targets])
        tolerance = 1.0 if step.kernel else _TOLERANCE  # So wide a tolerance gives the square.
        weight = step.kernel.weights["photometric"] if step.kernel else 1
        pixel = step.crops[0].scale ** 2 / len(targets)
        loss = photometric_loss(raster.layers, targets, gains, tolerance)
        (loss * (weight * pixel * tolerance / _TOLERANCE)).backward()
        return raster.areas.sum() * pixel, [own.grad for own in splats]

    def backward_motion(self, areas: Sequence[Tensor]) -> None:
        """Takes those losses on to the motion and the cameras, together with the priors."""
        batch, blur = self.batch, self.batch.state.movers.blur
        trained = [own.body for own in batch.trained]
        costs = [own.cost(steady=not batch.steps[0].kernel) for own in batch.trained]
        if batch.corrections.requires_grad:
            costs.append(sum(areas) * self._rig.cost(*self._matrices))
        for number, step in enumerate(batch.steps):
            if step.kernel:
                seen = self._cameras[number], self._taps[number]
                cost = step.kernel.regularisers(blur, *seen, trained, step.time)
                costs.append(cost * areas[number] / (2 * _TOLERANCE))
        posed = zip(self._posed, self._leaves, strict=True)
        costs += [(own * leaf.grad).sum() for own, leaf in posed if leaf.grad is not None]
        torch.autograd.backward(costs)


def _stratified(taps: int, share: float, phase: float) -> tuple[int, ...]:
    count = int(np.ceil(share * taps))
    return tuple(((np.arange(count) + phase) * taps / count).astype(int).tolist())
