"""Cameras as rows of unknowns, and the points that they saw.

Image positions are *normalised* by each camera's nominal lens: (pixel − centre) / focal length.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation

from blur3d.compiling import cached
from blur3d.geometry.least_squares import Table, Term

TURN, PLACE, ZOOM, BEND, START, READOUT = slice(0, 3), slice(3, 6), 6, slice(7, 9), 9, 10
"""A camera's row: world_from_camera as a rotation vector and a position; the logarithm of its focal
length over the nominal one; k1 and k2; and its start and readout in seconds."""
COLUMNS = 11

Rows = Float[np.ndarray, "*n 11"]
Points = Float[np.ndarray, "*n 3"]
Spots = Float[np.ndarray, "*n 2"]


def row_of(world_from_camera: Float[np.ndarray, "4 4"]) -> Rows:
    row = np.zeros(COLUMNS)
    row[TURN] = Rotation.from_matrix(world_from_camera[:3, :3]).as_rotvec()
    row[PLACE] = world_from_camera[:3, 3]
    return row


def pose_of(row: Rows) -> Float[np.ndarray, "4 4"]:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec(row[TURN]).as_matrix(), row[PLACE]
    return pose


def in_camera(cameras: Rows, points: Float[np.ndarray, "n 3"]) -> Points:
    """`cameras` is one row, or a row for each point."""
    return _in_camera(np.array(cameras, float, order="C", ndmin=2), np.array(points, order="C"))


def project(cameras: Rows, points: Float[np.ndarray, "n 3"]) -> Spots:
    return _imaged(np.array(cameras, float, order="C", ndmin=2), in_camera(cameras, points))


@cached
def _in_camera(cameras: Rows, points: Points) -> Points:
    """By Rodrigues' formula. An adjustment calls this thousands of times on few points."""
    local = np.empty((len(points), 3))
    for index in range(len(points)):
        row, point = cameras[index % len(cameras)], points[index]
        x, y, z = point[0] - row[3], point[1] - row[4], point[2] - row[5]
        angle = np.sqrt(row[0] ** 2 + row[1] ** 2 + row[2] ** 2 + 1e-30)
        u, v, w = row[0] / angle, row[1] / angle, row[2] / angle
        cosine, sine = np.cos(angle), np.sin(angle)
        along = (u * x + v * y + w * z) * (1 - cosine)
        local[index, 0] = x * cosine - (v * z - w * y) * sine + u * along
        local[index, 1] = y * cosine - (w * x - u * z) * sine + v * along
        local[index, 2] = z * cosine - (u * y - v * x) * sine + w * along
    return local


@cached
def _imaged(cameras: Rows, local: Points) -> Spots:
    spots = np.empty((len(local), 2))
    for index in range(len(local)):
        row, x, y, z = (
            cameras[index % len(cameras)],
            local[index, 0],
            local[index, 1],
            local[index, 2],
        )
        x, y = x / max(z, 1e-3 * abs(x) + 1e-12), y / max(z, 1e-3 * abs(y) + 1e-12)
        squared = x * x + y * y
        factor = max(1 + squared * (row[7] + squared * row[8]), 0.3) * np.exp(row[ZOOM])
        spots[index, 0], spots[index, 1] = x * factor, y * factor
    return spots


def straightened(cameras: Rows, spots: Spots) -> Points:
    """The points at z = 1 in the cameras that these spots show."""
    bent = flat = spots / np.exp(cameras[..., ZOOM, None])
    for _ in range(8):
        flat = bent / _bend(cameras, flat)
    return np.concatenate([flat, np.ones_like(flat[..., :1])], axis=-1)


def directions(cameras: Rows, spots: Spots) -> Points:
    rays = Rotation.from_rotvec(cameras[..., TURN]).apply(straightened(cameras, spots))
    return rays / np.linalg.norm(rays, axis=-1, keepdims=True)


def _bend(cameras: Rows, flat: Spots) -> np.ndarray:
    squared = np.square(flat).sum(-1, keepdims=True)
    k1, k2 = cameras[..., BEND.start, None], cameras[..., BEND.start + 1, None]
    return np.maximum(1 + squared * (k1 + squared * k2), 0.3)


@dataclass(frozen=True)
class Sightings:
    """Where cameras saw points. A point that moves is another point at each instant."""

    point: Int[np.ndarray, " n"]
    camera: Int[np.ndarray, " n"]
    at: Float[np.ndarray, "n 2"]
    whiten: Float[np.ndarray, "n 2 2"]
    """Turns a miss of `at` into standard errors."""
    velocity: Float[np.ndarray, "n 2"]
    """In the image, a second."""
    time: Float[np.ndarray, " n"]
    """The frame's, on its camera's own clock."""
    row: Float[np.ndarray, " n"]
    """How far along the readout, from −0.5 to 0.5."""
    instant: Float[np.ndarray, " n"]
    """The point's, on the rig's clock."""

    @classmethod
    def still(
        cls, point: np.ndarray, camera: np.ndarray, at: Spots, error: np.ndarray
    ) -> "Sightings":
        zeros = np.zeros(len(point))
        return cls(
            point,
            camera,
            at,
            np.eye(2) / error[:, None, None],
            np.zeros_like(at),
            zeros,
            zeros,
            zeros,
        )

    @classmethod
    def join(cls, parts: Sequence["Sightings"], *, apart: bool = True) -> "Sightings":
        """The parts' points stay `apart`, or else those of one number are one."""
        firsts = np.cumsum([0, *(part.count * apart for part in parts)])
        parts = [replace(p, point=p.point + first) for p, first in zip(parts, firsts, strict=False)]
        none = cls.still(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 2)), np.zeros(0))
        columns = ([getattr(part, field.name) for part in (none, *parts)] for field in fields(cls))
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.point)

    def __getitem__(self, which: np.ndarray | slice) -> "Sightings":
        return Sightings(*(getattr(self, field.name)[which] for field in fields(self)))

    @property
    def count(self) -> int:
        """Of points."""
        return int(self.point.max(initial=-1)) + 1

    def shared(self) -> "Sightings":
        """Those of points that two cameras saw, with the points numbered anew."""
        kept = self[np.bincount(self.point)[self.point] > 1]
        return replace(kept, point=np.unique(kept.point, return_inverse=True)[1])

    def exposed(self, cameras: Rows) -> Float[np.ndarray, " n"]:
        """When each was seen, on the rig's clock. `cameras` has a row for each sighting."""
        return self.time + cameras[:, START] + cameras[:, READOUT] * self.row

    def then(self, cameras: Rows) -> Spots:
        """Where each camera would have seen its point at the point's instant."""
        return self.at + self.velocity * (self.instant - self.exposed(cameras))[:, None]

    def misses(self, cameras: Rows, points: Points) -> Spots:
        return self.whitened(project(cameras, points) - self.then(cameras))

    def whitened(self, misses: Spots) -> Spots:
        return np.einsum("nij,nj->ni", self.whiten, misses)

    def term(self, cameras: Table, points: Table) -> Term:
        return Term(self.misses, [(cameras, self.camera), (points, self.point)])

    def triangulated(self, cameras: Rows, trust: np.ndarray | None = None) -> Points:
        """The points nearest to their rays. `trust` weighs the cameras."""
        own = cameras[self.camera]
        rays = directions(own, self.then(own))
        across = np.eye(3) * (1 + 1e-9) - rays[:, :, None] * rays[:, None]
        across *= 1 if trust is None else trust[self.camera, None, None]
        matrices, sums = np.zeros((self.count, 3, 3)), np.zeros((self.count, 3, 1))
        np.add.at(matrices, self.point, across)
        np.add.at(sums, self.point, across @ own[:, PLACE, None])
        return np.linalg.solve(matrices, sums)[..., 0]

    def located(self, cameras: Rows) -> tuple[Points, Float[np.ndarray, "n 3 3"]]:
        """The likeliest points, and their covariances."""
        points, own = self.triangulated(cameras), cameras[self.camera]
        nudge = 1e-6 * np.ptp(cameras[:, PLACE], axis=0).max()
        for _ in range(2):
            misses, *nudged = (
                self.misses(own, points[self.point] + nudge * way) for way in np.eye(4, 3, -1)
            )
            slopes = np.stack(nudged - misses, axis=1) / nudge
            matrices, sums = np.zeros((self.count, 3, 3)), np.zeros((self.count, 3, 1))
            np.add.at(matrices, self.point, slopes @ slopes.mT)
            np.add.at(sums, self.point, slopes @ misses[..., None])
            covariances = np.linalg.pinv(matrices, hermitian=True)
            points -= (covariances @ sums)[..., 0]
        return points, covariances

    def sound(self, cameras: Rows, points: Points, most: float) -> "Sightings":
        """Those that miss by under `most` standard errors, of points in front of the camera."""
        if not len(self):
            return self
        rows = cameras[self.camera], points[self.point]
        near = np.linalg.norm(self.misses(*rows), axis=1) < most
        return self[near & (in_camera(*rows)[:, 2] > 0)].shared()
