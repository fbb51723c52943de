"""Gradient descent on the static grid's values."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from numpy import float32 as f32

from blur3d.compiling import kernel
from blur3d.deblur.rendering.voxels import march
from blur3d.deblur.rendering.voxels.constants import HIGHEST, LOWEST, MEMORY, ROUNDING, TINY
from blur3d.deblur.rendering.voxels.grid import Grid
from blur3d.deblur.rendering.voxels.vectors import clip, load, prefetch, store
from blur3d.simd import pack, sqrt
from blur3d.threads import cores, spread

RATES = np.array([0.3, 0.03, 0.03, 0.03], f32)
"""Full step sizes of log-density and colour."""
_MOST_LANES = 8
"""Each lane holds a gradient as large as the grid."""
_AHEAD = 32
"""Rows are asked of the memory this far ahead of their use."""

Array = np.ndarray
Rays = Float[Array, "ray 3 4"]
"""The origin, and the first sample's place from 0 to 1; the direction, and the weight of stereo's
disparity; that disparity, and the tones that were seen."""


class VoxelLoss(NamedTuple):
    """The weights of the priors beside the photometric loss. `twin.loss` has the equation."""

    void: Float[Array, " 3"]
    """The light of rays that meet nothing."""
    solidity: float
    thinness: float
    cells_a_disparity: float
    density_smoothing: float
    colour_smoothing: float


class GridDescent:
    """RMSprop with total variation, on the rows that rays touched.

    Each lane (a thread's share of a batch) has a gradient of its own, so sums have a fixed order.
    """

    def __init__(self, grid: Grid, charts: Float[Array, "chart 6 4"], config: VoxelLoss):
        self.grid, self._charts, shape = grid, charts, grid.values.shape
        self.gradient = np.zeros((min(cores(), _MOST_LANES), *shape), f32)
        self._squares = np.zeros(shape, f32)
        self.touched, self.seen = torch.zeros_like(grid.filled), torch.zeros_like(grid.filled)
        self.settings = np.array([[0, *config.void], [*config[1:4], 0]], f32)
        self.smoothing = np.array([config.density_smoothing, *[config.colour_smoothing] * 3], f32)

    def learn(self, rays: Rays) -> float:
        """Gathers the gradient of these rays, and returns their summed squared error."""
        field = tuple(each.numpy() for each in (*self.grid.tables, self.grid.values))

        def one_lane(job: tuple[Array, Array]) -> float:
            sink, most = (job[1], self.touched.numpy(), self.seen.numpy()), march.MOST_SAMPLES
            spans = np.empty((len(self._charts), 2), f32)
            work = spans, np.empty(most, np.int32), np.empty((most, 3, 4), f32)
            return march.learn(field, self._charts, job[0], self.settings, sink, work)

        parts = np.array_split(rays, len(self.gradient))
        return sum(spread(one_lane, zip(parts, self.gradient, strict=True)))

    def step(self, pace: float) -> None:
        """Applies the gradients gathered since the last step, at `pace` times the full rates."""
        values, rates = self.grid.values.numpy(), RATES * f32(pace)
        fixed = values, self.grid.neighbours.numpy(), self.gradient, self.smoothing
        parts = np.array_split(np.flatnonzero(self.touched.numpy()), len(self.gradient))
        jobs = [(rows, np.empty((len(rows), 4), f32)) for rows in parts]
        spread(lambda job: _gather(job[0], *fixed, job[1]), jobs)
        spread(lambda job: _descend(*job, rates, self._squares, values), jobs)
        self.touched.zero_()


@kernel
def _gather(
    rows: Array, values: Array, neighbours: Array, lanes: Array, smoothing: Array, out: Array
) -> None:
    """Each row's gradient: that of all lanes, which it clears, plus that of total variation."""
    strength, rounding = load(smoothing, 0), pack(*ROUNDING)
    for i in range(len(rows)):
        row, soon = rows[i], rows[min(i + _AHEAD, len(rows) - 1)]
        prefetch(values, 4 * soon)
        prefetch(neighbours, 6 * soon)
        for own in range(len(lanes)):
            prefetch(lanes, 4 * (own * len(values) + soon))
        value, pull = load(values, row), pack(0, 0, 0, 0)
        for side in range(6):
            if neighbours[row, side] >= 0:
                difference = (value - load(values, neighbours[row, side])) / rounding
                pull = pull + clip(difference, pack(-1, -1, -1, -1), pack(1, 1, 1, 1))
        total = pull * strength
        for own in range(len(lanes)):
            total = total + load(lanes, own * len(values) + row)
            store(lanes, own * len(values) + row, pack(0, 0, 0, 0))
        store(out, i, total)


@kernel
def _descend(rows: Array, gradients: Array, rates: Array, squares: Array, values: Array) -> None:
    """One step of RMSprop on these rows. A row's first gradient starts its mean square."""
    rate = load(rates, 0)
    for i in range(len(rows)):
        row, gradient, soon = rows[i], load(gradients, i), rows[min(i + _AHEAD, len(rows) - 1)]
        prefetch(values, 4 * soon)
        prefetch(squares, 4 * soon)
        memory = f32(MEMORY) if squares[row, 0] > 0 else f32(0)
        square = load(squares, row) * memory + (gradient * gradient + TINY**2) * (f32(1) - memory)
        store(squares, row, square)
        value = load(values, row) - rate * gradient / sqrt(square)
        store(values, row, clip(value, pack(*LOWEST), pack(*HIGHEST)))
