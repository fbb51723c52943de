"""Whole images of the movers over the static layer."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.deblur.kernels.march import stacked
from blur3d.deblur.model.blur import Blur, Taps
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.light import Shadows, shadow_instants
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.model.sight import Sight
from blur3d.deblur.viewpoint import Viewpoint

_BLUR_TAPS = 21
_CHUNK_PIXELS = 1 << 15
_CORNERS = torch.tensor(list(product((0.0, 1.0), repeat=3)))

Images = tuple[Float[Tensor, "height width 3"], Float[Tensor, "height width"]]
"""Linear light and disparity."""


@torch.no_grad()
def compose(view: Viewpoint, static: Images, movers: Movers, time: float, blurred: bool) -> Images:
    light, disparity = static[0].reshape(-1, 3).clone(), static[1].flatten().clone()
    when, pixels = torch.tensor([time], dtype=torch.float32), view.pixels().reshape(-1, 2)
    blur = movers.blur if blurred else Blur()
    bodies, remainders = (
        [body for body in group if body.motion.first - 0.5 <= time < body.motion.last + 0.5]
        for group in (movers.bodies, movers.remainders)
    )

    def sight_of(chosen: np.ndarray | slice) -> Sight:
        return Sight.of([view], pixels[None, chosen], disparity.numpy()[None, chosen])

    if bodies and movers.lamps:
        shadows, row = Shadows(bodies, movers.lamps, when), torch.zeros(1, dtype=torch.long)
        instants = shadow_instants(when, blur.shutter, 7 if blurred else 1)
        for start in range(0, len(pixels), 4 * _CHUNK_PIXELS):
            part = slice(start, start + 4 * _CHUNK_PIXELS)
            light[part] = shadows.dim(light[None, part], sight_of(part).surface(), row, instants)[0]
    crossed = np.flatnonzero(
        _crossed(view, [*bodies, *remainders], shadow_instants(when, 1.5 * blur.shutter, 3))
    )
    for start in range(0, len(crossed), _CHUNK_PIXELS):
        chosen = crossed[start : start + _CHUNK_PIXELS]
        sight, kinds = sight_of(chosen), ((blur, bodies), (Blur(), remainders))
        layer = stacked(
            [model(group, sight, when, Taps(_BLUR_TAPS)) for model, group in kinds if group]
        )
        light[chosen] = layer.over(light[chosen])[0]
        disparity[chosen] = torch.where(layer.opacity > 0.5, layer.disparity, sight.disparity)[0]
    return light.view_as(static[0]), disparity.view_as(static[1])


def _crossed(view: Viewpoint, bodies: Sequence[Body], times: Tensor) -> np.ndarray:
    """The rectangles around the bodies' boxes at these times."""
    crossed = np.zeros((view.height, view.width), bool)
    for body in bodies:
        corners = body.place(torch.lerp(body.box[0], body.box[1], _CORNERS), times, rounds=0)
        pixels, depths = view.project(corners.reshape(-1, 3).double().numpy())
        if depths.min() > 0:
            left, top = pixels.min(axis=0).clip(0, 1e9).astype(int)
            right, bottom = (pixels.max(axis=0) + 2).clip(0, 1e9).astype(int)
            crossed[top:bottom, left:right] = True
        elif depths.max() > 0:
            crossed[:] = True
    return crossed
