"""Textured boxes, balls and posts, and the rays that hit them."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from jaxtyping import Float

Vector = Float[np.ndarray, " 3"]
Vectors = Float[np.ndarray, "*rays 3"]
Scalars = Float[np.ndarray, " rays"]


@dataclass(frozen=True, eq=False)
class Solid:
    """A unit shape, stretched by `radii`, then turned and moved into the world."""

    shape: Literal["box", "ball", "post"]
    radii: tuple[float, float, float]
    centre: tuple[float, float, float] | Vector
    faces: Float[np.ndarray, "faces height width 3"]
    """Albedo, projected along -x, +x, -y, +y, -z and +z. One picture serves for all six."""
    rotation: Float[np.ndarray, "3 3"] = field(default_factory=lambda: np.eye(3))
    casts_shadow: bool = True

    def distances(self, origins: Vectors, directions: Vectors) -> Scalars:
        """How far along each ray it enters the solid; infinity for a miss."""
        origins = self._local(origins - self.centre)
        directions = self._local(directions) + 1e-12
        axes = {"box": 0, "post": 2, "ball": 3}[self.shape]
        enter, leave = _round_span(origins[..., :axes], directions[..., :axes])
        for axis in range(axes, 3):
            a, b = ((side - origins[..., axis]) / directions[..., axis] for side in (-1, 1))
            enter, leave = np.maximum(enter, np.minimum(a, b)), np.minimum(leave, np.maximum(a, b))
        return np.where((enter > 0) & (enter < leave), enter, np.inf)

    def surface(self, points: Vectors) -> tuple[Vectors, Vectors]:
        """Albedo and outward normal at points on the solid."""
        local = self._local(points - self.centre)
        rows = np.arange(len(local))
        axis = np.abs(local).argmax(-1)
        side = np.sign(local[rows, axis])
        across = local[rows, np.array([1, 0, 0])[axis]] * side * np.array([1, -1, 1])[axis]
        up = local[rows, np.array([2, 2, 1])[axis]]
        face = (2 * axis + (side > 0)) % len(self.faces)
        reach = np.abs(local[rows, axis]) if self.shape == "ball" else 1
        albedo = _sample(self.faces, face, across / reach, -up / reach)
        normals = np.eye(3)[axis] * side[:, None] if self.shape == "box" else local
        if self.shape == "post":
            normals = np.where(np.abs(local[:, 2:]) > 1 - 1e-6, (0, 0, 1), (1, 1, 0)) * local
        normals = (normals / self.radii) @ self.rotation.T
        return albedo, normals / np.linalg.norm(normals, axis=-1, keepdims=True)

    def _local(self, vectors: Vectors) -> Vectors:
        return vectors @ (self.rotation / self.radii)


def _round_span(origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where rays enter and leave the unit ball of their dimension, which may be 0."""
    if origins.shape[-1] == 0:
        return np.array(-np.inf), np.array(np.inf)
    a, b = np.vecdot(directions, directions), np.vecdot(origins, directions)
    root = np.sqrt((b * b - a * (np.vecdot(origins, origins) - 1)).clip(min=0))
    return (-b - root) / a, (-b + root) / a


def _sample(pictures: np.ndarray, face: np.ndarray, x: Scalars, y: Scalars) -> Vectors:
    """Bilinear look-up, with x and y from -1 to 1."""
    _, height, width, _ = pictures.shape
    x, y = (x + 1) / 2 * (width - 1.001), (y + 1) / 2 * (height - 1.001)
    column, row = x.astype(int), y.astype(int)
    right, down = (x - column)[:, None], (y - row)[:, None]
    top, bottom = (
        pictures[face, line, column] * (1 - right) + pictures[face, line, column + 1] * right
        for line in (row, row + 1)
    )
    return top * (1 - down) + bottom * down
