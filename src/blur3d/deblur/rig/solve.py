"""From a survey of the footage to cameras that it bears out, or to a refusal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from blur3d.deblur.capture.rig import listing
from blur3d.deblur.rig.adjust import Estimate
from blur3d.deblur.rig.bundle import START, TURN, Sightings
from blur3d.deblur.rig.figures import Figure
from blur3d.deblur.rig.gravity import Gravity, adjust_to_flights
from blur3d.deblur.rig.people import landmarks, loosely_adjusted, place_around
from blur3d.deblur.rig.placing import LEAST_PARALLAX, parallax, place, things_of
from blur3d.deblur.rig.rhythm import likely_starts
from blur3d.deblur.rig.survey import Survey
from blur3d.deblur.rig.things import Thing
from blur3d.errors import Blur3dError
from blur3d.threads import spread

_MOST_STREAKS = 2500
_FEWEST_POINTS = 12
_MOST_TURN_ERROR = np.radians(2)
_MOST_TRIES, _LEAST_AGREEMENT, _GOOD_AGREEMENT = 5, 0.75, 0.8
"""Of outlines. On real footage, right rigs reached 0.83 and wrong ones 0.69."""
_IN_STEP_FRAMES = 0.35
"""Without a ball, a smaller offset between clips that look triggered together is not believed."""
_THROWS = "film a ball that is thrown and bounced in several directions where all cameras see it"


class Undetermined(Blur3dError):
    """The footage does not fix the rig. The message says what to film."""


@dataclass(frozen=True)
class Solution:
    estimate: Estimate
    seen: Sightings
    """The subject's points, or the plates' if there is none."""
    evidence: str
    balls: list[Thing] = field(default_factory=list)
    gravity: Gravity | None = None


def solve(survey: Survey, given: Estimate, timed: bool, advance: Callable[[], None]) -> Solution:
    """By balls if it can, else by the plates alone or with a large subject.

    Gravity is used only if the clips are `timed` in seconds.
    """
    estimate = replace(given, rows=given.rows.copy(), placed=[])
    place(survey, estimate, advance)
    lost = [reel.name for index, reel in enumerate(survey.reels) if index not in estimate.placed]
    still = estimate.sound(estimate.still, 4)
    if not lost:
        solution = _by_balls(survey, estimate, timed)
        _check_apart(solution.seen if solution else still, estimate)
        if solution:
            return _checked(solution)
        if np.bincount(still.camera, minlength=len(survey.reels)).min() < 3 * _FEWEST_POINTS:
            lost = [reel.name for reel in survey.reels[1:]]
        elif survey.in_step and _together(survey, estimate, estimate.errors[:, START]):
            return _checked(Solution(estimate, still, f"{still.count} details of the background"))
    start = replace(given, rows=given.rows.copy(), placed=[]) if lost else estimate
    if solution := _by_figures(survey, start, still[:0] if lost else still, advance):
        return solution
    if estimate.placed and lost:
        raise Undetermined(
            f"too little that moves is seen both by {listing(lost)} and by the other cameras; "
            f"{_THROWS}"
        )
    if not any(survey.tracks):
        raise Undetermined(
            "nothing is seen to move, or the cameras move themselves; fix them on tripods and "
            f"{_THROWS}"
        )
    raise Undetermined(
        "what moves does not fix the cameras: one straight throw fits many rigs, and so do cameras "
        f"side by side; stand them 30° to 120° apart as seen from the subject, and {_THROWS}"
    )


def _by_balls(survey: Survey, estimate: Estimate, timed: bool) -> Solution | None:
    things = sorted(things_of(survey, estimate, 5), key=lambda thing: (thing.dark, -len(thing)))
    before = np.cumsum([0, *map(len, things)])[:-1]
    balls = survey.balls(things[: np.searchsorted(before, _MOST_STREAKS)])
    solid = [ball for ball in balls if not ball.dark] or balls
    if estimate.moving(solid, 10).count < _FEWEST_POINTS:
        return None
    estimate.adjust(solid, 10)
    gravity = adjust_to_flights(estimate, balls, 6) if timed else None
    if not gravity:
        estimate.adjust(solid, 5)
    balls = list(gravity.balls) if gravity else solid
    seen, still = estimate.moving(balls, 6), estimate.sound(estimate.still, 4)
    if len(set(seen.camera)) < len(survey.reels) and not survey.in_step:
        return None
    evidence = (
        f"{sum(map(len, balls))} streaks of a ball and {still.count} details of the background"
    )
    return Solution(estimate, seen, evidence, balls, gravity)


def _by_figures(
    survey: Survey, estimate: Estimate, still: Sightings, advance: Callable[[], None]
) -> Solution | None:
    found = spread(lambda own: Figure.of(*own, advance), enumerate(survey.reels))
    if len(figures := [figure for figure in found if figure]) < len(found):
        return None
    if len(figures) < 3 and not estimate.placed and estimate.free[:, TURN].any():
        raise Undetermined(
            "two cameras that share little background are not fixed by a large subject; add a "
            f"third, or {_THROWS}"
        )
    share, square, best = 0.0, False, estimate
    for starts in islice(_starts_to_try(survey, figures), _MOST_TRIES):
        trial = replace(estimate, rows=estimate.rows.copy())
        if (agreement := _outlined(trial, figures, starts, still))[0] > share:
            (share, square), best = agreement, trial
        if share >= _GOOD_AGREEMENT:
            break
    if share < _LEAST_AGREEMENT:
        raise Undetermined(
            f"at best {share:.0%} of the subject's outline agrees between the cameras; film one "
            f"person who claps once and then moves about, whole in every view, or {_THROWS}"
        )
    _check_apart(seen := landmarks(figures, best.rows), best)
    if survey.in_step:
        _together(survey, best, np.zeros(len(figures)))
    evidence = f"a subject's outlines, {share:.0%} of which agree"
    return Solution(best, seen, evidence + ", and the background's edges" * square)


def _starts_to_try(survey: Survey, figures: list[Figure]) -> Iterator[np.ndarray]:
    if survey.in_step:
        yield np.zeros(len(figures))
    windows = [next(survey.windows(0, camera)) for camera in range(len(figures))]
    if np.isfinite(windows[1:]).any():
        yield from likely_starts(figures, windows)[:2]
    yield from likely_starts(figures, [(-np.inf, np.inf)] * len(figures))


def _outlined(
    estimate: Estimate, figures: list[Figure], starts: np.ndarray, still: Sightings
) -> tuple[float, bool]:
    from blur3d.deblur.rig.outlines import adjust_to_outlines  # It needs PyTorch.

    estimate.rows[:, START] = starts
    if (
        np.bincount(landmarks(figures, estimate.rows).camera, minlength=len(figures)).min()
        < _FEWEST_POINTS
    ):
        return 0, False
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
        if moved < 1 or agreement.share < 0.6:
            break
    return agreement


def _together(survey: Survey, estimate: Estimate, errors: np.ndarray) -> bool:
    """Sets the starts to one, unless they clearly differ."""
    starts = estimate.rows[:, START] - np.median(estimate.rows[:, START])
    if (np.abs(starts) > _IN_STEP_FRAMES * survey.reels[0].interval + 3 * errors).any():
        return False
    estimate.rows[:, START] = 0
    return True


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


def _checked(solution: Solution) -> Solution:
    if (error := solution.estimate.errors[:, TURN].max()) > _MOST_TURN_ERROR:
        raise Undetermined(
            f"the footage fixes the cameras' directions only to {np.degrees(error):.0f}°; give "
            f"--intrinsics, add a camera, or {_THROWS}"
        )
    return solution
