"""Matte solids under one sun, as a fixed camera sees them."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from blur3d.deblur.synthetic.solids import Scalars, Solid, Vector, Vectors

TO_SUN = np.array([-0.25, -0.45, 0.857])
_SKY, _SUN = 0.62, 0.48


@dataclass(frozen=True)
class Hits:
    """Where rays end, and the light there from the sky and from the sun."""

    distances: Scalars
    points: Vectors
    sky: Vectors
    sun: Vectors


class RayBundle:
    """Rays from one eye. The room is traced once; only rays near an object are traced again."""

    def __init__(self, eye: Vector, directions: Vectors, room: list[Solid]) -> None:
        self.eye, self.room = eye, room
        self.directions = directions / np.linalg.norm(directions, axis=-1, keepdims=True)
        self.still = _trace(eye, self.directions, room, room)
        self.background = self.still.sky + self.still.sun
        self._across_sun = np.cross(self.still.points, TO_SUN)

    def near(self, centre: Vector, radius: float) -> Bool[np.ndarray, " rays"]:
        """The rays that may see this ball or its shadow."""
        offset = centre - self.eye
        seen = offset @ offset - (self.directions @ offset) ** 2 < radius**2
        gaps = self._across_sun - np.cross(centre, TO_SUN)
        return seen | (np.vecdot(gaps, gaps) < radius**2)

    def light(
        self, rays: Int[np.ndarray, " n"], objects: list[Solid]
    ) -> tuple[Float[np.ndarray, "n 3"], Bool[np.ndarray, " n"]]:
        """The linear light along some rays, and which of them end on an object."""
        still = self.still
        light = still.sky[rays] + still.sun[rays] * _sunlit(still.points[rays], objects)[:, None]
        hits = _trace(self.eye, self.directions[rays], objects, [*self.room, *objects])
        in_front = hits.distances < still.distances[rays]
        return np.where(in_front[:, None], hits.sky + hits.sun, light), in_front


def _trace(eye: Vector, directions: Vectors, solids: list[Solid], shading: list[Solid]) -> Hits:
    all_distances = np.stack([solid.distances(eye, directions) for solid in solids])
    distances, nearest = all_distances.min(0), all_distances.argmin(0)
    hit = np.isfinite(distances)
    points = eye + directions * np.where(hit, distances, 0)[:, None]
    albedo, facing = np.zeros_like(points), np.zeros_like(distances)
    for index, solid in enumerate(solids):
        own = np.flatnonzero(hit & (nearest == index))
        albedo[own], normals = solid.surface(points[own])
        facing[own] = (normals @ TO_SUN).clip(min=0)
    lit = np.flatnonzero(facing)
    facing[lit] *= _sunlit(points[lit], shading)
    return Hits(distances, points, _SKY * albedo, _SUN * albedo * facing[:, None])


def _sunlit(points: Vectors, solids: list[Solid]) -> Bool[np.ndarray, " rays"]:
    lit = np.ones(len(points), bool)
    for solid in solids:
        if solid.casts_shadow:
            lit &= np.isinf(solid.distances(points + 1e-4 * TO_SUN, TO_SUN))
    return lit
