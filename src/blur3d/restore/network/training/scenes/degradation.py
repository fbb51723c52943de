"""What a camera does to the frames that it exposed: flicker, noise, compression and rounding."""

import math
from dataclasses import dataclass, field

import numpy as np
from torch.nn import functional

from blur3d.restore.network.training.scenes.codec import Codec, CodecConfig, Frames, draw_codec
from blur3d.restore.network.training.scenes.exposure import FRAMES
from blur3d.restore.network.training.scenes.sampler import Sampler, Span
from blur3d.synth.noise import Noise

_CLUMP_GAIN = 2.5
"""Gives a mean of 3×3 pixels most of the strength that their noise had."""


@dataclass(frozen=True)
class DegradationConfig:
    flicker_share: float = 0.3
    flicker: float = 0.015
    """The standard deviation of a neighbour's gain."""
    shot_noise: Span = (4e-6, 1.6e-3)
    """`Noise.shot`: from a quarter of an 8-bit level to five at mid-grey."""
    read_noise: Span = (0.02, 0.1)
    """As a share of the shot noise at white."""
    coded_share: float = 0.65
    codec: CodecConfig = field(default_factory=CodecConfig)
    ten_bit_share: float = 0.1


@dataclass(frozen=True)
class Degradation:
    gains: tuple[float, ...]
    noise: Noise
    grey_noise: float
    clumped_noise: float
    """The shares of the noise that a pixel's channels, and its neighbours, have in common."""
    codec: Codec | None
    white: int

    def apply(self, frames: Frames) -> Frames:
        """For a clip's three frames, in sRGB."""
        frames = (frames * frames.new_tensor(self.gains).view(-1, 1, 1, 1)).clip(0, 1)
        grain = self.noise.add_to(frames, srgb=True) - frames
        grain = grain.lerp(math.sqrt(3) * grain.mean(1, keepdim=True), self.grey_noise)
        grain = grain.lerp(_CLUMP_GAIN * functional.avg_pool2d(grain, 3, 1, 1), self.clumped_noise)
        frames = self.codec.apply(frames + grain) if self.codec else frames + grain
        return (frames.clip(0, 1) * self.white).round() / self.white


def draw_degradation(sampler: Sampler, config: DegradationConfig) -> Degradation:
    flicker = config.flicker * sampler.chance(config.flicker_share)
    shot = sampler.log_uniform(*config.shot_noise)
    read = math.sqrt(shot) * sampler.uniform(*config.read_noise)
    coded = sampler.chance(config.coded_share)
    return Degradation(
        gains=tuple(sampler.rng.normal(1, flicker * np.abs(FRAMES)).tolist()),
        noise=Noise(shot, read, seed=sampler.index(2**63)),
        grey_noise=sampler.uniform(0, 1),
        clumped_noise=sampler.uniform(0, 1),
        codec=draw_codec(sampler, config.codec, len(FRAMES)) if coded else None,
        white=1023 if sampler.chance(config.ten_bit_share) else 255,
    )
