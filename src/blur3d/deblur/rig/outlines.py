"""Adjusting a rig until its silhouettes agree, and its rooms' edges vanish to the same points.

The ray through a point of one camera's outline touches the subject, so at some depth it lies within
all other silhouettes. That leaves the focal lengths loose. Straight edges hold them, where many run
along three square directions.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import grid_sample, softplus

from blur3d.deblur.rig.adjust import Estimate
from blur3d.deblur.rig.bundle import BEND, PLACE, START, TURN, ZOOM, Rows
from blur3d.deblur.rig.edges import Edges, rotations, unbent
from blur3d.deblur.rig.figures import Figure
from blur3d.deblur.rig.people import landmarks

_STAGES = (6, 0.05), (3, 0.025), (2, 0.012), (1.5, 0.006), (1.5, 0.006)
"""How far an outline may miss in pixels, and an edge in radians."""
_STEPS = 30
_INSTANTS, _MOST_RAYS, _MOST_PAIRS = 20, 3000, 12000
_OUTLINE_WEIGHT = 450
"""All rays together count as so many independent ones."""
_LEAST_EDGE_EVIDENCE = 0.4
"""The mean log-likelihood ratio of an edge, under which the place is not taken to be square."""


class Agreement(NamedTuple):
    share: float
    """Of the worst camera's rays that miss the silhouettes of other instants, those that fit."""
    square: bool
    """Whether straight edges helped."""


def adjust_to_outlines(estimate: Estimate, figures: Sequence[Figure]) -> Agreement:
    """The estimate's covariance is the prior, and also the scale in which the descent steps."""
    assert estimate.covariance is not None
    variances, axes = np.linalg.eigh(estimate.covariance)
    scale = torch.tensor((axes * np.sqrt(variances.clip(min=0)))[:, variances > 1e-14])
    first, steps = torch.tensor(estimate.rows), np.zeros(scale.shape[1] + 3)
    outlines, edges = _Outlines(figures, estimate.rows), Edges(figures, estimate.rows)

    def rows(steps: Tensor) -> Tensor:
        return (first + (scale @ steps[3:]).view_as(first)).float()

    def cost(values: np.ndarray, px: float, radians: float) -> tuple[float, np.ndarray]:
        steps = torch.tensor(values, requires_grad=True)
        cameras = rows(steps)
        total = steps[3:].square().sum() / 2 + _OUTLINE_WEIGHT * outlines.cost(cameras, px).mean()
        if square:
            total = (
                total
                + edges.costs(cameras, axes_at + 0.03 * steps[None, :3].float(), radians).sum()
            )
        return total.item(), torch.autograd.grad(total, steps)[0].numpy()

    axes_at, evidence = edges.search(first.float())
    square = bool(estimate.free[:, TURN].any()) and evidence > _LEAST_EDGE_EVIDENCE
    for stage in _STAGES:
        outlines.sweep(rows(torch.tensor(steps)), stage[0])
        options = {"maxfun": _STEPS, "maxcor": _STEPS}
        steps = minimize(cost, steps, stage, "L-BFGS-B", jac=True, options=options).x
    estimate.rows = (first + (scale @ torch.tensor(steps[3:])).view_as(first)).numpy()
    cameras = rows(torch.tensor(steps))
    share = outlines.agreement(cameras)
    outlines.scramble()
    chance = outlines.agreement(cameras)
    return Agreement(float(np.min((share - chance) / (1.001 - chance))), square)


class _Outlines:
    """Rays through the convex parts of outlines, and each camera's distances to its silhouettes."""

    def __init__(self, figures: Sequence[Figure], rows: Rows) -> None:
        seen = landmarks(figures, rows)
        full = np.unique(seen.instant)
        instants = full[np.linspace(0, len(full) - 1, _INSTANTS).astype(int)]
        self._figures, self._starts, self._distances, parts, kept = (
            figures,
            rows[:, START],
            [],
            [],
            [],
        )
        for camera, (figure, row) in enumerate(zip(figures, rows, strict=True)):
            apart = np.abs(figure.times + row[START] - instants[:, None]) / figure.reel.interval
            kept.append(np.flatnonzero(apart.min(0) < 2.6))
            self._distances.append(
                torch.tensor(np.array([_distances(figure, row, k) for k in kept[-1].tolist()]))
            )
            for index in np.unique(apart.argmin(1)[apart.min(1) < 1]):
                at = unbent(row, figure, _convex_outline(figure.mask(index)))
                parts.append(
                    np.c_[np.tile([camera, figure.times[index] + row[START]], (len(at), 1)), at]
                )
        table = np.vstack(parts)
        table = table[:: -(-len(table) // min(_MOST_RAYS, _MOST_PAIRS // (len(rows) - 1)))]
        self.camera, self._at = torch.tensor(table[:, 0]).long(), torch.tensor(table[:, 2:]).float()
        self._witnessed, self._layers = [], []
        for camera, (figure, own) in enumerate(zip(figures, kept, strict=True)):
            times = table[:, 1] - rows[camera, START]
            rays = np.flatnonzero((table[:, 0] != camera) & figure.landmarks[0].covers(times))
            self._witnessed.append(torch.tensor(rays))
            layers = np.interp(times[rays], figure.times[own], np.arange(len(own)))
            self._layers.append(torch.tensor(layers).float())
        points = seen.triangulated(rows)
        self._middle = torch.tensor(np.median(points, axis=0)).float()
        distances = np.linalg.norm(points[:, None] - rows[:, PLACE], axis=2)
        usual = np.linalg.norm(np.median(points, axis=0) - rows[:, PLACE], axis=1)
        ends = np.quantile(distances / usual, [0.02, 0.98], axis=0) * [[0.75], [1.2]]
        self._range = torch.tensor(np.linspace(ends[0], ends[1], 72).T).float()[self.camera]
        self._depths = self._range[:, :1]

    @torch.no_grad()
    def sweep(self, cameras: Tensor, px: float) -> Tensor:
        """Finds each ray's best depth, and returns its cost there."""
        self._depths = self._range
        for finer in 0.015, 0.0:
            costs, best = self._costs(cameras, self._depths, px, _linear).min(1, keepdim=True)
            self._depths = self._depths.gather(1, best) * (1 + finer * torch.linspace(-1, 1, 11))
        self._depths = self._depths[:, :1]
        return costs[:, 0]

    def agreement(self, cameras: Tensor) -> np.ndarray:
        """For each camera, the share of its rays that pass within 2 px of all other silhouettes."""
        owners, fits = self.camera.numpy(), self.sweep(cameras, 2).numpy() < np.log(2)
        return np.bincount(owners, fits) / np.bincount(owners).clip(min=1)

    def scramble(self) -> None:
        """Pairs each ray with silhouettes of other instants."""
        self._layers = [
            layers[torch.randperm(len(layers), generator=torch.Generator().manual_seed(k))]
            for k, layers in enumerate(self._layers)
        ]

    def cost(self, cameras: Tensor, px: float) -> Tensor:
        """Of each ray, as a soft minimum over the depths near its best."""
        depths = self._depths * (1 + 0.005 * (px + 1) * torch.linspace(-1, 1, 11))
        return -torch.logsumexp(-5 * self._costs(cameras, depths, px, _smooth), 1) / 5

    def _costs(
        self, cameras: Tensor, depths: Tensor, px: float, look_up: Callable[..., Tensor]
    ) -> Tensor:
        """`depths` are shares of each camera's distance from the subject."""
        turns, own = rotations(cameras[:, TURN]), cameras[self.camera]
        local = torch.cat([self._at / own[:, ZOOM, None].exp(), torch.ones(len(own), 1)], 1)
        rays = (turns[self.camera] @ local[..., None])[..., 0] / local.norm(dim=1, keepdim=True)
        rays = rays * (own[:, PLACE] - self._middle).norm(dim=1, keepdim=True)
        later = cameras[:, START] - torch.tensor(self._starts).float()
        total = torch.zeros(depths.shape)
        for camera, (figure, which) in enumerate(zip(self._figures, self._witnessed, strict=True)):
            origins = (own[which, PLACE] - cameras[camera, PLACE]) @ turns[camera]
            points = (
                origins[:, None] + depths[which, :, None] * (rays[which] @ turns[camera])[:, None]
            )
            lens, maps = figure.reel.lens.camera, self._distances[camera]
            flat = points[..., :2] / points[..., 2:].clamp(min=1e-3) * cameras[camera, ZOOM].exp()
            pixels = flat * torch.tensor([lens.fx, lens.fy]) + torch.tensor([lens.cx, lens.cy])
            layers = (
                self._layers[camera]
                + (later[self.camera[which]] - later[camera]) / figure.reel.interval
            )
            outside = look_up(maps, pixels, layers)
            total[which] += torch.log1p((softplus(outside, 2) / px) ** 2)
        return total


def _linear(maps: Tensor, pixels: Tensor, layers: Tensor) -> Tensor:
    places = torch.cat([pixels, layers[:, None, None].expand(*pixels.shape[:2], 1)], 2)
    grid = 2 * places / (torch.tensor(maps.shape[::-1]) - 1) - 1
    return grid_sample(maps[None, None], grid[None, None], "bilinear", "border", True)[0, 0, 0]


def _smooth(maps: Tensor, pixels: Tensor, layers: Tensor) -> Tensor:
    """By a quadratic B-spline in time. `_linear` would draw the offsets to whole frames."""
    nearest = layers.detach().round()
    part, total = layers - nearest, torch.zeros(pixels.shape[:2])
    for side in -1, 1:
        outer = (0.5 + side * part) ** 2 / 2
        weight = outer + (0.75 - part**2) / 2
        total = total + weight[:, None] * _linear(maps, pixels, nearest + side * outer / weight)
    return total


def _distances(figure: Figure, row: Rows, index: int) -> np.ndarray:
    """Pixels from the silhouette, negative within it."""
    mask = figure.mask(index)
    if row[BEND].any():
        lens = figure.reel.lens.camera
        matrix = lens.matrix @ np.diag([np.exp(row[ZOOM])] * 2 + [1])
        mask = cv2.undistort(mask, matrix, np.r_[row[BEND], 0, 0])
    outside, inside = (
        cv2.distanceTransform(m, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) for m in (1 - mask, mask)
    )
    return outside - inside + mask - np.float32(0.5)


def _convex_outline(mask: np.ndarray) -> np.ndarray:
    """Without what the picture's border cuts."""
    pixels = np.vstack(
        cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], dtype=int
    )[:, 0]
    filled = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 5, borderType=cv2.BORDER_REPLICATE)
    return pixels[filled[pixels[:, 1], pixels[:, 0]] < 0.5]
