"""A first guess at the motion: the best whole-pixel move of each node to another frame.

Optical flow loses a thin limb that moves further than its width. Here every move within reach
is tried, on what differs from the plate only, and belief propagation makes neighbours agree.
"""

from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float32
from numpy.lib.stride_tricks import sliding_window_view

from blur3d.background.pixels import Plane, Rgb, gaussian
from blur3d.compiling import cached

Costs = Float32[np.ndarray, "nodes moves moves"]
Flow = Float32[np.ndarray, "rows columns 2"]

CELL = 2
REACH_PX = 20, 64
_BUDGET = 900_000
"""Nodes × moves. Small things have few nodes, and so are sought further away."""
UNLIKE_TONE = 0.1
"""Any larger difference counts the same."""
GONE = 0.3
"""The cost of landing on the plate."""
OUTSIDE = 0.5
_FAR = 0.1
"""The cost of the longest move, which settles ties."""
_STIFFNESS, TEAR_PX = 0.2, 6
"""The cost of each pixel by which two nodes' moves differ, up to a tear."""
SWEEPS = 4
_ROUNDS = 3
_PRICE = 0.3
"""What a round adds to the cost of a place, for each pixel too many."""
_SWERVE, _SWERVE_PX = 0.2, 10
"""The cost of a move that is this far from continuing the one on the other side."""

F = np.float32
_kernel = partial(cached, nogil=True, fastmath=True)


class MatchFrame(NamedTuple):
    """A frame at the size at which it is matched."""

    tones: Rgb
    plate: Rgb
    moving: Plane
    """0 on the plate and 1 on the subject; negative outside the picture."""


def node_mass(moving: Plane) -> Plane:
    """How many pixels of the subject each node stands for."""
    tent = 1 - np.abs(np.arange(1 - CELL, CELL, dtype=F)) / CELL
    padded = np.pad(moving.clip(min=0), [(0, CELL - (side - 1) % CELL) for side in moving.shape])
    return cv2.sepFilter2D(padded, -1, tent, tent, borderType=cv2.BORDER_CONSTANT)[::CELL, ::CELL]


def match(own: MatchFrame, others: dict[float, MatchFrame]) -> dict[float, Flow]:
    """Each node's move to the frames at these times. It is zero where `node_mass` is.

    Left alone, a fast leg is matched to the other one, which stands still and looks alike. So in
    later rounds a place costs more if too many nodes went there and less if too few, and a move
    costs more the further it is from continuing the move on the other side.
    """
    mass = node_mass(own.moving)
    active, flows = mass > 0, {time: np.zeros((*mass.shape, 2), F) for time in others}
    if not active.any():
        return flows
    reach = int(np.clip(np.sqrt(_BUDGET / active.sum()) / 2, *REACH_PX))
    index = np.where(active, np.cumsum(active).reshape(active.shape) - 1, -1)
    sides = np.s_[1:-1, 2:], np.s_[2:, 1:-1], np.s_[1:-1, :-2], np.s_[:-2, 1:-1]
    links = np.stack([np.pad(index, 1, constant_values=-1)[side][active] for side in sides], 1)
    shared = np.stack([np.minimum(np.pad(mass, 1)[side], mass)[active] for side in sides], 1)
    steps, weights = np.arange(-reach, reach + 1, dtype=F), mass[active][:, None, None]

    def distances(moves: np.ndarray) -> Costs:
        x, y = (steps - moves[:, axis, None] for axis in (0, 1))
        return np.sqrt(x[:, None, :] ** 2 + y[:, :, None] ** 2)

    far = F(_FAR / reach) * weights * distances(np.zeros((1, 2), F))
    costs = {time: move_costs(own, other, index, reach) + far for time, other in others.items()}
    prices = {time: np.zeros(np.add(own.moving.shape, 2 * reach + CELL), F) for time in others}
    rows, columns = (CELL * along for along in np.nonzero(active))
    for turn in range(_ROUNDS):
        earlier = {time: flow[active] for time, flow in flows.items()}
        for time, other in others.items():
            extra = sliding_window_view(prices[time], (len(steps),) * 2)[rows, columns]
            for then, moves in earlier.items() if turn else ():
                if then != time:
                    extra += F(_SWERVE) * np.minimum(
                        distances(moves * F(time / then)) / F(_SWERVE_PX), 1
                    )
            belief = beliefs(costs[time] + weights * extra, links, shared * F(_STIFFNESS))
            down, across = np.divmod(belief.reshape(len(belief), -1).argmin(axis=1), len(steps))
            flows[time][active] = np.stack([steps[across], steps[down]], 1)
            crowd = -np.pad(other.moving.clip(min=0), (reach, reach + CELL))
            np.add.at(crowd, (rows + down, columns + across), mass[active])
            prices[time] += F(_PRICE) * gaussian(crowd, CELL).clip(-1, 1)
    return flows


def move_costs(own: MatchFrame, other: MatchFrame, index: np.ndarray, reach: int) -> Costs:
    """For each node that has an `index`, how unlike `other` its pixels are after each move."""
    planes = np.pad(np.dstack(other).transpose(2, 0, 1), [(0, 0), *[(reach, reach)] * 2], "edge")
    costs = np.zeros((index.max() + 1, 2 * reach + 1, 2 * reach + 1), F)
    _add_costs(np.dstack(own), np.ascontiguousarray(planes), index, costs)
    return costs


@_kernel
def _add_costs(own: np.ndarray, other: np.ndarray, index: np.ndarray, costs: Costs) -> None:
    """A streak is partly clear, so a part of the plates' difference is forgiven."""
    size = costs.shape[1]
    cost = np.empty((size, size), F)
    for y, x in np.ndindex(own.shape[0], own.shape[1]):
        r, g, b, plate_r, plate_g, plate_b, moving = own[y, x]
        if moving <= 0:
            continue
        for j in range(size):
            rs, gs, bs = other[0, y + j, x:], other[1, y + j, x:], other[2, y + j, x:]
            prs, pgs, pbs = other[3, y + j, x:], other[4, y + j, x:], other[5, y + j, x:]
            movings = other[6, y + j, x:]
            for i in range(size):
                er, eg, eb = r - rs[i], g - gs[i], b - bs[i]
                dr, dg, db = plate_r - prs[i], plate_g - pgs[i], plate_b - pbs[i]
                clear = (er * dr + eg * dg + eb * db) / (dr * dr + dg * dg + db * db + F(1e-3))
                clear = min(max(clear, F(0)), F(1) - F(0.7) * moving)
                error = abs(er - clear * dr) + abs(eg - clear * dg) + abs(eb - clear * db)
                unlike = min(error / F(3 * UNLIKE_TONE), F(1))
                unlike += F(GONE) * abs(moving - movings[i])
                cost[j, i] = unlike if movings[i] >= 0 else F(OUTSIDE)
        for row in range(y // CELL, (y - 1) // CELL + 2):
            for column in range(x // CELL, (x - 1) // CELL + 2):
                share = F(moving * (1 - abs(y / CELL - row)) * (1 - abs(x / CELL - column)))
                total = costs[index[row, column]]
                for j in range(size):
                    for i in range(size):
                        total[j, i] += share * cost[j, i]


@_kernel
def beliefs(costs: Costs, links: np.ndarray, stiffness: np.ndarray) -> Costs:
    """Tree-reweighted min-sum propagation, with a truncated L1 cost between linked nodes.

    `links` and `stiffness` are nodes × 4: to the right, below, to the left and above.
    """
    count, size, _ = costs.shape
    messages, belief = np.zeros((count, 4, size, size), F), costs.copy()
    offer, turned = np.empty((size, size), F), np.empty((size, size), F)
    for turn in range(2 * count * SWEEPS):
        backwards, step = turn // (2 * count) % 2, turn // 2 % count
        node = count - 1 - step if backwards else step
        side = turn % 2 + 2 * backwards
        to = links[node, side]
        if to < 0:
            continue
        slope, own, heard = stiffness[node, side], belief[node], messages[node, side]
        for j in range(size):
            for i in range(size):
                offer[j, i] = F(0.5) * own[j, i] - heard[j, i]
        _envelope(offer, slope, turned)
        _envelope(turned, slope, offer)
        least = _least(offer)
        told, theirs = messages[to, (side + 2) % 4], belief[to]
        for j in range(size):
            for i in range(size):
                message = min(offer[j, i] - least, F(TEAR_PX) * slope)
                theirs[j, i] += message - told[j, i]
                told[j, i] = message
    return belief


@_kernel
def _envelope(values: np.ndarray, slope: float, transposed: np.ndarray) -> None:
    """The least of each value and its column's others plus `slope` a row."""
    size = len(values)
    for j in range(1, size):
        for i in range(size):
            values[j, i] = min(values[j, i], values[j - 1, i] + slope)
    for j in range(size - 2, -1, -1):
        for i in range(size):
            values[j, i] = min(values[j, i], values[j + 1, i] + slope)
    for j in range(size):
        for i in range(size):
            transposed[i, j] = values[j, i]


@_kernel
def _least(values: np.ndarray) -> float:
    """Column by column, which is vector code where `values.min()` is not."""
    lows = values[0].copy()
    for j in range(1, len(values)):
        for i in range(len(lows)):
            lows[i] = min(lows[i], values[j, i])
    return lows.min()
