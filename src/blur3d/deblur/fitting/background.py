"""Fitting the static field to the plates: from stereo's surfaces, at three resolutions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from blur3d.deblur.fitting.footage import Footage
from blur3d.deblur.kernels.descent import GridDescent
from blur3d.deblur.kernels.grid import Grid
from blur3d.deblur.kernels.march import march
from blur3d.deblur.model.atlas import Atlas
from blur3d.deblur.model.backdrop import Backdrop
from blur3d.deblur.model.losses import perceived
from blur3d.deblur.start.stereo import DepthMap, resize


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


def steps(effort: float) -> int:
    return sum(_steps(level, effort) for level in LEVELS)


def _steps(level: Level, effort: float) -> int:
    return round(max(level.epochs * effort, 1) * _STEPS_PER_EPOCH)


def fit_backdrop(
    footage: Footage,
    maps: Sequence[DepthMap],
    effort: float,
    device: torch.device,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> Backdrop:
    atlas, cells, angle = _surfaces(footage, maps)
    grid = Grid.of_cells(atlas.shape, cells, -3.0).to(device)
    means = [
        footage.light(i, footage.plate(i)[::4, ::4]).mean(axis=(0, 1)) for i in range(len(maps))
    ]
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


def _surfaces(footage: Footage, maps: Sequence[DepthMap]) -> tuple[Atlas, np.ndarray, float]:
    """The coarsest atlas, its cells near stereo's points, and the angle of one."""
    points = np.concatenate([_plausible_points(depth, maps) for depth in maps])
    focal = np.median([view.camera.fx for view in footage.views])
    angle = max(_CELL_PX / focal, _SMALLEST_ANGLE) * np.prod([level.split for level in LEVELS])
    budget = _SURFACE_CELLS * np.clip(footage.valid.sum() / 2e6, 1, 3)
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
        self, footage: Footage, maps: Sequence[DepthMap], angle: float, device: torch.device
    ):
        self.angle, self.device = angle, device
        factor = min(_CELL_PX / angle / np.median([view.camera.fx for view in footage.views]), 1)
        views = [view.scaled(1 if factor > 0.7 else factor) for view in footage.views]
        self.origins = np.array([view.position for view in views], np.float32)
        turns = [view.rotation @ np.linalg.inv(view.camera.matrix) for view in views]
        self.turns = np.array(turns, np.float32).transpose(0, 2, 1)
        places, colours, depths = [], [], []
        for index, (view, depth) in enumerate(zip(views, maps, strict=True)):
            full = footage.views[index]
            valid = resize(footage.valid[index, : full.height, : full.width] * np.uint8(255), view)
            y, x = _tiles(view.height, view.width)
            whole = (valid[y, x] == 255).all(axis=1)
            y, x = y[whole], x[whole]
            places.append(np.c_[np.full(len(y), index), x[:, 0], y[:, 0]])
            light = footage.light(index, footage.plate(index))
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
