"""A still scene with depth, block by block."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float32, Shaped

from blur3d.compiling import kernel
from blur3d.geometry.trajectory import Trajectory
from blur3d.simd import LANES, load
from blur3d.synth.cpu import bands, cells, forward
from blur3d.synth.cpu.aim import TILE, scratch
from blur3d.synth.cpu.blocks import BLOCK, Span, aligned, over_blocks, rows_of
from blur3d.synth.cpu.flow import COARSE, Course, ray, view_of
from blur3d.synth.cpu.pixels import develop, fill_light
from blur3d.synth.cpu.psf import empty_psf
from blur3d.synth.cpu.tiles import expose
from blur3d.synth.cpu.window import empty_window, fill_depth
from blur3d.synth.exposure import LIGHT, MAX_SAMPLES, CameraExposure, Encoding, samples_for
from blur3d.synth.lamps import Lamps
from blur3d.synth.variant import Variant

_LONG_PX = 64
"""Where surfaces slide past each other by more, searching at every pixel of the way is slow."""
_STRIDES = 40


def blur(
    image: Shaped[np.ndarray, "height width channels"],
    depth: Float32[np.ndarray, "height width"],
    exposure: CameraExposure,
    encoding: Encoding,
    lamps: Lamps | None,
    threads: int | None,
) -> Shaped[np.ndarray, "height width channels"]:
    """A long streak takes two passes: a few strides along the path, each as long as a short blur.

    That is exact for a steady motion, and makes the time linear in the streak's length. A rolling
    shutter's skew comes first, in a pass of its own. A real lens takes one pass in all.
    """
    height, width = depth.shape
    out, coarse = np.empty_like(image), _coarse(depth)
    reach = exposure.reach(width, height, nearest := float(coarse.max()))
    slide = float(reach.near_speed - reach.far_speed)
    given, passes = encoding, not exposure.distorted
    if passes and exposure.splats and exposure.path.readout:
        image, sources = forward.skewed(
            image, depth, None, (height, width), exposure, encoding, lamps, threads
        )
        depth, given, lamps = bands.skewed_depth(depth, sources, exposure), LIGHT, None
        coarse, exposure.found["sources"] = _coarse(depth), sources
    long = slide > _LONG_PX and slide * (1 - 1 / depth.max() / nearest) > _LONG_PX
    if passes and exposure.sharing and long:
        stride, light = _stride(exposure), np.empty(image.shape, np.float32)
        _render(image, depth, coarse, stride, MAX_SAMPLES, (given, LIGHT), lamps, light, threads)
        depth = _widened(
            depth, stride, samples_for(reach) // _STRIDES + 2, slide / _STRIDES / nearest
        )
        _render(
            light, depth, _coarse(depth), exposure, _STRIDES, (LIGHT, encoding), None, out, threads
        )
    else:
        _render(image, depth, coarse, exposure, MAX_SAMPLES, (given, encoding), lamps, out, threads)
    return out


def _render(
    image: np.ndarray,
    depth: np.ndarray,
    coarse: np.ndarray,
    exposure: CameraExposure,
    limit: int,
    encodings: tuple[Encoding, Encoding],
    lamps: Lamps | None,
    out: np.ndarray,
    threads: int | None,
) -> None:
    """`encodings` are those of `image` and of `out`."""
    height, width, channels = image.shape
    course = _course(exposure, width, height, limit)
    rim = int(exposure.physical)  # Sharpening needs the neighbours.
    flat, out, depth = rows_of(image), out.reshape(height, -1), rows_of(depth)
    skewed = (
        bands.relative_poses(exposure, width, height)
        if exposure.splats and course.readout and not exposure.distorted
        else None
    )

    def render(down: Span, across: Span) -> None:
        (top, rows), (left, columns) = down, across
        tiled_columns, tiled_rows = (-(-(n + 2 * rim) // TILE) * TILE for n in (columns, rows))
        block = left - rim, top - rim, left - rim + tiled_columns - 1, top - rim + tiled_rows - 1
        if exposure.distorted:
            parts = cells.split(course, exposure, depth, block)
            view, nearest = cells.view_of_all(parts, block, coarse)
        elif skewed is None:
            parts, (view, nearest) = [(course, block)], view_of(course, block, coarse)
        else:
            whole, parts = bands.split(course, skewed, block)
            view, nearest = view_of(whole, block, coarse)
        window = empty_window(channels, view, exposure.mirrors)
        fill_light(flat, encodings[0], window)
        if lamps:
            lamps.brighten(window.light.transpose(1, 2, 0), window.left, window.top)
        fill_depth(depth, window)
        mean = aligned(2 + channels, tiled_rows, tiled_columns + LANES)
        shifts = (
            view[0] - block[0],
            view[1] - block[1],
            view[2] - block[2] - 2,
            view[3] - block[3] - 4,
        )
        psf = empty_psf(1, window.light.shape[2], limit, shifts)
        work = scratch(channels)
        for own, part in parts:
            expose(window, own, part, nearest, mean, block[:2], work, psf)
        box = left, top, left + columns - 1, top + rows - 1
        row = aligned(channels, tiled_columns)
        develop(mean, rim, exposure.variant >= Variant.SHARED, encodings[1], box, out, row)

    over_blocks(render, height, width, rim, BLOCK, threads)


def _course(exposure: CameraExposure, width: int, height: int, limit: int) -> Course:
    knots = exposure.knots
    poses = np.zeros((len(knots), LANES), np.float32)
    poses[:, :12] = exposure.matrices.reshape(-1, 12)
    return Course(
        poses,
        knots.times,
        int(exposure.samples or 0),
        limit,
        exposure.path.readout,
        exposure.sharing and not exposure.path.readout,  # A skew would show as steps.
        exposure.physical,
        knots.turns,
        width,
        height,
        exposure.mirrors,
    )


def _coarse(depth: np.ndarray) -> np.ndarray:
    """The highest inverse depth in each square."""
    strips = np.stack([depth[y : y + COARSE].min(axis=0) for y in range(0, len(depth), COARSE)])
    return 1 / np.minimum.reduceat(strips, range(0, depth.shape[1], COARSE), axis=1)


def _stride(exposure: CameraExposure) -> CameraExposure:
    """The middle row's exposure in miniature, which fills the gap between two strides."""
    poses = exposure.path.at(exposure.path.instants(np.linspace(0, 1, 17), 0, height=1)).centred()
    turns = (poses.rotations - poses.rotations.mT)[:, [2, 0, 1], [1, 2, 0]] / 2
    path = Trajectory(poses.positions / _STRIDES, turns / _STRIDES if poses.turns else None)
    return replace(exposure, path=path)


def _widened(depth: np.ndarray, stride: CameraExposure, samples: int, slide: float) -> np.ndarray:
    """After the short blur, the fringe that a near thing has smeared must move with that thing."""
    course = _course(replace(stride, samples=samples), depth.shape[1], len(depth), samples)
    inverse = 1 / depth
    _widen(inverse, course, 0.5 / slide, widened := inverse.copy())
    with np.errstate(divide="ignore"):
        return 1 / widened


@kernel
def _widen(inverse: np.ndarray, course: Course, step: float, out: np.ndarray) -> None:
    """Each pixel nearer than a neighbour by `step` claims all that it passes over."""
    height, width = inverse.shape
    for y in range(height):
        above, below = inverse[max(y - 1, 0)], inverse[min(y + 1, height - 1)]
        for x in range(width):
            own, beside = (
                inverse[y, x],
                min(inverse[y, max(x - 1, 0)], inverse[y, min(x + 1, width - 1)]),
            )
            if own - min(beside, min(above[x], below[x])) < step:
                continue
            for sample in range(course.samples):
                pose = load(course.poses, sample * LANES, LANES)
                turn_x, turn_y, slide_x, slide_y = ray(
                    pose, course.turns, np.float32(x), np.float32(y)
                )
                column = min(max(round(x - turn_x - own * slide_x), 0), width - 1)
                row = min(max(round(y - turn_y - own * slide_y), 0), height - 1)
                out[row, column] = max(out[row, column], own)
