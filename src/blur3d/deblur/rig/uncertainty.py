"""How far the footage determines a rig's speeds.

A covariance holds only near its minimum, and a wrong focal length hides in a long, curved valley.
So the adjustment is also restarted from other focal lengths. A rival whose χ² is higher by z² and
whose speeds differ by d shows a standard error of at least d / z.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial.transform import Rotation

from blur3d.deblur.rig.adjust import STATED_ZOOM_SPREAD, Estimate
from blur3d.deblur.rig.bundle import BEND, PLACE, TURN, ZOOM, Rows, Sightings, in_camera
from blur3d.deblur.rig.things import Thing
from blur3d.geometry.least_squares import Problem, Term

ZOOMS = 0.5, 1.0, 2.0, 4.0
"""Focal lengths to start from, over the nominal one: fields of view from 104° to 18°."""
_PROBE = 2.0
"""In standard errors: how far the weakest focal length is moved each way."""
_RULED_OUT = 4.0
"""In standard errors."""
_NUDGE = 1e-3


@dataclass(frozen=True, eq=False)
class Candidate:
    """One adjustment of the cameras, and of gravity if anything flies."""

    rows: Rows
    gravity: Float[np.ndarray, " 3"]
    misfit: float = 0.0
    """χ² without the focal lengths' prior, which must not rule out a rival."""


Adjustment = Callable[[Rows, Bool[np.ndarray, "cameras 11"]], Candidate]
"""Fits the same observations again from these cameras, of which these values are free."""
Ruler = Callable[[Candidate], float]
"""A unit of length, in a candidate's own lengths."""


def search(
    estimate: Estimate, seen: Sightings, adjust: Adjustment
) -> tuple[Candidate, list[Candidate]]:
    """The best adjustment from focal lengths across their whole range, and the others."""
    best, zooming = adjust(estimate.rows, estimate.free), estimate.free[:, ZOOM]
    if not zooming.any():
        return best, []
    held, weakest = estimate.free.copy(), estimate.errors[:, ZOOM].argmax()
    held[weakest, ZOOM] = False

    def zoomed(start: Candidate, change: float) -> Candidate:
        subject = np.median(seen.triangulated(start.rows), axis=0)
        return adjust(_dollied(start.rows, subject, zooming * change), held)

    rivals = [zoomed(best, change) for change in np.log(ZOOMS) - best.rows[weakest, ZOOM]]
    for rival in sorted(rivals, key=lambda rival: rival.misfit)[:2]:
        rivals.append(freed := adjust(rival.rows, estimate.free))
        if freed.misfit < best.misfit - 1:
            rivals[-1], best = best, freed
    reach = min(_PROBE * estimate.errors[weakest, ZOOM], 1)
    return best, [*rivals, zoomed(best, -reach), zoomed(best, reach)]


def search_by_points(estimate: Estimate, things: Sequence[Thing], most: float) -> "Uncertainty":
    """Moves the estimate to the best rig for the things' places and the plates' matches."""
    moving, still = estimate.moving(things, most), estimate.sound(estimate.still, most)
    seen, subject = Sightings.join([moving, still]), moving if len(moving) else still

    def adjust(rows: Rows, free: np.ndarray) -> Candidate:
        cameras = replace(estimate, rows=rows, free=free).table()
        misfit = descended([estimate.term(cameras, seen)], max(most / 3, 1.5))
        return Candidate(cameras.values, np.zeros(3), misfit)

    best, rivals = search(estimate, subject, adjust)
    estimate.rows = best.rows
    estimate.adjust_to(seen, most / 3)
    return Uncertainty.of(estimate, subject, best.misfit, rivals)


def descended(terms: Sequence[Term], tolerance: float) -> float:
    """Solves from a start that may miss by far, and returns the misfit."""
    Problem(terms, 10).solve(3)
    cost, (cameras, _) = Problem(terms, tolerance).solve(10).cost(), terms[0].uses[0]
    free = cameras.spread[:, ZOOM] > STATED_ZOOM_SPREAD  # Metadata is evidence, and stays.
    return cost - float(np.square(cameras.values[free, ZOOM] / cameras.spread[free, ZOOM]).sum())


def _dollied(rows: Rows, subject: np.ndarray, changes: np.ndarray) -> Rows:
    """Each camera zooms in and steps back, so that it sees the subject as before."""
    moved, ahead = rows.copy(), Rotation.from_rotvec(rows[:, TURN]).apply([0, 0, 1])
    depths = in_camera(rows, np.tile(subject, (len(rows), 1)))[:, 2]
    moved[:, PLACE] -= ahead * (depths * np.expm1(changes))[:, None]
    moved[:, ZOOM] += changes
    moved[:, BEND] *= np.exp(np.outer(changes, (2, 4)))
    return moved


@dataclass(frozen=True, eq=False)
class Uncertainty:
    best: Candidate
    covariance: Float[np.ndarray, "values values"]
    """Of gravity and then the cameras' rows."""
    rivals: Sequence[Candidate]
    seen: Sightings
    """The subject's points in order of time. The steps between them stand for its speeds."""

    @classmethod
    def of(
        cls,
        estimate: Estimate,
        seen: Sightings,
        misfit: float = 0,
        rivals: Sequence[Candidate] = (),
    ) -> "Uncertainty":
        """Where nothing flies."""
        assert estimate.covariance is not None
        best = Candidate(estimate.rows.copy(), np.zeros(3), misfit)
        return cls(best, np.pad(estimate.covariance, (3, 0)), rivals, seen)

    def of_speeds(self, ruler: Ruler) -> float:
        """The standard error that the rig adds to a speed in this unit, as a share."""
        steps = self._steps(self.best, ruler)
        usual = np.maximum(steps, np.median(steps))  # A thing at rest has no share to err by.

        def change(other: Candidate) -> float:
            return float(np.sqrt(np.mean(np.square((self._steps(other, ruler) - steps) / usual))))

        errors = [float(np.linalg.norm([change(other) for other in self._nudged()]) / _NUDGE)]
        for rival in self.rivals:
            if (z := np.sqrt(max(rival.misfit - self.best.misfit, 1))) < _RULED_OUT:
                errors.append(change(rival) / z)
        return max(errors)

    def _steps(self, candidate: Candidate, ruler: Ruler) -> Float[np.ndarray, " steps"]:
        points = self.seen.triangulated(candidate.rows)
        return np.linalg.norm(np.diff(points, axis=0), axis=1) / ruler(candidate)

    def _nudged(self) -> Iterator[Candidate]:
        """A little way along each of the covariance's axes."""
        variances, axes = np.linalg.eigh(self.covariance)
        for step in (_NUDGE * axes * np.sqrt(variances.clip(min=0))).T[variances > 0]:
            rows = self.best.rows + step[3:].reshape(self.best.rows.shape)
            yield replace(self.best, rows=rows, gravity=self.best.gravity + step[:3])
