"""Whole images of the movers over a background."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from blur3d.deblur.model.blur import Blur
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.filming import Takes
from blur3d.deblur.model.light import Shadows, shadow_instants
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.model.splats import AXES, CENTRE
from blur3d.deblur.render.grid import CORNERS
from blur3d.deblur.render.raster import MOST_TAPS
from blur3d.deblur.viewpoint import Viewpoint

SLACK = 1.02
"""A splat shows this far past the static surface, whose depth is not exact."""
_BLUR_KEYS = 7
_RIM_PX = 3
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
    if not present:
        return light, disparity
    rows, columns = _around(view, present, time, blur.shutter.item())
    width, most = len(columns), max(_BAND_TAP_PIXELS // taps // max(len(columns), 1), 1)
    for top in rows[::most] if columns else ():
        band = np.s_[top : min(top + most, rows.stop), columns.start : columns.stop]
        far = (SLACK / disparity[band].clamp(min=1e-6)).numpy()
        takes = Takes.of(view.part(columns.start, top, width, len(far)), time, blur.shutter.item())
        (drawing,) = takes.draw(present, blur, [far], taps, _BLUR_KEYS)
        layers = drawing.layer, drawing.painted(1 / drawing.depths[:, None].clip(min=1e-6))
        own, near = (torch.from_numpy(x[: len(far), :width]) for x in layers)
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
    points, shadows = surface(view, disparity).flatten(0, 1), Shadows(bodies, movers.lamps, when)
    chosen, dimmed = shadows.reach(points.T, instants[0]), light.reshape(1, -1, 3).clone()
    row = torch.zeros(1, dtype=torch.long)
    dimmed[:, chosen] = shadows.dim(dimmed[:, chosen], points[None, chosen], row, instants)
    return dimmed.view_as(light)


def surface(
    view: Viewpoint, disparity: Float[Tensor, "height width"]
) -> Float[Tensor, "height width 3"]:
    """The static points that the pixels see."""
    corner, right, below = view.directions(np.array([[0, 0], [1, 0], [0, 1]]))[..., None, None]
    across = (corner + np.arange(view.width) * (right - corner)).astype(np.float32)
    points = across + (np.arange(view.height)[:, None] * (below - corner)).astype(np.float32)
    points /= disparity.clamp(min=1e-4).numpy()
    points += view.position.astype(np.float32)[:, None, None]
    return torch.from_numpy(points).movedim(0, -1)


def _around(
    view: Viewpoint, bodies: Sequence[Body], time: float, shutter: float
) -> tuple[range, range]:
    """The rows and columns that can show a splat: each lies among its nodes' images of its box."""
    corners = []
    for body in bodies:
        least, most = body.splats.flatten(1).aminmax(dim=0)
        least, most = least.view(1, 4, 4), most.view(1, 4, 4)
        spread = 3 * most[AXES].maximum(-least[AXES]).norm(dim=2)
        low, high = least[CENTRE] - spread, most[CENTRE] + spread
        box = pad(torch.lerp(low, high, torch.tensor(CORNERS).float()), (0, 1), value=1)
        poses = body.poses(time + shutter * torch.linspace(-0.6, 0.6, _BLUR_KEYS if shutter else 1))
        corners.append((box @ poses[..., :3, :].mT).reshape(-1, 3))
    pixels, depths = view.project(torch.cat(corners).double().numpy())
    if not depths.min() > 0:
        return range(view.height), range(view.width)
    size = view.width, view.height
    left, top = (pixels.min(axis=0) - _RIM_PX).clip(0, size).astype(int)
    right, bottom = (pixels.max(axis=0) + _RIM_PX + 1).clip(0, size).astype(int)
    return range(top, bottom), range(left, right)
