"""Gradient descent on a grid's values."""

import numpy as np
import torch

from blur3d.deblur.kernels import backend, kernels, twin
from blur3d.deblur.kernels.grid import Grid
from blur3d.deblur.kernels.march import Sink
from blur3d.threads import spread

RATES = np.array([0.3, 0.03, 0.03, 0.03], np.float32)
"""Full step sizes of log-density and colour."""


class GridDescent:
    """RMSprop with total variation, on the rows that rays touched."""

    def __init__(self, grid: Grid, density_smoothing: float, colour_smoothing: float):
        self.grid = grid
        lanes = backend.lanes() if backend.compiled(grid.values) else 1
        self.sink = Sink(
            grid.values.new_zeros(lanes, *grid.values.shape),
            torch.zeros_like(grid.filled),
            torch.zeros_like(grid.filled),
        )
        self._squares = torch.zeros_like(grid.values)
        self._smoothing = np.array([density_smoothing, *[colour_smoothing] * 3], np.float32)

    def step(self, pace: float) -> None:
        """Applies the gradients gathered since the last step, at `pace` times the full rates."""
        values, rates = self.grid.values, RATES * np.float32(pace)
        if backend.compiled(values):
            self._compiled_step(rates)
        else:
            rows = torch.nonzero(self.sink.touched)[:, 0]
            settings = values.new_tensor(np.stack([self._smoothing, rates]))
            neighbours = self.grid.neighbours
            twin.descend(rows, values, neighbours, self.sink.gradient, self._squares, *settings)
        self.sink.touched.zero_()

    def _compiled_step(self, rates: np.ndarray) -> None:
        values, neighbours, lanes, squares = backend.arrays(
            self.grid.values, self.grid.neighbours, self.sink.gradient, self._squares
        )
        rows = np.flatnonzero(self.sink.touched.numpy())
        gradients = np.empty((len(rows), 4), np.float32)
        jobs = [(rows[part], gradients[part]) for part in backend.shares(len(rows), len(lanes))]
        spread(
            lambda job: kernels.gather(job[0], values, neighbours, lanes, self._smoothing, job[1]),
            jobs,
        )
        spread(lambda job: kernels.descend(*job, rates, squares, values), jobs)
