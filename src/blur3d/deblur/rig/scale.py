"""The unit of length: the metre where two cues agree on it or the user gives it, or else none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from blur3d.deblur.capture.names import same_name
from blur3d.deblur.capture.rig import listing
from blur3d.deblur.rig.bundle import PLACE, Rows, Sightings
from blur3d.deblur.rig.cues import Ball, agreeing
from blur3d.deblur.rig.gravity import Gravity
from blur3d.deblur.rig.known import Known
from blur3d.deblur.rig.reel import Reel
from blur3d.deblur.rig.solve import THROWS, Solution, Undetermined
from blur3d.deblur.rig.things import Thing
from blur3d.deblur.rig.uncertainty import Ruler
from blur3d.errors import Blur3dError
from blur3d.measure.flight.ballistics import GRAVITY_M_S2

MOST_ERROR = 0.05
"""Of a speed, as a share. Past this, errors are no longer small enough to be linear."""
_TAPE_ERROR, _RADIUS_ERROR, _RADIUS_ERROR_PX = 0.005, 0.02, 0.25
_CLICK_ERROR, _MOST_CLICK_MISS = 0.002, 8
"""In focal lengths, and in those errors."""
_OUTLINES_ERROR = 0.02
"""What a rig that was found from outlines is taken to add to a speed. They give no covariance."""
_LENGTHS = "--distance, --length or --ball-diameter"


@dataclass(frozen=True)
class Scale:
    length: float
    """Of the unit, in the rig's own lengths."""
    error: float
    """Of a speed in this unit, as a share."""
    source: str = ""
    """Of the metre. Empty if the unit is the distance between the first two cameras."""


def check_names(known: Known, reels: Sequence[Reel]) -> None:
    for name in *known.clicks, *(known.distance or ())[:2]:
        _camera(str(name), reels)


def find_scale(known: Known, solution: Solution, reels: Sequence[Reel], notes: list[str]) -> Scale:
    """Raises `Undetermined` if speeds are unsure in any unit. `reels` have the clips' own size."""
    given, gravity = _given(known, solution, reels), solution.gravity
    if given and gravity:
        scale = _compared(given, _fallen(solution, gravity), gravity, notes)
    else:
        scale = given or (gravity and _confirmed(solution, gravity, notes)) or _arbitrary(solution)
        _check_sure(scale)
    if scale.source:
        notes.append(
            f"the metre comes from {scale.source}; speeds are good to about {scale.error:.1%}"
        )
    else:
        notes.append(
            f"lengths are in arbitrary units, with {reels[0].name} and {reels[1].name} 1 apart, "
            f"and speeds in them are good to about {scale.error:.1%}; for metres, "
            + ("" if gravity else "film a ball that bounces on the floor or ")
            + f"give {_LENGTHS}"
        )
    return scale


def _check_sure(scale: Scale) -> None:
    if not scale.error <= MOST_ERROR:
        raise Undetermined(
            f"rigs whose speeds differ by {scale.error:.0%} explain the footage about as well; "
            f"give --intrinsics, stand the cameras 30° to 120° apart, or {THROWS}"
        )


def _measured(solution: Solution, ruler: Ruler, own_error: float, source: str) -> Scale:
    """`own_error` is that of the unit itself, to which the rig's is added."""
    unsure = solution.uncertainty
    rig_error = _OUTLINES_ERROR if solution.by_outlines else unsure.of_speeds(ruler)
    return Scale(ruler(unsure.best), float(np.hypot(own_error, rig_error)), source)


def _arbitrary(solution: Solution) -> Scale:
    return _measured(solution, lambda rig: _apart(rig.rows, 0, 1), 0, "")


def _fallen(solution: Solution, gravity: Gravity) -> Scale:
    weight, error = _ball(solution.estimate.rows, gravity).weight
    source = f"gravity, in {gravity.flights} flight{'s' * (gravity.flights > 1)}"
    falls_m_s2 = GRAVITY_M_S2 * weight
    return _measured(
        solution, lambda rig: float(np.linalg.norm(rig.gravity)) / falls_m_s2, error, source
    )


def _ball(rows: Rows, gravity: Gravity) -> Ball:
    across, ball = 2 * gravity.balls[0].radius(rows), gravity.balls[0]
    return Ball(across, _radius_error(ball), across * gravity.drag, across * gravity.drag_error)


def _confirmed(solution: Solution, gravity: Gravity, notes: list[str]) -> Scale | None:
    """Gravity's metre, if it is sure and another cue agrees."""
    rows, fallen = solution.estimate.rows, _fallen(solution, gravity)
    ball, height = _ball(rows, gravity), None
    if fallen.error > MOST_ERROR:
        notes.append(
            f"the flights give the metre only to {fallen.error:.0%}, so that is not used; film "
            "more and higher throws of a heavy ball"
        )
        return None
    if gravity.floor is not None:
        up = -gravity.vector / np.linalg.norm(gravity.vector)
        height = float(np.median((rows[:, PLACE] - gravity.floor) @ up) + ball.diameter / 2)
    size = f"{ball.diameter / fallen.length:.3f} m across"
    if cues := agreeing(ball, height, fallen.length, fallen.error):
        source = f"{fallen.source} of a ball {size}, which agrees with {' and with '.join(cues)}"
        return replace(fallen, source=source)
    notes.append(
        f"gravity suggests that the first two cameras are {_apart(rows, 0, 1) / fallen.length:.3g} "
        f"m apart and the ball is {size}, but nothing confirms it; if that is too large, the "
        "videos are slow motion and need --fps"
    )
    return None


def _compared(given: Scale, fallen: Scale, gravity: Gravity, notes: list[str]) -> Scale:
    """The surer of the two. If they disagree, the user's, with the gap as a part of its error."""
    _check_sure(surer := min(given, fallen, key=lambda scale: scale.error))
    falls = np.linalg.norm(gravity.vector) / given.length
    notes.append(f"by {given.source}, the ball falls at {falls:.2f} m/s²")
    gap = abs(np.log(fallen.length / given.length))
    if gap < 3 * np.hypot(given.error, fallen.error):
        return surer
    notes[-1] += (
        ", so that length or the frame rate is wrong; check the length, and give --fps if the "
        "videos are slow motion"
    )
    return replace(given, error=float(np.hypot(given.error, gap)))


def _given(known: Known, solution: Solution, reels: Sequence[Reel]) -> Scale | None:
    if known.distance:
        pair, metres = [_camera(str(name), reels) for name in known.distance[:2]], known.distance[2]
        source = "the distance between the cameras"
        return _measured(
            solution, lambda rig: _apart(rig.rows, *pair) / metres, _TAPE_ERROR, source
        )
    if length := known.length:
        ends = _ends(known, solution.estimate.rows, reels)
        points, covariances = ends.located(solution.estimate.rows)
        way = points[1] - points[0]
        return _measured(
            solution,
            lambda rig: float(np.linalg.norm(np.diff(ends.located(rig.rows)[0], axis=0))) / length,
            np.sqrt(way @ covariances.sum(0) @ way) / (way @ way),
            "the length between the two points",
        )
    if across := known.ball_diameter:
        if not solution.balls:
            raise Blur3dError(
                "--ball-diameter is given, but no ball was found; give --distance or --length"
            )
        ball, source = max(solution.balls, key=len), "the ball's diameter"
        return _measured(
            solution, lambda rig: 2 * ball.radius(rig.rows) / across, _radius_error(ball), source
        )
    return None


def _apart(rows: Rows, a: int, b: int) -> float:
    return float(np.linalg.norm(rows[a, PLACE] - rows[b, PLACE]))


def _radius_error(ball: Thing) -> float:
    radius_px = np.median(np.concatenate([track.radii for track in ball.tracks]))
    return float(np.hypot(_RADIUS_ERROR, _RADIUS_ERROR_PX / radius_px))


def _ends(known: Known, rows: Rows, reels: Sequence[Reel]) -> Sightings:
    cameras = np.array([_camera(name, reels) for name in known.clicks])
    clicks = np.reshape(list(known.clicks.values()), (-1, 2, 2))
    at = np.vstack(
        [reels[camera].lens.straightened(own) for camera, own in zip(cameras, clicks, strict=True)]
    )
    seen = Sightings.still(
        np.tile([0, 1], len(cameras)), cameras.repeat(2), at, np.full(len(at), _CLICK_ERROR)
    )
    points = seen.triangulated(rows)
    if len(seen.sound(rows, points, _MOST_CLICK_MISS)) < len(seen) or not np.ptp(points, 0).any():
        raise Blur3dError(
            "the rays of --ends do not meet in two points; give the same two, in the same order, "
            "for each camera"
        )
    return seen


def _camera(name: str, reels: Sequence[Reel]) -> int:
    names = [reel.name for reel in reels]
    if (found := same_name(name, names) or same_name(name.rpartition(".")[0], names)) is None:
        raise Blur3dError(f"there is no camera {name!r}; choose from {listing(names)}")
    return names.index(found)
