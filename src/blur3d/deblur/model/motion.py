"""An object's motion: position, turn and bend as quadratic B-splines of time, in frames.

A quadratic spline's derivative is linear between the differences of its control points. These are
the poster's control velocities; the points are what is optimised, since a change to one is local.
"""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

DETAIL = 4
"""Control points a frame of the detail that is added to the path. Bounces need them."""

Times = Float[Tensor, "*batch"]


def spline(controls: Tensor, places: Times, derivative: bool = False) -> Tensor:
    """Control i has most weight at place i. Beyond the ends, the last parabola goes on."""
    middle = places.detach().round().clamp(1, len(controls) - 2)
    f = (places - middle)[..., None]
    if derivative:
        weights = torch.cat([f - 0.5, -2 * f, f + 0.5], dim=-1)
    else:
        weights = torch.cat([(f - 0.5) ** 2 / 2, 0.75 - f**2, (f + 0.5) ** 2 / 2], dim=-1)
    rows = middle.long()[..., None] + torch.arange(-1, 2, device=places.device)
    near = controls.flatten(1).index_select(0, rows.flatten()).view(*rows.shape, -1)
    return (weights[..., None] * near).sum(dim=-2).view(*places.shape, *controls.shape[1:])


def _product_table() -> Float[Tensor, "16 9"]:
    """The rotation matrix of a unit quaternion (x, y, z, w), as a linear map of its products."""
    eye, table = torch.eye(3), torch.zeros(4, 4, 3, 3)
    table[3, 3] = eye
    for i in range(3):
        table[3, i] = 2 * torch.linalg.cross(eye[i].expand(3, 3), eye).T
        for j in range(3):
            table[i, j] = 2 * torch.outer(eye[i], eye[j]) - eye * (i == j)
    return table.view(16, 9)


_PRODUCTS = _product_table()


def rotation_matrix(quat_xyzw: Float[Tensor, "*batch 4"]) -> Float[Tensor, "*batch 3 3"]:
    """The quaternion may have any length."""
    products = (quat_xyzw[..., None] * quat_xyzw[..., None, :]).flatten(-2)
    scaled = products @ _PRODUCTS.to(quat_xyzw) / quat_xyzw.square().sum(dim=-1, keepdim=True)
    return scaled.unflatten(-1, (3, 3))


@dataclass(frozen=True, eq=False)
class Motion:
    """Row i of `path`, `turn` and `bend` belongs to frame `first − 1 + i`."""

    first: int
    path: Float[Tensor, "control 3"]
    detail: Float[Tensor, "fine 3"]
    turn: Float[Tensor, "control 4"]
    """Quaternions (x, y, z, w), world from object."""
    bend: Float[Tensor, "control mode 3"]
    """No modes for a rigid object."""

    @classmethod
    def through(cls, first: int, positions: Float[Tensor, "frame 3"]) -> "Motion":
        """A motion near these positions, one for each frame, with no turn or bend."""
        ends = (
            2 * positions[[0, -1]] - positions[[1, -2]] if len(positions) > 1 else positions[[0, 0]]
        )
        path = torch.cat([ends[:1], positions, ends[1:]])
        turn = torch.tensor([0.0, 0, 0, 1]).repeat(len(path), 1)
        detail = torch.zeros(DETAIL * (len(path) - 1) + 1, 3)
        return cls(first, path, detail, turn, torch.zeros(len(path), 0, 3))

    @property
    def last(self) -> int:
        return self.first + len(self.path) - 3

    @property
    def frames(self) -> range:
        return range(self.first, self.last + 1)

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {"path": self.path, "detail": self.detail, "turn": self.turn, "bend": self.bend}

    def exists(self, times: Times) -> Tensor:
        return (times >= self.first - 0.5) & (times < self.last + 0.5)

    def position(self, times: Times) -> Float[Tensor, "*batch 3"]:
        places = self._places(times)
        return spline(self.path, places) + spline(self.detail, DETAIL * places)

    def velocity(self, times: Times) -> Float[Tensor, "*batch 3"]:
        places = self._places(times)
        return spline(self.path, places, True) + DETAIL * spline(self.detail, DETAIL * places, True)

    def rotation(self, times: Times) -> Float[Tensor, "*batch 3 3"]:
        return rotation_matrix(spline(self.turn, self._places(times)))

    def bending(self, times: Times) -> Float[Tensor, "*batch mode 3"]:
        if not self.bend.shape[1]:
            return self.bend.new_zeros(*times.shape, 0, 3)
        return spline(self.bend, self._places(times))

    def about(self, pivot: Float[Tensor, " 3"]) -> "Motion":
        """The motion of another point of the object."""
        path = self.path + rotation_matrix(self.turn) @ pivot
        places = torch.arange(len(self.detail), device=path.device) / DETAIL
        wanted = rotation_matrix(spline(self.turn, places)) @ pivot
        return replace(
            self, path=path, detail=self.detail + wanted - spline(path - self.path, places)
        )

    def cut(self, frames: range) -> "Motion":
        start, stop = frames.start - self.first, frames.stop - self.first + 2
        detail = self.detail[DETAIL * start : DETAIL * (stop - 1) + 1]
        rows = slice(start, stop)
        return Motion(frames.start, self.path[rows], detail, self.turn[rows], self.bend[rows])

    def to(self, device: torch.device) -> "Motion":
        """A copy that no gradient is attached to."""
        moved = {name: part.detach().to(device, copy=True) for name, part in self.tensors.items()}
        return replace(self, first=self.first, **moved)

    def _places(self, times: Times) -> Times:
        return (times - (self.first - 1)).clamp(0, len(self.path) - 1)
