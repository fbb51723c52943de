"""Balls and other small, fast things, found by their streaks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from blur3d.measure.video.blobs import Blob, Chain, find_blobs, link, with_lead_in
from blur3d.measure.video.footage import RegisteredVideo
from blur3d.measure.video.path import Path, Sighting, fit_path
from blur3d.measure.video.streak import (
    BEND,
    CENTRE,
    COUNT,
    ORDERS,
    SHAPE,
    SIZE,
    SWEEP,
    UNKNOWN_COLOUR,
    Colour,
    StreakFit,
    Values,
    fit_streak,
)
from blur3d.progress import progress

_FEWEST_FRAMES = 3
_LEAST_WAY, _LEAST_STEP = 4.0, 0.4
"""In its radii: how far a thing must get, and how far in its fastest frame."""
_FORESEEN = 0.4
"""The least share of its frames in which it is where it was heading."""
_MOST_ACROSS = 1.3
"""In its radii, how far it may be stretched across its way. A limb is stretched further."""
_SURVEYED = 6
"""So many streaks of a thing are fitted first, to learn its size, its colour and its roundness."""
_MOST_UNEXPLAINED, _LEAST_CLEARNESS = 0.35, 2.0
_MOST_GROWTH = 0.25
"""Of the logarithm of a streak's radius, from that of the frames around it. A ball's may change
twice as much, since its round outline can take in no other thing."""
_MOST_MISS = 5.0
"""In standard errors from the path. Such a streak was partly hidden, or another thing's."""
_SWEEP_LEEWAY = np.array([0.5, 0.2, 0.03])
"""How far its usual sweep may be from the path's: pixels, plus radii, plus a share of the sweep."""
_ROUGH, _DOUBTFUL, _ROUND = 0.4, 0.05, 0.01
"""The prior spread of an outline's harmonics, times their order: for a thing that is no ball,
for one that is not yet known, and for a ball."""
_BALL = 1.4
"""A thing is a ball unless its streaks have harmonics of so many times `_DOUBTFUL`."""
_EXTENSIONS = 8
"""The most rounds in which frames beside the known ones are fitted."""


@dataclass(eq=False)
class Thing:
    blobs: dict[int, Blob]
    path: Path
    streaks: dict[int, StreakFit] = field(default_factory=dict)
    roughness: float = _DOUBTFUL
    colour: Colour = UNKNOWN_COLOUR

    @property
    def is_ball(self) -> bool:
        return self.roughness == _ROUND

    def covers(self, index: int, pixel: np.ndarray) -> bool:
        """Whether its streak in a frame covers the pixel."""
        if not (streak := self.streaks.get(index)):
            return False
        return bool(np.linalg.norm(streak.path(33) - pixel, axis=1).min() < streak.radius + 1)

    @cached_property
    def is_dim(self) -> bool:
        return sum(blob.is_dim for blob in self.blobs.values()) > len(self.blobs) / 4

    @property
    def sightings(self) -> list[Sighting]:
        return [
            Sighting(index, s.centroid, s.values[SWEEP], s.values[BEND], s.covariance[:6, :6])
            for index, s in sorted(self.streaks.items())
        ]

    def radius(self, index: int) -> float:
        """The median of the nearest frames."""
        known: dict[int, StreakFit] | dict[int, Blob] = self.streaks or self.blobs
        indices = np.fromiter(known, int)
        nearest = indices[np.argsort(np.abs(indices - index), kind="stable")[:5]]
        return float(np.median([known[other].radius for other in nearest]))


def find_things(footage: RegisteredVideo) -> list[Thing]:
    """In the order in which they appear."""
    frames = []
    with progress("Finding what moves", len(footage), show=footage.show) as advance:
        for index in range(len(footage)):
            frames.append(find_blobs(footage, index))
            advance()
    flying = (chain for chain in link(footage, frames) if _flies(footage, chain))
    chains = [with_lead_in(footage, chain, frames) for chain in flying]
    things = [
        Thing({blob.index: blob for blob in chain}, _rough_path(footage, chain))
        for chain in chains
        if not _is_shadow(chain, frames)
    ]
    things = _survey(footage, things)
    wanted = {thing: list(thing.path.indices) for thing in things}
    for _ in range(_EXTENSIONS):
        for thing, streaks in _fit_all(footage, wanted).items():
            thing.streaks |= streaks
            if streaks and not _settle(footage, thing):
                things.remove(thing)
            wanted[thing] = _beside(thing, set(streaks)) if thing in things else []
    return _distinct([thing for thing in things if len(thing.streaks) > len(thing.blobs) / 2])


def _flies(footage: RegisteredVideo, chain: Chain) -> bool:
    """Whether it gets far on a smooth course, keeps its size, and is stretched only along it."""
    blobs, indices = chain.blobs, [blob.index for blob in chain.blobs]
    if len(blobs) < _FEWEST_FRAMES or sum(chain.foreseen) < _FORESEEN * (np.ptp(indices) + 1):
        return False
    places = np.array([footage.carried(blob.centre, blob.index, indices[0]) for blob in blobs])
    steps = np.gradient([blob.centre for blob in blobs], indices, axis=0) @ (1, 1j)
    radii, axes = np.array([b.radius for b in blobs]), np.array([b.axis for b in blobs]) @ (1, 1j)
    across = np.abs(axes * np.sin(np.angle(axes * steps.conj())))
    paces = np.linalg.norm(np.diff(places, axis=0), axis=1) / np.diff(indices)
    return bool(
        np.hypot(*np.ptp(places, axis=0)) > _LEAST_WAY * np.median(radii)
        and paces.max() > _LEAST_STEP * np.median(radii)
        and np.median(np.abs(np.diff(np.log(radii + 1)))) < _MOST_GROWTH / 2
        and np.median(across / (radii + np.abs(axes) / 6)) < _MOST_ACROSS
    )


def _is_shadow(chain: list[Blob], frames: list[list[Blob]]) -> bool:
    """What only darkens the plate is a shadow if something stronger moves at the same time."""
    shadows = [blob.is_dim and blob is not frames[blob.index][0] for blob in chain]
    return sum(shadows) > len(chain) / 2


def _rough_path(footage: RegisteredVideo, chain: list[Blob]) -> Path:
    """A blob's axis is its sweep only if it lies along its way."""
    times = footage.times[[blob.index for blob in chain]]
    steps, sightings = np.gradient([blob.centre for blob in chain], times, axis=0), []
    for blob, step in zip(chain, steps, strict=True):
        length = np.linalg.norm(blob.axis)
        cosine = blob.axis @ step / (length * np.linalg.norm(step) + 1e-9)
        error = 0.2 * blob.radius + 0.05 * length + 0.5
        spreads = np.repeat([error, 3 * error if abs(cosine) > 0.7 else 1e4, 1e4], 2)
        sweep = np.sign(cosine) * blob.axis
        sightings.append(Sighting(blob.index, blob.centre, sweep, np.zeros(2), np.diag(spreads**2)))
    return fit_path(footage, sightings, 1)


def _survey(footage: RegisteredVideo, things: list[Thing]) -> list[Thing]:
    """Keeps the things whose streaks fit one moving outline, and learns their look."""
    wanted = {t: list(t.blobs)[:: -(-len(t.blobs) // _SURVEYED)] for t in things}
    kept = []
    for thing, streaks in _fit_all(footage, wanted).items():
        if len(streaks) >= max(len(wanted[thing]) / 2, 2):
            shapes = np.array([each.values[SHAPE] * ORDERS for each in streaks.values()])
            spread = np.median(np.sqrt(np.mean(shapes**2, axis=1)))
            thing.streaks = streaks
            thing.roughness = _ROUND if spread < _BALL * _DOUBTFUL else _ROUGH
            means, variances = np.swapaxes([each.colour for each in streaks.values()], 0, 1)
            thing.colour = Colour(means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0))
            kept.append(thing)
    return kept


def _fit_all(
    footage: RegisteredVideo, wanted: dict[Thing, list[int]]
) -> dict[Thing, dict[int, StreakFit]]:
    """Those streaks that explain their frames, in one pass through the video."""
    found: dict[Thing, dict[int, StreakFit]] = {thing: {} for thing in wanted}
    tasks = sorted(((i, thing) for thing in wanted for i in wanted[thing]), key=lambda t: t[0])
    with progress("Fitting streaks", len(tasks), show=footage.show) as advance:
        for index, thing in tasks:
            for guess, spread in _priors(thing, index):
                streak = fit_streak(footage.frame(index), guess, spread, thing.colour, thing.is_dim)
                if (
                    streak
                    and _is_sound(streak, thing, guess, spread)
                    and footage.holds(streak.centroid)
                ):
                    found[thing][index] = streak
                    break
            advance()
    return found


def _priors(thing: Thing, index: int) -> Iterator[tuple[Values, Values]]:
    """Guesses at a streak with their spreads: from the path, and then from the frame's blob."""
    path, radius = thing.path, thing.radius(index)
    row = index - path.indices.start
    errors = np.sqrt(np.diag(path.covariances[row]))
    sweep, bend = path.sweeps[row], path.shutter**2 / 2 * path.accelerations[row]
    length = np.linalg.norm(sweep)
    guess, spread = np.zeros(COUNT), np.zeros(COUNT)
    guess[: SIZE + 1] = *path.positions[row], *sweep, *bend, np.log(radius)
    spread[CENTRE] = errors[:2] + radius / 4
    spread[SWEEP] = path.shutter * errors[2:4] + 0.25 * length + 1
    spread[BEND] = 0.3 * np.linalg.norm(bend) + 0.03 * length + 0.2
    spread[SIZE], spread[SHAPE] = 0.08 if thing.streaks else 0.3, thing.roughness / ORDERS
    yield guess.copy(), spread.copy()
    if blob := thing.blobs.get(index):  # A bounce leaves a streak off the smooth path.
        guess[CENTRE], guess[SWEEP] = blob.centre, np.sign(blob.axis @ sweep) * blob.axis
        guess[BEND], spread[BEND] = 0, 0.5 * np.linalg.norm(blob.axis) + 0.2
        yield guess, spread


def _is_sound(streak: StreakFit, thing: Thing, guess: Values, spread: Values) -> bool:
    """One that is mostly hidden is unsure. One that took in another thing grows or lengthens."""
    growth = abs(np.log(streak.radius) - guess[SIZE]) if thing.streaks else 0
    stretch = np.linalg.norm((streak.values - guess)[SWEEP]) - streak.radius / 4
    return (
        streak.unexplained < _MOST_UNEXPLAINED
        and streak.clearness > _LEAST_CLEARNESS
        and np.trace(streak.covariance[CENTRE, CENTRE]) < streak.radius**2
        and stretch < 3 * spread[SWEEP].max()
        and growth < _MOST_GROWTH * (2 if thing.is_ball else 1)
    )


def _settle(footage: RegisteredVideo, thing: Thing) -> bool:
    """Fits its path, and drops the streaks that miss it. False if it proves to be no thing.

    A thing's streaks are its motion. A limb's are its shape, and do not follow the path.
    """
    if len(thing.streaks) < _FEWEST_FRAMES:
        return False
    thing.path = path = fit_path(footage, thing.sightings, 1)
    radius, shares = np.median([blob.radius for blob in thing.blobs.values()]), []
    for index, streak in thing.streaks.items():
        sweep = path.sweeps[index - path.indices.start]
        leeway = _SWEEP_LEEWAY @ (1, radius, np.linalg.norm(sweep))
        shares.append(np.linalg.norm(streak.values[SWEEP] - sweep) / leeway)
    for row in np.flatnonzero(path.misses > _MOST_MISS):
        del thing.streaks[path.indices[row]]
    return bool(np.median(shares) < 1) and len(thing.streaks) >= _FEWEST_FRAMES


def _beside(thing: Thing, new: set[int]) -> list[int]:
    """The frames without a streak that lie beside a new one, and so have a better guess now."""
    known = thing.streaks.keys()
    return [i for i in thing.path.indices if i not in known and {i - 1, i + 1} & new & known]


def _distinct(things: list[Thing]) -> list[Thing]:
    """A streak that two things claim is the longer one's."""
    kept: list[Thing] = []
    for thing in sorted(things, key=lambda thing: -len(thing.streaks)):
        for other in kept:
            for index in thing.streaks.keys() & other.streaks.keys():
                own, theirs = thing.streaks[index], other.streaks[index]
                if np.linalg.norm(own.centroid - theirs.centroid) < theirs.radius:
                    del thing.streaks[index]
        kept += [thing] * (len(thing.streaks) >= _FEWEST_FRAMES)
    return sorted(kept, key=lambda thing: min(thing.streaks))
