"""Robust sparse least squares over tables of unknowns, by Levenberg and Marquardt.

SciPy's `least_squares` solves sparse steps iteratively, which stalls on a bundle's weak directions,
and it gives no covariance.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

_STEP = 1e-6
"""Of the finite differences. Unknowns are in units that make them about 1."""
_CHORDS = 3
"""Steps with one Jacobian. The later ones follow a curved valley, as of zoom against distance."""
_SETTLED = 0.2
"""A smaller gain in χ² ends the descent."""


class Table:
    """Unknowns, a row for each camera, point or flight, with a Gaussian prior.

    A spread of 0 holds a value. The prior's mean is the first value unless it is given.
    """

    def __init__(self, values: ArrayLike, spread: ArrayLike, mean: ArrayLike | None = None) -> None:
        self.values = np.array(values, float)
        self.spread = np.broadcast_to(np.asarray(spread, float), self.values.shape)
        self.mean = np.broadcast_to(np.array(values if mean is None else mean), self.values.shape)
        self.free = self.spread > 0


@dataclass(frozen=True)
class Term:
    """Observations, each of which depends on one row of each of some tables."""

    misses: Callable[..., Float[np.ndarray, "n d"]]
    """From those rows, in standard errors."""
    uses: Sequence[tuple[Table, Int[np.ndarray, " n"]]]

    def arguments(self) -> list[np.ndarray]:
        return [table.values[rows] for table, rows in self.uses]

    def lengths(self) -> Float[np.ndarray, " n"]:
        return np.linalg.norm(self.misses(*self.arguments()), axis=1)


class Problem:
    """Solving changes the tables' values. A miss of `tolerance` counts half (Cauchy's loss)."""

    def __init__(self, terms: Sequence[Term], tolerance: float = 3.0) -> None:
        self._terms, self._tolerance = [term for term in terms if len(term.uses[0][1])], tolerance
        self._tables = list(dict.fromkeys(table for term in terms for table, _ in term.uses))
        self._columns, count = {}, 0
        for table in self._tables:
            numbers = count + np.cumsum(table.free).reshape(table.free.shape) - 1
            self._columns[table] = np.where(table.free, numbers, -1)
            count += table.free.sum()
        self._mean, self._spread = self._gather("mean"), self._gather("spread")

    def solve(self, rounds: int = 30) -> "Problem":
        cost, damping = self.cost(), 1e-7
        for _ in range(rounds):
            before, (curvature, slope) = cost, self._linearised()
            best = start = self._gather("values")
            while cost == before and damping < 1e4:
                try:
                    factor = _factor(curvature, damping)
                except RuntimeError:  # From a wild start, the slopes overflow.
                    break
                self._scatter(start)
                for _ in range(_CHORDS):
                    self._scatter(values := self._gather("values") - factor.solve(slope()))
                    if not np.isfinite(lower := self.cost()):
                        break
                    if lower < cost:
                        cost, best = lower, values
                damping *= 10 if cost == before else 0.1
            self._scatter(best)
            if cost == before or (before - cost < _SETTLED and damping < 1e-6):
                break
            damping = max(damping, 1e-10)
        return self

    def cost(self) -> float:
        """χ², with large misses counting less."""
        limit = self._tolerance**2
        with np.errstate(all="ignore"):  # A wild step costs NaN, and is refused.
            data = sum(np.log1p(term.lengths() ** 2 / limit).sum() for term in self._terms)
        prior = np.square((self._gather("values") - self._mean) / self._spread).sum()
        return float(limit * data + prior)

    def covariance(self, *tables: Table) -> Float[np.ndarray, "values values"]:
        """Of all the values of these tables, row after row."""
        columns = np.concatenate([self._columns[table].ravel() for table in tables])
        picks = (np.arange(len(self._mean))[:, None] == columns).astype(float)
        return picks.T @ _factor(self._linearised()[0]).solve(picks)

    def _linearised(self) -> tuple[sparse.csc_array, Callable[[], np.ndarray]]:
        """The curvature, and a function for the slope at later values by the same Jacobian."""
        parts = [(term, *self._jacobian(term)) for term in self._terms]

        def slope() -> np.ndarray:
            data = (j @ (term.misses(*term.arguments()) * w).ravel() for term, j, w in parts)
            return sum(data, (self._gather("values") - self._mean) / self._spread**2)

        return sum((j @ j.T for _, j, _ in parts), sparse.diags_array(self._spread**-2.0)), slope

    def _jacobian(self, term: Term) -> tuple[sparse.csc_array, np.ndarray]:
        """Transposed, with the loss's weights. A table's column is nudged in all rows at once."""
        arguments = term.arguments()
        misses = term.misses(*arguments)
        weights = (1 + np.square(misses).sum(1, keepdims=True) / self._tolerance**2) ** -0.5
        slopes, columns = [np.zeros_like(misses)], [np.full(len(misses), -1)]
        for argument, (table, rows) in zip(arguments, term.uses, strict=True):
            for column in np.flatnonzero(table.free.any(0)):
                argument[:, column] += _STEP
                slopes.append((term.misses(*arguments) - misses) * weights / _STEP)
                argument[:, column] -= _STEP
                columns.append(self._columns[table][rows, column])
        values = np.reshape(slopes, (len(slopes), -1))
        where = np.repeat(columns, misses.shape[1], axis=1)
        used = where.T >= 0
        entries = values.T[used], where.T[used], np.r_[0, used.sum(1).cumsum()]
        return sparse.csc_array(entries, (len(self._mean), misses.size)), weights

    def _gather(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(table, name)[table.free] for table in self._tables])

    def _scatter(self, values: np.ndarray) -> None:
        for table in self._tables:
            table.values[table.free] = values[self._columns[table][table.free]]


def _factor(matrix: sparse.csc_array, damping: float = 1e-14) -> SuperLU:
    """Even a covariance needs a little damping, since rounding may lose a weak prior."""
    firm = sparse.csc_array(matrix, copy=True)
    firm.setdiag((1 + damping) * firm.diagonal())
    return splu(firm, "COLAMD", 0.0, options={"SymmetricMode": True})
