"""Least squares for the twists of nodes: a small shift, and a small rotation about the origin."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import solveh_banded
from scipy.sparse import coo_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from blur3d.deblur.model.animation import twist_jacobians


@dataclass(frozen=True)
class ResidualBlocks:
    """Each row costs ½ xᵀ·hessian·x + gradientᵀ·x, with x the weighted move of a point by nodes."""

    nodes: Int[np.ndarray, "row link"]
    weights: Float[np.ndarray, "row link"]
    points: Float[np.ndarray, "row 3"]
    hessians: Float[np.ndarray, "row 3 3"]
    gradients: Float[np.ndarray, "row 3"]


class NormalEquations:
    """H·twists = −g. Nodes touch only their neighbours, so H is banded in a suitable order."""

    def __init__(self, terms: Sequence[ResidualBlocks], count: int):
        keys, products, rows, blocks, start = [], [], [], [], 0
        self._gradient = np.zeros((count, 6))
        for term in terms:
            jacobians, (length, width) = twist_jacobians(term.points), term.nodes.shape
            keys.append((count * term.nodes[:, :, None] + term.nodes[:, None]).ravel())
            products.append((term.weights[:, :, None] * term.weights[:, None]).ravel())
            rows.append(np.arange(start, start := start + length).repeat(width**2))
            blocks.append((jacobians.mT @ term.hessians @ jacobians).reshape(length, 36))
            places = term.nodes.ravel(), np.arange(length).repeat(width)
            shares = coo_array((term.weights.ravel(), places), (count, length))
            self._gradient += shares @ (term.gradients[:, None] @ jacobians)[:, 0]
        key, product, row = map(np.concatenate, (keys, products, rows))
        used = np.bincount(key, product != 0, count**2) > 0
        entries = product, ((used.cumsum() - 1)[key].clip(0), row)
        sums = coo_array(entries, (used.sum(), start)) @ np.concatenate(blocks)
        pairs = np.divmod(np.flatnonzero(used), count)
        graph = coo_array((np.ones(len(sums)), pairs), (count, count)).tocsr()
        self._ranks = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
        i, j = 6 * self._ranks[np.array(pairs)][..., None] + np.indices((6, 6)).reshape(2, 1, 36)
        self._band = np.zeros((6 * count, (i - j).max() + 1)).T
        self._band[(i - j)[i >= j], j[i >= j]] = sums[i >= j]

    def solve(self) -> Float[np.ndarray, "node 6"]:
        return self._solved(-self._gradient[..., None])[..., 0]

    def covariances(self) -> Float[np.ndarray, "node 6 6"]:
        """The diagonal blocks of H⁻¹."""
        count, own = len(self._ranks), np.arange(len(self._ranks))
        inverse = self._solved(np.eye(6 * count).reshape(count, 6, -1))
        return inverse.reshape(count, 6, count, 6)[own, :, own]

    def _solved(self, right: Float[np.ndarray, "node 6 n"]) -> Float[np.ndarray, "node 6 n"]:
        ordered = right[np.argsort(self._ranks)].reshape(6 * len(right), -1)
        solution = solveh_banded(self._band, ordered, lower=True, check_finite=False)
        return solution.reshape(right.shape)[self._ranks]
