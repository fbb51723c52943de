"""Data association: which figures of several cameras show one person, instant by instant.

Nobody is followed through a crossing. Two figures are of one person if the rays through their
landmarks meet, and the other cameras have a figure there too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from jaxtyping import Float, Int

from blur3d.deblur.rig.adjust.bundle import CONFIG as BUNDLE
from blur3d.deblur.rig.cameras import START, Parameters, project, to_camera
from blur3d.deblur.rig.detect.figures import BANDS, Figure
from blur3d.deblur.rig.detect.silhouettes import Silhouettes
from blur3d.deblur.rig.observations import Observations, thinned

People = Int[np.ndarray, "people cameras"]
"""A person at one instant is a row, with a sample for each camera or else −1."""
Landmarks = Float[np.ndarray, "people landmarks 3"]

_LANDMARKS = len(BANDS) + 1


@dataclass(frozen=True, eq=False)
class FigureSamples:
    """All figures at up to 40 instants at which all cameras record, and three show one."""

    figures: Sequence[Figure]
    """The one that each sample is of."""
    instant: Int[np.ndarray, " samples"]
    landmarks: Observations
    """Those of the first sample, then those of the second, and so on."""
    table: Int[np.ndarray, "instants cameras most"]
    """The samples, padded with −1."""

    @classmethod
    def of(cls, views: Sequence[Silhouettes], cameras: Parameters) -> "FigureSamples":
        first, last = (np.array([view.times[[0, -1]] for view in views]) + cameras[:, [START]]).T
        instants = views[0].times + cameras[0, START]
        instants = instants[(first.max() <= instants) & (instants <= last.min())]
        showing = sum(
            np.any([own.track.covers(instants - start) for own in view.figures], axis=0)
            for view, start in zip(views, cameras[:, START], strict=True)
        )
        instants, figures, parts = thinned(instants[showing >= min(len(views), 3)], 40), [], []
        for figure in (figure for view in views for figure in view.figures):
            marks = [mark.observe(cameras, instants) for mark in figure.landmarks]
            figures += [figure] * len(marks[0])
            seen = Observations.join(marks, apart=False)
            parts.append(seen[np.argsort(seen.point, kind="stable")])
        landmarks = Observations.join(parts, apart=False)
        instant, camera = landmarks.point[::_LANDMARKS], landmarks.camera[::_LANDMARKS]
        counts = np.zeros((len(instants), len(views)), int)
        table = np.full((*counts.shape, len(figures) + 1), -1)
        for sample, cell in enumerate(zip(instant, camera, strict=True)):
            table[*cell, counts[cell]] = sample
            counts[cell] += 1
        return cls(figures, instant, landmarks, table[..., : counts.max(initial=1)])

    @property
    def xy(self) -> Float[np.ndarray, "samples landmarks 2"]:
        return self.landmarks.xy.reshape(-1, _LANDMARKS, 2)

    @property
    def times(self) -> Float[np.ndarray, " samples"]:
        """On the rig's clock."""
        return self.landmarks.instant[::_LANDMARKS]

    def instants_of(self, people: People) -> Int[np.ndarray, " people"]:
        return self.instant[people.max(1)]

    def observations(self, people: People) -> Observations:
        """The points are all people's first landmarks, then their second, and so on."""
        person, camera = np.nonzero(people >= 0)
        marks = np.arange(_LANDMARKS)[:, None]
        seen = self.landmarks[(_LANDMARKS * people[person, camera] + marks).ravel()]
        seen.point[:] = (person + len(people) * marks).ravel()
        return seen

    def triangulate(self, people: People, cameras: Parameters) -> Landmarks:
        points = self.observations(people).triangulate(cameras)
        return points.reshape(_LANDMARKS, -1, 3).swapaxes(0, 1)

    def pairs(self, a: int, b: int) -> People:
        """Every figure of one camera with every figure that the other has at that instant."""
        first, second = np.broadcast_arrays(self.table[:, a, :, None], self.table[:, b, None])
        people = np.full((first.size, self.table.shape[1]), -1)
        people[:, a], people[:, b] = first.ravel(), second.ravel()
        return people[(people >= 0).sum(1) == 2]

    def nearest(
        self, points: Landmarks, instants: np.ndarray, camera: int, values: Parameters
    ) -> tuple[Int[np.ndarray, " people"], Float[np.ndarray, " people"]]:
        """The sample in which a camera best sees each person, and its weight in the loss.

        That is 1 for a perfect fit. Past the gate, the sample is −1.
        """
        own, flat = self.table[instants, camera], points.reshape(-1, 3)
        misses = project(values, flat).reshape(len(points), 1, _LANDMARKS, 2) - self.xy[own]
        whiten = self.landmarks.whiten[::_LANDMARKS, 0, 0][own]
        ahead = to_camera(values, flat)[::_LANDMARKS, 2:] > 0
        squares = np.where(ahead & (own >= 0), np.square(misses).sum(3).mean(2) * whiten**2, np.inf)
        best, least = own[np.arange(len(own)), squares.argmin(1)], squares.min(1)
        return np.where(least < BUNDLE.gate**2, best, -1), 1 / (1 + least / BUNDLE.loss_scale**2)

    def match(self, cameras: Parameters, placed: int) -> tuple[People, float]:
        """Gives each sample of the first `placed` cameras the person who fits most cameras.

        People who overlap in a view share its sample. Also returns how well all of them fit.
        """
        near = ((a, b) for a, b in combinations(range(placed), 2) if b - a < 4)
        people = np.vstack([self.pairs(a, b) for a, b in near])
        points, instants = self.triangulate(people, cameras), self.instants_of(people)
        support = np.zeros(len(people))
        for camera, values in enumerate(cameras[:placed]):
            people[:, camera], weights = self.nearest(points, instants, camera, values)
            support += weights
        order = np.argsort(-support)
        order = order[(people[order] >= 0).sum(1) >= min(placed, 3)]
        samples, firsts = np.unique(people[order], return_index=True)
        best = order[firsts[samples >= 0] // people.shape[1]]
        return np.unique(people[best], axis=0), float(np.square(support[best]).sum())
