"""Where a pixel looks in the sharp image under one pose, and bounds on that for a whole path.

A pose is a vector of the numbers of one of `blur3d.synth.matrices`, row by row. Under a
rolling shutter a pose holds for one tile, and three more lanes say how its slide changes from row
to row: in x, in y, and from which row.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from blur3d.compiling import kernel
from blur3d.simd import (
    LANES,
    absolute,
    inlined,
    lane,
    largest,
    load,
    maximum,
    minimum,
    ramp,
    shuffle,
    smallest,
    splat,
    store,
)
from blur3d.synth.cpu.window import cell

COARSE = 64

Box = tuple[Any, Any, Any, Any]
"""Left, top, right and bottom, all inclusive."""


class Course(NamedTuple):
    """An exposure as the kernels take it."""

    poses: np.ndarray
    times: np.ndarray
    samples: int
    """Exactly this many, or 0 for as many as each streak needs."""
    limit: int
    """The most that a streak gets."""
    readout: float
    sharing: bool
    """Whether a tile whose pixels move alike may take one shift for all."""
    physical: bool
    turns: bool
    width: int
    height: int
    mirrors: bool


_corner_x = shuffle(0, 1, 0, 1, 0, 1, 0, 1)
_corner_y = shuffle(0, 0, 1, 1, 0, 0, 1, 1)
_corner_depth = shuffle(0, 0, 0, 0, 1, 1, 1, 1)
_low_half, _high_half = shuffle(0, 1, 2, 3), shuffle(4, 5, 6, 7)


@inlined
def inside(course: Course, x: Any, y: Any) -> tuple[Any, Any]:
    """The nearest pixels of the image. The path was not checked for any others."""
    return minimum(maximum(x, 0), course.width - 1), minimum(maximum(y, 0), course.height - 1)


@inlined
def _row(pose: Any, at: int, x: Any, y: Any) -> Any:
    return lane(pose, at) * x + (lane(pose, at + 1) * y + lane(pose, at + 2))


@inlined
def _travel(pose: Any, y: Any) -> tuple[Any, Any]:
    rows = y - lane(pose, 14)
    return lane(pose, 3) + rows * lane(pose, 12), lane(pose, 7) + rows * lane(pose, 13)


@inlined
def paper_shift(pose: Any, turns: bool, x: Any, y: Any, inverse: Any) -> tuple[Any, Any]:
    """project(R·X + t) − (x, y)."""
    right, down = _travel(pose, y)
    if not turns:
        scale = inverse / (lane(pose, 11) * inverse + 1)
        return (right - x * lane(pose, 11)) * scale, (down - y * lane(pose, 11)) * scale
    u, v = _row(pose, 0, x, y) + right * inverse, _row(pose, 4, x, y) + down * inverse
    w = _row(pose, 8, x, y) + lane(pose, 11) * inverse
    scale = 1 / (1 + w)
    return (u - x * w) * scale, (v - y * w) * scale


@inlined
def ray(pose: Any, turns: bool, x: Any, y: Any) -> tuple[Any, Any, Any, Any]:
    """The moved camera's ray shows in the sharp image at (x, y) + turn + inverse depth · slide."""
    turn_x = turn_y = x - x
    right, down = _travel(pose, y)
    if turns:
        w = _row(pose, 8, x, y)
        scale = 1 / (1 + w)
        turn_x = (_row(pose, 0, x, y) - x * w) * scale
        turn_y = (_row(pose, 4, x, y) - y * w) * scale
        x, y = x + turn_x, y + turn_y
    return turn_x, turn_y, right - x * lane(pose, 11), down - y * lane(pose, 11)


@inlined
def _pose_at(course: Course, knot: int, time: float) -> tuple[int, Any]:
    while course.times[knot + 1] < time:
        knot += 1
    share = (time - course.times[knot]) / (course.times[knot + 1] - course.times[knot])
    before = load(course.poses, knot * LANES, LANES)
    return knot, before + share * (load(course.poses, (knot + 1) * LANES, LANES) - before)


@inlined
def tile_pose(
    course: Course, tile: Box, knot: int, share: float, spare: np.ndarray
) -> tuple[int, Any]:
    """The pose when a tile has had this share of its exposure. The search starts at `knot`."""
    if not course.readout:
        return _pose_at(course, knot, share)
    top, bottom = min(max(tile[1], 0), course.height - 1), min(tile[3], course.height - 1)
    x, y = min((tile[0] + tile[2]) / 2, course.width), (top + bottom) / 2
    time = 0.5 + course.readout * ((y + 0.5) / course.height - 0.5)
    time += (1 - abs(course.readout)) * (share - 0.5)
    lag = abs(course.readout) * (bottom - top) / 2 / course.height
    knot, early = _pose_at(course, knot, time - lag)
    late = _pose_at(course, knot, time + lag)[1]
    rate = (late - early) * (math.copysign(1, course.readout) / max(bottom - top, 1))
    store(spare, 0, (early + late) * 0.5)
    for at in range(0, 12, 4):  # Near the tile's middle, the change is one more term in y.
        change = _row(rate, at, x, y)
        spare[at + 1] += change
        spare[at + 2] -= change * y
    spare[12], spare[13] = lane(rate, 3) - x * lane(rate, 11), lane(rate, 7) - y * lane(rate, 11)
    spare[14] = y
    return knot, load(spare, 0, LANES)


@inlined
def corner_shifts(course: Course, pose: Any, box: Box, low: Any, high: Any) -> tuple[Any, Any]:
    """The shifts of a box's four corners at the lowest inverse depth, then at the highest."""
    left, top, right, bottom = box
    pair = ramp(2)
    x = left + _corner_x(pair, pair) * (right - left)
    y = top + _corner_y(pair, pair) * (bottom - top)
    x, y = inside(course, x, y)
    inverse = low + _corner_depth(pair, pair) * (high - low)
    if not course.physical:
        return paper_shift(pose, course.turns, x, y, inverse)
    turn_x, turn_y, slide_x, slide_y = ray(pose, course.turns, x, y)
    return turn_x + inverse * slide_x, turn_y + inverse * slide_y


@inlined
def sweep(course: Course, box: Box, nearest: float) -> tuple[Box, Any]:
    """The least and greatest `corner_shifts` along the path, and their top speed along an axis."""
    x, y = corner_shifts(course, load(course.poses, 0, LANES), box, 0, nearest)
    shifts, speed = (x, y, x, y), splat(0, 8)
    for i in range(1, len(course.poses)):
        last_x, last_y = x, y
        x, y = corner_shifts(course, load(course.poses, i * LANES, LANES), box, 0, nearest)
        left, top, right, bottom = shifts
        shifts = minimum(left, x), minimum(top, y), maximum(right, x), maximum(bottom, y)
        rate = (1 - abs(course.readout)) / (course.times[i] - course.times[i - 1])
        step_x, step_y = (x - last_x) * rate, (y - last_y) * rate
        speed = maximum(speed, maximum(absolute(step_x), absolute(step_y)))
    return shifts, speed


@inlined
def speeds(speed: Any) -> tuple[float, float]:
    """From `sweep`: pixels an exposure at infinity, and at the nearest depth."""
    far, near = _low_half(speed, speed), _high_half(speed, speed)
    return largest(far), largest(near)


@inlined
def nearer_by(shifts: Box, share: float) -> Box:
    """From `sweep`: the shifts of things whose inverse depth is at most `share` of the nearest."""
    left, top, right, bottom = shifts
    return (
        _between(left, share),
        _between(top, share),
        _between(right, share),
        _between(bottom, share),
    )


_far_twice = shuffle(0, 1, 2, 3, 0, 1, 2, 3)


@inlined
def _between(values: Any, share: float) -> Any:
    far = _far_twice(values, values)
    return far + share * (values - far)


@inlined
def swept(box: Box, shifts: Box, margin: int) -> Box:
    """All that a box covers when it moves by any of the shifts."""
    return (
        box[0] + math.floor(smallest(shifts[0])) - margin,
        box[1] + math.floor(smallest(shifts[1])) - margin,
        box[2] + math.ceil(largest(shifts[2])) + margin,
        box[3] + math.ceil(largest(shifts[3])) + margin,
    )


@kernel
def view_of(course: Course, block: Box, coarse: np.ndarray) -> tuple[Box, float]:
    """What a block can see or search during the exposure, and the highest inverse depth there.

    `coarse` holds the highest inverse depth in each square of the image.
    """
    rows, columns = coarse.shape
    view, nearest = (0, 0, course.width, course.height), 0.0
    # A second round leaves out near things that are too far aside to matter, unless mirrored.
    for _ in range(2 - course.mirrors):
        nearest = 1e-30
        for row in range(cell(view[1], COARSE, rows), cell(view[3], COARSE, rows) + 1):
            for column in range(cell(view[0], COARSE, columns), cell(view[2], COARSE, columns) + 1):
                nearest = max(nearest, coarse[row, column])
        left, top, right, bottom = sweep(course, block, nearest)[0]
        # Eq. 2 reads each pixel's own depth, even if the path never comes near the sharp pose.
        shifts = minimum(left, 0), minimum(top, 0), maximum(right, 0), maximum(bottom, 0)
        view = swept(block, shifts, 4)
    return view, nearest
