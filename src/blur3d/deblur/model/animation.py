"""A body's nodes over time: position, turn and shading as quadratic B-splines, in frames.

A quadratic spline's derivative is linear between the differences of its control points. These are
the poster's control velocities; the points are what is optimised, since a change to one is local.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

DETAIL = 4
"""Control points a frame of the detail that is added to the path. Bounces need them."""

POSITION, ROTATION, SHADING = slice(0, 3), slice(3, 7), slice(7, 11)
"""The parts of a control. The turn is a quaternion (x, y, z, w), world from rest.

The shading (g, b) multiplies the light of a point at an offset x from the node, at rest, by
1 + g·x + b. On a round limb that is how light from one side falls, and it follows flicker too.
"""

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
class Animation:
    """Row i of `controls` belongs to frame `first − 1 + i`."""

    first: int
    controls: Float[Tensor, "control node 11"]
    detail: Float[Tensor, "fine 3"]
    """Added to the position of every node."""

    @classmethod
    def through(cls, first: int, positions: Float[Tensor, "frame node 3"]) -> "Animation":
        """Near these positions, one for each frame, with no turn or shading."""
        ends = (
            2 * positions[[0, -1]] - positions[[1, -2]] if len(positions) > 1 else positions[[0, 0]]
        )
        controls = torch.zeros(len(positions) + 2, positions.shape[1], SHADING.stop)
        controls[..., POSITION] = torch.cat([ends[:1], positions, ends[1:]])
        controls[..., ROTATION.stop - 1] = 1
        return cls(first, controls, torch.zeros(DETAIL * (len(controls) - 1) + 1, 3))

    @property
    def last(self) -> int:
        return self.first + len(self.controls) - 3

    @property
    def frames(self) -> range:
        return range(self.first, self.last + 1)

    def exists(self, times: Times) -> Tensor:
        return (times >= self.first - 0.5) & (times < self.last + 0.5)

    def at(self, times: Times, derivative: bool = False) -> Float[Tensor, "*batch node 11"]:
        places = (times - (self.first - 1)).clamp(-0.5, len(self.controls) - 0.5)
        detail = spline(self.detail, (DETAIL * places).clamp(0, len(self.detail) - 1), derivative)
        shift = pad(DETAIL**derivative * detail, (0, SHADING.stop - 3))
        return spline(self.controls, places, derivative) + shift[..., None, :]

    def cut(self, frames: range) -> "Animation":
        """Shares this one's memory."""
        start, stop = frames.start - self.first, frames.stop - self.first + 2
        detail = self.detail[DETAIL * start : DETAIL * (stop - 1) + 1]
        return Animation(frames.start, self.controls[start:stop], detail)

    def rows(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of `controls` and of `detail` that hold some sorted frames, laid end to end."""
        rows = np.r_[frames[0] - 1, frames, frames[-1] + 1] - (self.first - 1)
        return rows, (DETAIL * rows[:, None] + np.arange(DETAIL)).ravel()[: 1 - DETAIL]

    def extended(self, frames: range) -> "Animation":
        """Over more frames, in which it stays as it ends."""
        before, after = self.first - frames.start, frames[-1] - self.last
        rows = torch.arange(-before, len(self.controls) + after).clamp(0, len(self.controls) - 1)
        detail = pad(self.detail, (0, 0, DETAIL * before, DETAIL * after))
        return Animation(frames.start, self.controls[rows], detail)

    def to(self, device: torch.device) -> "Animation":
        """A copy that no gradient is attached to."""
        controls, detail = (x.detach().to(device, copy=True) for x in (self.controls, self.detail))
        return replace(self, controls=controls, detail=detail)


def node_poses(
    states: Float[Tensor, "*batch node 11"], rest: Float[Tensor, "node 3"]
) -> Float[Tensor, "*batch node 4 4"]:
    """From a homogeneous rest point to its place in the world and its brightness."""
    position, turn, slope, offset = states.split([3, 4, 3, 1], dim=-1)
    linear = torch.cat([rotation_matrix(turn), slope[..., None, :]], dim=-2)
    origin = torch.cat([position, 1 + offset], dim=-1) - (linear * rest[:, None]).sum(dim=-1)
    return torch.cat([linear, origin[..., None]], dim=-1)


def twist_jacobians(points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3 6"]:
    """How points move with a twist: [I | −[point]×]."""
    turning = np.cross(np.eye(3), points[..., None, :]).mT
    return np.concatenate([np.broadcast_to(np.eye(3), turning.shape), turning], axis=-1)
