"""PSNR, SSIM and LPIPS over the static, dynamic and whole image."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Shaped
from skimage.metrics import structural_similarity

from blur3d.errors import Blur3dError

Picture = Shaped[np.ndarray, "height width 3"]
"""sRGB, as uint8 or as float in 0..1."""
Mask = Bool[np.ndarray, "height width"]
DistanceMap = Callable[[Picture, Picture], Float[np.ndarray, "height width"]]

REGIONS = ("static", "dynamic", "whole")


@dataclass(frozen=True)
class RegionScore:
    psnr: float
    ssim: float
    lpips: float | None
    pixels: int


def psnr(image: Picture, truth: Picture) -> float:
    """In dB.

    >>> psnr(np.full((2, 2, 3), 0.1), np.zeros((2, 2, 3), np.uint8))
    20.0
    """
    return round(_decibels(np.mean((_unit(image) - _unit(truth)) ** 2)), 12)


def score_images(
    frames: Iterable[tuple[Picture, Picture, Mask | None]],
    lpips: DistanceMap | None = None,
    valid: Mask | None = None,
) -> dict[str, RegionScore]:
    """Scores (image, truth, moving) triples, one at a time. A region with no pixels is left out.

    Each score is a mean over the region's `valid` pixels in all frames: of the squared error for
    PSNR, and of the per-pixel maps for SSIM (Gaussian window, σ = 1.5) and LPIPS.
    """
    sums = {region: np.zeros(4) for region in REGIONS}
    for image, truth, moving in frames:
        if image.shape != truth.shape:
            raise Blur3dError(
                f"the truth is {truth.shape[1]}×{truth.shape[0]} but the render is "
                f"{image.shape[1]}×{image.shape[0]}; score the camera that the truth shows"
            )
        maps = _maps(_unit(image), _unit(truth), lpips)
        counted = np.ones(image.shape[:2], bool) if valid is None else valid
        sums["whole"] += maps[counted].sum(0)
        if moving is not None:
            sums["static"] += maps[counted & ~moving].sum(0)
            sums["dynamic"] += maps[counted & moving].sum(0)
    scores = {}
    for region, (pixels, *totals) in sums.items():
        if pixels:
            error, ssim, distance = (float(total / pixels) for total in totals)
            perceived = distance if lpips else None
            scores[region] = RegionScore(_decibels(error), ssim, perceived, int(pixels))
    return scores


def _maps(image: Picture, truth: Picture, lpips: DistanceMap | None) -> np.ndarray:
    """For each pixel: 1, its squared error, its SSIM and its LPIPS."""
    error = ((image - truth) ** 2).mean(-1)
    _, ssim = structural_similarity(
        image,
        truth,
        data_range=1,
        channel_axis=-1,
        gaussian_weights=True,
        use_sample_covariance=False,
        full=True,
    )
    distance = lpips(image, truth) if lpips else np.zeros_like(error)
    return np.stack([np.ones_like(error), error, ssim.mean(-1), distance], axis=-1)


def _unit(picture: Picture) -> Picture:
    return picture / 255 if picture.dtype == np.uint8 else picture.astype(float).clip(0, 1)


def _decibels(squared_error: float) -> float:
    return -10 * math.log10(squared_error) if squared_error else math.inf
