"""A moving thing: splats in a rest pose, skinned to nodes. A rigid one has a single node."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from jaxtyping import Float, Int
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import pad

from blur3d.deblur.model.animation import Animation, Times, node_poses
from blur3d.deblur.model.splats import AXES, CENTRE, OPACITY, TONES, Splats
from blur3d.deblur.rendering.footprint import Skinned

LINKS = 4
_LENDERS = 16
"""How many splats around a point lend it their nodes."""
_STEP = 1e-2
"""In frames, for derivatives."""


@dataclass(frozen=True, eq=False)
class Body:
    splats: Splats
    links: Int[Tensor, "splat link"]
    """Each splat's nodes, as int32: one on a rigid body, else `LINKS`."""
    weights: Float[Tensor, "splat link"]
    rest: Float[Tensor, "node 3"]
    animation: Animation
    centre: Float[Tensor, " 3"]
    """At rest: the point of the body whose path is the body's."""
    pixel: float
    """The usual length of a pixel on it."""
    misfit: Float[Tensor, " frame"] | None = None
    """In each of its frames, the share of the change around it that it leaves unexplained."""
    covariances: Float[Tensor, "frame node 6 6"] | None = None
    """Of each node's pose: its position, and a rotation vector in the world's axes."""

    @classmethod
    def rigid(cls, splats: Splats, centre: Tensor, animation: Animation, pixel: float) -> "Body":
        links = torch.zeros(len(splats), 1, dtype=torch.int32)
        return cls(splats, links, torch.ones(links.shape), centre[None], animation, centre, pixel)

    @property
    def bends(self) -> bool:
        return len(self.rest) > 1

    @property
    def frames(self) -> range:
        return self.animation.frames

    @cached_property
    def radius(self) -> float:
        """From its centre to its rim, at rest."""
        solid = self.splats[self.splats[OPACITY] >= self.splats[OPACITY].median()].detach()
        return float((solid[CENTRE] - self.centre).norm(dim=1).quantile(0.995)) + self.pixel

    def poses(self, times: Times) -> Float[Tensor, "*batch node 4 4"]:
        return node_poses(self.animation.at(times), self.rest)

    def posed(self, time: float, chosen: Tensor | slice = slice(None)) -> Splats:
        """The splats in the world, shaded."""
        splats, poses = self.splats[chosen], self.poses(self.rest.new_tensor(time))
        maps = (poses[self.links[chosen]] * self.weights[chosen, :, None, None]).sum(dim=1)
        result = maps[..., :3] @ splats[:, :3]
        result[..., 3] += maps[..., 3]
        result[TONES] = splats[TONES] * result[:, 3, 3:].clamp(min=0).sqrt()
        result[OPACITY] = splats[OPACITY]
        return result

    def skin(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n node"]:
        """The nodes' weights at any points of the rest pose."""
        if not self.bends:
            return points.new_ones(len(points), 1)
        count = range(1, min(_LENDERS, len(self.splats)) + 1)
        near = self._tree.query(points.detach().cpu().numpy(), count)[1]
        links, weights = self.links[near].flatten(1).long(), self.weights[near].flatten(1)
        return points.new_zeros(len(points), len(self.rest)).scatter_add(1, links, weights) / len(
            count
        )

    def maps(self, points: Float[Tensor, "n 3"], times: Times) -> Float[Tensor, "*batch n 3 4"]:
        """The affine maps from rest to world at these rest points."""
        return (self.skin(points) @ self.poses(times)[..., :3, :].flatten(-2)).unflatten(-1, (3, 4))

    def place(self, points: Float[Tensor, "n 3"], times: Times) -> Float[Tensor, "*batch n 3"]:
        return (self.maps(points, times) * pad(points, (0, 1), value=1)[:, None]).sum(dim=-1)

    def position(self, times: Times) -> Float[Tensor, "*batch 3"]:
        maps = self._centre_skin @ self.poses(times)[..., :3, :].flatten(-2)
        return maps.unflatten(-1, (3, 4)) @ pad(self.centre, (0, 1), value=1)

    def velocity(self, times: Times) -> Float[Tensor, "*batch 3"]:
        """Of its centre, a frame."""
        return (self.position(times + _STEP) - self.position(times - _STEP)) / (2 * _STEP)

    def thinned(self, most: int) -> "Body":
        """With fewer and larger splats, which cover about as much."""
        step = -(-len(self.splats) // most)
        body = self.only(torch.arange(0, len(self.splats), step))
        body.splats[AXES] *= step**0.5
        return body

    def only(self, chosen: Tensor) -> "Body":
        """With some of its splats."""
        splats, links, weights = self.splats[chosen], self.links[chosen], self.weights[chosen]
        return replace(self, splats=splats, links=links, weights=weights)

    def to(self, device: torch.device) -> "Body":
        """A copy that no gradient is attached to."""
        names = "splats", "links", "weights", "rest", "centre"
        moved = {name: getattr(self, name).detach().to(device, copy=True) for name in names}
        return replace(self, animation=self.animation.to(device), **moved)

    @cached_property
    def _centre_skin(self) -> Float[Tensor, " node"]:
        return self.skin(self.centre[None])[0]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.splats[CENTRE].detach().cpu().numpy())


def together(bodies: Sequence[Body]) -> Skinned:
    """The splats of all, linked to their nodes laid end to end."""
    if len(bodies) == 1:
        return Skinned(bodies[0].splats, bodies[0].links, bodies[0].weights)
    width, start, links, weights = max(body.links.shape[1] for body in bodies), 0, [], []
    for body in bodies:
        spare = 0, width - body.links.shape[1]
        links.append(pad(body.links, spare) + start)
        weights.append(pad(body.weights, spare))
        start += len(body.rest)
    return Skinned(*map(torch.cat, ([body.splats for body in bodies], links, weights)))
