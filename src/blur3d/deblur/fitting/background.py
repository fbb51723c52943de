"""Fitting the static field to the plates: from stereo's surfaces, at three resolutions."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from scipy import ndimage

from blur3d.deblur.kernels.compare import LIGHT
from blur3d.deblur.kernels.descent import GridDescent
from blur3d.deblur.kernels.grid import Grid
from blur3d.deblur.kernels.march import march
from blur3d.deblur.model.atlas import Atlas
from blur3d.deblur.model.backdrop import Backdrop
from blur3d.deblur.model.losses import perceived
from blur3d.deblur.start import stereo
from blur3d.deblur.start.stereo import DepthMap, resize
from blur3d.deblur.viewpoint import Viewpoint


@dataclass(frozen=True)
class Level:
    split: int
    """How many times the last level's cells are split along each axis."""
    epochs: float
    paces: tuple[float, float]
    density_smoothing: float
    colour_smoothing: float
    depth_weight: float = 0
    grow: bool = False
    """Whether the cells beside those that the last level saw are kept too."""


LEVELS = (
    Level(1, 3, (2.0, 0.7), 1e-5, 3e-4, depth_weight=1e-2),
    Level(2, 3, (1.0, 0.3), 3e-6, 3e-4, grow=True),
    Level(2, 1, (0.8, 0.4), 2e-6, 1e-4),
    Level(1, 1.5, (0.4, 0.03), 2e-6, 1e-4),
)
_CELL_PX = 0.8
_SMALLEST_ANGLE = 1 / 1400
"""Of the finest cells, whatever the size of the images."""
_SURFACE_CELLS = 55_000
"""The most coarse cells on stereo's surfaces for every two million pixels: a bound on memory."""
_DISTORTION = 2e-4
_OPACITY = 0.02
_TILE = 4
_STEPS_PER_EPOCH = 100


@dataclass(frozen=True, eq=False)
class Background:
    backdrop: Backdrop
    gains: Float[np.ndarray, "camera 3"]
    """Each camera's brightness in linear light. The median is 1, and so is what is not known."""
    occluders: list[Float[np.ndarray, "height width"]]
    """Each camera's static disparity where it may hide a moving thing, and 0 elsewhere."""


@dataclass(frozen=True, eq=False)
class _Plates:
    views: Sequence[Viewpoint]
    plates: Sequence[np.ndarray]
    valid: Sequence[np.ndarray]
    gains: np.ndarray


def fit_background(
    views: Sequence[Viewpoint],
    plates: Sequence[UInt8[np.ndarray, "height width 3"]],
    valid: Sequence[Bool[np.ndarray, "height width"] | None],
    effort: float,
    seed: int,
    device: torch.device,
    progress: Callable[[str, int], AbstractContextManager[Callable[..., None]]],
) -> Background:
    with progress("Matching views", stereo.steps(len(plates))) as advance:
        maps = stereo.depth_maps(views, plates, seed, advance)
    gains, rng = stereo.brightness(maps).astype(np.float32), np.random.default_rng([seed, 1])
    if not any(depth.sure.any() for depth in maps):
        void = np.mean([LIGHT[plate[::4, ::4]].mean(axis=(0, 1)) for plate in plates], axis=0)
        unknown = [np.zeros(plate.shape[:2], np.float16) for plate in plates]
        return Background(Backdrop.plain(torch.tensor(void), 2.0), gains, unknown)
    masks = [
        np.ones(p.shape[:2], bool) if v is None else v for p, v in zip(plates, valid, strict=True)
    ]
    with progress(
        "Fitting the background", sum(_steps(each, effort) for each in LEVELS)
    ) as advance:
        footage = _Plates(views, plates, masks, gains)
        backdrop = fit_backdrop(footage, maps, effort, device, rng, lambda _: advance())
    return Background(
        backdrop, gains, [_occluder(backdrop, *pair) for pair in zip(views, maps, strict=True)]
    )


def _occluder(backdrop: Backdrop, view: Viewpoint, depth: DepthMap) -> np.ndarray:
    small = stereo.shrunk(view, 250_000)
    disparity, square = backdrop.render(small)[1].numpy(), np.ones((5, 5), np.uint8)
    low = cv2.erode(np.where(depth.sure, depth.disparity, np.float32(1e9)), square)
    high = cv2.dilate(np.where(depth.sure, depth.disparity, np.float32(0)), square)
    low, high = (_nearest(image, small) for image in (low, high))
    return _nearest(disparity * (disparity > low / 1.03) * (disparity < high * 1.03), view).astype(
        np.float16
    )


def _nearest(image: np.ndarray, view: Viewpoint) -> np.ndarray:
    return cv2.resize(image, (view.width, view.height), interpolation=cv2.INTER_NEAREST_EXACT)


def _steps(level: Level, effort: float) -> int:
    return round(max(level.epochs * effort, 1) * _STEPS_PER_EPOCH)


def fit_backdrop(
    footage: _Plates,
    maps: Sequence[DepthMap],
    effort: float,
    device: torch.device,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> Backdrop:
    atlas, cells, angle = _surfaces(footage, maps)
    grid = Grid.of_cells(atlas.shape, cells, -3.0).to(device)
    means = [LIGHT[plate[::4, ::4]].mean(axis=(0, 1)) for plate in footage.plates]
    void = torch.tensor(np.mean(means, axis=0), dtype=torch.float32)
    seen = None
    for level in LEVELS:
        if seen is not None:
            grid = grid.resampled(grid.grown(seen) if level.grow else seen, level.split)
            atlas, angle = atlas.subdivided(level.split), angle / level.split
        rays = _PlateRays(footage, maps, angle, device)
        seen = _descend(grid, atlas, rays, void.to(device), level, effort, rng, report)
    assert seen is not None
    distance = 1 / max(np.median(np.concatenate([m.disparity.ravel() for m in maps])), 1e-3)
    return Backdrop(grid.seen_cells(seen).to(torch.device("cpu")), atlas, void, float(distance))


def _surfaces(footage: _Plates, maps: Sequence[DepthMap]) -> tuple[Atlas, np.ndarray, float]:
    """The coarsest atlas, its cells near stereo's points, and the angle of one."""
    points = np.concatenate([_plausible_points(depth, maps) for depth in maps])
    focal = np.median([view.camera.fx for view in footage.views])
    angle = max(_CELL_PX / focal, _SMALLEST_ANGLE) * np.prod([level.split for level in LEVELS])
    budget = _SURFACE_CELLS * np.clip(sum(v.sum() for v in footage.valid) / 2e6, 1, 3)
    while True:
        atlas = Atlas.around(points, footage.views, angle)
        filled = np.zeros(atlas.shape, bool)
        filled[*atlas.cells(points).T] = True
        if filled.sum() <= budget:
            near = ndimage.binary_dilation(filled, np.ones((3, 3, 3), bool))
            return atlas, np.argwhere(ndimage.binary_dilation(near)), float(angle)
        angle *= 1.1


def _plausible_points(depth: DepthMap, maps: Sequence[DepthMap]) -> np.ndarray:
    """Sure points, and those guesses that no other camera sees through."""
    points = depth.points()
    guesses = points[~depth.sure]
    for other in maps[:: -(-len(maps) // 32)]:
        where, depths, inside = other.view.look_up(guesses)
        guesses = guesses[~(inside & other.sure[where] & (depths * other.disparity[where] < 0.96))]
    return np.concatenate([points[depth.sure], guesses])


class _PlateRays:
    """The plates with pixels of about a cell's size, drawn in small tiles to share cache lines."""

    def __init__(
        self, footage: _Plates, maps: Sequence[DepthMap], angle: float, device: torch.device
    ):
        self.angle, self.device = angle, device
        factor = min(_CELL_PX / angle / np.median([view.camera.fx for view in footage.views]), 1)
        views = [view.scaled(1 if factor > 0.7 else factor) for view in footage.views]
        self.origins = np.array([view.position for view in views], np.float32)
        turns = [view.rotation @ np.linalg.inv(view.camera.matrix) for view in views]
        self.turns = np.array(turns, np.float32).transpose(0, 2, 1)
        places, colours, depths = [], [], []
        for index, (view, depth) in enumerate(zip(views, maps, strict=True)):
            valid = resize(footage.valid[index] * np.uint8(255), view)
            y, x = _tiles(view.height, view.width)
            whole = (valid[y, x] == 255).all(axis=1)
            y, x = y[whole], x[whole]
            places.append(np.c_[np.full(len(y), index), x[:, 0], y[:, 0]])
            light = LIGHT[footage.plates[index]] / footage.gains[index]
            colours.append(resize(light, view)[y, x].astype(np.float16))
            small = y * depth.view.height // view.height, x * depth.view.width // view.width
            depths.append(np.where(depth.sure, depth.disparity, -depth.disparity)[small])
        self.places, self.colours, self.depths = map(np.concatenate, (places, colours, depths))
        self._within = np.c_[np.indices((_TILE, _TILE))[::-1].reshape(2, -1).T, np.ones(_TILE**2)]

    def batch(self, tiles: np.ndarray, atlas: Atlas) -> tuple:
        """Rays, their light, and stereo's disparity, which is negative where it is a guess."""
        camera, corners = (
            self.places[tiles, 0],
            self.places[tiles, None][..., [1, 2, 0]] * (1, 1, 0),
        )
        directions = (corners + self._within).astype(np.float32) @ self.turns[camera]
        origins = self.origins[camera].repeat(_TILE**2, axis=0)
        light = self.colours[tiles].reshape(-1, 3).astype(np.float32)
        targets = (torch.from_numpy(a).to(self.device) for a in (light, self.depths[tiles].ravel()))
        return atlas.rays(origins, directions.reshape(-1, 3), self.device), *targets


def _tiles(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of each tile's pixels. The last tiles overlap, to end at the edge."""
    tops, lefts = (
        np.arange(0, side, _TILE).clip(max=max(side - _TILE, 0)) for side in (height, width)
    )
    y, x = np.indices((_TILE, _TILE)).reshape(2, 1, -1)
    y, x = y + tops.repeat(len(lefts))[:, None], x + np.tile(lefts, len(tops))[:, None]
    return y.clip(max=height - 1), x.clip(max=width - 1)


def _descend(
    grid: Grid,
    atlas: Atlas,
    plates: _PlateRays,
    void: torch.Tensor,
    level: Level,
    effort: float,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> torch.Tensor:
    """Trains one level, and returns the cells that its last epoch saw."""
    descent = GridDescent(grid, level.density_smoothing, level.colour_smoothing)
    count = _steps(level, effort)
    for step, pace in enumerate(np.geomspace(*level.paces, count)):
        if step % _STEPS_PER_EPOCH == 0:
            batches = np.array_split(rng.permutation(len(plates.places)), _STEPS_PER_EPOCH)
        if step == count - _STEPS_PER_EPOCH:
            descent.sink.seen.zero_()
        rays, light, stereo = plates.batch(np.sort(batches[step % _STEPS_PER_EPOCH]), atlas)
        layer = march(grid, rays, descent.sink, rng)
        error = (perceived(layer.over(void)) - perceived(light)).square().sum()
        loss = error / 2 + _OPACITY * (1 - layer.opacity).square().sum()
        loss = loss + _DISTORTION / plates.angle * layer.distortion.sum()
        if level.depth_weight:
            cells = (layer.sums[:, 4] - stereo.abs() * layer.opacity) / plates.angle
            trust = torch.where(stereo > 0, 1, 0.1)
            loss = loss + level.depth_weight * (trust * cells.square().log1p()).sum()
        loss.backward()
        descent.step(pace)
        report(error.item() / max(light.numel(), 1))
    # Where one camera alone sees a surface, its rays pass between some of the cells.
    return grid.bridged(grid.bridged(descent.sink.seen))
