"""Blurring one NumPy image on the CPU."""

import numpy as np
from jaxtyping import Bool, Float

from blur3d.depth.maps import dense_depth, nearest_known
from blur3d.synth import cpu
from blur3d.synth.exposure import CameraExposure, Encoding
from blur3d.synth.noise import Noise
from blur3d.synth.objects import Flow
from blur3d.synth.variant import Variant
from blur3d.values import from_unit, to_unit


def blur_array(
    image: np.ndarray,
    depth: Float[np.ndarray, "rows columns"] | None,
    flow: Flow | None,
    exposure: CameraExposure,
    encoding: Encoding,
    noise: Noise | None,
    keep: Bool[np.ndarray, "height width"] | None,
    threads: int | None,
) -> np.ndarray:
    height, width = image.shape[:2]
    sharp = image.reshape(height, width, -1)
    if depth is not None:
        depth = dense_depth(depth, height, width)
    pixels = sharp.astype(np.float32 if encoding.white == 1 else sharp.dtype.type, copy=False)
    if keep is not None:
        if keep.all():
            return image.copy()
        behind = nearest_known(~keep)  # What is kept must not smear over the rest.
        pixels = pixels.reshape(height * width, -1)[behind]
        depth = None if depth is None else depth.ravel()[behind]
        flow = None if flow is None else flow.reshape(-1, 2)[behind]

    out = cpu.blur(pixels, depth, flow, exposure, encoding.under(exposure), threads)
    if noise:
        colours = out[..., : out.shape[2] - encoding.alpha]
        if exposure.variant >= (Variant.SHARED if out.itemsize == 1 else Variant.MIRRORED):
            noise.add_in_place(colours, encoding)
        else:
            colours[:] = from_unit(noise.add_to(to_unit(colours), encoding.srgb), colours)
    out = out.astype(image.dtype, copy=False)
    if keep is not None:
        out[keep] = sharp[keep]
    return out.reshape(image.shape)
