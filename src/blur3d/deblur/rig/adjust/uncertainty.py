"""How far the footage determines a rig's speeds.

A covariance holds only near its minimum, and a wrong focal length hides in a long, curved valley.
So the adjustment is also restarted from other focal lengths. A rival whose χ² is higher by z² and
whose speeds differ by d shows a standard error of at least d / z.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from blur3d.deblur.rig.adjust.bundle import Adjustment, Bundle, Evidence, adjust
from blur3d.deblur.rig.cameras import CENTRE, LOG_FOCAL, RADIAL, ROTATION, Parameters, to_camera
from blur3d.deblur.rig.observations import Observations

LOG_FOCALS = np.log([0.5, 1, 2, 4])
"""To start from: fields of view from 104° to 18°."""
_RULED_OUT = 4.0
"""In standard errors. A rival that is further off says nothing of the minimum's width."""


class RigState(NamedTuple):
    cameras: Parameters
    gravity: Float[np.ndarray, " 3"]
    """In the rig's own lengths. Zero unless something flies."""

    @classmethod
    def of(cls, adjustment: Adjustment) -> "RigState":
        gravity = adjustment.problem.named.get("gravity")
        return cls(adjustment.bundle.cameras, gravity.values[0] if gravity else np.zeros(3))

    def __sub__(self, other: "RigState") -> np.ndarray:
        return np.r_[self.gravity - other.gravity, (self.cameras - other.cameras).ravel()]

    def moved(self, step: np.ndarray) -> "RigState":
        return RigState(self.cameras + step[3:].reshape(-1, 11), self.gravity + step[:3])


Ruler = Callable[[RigState], float]
"""Measures a unit of length in a rig's own lengths."""


@dataclass(frozen=True, eq=False)
class Posterior:
    best: RigState
    covariance: Float[np.ndarray, "values values"]
    """Of gravity and then the cameras' parameters."""
    subject: Observations
    """Points of what moves, in order of time. The steps between them stand for speeds."""
    rivals: Sequence[tuple[np.ndarray, float]] = ()
    """Other minima: each one's parameters less the best's, and the root of its excess χ²."""

    @classmethod
    def of(
        cls, best: Adjustment, subject: Observations, rivals: Sequence[Adjustment] = ()
    ) -> "Posterior":
        state = RigState.of(best)
        steps = [(RigState.of(r) - state, np.sqrt(max(r.misfit - best.misfit, 1))) for r in rivals]
        near = [(step, z) for step, z in steps if z < _RULED_OUT]
        return cls(state, np.pad(best.covariance, (3, 0)), subject, near)

    @property
    def errors(self) -> Parameters:
        variances = np.diagonal(self.covariance)[3:].reshape(self.best.cameras.shape)
        return np.sqrt(variances.clip(min=0))

    def speed_error(self, ruler: Ruler) -> float:
        """The relative error of a speed in this unit: the RMS over the subject's steps."""

        def lengths(state: RigState) -> Float[np.ndarray, " steps"]:
            points = self.subject.triangulate(state.cameras)
            return np.linalg.norm(np.diff(points, axis=0), axis=1) / ruler(state)

        own = lengths(self.best)
        usual = np.maximum(own, np.median(own))  # A thing at rest has no share to err by.

        def change(step: np.ndarray) -> float:
            return np.sqrt(np.mean(np.square((lengths(self.best.moved(step)) - own) / usual)))

        variances, axes = np.linalg.eigh(self.covariance)
        sigmas = (axes * np.sqrt(variances.clip(min=0))).T[variances > 0]
        linear = float(np.linalg.norm([change(sigma / 1000) * 1000 for sigma in sigmas]))
        return float(max([linear, *(change(step) / z for step, z in self.rivals)]))


def restart(
    bundle: Bundle, evidence: Sequence[Evidence], subject: Observations
) -> tuple[Adjustment, list[Adjustment]]:
    """Adjusts from focal lengths across their whole range. Returns the best, and its rivals.

    Two more rivals lie two standard errors to either side of the least sure focal length.
    """
    best, zooming = adjust(bundle, evidence, (1, 20)), bundle.free[:, LOG_FOCAL]
    if not zooming.any():
        return best, []
    weakest = best.errors[:, LOG_FOCAL].argmax()

    def held_at(change: float) -> Adjustment:
        start = _dolly(best.bundle, subject, zooming * change).holding((weakest, LOG_FOCAL))
        return adjust(start, evidence, (4, 3), (1, 10))

    rivals = [held_at(change) for change in LOG_FOCALS - best.bundle.cameras[weakest, LOG_FOCAL]]
    for rival in sorted(rivals, key=lambda rival: rival.misfit)[:2]:
        rivals.append(freed := adjust(replace(rival.bundle, free=bundle.free), evidence, (1, 15)))
        if freed.misfit < best.misfit - 1:
            rivals[-1], best = best, freed
    reach = min(2 * best.errors[weakest, LOG_FOCAL], 1)
    return best, [*rivals, held_at(-reach), held_at(reach)]


def _dolly(bundle: Bundle, subject: Observations, changes: np.ndarray) -> Bundle:
    """Zooms each camera in and steps it back, so that it sees the subject as before."""
    cameras = bundle.cameras.copy()
    middle = np.median(subject.triangulate(cameras), axis=0)
    depths = to_camera(cameras, middle)[:, 2]
    ahead = Rotation.from_rotvec(cameras[:, ROTATION]).apply([0, 0, 1])
    cameras[:, CENTRE] -= ahead * (depths * np.expm1(changes))[:, None]
    cameras[:, LOG_FOCAL] += changes
    cameras[:, RADIAL] *= np.exp(np.outer(changes, (2, 4)))
    return replace(bundle, cameras=cameras)
