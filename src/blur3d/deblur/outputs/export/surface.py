"""An object's surface, from its splats."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy import ndimage
from scipy.stats import qmc
from skimage.measure import marching_cubes

from blur3d.colour import to_srgb
from blur3d.deblur.initialise.stereo import shrunk
from blur3d.deblur.model.body import LINKS, Body
from blur3d.deblur.model.cameras import CameraBatch, open_space
from blur3d.deblur.model.splats import AXES, CENTRE, OPACITY, TONES
from blur3d.deblur.rendering.footprint import LIGHT
from blur3d.deblur.scene.moving_object import MovingObject
from blur3d.deblur.viewpoint import Viewpoint

_LEVEL = 0.4
"""The smoothed opacity at which the surface lies."""
_SMOOTHING_CELLS, _COLOUR_SMOOTHING_CELLS = 0.7, 0.6
_LEAST_SHARE = 0.02
"""Pieces smaller than this share of the largest are haze."""
_MOST_CELLS = 8_000_000
_SAMPLES = 32
"""Of each splat."""
_LOOKS, _LOOK_PIXELS, _UNSEEN = 16, 500_000, 1e-3
_MARGIN = 4
_CHUNK = 1 << 14


@dataclass(frozen=True, eq=False)
class Surface:
    """In the object's frame. Triangles run anticlockwise from outside; a point cloud has none."""

    vertices: Float[np.ndarray, "vertex 3"]
    colours: Float[np.ndarray, "vertex 3"]
    """sRGB in 0..1."""
    triangles: Int[np.ndarray, "triangle 3"] | None
    links: Int[np.ndarray, "vertex link"]
    weights: Float[np.ndarray, "vertex link"]

    def placed(self, moving: MovingObject, time: float) -> Float[np.ndarray, "vertex 3"]:
        """In the world."""
        poses = moving.node_poses(np.array([time]))[0, :, :3]
        offsets = self.vertices[:, None] - moving.nodes[self.links]
        moved = (poses[self.links, :, :3] @ offsets[..., None])[..., 0] + poses[self.links, :, 3]
        return (self.weights[..., None] * moved).sum(axis=1)


def surface_of(
    moving: MovingObject, views: Sequence[Viewpoint] = (), *, points: bool = False
) -> Surface | None:
    """With the colours that these cameras see. None if the splats hold nothing solid."""
    body = moving.body
    looks = _looks(body, [moving.world.normalised(view) for view in views])
    (depths, *sums), origin, cell = _voxels(body, looks)
    smooth = ndimage.gaussian_filter(-np.expm1(-depths), _SMOOTHING_CELLS)
    pieces, count = ndimage.label(smooth > _LEVEL, np.ones((3, 3, 3)))
    if not count:
        return None
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    solid = (sizes >= _LEAST_SHARE * sizes.max())[pieces]
    smooth[(pieces > 0) & ~solid] = 0
    smooth[ndimage.binary_fill_holes(solid) & ~solid] = 1
    cells, triangles, _, _ = marching_cubes(
        smooth, _LEVEL, gradient_direction="ascent", allow_degenerate=False
    )
    blurred = (ndimage.gaussian_filter(each, _COLOUR_SMOOTHING_CELLS) for each in sums)
    mass, *light = (ndimage.map_coordinates(each, cells.T, order=1) for each in blurred)
    colours, rest = to_srgb((light / mass.clip(min=1e-30)).T.clip(0, 1)), origin + cell * cells
    vertices = (rest - body.centre.numpy()).astype(float) * moving.world.scale
    return Surface(vertices, colours, None if points else triangles, *_skin(body, rest))


def _looks(body: Body, views: Sequence[Viewpoint]) -> Float[np.ndarray, "4 splat"]:
    """How much of each splat is seen, and that times its light. A hidden one can be any colour."""
    looks = _UNSEEN * np.vstack([np.ones(len(body.splats)), body.splats[TONES].numpy().T ** 2])
    for index, time in enumerate(
        np.linspace(body.frames[0], body.frames[-1], _LOOKS) if views else ()
    ):
        view = shrunk(views[index * len(views) // _LOOKS], _LOOK_PIXELS)
        raster = CameraBatch.of(view, float(time)).render(
            [body], [open_space(view.height, view.width)]
        )
        light = raster.footprints[0, :, LIGHT].numpy().T
        looks += raster.areas[0].numpy() * np.vstack([np.ones(len(body.splats)), light])
    return looks


def _voxels(
    body: Body, looks: Float[np.ndarray, "4 splat"]
) -> tuple[Float[np.ndarray, "5 x y z"], np.ndarray, float]:
    """The optical depth across each cell, and its sums of `looks`; cell 0's place; its size."""
    shown = (body.splats[OPACITY] > 0).numpy()
    splats = body.splats.numpy()[shown]
    if not len(splats):
        return np.zeros((5, 1, 1, 1)), np.zeros(3), 1
    deviations = np.linalg.svd(splats[AXES], compute_uv=False)
    normal = qmc.MultivariateNormalQMC(np.zeros(3), seed=0).random(_SAMPLES).astype(np.float32)
    places = splats[CENTRE][:, None] + 0.85 * normal @ splats[AXES].mT
    low, high = np.quantile(splats[CENTRE], [1e-4, 1 - 1e-4], axis=0)
    cell = max(
        body.pixel,
        0.7 * np.median(deviations[:, 1]),
        (np.prod(high - low) / _MOST_CELLS) ** (1 / 3),
    )
    origin, shape = low - _MARGIN * cell, ((high - low) // cell).astype(int) + 2 * _MARGIN + 2
    cells = np.rint((places - origin) / cell).astype(int).clip(1, shape - 2)
    rows = np.ravel_multi_index(tuple(cells.reshape(-1, 3).T), shape)
    depths = -np.log1p(-splats[OPACITY].clip(max=0.9))
    masses = 2 * np.pi * deviations[:, :2].prod(axis=1) * depths / (_SAMPLES * cell**2)
    values = np.vstack([masses, looks[:, shown]])
    sums = [
        np.bincount(rows, each.repeat(_SAMPLES), shape.prod()).astype(np.float32) for each in values
    ]
    return np.reshape(sums, (5, *shape)), origin, float(cell)


def _skin(body: Body, rest: Float[np.ndarray, "vertex 3"]) -> tuple[np.ndarray, np.ndarray]:
    """The strongest nodes of each vertex, as few as glTF's players take."""
    parts = torch.from_numpy(rest).float().split(_CHUNK)
    strongest = [body.skin(part).topk(min(LINKS, len(body.rest))) for part in parts]
    weights, links = (torch.cat(each).numpy() for each in zip(*strongest, strict=True))
    weights = weights.clip(min=0).astype(float)
    return links * (weights > 0), weights / weights.sum(axis=1, keepdims=True)
