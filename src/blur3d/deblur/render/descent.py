"""Gradient descent on the static grid's values."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from numpy import float32 as f32

from blur3d.deblur.render import backend, march, march_twin
from blur3d.deblur.render.constants import HIGHEST, LOWEST, MEMORY, ROUNDING, TINY
from blur3d.deblur.render.grid import Grid
from blur3d.deblur.render.simd import clip, kernel, load, pack, prefetch, sqrt, store
from blur3d.threads import spread

RATES = np.array([0.3, 0.03, 0.03, 0.03], f32)
"""Full step sizes of log-density and colour."""
_TWIN_RAYS = 1 << 14
"""The twin holds every sample of its rays at once, so it takes this many at a time."""
_AHEAD = 32
"""Rows are asked of the memory this far ahead of their use."""

Array = np.ndarray
Rays = Float[Array, "ray 3 4"]
"""The origin, and the first sample's place from 0 to 1; the direction, and the weight of stereo's
disparity; that disparity, and the tones that were seen."""


class Aims(NamedTuple):
    """What the loss asks for beside the right tones."""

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

    def __init__(self, grid: Grid, charts: Float[Array, "chart 6 4"], aims: Aims):
        self.grid, self._charts, device = grid, charts, grid.values.device
        lanes = backend.lanes() if backend.compiled(grid.values) else 1
        self.gradient, self._squares = (  # NumPy asks for huge pages, which spare the TLB.
            torch.from_numpy(np.zeros((*lead, *grid.values.shape), f32)).to(device)
            for lead in ([lanes], [])
        )
        self.touched, self.seen = torch.zeros_like(grid.filled), torch.zeros_like(grid.filled)
        self._settings = np.array([[0, *aims.void], [*aims[1:4], 0]], f32)
        self._smoothing = np.array([aims.density_smoothing, *[aims.colour_smoothing] * 3], f32)

    def learn(self, rays: Rays) -> float:
        """Gathers the gradient of these rays, and returns their summed squared error."""
        if not backend.compiled(self.grid.values):
            return sum(map(self._plain_learn, self.grid.values.new_tensor(rays).split(_TWIN_RAYS)))
        field = backend.arrays(*self.grid.tables, self.grid.values)

        def lane(job: tuple[slice, torch.Tensor]) -> float:
            sink, most = backend.arrays(job[1], self.touched, self.seen), march.MOST_SAMPLES
            spans = np.empty((len(self._charts), 2), f32)
            work = spans, np.empty(most, np.int32), np.empty((most, 3, 4), f32)
            return march.learn(field, self._charts, rays[job[0]], self._settings, sink, work)

        parts = backend.shares(len(rays), len(self.gradient))
        return sum(spread(lane, zip(parts, self.gradient, strict=True)))

    def step(self, pace: float) -> None:
        """Applies the gradients gathered since the last step, at `pace` times the full rates."""
        values, rates = self.grid.values, RATES * f32(pace)
        if backend.compiled(values):
            self._compiled_step(rates)
        else:
            rows, neighbours = torch.nonzero(self.touched)[:, 0], self.grid.neighbours
            settings = values.new_tensor(np.stack([self._smoothing, rates]))
            march_twin.descend(rows, values, neighbours, self.gradient, self._squares, *settings)
        self.touched.zero_()

    def _plain_learn(self, rays: torch.Tensor) -> float:
        values = self.grid.values.detach().requires_grad_()
        ends = march_twin.pieces(rays.new_tensor(self._charts), rays[:, 0, :3], rays[:, 1, :3])
        sums, touched, seen = march_twin.march(self.grid.tables, values, ends, rays[:, 0, 3])
        loss, error = march_twin.loss(sums, rays, rays.new_tensor(self._settings))
        self.gradient[0] += torch.autograd.grad(loss, values)[0]
        self.touched[touched], self.seen[seen] = True, True
        return error.item()

    def _compiled_step(self, rates: Array) -> None:
        values, neighbours, lanes, squares = backend.arrays(
            self.grid.values, self.grid.neighbours, self.gradient, self._squares
        )
        rows = np.flatnonzero(self.touched.numpy())
        gradients = np.empty((len(rows), 4), f32)
        jobs = [(rows[part], gradients[part]) for part in backend.shares(len(rows), len(lanes))]
        spread(
            lambda job: _gather(job[0], values, neighbours, lanes, self._smoothing, job[1]), jobs
        )
        spread(lambda job: _descend(*job, rates, squares, values), jobs)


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
        for lane in range(len(lanes)):
            prefetch(lanes, 4 * (lane * len(values) + soon))
        value, pull = load(values, row), pack(0, 0, 0, 0)
        for side in range(6):
            if neighbours[row, side] >= 0:
                difference = (value - load(values, neighbours[row, side])) / rounding
                pull = pull + clip(difference, pack(-1, -1, -1, -1), pack(1, 1, 1, 1))
        total = pull * strength
        for lane in range(len(lanes)):
            total = total + load(lanes, lane * len(values) + row)
            store(lanes, lane * len(values) + row, pack(0, 0, 0, 0))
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
