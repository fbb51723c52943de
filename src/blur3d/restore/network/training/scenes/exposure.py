"""When the shutter is open, and how much light a colour stands for."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from torch import Tensor

from blur3d.colour import to_linear, to_srgb
from blur3d.restore.network.training.scenes.motion import Times
from blur3d.restore.network.training.scenes.sampler import Sampler, Span

Colours = Float[Tensor, "3 height width"]

FRAMES = -1, 0, 1

_LAMP_LEVEL = 0.93
"""A colour whose channels are all brighter than this may be a clipped lamp."""


@dataclass(frozen=True)
class ExposureConfig:
    shutter: Span = (0.1, 1)
    """The share of the time from frame to frame that is exposed."""
    full_share: float = 0.3
    """Clips whose shutter never closes."""
    sharp_share: float = 0.1
    """Clips that move and have no blur. The network must leave them alone."""
    brief_share: float = 0.06
    """Frames that are much sharper than their neighbours, a third of them wholly."""
    blended_share: float = 0.2
    """Clips whose frames are each the mean of a few from a faster video."""
    copies: tuple[int, ...] = (3, 5, 7, 9)
    power: Span = (0.86, 1.09)
    """Light is sRGB's to this power, since no camera's curve is quite sRGB."""
    flat_share: float = 0.25
    flat_power: Span = (0.45, 0.86)
    """At 0.45 the codes themselves are averaged, as video editors do."""
    lamp_share: float = 0.3
    lamp_light: Span = (0.3, 8)
    """What clipping hid of a lamp, in whites."""


@dataclass(frozen=True)
class Shutter:
    exposures: dict[int, float]
    """Of each frame, in frames."""
    copies: int = 1
    duty: float = 1
    """An exposure is divided among its copies, and each is open for this share of its part."""

    @property
    def wanted(self) -> float:
        """The exposure of the sharp frame. That of a blended frame is its middle copy."""
        return self.exposures[0] * self.duty / self.copies if self.copies > 1 else 0

    def offsets(self, frame: int, count: int) -> Times:
        """At least `count` instants that stand for a frame's exposure, from its middle."""
        within = self.duty / self.copies * spaced(math.ceil(count / self.copies))
        return self.exposures[frame] * (spaced(self.copies)[:, None] + within).ravel()


@dataclass(frozen=True)
class Response:
    """Between sRGB and the light that an exposure averages."""

    power: float = 1
    lamp_light: float = 0

    def light(self, colours: Colours) -> Colours:
        lamps = (colours.amin(0) - _LAMP_LEVEL).clip(min=0) / (1 - _LAMP_LEVEL)
        return to_linear(colours) ** self.power * (1 + self.lamp_light * lamps)

    def colours(self, light: Colours) -> Colours:
        return to_srgb(light.clip(0, 1) ** (1 / self.power))


def spaced(count: int) -> Times:
    """The middles of equal parts of −½ to ½.

    >>> spaced(2).tolist()
    [-0.25, 0.25]
    """
    return (np.arange(count) + 0.5) / count - 0.5


def draw_shutter(sampler: Sampler, config: ExposureConfig) -> Shutter:
    exposure = 1 if sampler.chance(config.full_share) else sampler.uniform(*config.shutter)
    exposure *= not sampler.chance(config.sharp_share)
    exposures = dict.fromkeys(FRAMES, exposure)
    for frame in FRAMES:
        if sampler.chance(config.brief_share):
            exposures[frame] *= max(0, sampler.uniform(-0.25, 0.5))
    if sampler.chance(config.blended_share):
        return Shutter(exposures, int(sampler.rng.choice(config.copies)), sampler.uniform(0.05, 1))
    return Shutter(exposures)


def draw_response(sampler: Sampler, config: ExposureConfig) -> Response:
    power = sampler.uniform(
        *config.flat_power if sampler.chance(config.flat_share) else config.power
    )
    return Response(
        power, sampler.log_uniform(*config.lamp_light) * sampler.chance(config.lamp_share)
    )
