"""The three blur models. Each turns an exposure into the nodes' poses at a few keys, and taps."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad

from blur3d.deblur.model import kernel
from blur3d.deblur.model.animation import POSITION, node_poses
from blur3d.deblur.model.body import Body
from blur3d.deblur.rendering.footprint import Poses, Taps

_FIRST_SHUTTER = 0.5

Views = Float[Tensor, " view"]
Cameras = Float[Tensor, "view 3 4"]
"""Camera from world."""


class BlurModel(nn.Module):
    """Its defaults are one tap, at mid-exposure."""

    name: ClassVar[str]
    shutter: Tensor
    """The usual camera's exposure, in frames."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("shutter", torch.zeros(()))

    def poses(self, body: Body, times: Views, shutters: Views, keys: int) -> Poses:
        return body.poses(times[:, None])

    def taps(self, bodies: Sequence[Body], cameras: Cameras, times: Views, count: int) -> Taps:
        return Taps(torch.zeros_like(times[:, None]), torch.ones_like(times[:, None]))


class NoBlur(BlurModel):
    name = "none"


class ExposureBlur(BlurModel):
    """Moves the time: the mean, in linear light, over the exposure."""

    name = "exposure"

    def __init__(self) -> None:
        super().__init__()
        self.shutter = nn.Parameter(torch.tensor(_FIRST_SHUTTER))

    def poses(self, body: Body, times: Views, shutters: Views, keys: int) -> Poses:
        return body.poses(times[:, None] + shutters[:, None] * _evenly(keys).to(times))

    def taps(self, bodies: Sequence[Body], cameras: Cameras, times: Views, count: int) -> Taps:
        """At fixed places: jitter would shift the whole streak, and the fit would blur to match."""
        places = ((torch.arange(count).to(times) + 0.5) / count).expand(len(times), -1)
        return Taps(places, torch.full_like(places, 1 / count))


class KernelBlur(BlurModel):
    """The poster's model holds the time, and shifts the sharp picture by the velocity then.

    Its kernel locations are where a point projects on that straight line. Each node has its own
    velocity, and the background has none.
    """

    name = "kernel"

    def __init__(self) -> None:
        super().__init__()
        self.shutter = nn.Parameter(torch.tensor(_FIRST_SHUTTER))
        self.net = kernel.BlurKernelNet()

    def poses(self, body: Body, times: Views, shutters: Views, keys: int) -> Poses:
        states, rates = (body.animation.at(times[:, None], slope) for slope in (False, True))
        spans = (shutters[:, None] * _evenly(keys).to(times))[..., None, None]
        shifts = pad(spans * rates[..., POSITION], (0, states.shape[-1] - 3))
        return node_poses(states + shifts, body.rest)

    def taps(self, bodies: Sequence[Body], cameras: Cameras, times: Views, count: int) -> Taps:
        """The weights are those at the first body's centre."""
        places = kernel.tap_places(max(count // 2, 1)).to(times)
        offsets, depths, velocities = self.offsets(bodies[0], cameras, times, places)
        weights = self.net(places, offsets.detach(), depths.detach(), velocities.detach())
        return Taps(places.expand(len(times), -1) + 0.5, weights[..., 0])

    def offsets(
        self, body: Body, cameras: Cameras, times: Views, places: Float[Tensor, " tap"]
    ) -> tuple[Float[Tensor, "view tap 1 2"], Float[Tensor, "view 1"], Float[Tensor, "view 3"]]:
        """At a body's centre: the taps' offsets in focal lengths, its depth and its velocity."""
        centres = (cameras @ pad(body.position(times), (0, 1), value=1)[..., None]).mT
        velocities = (cameras[..., :3] @ body.velocity(times)[..., None])[..., 0]
        depths = centres[..., 2].clamp(min=body.pixel)
        pixels = centres[..., :2] / depths[..., None]
        moved = kernel.locations(pixels, depths, velocities, self.shutter * places)
        return moved - pixels[:, None], depths, velocities


def _evenly(keys: int) -> Float[Tensor, " key"]:
    return (torch.arange(keys) - (keys - 1) / 2) / max(keys - 1, 1)


MODELS: dict[str, type[BlurModel]] = {
    model.name: model for model in (ExposureBlur, KernelBlur, NoBlur)
}
