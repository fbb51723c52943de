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

from blur3d.deblur.model.animation import (
    POSITION,
    ROTATION,
    SHADING,
    Animation,
    rotation_matrix,
    spline,
)
from blur3d.deblur.model.body import LINKS, Body
from blur3d.deblur.model.splats import CENTRE, OPACITY, round_splats
from blur3d.deblur.scene.layout import Record, Tensors, assemble
from blur3d.deblur.scene.parts import SceneParts
from blur3d.deblur.scene.soundness import check_body
from blur3d.deblur.scene.voxels.grid import Grid
from blur3d.deblur.scene.voxels.objects import CELL_PX, splats_of

_STEPS, _ALL_SCRAPS_STEPS, _JITTER = 100, 300, 0.15
"""Of polishing, from views that stray so many radians from those of the cameras."""
_MOST_NODES, _NEIGHBOURS = 256, 8
_POWERS = torch.tensor([power for power in np.ndindex(4, 4, 4) if sum(power) <= 3])
_STIFFNESS = 0.03
_ROUNDS = 8
_ANCHORS = 32
"""More than the splats that `Body.skin` asks for a point's nodes."""


def build(index: Record, tensors: Tensors) -> SceneParts:
    poses = np.array([camera["world_from_camera"] for camera in index["cameras"].values()])
    rig = Rotation.from_matrix(np.array(index["world"]["rotation"]).T @ poses[:, :3, :3])
    scrap_steps = min(_STEPS // 4, _ALL_SCRAPS_STEPS // max(len(index["remainders"]), 1))
    bodies, scraps = (
        tuple(_body(each, f"{kind}.{i}", tensors, rig, steps) for i, each in enumerate(index[kind]))
        for kind, steps in (("objects", _STEPS), ("remainders", scrap_steps))
    )
    cameras = len(index["delays"])
    added: Record = {"exposures": [1] * cameras, "readouts": [[0, 0]] * cameras, "unit": ""}
    index = index | added | {"recordings": {}, "errors": {}}
    return assemble(index, tensors, _grid(index["static"], "static", tensors), bodies, scraps)


def _grid(record: Record, name: str, tensors: Tensors) -> Grid:
    points, filled, values = (tensors[f"{name}.{part}"] for part in ("points", "filled", "values"))
    x, y, z = record["shape"]
    return Grid.checked((x, y, z), points[filled].numpy(), values)


def _body(record: Record, name: str, tensors: Tensors, rig: Rotation, steps: int) -> Body:
    path, detail, turn, bend, modes = (
        tensors[f"{name}.{part}"] for part in ("path", "detail", "turn", "bend", "modes")
    )
    grid, cell = _grid(record, name, tensors), record["cell"]
    controls = pad(torch.cat([path, turn], dim=1), (0, SHADING.stop - ROTATION.stop))[:, None]
    animation = Animation(record["first"], controls, detail)
    splats = splats_of(grid, _sights(turn, rig, steps))
    splats[:, :3] *= cell
    splats[CENTRE] += torch.tensor(record["origin"])
    body = check_body(Body.rigid(splats, torch.zeros(3), animation, cell / CELL_PX))
    if not modes.shape[1]:
        return body
    return check_body(_skinned(body, _Bend(modes @ bend, torch.tensor(record["box"]), cell)))


def _sights(turn: Float[Tensor, "control 4"], rig: Rotation, count: int) -> np.ndarray:
    """object_from_camera, near those of the capture."""
    rng = np.random.default_rng(0)
    turns = rng.choice(Rotation.from_quat(turn.numpy()).as_matrix(), count)
    jitters = Rotation.from_rotvec(rng.normal(0, _JITTER, (_STEPS, 3))).as_matrix()[:count]
    return turns.mT @ rng.choice(rig.as_matrix(), count) @ jitters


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
    turns = rotation_matrix(states[..., ROTATION])
    positions = states[..., POSITION] + (turns @ bent[..., None])[..., 0]
    near = torch.from_numpy(tree.query(rest.numpy(), range(1, min(_NEIGHBOURS, len(rest)) + 1))[1])
    quaternions = _turns(rest[near] - rest[:, None], positions[:, near] - positions[:, :, None])
    knots, samples = np.arange(-1.5, len(old) + 1), torch.cat([positions, quaternions], dim=-1)
    fitted = make_lsq_spline(places.numpy(), samples.numpy(), knots, k=2).c
    controls = pad(torch.from_numpy(fitted).float(), (0, SHADING.stop - ROTATION.stop))

    gaps, links = tree.query(centres.numpy(), range(1, LINKS + 2))
    gaps = np.minimum(gaps, 2 * body.radius)
    weights = np.square(1 - gaps[:, :LINKS] / gaps[:, LINKS:]) + 1e-6
    links = torch.from_numpy(links[:, :LINKS] % len(rest))
    weights = _centred(torch.from_numpy(weights).float(), rest[links] - centres[:, None])
    anchors = round_splats(torch.zeros(_ANCHORS, 3), body.pixel, torch.zeros(3), 0)
    return replace(
        body,
        splats=torch.cat([body.splats, anchors]),
        links=pad(links.int() + 1, (0, 0, 0, _ANCHORS)),
        weights=pad(weights, (0, 0, 0, _ANCHORS), value=1 / LINKS),
        rest=torch.cat([body.rest, rest]),
        animation=replace(body.animation, controls=torch.cat([old, controls], dim=1)),
    )


def _centred(weights: Float[Tensor, "n link"], offsets: Float[Tensor, "n link 3"]) -> Tensor:
    """Nudged until the mean offset is nearly 0, so that they follow a stretch as well as a turn."""
    weights = weights / weights.sum(dim=1, keepdim=True)
    mean = weights[:, None] @ offsets
    apart, size = offsets - mean, offsets.square().mean(dim=(1, 2), keepdim=True)
    spread = apart.mT @ (weights[..., None] * apart) + (_STIFFNESS * size + 1e-12) * torch.eye(3)
    return weights * (1 - (apart @ torch.linalg.solve(spread, mean.mT))[..., 0])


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
