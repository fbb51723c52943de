"""Least squares for twists of nodes: a small shift, and a small turn about the origin."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import coo_array


@dataclass(frozen=True)
class Pulls:
    """Each row asks that the weighted sum of its nodes' moves at a point be stiffness⁻¹ · force."""

    nodes: Int[np.ndarray, "row link"]
    weights: Float[np.ndarray, "row link"]
    points: Float[np.ndarray, "row 3"]
    stiffness: Float[np.ndarray, "row 3 3"]
    force: Float[np.ndarray, "row 3"]

    def normal_equations(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        rows, width = self.nodes.shape
        turning = np.cross(np.eye(3), self.points[:, None]).mT
        basis = np.concatenate([np.broadcast_to(np.eye(3), turning.shape), turning], axis=2)
        blocks = (basis.mT @ self.stiffness @ basis).reshape(rows, 36)
        pairs = count * self.nodes[:, :, None] + self.nodes[:, None]
        products = self.weights[:, :, None] * self.weights[:, None]
        places = pairs.ravel(), np.arange(rows).repeat(width**2)
        matrix = coo_array((products.ravel(), places), (count**2, rows)) @ blocks
        places = self.nodes.ravel(), np.arange(rows).repeat(width)
        shares = coo_array((self.weights.ravel(), places), (count, rows))
        vector = shares @ (self.force[:, None] @ basis)[:, 0]
        return matrix.reshape(count, count, 6, 6).swapaxes(1, 2).reshape(
            6 * count, -1
        ), vector.ravel()


def solve(pulls: Iterable[Pulls], count: int) -> Float[np.ndarray, "node 6"]:
    matrices, vectors = zip(*(each.normal_equations(count) for each in pulls), strict=True)
    factor = cho_factor(sum(matrices[1:], matrices[0]).T, overwrite_a=True, check_finite=False)
    return cho_solve(factor, sum(vectors), check_finite=False).reshape(-1, 6)
