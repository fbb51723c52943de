"""Nodes spread through a body, and each splat's weights on them."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from torch import Tensor

from blur3d.deblur.model.animation import POSITION, ROTATION, SHADING, rotation_matrix
from blur3d.deblur.model.body import LINKS, Body
from blur3d.deblur.model.splats import CENTRE

MOST_NODES = 220
_BLEND = 0.55
"""The deviation of a node's weight, in gaps between nodes."""
_TOUCH_CELLS = 1.8
_LEAST_GAP_PX = 9
LASTING_FRAMES = 9
"""A bend shows in most of so many frames in a row. A bounce or a lost frame does not."""
_LEAST_BENDING_PX = 20
"""From the centre to the rim. A smaller body is too small to show a bend."""


def with_nodes(body: Body, cell: float) -> Body:
    """A rigid body with nodes that move as it does. They are about as far apart as it is thin."""
    points = body.splats[CENTRE].numpy()
    tree = KDTree(points)
    pairs = tree.query_pairs(_TOUCH_CELLS * cell, output_type="ndarray")
    rest, gap = _spread(points, max(_thickness(points, cell), 4 * cell, _LEAST_GAP_PX * body.pixel))
    if len(rest) < LINKS:
        return body
    owners = KDTree(rest).query(points)[1]
    touching = np.zeros((len(rest),) * 2)
    np.add.at(touching, tuple(owners[pairs].T), 1)
    links, weights = _bound(points, rest, touching + touching.T > 2, gap)
    nodes = torch.tensor(rest, dtype=torch.float32)
    controls = body.animation.controls.repeat(1, len(rest), 1)
    offsets = nodes - body.rest
    controls[..., POSITION] += (rotation_matrix(controls[..., ROTATION]) * offsets[:, None]).sum(
        dim=-1
    )
    controls[..., -1] += (controls[..., SHADING][..., :3] * offsets).sum(dim=-1)
    animation = replace(body.animation, controls=controls)
    return replace(body, links=links, weights=weights, rest=nodes, animation=animation)


def _thickness(points: np.ndarray, cell: float) -> float:
    """Twice the volume over the surface: a rod's radius, or a slab's thickness."""
    cells = np.rint((points - points.min(axis=0)) / cell).astype(int) + 1
    filled = np.zeros(cells.max(axis=0) + 2, bool)
    filled[*cells.T] = True
    filled = ndimage.binary_fill_holes(ndimage.binary_closing(np.pad(filled, 1)))
    faces = sum(np.diff(filled, axis=axis).sum() for axis in range(3))
    return 3 * cell * filled.sum() / max(faces, 1)


def _spread(points: np.ndarray, gap: float) -> tuple[Float[np.ndarray, "node 3"], float]:
    """The farthest points in turn, each then moved to the middle of those nearest to it."""
    chosen, apart = [0], np.linalg.norm(points - points[0], axis=1)
    while apart.max() > gap and len(chosen) < MOST_NODES:
        chosen.append(int(apart.argmax()))
        apart = np.minimum(apart, np.linalg.norm(points - points[chosen[-1]], axis=1))
    rest = points[chosen]
    for _ in range(4):
        owners = np.unique(KDTree(rest).query(points)[1], return_inverse=True)[1]
        rest = np.stack([np.bincount(owners, axis) for axis in points.T], axis=1)
        rest /= np.bincount(owners)[:, None]
    return rest, max(gap, float(apart.max()))


def _bound(
    points: np.ndarray, rest: np.ndarray, joined: np.ndarray, gap: float
) -> tuple[Int[Tensor, "splat link"], Float[Tensor, "splat link"]]:
    """A splat follows its nearest node, and those nearest to it that are joined to that one."""
    distances, near = KDTree(rest).query(points, min(3 * LINKS, len(rest)))
    weights = np.exp((distances[:, :1] ** 2 - distances**2) / (2 * (_BLEND * gap) ** 2))
    weights[:, 1:] *= joined[near[:, :1], near[:, 1:]]
    best = np.argsort(-weights, axis=1, kind="stable")[:, :LINKS]
    links, weights = (np.take_along_axis(each, best, axis=1) for each in (near, weights))
    shares = weights / weights.sum(axis=1, keepdims=True)
    return torch.tensor(links, dtype=torch.int32), torch.tensor(shares, dtype=torch.float32)


def edges(body: Body) -> Int[Tensor, "2 edge"]:
    """The pairs of nodes that share splats, both ways round."""
    count, links = len(body.rest), body.links.long()
    pairs = (count * links[:, :1] + links[:, 1:])[body.weights[:, 1:] > 0.15]
    shared = torch.bincount(pairs, minlength=count**2).view(count, count)
    return (shared + shared.T > 0).nonzero().T


def spacing(body: Body) -> float:
    """The median distance between linked nodes, or a rigid body's radius."""
    own, other = body.rest[edges(body)]
    return float((other - own).norm(dim=1).median()) if len(own) else body.radius


def is_small(body: Body) -> bool:
    return body.radius < _LEAST_BENDING_PX * body.pixel


def as_rigid(body: Body, shown: Float[Tensor, " splat"]) -> tuple[Body, int]:
    """The rigid body nearest to the splats `shown`, and the frame around which it is farthest."""
    mass = torch.bincount(body.links[:, 0], shown, len(body.rest)).double().numpy() + 1e-9
    places, weights = body.animation.controls[..., POSITION].double().numpy(), mass / mass.sum()
    shape = body.rest.double().numpy()
    for _ in range(3):
        middles, centre = weights @ places, weights @ shape
        offsets = places - middles[:, None]
        turns = Rotation.concatenate(
            [Rotation.align_vectors(o, shape - centre, weights)[0] for o in offsets]
        )
        local = (offsets @ turns.as_matrix())[1:-1]
        apart = np.linalg.norm(local - np.median(local, axis=0), axis=2)
        lasting = ndimage.median_filter(apart, (LASTING_FRAMES, 1))
        misses = lasting.max(axis=0)
        weights = mass / (1 + (misses / (np.median(misses) + body.pixel / 10)) ** 2)
        weights /= weights.sum()
        shape = np.median(local, axis=0) + centre
    quaternions = turns.as_quat()
    quaternions[1:] *= np.sign((quaternions[1:] * quaternions[:-1]).sum(axis=1)).cumprod()[:, None]
    single = torch.tensor(np.c_[middles, quaternions, np.zeros((len(middles), 4))][:, None]).float()
    splats = body.splats.clone()
    splats[CENTRE] += (
        (torch.tensor(shape).float() - body.rest)[body.links] * body.weights[..., None]
    ).sum(dim=1)
    rigid = Body.rigid(
        splats, torch.tensor(centre).float(), replace(body.animation, controls=single), body.pixel
    )
    worst = ndimage.uniform_filter1d(lasting @ mass, LASTING_FRAMES).argmax()
    return rigid, body.frames[worst]
