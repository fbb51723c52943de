"""A bending object as a few morph targets, however long the clip."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from blur3d.deblur.moving_object import MovingObject

_EXAMPLES = 96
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
    """The principal components of the object's shapes."""

    def shape(time: float) -> Float[np.ndarray, " coordinate"]:
        (pose,) = body.pose(np.array([time]))
        return ((body.place(vertices, time) - pose[:3, 3]) @ pose[:3, :3]).ravel()

    chosen = np.linspace(0, len(times) - 1, min(len(times), _EXAMPLES)).round().astype(int)
    examples = np.array([shape(time) for time in times[chosen]], np.float32)
    mean = examples.mean(0)
    _, strengths, modes = np.linalg.svd(examples - mean, full_matrices=False)
    errors = np.sqrt(np.cumsum(strengths[::-1] ** 2)[::-1] / len(examples) / len(vertices))
    needed = np.sum(errors > _TOLERANCE * np.linalg.norm(np.ptp(vertices, axis=0)))
    modes = modes[: np.clip(needed, 1, _MOST_TARGETS)]
    amounts = np.array([modes @ (shape(time) - mean) for time in times])
    low, reach = amounts.min(0), np.ptp(amounts, axis=0)
    return Morph(
        (mean + low @ modes).reshape(-1, 3),
        (reach[:, None] * modes).reshape(len(modes), -1, 3),
        (amounts - low) / np.where(reach > 0, reach, 1),
    )
