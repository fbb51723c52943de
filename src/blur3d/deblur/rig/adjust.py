"""A rig while it is being found: the cameras so far, and their adjustment to points."""

from collections.abc import Mapping, Sequence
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
from blur3d.deblur.rig.things import Thing
from blur3d.geometry.least_squares import Problem, Table, Term

USUAL_READOUT_S, READOUT_SPREAD_S = 0.015, 0.012
"""Phones take 5 to 30 ms, and global shutters none."""
_BEND_SPREAD = 0.08, 0.02
"""Of k1 and k2 in the nominal lens. A longer one may bend the corners of its picture as far."""
STATED_ZOOM_SPREAD = 0.12
"""About a clip's own metadata, since video crops the sensor."""
_FAR = 100
"""The spread of a point, over its distance. Thousands of tighter ones would hold the cameras."""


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
    zoom_spread: float = 1.0
    """Of the logarithm of a focal length, about the nominal 65° lens: from 120° to 26°."""
    stated_zooms: Mapping[int, float] = field(default_factory=dict)
    """Of the cameras whose clips' metadata name a lens."""

    @property
    def errors(self) -> Rows:
        assert self.covariance is not None
        return np.sqrt(np.diagonal(self.covariance).clip(min=0)).reshape(self.rows.shape)

    def table(self) -> Table:
        spread, mean = np.ones((len(self.rows), COLUMNS)), self.rows.copy()
        spread[:, ZOOM], spread[:, READOUT] = self.zoom_spread, READOUT_SPREAD_S
        spread[:, BEND] = _BEND_SPREAD * np.exp(np.outer(self.rows[:, ZOOM].clip(0, 2), (2, 4)))
        mean[:, ZOOM], mean[:, BEND], mean[:, READOUT] = 0, 0, USUAL_READOUT_S
        for camera, zoom in self.stated_zooms.items():
            mean[camera, ZOOM], spread[camera, ZOOM] = zoom, STATED_ZOOM_SPREAD
        first = self.placed[0]
        spread[first, TURN] = spread[first, PLACE] = spread[first, START] = 0
        placed = np.isin(np.arange(len(self.rows)), self.placed)
        return Table(self.rows, spread * self.free * placed[:, None], mean)

    def sound(self, seen: Sightings, most: float) -> Sightings:
        seen = seen[np.isin(seen.camera, self.placed)].shared()
        return seen.sound(self.rows, seen.triangulated(self.rows), most)

    def term(self, cameras: Table, seen: Sightings) -> Term:
        points = seen.triangulated(cameras.values)
        distances = np.linalg.norm(points - cameras.values[self.placed[0], PLACE], axis=1)
        return seen.term(cameras, Table(points, _FAR * (1 + distances[:, None])))

    def moving(self, things: Sequence[Thing], most: float) -> Sightings:
        return self.sound(Sightings.join([thing.sightings(self.rows) for thing in things]), most)

    def adjust(self, things: Sequence[Thing], most: float) -> float:
        """To the plates' matches and the things' places that miss by under `most` errors."""
        return self.adjust_to(
            Sightings.join([self.moving(things, most), self.sound(self.still, most)]), most / 3
        )

    def adjust_to(self, seen: Sightings, tolerance: float, rounds: int = 10) -> float:
        """Returns the cost that is left."""
        cameras = self.table()
        problem = Problem([self.term(cameras, seen)], max(tolerance, 1.5)).solve(rounds)
        self.rows, self.covariance = cameras.values, problem.covariance(cameras)
        return problem.cost()
