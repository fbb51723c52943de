"""One smooth path through the places and streaks that were measured in single frames.

The state in each frame is a position, a velocity and an acceleration in the scene's own pixels,
and the jerk is white noise. A frame measures the position, and its streak the velocity times the
shutter. The jerk's strength, the level of the measurements' errors and the shutter are those that
make the measurements likeliest (MacKay's updates). Jerk and errors both have Student's long tails,
so a bounce frees the path in one interval, and a stray frame counts for little. The inverse of the
normal equations is the covariance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.ndimage import uniform_filter1d

from blur3d.measure.video.footage import RegisteredVideo

Vector = Float[np.ndarray, " 2"]
Vectors = Float[np.ndarray, "frame 2"]
Blocks = Float[np.ndarray, "frame 6 6"]

_ROUNDS = 16
_JERK_FREEDOM, _ERROR_FREEDOM = 3.0, 6.0
"""The degrees of freedom of Student's t."""
_JERK_FRAMES = 31
"""The usual jerk is that of so many frames around."""
_LEAST_JERK = 1e-4
_SHUTTER, _SHUTTER_SPREAD = 0.5, 0.5
_VAGUE = 1e-8
"""The precision of a state before any measurement."""


class Sighting(NamedTuple):
    """What one frame shows of a point, in its own pixels."""

    index: int  # type: ignore[assignment]
    position: Vector
    """At mid-exposure."""
    sweep: Vector
    """From the exposure's start to its end."""
    bend: Vector
    """The path is position + s·sweep + s²·bend, for s from −½ to ½."""
    covariance: Float[np.ndarray, "6 6"]


@dataclass(frozen=True)
class Path:
    """In each frame's own pixels, and in intervals between frames. It bridges unseen frames."""

    indices: range
    positions: Vectors
    velocities: Vectors
    """Against the background."""
    accelerations: Vectors
    sweeps: Vectors
    """In the picture, with the camera's motion."""
    covariances: Blocks
    shutter: float
    misses: Float[np.ndarray, " frame"]
    """Of each sighting, in standard errors. NaN where there is none."""


def fit_path(footage: RegisteredVideo, sightings: Sequence[Sighting], margin: int = 0) -> Path:
    """From the first sighting to the last, and `margin` frames on. There are two or more."""
    seen = np.array([each.index for each in sightings])
    shot = footage.shot(seen[0])
    indices = range(max(seen.min() - margin, shot.start), min(seen.max() + margin + 1, shot.stop))
    to_scene = footage.to_scene[indices]
    turns, shifts, rows = to_scene[:, :2, :2], to_scene[:, :2, 2], seen - indices.start
    measured, precisions = np.zeros((len(indices), 3, 2)), np.zeros((len(indices), 3, 2, 2))
    drifts = np.zeros((len(indices), 2))
    for row, (index, position, sweep, bend, covariance) in zip(rows, sightings, strict=True):
        turn = turns[row]
        measured[row] = turn @ position + shifts[row], turn @ sweep, turn @ bend
        precisions[row] = np.linalg.inv(turn @ _by_kind(covariance) @ turn.T)
        drifts[row] = turn @ footage.drift(position, index)
    states, covariances, shutter, misses = smooth(
        footage.times[indices], measured, precisions, drifts
    )
    states[:, 0] -= shifts
    back = np.linalg.inv(turns)
    positions, velocities, accelerations = (states @ back.mT).swapaxes(0, 1)
    backs = np.array([np.kron(np.eye(3), each) for each in back])
    sweeps = shutter * (velocities + list(map(footage.drift, positions, indices)))
    covariances = backs @ covariances @ backs.mT
    return Path(indices, positions, velocities, accelerations, sweeps, covariances, shutter, misses)


def smooth(
    times: Float[np.ndarray, " frame"],
    measured: Float[np.ndarray, "frame kind 2"],
    precisions: Float[np.ndarray, "frame kind 2 2"],
    drifts: Vectors,
) -> tuple[Float[np.ndarray, "frame 3 2"], Blocks, float, Float[np.ndarray, " frame"]]:
    """The states, their covariances, the shutter, and each frame's miss in standard errors.

    The kinds are the position, sweep = shutter·(velocity + drift), and bend = ½·shutter²·
    acceleration. A frame that has none has precisions of 0.
    """
    seen = precisions[:, 0, 0, 0] > 0
    origin = measured[seen, 0].mean(axis=0)
    measured = measured - (origin, (0, 0), (0, 0))
    moves, stiffness = _dynamics(np.diff(times))
    steps = np.gradient(measured[seen, 0], times[seen], axis=0)
    states = np.zeros((len(times), 3, 2))
    states[seen, 1] = steps
    usual = np.full(len(moves), np.square(steps).mean() + 1)
    jerks, levels, weights, shutter = usual, np.ones(3), np.ones(len(times)), _SHUTTER
    for _ in range(_ROUNDS):
        weighed = precisions * (weights[:, None] / levels)[..., None, None]
        springs = stiffness / jerks[:, None, None]
        states, covariances, beside, shutter = _solve(
            moves, springs, measured, weighed, drifts, states[:, 1], shutter
        )
        flat = states.reshape(-1, 6, 1)
        kicks, crossed = flat[1:] - moves @ flat[:-1], moves @ beside
        spreads = covariances[1:] + moves @ covariances[:-1] @ moves.mT - crossed - crossed.mT
        sizes = (kicks.mT @ stiffness @ kicks)[:, 0, 0]
        known = (6 - np.einsum("nij,nji->n", springs, spreads)).clip(1e-6, 6)
        sums = uniform_filter1d([sizes / jerks, known], _JERK_FRAMES, mode="reflect")
        usual = np.maximum(usual * ((sums[0] + 1e-3) / (sums[1] + 1e-3)).clip(0.1, 10), _LEAST_JERK)
        jerks = (_JERK_FREEDOM * usual + sizes) / (_JERK_FREEDOM + known)

        gains = np.array([1, shutter, shutter**2 / 2])[:, None]
        misses = measured - gains * states
        misses[:, 1] -= shutter * drifts
        squares = np.einsum("nki,nkij,nkj->nk", misses, precisions, misses)
        own = gains[..., None] ** 2 * _by_kind(covariances)
        spare = (2 - np.einsum("nkij,nkji->nk", weighed, own)).clip(0, 2) * seen[:, None]
        levels = np.maximum((weights @ squares + 1) / (spare.sum(axis=0) + 1), 1)
        surprises = (squares / levels).sum(axis=1)
        weights = (_ERROR_FREEDOM + spare.sum(axis=1)) / (_ERROR_FREEDOM + surprises)
    states[:, 0] += origin
    distances = np.sqrt(squares[:, 0] / levels[0])
    return states, covariances, shutter, np.where(seen, distances, np.nan)


def _by_kind(covariances: Float[np.ndarray, "*n 6 6"]) -> Float[np.ndarray, "*n kind 2 2"]:
    return np.stack([covariances[..., at : at + 2, at : at + 2] for at in (0, 2, 4)], axis=-3)


def _dynamics(steps: Float[np.ndarray, " step"]) -> tuple[Blocks, Blocks]:
    """From one state to the next, and the precision of that step under a jerk of strength 1."""
    t, orders, factorials = steps[:, None, None], np.arange(3), np.array([1, 1, 2])
    ahead = (orders - orders[:, None]).clip(min=0)
    moves = np.triu(t**ahead / factorials[ahead])
    powers = 5 - orders - orders[:, None]
    spreads = t**powers / (powers * np.outer(factorials[::-1], factorials[::-1]))
    return np.kron(moves, np.eye(2)), np.kron(np.linalg.inv(spreads), np.eye(2))


def _solve(
    moves: Blocks,
    springs: Blocks,
    measured: np.ndarray,
    precisions: np.ndarray,
    drifts: Vectors,
    velocities: Vectors,
    shutter: float,
) -> tuple[np.ndarray, Blocks, Blocks, float]:
    """A Gauss-Newton step: the states, their covariances, those with the next, and the shutter."""
    places, sweeps, bends = precisions.swapaxes(0, 1)
    diagonal = np.tile(_VAGUE * np.eye(6), (len(measured), 1, 1))
    diagonal[:-1] += moves.mT @ springs @ moves
    diagonal[1:] += springs
    diagonal[:, :2, :2] += places
    diagonal[:, 2:4, 2:4] += shutter**2 * sweeps
    diagonal[:, 4:, 4:] += shutter**4 / 4 * bends
    targets, slopes = measured[:, 1] - shutter * drifts, velocities + drifts
    pulls = (sweeps @ slopes[..., None])[..., 0]
    sides = np.zeros((len(measured), 6, 2))
    sides[:, :2, :1] = places @ measured[:, 0, :, None]
    sides[:, 2:4] = shutter * sweeps @ np.stack([targets, slopes], axis=2)
    sides[:, 4:, :1] = shutter**2 / 2 * bends @ measured[:, 2, :, None]
    solved, covariances, beside = _solve_tridiagonal(diagonal, -moves.mT @ springs, sides)
    states, links = solved[..., 0], solved[..., 1]
    variance = 1 / (np.sum(pulls * (slopes - shutter * links[:, 2:4])) + _SHUTTER_SPREAD**-2)
    slope = np.sum(pulls * (targets - shutter * states[:, 2:4]))
    change = variance * (slope + (_SHUTTER - shutter) / _SHUTTER_SPREAD**2)
    change = np.clip(shutter + change, 0, 1.05) - shutter
    covariances += variance * links[:, :, None] * links[:, None]
    beside += variance * links[:-1, :, None] * links[1:, None]
    return (states - change * links).reshape(-1, 3, 2), covariances, beside, float(shutter + change)


def _solve_tridiagonal(
    diagonal: Blocks, above: Blocks, sides: Float[np.ndarray, "frame 6 side"]
) -> tuple[np.ndarray, Blocks, Blocks]:
    """The solution of a symmetric system of blocks, and the same blocks of its inverse."""
    inverse, gains, solved = diagonal.copy(), above.copy(), sides.copy()
    for row in range(len(diagonal)):
        if row:
            inverse[row] -= above[row - 1].T @ gains[row - 1]
            solved[row] -= above[row - 1].T @ solved[row - 1]
        inverse[row] = np.linalg.inv(inverse[row])
        solved[row] = inverse[row] @ solved[row]
        if row < len(above):
            gains[row] = inverse[row] @ above[row]
    beside = above.copy()
    for row in reversed(range(len(above))):
        solved[row] -= gains[row] @ solved[row + 1]
        beside[row] = -gains[row] @ inverse[row + 1]
        inverse[row] -= beside[row] @ gains[row].T
    return solved, inverse, beside
