"""A rig while it is being found: the cameras so far, and their adjustment to points."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Bool, Float

from blur3d.deblur.rig.bundle import (
    BEND,
    COLUMNS,
    PLACE,
    READOUT,
    START,
    TURN,
    ZOOM,
    Rows,
    Sightings,
)
from blur3d.deblur.rig.solver import Problem, Table, Term
from blur3d.deblur.rig.things import Thing

USUAL_READOUT_S, READOUT_SPREAD_S = 0.015, 0.012
"""Phones take 5 to 30 ms, and global shutters none."""
_ZOOM_SPREAD, _BEND_SPREAD = 0.35, (0.08, 0.02)
"""About the nominal 65° lens: from a phone's wide one to its double."""


@dataclass
class Estimate:
    """The first placed camera holds the frame and the clock. Cameras stand about 1 apart."""

    rows: Rows
    free: Bool[np.ndarray, "cameras 11"]
    """What is not given."""
    still: Sightings
    """The plates' matches, false ones included."""
    placed: list[int] = field(default_factory=list)
    covariance: Float[np.ndarray, "values values"] | None = None
    """Of `rows`, after the last adjustment."""

    @property
    def errors(self) -> Rows:
        assert self.covariance is not None
        return np.sqrt(np.diagonal(self.covariance).clip(min=0)).reshape(self.rows.shape)

    def table(self) -> Table:
        spread, mean = np.ones((len(self.rows), COLUMNS)), self.rows.copy()
        spread[:, ZOOM], spread[:, BEND], spread[:, READOUT] = (
            _ZOOM_SPREAD,
            _BEND_SPREAD,
            READOUT_SPREAD_S,
        )
        mean[:, ZOOM], mean[:, BEND], mean[:, READOUT] = 0, 0, USUAL_READOUT_S
        first = self.placed[0]
        spread[first, TURN] = spread[first, PLACE] = spread[first, START] = 0
        placed = np.isin(np.arange(len(self.rows)), self.placed)
        return Table(self.rows, spread * self.free * placed[:, None], mean)

    def sound(self, seen: Sightings, most: float) -> Sightings:
        seen = seen[np.isin(seen.camera, self.placed)].shared()
        return seen.sound(self.rows, seen.triangulated(self.rows), most)

    def term(self, cameras: Table, seen: Sightings) -> Term:
        return seen.term(cameras, Table(seen.triangulated(self.rows), 30))

    def moving(self, things: Sequence[Thing], most: float) -> Sightings:
        return self.sound(Sightings.join([thing.sightings(self.rows) for thing in things]), most)

    def adjust(self, things: Sequence[Thing], most: float) -> float:
        """To the plates' matches and the things' places that miss by under `most` errors."""
        return self.adjust_to(
            Sightings.join([self.moving(things, most), self.sound(self.still, most)]), most / 3
        )

    def adjust_to(self, seen: Sightings, tolerance: float, rounds: int = 20) -> float:
        """Returns the cost that is left."""
        cameras = self.table()
        problem = Problem([self.term(cameras, seen)], max(tolerance, 1.5)).solve(rounds)
        self.rows, self.covariance = cameras.values, problem.covariance(cameras)
        return problem.cost()
