"""From coarse bodies to sharp ones: which bend, which are real, and where their centroids are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from blur3d.deblur.fitting.bench import Bench, Level
from blur3d.deblur.fitting.knocks import with_corners
from blur3d.deblur.fitting.residuals import frame_errors
from blur3d.deblur.fitting.tracking import triangulate
from blur3d.deblur.fitting.training import Trainer
from blur3d.deblur.kernels.twin import monomials
from blur3d.deblur.model.blur import Exposure
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.model.sight import Sight
from blur3d.deblur.viewpoint import Viewpoint

COARSE = Level(
    rounds=5,
    rays=10_000,
    paces=(1, 0.5),
    motion_paces=(1, 0.4),
    smoothing=(1e-4, 1e-3),
    tolerance=0.1,
)
MIDDLE = Level(
    rounds=10,
    rays=22_000,
    paces=(1, 0.4),
    motion_paces=(0.8, 0.15),
    smoothing=(2e-5, 2e-4),
    detail=True,
)
FINE = Level(
    rounds=34,
    rays=40_000,
    paces=(0.9, 0.04),
    motion_paces=(0.2, 0.01),
    smoothing=(2e-7, 1e-6),
    tap_spacing=2,
    focus=1,
    stiffness=0.25,
    detail=True,
)

_BEND_GAIN = 0.85
"""A body bends if that leaves less than this share of its error."""
_MOST_ERROR_LEFT = 0.6
"""A body is dropped if it leaves more than this share of the error that there is without it."""


def settle(bench: Bench, movers: Movers) -> Movers:
    """Decides which bodies bend and which are real."""
    movers = bent_or_rigid(bench, movers)
    if any(body.bends for body in movers.bodies):
        movers = Trainer(bench, movers, replace(COARSE, rounds=3 * COARSE.rounds)).run()
    return centred(bench, confirmed(bench, movers))


def bent_or_rigid(bench: Bench, movers: Movers) -> Movers:
    """Trains all bodies together twice, rigid and bending, and keeps what suits each."""
    copies = [replace(b, grid=replace(b.grid, values=b.grid.values.clone())) for b in movers.bodies]
    bent = Trainer(bench, replace(movers, bodies=tuple(map(_bendable, copies))), COARSE).run()
    rigid = Trainer(bench, movers, COARSE).run()
    bodies = []
    for index in range(len(movers.bodies)):
        errors = [frame_errors(bench.evidence, each, index)[0].sum() for each in (bent, rigid)]
        bends = errors[0] < _BEND_GAIN * errors[1]
        bodies.append(_fogged(bent.bodies[index]) if bends else rigid.bodies[index])
    return replace(rigid, bodies=tuple(bodies))


def refine(bench: Bench, movers: Movers, level: Level) -> Movers:
    """Halves the cells, and trains all bodies together.

    A level that favours sharp frames would neglect bounces, so it redraws and favours those too.
    """
    bodies = tuple(_subdivided(bench, body) for body in movers.bodies)
    bounces: list[float] = []
    if level.focus and isinstance(movers.blur, Exposure):
        redrawn = [with_corners(body.motion, body.cell) for body in bodies]
        bodies = tuple(replace(b, motion=m) for b, (m, _) in zip(bodies, redrawn, strict=True))
        bounces = [time for _, times in redrawn for time in times]
    return Trainer(bench, replace(movers, bodies=bodies), level).run(bounces)


def confirmed(bench: Bench, movers: Movers) -> Movers:
    """Drops the bodies that explain little, and the end frames in which one is absent."""
    bodies = []
    for index, body in enumerate(movers.bodies):
        left, without = frame_errors(bench.evidence, movers, index)
        helped = np.flatnonzero(left < 0.9 * without)
        if len(helped) and left[helped].sum() < _MOST_ERROR_LEFT * without[helped].sum():
            frames = body.motion.frames[helped[0] : helped[-1] + 1]
            bodies.append(replace(body, motion=body.motion.cut(frames)))
    return replace(movers, bodies=tuple(bodies), lamps=movers.lamps if bodies else ())


def misfits(bench: Bench, movers: Movers) -> list[float]:
    """For each body, the share of the error without it that is left with it."""
    errors = [frame_errors(bench.evidence, movers, index) for index in range(len(movers.bodies))]
    return [float(left.sum() / (without.sum() + 1e-9)) for left, without in errors]


def centred(bench: Bench, movers: Movers) -> Movers:
    """Moves each body's frame to its centroid."""
    bodies = []
    for body in movers.bodies:
        pivot = _centroid(body, bench.evidence.footage.views)
        motion = body.motion.about(pivot)
        bodies.append(
            replace(body, origin=body.origin - pivot, box=body.box - pivot, motion=motion)
        )
    return replace(movers, bodies=tuple(bodies))


def _bendable(body: Body) -> Body:
    """Adds modes that are orthonormal over the body, and that leave the point at its centre be."""
    body = replace(body, box=body.box + 0.15 * body.reach * torch.tensor([[-1], [1]]))
    centre = monomials(body.in_box(torch.zeros(1, 3))).double()[:, 1:]
    terms = monomials(body.in_box(body.surface())).double()[:, 1:] - centre
    squares, axes = torch.linalg.eigh(terms.T @ terms / len(terms))
    modes = axes / (squares + 2e-4).sqrt()
    motion = replace(body.motion, bend=torch.zeros(len(body.motion.path), len(modes), 3))
    return replace(body, modes=torch.cat([-centre @ modes, modes]).float(), motion=motion)


def _fogged(body: Body) -> Body:
    """The motion with a fresh, roomy grid: the old one holds the smear of the rigid fit."""
    solid = (body.surface() / body.cell).floor().long().numpy()
    around = np.indices((5, 5, 5)).reshape(3, -1).T - 2
    cells = np.unique((solid[:, None] + around).reshape(-1, 3), axis=0)
    return replace(Body.of_cells(cells, body.cell, body.motion, -3), box=body.box, modes=body.modes)


def _subdivided(bench: Bench, body: Body) -> Body:
    if body.cell < 1.1 * bench.evidence.pixel_size(body.motion.path.numpy()):
        return body
    return body.with_grid(body.grid.resampled(body.grid.filled, 2))


@torch.no_grad()
def _centroid(body: Body, views: Sequence[Viewpoint]) -> Tensor:
    """The point that the rays through its sharp outlines' centroids pass nearest.

    Unlike the grid's own mean, this does not depend on the side that no camera saw.
    """
    frames = body.motion.frames[:: len(body.motion.frames) // 16 + 1]
    views = views[:: len(views) // 16 + 1]
    times = torch.tensor(frames, dtype=torch.float32).repeat_interleave(len(views))
    poses = torch.tensor(np.array([view.world_from_camera for view in views]), dtype=torch.float32)
    rotation, eyes = (
        poses[:, :3, :3].repeat(len(frames), 1, 1),
        poses[:, :3, 3].repeat(len(frames), 1),
    )
    apart = (body.motion.position(times) - eyes)[:, None]
    local = apart @ rotation
    line = torch.linspace(-1.3, 1.3, 28) * body.reach
    points = local + torch.cartesian_prod(line, line, torch.zeros(1))
    directions = points / local[..., 2:].clamp(min=body.reach)
    sight = Sight(rotation, eyes, torch.ones(len(eyes), 2), directions[:, None], points[..., 0] * 0)
    opacity = body.layer(sight, times[:, None]).opacity
    shown = (opacity.sum(dim=(1, 2)) > 1) & (local[:, 0, 2] > 2 * body.reach)
    turn = body.motion.rotation(times)
    rays, origins = (opacity @ directions @ rotation.mT @ turn)[shown, 0], -(apart @ turn)[shown, 0]
    pivot = triangulate(
        origins.double().numpy(), rays.double().numpy(), np.zeros(3), 3 * body.reach
    )
    return torch.tensor(pivot, dtype=torch.float32)
