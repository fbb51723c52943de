"""Whole images of the movers over a background."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from blur3d.deblur.model.blur import NoBlur
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.cameras import CameraBatch
from blur3d.deblur.model.light import Shadows, shadow_instants
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.model.splats import AXES, CENTRE
from blur3d.deblur.viewpoint import Viewpoint

SLACK = 1.02
"""A splat shows this far past the static surface, whose depth is not exact."""
MOST_TAPS, BLUR_KEYS = 47, 7
"""Of a whole blurred picture."""
_RIM_PX = 3

Images = tuple[Float[Tensor, "height width 3"], Float[Tensor, "height width"]]
"""Linear light, and disparity, which is 0 where it is not known."""


def far_limit(disparity: Tensor | np.ndarray) -> Float[Tensor, "height width"]:
    """The depth past which a static surface hides a splat."""
    return SLACK / torch.as_tensor(disparity).float().clamp(min=1e-6)


@torch.no_grad()
def compose(view: Viewpoint, static: Images, movers: Movers, time: float, blurred: bool) -> Images:
    blur, taps = (movers.blur, MOST_TAPS) if blurred else (NoBlur(), 1)
    light, disparity = shadowed(view, static, movers, time, blur.shutter.item()), static[1].clone()
    present = [
        b for b in (*movers.bodies, *movers.scraps) if b.animation.exists(torch.tensor(time))
    ]
    if not present:
        return light, disparity
    rows, columns = _around(view, present, time, blur.shutter.item())
    if not (rows and columns):
        return light, disparity
    box = np.s_[rows.start : rows.stop, columns.start : columns.stop]
    part = view.part(columns.start, rows.start, len(columns), len(rows))
    batch = CameraBatch.of(part, time, blur.shutter.item())
    raster = batch.render(
        present, [far_limit(disparity[box])], blur, taps, BLUR_KEYS, disparities=True
    )
    (own,), (near,) = raster.layers, raster.disparities
    light[box] = torch.addcmul(own[..., :3], 1 - own[..., 3:], light[box])
    disparity[box] = torch.where(near > 0, near, disparity[box])
    return light, disparity


@torch.no_grad()
def shadowed(
    view: Viewpoint, static: Images, movers: Movers, time: float, shutter: float
) -> Float[Tensor, "height width 3"]:
    """The static light, less what the bodies' shadows take during an exposure."""
    (light, disparity), when = static, torch.tensor([time], dtype=torch.float32)
    bodies = [body for body in movers.bodies if body.animation.exists(when)]
    if not (bodies and movers.lights):
        return light.clone()
    instants = shadow_instants(when, shutter, 7 if shutter else 1)
    points, shadows = surface(view, disparity).flatten(0, 1), Shadows(bodies, movers.lights, when)
    chosen, dimmed = shadows.candidates(points.T, instants[0]), light.reshape(1, -1, 3).clone()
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
        box = pad(torch.cartesian_prod(*torch.cat([low, high]).T), (0, 1), value=1)
        poses = body.poses(time + shutter * torch.linspace(-0.6, 0.6, BLUR_KEYS if shutter else 1))
        corners.append((box @ poses[..., :3, :].mT).reshape(-1, 3))
    pixels, depths = view.project(torch.cat(corners).double().numpy())
    if not depths.min() > 0:
        return range(view.height), range(view.width)
    size = view.width, view.height
    left, top = (pixels.min(axis=0) - _RIM_PX).clip(0, size).astype(int)
    right, bottom = (pixels.max(axis=0) + _RIM_PX + 1).clip(0, size).astype(int)
    return range(top, bottom), range(left, right)
