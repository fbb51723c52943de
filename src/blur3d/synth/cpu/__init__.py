"""The CPU back end: serial Numba kernels, spread over blocks of the image."""

import numpy as np
from jaxtyping import Float32, Shaped

from blur3d.synth.cpu import movers, parallax, turning
from blur3d.synth.exposure import Encoding, Exposure
from blur3d.synth.lamps import find_lamps
from blur3d.synth.objects import fringes


def blur(
    image: Shaped[np.ndarray, "height width channels"],
    depth: Float32[np.ndarray, "height width"] | None,
    flow: Float32[np.ndarray, "height width 2"] | None,
    exposure: Exposure,
    encoding: Encoding,
    threads: int | None,
) -> Shaped[np.ndarray, "height width channels"]:
    """Blurs a uint8, uint16 or float32 image. The depth is dense."""
    image = np.ascontiguousarray(image).view()
    image.flags.writeable = False  # Else Numba compiles for both kinds.
    lamps = find_lamps(image, encoding, exposure.lamps_by_day) if exposure.lamps else None
    if exposure.sharing and not exposure.path.travels:
        out = turning.blur(image, exposure, encoding, lamps, threads)
    else:
        dense = np.full(image.shape[:2], np.inf, np.float32) if depth is None else depth
        out = parallax.blur(image, dense, exposure, encoding, lamps, threads)
    if flow is not None:
        followers, leaders = fringes(image, depth, flow, encoding)
        depth, flow = None if depth is None else depth.copy(), flow.copy()
        flow.reshape(-1, 2)[followers] = flow.reshape(-1, 2)[leaders]
        if depth is not None:
            depth.ravel()[followers] = depth.ravel()[leaders]
        movers.repaint(out, image, depth, flow, exposure, encoding, lamps, threads)
    return out
