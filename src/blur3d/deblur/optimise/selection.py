"""Model selection: the one rule by which a hypothesis is kept or dropped.

A hypothesis adds parameters, and is kept if log(loss) + log(price) falls, with the loss taken
where it acts. That is the form of an information criterion under unknown noise. Residuals are far
from independent, so the prices are ours, and do not follow from a count of pixels.
"""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor

from blur3d.deblur.initialise import nodes
from blur3d.deblur.model.animation import SHADING
from blur3d.deblur.model.body import Body
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.crops import Crop, coverage, cut_crops, render_crops


class Price(Enum):
    """The factor by which each kind of hypothesis must lower the loss."""

    BODY = 2.5
    """Fresh splats explain half of any change in the frames that they were fitted to."""
    BENDING = 1.5
    """Nodes, in place of one rigid motion. Rigid things gain a tenth by them, and a bar twofold."""
    BOUNCE = 2.0
    """A corner in place of a smooth path, and then cubics in place of its parabolas."""
    TIMING = 1.43
    """A camera's delay of whole frames. The best of many that are tried gains by chance."""
    FINE_TIMING = 1.2
    """Its learned exposure or fraction of a delay. Most real cameras gain under a tenth by one."""
    LIGHT = 1.25
    """Its shadows. Most of the change in a static scene is noise, which nothing explains."""
    FLOOR = 1.15
    """A plane on which the plates correlate. Much of a floor is plain, and correlates on none."""

    def is_paid(self, loss_with: float, loss_without: float = 1.0) -> bool:
        return bool(self.value * loss_with < loss_without)


class Losses(NamedTuple):
    """The photometric loss where a body shows, with it and without it."""

    with_it: float
    without: float

    @property
    def misfit(self) -> float:
        """The share of the change that the body leaves unexplained."""
        return self.with_it / self.without if self.with_it < self.without else 1.0


def body_losses(state: FitState, body: Body, crops: Sequence[Crop], time: int) -> Losses:
    """The state's other bodies are there in both."""
    if not crops:
        return Losses(0, 0)
    others = [each for each in state.bodies_at(time) if each is not body]
    raster, sums = render_crops(crops, state, [body, *others]), np.zeros(2)
    bare = render_crops(crops, state, others).layers if others else [0 * x for x in raster.layers]
    covers = coverage(raster, [body, *others], body)
    for crop, cover, *layers in zip(crops, covers, raster.layers, bare, strict=True):
        weights, gain = np.minimum(4 * cover, 1) * crop.weights, state.gains[crop.camera].numpy()
        sums += [(weights * _robust(crop.residuals(x.numpy(), gain)[0])).sum() for x in layers]
    return Losses(*sums.tolist())


def misfit(
    context: FitContext, state: FitState, body: Body, scale: int, camera: int | None = None
) -> float:
    """A body's mean misfit in seven of its frames, in some cameras or one. Infinite if unseen."""
    found = []
    for time in np.linspace(body.frames[0], body.frames[-1], 9)[1:-1].round().astype(int).tolist():
        frames = state.frames_at(context, time, 6 if camera is None else None)
        frames = [each for each in frames if camera in (None, each[0])]
        if crops := cut_crops(context, state, [body], frames, scale):
            found.append(body_losses(state, body, crops, time).misfit)
    return float(np.mean(found)) if len(found) > 1 else np.inf


def simplest(context: FitContext, state: FitState, body: Body, shown: Tensor, scale: int) -> Body:
    """One of the state's bodies as a rigid one, unless its nodes pay where they stray the most."""
    if not body.bends:
        return body
    (rigid, worst), reach, ratios = nodes.as_rigid(body, shown), nodes.LASTING_FRAMES // 2, []
    if nodes.is_small(body):
        return rigid
    controls = body.animation.controls.clone()
    controls[..., SHADING] = 0  # The rigid one has yet to learn its own.
    both = replace(body, animation=replace(body.animation, controls=controls)), rigid
    states = [state.with_bodies(*(own if b is body else b for b in state.bodies)) for own in both]
    for time in [t for t in body.frames if abs(t - worst) <= reach][::2]:
        crops = cut_crops(context, state, [body], state.frames_at(context, time, 4), scale)
        bent, stiff = (body_losses(*own, crops, time) for own in zip(states, both, strict=True))
        ratios.append(bent.misfit / max(stiff.misfit, 1e-9))
    return body if Price.BENDING.is_paid(np.median(ratios)) else rigid


def _robust(errors: np.ndarray) -> np.ndarray:
    """Grows as the square of a pixel's error up to a tone of 0.1, and as its size beyond."""
    squares = cv2.transform(errors * errors, np.ones((1, 3), np.float32))
    return squares / np.sqrt(squares + 0.1**2)
