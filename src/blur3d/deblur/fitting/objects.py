"""From rough tracks to sharp bodies: follow each through the clip, let it bend, then refine all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from blur3d.deblur.field.twin import monomials
from blur3d.deblur.fitting.tracking import Track, triangulate
from blur3d.deblur.fitting.training import ROUND_STEPS, Bench, Level, Trainer, frame_errors
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.motion import Motion
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.model.sight import Sight
from blur3d.deblur.viewpoint import Viewpoint

FOLLOW = Level(4, 10_000, (1, 1), (1, 1), 1e-4, 1e-3, tolerance=0.1)
COARSE = Level(5, 10_000, (1, 0.5), (1, 0.4), 1e-4, 1e-3, tolerance=0.1)
MIDDLE = Level(10, 22_000, (1, 0.4), (0.8, 0.15), 2e-5, 2e-4, bands=2, detail=True)
FINE = Level(
    20, 28_000, (0.7, 0.05), (0.2, 0.01), 3e-7, 2e-6, tap_spacing=2, bands=3, focus=1, detail=True
)

_FINEST_CELL_PX = 0.85
_REACH_CELLS = 7, 22
"""The fewest and the most coarse cells from a body's centre to its rim."""
_RECENT_FRAMES = 12
_BEND_GAIN = 0.75
"""A body bends if that leaves less than this share of its error."""
_MOST_ERROR_LEFT = 0.6
"""A body is dropped if it leaves more than this share of the error that there is without it."""


def follow(bench: Bench, movers: Movers) -> Movers:
    """Fits each track's body from its easiest frames outwards, which is how a spin is caught."""
    for track in bench.tracks:
        body, start = _fog(bench, track), _easiest_frame(track, bench.tracks)
        trainer = Trainer(bench, replace(movers, bodies=(body,)), FOLLOW, context=movers)
        known = range(max(start - 1, track.first), min(start + 2, track.frames.stop))
        steps = np.zeros(max(round(ROUND_STEPS * min(bench.effort, 1) ** 0.5), 5))
        trainer.known = [known]
        for _ in range(FOLLOW.rounds):
            trainer.round(np.array(known), steps)
        while known != track.frames:
            wider = range(max(known.start - 1, track.first), min(known.stop + 1, track.frames.stop))
            new = np.setdiff1d(wider, known)
            for frame in new:
                _predict(trainer.movers.bodies[0].motion, body.motion, frame, known)
            trainer.known = [known := wider]
            old = np.setdiff1d(known, new)
            recent = old[np.argsort(np.abs(old[:, None] - new).min(axis=1), kind="stable")]
            times = np.r_[
                new, recent[:_RECENT_FRAMES], bench.rng.permutation(recent[_RECENT_FRAMES:])[:6]
            ]
            trainer.round(
                times, steps, np.r_[[len(times) / 3] * len(new), np.ones(len(times) - len(new))]
            )
        result = trainer.result()
        blur = (movers if movers.bodies else result).blur  # The largest object knows it best.
        movers = replace(movers, blur=blur, bodies=(*movers.bodies, *result.bodies))
    return centred(bench, movers)


def settle(bench: Bench, movers: Movers) -> Movers:
    """Trains all bodies together twice, rigid and bending, and keeps what suits each."""
    copies = [replace(b, grid=replace(b.grid, values=b.grid.values.clone())) for b in movers.bodies]
    bent = Trainer(bench, replace(movers, bodies=tuple(map(_bendable, copies))), COARSE).run()
    rigid = Trainer(bench, movers, COARSE).run()
    bodies = []
    for index in range(len(movers.bodies)):
        errors = [frame_errors(bench, each, index)[0].sum() for each in (bent, rigid)]
        print("bend", errors)  # DEBUG
        bodies.append((bent if errors[0] < _BEND_GAIN * errors[1] else rigid).bodies[index])
    movers = replace(rigid, bodies=tuple(bodies))
    if any(body.bends for body in bodies):
        movers = Trainer(bench, movers, replace(COARSE, rounds=2 * COARSE.rounds)).run()
    return centred(bench, confirmed(bench, movers))


def refine(bench: Bench, movers: Movers, level: Level) -> Movers:
    """Halves the cells, and trains all bodies together."""
    bodies = tuple(_subdivided(bench, body) for body in movers.bodies)
    return centred(bench, Trainer(bench, replace(movers, bodies=bodies), level).run())


def confirmed(bench: Bench, movers: Movers) -> Movers:
    """Drops the bodies that explain little, and the first and last frames in which one is absent."""
    bodies = []
    for index, body in enumerate(movers.bodies):
        left, without = frame_errors(bench, movers, index)
        print("left", (left / without).round(2))  # DEBUG
        helped = np.flatnonzero(left < 0.9 * without)
        if len(helped) and left[helped].sum() < _MOST_ERROR_LEFT * without[helped].sum():
            frames = body.motion.frames[helped[0] : helped[-1] + 1]
            bodies.append(replace(body, motion=body.motion.cut(frames)))
    return replace(movers, bodies=tuple(bodies), lamps=movers.lamps if bodies else ())


def misfits(bench: Bench, movers: Movers) -> list[float]:
    """For each body, the share of the error without it that is left with it."""
    errors = [frame_errors(bench, movers, index) for index in range(len(movers.bodies))]
    return [float(left.sum() / (without.sum() + 1e-9)) for left, without in errors]


def expected_steps(stage, tracks, effort):
    return 1000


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


def _fog(bench: Bench, track: Track) -> Body:
    radius, pixel = 1.2 * track.reach, bench.evidence.pixel_size(track.positions)
    count = int(np.clip(radius / (4 * _FINEST_CELL_PX * pixel), *_REACH_CELLS))
    cells = np.indices((2 * count,) * 3).reshape(3, -1).T - count
    motion = Motion.through(track.first, torch.tensor(track.positions, dtype=torch.float32))
    ball = cells[np.linalg.norm(cells + 0.5, axis=1) <= count]
    return Body.of_cells(ball, radius / count, motion, -float(np.log(4 * count)))


def _easiest_frame(track: Track, tracks: Sequence[Track]) -> int:
    """Where the object is slow, whole in many cameras, and clear of the others."""
    if len(track.frames) < 3:
        return track.first
    speeds = np.linalg.norm(np.gradient(track.positions, axis=0), axis=1) / track.radius
    whole = np.isfinite(track.centroids[..., 0])
    for other in (other for other in tracks if other is not track):
        frames = np.intersect1d(track.frames, other.frames)
        apart = track.centroids[frames - track.first] - other.centroids[frames - other.first]
        depth = np.linalg.norm(track.positions[frames - track.first], axis=1, keepdims=True) + 1
        whole[frames - track.first] &= ~(
            np.linalg.norm(apart, axis=-1) * depth < track.reach + other.reach
        )
    costs = speeds + 3 * (1 - whole.mean(axis=1))
    return track.first + 1 + int(np.convolve(costs, np.ones(3), "valid").argmin())


@torch.no_grad()
def _predict(motion: Motion, rough: Motion, frame: int, known: range) -> None:
    """Starts a frame beside the known ones: it keeps their spin, and their gap to the track."""
    side = 1 if frame > known[-1] else -1
    edge = frame - side - motion.first + 1
    back = min(2, len(known) - 1)
    last, earlier = Rotation.from_quat(motion.turn[[edge, edge - side * back]].cpu().numpy())
    spin = (last * earlier.inv()) ** (1 / max(back, 1))
    gap = motion.path[edge] - rough.path[edge].to(motion.path)
    for ahead in (1, 2):
        row = edge + side * ahead
        turn = motion.turn.new_tensor((spin**ahead * last).as_quat())
        motion.turn[row] = turn * torch.sign(turn @ motion.turn[row - side])
        motion.path[row] = rough.path[row].to(gap) + gap / 2


def _bendable(body: Body) -> Body:
    """Adds modes that are orthonormal over the body and, having no mean, leave its centre be."""
    box = body.box + 0.15 * body.reach * torch.tensor([[-1], [1]])
    body = replace(body, box=box)
    terms = monomials(body.in_box(body.surface())).double()
    means = terms.mean(dim=0)[1:]
    spread = torch.cov(terms[:, 1:].T) + 2e-4 * torch.eye(len(means))
    variances, axes = torch.linalg.eigh(spread)
    modes = axes / variances.sqrt()
    bend = torch.zeros(len(body.motion.path), len(means), 3)
    modes = torch.cat([-means[None] @ modes, modes]).float()
    return replace(body, modes=modes, motion=replace(body.motion, bend=bend))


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
