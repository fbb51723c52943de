"""The first fit of each object: coarse, and frame by frame from its rough track."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from blur3d.deblur.fitting.bench import ROUND_STEPS, Bench, Level
from blur3d.deblur.fitting.tracking import Track
from blur3d.deblur.fitting.training import Trainer
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.motion import Motion
from blur3d.deblur.model.movers import Movers

FOLLOW = Level(
    rounds=4, rays=10_000, paces=(1, 1), motion_paces=(1, 1), smoothing=(1e-4, 1e-3), tolerance=0.1
)
"""Its rounds are those of the first three frames; one more follows for each step outwards."""

_CELL_PX = 3.4
_REACH_CELLS = 7, 22
"""The fewest and the most cells from a body's centre to its rim."""
_RECENT_FRAMES = 12


def follow(bench: Bench, movers: Movers) -> Movers:
    """Fits each track's body from its easiest frames outwards, which is how a spin is caught."""
    for track in bench.tracks:
        body, start = _fog(bench, track), _easiest_frame(track, bench.tracks)
        trainer = Trainer(bench, replace(movers, bodies=(body,)), FOLLOW, context=movers)
        known = range(max(start - 1, track.first), min(start + 2, track.frames.stop))
        steps = np.zeros(_round_steps(bench.effort))
        trainer.known = [known]
        for _ in range(FOLLOW.rounds):
            trainer.round(np.array(known), steps)
        while known != track.frames:
            wider = range(max(known.start - 1, track.first), min(known.stop + 1, track.frames.stop))
            new = np.setdiff1d(wider, known)
            for frame in new:
                _predict(trainer.movers.bodies[0].motion, track, frame, known)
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
    return movers


def following_steps(tracks: Sequence[Track], effort: float) -> int:
    starts = [(track.frames, _easiest_frame(track, tracks)) for track in tracks]
    outwards = [max(start - frames[0] - 1, frames[-1] - start - 1, 0) for frames, start in starts]
    return _round_steps(effort) * sum(FOLLOW.rounds + rounds for rounds in outwards)


def _round_steps(effort: float) -> int:
    return max(round(ROUND_STEPS * effort**0.5), 5)


def _fog(bench: Bench, track: Track) -> Body:
    radius, pixel = 1.2 * track.reach, bench.evidence.pixel_size(track.positions)
    count = int(np.clip(radius / (_CELL_PX * pixel), *_REACH_CELLS))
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
def _predict(motion: Motion, track: Track, frame: int, known: range) -> None:
    """Starts a frame beside the known ones: with their spin, and on the track or coasting."""
    side = 1 if frame > known[-1] else -1
    edge = frame - side - motion.first + 1
    back = min(2, len(known) - 1)
    last, earlier = Rotation.from_quat(motion.turn[[edge, edge - side * back]].cpu().numpy())
    spin = (last * earlier.inv()) ** (1 / max(back, 1))
    for ahead in (1, 2):
        row, time = edge + side * ahead, frame + side * (ahead - 1)
        turn = motion.turn.new_tensor((spin**ahead * last).as_quat())
        motion.turn[row] = turn * torch.sign(turn @ motion.turn[row - side])
        motion.path[row] = 2 * motion.path[row - side] - motion.path[row - 2 * side]
        if track.trusted(time):
            rough = motion.path.new_tensor(
                track.positions[np.array([time, frame - side]) - track.first]
            )
            motion.path[row] = rough[0] + (motion.path[edge] - rough[1]) / 2 * track.trusted(
                frame - side
            )
