"""From a place in the world or in a picture to the point of an object that is there."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial import KDTree
from torch import Tensor

from blur3d.deblur.kernels.raster import TILE
from blur3d.deblur.model.blur import Blur
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.filming import Takes
from blur3d.deblur.model.splats import CENTRE, OPACITY
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint

_SLACK_PX = 4
_DEEPEST = 0.3
"""In reaches of a bending body: how far from its skin a point may lie, as a joint does."""
_PATCH = 24
"""Splats whose mean stands for a place on the surface."""


class Pick(NamedTuple):
    number: int
    """Of the object."""
    offset: tuple[float, float, float]
    """In its frame."""


def at_place(scene: Scene, place: Float[np.ndarray, " 3"], count: float) -> Pick | None:
    """The nearest object's point at a place in the capture's frame, if any object is near."""
    world, near = scene.world, {}
    point = torch.tensor((place - world.origin) @ world.rotation / world.scale).float()
    for number, body in _present(scene, count):
        solid = _solid(body)
        gaps = (body.posed(count, solid)[CENTRE] - point).norm(dim=1)
        allowed = body.reach * (_DEEPEST if body.bends else 1) + _SLACK_PX * body.pixel
        if gaps.min() <= allowed:
            near[float(gaps.min())] = _pick(scene, number, int(solid[gaps.argmin()]), point, count)
    return near[min(near)] if near else None


def at_pixel(
    scene: Scene, view: Viewpoint, pixel: Float[np.ndarray, " 2"], count: float
) -> Pick | None:
    """What a pixel shows. A click just beside an object, or on its streak, takes its rim."""
    if not (present := _present(scene, count)):
        return None
    inner, far = scene.world.normalised(view), np.zeros((TILE, TILE))
    far[0, 0] = np.inf
    corner = inner.part(pixel[0], pixel[1], TILE, TILE)
    (drawing,) = Takes.of(corner, count).draw([body for _, body in present], Blur(), [far], 1, 1)
    owners = np.concatenate([np.c_[np.full(len(b.splats), n), : len(b.splats)] for n, b in present])
    if drawing.layer[0, 0, 3] > 0.5:
        order = np.argsort(drawing.depths)
        chosen = order[np.searchsorted(drawing.seen[order].cumsum(), drawing.seen.sum() / 2)]
        point = inner.position + inner.directions(pixel) * drawing.depths[chosen]
        number, splat = owners[chosen].tolist()
        return _pick(scene, number, splat, torch.tensor(point).float(), count)
    misses = {}
    for number, body in present:
        solid, shutter = _solid(body), scene.movers.blur.shutter.item()
        now, later = (body.posed(time, solid)[CENTRE] for time in (count, count + shutter / 2))
        pixels, ends = (inner.project(points.double().numpy())[0] for points in (now, later))
        gaps = np.linalg.norm(pixels - pixel, axis=1)
        index = int(gaps.argmin())
        if gaps[index] <= _SLACK_PX + np.linalg.norm(ends[index] - pixels[index]):
            misses[gaps[index]] = _pick(scene, number, int(solid[index]), now[index], count)
    return misses[min(misses)] if misses else None


def spread(scene: Scene, number: int, count: int) -> list[Pick]:
    """Points of an object's surface, each the farthest from those before: its tips come first."""
    body = scene.movers.bodies[number]
    centres = body.splats[_solid(body)][CENTRE].numpy()
    seeds = centres[:: len(centres) // 4000 + 1]
    reaches, near = KDTree(centres).query(seeds, range(1, min(_PATCH, len(centres)) + 1))
    places = centres[near].mean(axis=1)[reaches[:, -1] <= 2 * np.median(reaches[:, -1])]
    places = (places - body.centre.numpy()).astype(float) * scene.world.scale
    picks, gaps = list[Pick](), np.linalg.norm(places, axis=1)
    while len(picks) < count and gaps.max() > 0:
        x, y, z = places[gaps.argmax()].tolist()
        picks.append(Pick(number, (x, y, z)))
        gaps = np.minimum(gaps, np.linalg.norm(places - (x, y, z), axis=1))
    return picks


def _present(scene: Scene, count: float) -> list[tuple[int, Body]]:
    bodies = enumerate(scene.movers.bodies)
    return [(n, body) for n, body in bodies if body.animation.exists(torch.tensor(count))]


def _solid(body: Body) -> Tensor:
    """The splats that are no haze."""
    return torch.nonzero(body.splats[OPACITY] >= 0.5 * body.splats[OPACITY].median())[:, 0]


def _pick(scene: Scene, number: int, splat: int, point: Tensor, count: float) -> Pick:
    """Undoes the skinning, starting from a splat nearby."""
    body, time = scene.movers.bodies[number], torch.tensor(count, dtype=torch.float32)
    rest, tried = body.splats[CENTRE][splat], {}
    for _ in range(5):
        (affine,) = body.maps(rest[None], time)
        miss = point - affine[:, :3] @ rest - affine[:, 3]
        tried[float(miss.norm())] = rest
        rest = rest + torch.linalg.pinv(affine[:, :3], rtol=0.1) @ miss
    x, y, z = ((tried[min(tried)] - body.centre).double() * scene.world.scale).tolist()
    return Pick(number, (x, y, z))
