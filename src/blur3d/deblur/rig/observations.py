"""Where cameras saw points: their reprojection residuals, and triangulation."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from jaxtyping import Bool, Float, Int

from blur3d.deblur.rig.cameras import (
    CENTRE,
    READOUT,
    START,
    ImagePoints,
    Parameters,
    Points,
    project,
    ray_directions,
    to_camera,
)
from blur3d.geometry.least_squares import ResidualBlock, Unknowns


@dataclass(frozen=True)
class Observations:
    """A point that moves is another point at each instant. `cameras` are always the whole rig's."""

    point: Int[np.ndarray, " n"]
    camera: Int[np.ndarray, " n"]
    xy: Float[np.ndarray, "n 2"]
    whiten: Float[np.ndarray, "n 2 2"]
    """Turns a residual of `xy` into standard errors."""
    velocity: Float[np.ndarray, "n 2"]
    """Of `xy`, a second."""
    time: Float[np.ndarray, " n"]
    """The frame's, on its camera's own clock."""
    row: Float[np.ndarray, " n"]
    """How far along the readout, from −0.5 to 0.5."""
    instant: Float[np.ndarray, " n"]
    """The point's, on the rig's clock."""

    @classmethod
    def still(
        cls, point: np.ndarray, camera: np.ndarray, xy: ImagePoints, error: np.ndarray | float
    ) -> "Observations":
        zeros = np.zeros(len(point))
        whiten = np.eye(2) / (zeros + error)[:, None, None]
        return cls(point, camera, xy, whiten, np.zeros_like(xy), zeros, zeros, zeros)

    @classmethod
    def join(cls, parts: Sequence["Observations"], *, apart: bool = True) -> "Observations":
        """The parts' points stay `apart`, or else those of one number are one."""
        firsts = np.cumsum([0, *(part.count * apart for part in parts)])
        parts = [replace(p, point=p.point + first) for p, first in zip(parts, firsts, strict=False)]
        none = cls.still(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 2)), 1)
        columns = ([getattr(part, field.name) for part in (none, *parts)] for field in fields(cls))
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.point)

    def __getitem__(self, which: np.ndarray | slice) -> "Observations":
        return Observations(*(getattr(self, field.name)[which] for field in fields(self)))

    @property
    def count(self) -> int:
        """Of points."""
        return int(self.point.max(initial=-1)) + 1

    def shared(self, views: int = 2) -> "Observations":
        """Keeps the points that so many cameras saw, and numbers them anew."""
        kept = self[np.bincount(self.point)[self.point] >= views]
        return replace(kept, point=np.unique(kept.point, return_inverse=True)[1])

    def lag(self, own: Parameters) -> Float[np.ndarray, " n"]:
        """Seconds from each point's instant to its exposure. `own` has each one's camera."""
        return self.time + own[:, START] + own[:, READOUT] * self.row - self.instant

    def residuals(self, own: Parameters, points: Points) -> ImagePoints:
        """whiten·(project(X) + velocity·lag − xy), with a camera and a point for each."""
        return np.einsum("nij,nj->ni", self.whiten, project(own, points) - self._synchronised(own))

    def blocks(self, cameras: Unknowns) -> list[ResidualBlock]:
        """The points are all but free: thousands of tighter priors would hold the cameras."""
        points = self.triangulate(cameras.values)
        distances = np.linalg.norm(points - cameras.values[self.camera[:1], CENTRE], axis=1)
        unknowns = Unknowns(points, 100 * (1 + distances[:, None]))
        return [ResidualBlock(self.residuals, [(cameras, self.camera), (unknowns, self.point)])]

    def rays(self, cameras: Parameters) -> Points:
        own = cameras[self.camera]
        return ray_directions(own, self._synchronised(own))

    def triangulate(self, cameras: Parameters) -> Points:
        """Finds the point nearest to its rays d: Σ (I − d·dᵀ)·(X − C) = 0."""
        rays = self.rays(cameras)
        across = np.eye(3) * (1 + 1e-9) - rays[:, :, None] * rays[:, None]
        centres = cameras[self.camera, CENTRE, None]
        matrices = self.sum_by_point(across) + 1e-30 * np.eye(3)  # A point may have no ray.
        return np.linalg.solve(matrices, self.sum_by_point(across @ centres))[..., 0]

    def locate(self, cameras: Parameters) -> tuple[Points, Float[np.ndarray, "n 3 3"]]:
        """Refines `triangulate` to the likeliest points, and gives their covariances."""
        points, own = self.triangulate(cameras), cameras[self.camera]
        nudge = 1e-6 * np.ptp(cameras[:, CENTRE], axis=0).max()
        for _ in range(2):
            residuals, *nudged = (
                self.residuals(own, points[self.point] + nudge * way) for way in np.eye(4, 3, -1)
            )
            slopes = np.stack(nudged - residuals, axis=1) / nudge
            covariances = np.linalg.pinv(self.sum_by_point(slopes @ slopes.mT), hermitian=True)
            points -= (covariances @ self.sum_by_point(slopes @ residuals[..., None]))[..., 0]
        return points, covariances

    def errors(self, cameras: Parameters, points: Points) -> Float[np.ndarray, " n"]:
        """The lengths of the residuals. Infinite for a point behind its camera."""
        pairs = cameras[self.camera], points[self.point]
        lengths = np.linalg.norm(self.residuals(*pairs), axis=1)
        return np.where(to_camera(*pairs)[:, 2] > 0, lengths, np.inf)

    def fit(self, cameras: Parameters, gate: float) -> Bool[np.ndarray, " n"]:
        """Whether each lies within `gate` standard errors of its triangulated point."""
        return self.errors(cameras, self.triangulate(cameras)) < gate

    def inliers(self, cameras: Parameters, gate: float) -> "Observations":
        return self[self.fit(cameras, gate)].shared()

    def parallax(self, cameras: Parameters) -> Float[np.ndarray, " points"]:
        """About the widest angle between each point's rays."""
        lengths = np.linalg.norm(self.sum_by_point(self.rays(cameras)), axis=1)
        return 2 * np.arccos((lengths / np.bincount(self.point).clip(min=1)).clip(max=1))

    def sum_by_point(self, values: np.ndarray) -> np.ndarray:
        sums = np.zeros((self.count, *values.shape[1:]))
        np.add.at(sums, self.point, values)
        return sums

    def _synchronised(self, own: Parameters) -> ImagePoints:
        """Where each camera would have seen its point at the point's instant."""
        return self.xy - self.velocity * self.lag(own)[:, None]


def thinned(rows: np.ndarray, most: int) -> np.ndarray:
    """Every so many rows, to leave at most `most`."""
    return rows[:: max(-(-len(rows) // most), 1)]
