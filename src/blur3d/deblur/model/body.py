"""A moving part of the field: a grid in a frame of its own, and that frame's motion."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from blur3d.deblur.kernels.cast import cast
from blur3d.deblur.kernels.constants import POWERS
from blur3d.deblur.kernels.grid import Grid
from blur3d.deblur.kernels.march import Layer, Sink, march
from blur3d.deblur.kernels.twin import monomials
from blur3d.deblur.model.motion import Motion
from blur3d.deblur.model.sight import Sight

_OUTLINE_POINTS = 96
_SOLID = -1.5
"""The log-density above which a cell counts towards the outline."""


@dataclass(frozen=True, eq=False)
class Body:
    grid: Grid
    origin: Float[Tensor, " 3"]
    """Where cell (0, 0, 0) lies in the object's frame."""
    cell: float
    motion: Motion
    box: Float[Tensor, "2 3"]
    """In the object's frame: all that it covers, however it bends."""
    modes: Float[Tensor, "term mode"]
    """The polynomials, of the place in the box, whose weights `motion.bend` holds."""

    @classmethod
    def of_cells(cls, cells: np.ndarray, cell: float, motion: Motion, log_density: float) -> "Body":
        """Fog in these cells, which are counted from the origin of the object's frame."""
        low = cells.min(axis=0)
        x, y, z = (cells.max(axis=0) - low + 1).tolist()
        origin = torch.tensor(low * cell, dtype=torch.float32)
        box = torch.stack([origin, origin + torch.tensor([x, y, z]) * cell])
        grid = Grid.of_cells((x, y, z), cells - low, log_density)
        return cls(grid, origin, cell, motion, box, torch.zeros(len(POWERS), 0))

    @property
    def bends(self) -> bool:
        return self.modes.shape[1] > 0

    def surface(self) -> Float[Tensor, "n 3"]:
        """The dense points of the grid in the object's frame, or all if few are dense."""
        dense = self.grid.values[:, 0] > _SOLID
        points = self.grid.points[dense] if dense.sum() >= 8 else self.grid.points
        return self.origin + points * self.cell

    @cached_property
    def outline(self) -> Float[Tensor, "n 3"]:
        """The outermost points in many directions. Their hull stands for the object's."""
        points = self.surface()
        points = points[:: len(points) // 20_000 + 1]
        return points[(sphere_points(_OUTLINE_POINTS).to(points) @ points.T).argmax(dim=1)]

    @cached_property
    def reach(self) -> float:
        return float(self.outline.norm(dim=1).max())

    def forget_outline(self) -> None:
        """For when training has changed the grid's values."""
        for name in ("outline", "reach"):
            vars(self).pop(name, None)

    def layer(
        self,
        sight: Sight,
        times: Float[Tensor, "group tap"],
        sink: Sink | None = None,
        rng: np.random.Generator | None = None,
    ) -> Layer:
        """What each pixel's ray meets at each time, as (group, tap, pixel)."""
        turned = self.motion.rotation(times).mT / self.cell
        apart = (sight.position[:, None] - self.motion.position(times))[..., None]
        eyes = turned @ apart - self.origin[:, None] / self.cell
        poses = torch.cat([turned @ sight.rotation[:, None], eyes], dim=-1)
        bends = poses.new_zeros(*times.shape, 0, 4)
        if self.bends:
            bends = pad(self.modes @ self.motion.bending(times) / self.cell, (0, 1))
        far = sight.far * self.motion.exists(times.detach().mean(dim=1, keepdim=True))
        rays = cast(poses, sight.directions, bends, far, (self.box - self.origin) / self.cell)
        return march(self.grid, rays, sink, rng)

    def place(
        self, points: Float[Tensor, "n 3"], times: Float[Tensor, "*batch"], rounds: int = 8
    ) -> Float[Tensor, "*batch n 3"]:
        """Where points of the unbent object lie in the world.

        The bend says where a place takes its look from, so `rounds` of iteration invert it.
        """
        bent = points
        if self.bends and rounds:
            bent = self._bent(points, self.modes @ self.motion.bending(times), rounds)
        return bent @ self.motion.rotation(times).mT + self.motion.position(times)[..., None, :]

    def in_box(self, points: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3"]:
        return (points - self.box[0]) / (self.box[1] - self.box[0]) * 2 - 1

    def _bent(self, points: Tensor, bends: Tensor, rounds: int) -> Tensor:
        """Solves x + bend(x) = point by damped Gauss-Newton. Plain iteration can diverge."""

        def miss(x: Tensor) -> Tensor:
            return x + monomials(self.in_box(x).clamp(-1, 1)) @ bends - points

        bent, error, step = points, miss(points), self.cell / 4
        damping, axes = torch.ones_like(error[..., :1]), torch.eye(3, device=points.device)
        for _ in range(rounds):
            slope = torch.stack([miss(bent + step * axis) - error for axis in axes], dim=-1) / step
            normal = slope.mT @ slope + damping[..., None] * axes
            tried = bent - torch.linalg.solve(normal, slope.mT @ error[..., None])[..., 0]
            left = miss(tried)
            better = left.norm(dim=-1, keepdim=True) < error.norm(dim=-1, keepdim=True)
            bent, error = tried.where(better, bent), left.where(better, error)
            damping = torch.where(better, damping / 3, damping * 4)
        return bent

    def with_grid(self, grid: Grid) -> "Body":
        """The body with a pruned or subdivided grid. A rigid body's box shrinks to it."""
        cell, box = self.cell * self.grid.shape[0] / grid.shape[0], self.box
        if not self.bends and len(grid.points):
            box = self.origin + torch.stack(grid.points.aminmax(dim=0)) * cell
        return replace(self, grid=grid, cell=cell, box=box)

    def to(self, device: torch.device) -> "Body":
        origin, box, modes = (part.to(device) for part in (self.origin, self.box, self.modes))
        return Body(self.grid.to(device), origin, self.cell, self.motion.to(device), box, modes)


def sphere_points(count: int) -> Float[Tensor, "count 3"]:
    """Evenly spread unit vectors: a Fibonacci spiral."""
    index = torch.arange(count) + 0.5
    z, angle = 1 - 2 * index / count, index * np.pi * (3 - 5**0.5)
    ring = (1 - z**2).sqrt()
    return torch.stack([ring * angle.cos(), ring * angle.sin(), z], dim=1)
