"""What a layer is painted with: a part of a photograph, with its sharpness and colours changed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.v2.functional import gaussian_blur

from blur3d.restore.network.training.scenes.sampler import Sampler, Span, Vector

Photograph = UInt8[Tensor, "3 rows columns"]


@dataclass(frozen=True)
class TextureConfig:
    step: Span = (0.9, 1.6)
    """Pixels of the photograph to a rendered pixel."""
    enlarged_share: float = 0.25
    enlarged_step: Span = (0.3, 1)
    """These are soft without having moved, and must stay so."""
    sharpening: Span = (-1, 1)
    """The amount of an unsharp mask. At −1 it is a Gaussian blur."""
    sharpening_sigma: Span = (0.5, 1.3)
    recoloured_share: float = 0.2
    saturation: Span = (0.6, 1.2)
    contrast: Span = (0.7, 1.1)
    plain_share: float = 0.35
    plain_contrast: Span = (0.15, 0.7)
    """Of cut-outs that are nearly one colour, as skin, clothes and balls are."""


@dataclass(frozen=True)
class Texture:
    photograph: int
    centre: Vector
    """From −1 to 1 across the photograph."""
    steps: Vector
    """Along x and y. A negative one mirrors."""
    sharpening: float
    sharpening_sigma: float
    mixing: Float[np.ndarray, "3 3"]
    lift: Float[np.ndarray, "3"]
    """A colour c becomes mixing @ c + lift."""

    def paint(self, photographs: Sequence[Photograph], side: int) -> Float[Tensor, "3 side side"]:
        """In sRGB. The photograph is mirrored beyond its edges."""
        photograph = photographs[self.photograph][None] / 255
        extent = self.steps * side / photograph.shape[:1:-1]
        placing = photograph.new_tensor(np.column_stack([np.diag(extent), self.centre]))
        grid = functional.affine_grid(placing[None], [1, 3, side, side], False)
        colours = functional.grid_sample(photograph, grid, "bicubic", "reflection", False)[0]
        colours = colours.lerp(gaussian_blur(colours, 7, self.sharpening_sigma), -self.sharpening)
        mixed = torch.tensordot(colours.new_tensor(self.mixing), colours.clip(0, 1), 1)
        return (mixed + colours.new_tensor(self.lift)[:, None, None]).clip(0, 1)


def draw_texture(
    sampler: Sampler, config: TextureConfig, photographs: int, brightness: float, cut_out: bool
) -> Texture:
    enlarged = sampler.chance(config.enlarged_share)
    step = sampler.log_uniform(*config.enlarged_step if enlarged else config.step)
    plain = cut_out and sampler.chance(config.plain_share)
    contrast = sampler.uniform(*config.plain_contrast if plain else config.contrast)
    saturation = sampler.uniform(*config.saturation)
    channels = np.roll(np.eye(3), sampler.chance(config.recoloured_share), 0)
    gains = contrast * sampler.rng.uniform(0.92, 1.08, (3, 1))
    ground = sampler.rng.normal(sampler.uniform(0, 1), 0.15, 3).clip(0, 1)
    return Texture(
        photograph=sampler.index(photographs),
        centre=sampler.rng.uniform(-0.6, 0.6, 2),
        steps=step * sampler.rng.choice([-1, 1], 2),
        sharpening=sampler.uniform(*config.sharpening),
        sharpening_sigma=sampler.uniform(*config.sharpening_sigma),
        mixing=brightness * gains * (saturation * channels + (1 - saturation) / 3),
        lift=brightness * max(0, 1 - contrast) * ground,
    )
