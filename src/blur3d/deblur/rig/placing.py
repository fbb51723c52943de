"""First poses and starts: of the best pair of cameras, and then of one more at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from jaxtyping import Float

from blur3d.deblur.rig.adjust import Estimate
from blur3d.deblur.rig.bundle import (
    START,
    TURN,
    ZOOM,
    Points,
    Rows,
    Sightings,
    Spots,
    pose_of,
)
from blur3d.deblur.rig.first_poses import FEWEST_POINTS, paired, resection
from blur3d.deblur.rig.offsets import Guess, clear_winner, guess_offsets
from blur3d.deblur.rig.survey import Survey
from blur3d.deblur.rig.things import Thing, find_things, sighted

_RIVAL = 0.75
"""An offset is believed if no other fits this share of as many points."""
_MOST_PAIRS, _MOST_PARTNERS = 6, 3
LEAST_PARALLAX = np.radians(5)


def place(survey: Survey, estimate: Estimate, advance: Callable[[], None]) -> None:
    """Places the cameras that it can, starting from those that are placed."""
    placer = _Placer(survey, estimate)
    if not estimate.placed:
        placer.first_pair()
    while estimate.placed:
        waiting = [camera for camera in range(len(survey.reels)) if camera not in estimate.placed]
        waiting.sort(key=lambda c: -sum(len(survey.still_pairs(c, a)) for a in estimate.placed))
        if not any(map(placer.add, waiting)):
            break
        advance()
    if len(estimate.placed) > 2 and estimate.free[:, ZOOM].any():
        placer.try_alike()


def things_of(survey: Survey, estimate: Estimate, most: float) -> list[Thing]:
    tracks = [track for camera in estimate.placed for track in survey.tracks[camera]]
    return find_things(tracks, estimate.rows, most)


@dataclass
class _Placer:
    survey: Survey
    estimate: Estimate

    def __post_init__(self) -> None:
        self._guesses: dict[tuple[int, int], list[Guess]] = {}
        self._posed = not self.estimate.free[:, TURN].any()

    def guesses(self, a: int, b: int) -> list[Guess]:
        """Near the offset that the sound suggests, if that gives a clear answer."""
        if (a, b) not in self._guesses:
            tracks, still = self.survey.tracks, self.survey.still_pairs(a, b)
            known = _essential(*self.estimate.rows[[a, b]]) if self._posed else None
            for within in self.survey.windows(a, b):
                found = guess_offsets(tracks[a], tracks[b], still, within, known)
                if clear_winner(found):
                    break
            self._guesses[a, b] = found
        return self._guesses[a, b]

    def first_pair(self) -> None:
        """By what moves if that tells the offset, and else by the plates, with one start."""
        survey, estimate = self.survey, self.estimate
        if self._posed:
            estimate.placed = [0]
            return
        pairs = list(combinations(range(len(survey.reels)), 2))
        pairs.sort(key=lambda pair: -len(survey.still_pairs(*pair)))
        pairs = pairs[:: -(-len(pairs) // (2 * _MOST_PAIRS))][:_MOST_PAIRS]
        moving = ((pair, clear_winner(self.guesses(*pair))) for pair in pairs)
        still = ((pair, Guess(0, 0, 0, survey.still_pairs(*pair))) for pair in pairs)
        if best := _widest(estimate, moving) or _widest(estimate, still):
            estimate.rows, estimate.placed = best.rows, best.placed
            self.settle()

    def add(self, camera: int) -> bool:
        estimate, survey = self.estimate, self.survey
        partners = sorted(estimate.placed, key=lambda a: -len(survey.still_pairs(a, camera)))
        for partner in partners[:_MOST_PARTNERS]:
            row = self._timed(partner, camera) if self._posed else self._resected(partner, camera)
            if row is not None:
                estimate.rows[camera] = row
                estimate.placed.append(camera)
                self.settle()
                return True
        return not self._posed and any(self._tried(a, camera) for a in partners[:_MOST_PARTNERS])

    def settle(self) -> None:
        for most in (30, 10, 5) if len(self.estimate.placed) < 5 else (8,):
            self.estimate.adjust(things_of(self.survey, self.estimate, most), most)

    def try_alike(self) -> None:
        """Starts again from equal lenses. Before a wall, a wrong zoom hides in the distance."""
        estimate = self.estimate
        things = things_of(self.survey, estimate, 5)
        seen = Sightings.join([estimate.moving(things, 10), estimate.sound(estimate.still, 30)])
        held = replace(estimate, rows=estimate.rows.copy(), free=estimate.free.copy())
        held.rows[held.free[:, ZOOM], ZOOM] = np.median(estimate.rows[estimate.placed, ZOOM])
        held.free[:, ZOOM] = False
        held.adjust_to(seen, 10)
        trial = replace(held, free=estimate.free)
        if trial.adjust_to(seen, 1.5) < estimate.adjust_to(seen, 1.5):
            estimate.rows = trial.rows
        estimate.adjust(things, 5)

    def _timed(self, partner: int, camera: int) -> Rows | None:
        if not (guess := clear_winner(self.guesses(partner, camera))):
            return None
        row = self.estimate.rows[camera].copy()
        row[START] = self.estimate.rows[partner, START] + guess.offset
        return row

    def _tried(self, partner: int, camera: int) -> bool:
        """At a clear offset, adds it by what moves alone, if most of that fits after adjusting.

        A pair's space may be too warped for any camera to fit its points before that.
        """
        if not (guess := clear_winner(self.guesses(partner, camera))):
            return False
        estimate, rows = self.estimate, self.estimate.rows.copy()
        rows[camera, START] = rows[partner, START] + guess.offset
        points, spots = self._moving(self._paths(), camera, rows)
        rows[camera], _ = resection(rows[camera], points, spots, estimate.free[camera, ZOOM])
        trial = replace(estimate, rows=rows, placed=[*estimate.placed, camera])
        _Placer(self.survey, trial).settle()
        seen = trial.moving(things_of(self.survey, trial, 5), 5)
        in_three = (seen.camera == camera) & (np.bincount(seen.point)[seen.point] > 2)
        if in_three.sum() < max(FEWEST_POINTS, len(points) / 2):
            return False
        estimate.rows, estimate.placed = trial.rows, trial.placed
        estimate.covariance = trial.covariance
        return True

    def _paths(self) -> list[tuple[np.ndarray, np.ndarray]]:
        things = things_of(self.survey, self.estimate, 5)
        return [thing.path(self.estimate.rows, 5)[:2] for thing in things]

    def _moving(self, paths: list[tuple], camera: int, rows: Rows) -> tuple[Points, Spots]:
        """The paths' points, each with where the camera's tracks are at its instant."""
        tracks = self.survey.tracks[camera]
        seen = [
            (sighted(track, rows, times), places) for track in tracks for times, places in paths
        ]
        points = np.vstack([np.zeros((0, 3)), *(places[own.point] for own, places in seen)])
        return points, np.vstack([np.zeros((0, 2)), *(own.at for own, _ in seen)])

    def _resected(self, partner: int, camera: int) -> Rows | None:
        """From the known points that it sees, at the offset at which most of them fit."""
        estimate, rows = self.estimate, self.estimate.rows
        paths, still = self._paths(), estimate.still
        known = estimate.still[np.isin(still.camera, estimate.placed)]
        twice = np.bincount(known.point, minlength=still.count) > 1
        own = still[(still.camera == camera) & twice[still.point]]
        corners = (
            known[twice[known.point]].shared().triangulated(rows)[twice.cumsum()[own.point] - 1]
        )
        trials = []
        for guess in self.guesses(partner, camera):
            moved = rows.copy()
            moved[camera, START] = rows[partner, START] + guess.offset
            points, spots = self._moving(paths, camera, moved)
            points, spots = np.vstack([corners, points]), np.vstack([own.at, spots])
            row, fits = resection(moved[camera], points, spots, estimate.free[camera, ZOOM])
            trials.append((fits[len(corners) :].sum(), row))
        trials.sort(key=lambda trial: -trial[0])
        counts = [*(count for count, _ in trials), 0, 0]
        if counts[0] >= FEWEST_POINTS and counts[1] < _RIVAL * counts[0]:
            return trials[0][1]
        row, fits = resection(rows[camera], corners, own.at, estimate.free[camera, ZOOM])
        row[START] = rows[partner, START]
        return row if fits.sum() > 2 * FEWEST_POINTS else None


def _essential(a: Rows, b: Rows) -> Float[np.ndarray, "3 3"]:
    b_from_a = np.linalg.inv(pose_of(b)) @ pose_of(a)
    return np.cross(b_from_a[:3, 3], b_from_a[:3, :3].T).T


def _widest(
    estimate: Estimate, guesses: Iterable[tuple[tuple[int, int], Guess | None]]
) -> Estimate | None:
    """The first pair that stands well apart, or else the one that stands furthest."""
    widest, best = -1.0, None
    for pair, guess in guesses:
        start = guess and len(guess.pairs) >= 2 * FEWEST_POINTS and paired(estimate, *pair, guess)
        if start and start[0] > widest:
            widest, best = start
        if widest > 4 * LEAST_PARALLAX:
            break
    return best
