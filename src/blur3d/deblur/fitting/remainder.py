"""What moves and fits no body gets a small field in each frame, so that it does not vanish."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch

from blur3d.deblur.fitting.batches import swept
from blur3d.deblur.fitting.bench import Bench, Level
from blur3d.deblur.fitting.blobs import Mask, Witnesses
from blur3d.deblur.fitting.tracking import frames_at
from blur3d.deblur.fitting.training import Trainer
from blur3d.deblur.kernels.grid import CORNERS
from blur3d.deblur.model.blur import Blur
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.motion import Motion
from blur3d.deblur.model.movers import Movers

_LEVELS = (
    Level(rounds=2, rays=7_000, paces=(2, 1), motion_paces=(0, 0), smoothing=(1e-4, 1e-3)),
    Level(rounds=3, rays=7_000, paces=(1, 0.2), motion_paces=(0, 0), smoothing=(2e-5, 3e-4)),
)
_FEWEST_PIXELS = 12
"""Of a small frame. Less is noise."""
_NOISE = 0.02
"""Of all moving pixels, the share that may be stray without the cameras agreeing on a place."""
_CELL_PX = 3
_MOST_CELLS = 40_000
_WIDEST_CELLS = 256


def fit_remainders(
    bench: Bench, witnesses: Witnesses, movers: Movers, advance: Callable[[], None]
) -> tuple[Movers, float]:
    """The movers with their remainders, and the share of moving pixels beside all bodies."""
    count, delays = witnesses.footage.frame_count, movers.delays.round().long().numpy()
    remainders, moving, stray = [], 0, 0
    for time in range(count):
        frames = frames_at(time, delays, count)
        masks = witnesses.masks(frames)
        left = _uncovered(witnesses, masks, movers, time)
        moving += sum(int(mask.sum()) for mask in masks)
        if sum(mask.sum() >= _FEWEST_PIXELS for mask in left) >= max(2, len(left) // 4):
            stray += sum(int(mask.sum()) for mask in left)
            cameras = [camera for camera, frame in enumerate(frames) if frame is not None]
            if body := _hull(bench, witnesses, left, masks, cameras, time):
                remainders.append(_trained(bench, body, movers))
        advance()
    share = stray / max(moving, 1)
    return replace(movers, remainders=tuple(remainders)), share * (
        bool(remainders) or share > _NOISE
    )


def _uncovered(
    witnesses: Witnesses, masks: Sequence[Mask], movers: Movers, time: int
) -> list[Mask]:
    bodies = [body for body in movers.bodies if time in body.motion.frames]
    outlines = [swept(body, np.array([time]), 1.0).reshape(-1, 3) for body in bodies]
    left = []
    for view, mask in zip(witnesses.views, masks, strict=True):
        covered = np.zeros(mask.shape, np.uint8)
        for outline in outlines:
            pixels = view.project(outline)[0].clip(-1e4, 1e4).round().astype(np.int32)
            cv2.fillConvexPoly(covered, cv2.convexHull(pixels), (1,))
        stray = mask & (cv2.dilate(covered, np.ones((5, 5), np.uint8)) == 0)
        left.append(
            cv2.morphologyEx(stray.astype(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)) > 0
        )
    return left


def _hull(
    bench: Bench,
    witnesses: Witnesses,
    left: Sequence[Mask],
    masks: Sequence[Mask],
    cameras: list[int],
    time: int,
) -> Body | None:
    """Fog behind the stray pixels, wherever most cameras see something move."""
    points = witnesses.candidates(left, bench.rng, seeds=2000)
    seeing, moving, stray = np.zeros((3, len(points)))
    for camera in cameras:
        where, _, seen = witnesses.see(camera, points)
        seeing += seen
        moving += seen & masks[camera][where]
        stray += seen & left[camera][where]
    points = points[(stray >= np.maximum(2, 0.4 * seeing)) & (moving >= 0.75 * seeing)]
    if not len(points):
        return None
    centre = np.median(points, axis=0)
    cell = max(
        _CELL_PX * bench.evidence.pixel_size(centre[None]),
        np.ptp(points, axis=0).max() / _WIDEST_CELLS,
    )
    while len(cells := _cells_near((points - centre) / cell)) > _MOST_CELLS:
        cell *= 1.3
    return Body.of_cells(
        cells, cell, Motion.through(time, torch.tensor(centre[None]).float()), -4.5
    )


def _cells_near(points: np.ndarray) -> np.ndarray:
    """The eight blocks of eight cells around each point."""
    blocks = np.unique(np.floor(points / 2 - 0.5).astype(int), axis=0)
    blocks = np.unique((blocks[:, None] + CORNERS).reshape(-1, 3), axis=0)
    return (2 * blocks[:, None] + CORNERS).reshape(-1, 3)


def _trained(bench: Bench, body: Body, context: Movers) -> Body:
    for index, level in enumerate(_LEVELS):
        if index:
            body = body.with_grid(body.grid.resampled(body.grid.filled, 2))
        (body,) = (
            Trainer(bench, Movers(Blur(), context.delays, (body,)), level, context).run().bodies
        )
    return body
