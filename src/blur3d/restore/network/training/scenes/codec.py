"""The losses of a block codec: chroma at half the size, and rounded 8×8 cosine transforms."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from scipy.fft import dct
from torch import Tensor
from torch.nn import functional

from blur3d.restore.network.training.scenes.sampler import Sampler, Span

Frames = Float[Tensor, "frames channels height width"]

_BLOCK = 8
_COSINES = dct(np.eye(_BLOCK), norm="ortho", axis=0)
_TRANSFORM = np.kron(_COSINES, _COSINES)
_FREQUENCIES = np.add.outer(range(_BLOCK), range(_BLOCK)).ravel() / (2 * _BLOCK - 2)
_MEAN_STEP = 0.4
"""A block's mean is rounded more finely than its waves."""
_ROUNDING = 1 / 3
"""Under a half, so that weak waves vanish."""

_LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601.
_YCBCR_FROM_RGB = np.stack([_LUMA, ((0, 0, 1) - _LUMA) / 1.772, ((1, 0, 0) - _LUMA) / 1.402])


@dataclass(frozen=True)
class CodecConfig:
    step: Span = (1.5, 22)
    """The quantiser's, in 8-bit levels. Each frame's departs from it by up to `unevenness`."""
    unevenness: float = 0.3
    slope: Span = (0, 2)
    """What the highest frequency adds to the step, as a share of it."""


@dataclass(frozen=True)
class Codec:
    steps: Float[np.ndarray, "frames 64"]
    origin: tuple[int, int]
    """Of the grid of blocks, which a crop moves."""
    chroma_filter: str

    def apply(self, frames: Frames) -> Frames:
        """For sRGB, with sides that are multiples of 16."""
        luma, chroma = _mixed(_YCBCR_FROM_RGB, frames).split([1, 2], 1)
        chroma = self._rounded(functional.avg_pool2d(chroma, 2))
        chroma = functional.interpolate(chroma, scale_factor=2, mode=self.chroma_filter)
        return _mixed(np.linalg.inv(_YCBCR_FROM_RGB), torch.cat([self._rounded(luma), chroma], 1))

    def _rounded(self, planes: Frames) -> Frames:
        transform = planes.new_tensor(_TRANSFORM)
        steps = planes.new_tensor(self.steps)[:, None, :, None]
        blocks = functional.pixel_unshuffle(planes.roll(self.origin, (2, 3))[:, :, None], _BLOCK)
        waves = transform @ blocks.flatten(3)
        waves = waves.sign() * (waves.abs() / steps + _ROUNDING).floor() * steps
        planes = functional.pixel_shuffle((transform.T @ waves).view(blocks.shape), _BLOCK)[:, :, 0]
        return planes.roll((-self.origin[0], -self.origin[1]), (2, 3))


def draw_codec(sampler: Sampler, config: CodecConfig, frames: int) -> Codec:
    table = np.where(
        _FREQUENCIES > 0, 1 + sampler.uniform(*config.slope) * _FREQUENCIES, _MEAN_STEP
    )
    qualities = 1 + config.unevenness * sampler.rng.uniform(-1, 1, (frames, 1))
    return Codec(
        steps=sampler.log_uniform(*config.step) / 255 * qualities * table,
        origin=(sampler.index(_BLOCK), sampler.index(_BLOCK)),
        chroma_filter="bilinear" if sampler.chance(0.5) else "nearest",
    )


def _mixed(matrix: np.ndarray, frames: Frames) -> Frames:
    return torch.einsum("oi,fihw->fohw", frames.new_tensor(matrix), frames)
