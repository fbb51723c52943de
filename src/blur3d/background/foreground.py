"""Background subtraction: where a frame differs from its plate by more than noise.

Everything follows from one residual, the largest channel of |G_σ ∗ (frame − plate)|. The plate
must stand and be lit as the frame is; `align_plate` sees to that.
"""

from collections.abc import Iterable

import cv2
import numpy as np
from jaxtyping import UInt8

from blur3d.background.lighting import relight
from blur3d.background.pixels import Plane, Rgb, gaussian, grey, max_difference
from blur3d.background.registration import register, same_scene, warp_affine

Labels = UInt8[np.ndarray, "height width"]
BACKGROUND, SHADOW, FOREGROUND = 0, 1, 2

SAME_TEXTURE = 0.8
"""The `texture_correlation` from which two pictures show one surface."""
_SIGMA_PX = 0.8
_LEAST_THRESHOLD, _NOISES = 0.03, 4
"""A residual counts past this tone, and past so many times the median one."""
_RAMP = 0.08
"""This many tones past the threshold, a pixel is wholly foreground."""
_DEEPEST_SHADOW = 0.45
"""As a share of the plate's tone. A deeper one is known by the texture that it leaves."""


def align_plate(plate: Rgb, frame: Rgb) -> Rgb | None:
    """Registers the plate to a frame and relights it. None if the frame shows another scene."""
    plate = relight(warp_affine(plate, register(plate, frame)), frame)
    return plate if same_scene(plate, frame) else None


def residual(frame: Rgb, plate: Rgb, sigma: float = _SIGMA_PX) -> Plane:
    """A larger `sigma` averages more noise away, and finds fainter things."""
    red, green, blue = cv2.split(np.abs(gaussian(frame - plate, sigma)))
    return cv2.max(cv2.max(red, green), blue)


def noise_threshold(residuals: np.ndarray) -> float:
    """The residual past which a pixel has changed, from one or a stack of residual pictures."""
    return max(_LEAST_THRESHOLD, _NOISES * float(np.median(residuals[..., ::4, ::4])))


def noise_map(residuals: Iterable[Plane]) -> Plane:
    """Each pixel's median residual over some frames, and at least the median of those.

    Dividing by it keeps edges, leaves and screens from passing for a small, faint thing.
    """
    usual = np.median([*residuals], axis=0)
    return np.maximum(cv2.blur(usual, (5, 5)), np.median(usual))


def soft_mask(frame: Rgb, plate: Rgb) -> Plane:
    """0 where the frame is the plate within its noise, rising to 1 where it clearly is not."""
    apart = residual(frame, plate)
    return ((apart - noise_threshold(apart)) / _RAMP).clip(0, 1)


def segment(frame: Rgb, plate: Rgb) -> Labels:
    """Labels each pixel. A shadow darkens all channels by about one factor."""
    apart, shade, behind = residual(frame, plate), grey(frame), grey(plate)
    factor = shade / behind
    tint = gaussian(max_difference(frame, plate * cv2.merge([factor] * 3)), _SIGMA_PX)
    shadow = (factor > _DEEPEST_SHADOW) & (tint < 0.01 + 0.15 * apart)
    shadow |= (texture_correlation(shade, behind) > SAME_TEXTURE) & (tint < 0.01 + 0.3 * apart)
    shadow &= factor < 1
    return (apart > noise_threshold(apart)) * (np.uint8(FOREGROUND) - shadow)


def texture_correlation(first: Plane, second: Plane) -> Plane:
    """The local normalised cross-correlation of two pictures' finest detail."""
    a, b = (each / gaussian(each, 1.5) - 1 for each in (first, second))
    return gaussian(a * b, 2) / np.sqrt(gaussian(a * a, 2) * gaussian(b * b, 2) + 1e-8)
