"""From a survey of the footage to cameras that it bears out, or to a refusal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from blur3d.deblur.capture.rig import listing
from blur3d.deblur.rig.adjust import Estimate
from blur3d.deblur.rig.bundle import START, TURN, Sightings
from blur3d.deblur.rig.figures import Figure
from blur3d.deblur.rig.first_poses import parallax
from blur3d.deblur.rig.gravity import Gravity, adjust_to_flights
from blur3d.deblur.rig.people import landmarks, loosely_adjusted, place_around
from blur3d.deblur.rig.placing import LEAST_PARALLAX, place, things_of
from blur3d.deblur.rig.rhythm import likely_starts
from blur3d.deblur.rig.survey import Survey
from blur3d.deblur.rig.things import Thing
from blur3d.deblur.rig.uncertainty import Uncertainty, search_by_points
from blur3d.errors import Blur3dError
from blur3d.threads import spread

if TYPE_CHECKING:
    from blur3d.deblur.rig.outlines import Agreement

_MOST_STREAKS = 2500
_FEWEST_POINTS, _FEWEST_INSTANTS = 12, 8
_MOST_TURN_ERROR = np.radians(2)
_MOST_TRIES, _LEAST_AGREEMENT, _GOOD_AGREEMENT = 5, 0.55, 0.65
"""Of outlines. On real footage, right rigs reach about 0.75 and wrong ones 0.2."""
_HELD_AGREEMENT = 0.35
"""Enough where a calibration or the plates hold the cameras, which then cannot bend to fit."""
_PLACING_ZOOMS = 0.5
"""A first pair needs a firmer prior on its focal lengths, or its space is too warped to add to."""
_PHONE_ZOOMS = 0.35
"""Outlines are descended in steps of their prior: from a phone's wide lens to its double."""
_IN_STEP_FRAMES = 0.35
"""How well outlines tell a start."""
THROWS = "film a ball that is thrown and bounced in several directions where all cameras see it"


class Undetermined(Blur3dError):
    """The footage does not fix the rig. The message says what to film."""


@dataclass(frozen=True)
class Solution:
    estimate: Estimate
    uncertainty: Uncertainty
    evidence: str
    balls: list[Thing] = field(default_factory=list)
    gravity: Gravity | None = None
    by_outlines: bool = False


def solve(survey: Survey, given: Estimate, timed: bool, advance: Callable[[], None]) -> Solution:
    """By balls if it can, else by a large subject, else by the plates alone.

    Gravity is used only if the clips are `timed` in seconds.
    """
    estimate = replace(given, rows=given.rows.copy(), placed=[], zoom_spread=_PLACING_ZOOMS)
    place(survey, estimate, advance)
    estimate.zoom_spread = given.zoom_spread
    lost = [reel.name for index, reel in enumerate(survey.reels) if index not in estimate.placed]
    if not lost and (solution := _by_balls(survey, estimate, timed)):
        return solution
    still = estimate.sound(estimate.still, 4)
    fewest = np.bincount(still.camera, minlength=len(survey.reels)).min()
    if by_plates := not lost and fewest >= 3 * _FEWEST_POINTS:
        _check_apart(still, estimate)
    start = estimate if by_plates else replace(given, rows=given.rows.copy(), placed=[])
    found = spread(lambda own: Figure.of(*own, advance), enumerate(survey.reels))
    figures = [figure for figure in found if figure]
    if len(figures) == len(found) and not (given.free[:, TURN].any() and _is_ball(survey, figures)):
        return _by_figures(survey, start, figures, still if by_plates else still[:0])
    if by_plates and survey.in_step and not any(survey.tracks):
        evidence = f"{still.count} details of the background; the clips are taken to start together"
        uncertainty = search_by_points(estimate, [], 4)
        _check_sure(estimate)
        return Solution(estimate, uncertainty, evidence)
    if by_plates:
        raise Undetermined(f"what moves does not tell when each camera started; {THROWS}")
    if not any(survey.tracks):
        raise Undetermined(
            "no ball, and no whole person, is seen to move in all views; set the cameras on "
            f"tripods, and {THROWS}"
        )
    if len(estimate.placed) > 1 and lost:
        raise Undetermined(
            f"{listing(lost)} shares too little of what moves with the others; remove it, or "
            f"{THROWS}"
        )
    raise Undetermined(
        "what moves does not fix the cameras: one straight throw fits many rigs, and so do cameras "
        f"side by side; stand them 30° to 120° apart as seen from the subject, and {THROWS}"
    )


def _is_ball(survey: Survey, figures: list[Figure]) -> bool:
    """A ball's outlines agree in every rig that fits its centre, so they tell nothing more."""
    shares = []
    for figure, tracks in zip(figures, survey.tracks, strict=True):
        times, is_round = figure.times, np.zeros(len(figure.times), bool)
        middles = np.mean([mark.path(times) for mark in figure.landmarks], axis=0)
        for track in tracks:
            apart_px = (
                np.linalg.norm(track.path(times) - middles, axis=1) * track.reel.lens.camera.fx
            )
            is_round |= track.covers(times) & (apart_px < np.median(track.radii))
        shares.append(is_round.mean())
    return bool(np.median(shares) > 0.5)


def _by_balls(survey: Survey, estimate: Estimate, timed: bool) -> Solution | None:
    things = sorted(things_of(survey, estimate, 5), key=lambda thing: (thing.dark, -len(thing)))
    before = np.cumsum([0, *map(len, things)])[:-1]
    balls = survey.balls(things[: np.searchsorted(before, _MOST_STREAKS)])
    solid = [ball for ball in balls if not ball.dark] or balls
    if estimate.moving(solid, 10).count < _FEWEST_POINTS:
        return None
    estimate.adjust(solid, 10)
    uncertainty = search_by_points(estimate, solid, 6)
    flown = adjust_to_flights(estimate, balls, 6) if timed else None
    gravity, uncertainty = flown or (None, uncertainty)
    balls = list(gravity.balls) if gravity else solid
    seen, still = estimate.moving(balls, 6), estimate.sound(estimate.still, 4)
    if len(set(seen.camera)) < len(survey.reels) and not survey.in_step:
        return None
    _check_apart(seen, estimate)
    _set_together(survey, estimate, 3 * estimate.errors[:, START])
    evidence = (
        f"{sum(map(len, balls))} streaks of a ball and {still.count} details of the background"
    )
    return Solution(estimate, uncertainty, evidence, balls, gravity)


def _by_figures(
    survey: Survey, estimate: Estimate, figures: list[Figure], still: Sightings
) -> Solution:
    held = bool(estimate.placed) or not estimate.free[:, TURN].any()
    if len(figures) < 3 and not held:
        raise Undetermined(
            "two cameras that share little background are not fixed by a large subject; add a "
            f"third, or {THROWS}"
        )
    share, square, best = 0.0, False, estimate
    for starts in islice(_starts_to_try(survey, figures), _MOST_TRIES):
        trial = replace(estimate, rows=estimate.rows.copy(), zoom_spread=_PHONE_ZOOMS)
        found = _outlined(trial, figures, starts, still)
        if found and found.share > share:
            share, square, best = found.share, found.square, trial
        if share >= (_HELD_AGREEMENT if held and survey.in_step else _GOOD_AGREEMENT):
            break
    if share < (_HELD_AGREEMENT if held else _LEAST_AGREEMENT):
        raise Undetermined(
            "the subject's outlines do not agree between the cameras; film one person who claps "
            f"once and then moves about, whole in every view, or {THROWS}"
        )
    if len(figures) < 3 and not square:  # Two silhouettes leave the focal lengths open.
        _check_sure(best)
    _check_apart(seen := landmarks(figures, best.rows), best)
    _set_together(survey, best, _IN_STEP_FRAMES * survey.reels[0].interval)
    evidence = "a subject's outlines" + " and the background's edges" * square
    return Solution(best, Uncertainty.of(best, seen), evidence, by_outlines=True)


def _starts_to_try(survey: Survey, figures: list[Figure]) -> Iterator[np.ndarray]:
    if survey.in_step:
        yield np.zeros(len(figures))
    windows = [next(survey.windows(0, camera)) for camera in range(len(figures))]
    if np.isfinite(windows[1:]).any():
        yield from likely_starts(figures, windows)[:2]
    yield from likely_starts(figures, [(-np.inf, np.inf)] * len(figures))


def _outlined(
    estimate: Estimate, figures: list[Figure], starts: np.ndarray, still: Sightings
) -> "Agreement | None":
    from blur3d.deblur.rig.outlines import adjust_to_outlines  # It needs PyTorch.

    estimate.rows[:, START] = starts
    if not _overlap(figures, estimate):
        return None
    if not estimate.free[:, TURN].any():
        estimate.placed = list(range(len(figures)))
    elif not estimate.placed:
        place_around(estimate, figures)
    estimate.rows[:, START] -= starts[estimate.placed[0]]
    for _ in range(3):  # Each round reaches only a few frames from its starts.
        before = estimate.rows[:, START].copy()
        loosely_adjusted(estimate, figures, still)
        agreement = adjust_to_outlines(estimate, figures)
        moved = np.ptp(estimate.rows[:, START] - before) / figures[0].reel.interval
        if not _overlap(figures, estimate):
            return None
        if moved < 1 or agreement.share < 0.1:
            break
    return agreement


def _overlap(figures: list[Figure], estimate: Estimate) -> bool:
    return len(np.unique(landmarks(figures, estimate.rows).instant)) >= _FEWEST_INSTANTS


def _set_together(survey: Survey, estimate: Estimate, doubt_s: np.ndarray | float) -> None:
    """Clips that look triggered together get one start, unless they clearly differ."""
    if survey.in_step and (np.abs(estimate.rows[:, START]) <= doubt_s).all():
        estimate.rows[:, START] = 0


def _check_apart(seen: Sightings, estimate: Estimate) -> None:
    if (
        estimate.free[:, TURN].any()
        and seen.count
        and (angle := parallax(seen, estimate.rows)) < LEAST_PARALLAX
    ):
        raise Undetermined(
            f"the cameras stand side by side, {np.degrees(angle):.0f}° apart as seen from the "
            "subject, which gives no depth; stand them 30° to 120° apart"
        )


def _check_sure(estimate: Estimate) -> None:
    if (error := estimate.errors[:, TURN].max()) > _MOST_TURN_ERROR:
        raise Undetermined(
            f"the footage fixes the cameras' directions only to {np.degrees(error):.0f}°; give "
            f"--intrinsics, add a camera, or {THROWS}"
        )
