"""The three blur models. Each turns a pixel into a few (pixel, time, weight) taps on one field."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from blur3d.deblur.kernels.march import Layer, Sink, stacked
from blur3d.deblur.model import kernel
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.sight import Sight

Render = Callable[[Sight, Tensor], Layer]
_FIRST_SHUTTER = 0.5


@dataclass
class Taps:
    """How finely to sample the blur. The kernel model leaves its taps here, for its losses."""

    count: int
    rng: np.random.Generator | None = None
    offsets_px: list[Float[Tensor, "group tap pixel 2"]] = field(default_factory=list)
    weights: list[Float[Tensor, "group tap pixel"]] = field(default_factory=list)


class Blur(nn.Module):
    """No blur: one tap, at the pixel and at mid-exposure."""

    name: ClassVar[str] = "none"
    shutter: Tensor
    """The exposure as a fraction of the frame interval."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("shutter", torch.zeros(()))

    def forward(
        self,
        bodies: Sequence[Body],
        sight: Sight,
        times: Float[Tensor, " group"],
        taps: Taps,
        sinks: Sequence[Sink | None] | None = None,
    ) -> Layer:
        """The bodies as the cameras record them, as (group, pixel)."""
        instants = self.instants(times, taps)
        layers = [
            self.smear(partial(body.layer, sink=sink, rng=taps.rng), body, sight, instants, taps)
            for body, sink in zip(bodies, sinks or [None] * len(bodies), strict=True)
        ]
        return Layer(stacked(layers).sums.mean(dim=1))

    def instants(self, times: Float[Tensor, " group"], taps: Taps) -> Float[Tensor, "group tap"]:
        return times[:, None]

    def smear(self, render: Render, body: Body, sight: Sight, times: Tensor, taps: Taps) -> Layer:
        return render(sight, times)


class Exposure(Blur):
    """Holds the pixel and moves the time: the mean, in linear light, over the exposure."""

    name = "exposure"

    def __init__(self) -> None:
        super().__init__()
        self.shutter = nn.Parameter(torch.tensor(_FIRST_SHUTTER))

    def instants(self, times: Float[Tensor, " group"], taps: Taps) -> Float[Tensor, "group tap"]:
        phase = 0.5 if taps.rng is None else taps.rng.random((len(times), 1))
        places = (np.arange(taps.count) + phase) / taps.count - 0.5
        return times[:, None] + self.shutter * times.new_tensor(places)


class Kernel(Blur):
    """The poster's model holds the time and moves the pixel.

    Each part of the field moves its taps by its own velocity, so the static part keeps its colour.
    """

    name = "kernel"

    def __init__(self) -> None:
        super().__init__()
        self.shutter = nn.Parameter(torch.tensor(_FIRST_SHUTTER))
        self.net = kernel.BlurKernelNet()

    def smear(self, render: Render, body: Body, sight: Sight, times: Tensor, taps: Taps) -> Layer:
        places = kernel.tap_places(max(taps.count // 2, 1)).to(times)
        velocities = (body.motion.velocity(times) @ sight.rotation)[:, 0]
        depths, pixels = _depths(body, sight, times), sight.directions[:, 0, :, :2]
        # Pixels are in focal lengths from the principal point here, so K is the identity.
        moved = kernel.locations(pixels, depths, velocities, self.shutter * places)
        offsets = moved - pixels[:, None]
        weights = self.net(places, offsets.detach(), depths, velocities.detach())
        taps.offsets_px.append(offsets * sight.focal[:, None, None])
        taps.weights.append(weights / kernel.tap_shares(places))
        directions = nn.functional.pad(moved, (0, 1), value=1)
        sharp = render(sight.along(directions), times.expand(-1, len(places)))
        return Layer((sharp.sums * weights[..., None]).sum(dim=1, keepdim=True))


@torch.no_grad()
def _depths(body: Body, sight: Sight, times: Tensor) -> Float[Tensor, "group pixel"]:
    """The body's rendered depth. In the streak's tails, where it is not, that of its centre."""
    centre = ((body.motion.position(times) - sight.position[:, None]) @ sight.rotation)[..., 2]
    sums = body.layer(sight, times).sums[:, 0]
    return 1 / (sums[..., 4] + (1 - sums[..., 0]) / centre.clamp(min=1e-3))


MODELS: dict[str, type[Blur]] = {model.name: model for model in (Exposure, Kernel, Blur)}
