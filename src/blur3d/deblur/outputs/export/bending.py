"""A bending object as a few morph targets, however long the clip."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.linalg import qr

from blur3d.deblur.scene.moving_object import MovingObject

_PROBES = 600
_MOST_TARGETS = 48
_TOLERANCE = 5e-4
"""The RMS error that may remain, as a share of the object's diagonal."""


@dataclass(frozen=True, eq=False)
class Morph:
    """The shape at time t is rest + Σ weights[t, k] · targets[k], in the object's frame."""

    rest: Float[np.ndarray, "vertex 3"]
    targets: Float[np.ndarray, "target vertex 3"]
    weights: Float[np.ndarray, "time target"]
    """From 0 to 1, the range that Blender's shape keys take."""


def morph_of(
    body: MovingObject, vertices: Float[np.ndarray, "vertex 3"], times: Float[np.ndarray, " time"]
) -> Morph:
    """The principal components of the object's shapes.

    Bending a vertex is slow, so a few vertices at all times give the weights, and all vertices at
    the few most unlike times give the targets.
    """

    def shapes(points: np.ndarray, times: np.ndarray) -> Float[np.ndarray, "time coordinate"]:
        poses = zip(times, body.pose(times), strict=True)
        return np.array(
            [((body.place(points, t) - p[:3, 3]) @ p[:3, :3]).ravel() for t, p in poses]
        )

    probes = vertices[:: 1 + len(vertices) // _PROBES]
    probed = shapes(probes, times)
    amounts, strengths, _ = np.linalg.svd(probed - probed.mean(0), full_matrices=False)
    errors = np.sqrt(np.cumsum(strengths[::-1] ** 2)[::-1] / len(times) / len(probes))
    needed = np.sum(errors > _TOLERANCE * np.linalg.norm(np.ptp(vertices, axis=0)))
    amounts = amounts[:, : np.clip(needed, 1, _MOST_TARGETS)]
    weights = (amounts - amounts.min(0)) / np.ptp(amounts, axis=0).clip(min=1e-12)
    mixes = np.column_stack([np.ones(len(times)), weights])
    unlike = qr(mixes.T, mode="r", pivoting=True)[1][: mixes.shape[1]]
    solved = np.linalg.lstsq(mixes[unlike], shapes(vertices, times[unlike]))[0]
    return Morph(solved[0].reshape(-1, 3), solved[1:].reshape(len(solved) - 1, -1, 3), weights)
