"""Scenes of format 1, whose objects were voxel grids that a cubic polynomial bent.

Each cell becomes a splat. A bend becomes nodes, the first of which keeps the old path and turn.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from scipy.interpolate import make_lsq_spline
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import pad

from blur3d.deblur.kernels.grid import CORNERS, Grid
from blur3d.deblur.model.animation import (
    POSITION,
    SHADING,
    TURN,
    Animation,
    rotation_matrix,
    spline,
)
from blur3d.deblur.model.body import LINKS, Body
from blur3d.deblur.model.splats import AXES, CENTRE, OPACITY, TONES, Splats, round_splats
from blur3d.deblur.scene.layout import Record, Tensors, assemble
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.scene.soundness import check_body

_CELL_PX = 0.85
_PARTS = 3
"""A cell is sampled this many times along each axis."""
_FAINTEST = 0.02
_WIDENING = 1.3
"""Of a cell's own extent, so that neighbours overlap."""
_MOST_NODES, _NEIGHBOURS = 256, 8
_POWERS = torch.tensor([power for power in np.ndindex(4, 4, 4) if sum(power) <= 3])
_ROUNDS = 8
_ANCHORS = 32
"""More than the splats that `Body.skin` asks for a point's nodes."""


def build(index: Record, tensors: Tensors) -> Scene:
    bodies, scraps = (
        tuple(_body(record, f"{kind}.{i}", tensors) for i, record in enumerate(index[kind]))
        for kind in ("objects", "remainders")
    )
    cameras = len(index["delays"])
    added = {"exposures": [1] * cameras, "readouts": [[0, 0]] * cameras, "unit": ""}
    index = index | added | {"recordings": {}, "errors": {}}
    return assemble(index, tensors, _grid(index["static"], "static", tensors), bodies, scraps)


def _grid(record: Record, name: str, tensors: Tensors) -> Grid:
    points, filled, values = (tensors[f"{name}.{part}"] for part in ("points", "filled", "values"))
    x, y, z = record["shape"]
    return Grid.checked((x, y, z), points[filled].numpy(), values)


def _body(record: Record, name: str, tensors: Tensors) -> Body:
    path, detail, turn, bend, modes = (
        tensors[f"{name}.{part}"] for part in ("path", "detail", "turn", "bend", "modes")
    )
    splats, cell = _splats(_grid(record, name, tensors)), record["cell"]
    splats[:, :3] *= cell
    splats[CENTRE] += torch.tensor(record["origin"])
    controls = pad(torch.cat([path, turn], dim=1), (0, SHADING.stop - TURN.stop))[:, None]
    animation = Animation(record["first"], controls, detail)
    body = check_body(Body.rigid(splats, torch.zeros(3), animation, cell / _CELL_PX))
    if not modes.shape[1]:
        return body
    return check_body(_skinned(body, _Bend(modes @ bend, torch.tensor(record["box"]), cell)))


def _splats(grid: Grid) -> Splats:
    """In cells. Each has the centre, spread and colour of what stops light in its cell."""
    places = (torch.tensor(np.indices((_PARTS,) * 3).reshape(3, -1).T) + 0.5) / _PARTS
    shares = torch.where(torch.tensor(CORNERS) == 1, places[:, None], 1 - places[:, None]).prod(-1)
    corners = grid.values[grid.tables.corners[grid.filled]]
    solid = corners[..., 0].amax(dim=1) > np.log(_FAINTEST)
    values = shares @ corners[solid]
    depths = (values[..., 0].exp() / _PARTS).view(-1, _PARTS, _PARTS, _PARTS)
    cover = torch.stack([1 - (-depths.sum(dim=axis)).exp() for axis in (1, 2, 3)]).mean(dim=(2, 3))
    weights = -(-depths.flatten(1)).expm1()
    weights /= weights.sum(dim=1, keepdim=True)
    centres = weights @ places
    spread = (weights @ (places[:, :, None] * places[:, None]).flatten(1)).view(-1, 3, 3)
    spread += torch.eye(3) / (12 * _PARTS**2) - centres[:, :, None] * centres[:, None]
    splats = torch.zeros(len(values), 4, 4)
    splats[AXES] = _WIDENING * torch.linalg.cholesky(spread)
    splats[CENTRE] = grid.points[grid.filled][solid] + centres
    splats[TONES] = (weights[..., None] * values[..., 1:].square()).sum(dim=1).sqrt()
    areas = 2 * np.pi * _WIDENING**2 * torch.linalg.det(spread) ** (1 / 3)
    splats[OPACITY] = (-(-0.99 * cover.mean(dim=0)).log1p() / areas).clamp(max=1)
    seen = splats[cover.mean(dim=0) > _FAINTEST]
    return seen if len(seen) else round_splats(torch.zeros(1, 3), 1, torch.zeros(3), 0)


@dataclass(frozen=True, eq=False)
class _Bend:
    """A place x of the object's frame showed what lies at x + polynomial(x) at rest."""

    controls: Float[Tensor, "control term 3"]
    box: Float[Tensor, "2 3"]
    cell: float

    def moved(self, points: Float[Tensor, "n 3"], places: Tensor) -> Float[Tensor, "time n 3"]:
        """Where rest points go, by damped Gauss-Newton. Plain iteration can diverge."""
        coefficients = spline(self.controls, places)

        def miss(x: Tensor) -> Tensor:
            within = ((x - self.box[0]) / (self.box[1] - self.box[0]) * 2 - 1).clamp(-1, 1)
            powers = torch.linalg.vander(within, N=4)
            return x + powers[..., range(3), _POWERS].prod(dim=-1) @ coefficients - points

        bent, error, step, axes = points, miss(points), self.cell / 4, torch.eye(3)
        damping = torch.ones_like(error[..., :1])
        for _ in range(_ROUNDS):
            slope = torch.stack([miss(bent + step * axis) - error for axis in axes], dim=-1) / step
            normal = slope.mT @ slope + damping[..., None] * axes
            tried = bent - torch.linalg.solve(normal, slope.mT @ error[..., None])[..., 0]
            left = miss(tried)
            better = left.norm(dim=-1, keepdim=True) < error.norm(dim=-1, keepdim=True)
            bent, error = tried.where(better, bent), left.where(better, error)
            damping = torch.where(better, damping / 3, damping * 4)
        return bent


def _skinned(body: Body, bend: _Bend) -> Body:
    """Clear splats at the origin tie the body's own path to the first node alone."""
    centres, old = body.splats[CENTRE], body.animation.controls
    rest = _spread_out(centres[body.splats[OPACITY] >= body.splats[OPACITY].median()])
    places = torch.arange(1, 2 * len(old) - 2) / 2
    bent = torch.cat([bend.moved(rest, part) for part in places.split(64)])
    states, tree = spline(old, places), KDTree(rest.numpy())
    turns = rotation_matrix(states[..., TURN])
    positions = states[..., POSITION] + (turns @ bent[..., None])[..., 0]
    near = torch.from_numpy(tree.query(rest.numpy(), range(1, min(_NEIGHBOURS, len(rest)) + 1))[1])
    quaternions = _turns(rest[near] - rest[:, None], positions[:, near] - positions[:, :, None])
    knots, samples = np.arange(-1.5, len(old) + 1), torch.cat([positions, quaternions], dim=-1)
    fitted = make_lsq_spline(places.numpy(), samples.numpy(), knots, k=2).c
    controls = pad(torch.from_numpy(fitted).float(), (0, SHADING.stop - TURN.stop))

    gaps, links = tree.query(centres.numpy(), range(1, LINKS + 2))
    gaps = np.minimum(gaps, 2 * body.reach)
    weights = np.square(1 - gaps[:, :LINKS] / gaps[:, LINKS:]) + 1e-6
    weights = torch.from_numpy(weights / weights.sum(axis=1, keepdims=True)).float()
    links = torch.from_numpy(links[:, :LINKS] % len(rest) + 1).int()
    anchors = round_splats(torch.zeros(_ANCHORS, 3), body.pixel, torch.zeros(3), 0)
    return replace(
        body,
        splats=torch.cat([body.splats, anchors]),
        links=pad(links, (0, 0, 0, _ANCHORS)),
        weights=pad(weights, (0, 0, 0, _ANCHORS), value=1 / LINKS),
        rest=torch.cat([body.rest, rest]),
        animation=replace(body.animation, controls=torch.cat([old, controls], dim=1)),
    )


def _spread_out(points: Float[Tensor, "n 3"]) -> Float[Tensor, "m 3"]:
    """Each next one is the farthest from those before."""
    points = points[:: len(points) // 10_000 + 1]
    chosen, gaps = [0], torch.full((len(points),), torch.inf)
    while len(chosen) < min(_MOST_NODES, len(points)):
        gaps = gaps.minimum((points - points[chosen[-1]]).norm(dim=1))
        chosen.append(int(gaps.argmax()))
    return points[chosen]


def _turns(
    before: Float[Tensor, "node n 3"], after: Float[Tensor, "time node n 3"]
) -> Float[Tensor, "time node 4"]:
    """The rotations that best explain these offsets, as quaternions that keep their sign."""
    left, _, right = torch.linalg.svd(after.mT @ before)
    left[..., 2] *= torch.linalg.det(left @ right)[..., None]
    turns = Rotation.from_matrix((left @ right).view(-1, 3, 3)).as_quat().reshape(len(after), -1, 4)
    turns[1:] *= np.cumprod(np.where(np.vecdot(turns[1:], turns[:-1]) < 0, -1, 1), axis=0)[
        ..., None
    ]
    return torch.from_numpy(turns).float()
