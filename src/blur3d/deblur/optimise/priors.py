"""What is asked of motion besides matching the footage, in pixels and frames."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from blur3d.deblur.initialise import nodes
from blur3d.deblur.model.animation import POSITION, SHADING, TURN, Animation, rotation_matrix
from blur3d.deblur.model.body import Body

_STRETCH, _TORSION, _BEND = 4e-4, 8e-4, 8e-5
"""Between neighbouring nodes, for each pixel by which they depart from moving as one."""
_JERK, _TURN, _DETAIL = 2e-4, 1e-4, 3e-4
_SHADING_CHANGE, _SHADING, _SHADING_STEP = 0.05, 1.5e-3, 5e-3
_BENDING_RADIUS_PX, _RIGID_RADIUS_PX = 15, 60
"""The largest for which these weights hold. A larger body is measured in larger pixels, since
its picture has no more hold on it for being enlarged."""


def _robust(vectors: Tensor, scale: float) -> Tensor:
    """Square for short vectors, and ever flatter beyond `scale`, so that a bounce costs little."""
    return (vectors.square().sum(dim=-1) / scale**2).log1p().sum() * scale**2


def _length(vectors: Tensor, scale: float) -> Tensor:
    return (vectors.square().sum(dim=-1) + scale**2).sqrt().sum()


class Priors:
    """Of one body. Each node's count for as much as the pixels that it moves."""

    def __init__(self, body: Body):
        self.edges = nodes.edges(body)
        spans = body.rest[self.edges[1]] - body.rest[self.edges[0]]
        self.radius = float(spans.norm(dim=1).median()) if len(spans) else body.reach
        """From a node to the splats that it moves."""
        largest_px = _BENDING_RADIUS_PX if len(spans) else _RIGID_RADIUS_PX
        self.pixel = max(body.pixel, self.radius / largest_px)
        self._spans, self._radius_px = spans / self.pixel, self.radius / self.pixel
        self._area = (self.radius / body.pixel) ** 2 * (0.3 if body.bends else 2)

    def cost(self, near: Animation, time: int, steady: bool) -> Tensor:
        """Around a frame. The path is left to other losses unless it is to be `steady`."""
        row, detail = time - near.first, near.detail if near.detail.requires_grad else None
        return self._smooth(near.controls, detail, steady) / 3 + self._stiff(
            near.controls[row : row + 3]
        )

    def _smooth(self, controls: Tensor, detail: Tensor | None, steady: bool) -> Tensor:
        """Little jerk, a steady turn and steady shading."""
        path, turn = controls[..., POSITION] / self.pixel, normalize(controls[..., TURN], dim=-1)
        cost = steady * _JERK * _robust(path.diff(n=min(3, len(controls) - 1), dim=0), 2)
        cost = cost + _TURN * _robust(2 * self._radius_px * turn.diff(n=2, dim=0), 2)
        shading = controls[..., SHADING] * controls.new_tensor([self.radius] * 3 + [1])
        cost = cost + _SHADING_CHANGE * shading.diff(dim=0).square().sum()
        cost = cost + _SHADING * shading.square().sum()
        if detail is not None:
            cost = cost + _DETAIL * _robust(detail.diff(n=3, dim=0) / self.pixel, 0.3)
        return self._area * cost

    def _stiff(self, controls: Tensor) -> Tensor:
        """As rigid as possible: a node should be where its neighbours carry it, and turn alike."""
        if not len(self._spans):
            return controls.new_zeros(())
        own, other = (controls.index_select(1, ends) for ends in self.edges)
        turns = rotation_matrix(controls[..., TURN]).index_select(1, self.edges[0])
        apart = other - own
        stretch = (turns * self._spans[:, None]).sum(dim=-1) - apart[..., POSITION] / self.pixel
        # The vector part of own⁻¹ · other, along the edge at rest.
        (v, w), (u, s) = (each[..., TURN].split([3, 1], dim=-1) for each in (own, other))
        torsion = (2 * (w * u - s * v - torch.linalg.cross(v, u)) * self._spans).sum(
            -1, keepdim=True
        )
        cost = _STRETCH * _length(stretch, 0.4) + _TORSION * _length(torsion, 1)
        cost = cost + _BEND * _length(2 * self._radius_px * apart[..., TURN], 1)
        return self._area * (cost + _SHADING_STEP * apart[..., -1].square().sum())
