"""Robust sparse least squares with a covariance, by Levenberg and Marquardt.

SciPy's `least_squares` solves sparse steps iteratively, which stalls on a bundle's weak directions,
and it gives no covariance.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

_STEP = 1e-6
"""Of the finite differences. Unknowns are in units that make them about 1."""
_CHORDS = 3
"""Steps with one Jacobian. The later ones follow a curved valley, as of zoom against distance."""
_CONVERGED = 0.2
"""A smaller gain in χ² ends the descent."""


class Unknowns:
    """A row of parameters for each camera, point or flight, with a Gaussian prior.

    A `sigma` of 0 holds a value. The prior's mean is the first value unless it is given.
    """

    def __init__(
        self, values: ArrayLike, sigma: ArrayLike, mean: ArrayLike | None = None, name: str = ""
    ) -> None:
        self.values, self.name = np.array(values, float), name
        self.sigma = np.broadcast_to(np.asarray(sigma, float), self.values.shape)
        self.mean = np.broadcast_to(np.array(values if mean is None else mean), self.values.shape)
        self.free = self.sigma > 0


@dataclass(frozen=True)
class ResidualBlock:
    """Observations, each of which depends on one row of each of some unknowns."""

    function: Callable[..., Float[np.ndarray, "n d"]]
    """From those rows to the residuals, in standard errors."""
    uses: Sequence[tuple[Unknowns, Int[np.ndarray, " n"]]]
    scale: float = 0.0
    """Of its loss, if that is not the problem's."""

    def arguments(self) -> list[np.ndarray]:
        return [unknowns.values.take(rows, axis=0) for unknowns, rows in self.uses]

    def residuals(self) -> Float[np.ndarray, "n d"]:
        return self.function(*self.arguments())


class Problem:
    """Minimises Σ c²·log(1 + |r|² / c²) + Σ ((x − mean) / σ)², in the unknowns' own `values`.

    That is Cauchy's loss, in which a residual of `scale` c has half the weight of a small one.
    """

    def __init__(self, blocks: Sequence[ResidualBlock], scale: float = 3.0) -> None:
        self.blocks = [replace(b, scale=b.scale or scale) for b in blocks if len(b.uses[0][1])]
        used = dict.fromkeys(unknowns for block in blocks for unknowns, _ in block.uses)
        # Eliminating the many points before the few cameras is the Schur complement.
        self._unknowns = sorted(used, key=lambda unknowns: -len(unknowns.values))
        self.named = {unknowns.name: unknowns for unknowns in used}
        self._columns, count = {}, 0
        for unknowns in self._unknowns:
            numbers = count + np.cumsum(unknowns.free).reshape(unknowns.free.shape) - 1
            self._columns[unknowns] = np.where(unknowns.free, numbers, -1)
            count += unknowns.free.sum()
        self._mean, self._sigma = self._gather("mean"), self._gather("sigma")

    def solve(self, rounds: int = 30) -> "Problem":
        cost, damping = self.cost(), 1e-7
        for _ in range(rounds):
            before, (hessian, gradient) = cost, self._linearise()
            best = start = self._gather("values")
            first = gradient(self._residuals())
            while cost == before and damping < 1e4:
                try:
                    factor = _factor(hessian, damping)
                except RuntimeError:  # From a wild start, the derivatives overflow.
                    break
                values, slope = start, first
                for _ in range(_CHORDS):
                    self._scatter(values := values - factor.solve(slope))
                    residuals = self._residuals()
                    if not np.isfinite(lower := self._cost(residuals)):
                        break
                    if lower < cost:
                        cost, best = lower, values
                    slope = gradient(residuals)
                damping *= 10 if cost == before else 0.1
            self._scatter(best)
            if cost == before or (before - cost < _CONVERGED and damping < 1e-6):
                break
            damping = max(damping, 1e-10)
        return self

    def cost(self) -> float:
        """The robust χ², with the priors."""
        return self._cost(self._residuals())

    def covariance(self, *unknowns: Unknowns) -> Float[np.ndarray, "values values"]:
        """Of all the values of these unknowns, row after row: their part of (JᵀWJ + σ⁻²)⁻¹."""
        columns = np.concatenate([self._columns[own].ravel() for own in unknowns])
        picks = (np.arange(len(self._mean))[:, None] == columns).astype(float)
        return picks.T @ _factor(self._linearise()[0]).solve(picks)

    def _residuals(self) -> list[np.ndarray]:
        with np.errstate(all="ignore"):  # A wild step costs NaN, and is refused.
            return [block.residuals() for block in self.blocks]

    def _cost(self, residuals: list[np.ndarray]) -> float:
        cost = np.square((self._gather("values") - self._mean) / self._sigma).sum()
        for block, own in zip(self.blocks, residuals, strict=True):
            cost += block.scale**2 * np.log1p(_squares(own, block)).sum()
        return float(cost)

    def _linearise(self) -> tuple[sparse.csc_array, Callable[[list[np.ndarray]], np.ndarray]]:
        """JᵀWJ + σ⁻², and a function for the gradient at later residuals by the same Jacobian."""
        parts = list(map(self._jacobian, self.blocks))

        def gradient(residuals: list[np.ndarray]) -> np.ndarray:
            data = (j @ (r * w).ravel() for r, (j, w) in zip(residuals, parts, strict=True))
            return sum(data, (self._gather("values") - self._mean) / self._sigma**2)

        prior = sparse.diags_array(self._sigma**-2.0, format="csc")
        return sum((j @ j.T for j, _ in parts), prior), gradient

    def _jacobian(self, block: ResidualBlock) -> tuple[sparse.csc_array, np.ndarray]:
        """(√W·J)ᵀ and √W. A column of the unknowns is nudged in all its rows at once."""
        arguments = block.arguments()
        residuals = block.function(*arguments)
        weights = (1 + _squares(residuals, block)[:, None]) ** -0.5
        nudged, columns = [residuals], [np.full(len(residuals), -1)]
        for argument, (unknowns, rows) in zip(arguments, block.uses, strict=True):
            for column in np.flatnonzero(unknowns.free.any(0)):
                argument[:, column] += _STEP
                nudged.append(block.function(*arguments))
                argument[:, column] -= _STEP
                columns.append(self._columns[unknowns][rows, column])
        values = ((nudged - residuals) * (weights / _STEP)).reshape(len(nudged), -1)
        where = np.repeat(columns, residuals.shape[1], axis=1)
        used = where.T >= 0
        entries = values.T[used], where.T[used], np.r_[0, used.sum(1).cumsum()]
        return sparse.csc_array(entries, (len(self._mean), residuals.size)), weights

    def _gather(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(own, name)[own.free] for own in self._unknowns])

    def _scatter(self, values: np.ndarray) -> None:
        for own in self._unknowns:
            own.values[own.free] = values[self._columns[own][own.free]]


def variance_factor(
    residuals: Float[np.ndarray, "n d"], series: Int[np.ndarray, " n"], fitted: int
) -> float:
    """Estimates by how much stated variances must grow: χ² / dof · (1 + ρ) / (1 − ρ).

    ρ is the correlation of each residual with the next of its series, since residuals that
    resemble each other tell less. `fitted` counts the unknowns. Outliers are left out.
    """
    squares = np.square(residuals).sum(1)
    usual = squares <= 12 * np.median(squares)
    spare = residuals[usual].size - fitted
    variance = (squares[usual].sum() + 3 * min(squares.mean(), 1)) / (spare + 1) if spare > 3 else 1
    pairs = usual[1:] & usual[:-1] & (np.diff(series) == 0)
    rho = np.vecdot(residuals[1:], residuals[:-1])[pairs].sum() / (squares[usual].sum() + 1e-30)
    rho = np.clip(rho + fitted / residuals.size, 0, 0.85)  # Fitting hides that much of it.
    return max(float(variance * (1 + rho) / (1 - rho)), 1e-6)


def _squares(residuals: np.ndarray, block: ResidualBlock) -> np.ndarray:
    """|r|² / c²."""
    return np.einsum("ij,ij->i", residuals, residuals) / block.scale**2


def _factor(matrix: sparse.csc_array, damping: float = 1e-14) -> SuperLU:
    """Even a covariance needs a little damping, since rounding may lose a weak prior."""
    firm = sparse.csc_array(matrix, copy=True)
    firm.setdiag((1 + damping) * firm.diagonal())
    return splu(firm, "NATURAL", 0.0, options={"SymmetricMode": True})
