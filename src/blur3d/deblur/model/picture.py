"""Whole images of the movers over a background."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.deblur.kernels.raster import MOST_TAPS
from blur3d.deblur.model.blur import Blur
from blur3d.deblur.model.filming import Takes
from blur3d.deblur.model.light import Shadows, shadow_instants
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.viewpoint import Viewpoint

SLACK = 1.02
"""A splat shows this far past the static surface, whose depth is not exact."""
_BLUR_KEYS = 7
_BAND_TAP_PIXELS = 1 << 25
"""Bounds the memory of a large blurred picture."""

Images = tuple[Float[Tensor, "height width 3"], Float[Tensor, "height width"]]
"""Linear light, and disparity, which is 0 where it is not known."""


@torch.no_grad()
def compose(view: Viewpoint, static: Images, movers: Movers, time: float, blurred: bool) -> Images:
    blur, taps = (movers.blur, MOST_TAPS - 1) if blurred else (Blur(), 1)
    light, disparity = shadowed(view, static, movers, time, blur.shutter.item()), static[1].clone()
    present = [
        b for b in (*movers.bodies, *movers.scraps) if b.animation.exists(torch.tensor(time))
    ]
    far, rows = SLACK / disparity.clamp(min=1e-6), max(_BAND_TAP_PIXELS // taps // view.width, 1)
    for top in range(0, view.height, rows) if present else ():
        band = slice(top, top + rows)
        takes = Takes.of(view.part(0, top, *far[band].shape[::-1]), time, blur.shutter.item())
        (drawing,) = takes.draw(present, blur, [far[band].numpy()], taps, _BLUR_KEYS)
        layers = drawing.layer, drawing.painted(1 / drawing.depths[:, None].clip(min=1e-6))
        own, near = (torch.from_numpy(x[: len(far[band]), : view.width]) for x in layers)
        light[band] = torch.addcmul(own[..., :3], 1 - own[..., 3:], light[band])
        disparity[band] = torch.where(
            own[..., 3] > 0.5, near[..., 0] / own[..., 3], disparity[band]
        )
    return light, disparity


@torch.no_grad()
def shadowed(
    view: Viewpoint, static: Images, movers: Movers, time: float, shutter: float
) -> Float[Tensor, "height width 3"]:
    """The static light, less what the bodies' shadows take during an exposure."""
    (light, disparity), when = static, torch.tensor([time], dtype=torch.float32)
    bodies = [body for body in movers.bodies if body.animation.exists(when)]
    if not (bodies and movers.lamps):
        return light.clone()
    instants = shadow_instants(when, shutter, 7 if shutter else 1)
    points, row = surface(view, disparity).view(1, -1, 3), torch.zeros(1, dtype=torch.long)
    shadows = Shadows(bodies, movers.lamps, when)
    return shadows.dim(light.reshape(1, -1, 3), points, row, instants).view_as(light)


def surface(
    view: Viewpoint, disparity: Float[Tensor, "height width"]
) -> Float[Tensor, "height width 3"]:
    """The static points that the pixels see."""
    corner, right, below = torch.tensor(view.directions(np.array([[0, 0], [1, 0], [0, 1]]))).float()
    across = corner + torch.arange(view.width)[:, None] * (right - corner)
    rays = across + torch.arange(view.height)[:, None, None] * (below - corner)
    return torch.tensor(view.position).float() + rays / disparity.clamp(min=1e-4)[..., None]
