"""From a place in the world or in a picture to the point of an object that is there."""

import math
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial import KDTree
from torch import Tensor

from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import AXES, CENTRE, OPACITY
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint

SLACK_PX = 4
_DEEPEST = 0.3
"""In reaches of a bending body: how far from its skin a point may lie, as a joint does."""
_PATCH = 24
"""Splats whose mean stands for a place on the surface."""
_OUTLINE = 0.15
"""The opacity at the tip of a 55° corner: a blurred outline has the share that its angle has."""
_THINNEST_PX = 0.15
"""Added to every splat, since many are flat."""
_STEPS_TO_RIM = 16


class Pick(NamedTuple):
    number: int
    """Of the object."""
    offset: tuple[float, float, float]
    """In its frame."""
    spread: float = 0.0
    """For a click, the deviation in depth of what the pixel shows, in the capture's units."""


def at_place(scene: Scene, place: Float[np.ndarray, " 3"], count: float) -> Pick | None:
    """The nearest object's point at a place in the capture's frame, if any object is near."""
    near = {}
    point = torch.tensor(scene.world.normalised_points(place)).float()
    for number, body in _present(scene, count):
        solid = _solid(body)
        gaps = (body.posed(count, solid)[CENTRE] - point).norm(dim=1)
        allowed = body.radius * (_DEEPEST if body.bends else 1) + SLACK_PX * body.pixel
        if gaps.min() <= allowed:
            near[float(gaps.min())] = _pick(scene, number, int(solid[gaps.argmin()]), point, count)
    return near[min(near)] if near else None


def at_pixel(
    scene: Scene,
    view: Viewpoint,
    pixel: Float[np.ndarray, " 2"],
    count: float,
    slack_px: float = SLACK_PX,
) -> Pick | None:
    """What a pixel shows. A click just beside an object, or on its streak, takes its outline."""
    inner, shutter = scene.world.normalised(view), scene.movers.blur.shutter.item()
    found: dict[tuple[float, float], Pick] = {}
    for number, body in _present(scene, count):
        splats, solid = body.posed(count).double().numpy(), _solid(body)
        later = body.posed(count + shutter / 2, solid)[CENTRE].double().numpy()
        pixels, ends = inner.project(splats[CENTRE][solid])[0], inner.project(later)[0]
        gaps = np.linalg.norm(pixels - pixel, axis=1)
        nearest = int(gaps.argmin())
        is_beside = gaps[nearest] <= slack_px + np.linalg.norm(ends[nearest] - pixels[nearest])
        steps = np.linspace(pixel, pixels[nearest], _STEPS_TO_RIM) if is_beside else [pixel]
        for step, at in enumerate(steps):
            ray = inner.directions(at)
            order, depths, weights = _along(splats, inner.position, ray, body.pixel)
            if weights.sum() >= _OUTLINE or (step == _STEPS_TO_RIM - 1 and weights.any()):
                middle = np.searchsorted(weights.cumsum(), weights.sum() / 2)
                point = torch.tensor(inner.position + depths[middle] * ray).float()
                pick = _pick(scene, number, int(order[middle]), point, count)
                variance = np.average(np.square(depths - depths[middle]), weights=weights)
                deviation = float(np.sqrt(variance) * scene.world.scale)
                found[math.dist(at, pixel), depths[middle]] = pick._replace(spread=deviation)
                break
    return found[min(found)] if found else None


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


def _along(
    splats: Float[np.ndarray, "splat 4 4"], eye: np.ndarray, ray: np.ndarray, pixel: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The splats on a ray from the nearest on, the depth at which each is densest, and its share.

    That depth is where the ray meets a flat splat. Its centre's would lie inside every corner.
    """
    offsets, sizes = splats[CENTRE] - eye, np.linalg.norm(splats[AXES], axis=(1, 2))
    gaps = np.linalg.norm(np.cross(offsets, ray), axis=1) / np.linalg.norm(ray)
    (near,) = np.nonzero((gaps < 3 * sizes + pixel) & (offsets @ ray > 0))
    axes, offsets = splats[near][AXES], offsets[near]
    precisions = np.linalg.inv(axes @ axes.mT + (_THINNEST_PX * pixel) ** 2 * np.eye(3))
    depths = np.vecdot(precisions @ ray, offsets) / (ray @ precisions @ ray)
    misses = offsets - depths[:, None] * ray
    densities = np.exp(-np.einsum("ni,nij,nj->n", misses, precisions, misses) / 2)
    order = np.argsort(depths)
    alphas = (splats[near][OPACITY] * densities)[order].clip(max=0.99)
    return near[order], depths[order], alphas * np.cumprod(1 - alphas) / (1 - alphas)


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
