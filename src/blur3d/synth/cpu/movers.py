"""Things that move by themselves, with no shortcut: for `samples=n`, and the earlier variants.

No line of search finds a surface with a motion of its own, so each instant throws the sharp pixels
forwards into a z-buffer, by the rule that `blur3d.synth.reference.moving` states plainly.
`forward` does the same with vectors. Only the parts of the picture that movers touch are done.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Float32

from blur3d.compiling import kernel
from blur3d.geometry.camera import Camera
from blur3d.simd import LANES, WIDTH, inlined, store
from blur3d.synth import rays
from blur3d.synth.cpu.pixels import sharpened_plane
from blur3d.synth.cpu.window import held
from blur3d.synth.exposure import (
    ALIKE,
    CRACK_PX,
    MAX_SAMPLES,
    ROW_SEARCHES,
    CameraExposure,
    Encoding,
    dither_at,
    nearness,
    samples_for,
)
from blur3d.synth.lamps import Lamps
from blur3d.synth.light import from_light, to_light
from blur3d.threads import spread

_CELL = 16
_BAND = 256
"""A large region is shared out in bands of at least this many rows."""
_LENS_SEARCHES = 4
_REACH_PX = 0.5 + CRACK_PX / 2


class Surfaces(NamedTuple):
    """A part of the sharp picture."""

    inverse: Float32[np.ndarray, "rows columns"]
    flow: Float32[np.ndarray, "rows columns 2"]
    order: Float[np.ndarray, "rows columns"]
    """The highest wins a pixel."""
    left: int
    top: int
    mirrors: bool


class Sight(NamedTuple):
    """What each pixel of the same part sees at one instant."""

    owners: np.ndarray
    """The flat index of the sharp pixel whose surface it is."""
    places: Float32[np.ndarray, "rows columns 2"]
    """Where that surface point lies among the `Surfaces`."""
    ranks: np.ndarray
    neighbours: np.ndarray


def surfaces_of(
    depth: np.ndarray | None, flow: np.ndarray, part: tuple[slice, slice], mirrors: bool = False
) -> Surfaces:
    flow = np.array(flow[part], np.float32, order="C")
    inverse = np.zeros(flow.shape[:2], np.float32) if depth is None else 1 / depth[part]
    order = nearness(inverse.astype(float), np.abs(flow).sum(axis=2).astype(float))
    return Surfaces(inverse, flow, order, int(part[1].start), int(part[0].start), mirrors)


def empty_sight(rows: int, columns: int) -> Sight:
    return Sight(
        np.empty((rows, columns), np.int32),
        np.empty((rows, columns, 2), np.float32),
        np.empty((rows, columns)),
        np.empty((rows, columns, 4), np.int32),
    )


def see(
    surfaces: Surfaces, matrices: np.ndarray, moments: np.ndarray, sight: Sight, instant: int = 0
) -> None:
    """`matrices` and `moments`, in exposures from the sharp view, are by row, or one for all.

    The kernels' pose is a row's 3×4 matrix, the inverse of its homography, and its moment.
    """
    forwards = np.linalg.inv(np.eye(3) + matrices[..., :3]).reshape(-1, 9)
    poses = np.column_stack([matrices.reshape(-1, 12), forwards, moments])
    _throw(surfaces, poses, sight)
    _fill(surfaces, poses, dither_at(instant), sight)


def _through_lens(camera: Camera, surfaces: Surfaces, size: tuple[int, int]) -> Callable[..., None]:
    """`see` for these surfaces. To the kernels, the camera's motion is part of each one's flow."""
    rows, columns = surfaces.inverse.shape
    part = np.s_[surfaces.top : surfaces.top + rows, surfaces.left : surfaces.left + columns]
    x, y, z = (whole[part] for whole in rays.picture_rays(camera, *size))
    down, across = np.mgrid[part].astype(np.float32)
    moves, steps = surfaces.flow.any(axis=2), np.zeros((3, rows, columns), np.float32)
    steps[:, moves] = rays.steps_of(camera, across[moves], down[moves], surfaces.flow[moves])
    rest = np.stack(camera.pixel(x, y, z), axis=-1)

    def see_through(poses: np.ndarray, moments: np.ndarray, sight: Sight, instant: int) -> None:
        poses, moments = rays.undone(poses).astype(np.float32), moments.astype(np.float32)
        row = np.arange(rows)[:, None] if len(poses) > 1 else 0
        for _ in range(_LENS_SEARCHES if len(poses) > 1 else 1):
            points = rays.advanced((x, y, z), (steps[0], steps[1], steps[2]), moments[row])
            landed = camera.pixel(*rays.thrown(points, poses[row], surfaces.inverse))
            flow = np.stack(landed, axis=-1) - rest
            row = (down - surfaces.top + flow[..., 1] + 0.5).clip(0, len(poses) - 1).astype(int)
        see(surfaces._replace(flow=flow), np.zeros((1, 3, 4)), np.ones(1), sight, instant)

    return see_through


def repaint(
    out: np.ndarray,
    image: np.ndarray,
    depth: np.ndarray | None,
    flow: Float32[np.ndarray, "height width 2"],
    exposure: CameraExposure,
    encoding: Encoding,
    lamps: Lamps | None,
    threads: int | None,
) -> None:
    """`out` holds the blur of the still scene."""
    height, width = image.shape[:2]
    speed = np.maximum(np.abs(flow[..., 0]), np.abs(flow[..., 1]))
    camera = exposure.reach(width, height, 0 if depth is None else float(1 / depth.min()))
    # Beside a mover shows what lay as far again from it.
    margin = math.ceil(camera.shift + float(speed.max()) / 2 / exposure.shutter) + 2

    def paint(box: tuple[int, int, int, int]) -> None:
        left, top, right, bottom = box
        part = np.s_[
            max(top - margin, 0) : min(bottom + margin, height),
            max(left - margin, 0) : min(right + margin, width),
        ]
        surfaces, light = (
            surfaces_of(depth, flow, part, exposure.mirrors),
            to_light(image[part], encoding),
        )
        if lamps:
            lamps.brighten(light, surfaces.left, surfaces.top)
        samples = samples_for(exposure.reach(width, height, float(surfaces.inverse.max())))
        shares = exposure.shares(min(samples + math.ceil(speed[part].max()), MAX_SAMPLES))
        rows = np.arange(part[0].start, part[0].stop) if exposure.path.readout else np.zeros(1)
        total = np.zeros((*light.shape[:2], light.shape[2] + 2), np.float32)
        sight = empty_sight(*light.shape[:2])
        look: Callable[..., None] = partial(see, surfaces)
        if exposure.distorted:
            look = _through_lens(exposure.camera, surfaces, (height, width))
        for i, share in enumerate(shares):
            times = exposure.path.instants(share, rows, height)
            look(exposure.matrices_at(times), exposure.moments(times), sight, i)
            _add(light, sight.places, exposure.mirrors, total)
        y, x = top - surfaces.top, left - surfaces.left
        padded = np.pad(
            total.transpose(2, 0, 1) / len(shares), ((0, 0), (1, 1), (1, 1 + LANES)), "edge"
        )
        _sharpen(padded := np.ascontiguousarray(padded), sharp := np.empty_like(padded))
        mean = sharp[2:, 1 + y :, 1 + x :][:, : bottom - top, : right - left].transpose(1, 2, 0)
        out[top:bottom, left:right] = from_light(mean, encoding, out)

    spread(paint, _regions(speed > 0, margin), threads)


def _regions(moving: np.ndarray, margin: int) -> list[tuple[int, int, int, int]]:
    """Boxes, none of which overlap, around all that is within `margin` of a moving pixel."""
    height, width = moving.shape
    cells = np.logical_or.reduceat(moving, range(0, height, _CELL))
    cells = np.logical_or.reduceat(cells, range(0, width, _CELL), axis=1).view(np.uint8)
    side = 2 * math.ceil(margin / _CELL) + 1
    cells = cv2.dilate(cells, np.ones((side, side), np.uint8))
    while True:
        boxes = cv2.connectedComponentsWithStats(cells)[2][1:]
        if (boxes[:, 2] * boxes[:, 3] == boxes[:, 4]).all():
            break
        for x, y, columns, rows, _ in boxes:
            cells[y : y + rows, x : x + columns] = 1
    band = max(_BAND, 8 * margin)
    return [
        (x, top, min(x + columns, width), min(top + band, y + rows, height))
        for x, y, columns, rows, _ in (_CELL * boxes).tolist()
        for top in range(y, min(y + rows, height), band)
    ]


@kernel
def _sharpen(padded: np.ndarray, out: np.ndarray) -> None:
    """Planes of the taps' variance in x and y, then each channel, with a rim and a vector more."""
    _, rows, stride = padded.shape
    for plane in range(2, len(padded)):
        for at in range(stride + 1, (rows - 1) * stride - WIDTH, WIDTH):
            store(out, plane * rows * stride + at, sharpened_plane(padded, plane, at, True))


@inlined
def _mapped(
    pose: np.ndarray, at: int, step: int, x: float, y: float, z: float
) -> tuple[float, float, float]:
    """A 3×3 matrix of a pose, whose rows start `step` apart, times (x, y, z)."""
    return (
        pose[at] * x + pose[at + 1] * y + pose[at + 2] * z,
        pose[at + step] * x + pose[at + step + 1] * y + pose[at + step + 2] * z,
        pose[at + 2 * step] * x + pose[at + 2 * step + 1] * y + pose[at + 2 * step + 2] * z,
    )


@kernel
def _throw(surfaces: Surfaces, poses: np.ndarray, sight: Sight) -> None:
    """Finds the owner of each pixel, or −1."""
    rows, columns = surfaces.inverse.shape
    owners, ranks, last = sight.owners, sight.ranks, len(poses) - 1
    owners[:], ranks[:] = -1, -1
    for y in range(rows):
        row = min(y, last)
        for x in range(columns):
            w, across, down = surfaces.inverse[y, x], 0.0, 0.0
            for _ in range(ROW_SEARCHES):  # The row that it lands in decides the instant.
                pose = poses[np.uintp(row)]
                u, v, z = _mapped(
                    pose, 12, 3,
                    surfaces.left + x + pose[21] * surfaces.flow[y, x, 0] - w * pose[3],
                    surfaces.top + y + pose[21] * surfaces.flow[y, x, 1] - w * pose[7],
                    1 - w * pose[11],
                )  # fmt: skip
                across, down = u / z - surfaces.left, v / z - surfaces.top
                before, row = row, min(max(math.floor(down + 0.5), 0), last)
                if row == before:
                    break
            rank = surfaces.order[y, x]
            for i in range(
                max(math.ceil(down - _REACH_PX), 0), min(math.floor(down + _REACH_PX) + 1, rows)
            ):
                for j in range(
                    max(math.ceil(across - _REACH_PX), 0),
                    min(math.floor(across + _REACH_PX) + 1, columns),
                ):
                    if rank > ranks[np.uintp(i), np.uintp(j)]:
                        ranks[np.uintp(i), np.uintp(j)] = rank
                        owners[np.uintp(i), np.uintp(j)] = y * columns + x


@inlined
def _donor(sight: Sight, y: int, x: int, dither: float) -> tuple[int, int]:
    """The farther of the two pixels that bound a gap, across its narrower side.

    If its row and its column find one surface, they take turns, the closer more often.
    """
    (rows, columns), ranks = sight.owners.shape, sight.ranks
    left, right, above, below = sight.neighbours[y, x]
    j = left if right == columns or (left >= 0 and ranks[y, left] <= ranks[y, right]) else right
    i = above if below == rows or (above >= 0 and ranks[above, x] <= ranks[below, x]) else below
    if i < 0 or j < 0:
        across = j >= 0
    elif abs(ranks[y, j] - ranks[i, x]) < ALIKE * ranks[i, x]:
        across = dither * (abs(j - x) + abs(i - y)) < abs(i - y)
    else:
        across = right - left <= below - above
    return (y, j) if across else (i if i >= 0 else y, x)


@kernel
def _fill(surfaces: Surfaces, poses: np.ndarray, dither: float, sight: Sight) -> None:
    """Finds the place that each pixel sees. A gap takes the sharp pixel that its donor sees,
    unless it looks past the edge into the mirrored picture."""
    rows, columns = surfaces.inverse.shape
    owners, neighbours = sight.owners, sight.neighbours
    for y in range(rows - 1, -1, -1):
        for x in range(columns - 1, -1, -1):
            if owners[y, x] < 0:
                gap = x + 1 < columns and owners[y, x + 1] < 0
                neighbours[y, x, 1] = neighbours[y, x + 1, 1] if gap else x + 1
                gap = y + 1 < rows and owners[y + 1, x] < 0
                neighbours[y, x, 3] = neighbours[y + 1, x, 3] if gap else y + 1
    inverse, flow, places = surfaces.inverse.flat, surfaces.flow.flat, sight.places
    for y in range(rows):
        row = min(y, len(poses) - 1)
        pose = poses[row]
        for x in range(columns):
            if sight.ranks[y, x] < 0:
                gap = x > 0 and sight.ranks[y, x - 1] < 0
                neighbours[y, x, 0] = neighbours[y, x - 1, 0] if gap else x - 1
                gap = y > 0 and sight.ranks[y - 1, x] < 0
                neighbours[y, x, 2] = neighbours[y - 1, x, 2] if gap else y - 1
                i, j = _donor(sight, y, x, dither)
                owners[y, x] = owners[i, j] if owners[i, j] >= 0 else y * columns + x
            owner = np.uintp(owners[y, x])
            w, across, down = inverse[owner], float(surfaces.left + x), float(surfaces.top + y)
            u, v, z = _mapped(pose, 0, 4, across, down, 1.0)
            scale = (1 - w * pose[11]) / (1 + z)
            across = (across + u) * scale + w * pose[3] - pose[21] * flow[2 * np.intp(owner)]
            down = (down + v) * scale + w * pose[7] - pose[21] * flow[2 * np.intp(owner) + 1]
            across, down = across - surfaces.left, down - surfaces.top
            beyond = surfaces.mirrors and not (0 <= across <= columns - 1 and 0 <= down <= rows - 1)
            if sight.ranks[y, x] < 0 and not beyond:
                down, across = divmod(owners[y, x], columns)
            places[y, x, 0], places[y, x, 1] = across, down


@kernel
def _add(light: np.ndarray, places: np.ndarray, mirror: bool, total: np.ndarray) -> None:
    """Adds the taps' variance in x and y, then each pixel's bilinear sample."""
    rows, columns, channels = light.shape
    one = np.float32(1)
    for y in range(rows):
        for x in range(columns):
            left, top = np.floor(places[y, x, 0]), np.floor(places[y, x, 1])
            u, v = places[y, x, 0] - left, places[y, x, 1] - top
            j0, j1 = (
                np.uintp(held(int(left), columns, mirror)),
                np.uintp(held(int(left) + 1, columns, mirror)),
            )
            i0, i1 = (
                np.uintp(held(int(top), rows, mirror)),
                np.uintp(held(int(top) + 1, rows, mirror)),
            )
            for c in range(channels):
                upper = light[i0, j0, c] + u * (light[i0, j1, c] - light[i0, j0, c])
                lower = light[i1, j0, c] + u * (light[i1, j1, c] - light[i1, j0, c])
                total[y, x, 2 + c] += upper + v * (lower - upper)
            total[y, x, 0] += u * (one - u)
            total[y, x, 1] += v * (one - v)
