"""Blurring one NumPy image on the CPU."""

import numpy as np
from jaxtyping import Bool, Float

from blur3d.depth.maps import dense_depth, nearest_known
from blur3d.synth import cpu
from blur3d.synth.exposure import Encoding, Exposure
from blur3d.synth.noise import Noise
from blur3d.values import from_unit, to_unit


def blur_array(
    image: np.ndarray,
    depth: Float[np.ndarray, "rows columns"],
    exposure: Exposure,
    encoding: Encoding,
    noise: Noise | None,
    keep: Bool[np.ndarray, "height width"] | None,
    threads: int | None,
) -> np.ndarray:
    height, width = image.shape[:2]
    sharp = image.reshape(height, width, -1)
    depth = dense_depth(depth, height, width)
    pixels = sharp.astype(np.float32 if encoding.white == 1 else sharp.dtype.name, copy=False)
    if keep is not None:
        if keep.all():
            return image.copy()
        behind = nearest_known(~keep)  # What is kept must not smear over the rest.
        pixels, depth = pixels.reshape(height * width, -1)[behind], depth.ravel()[behind]

    out = cpu.blur(pixels, depth, exposure, encoding.under(exposure), threads)
    if noise:
        colours = out[..., : out.shape[2] - encoding.alpha]
        colours[:] = from_unit(noise.add_to(to_unit(colours), encoding.srgb), colours)
    out = out.astype(image.dtype, copy=False)
    if keep is not None:
        out[keep] = sharp[keep]
    return out.reshape(image.shape)
