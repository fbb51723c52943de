"""Where the sharp picture's cells of 8×8 pixels land in the blurred one, and which a block needs.

A pose is a vector: the inverse of a matrix's turn and the matrix's travel, laid out as the matrix
is, and then its moment in exposures from the sharp view.
"""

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
    shuffle,
    smallest,
    splat,
    store,
)
from blur3d.synth.cpu.window import CELL, held

_HALF_PX, _SKEWED_HALF_PX = 4.5, 6.0
"""How far a cell reaches from its middle, with room for stretch and for bilinear taps."""
_LEAST_ADVANCE = 0.2
"""What nearly keeps up with a rolling shutter would be drawn out without end."""

_even, _odd = shuffle(0, 2, 4, 6), shuffle(1, 3, 5, 7)
_inverses = shuffle(0, 0, 0, 0, 4, 4, 4, 4)
_flows_x = shuffle(1, 1, 5, 5, 1, 1, 5, 5)
_flows_y = shuffle(2, 6, 2, 6, 2, 6, 2, 6)


class Timetable(NamedTuple):
    """Evenly timed poses. A row is at `start` + its exposure's share × `span` + row × `pace`."""

    poses: np.ndarray
    start: float
    span: float
    pace: float
    height: int
    width: int
    mirrors: bool
    flat: bool = False
    """Whether all that has no flow is at infinity, under a global shutter."""


class Landings(NamedTuple):
    """For each cell of the picture, and of a margin around it."""

    boxes: np.ndarray
    """Left, top, right and bottom of all that it passes over."""
    speeds: np.ndarray
    """Its top speed along an axis, in pixels an exposure."""
    moving: np.ndarray
    """Whether any of it has a flow."""
    margin: int


Aim = tuple[Any, Any, float, float]
"""The poses of two rows, the first of those rows, and how far apart they are: 0 for one pose."""


@inlined
def _pose(timetable: Timetable, share: float, row: float) -> Any:
    place = timetable.start + share * timetable.span + row * timetable.pace
    before = min(max(int(place), 0), len(timetable.poses) - 2)
    first = load(timetable.poses, before * LANES, LANES)
    return first + (place - before) * (load(timetable.poses, (before + 1) * LANES, LANES) - first)


@inlined
def aim_at(timetable: Timetable, share: float, row: float) -> Aim:
    """For things that land near `row`."""
    apart = float(min(CELL, timetable.height - 1)) if timetable.pace else 0.0
    row = min(max(row - apart / 2, 0.0), timetable.height - 1 - apart)
    return _pose(timetable, share, row), _pose(timetable, share, row + apart), row, apart


@inlined
def _shift(pose: Any, x: Any, y: Any, inverse: Any, flow_x: Any, flow_y: Any) -> tuple[Any, Any]:
    u = lane(pose, 12) * flow_x - inverse * lane(pose, 3)
    v = lane(pose, 12) * flow_y - inverse * lane(pose, 7)
    w = 0 - inverse * lane(pose, 11)
    across, down, ahead = x + u, y + v, w + 1
    u = u + lane(pose, 0) * across + lane(pose, 1) * down + lane(pose, 2) * ahead
    v = v + lane(pose, 4) * across + lane(pose, 5) * down + lane(pose, 6) * ahead
    w = w + lane(pose, 8) * across + lane(pose, 9) * down + lane(pose, 10) * ahead
    scale = 1 / (1 + w)
    return (u - x * w) * scale, (v - y * w) * scale


@inlined
def shift(aim: Aim, x: Any, y: Any, inverse: Any, flow_x: Any, flow_y: Any) -> tuple[Any, Any]:
    """From sharp pixels to where they land. The row that they land in decides their instant."""
    early, late, row, apart = aim
    across, down = _shift(early, x, y, inverse, flow_x, flow_y)
    if apart:
        late_across, late_down = _shift(late, x, y, inverse, flow_x, flow_y)
        steps = (y + down - row) / maximum(apart - (late_down - down), _LEAST_ADVANCE * apart)
        across, down = across + steps * (late_across - across), down + steps * (late_down - down)
    return across, down


@kernel
def find_ranges(values: np.ndarray, low: np.ndarray, high: np.ndarray, lines: np.ndarray) -> None:
    """The least and greatest in each cell of a (height, width · channels) map of one or two."""
    (rows, columns, channels), floats = low.shape, values.shape[1]
    lowest, highest, whole = lines[0], lines[1], floats // CELL * CELL
    for i in range(rows):
        for at in range(0, len(lowest), CELL):
            store(lowest, at, splat(np.inf, CELL))
            store(highest, at, splat(-np.inf, CELL))
        for y in range(i * CELL, min((i + 1) * CELL, len(values))):
            for at in range(0, whole, CELL):
                own = load(values, y * floats + at, CELL)
                store(lowest, at, minimum(own, load(lowest, at, CELL)))
                store(highest, at, maximum(own, load(highest, at, CELL)))
            for x in range(whole, floats):
                lowest[x], highest[x] = min(lowest[x], values[y, x]), max(highest[x], values[y, x])
        for j in range(columns):
            first, last = j * channels * CELL, ((j + 1) * channels - 1) * CELL
            least = minimum(load(lowest, first, CELL), load(lowest, last, CELL))
            most = maximum(load(highest, first, CELL), load(highest, last, CELL))
            if channels == 1:
                low[i, j, 0], high[i, j, 0] = smallest(least), largest(most)
            else:
                low[i, j, 0], high[i, j, 0] = (
                    smallest(_even(least, least)),
                    largest(_even(most, most)),
                )
                low[i, j, 1], high[i, j, 1] = (
                    smallest(_odd(least, least)),
                    largest(_odd(most, most)),
                )


@kernel
def find_landings(ranges: np.ndarray, timetable: Timetable, instants: int, out: Landings) -> None:
    """`ranges` has each cell's least and then greatest inverse depth, flow in x and y, and a 0."""
    (rows, columns), margin = out.speeds.shape, out.margin
    for i in range(rows):
        for j in range(columns):
            top, left = (i - margin) * CELL, (j - margin) * CELL
            low, high = splat(np.inf, 4), splat(-np.inf, 4)
            for corner in range(4):
                y = held(top + (CELL - 1) * (corner >> 1), timetable.height, timetable.mirrors)
                x = held(left + (CELL - 1) * (corner & 1), timetable.width, timetable.mirrors)
                at = 8 * (y // CELL * ranges.shape[1] + x // CELL)
                low, high = (
                    minimum(low, load(ranges, at, 4)),
                    maximum(high, load(ranges, at + 4, 4)),
                )
            surface = _inverses(low, high), _flows_x(low, high), _flows_y(low, high)
            out.moving[i, j] = largest(absolute(surface[1]) + absolute(surface[2])) > 0
            middle_x, middle_y = left + (CELL - 1) / 2, top + (CELL - 1) / 2
            above = out.boxes[max(i - 1, 0), j]  # It tells nearly which row this lands in.
            row, speed = (above[1] + above[3]) / 2 + CELL if i else middle_y, splat(0, 8)
            last_x = last_y = speed
            least_x = least_y = splat(np.inf, 8)
            most_x = most_y = splat(-np.inf, 8)
            for k in range(instants):
                aim = aim_at(timetable, k / max(instants - 1, 1), row)
                across, down = shift(aim, middle_x, middle_y, surface[0], surface[1], surface[2])
                least_x, most_x = minimum(least_x, across), maximum(most_x, across)
                least_y, most_y = minimum(least_y, down), maximum(most_y, down)
                if k > 0:
                    speed = maximum(
                        speed, maximum(absolute(across - last_x), absolute(down - last_y))
                    )
                last_x, last_y = across, down
            half = _SKEWED_HALF_PX if timetable.pace else _HALF_PX
            box, most = out.boxes[i, j], float(margin * CELL - half)
            box[0] = np.floor(middle_x - half + min(max(smallest(least_x), -most), most))
            box[1] = np.floor(middle_y - half + min(max(smallest(least_y), -most), most))
            box[2] = np.ceil(middle_x + half + min(max(largest(most_x), -most), most))
            box[3] = np.ceil(middle_y + half + min(max(largest(most_y), -most), most))
            out.speeds[i, j] = largest(speed) * (instants - 1)


@inlined
def _under(box: np.ndarray, left: int, top: int, cells: np.ndarray) -> tuple[int, int, int, int]:
    """The rows and the columns of `cells`, which start at (left, top), that a box touches."""
    return (
        max((box[1] - top) // CELL, 0),
        min((box[3] - top) // CELL + 1, cells.shape[0]),
        max((box[0] - left) // CELL, 0),
        min((box[2] - left) // CELL + 1, cells.shape[1]),
    )


@inlined
def _near(start: int, cells: int, margin: int, count: int) -> tuple[int, int]:
    """Along one axis, the cells of the landings that may reach those from a pixel on."""
    return max(start // CELL - 1, 0), min(start // CELL + cells + 2 * margin + 2, count)


@kernel
def mark_touched(landings: Landings, left: int, top: int, wanted: np.ndarray) -> None:
    """Marks the cells of a block that something with a flow passes over, or uncovers."""
    rows = _near(top, wanted.shape[0], landings.margin, landings.speeds.shape[0])
    columns = _near(left, wanted.shape[1], landings.margin, landings.speeds.shape[1])
    for i in range(rows[0], rows[1]):
        for j in range(columns[0], columns[1]):
            if landings.moving[i, j]:
                start, stop, first, last = _under(landings.boxes[i, j], left, top, wanted)
                for row in range(start, stop):
                    for column in range(first, last):
                        wanted[row, column] = True


@kernel
def list_needed(
    landings: Landings,
    left: int,
    top: int,
    wanted: np.ndarray,
    needed: np.ndarray,
    bounds: np.ndarray,
) -> tuple[int, float]:
    """Lists the cells that pass over a wanted one: left, top, the row that they land near, and
    whether they have a flow.

    `bounds` gets the box around those cells, and grows its second to hold their landings. Returns
    their count and top speed.
    """
    count, speed, margin = 0, 0.0, landings.margin
    rows = _near(top, wanted.shape[0], margin, landings.speeds.shape[0])
    columns = _near(left, wanted.shape[1], margin, landings.speeds.shape[1])
    for i in range(rows[0], rows[1]):
        for j in range(columns[0], columns[1]):
            box, passes = landings.boxes[i, j], False
            start, stop, first, last = _under(box, left, top, wanted)
            for row in range(start, stop):
                for column in range(first, last):
                    passes |= wanted[row, column]
                if passes:
                    break
            if passes:
                needed[count, 0], needed[count, 1] = (j - margin) * CELL, (i - margin) * CELL
                needed[count, 2], needed[count, 3] = (box[1] + box[3]) // 2, landings.moving[i, j]
                for axis in range(2):
                    bounds[0, axis] = min(bounds[0, axis], needed[count, axis])
                    bounds[0, 2 + axis] = max(bounds[0, 2 + axis], needed[count, axis] + CELL)
                    bounds[1, axis] = min(bounds[1, axis], box[axis])
                    bounds[1, 2 + axis] = max(bounds[1, 2 + axis], box[2 + axis] + 1)
                count, speed = count + 1, max(speed, landings.speeds[i, j])
    return count, speed
