"""P_motion: a smooth path, steady rotation and shading, and a body as rigid as possible."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from blur3d.deblur.initialise import nodes
from blur3d.deblur.model.animation import POSITION, ROTATION, SHADING, Animation, rotation_matrix
from blur3d.deblur.model.body import Body


@dataclass(frozen=True)
class PriorWeights:
    """For each pixel that a node moves, with lengths in pixels and time in frames."""

    jerk: float = 2e-4
    angular_acceleration: float = 1e-4
    bounce_jerk: float = 3e-4
    """Of the finer spline that is added at a bounce."""
    stretch: float = 4e-4
    torsion: float = 8e-4
    """A limb's twist about its own length, which pictures hardly show, is resisted most."""
    bend: float = 8e-5
    shading: tuple[float, float, float] = 1.5e-3, 0.05, 5e-3
    """Its size, its change in a frame, and its step between nodes. Colour explains what it can."""
    largest_px: tuple[int, int] = 60, 15
    """The radius of a rigid body, and the gap between nodes, up to which these weights hold. A
    larger body is measured in larger pixels: enlarging its picture tells no more about it."""


_WEIGHTS = PriorWeights()


def _cauchy(vectors: Tensor, scale: float) -> Tensor:
    """Square for short vectors, and ever flatter beyond `scale`, so that a bounce costs little."""
    return (vectors.square().sum(dim=-1) / scale**2).log1p().sum() * scale**2


def _charbonnier(vectors: Tensor, scale: float) -> Tensor:
    return (vectors.square().sum(dim=-1) + scale**2).sqrt().sum()


class Priors:
    """Of one body."""

    def __init__(self, body: Body, device: torch.device):
        edges = nodes.edges(body)
        self._edges, spans = (
            edges.to(device),
            (body.rest[edges[1]] - body.rest[edges[0]]).to(device),
        )
        self.radius = nodes.spacing(body)
        self._pixel = max(body.pixel, self.radius / _WEIGHTS.largest_px[len(spans) > 0])
        self._spans, self._radius_px = spans / self._pixel, self.radius / self._pixel
        self._area = (self.radius / body.pixel) ** 2 * (0.3 if body.bends else 2)
        self._shading_units = spans.new_tensor([self.radius] * 3 + [1])

    def cost(self, near: Animation, rows: Tensor, steady: bool) -> Tensor:
        """Rigidity counts at some `rows`. Unless `steady`, the path is left to other losses."""
        cost = self._temporal(near, steady) / 3
        if len(self._spans):
            cost = cost + self._rigidity(near.controls[rows])
        return self._area * cost

    def _temporal(self, near: Animation, steady: bool) -> Tensor:
        path, turn, shading = near.controls.split([3, 4, 4], dim=-1)
        jerks = path.diff(n=min(3, len(path) - 1), dim=0) / self._pixel
        spins = 2 * self._radius_px * normalize(turn, dim=-1).diff(n=2, dim=0)
        shading, (size, change, _) = shading * self._shading_units, _WEIGHTS.shading
        cost = steady * _WEIGHTS.jerk * _cauchy(jerks, 2)
        cost = cost + _WEIGHTS.angular_acceleration * _cauchy(spins, 2)
        cost = cost + size * shading.square().sum() + change * shading.diff(dim=0).square().sum()
        if near.detail.requires_grad:
            jerks = near.detail.diff(n=3, dim=0) / self._pixel
            cost = cost + _WEIGHTS.bounce_jerk * _cauchy(jerks, 0.3)
        return cost

    def _rigidity(self, controls: Tensor) -> Tensor:
        """A node should be where its neighbours carry it, and turn as they do."""
        own, other = (controls.index_select(1, ends) for ends in self._edges)
        turns = rotation_matrix(controls[..., ROTATION]).index_select(1, self._edges[0])
        apart = other - own
        stretch = (turns * self._spans[:, None]).sum(dim=-1) - apart[..., POSITION] / self._pixel
        # The vector part of own⁻¹ · other, along the edge at rest.
        (v, w), (u, s) = (each[..., ROTATION].split([3, 1], dim=-1) for each in (own, other))
        torsion = (2 * (w * u - s * v - torch.linalg.cross(v, u)) * self._spans).sum(-1, True)
        cost = _WEIGHTS.stretch * _charbonnier(stretch, 0.4)
        cost = cost + _WEIGHTS.torsion * _charbonnier(torsion, 1)
        cost = cost + _WEIGHTS.bend * _charbonnier(2 * self._radius_px * apart[..., ROTATION], 1)
        return cost + _WEIGHTS.shading[2] * apart[..., SHADING.stop - 1].square().sum()
