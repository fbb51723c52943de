"""Between an array's pixels and linear, premultiplied floats, for the paths that have no kernel."""

import numpy as np
from jaxtyping import Float32, Shaped

from blur3d.colour import SRGB
from blur3d.synth.exposure import Encoding
from blur3d.values import from_unit

Light = Float32[np.ndarray, "height width channels"]


def to_light(image: Shaped[np.ndarray, "height width channels"], encoding: Encoding) -> Light:
    light = np.multiply(image, np.float32(1 / encoding.white), dtype=np.float32, order="C")
    colours = light[..., : light.shape[2] - encoding.alpha]
    if encoding.srgb:
        colours[:] = SRGB.to_linear(colours)
    if encoding.alpha:
        colours *= light[..., -1:]
    return light


def from_light(light: Light, encoding: Encoding, like: np.ndarray) -> np.ndarray:
    """Pixels of `like`'s type. It works in `light`'s own memory."""
    colours, cover = light[..., : light.shape[2] - encoding.alpha], light[..., -1:]
    if encoding.alpha:
        colours *= (cover > 1e-6) / cover.clip(min=1e-6)
        cover.clip(max=1, out=cover)
    if encoding.srgb:
        colours[:] = SRGB.from_linear(colours)
    return from_unit(light, like)
