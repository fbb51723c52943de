"""The CPU back end: serial Numba kernels, spread over blocks of the image."""

from itertools import pairwise, product

import numpy as np
from jaxtyping import Float32, Shaped

from blur3d.simd import LANES
from blur3d.synth.cpu.aim import TILE, scratch
from blur3d.synth.cpu.flow import COARSE, Motion, view_of
from blur3d.synth.cpu.pixels import develop, fill_light
from blur3d.synth.cpu.tiles import expose
from blur3d.synth.cpu.window import aligned, empty_window, fill_depth
from blur3d.synth.exposure import Encoding, Exposure
from blur3d.threads import spread

_BLOCK = 16 * TILE  # Fixed, so that the result does not depend on the number of threads.


def blur(
    image: Shaped[np.ndarray, "height width channels"],
    depth: Float32[np.ndarray, "height width"],
    exposure: Exposure,
    encoding: Encoding,
    threads: int | None,
) -> Shaped[np.ndarray, "height width channels"]:
    """Blurs a uint8, uint16 or float32 image. The depth is dense."""
    height, width, channels = image.shape
    strips = np.stack([depth[y : y + COARSE].min(axis=0) for y in range(0, height, COARSE)])
    coarse = 1 / np.minimum.reduceat(strips, range(0, width, COARSE), axis=1)
    exposure.reach(width, height, float(coarse.max()))
    knots = exposure.knots
    poses = np.zeros((len(knots), LANES), np.float32)
    poses[:, :12] = exposure.matrices.reshape(-1, 12)
    continuous = exposure.samples is None
    motion = Motion(poses, knots.times, continuous, exposure.physical, knots.turns, width, height)
    rim = int(exposure.physical)  # Sharpening needs the neighbours.
    flat = np.ascontiguousarray(image).reshape(height, -1)
    out, depth = np.empty_like(flat), depth.view()
    flat.flags.writeable = depth.flags.writeable = False  # Else Numba compiles for both kinds.

    def render(spans: tuple[tuple[int, int], tuple[int, int]]) -> None:
        (top, rows), (left, columns) = spans
        tiled_columns, tiled_rows = (-(-(n + 2 * rim) // TILE) * TILE for n in (columns, rows))
        block = left - rim, top - rim, left - rim + tiled_columns - 1, top - rim + tiled_rows - 1
        view, nearest = view_of(motion, block, coarse)
        window = empty_window(channels, *view)
        fill_light(flat, encoding, window)
        fill_depth(depth, window)
        mean = aligned(2 + channels, tiled_rows, tiled_columns + LANES)
        expose(window, motion, block, nearest, mean, scratch(channels))
        box = left, top, left + columns - 1, top + rows - 1
        develop(mean, rim, encoding, box, out, aligned(channels, tiled_columns))

    # The bottom of a picture is usually its nearest and costliest part, so it starts first.
    spread(render, product(_spans(height, rim)[::-1], _spans(width, rim)), threads)
    return out.reshape(image.shape)


def _spans(size: int, rim: int) -> list[tuple[int, int]]:
    """Each block's start and length along one axis. A sliver at the end joins the block before."""
    starts = range(0, max(size - _BLOCK // 4, 1), _BLOCK - 2 * rim)
    return [(start, stop - start) for start, stop in pairwise([*starts, size])]
