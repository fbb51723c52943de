"""Forward warping, block by block: of what moves by itself, and of a rolling shutter's skew.

`landing` tells which cells of the sharp picture a block needs, and `splat` throws only those.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Float32, Int32

from blur3d.simd import LANES
from blur3d.synth.cpu import landing, splat
from blur3d.synth.cpu.blocks import BLOCK, Span, aligned, over_blocks, rows_of
from blur3d.synth.cpu.pixels import develop, fill_light
from blur3d.synth.cpu.window import CELL, Window, empty_window
from blur3d.synth.exposure import (
    CRACK_PX,
    LIGHT,
    MAX_SAMPLES,
    SPACING_PX,
    CameraExposure,
    Encoding,
    node_rows,
    samples_for,
)
from blur3d.synth.lamps import Lamps

_STRIDE_PX = 6
"""The camera's path is followed in steps of about this. A flow is straight."""
_SQUARE = np.ones((3, 3), np.uint8)
_NO_COLOURS = np.empty((1, 1, 0), np.float32)


class _Scene(NamedTuple):
    image: np.ndarray
    encoding: Encoding
    lamps: Lamps | None
    depth: Float32[np.ndarray, "height width"] | None
    flow: Float32[np.ndarray, "height width 2"] | None
    timetable: landing.Timetable


def repaint(
    out: np.ndarray,
    image: np.ndarray,
    depth: Float32[np.ndarray, "height width"] | None,
    flow: Float32[np.ndarray, "height width 2"],
    exposure: CameraExposure,
    encoding: Encoding,
    lamps: Lamps | None,
    threads: int | None,
) -> None:
    """Draws what moves over `out`, which holds the blur of the still scene."""
    (height, width, channels), last = image.shape, 2 * len(exposure.knots) - 2
    times, path = np.arange(last + 1) / last, exposure.path
    timetable = landing.Timetable(
        _poses(exposure.matrices_at(times), exposure.moments(times)),
        last * float(path.instants(0, 0, height)),
        last * exposure.shutter,
        last * path.readout / height,
        height,
        width,
        exposure.mirrors,
        depth is None and not path.readout,
    )
    scene = _Scene(image, encoding, lamps, depth, flow, timetable)
    landings = _landings(scene, exposure)

    def paint(rows: Span, columns: Span) -> None:
        wanted = np.zeros(_cells(rows, columns), bool)
        landing.mark_touched(landings, columns[0] - 1, rows[0] - 1, wanted)
        if wanted.all():
            mean = _expose(scene, landings, rows, columns, wanted)[0]
            _develop(mean, encoding, _box(rows, columns), out)
        elif wanted.any():  # Each patch takes as many instants as it needs, and stays in cache.
            _, patches, boxes, _ = cv2.connectedComponentsWithStats(wanted.view(np.uint8))
            for number, (x, y, across, down, _) in enumerate(boxes[1:].tolist(), start=1):
                own = patches[y : y + down, x : x + across] == number
                paint_patch(_trimmed(rows, y, down), _trimmed(columns, x, across), own)

    def paint_patch(rows: Span, columns: Span, wanted: np.ndarray) -> None:
        if min(rows[1], columns[1]) < 1:  # It lies in the rim.
            return
        mean = _expose(scene, landings, rows, columns, wanted)[0]
        pixels = np.empty((rows[1], columns[1], channels), out.dtype)
        _develop(mean, encoding, (0, 0, columns[1] - 1, rows[1] - 1), pixels)
        # Sharpening needs a pixel's neighbours, so the rim of what was drawn is left out.
        drawn = cv2.erode(wanted.view(np.uint8).repeat(CELL, 1).repeat(CELL, 0), _SQUARE)
        own = out[rows[0] : sum(rows), columns[0] : sum(columns)]
        cv2.copyTo(pixels, drawn[1 : 1 + rows[1], 1 : 1 + columns[1]], own)

    if (
        np.count_nonzero(landings.moving) > landings.moving.size / 3
    ):  # Then small blocks, whose planes stay in cache.
        side = BLOCK // 2
    else:
        side = 2 * BLOCK if height * width <= 2 * BLOCK**2 else BLOCK
    side *= 1 + landings.margin * CELL // side
    over_blocks(paint, height, width, 1, side, threads)


def skewed(
    image: np.ndarray | None,
    depth: Float32[np.ndarray, "height width"] | None,
    flow: Float32[np.ndarray, "height width 2"] | None,
    size: tuple[int, int],
    exposure: CameraExposure,
    encoding: Encoding = LIGHT,
    lamps: Lamps | None = None,
    threads: int | None = None,
) -> tuple[Float32[np.ndarray, "height width channels"], Int32[np.ndarray, "height width"]]:
    """The sharp light that each row sees from its mean pose, and each pixel's flat source."""
    (height, width), table = size, exposure.mean_matrices(size[0])
    moments = exposure.moments(exposure.path.instants(0.5, node_rows(height), height))
    pace = (len(table) - 1) / max(height - 1, 1) if exposure.path.readout else 0.0
    timetable = landing.Timetable(
        _poses(table, moments), 0.0, 0.0, pace, height, width, exposure.mirrors
    )
    image = _NO_COLOURS if image is None else image
    scene = _Scene(image, encoding, lamps, depth, flow, timetable)
    landings = _landings(scene, exposure)
    light, sources = np.empty((*size, image.shape[2]), np.float32), np.empty(size, np.int32)

    def paint(rows: Span, columns: Span) -> None:
        mean, seen = _expose(scene, landings, rows, columns, np.ones(_cells(rows, columns), bool))
        box = _box(rows, columns)
        splat.write_sources(seen, box, exposure.mirrors, sources)
        if light.size:
            _develop(mean, LIGHT, box, light)

    over_blocks(paint, height, width, 1, BLOCK, threads)
    return light, sources


def _poses(
    matrices: Float[np.ndarray, "n 3 4"], moments: np.ndarray
) -> Float32[np.ndarray, "n 16"]:
    poses, forwards = np.zeros((len(matrices), LANES), np.float32), matrices.copy()
    forwards[..., :3] = np.linalg.inv(matrices[..., :3] + np.eye(3)) - np.eye(3)
    poses[:, :12], poses[:, 12] = forwards.reshape(-1, 12), moments
    return poses


def _landings(scene: _Scene, exposure: CameraExposure) -> landing.Landings:
    height, width = scene.timetable.height, scene.timetable.width
    ranges = np.zeros((-(-height // CELL), -(-width // CELL), 2, 4), np.float32)
    if scene.depth is not None:
        # Both cells beside an edge must count as passing over the gap that opens between them.
        near, far = (plane[..., 0] for plane in _ranges(scene.depth, 1))
        ranges[..., 0, 0], ranges[..., 1, 0] = (
            1 / cv2.dilate(far, _SQUARE),
            1 / cv2.erode(near, _SQUARE),
        )
    fastest = 0.0
    if scene.flow is not None:  # With 0, for the place that a thing uncovers.
        low, high = _ranges(scene.flow, 2)
        ranges[..., 0, 1:3], ranges[..., 1, 1:3] = np.minimum(low, 0), np.maximum(high, 0)
        fastest = max(float(high.max()), -float(low.min()))
    camera = exposure.reach(width, height, float(ranges[..., 1, 0].max()))
    # `reach` looks backwards, and the way forwards may be longer.
    margin = math.ceil(1.5 * (camera.shift + fastest / 2 / exposure.shutter) / CELL) + 1
    instants = 2 + samples_for(camera) // _STRIDE_PX if scene.timetable.span else 1
    shape = ranges.shape[0] + 2 * margin, ranges.shape[1] + 2 * margin
    out = landing.Landings(
        np.empty((*shape, 4), np.int32), np.empty(shape, np.float32), np.empty(shape, bool), margin
    )
    landing.find_landings(ranges, scene.timetable, instants, out)
    return out


def _ranges(values: np.ndarray, channels: int) -> Float32[np.ndarray, "2 rows columns channels"]:
    rows, columns = (-(-n // CELL) for n in values.shape[:2])
    out = np.empty((2, rows, columns, channels), np.float32)
    lines = np.empty((2, columns * CELL * channels), np.float32)
    landing.find_ranges(rows_of(values), out[0], out[1], lines)
    return out


def _box(rows: Span, columns: Span) -> tuple[int, int, int, int]:
    return columns[0], rows[0], sum(columns) - 1, sum(rows) - 1


def _cells(rows: Span, columns: Span) -> tuple[int, int]:
    """How many cover a block and its rim."""
    return -(-(rows[1] + 2) // CELL), -(-(columns[1] + 2) // CELL)


def _trimmed(span: Span, first: int, cells: int) -> Span:
    """The part of a block that these of its cells cover, with a rim."""
    start = span[0] + first * CELL
    return start, min(cells * CELL - 2, sum(span) - start)


def _expose(
    scene: _Scene, landings: landing.Landings, rows: Span, columns: Span, wanted: np.ndarray
) -> tuple[np.ndarray, splat.ZBuffer]:
    """The mean of a block and its rim, where it is wanted."""
    left, top = columns[0] - 1, rows[0] - 1
    bounds = np.array([(left, top, left + wanted.shape[1] * CELL, top + len(wanted) * CELL)] * 2)
    needed = np.empty((math.prod(n + 2 * landings.margin + 3 for n in wanted.shape), 4), np.int64)
    cells, speed = landing.list_needed(landings, left, top, wanted, needed, bounds)
    (x, y, right, bottom), landed = bounds.tolist()
    window = _window(scene, x - 2, y - 2, right + 3, bottom + 3)

    # Odd counts of rows and of cache lines, or the planes would share cache sets.
    shape = landed[3] - landed[1] | 1, (-((landed[0] - landed[2]) // LANES) | 1) * LANES
    gaps = [np.empty((n, 3), np.int32) for n in shape]
    back_off = int(not scene.timetable.span)  # Around a mover, `fringes` has seen to such pixels.
    seen = splat.ZBuffer(
        aligned(3, *shape), landed[0], landed[1], gaps[0], gaps[1], back_off, aligned(4, CELL**2)
    )
    channels = scene.image.shape[2]
    mean = aligned(
        channels and 2 + channels, len(wanted) * CELL + 1, (wanted.shape[1] // 2 + 2 | 1) * LANES
    )
    spacing = SPACING_PX + CRACK_PX * scene.timetable.flat
    count = min(1 + math.ceil(speed / spacing), MAX_SAMPLES)
    corners = np.empty((np.count_nonzero(wanted), 2), np.int64)
    corners[:, 1], corners[:, 0] = wanted.nonzero()
    mean.fill(0)
    splat.expose(
        window,
        scene.timetable,
        count,
        needed[:cells],
        CELL * corners + (left, top),
        (left, top),
        seen,
        mean,
    )
    return mean, seen


def _window(scene: _Scene, left: int, top: int, right: int, bottom: int) -> Window:
    """With the four planes of `splat.rank` in place of inverse depth."""
    window = empty_window(scene.image.shape[2], (left, top, right, bottom), scene.timetable.mirrors)
    surfaces = aligned(4, *window.light.shape[1:])
    for values, planes, plain in (
        (scene.depth, surfaces[:1], np.inf),
        (scene.flow, surfaces[1:3], 0),
    ):
        if values is None:
            planes.fill(plain)
        else:
            fill_light(rows_of(values), LIGHT, window._replace(light=planes))
    splat.rank(surfaces)
    if window.light.size:
        fill_light(rows_of(scene.image), scene.encoding, window)
    if scene.lamps:
        scene.lamps.brighten(window.light.transpose(1, 2, 0), left, top)
    return window._replace(inverse=surfaces)


def _develop(
    mean: np.ndarray, encoding: Encoding, box: tuple[int, int, int, int], out: np.ndarray
) -> None:
    row = aligned(out.shape[2], mean.shape[2])
    develop(mean, 1, True, encoding, box, out.reshape(len(out), -1), row)
