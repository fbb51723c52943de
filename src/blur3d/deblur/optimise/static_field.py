"""Fitting the static field to the plates: from stereo's surfaces, at three resolutions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from scipy import ndimage

from blur3d.deblur.initialise import stereo, trust
from blur3d.deblur.initialise.stereo import DepthMap, enlarge, resize
from blur3d.deblur.model.atlas import Atlas
from blur3d.deblur.model.backdrop import Backdrop
from blur3d.deblur.rendering.loss import SRGB_LIGHT
from blur3d.deblur.rendering.voxels.constants import TOE
from blur3d.deblur.rendering.voxels.descent import GridDescent, Rays, VoxelLoss
from blur3d.deblur.rendering.voxels.grid import Grid
from blur3d.deblur.viewpoint import Viewpoint


@dataclass(frozen=True)
class Resolution:
    split: int
    """How many times the last one's cells are split along each axis."""
    epochs: float
    paces: tuple[float, float]
    density_smoothing: float
    colour_smoothing: float
    depth_weight: float = 0
    grow: bool = False
    """Whether the cells beside those that the last one saw are kept too."""

    def steps(self, effort: float) -> int:
        return round(max(self.epochs * effort, 1) * _STEPS_PER_EPOCH)

    def stiffened(self, share: float) -> "Resolution":
        """Few cameras can be satisfied by haze, so stereo and smoothness must say more."""
        depth_weight = max(self.depth_weight, share * _DEPTH_WEIGHT)
        smoothing = self.density_smoothing * (1 + 9 * share)
        return replace(self, depth_weight=depth_weight, density_smoothing=smoothing)


_DEPTH_WEIGHT = 1e-2
RESOLUTIONS = (
    Resolution(1, 3, (2.0, 0.7), 1e-5, 3e-4, depth_weight=_DEPTH_WEIGHT),
    Resolution(2, 3, (1.0, 0.3), 3e-6, 3e-4, grow=True),
    Resolution(2, 1, (0.8, 0.4), 2e-6, 1e-4),
    Resolution(1, 1.5, (0.4, 0.03), 2e-6, 1e-4),
)
_CELL_PX = 0.8
_LEAST_STEREO_PX = 1.3
"""Of a coarse cell. Smaller ones cost much memory, for detail that the plates can lend."""
_PIXELS_A_CELL = 36
"""Stereo's surfaces get at most one coarse cell for so many pixels of the plates."""
_SURFACE_CELLS = 55_000, 165_000
"""The bounds of that number. The upper one, and the next, bound the memory."""
_MOST_VOLUME = 40_000_000
"""Of all charts, in coarse cells."""
_FEW_CAMERAS = 3, 8
"""The priors are stiffest up to the first number of cameras, and slackest from the second."""
_THINNESS = 2e-4
_SOLIDITY = 0.02
_TILE = 4
_STEPS_PER_EPOCH = 100
_OPEN_DISTANCE = 2.0
"""Stands for the depth of a background that is not known."""


@dataclass(frozen=True, eq=False)
class Background:
    backdrop: Backdrop
    gains: Float[np.ndarray, "camera 3"]
    """Each camera's brightness in linear light. The median is 1, and so is what is not known."""
    occluders: list[Float[np.ndarray, "height width"]]
    """Each camera's static disparity where it may hide a moving thing, and 0 elsewhere."""


@dataclass(frozen=True, eq=False)
class _Source:
    view: Viewpoint
    picture: UInt8[np.ndarray, "height width 3"]
    gain: Float[np.ndarray, " 3"]
    usable: Bool[np.ndarray, "height width"]
    depth: DepthMap


def fit_background(
    views: Sequence[Viewpoint],
    plates: Sequence[UInt8[np.ndarray, "height width 3"]],
    valid: Sequence[Bool[np.ndarray, "height width"] | None],
    effort: float,
    seed: int,
    advance: Callable[[float], None],
) -> Background:
    """The field holds only what cameras share. Elsewhere it shows the plates' mean colour."""
    maps = stereo.depth_maps(views, plates, seed, lambda: advance(0.2 / stereo.steps(len(plates))))
    gains = stereo.brightness(maps).astype(np.float32)
    void = np.mean([SRGB_LIGHT[plate[::4, ::4]].mean(axis=(0, 1)) for plate in plates], axis=0)
    sources = []
    for index, (view, mask) in enumerate(zip(views, valid, strict=True)):
        shared = trust.supported(maps[index]) & ~trust.outvoted(maps, index, gains)
        if (usable := enlarge(shared, view) & (True if mask is None else mask)).any():
            sources.append(_Source(view, plates[index], gains[index], usable, maps[index]))
    backdrop = Backdrop.plain(torch.from_numpy(void), _OPEN_DISTANCE)
    if any(source.depth.sure.any() for source in sources):
        steps = sum(each.steps(effort) for each in RESOLUTIONS)
        rng = np.random.default_rng([seed, 1])
        backdrop = _fit(sources, void, effort, rng, lambda: advance(0.8 / steps))
    occluders = [trust.occluder(backdrop, *pair) for pair in zip(views, maps, strict=True)]
    return Background(backdrop, gains, occluders)


def _fit(
    plates: Sequence[_Source],
    void: np.ndarray,
    effort: float,
    rng: np.random.Generator,
    advance: Callable[[], None],
) -> Backdrop:
    atlas, cells, angle = _surfaces(plates)
    grid, seen = Grid.of_cells(atlas.shape, cells, -3.0), None
    few = float(np.interp(len(plates), _FEW_CAMERAS, (1, 0)))
    for level in (each.stiffened(few) for each in RESOLUTIONS):
        if seen is not None:
            grid = grid.resampled(grid.grown(seen) if level.grow else seen, level.split)
            atlas, angle = atlas.subdivided(level.split), angle / level.split
        if seen is None or level.split > 1:
            rays = _PlateRays(plates, angle)
        smoothing = level.density_smoothing, level.colour_smoothing
        loss = VoxelLoss(void, _SOLIDITY, _THINNESS / angle, 1 / angle, *smoothing)
        seen = _descend(GridDescent(grid, atlas.table, loss), rays, level, effort, rng, advance)
    assert seen is not None
    disparities = np.concatenate([plate.depth.disparity.ravel() for plate in plates])
    grid = grid.seen_cells(seen)
    distance = float(1 / max(np.median(disparities), 1e-3))
    return Backdrop(grid, atlas, torch.from_numpy(void), distance, angle)


def _surfaces(plates: Sequence[_Source]) -> tuple[Atlas, np.ndarray, float]:
    """The coarsest atlas, its cells near stereo's points, and the angle of one."""
    maps, views = [plate.depth for plate in plates], [plate.view for plate in plates]
    points = np.concatenate([trust.plausible_points(depth, maps) for depth in maps])
    focal = np.median([view.camera.fx for view in views])
    angle = _CELL_PX / focal * np.prod([level.split for level in RESOLUTIONS])
    angle = max(angle, _LEAST_STEREO_PX / np.median([depth.view.camera.fx for depth in maps]))
    budget = np.clip(sum(plate.usable.sum() for plate in plates) / _PIXELS_A_CELL, *_SURFACE_CELLS)
    while True:
        atlas = Atlas.around(points, views, angle)
        if np.prod(atlas.shape, dtype=float) <= _MOST_VOLUME:
            filled = np.zeros(atlas.shape, bool)
            filled[*atlas.cells(points).T] = True
            if filled.sum() <= budget:
                near = ndimage.maximum_filter(filled, 3)
                return atlas, np.argwhere(ndimage.binary_dilation(near)), float(angle)
        angle *= 1.1


class _PlateRays:
    """The plates with pixels of about a cell's size, drawn in small tiles to share cache lines."""

    def __init__(self, plates: Sequence[_Source], angle: float):
        factor = min(_CELL_PX / angle / np.median([plate.view.camera.fx for plate in plates]), 1)
        views = [plate.view.scaled(1 if factor > 0.7 else factor) for plate in plates]
        self._origins = np.array([view.position for view in views], np.float32)
        turns = [view.rotation @ np.linalg.inv(view.camera.matrix) for view in views]
        self._turns = np.array(turns, np.float32).mT
        places, targets = [], []
        for index, (view, plate) in enumerate(zip(views, plates, strict=True)):
            y, x = _tiles(view.height, view.width)
            whole = (resize(plate.usable * np.uint8(255), view)[y, x] == 255).all(axis=1)
            y, x, depth = y[whole], x[whole], plate.depth
            places.append(np.c_[x[:, 0], y[:, 0], np.full(len(y), index)])
            tones = np.sqrt(resize(cv2.LUT(plate.picture, SRGB_LIGHT), view) / plate.gain + TOE)
            signed = enlarge(np.where(depth.sure, depth.disparity, -depth.disparity), view)
            targets.append(np.dstack([signed, tones]).astype(np.float16)[y, x])
        self._places, self._targets = np.concatenate(places), np.concatenate(targets)
        self._within = np.c_[np.indices((_TILE, _TILE))[::-1].reshape(2, -1).T, np.ones(_TILE**2)]

    def __len__(self) -> int:
        return len(self._places)

    def batch(self, tiles: np.ndarray, depth_weight: float, rng: np.random.Generator) -> Rays:
        """A disparity that stereo only guessed weighs a tenth."""
        cameras = self._places[tiles, 2]
        targets = torch.from_numpy(self._targets[tiles]).float().numpy()
        pixels = self._places[tiles, None] * (1, 1, 0) + self._within
        rays = np.empty((len(tiles), _TILE**2, 3, 4), np.float32)
        rays[..., 0, :3], rays[..., 0, 3] = self._origins[cameras, None], rng.random(rays.shape[:2])
        rays[..., 1, :3] = pixels.astype(np.float32) @ self._turns[cameras]
        rays[..., 1, 3] = depth_weight * np.where(targets[..., 0] > 0, 1, 0.1)
        rays[..., 2, :] = np.abs(targets)
        return rays.reshape(-1, 3, 4)


def _tiles(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of each tile's pixels. The last tiles overlap, to end at the edge."""
    tops, lefts = (
        np.arange(0, side, _TILE).clip(max=max(side - _TILE, 0)) for side in (height, width)
    )
    y, x = np.indices((_TILE, _TILE)).reshape(2, 1, -1)
    y, x = y + tops.repeat(len(lefts))[:, None], x + np.tile(lefts, len(tops))[:, None]
    return y.clip(max=height - 1), x.clip(max=width - 1)


def _descend(
    descent: GridDescent,
    plates: _PlateRays,
    level: Resolution,
    effort: float,
    rng: np.random.Generator,
    advance: Callable[[], None],
) -> torch.Tensor:
    """Trains at one resolution, and returns the cells that its last epoch saw."""
    count = level.steps(effort)
    for step, pace in enumerate(np.geomspace(*level.paces, count)):
        if step % _STEPS_PER_EPOCH == 0:
            batches = np.array_split(rng.permutation(len(plates)), _STEPS_PER_EPOCH)
        if step == count - _STEPS_PER_EPOCH:
            descent.seen.zero_()
        rays = plates.batch(np.sort(batches[step % _STEPS_PER_EPOCH]), level.depth_weight, rng)
        descent.learn(rays)
        descent.step(pace)
        advance()
    # Where one camera alone sees a surface, its rays pass between some of the cells.
    return descent.grid.bridged(descent.grid.bridged(descent.seen))
