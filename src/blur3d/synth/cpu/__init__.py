"""The CPU back end: serial Numba kernels, spread over blocks of the image."""

import numpy as np
from jaxtyping import Float32, Shaped

from blur3d.synth.cpu import forward, movers, parallax, turning
from blur3d.synth.exposure import CameraExposure, Encoding
from blur3d.synth.lamps import find_lamps
from blur3d.synth.objects import fringes
from blur3d.synth.variant import Variant


def blur(
    image: Shaped[np.ndarray, "height width channels"],
    depth: Float32[np.ndarray, "height width"] | None,
    flow: Float32[np.ndarray, "height width 2"] | None,
    exposure: CameraExposure,
    encoding: Encoding,
    threads: int | None,
) -> Shaped[np.ndarray, "height width channels"]:
    """Blurs a uint8, uint16 or float32 image. The depth is dense."""
    image, by_day = np.ascontiguousarray(image), exposure.variant < Variant.DAYLIGHT
    lamps = find_lamps(image, encoding, by_day) if exposure.lamps else None
    if lamps and exposure.mirrors:
        lamps = lamps.mirrored(*image.shape[:2])
    if exposure.sharing and not exposure.path.travels:
        out = turning.blur(image, exposure, encoding, lamps, threads)
    else:
        dense = np.full(image.shape[:2], np.inf, np.float32) if depth is None else depth
        out = parallax.blur(image, dense, exposure, encoding, lamps, threads)
    if flow is not None:
        followers, leaders = fringes(image, depth, flow, encoding)
        depth, flow = None if depth is None else depth.copy(), flow.copy()
        pairs = flow.view(np.complex64).ravel()
        pairs[followers] = pairs[leaders]
        if depth is not None:
            depth.ravel()[followers] = depth.ravel()[leaders]
        repaint = forward.repaint if exposure.splats and not exposure.distorted else movers.repaint
        repaint(out, image, depth, flow, exposure, encoding, lamps, threads)
    return out
