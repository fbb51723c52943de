"""The unit of length: the metre where two cues agree on it or the user gives it, or else none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from blur3d.deblur.capture.names import same_name
from blur3d.deblur.capture.rig import listing
from blur3d.deblur.rig.adjust.association import MultiViewTrack
from blur3d.deblur.rig.adjust.bundle import CONFIG as BUNDLE
from blur3d.deblur.rig.adjust.flights import Thrown
from blur3d.deblur.rig.adjust.uncertainty import RigState, Ruler
from blur3d.deblur.rig.cameras import CENTRE, Parameters
from blur3d.deblur.rig.cues import Ball, agreeing
from blur3d.deblur.rig.detect.stream import Stream
from blur3d.deblur.rig.known import Known
from blur3d.deblur.rig.observations import Observations
from blur3d.deblur.rig.solve import THROWS, RigSolution, Undetermined
from blur3d.errors import Blur3dError
from blur3d.measure.flight.ballistics import GRAVITY_M_S2


@dataclass(frozen=True)
class UnitConfig:
    most_error: float = 0.05
    """Of a speed, as a share. Past this, errors are no longer small enough to be linear."""
    tape_error: float = 0.005
    """Of a distance between two lenses, as a share: their centres are hard to reach."""
    click_error: float = 0.002
    """In focal lengths: about two pixels."""
    radius_error: float = 0.02
    """As a share: a ball is darker at its rim."""
    radius_error_px: float = 0.25
    """Of a ball's outline. It does not average out, since compression and light bias it."""


CONFIG = UnitConfig()


@dataclass(frozen=True)
class LengthUnit:
    length: float
    """Of the unit, in the rig's own lengths."""
    error: float
    """Of a speed in this unit, as a share."""
    source: str = ""
    """Of the metre. Empty if the unit is the distance between the first two cameras."""


def check_names(known: Known, streams: Sequence[Stream]) -> None:
    for name in *known.clicks, *(known.distance or ())[:2]:
        _camera(str(name), streams)


def find_unit(
    known: Known, solution: RigSolution, streams: Sequence[Stream], notes: list[str]
) -> LengthUnit:
    """Raises `Undetermined` if speeds are unsure in any unit. `streams` are at full size."""
    given, thrown = _given(known, solution, streams), solution.thrown
    if given and thrown:
        unit = _reconcile(given, _by_gravity(solution, thrown), solution, notes)
    else:
        unit = given or (thrown and _confirmed(solution, thrown, notes)) or _arbitrary(solution)
        _check_sure(unit)
    if unit.source:
        notes.append(
            f"the metre comes from {unit.source}; speeds are good to about {unit.error:.1%}"
        )
    else:
        notes.append(
            f"lengths are in arbitrary units, with {streams[0].name} and {streams[1].name} 1 "
            f"apart, and speeds in them are good to about {unit.error:.1%}; for metres, "
            + ("" if thrown else "film a ball that bounces on the floor or ")
            + "give --distance, --length or --ball-diameter"
        )
    return unit


def _check_sure(unit: LengthUnit) -> None:
    if not unit.error <= CONFIG.most_error:
        raise Undetermined(
            f"rigs whose speeds differ by {unit.error:.0%} explain the footage about as well; "
            f"give --intrinsics, stand the cameras 30° to 120° apart, or {THROWS}"
        )


def _measure(solution: RigSolution, ruler: Ruler, own_error: float, source: str) -> LengthUnit:
    """`own_error` is that of the unit itself, to which the rig's is added."""
    error = np.hypot(own_error, solution.posterior.speed_error(ruler))
    return LengthUnit(ruler(solution.posterior.best), float(error), source)


def _arbitrary(solution: RigSolution) -> LengthUnit:
    return _measure(solution, lambda rig: _apart(rig.cameras, 0, 1), 0, "")


def _by_gravity(solution: RigSolution, thrown: Thrown) -> LengthUnit:
    weight, error = _ball(solution.posterior.best.cameras, thrown).weight
    source = f"gravity, in {thrown.flights} flight{'s' * (thrown.flights > 1)}"
    falls_m_s2 = GRAVITY_M_S2 * weight
    return _measure(
        solution, lambda rig: float(np.linalg.norm(rig.gravity)) / falls_m_s2, error, source
    )


def _ball(cameras: Parameters, thrown: Thrown) -> Ball:
    across, ball = 2 * thrown.balls[0].radius(cameras), thrown.balls[0]
    return Ball(across, _radius_error(ball), across * thrown.drag, across * thrown.drag_error)


def _confirmed(solution: RigSolution, thrown: Thrown, notes: list[str]) -> LengthUnit | None:
    """Gravity's metre, if it is sure and another cue agrees."""
    (cameras, down), fallen = solution.posterior.best, _by_gravity(solution, thrown)
    ball, height = _ball(cameras, thrown), None
    if fallen.error > CONFIG.most_error:
        notes.append(
            f"the flights give the metre only to {fallen.error:.0%}, so that is not used; film "
            "more and higher throws of a heavy ball"
        )
        return None
    if thrown.floor is not None:
        up = -down / np.linalg.norm(down)
        height = float(np.median((cameras[:, CENTRE] - thrown.floor) @ up) + ball.diameter / 2)
    size = f"{ball.diameter / fallen.length:.3f} m across"
    if cues := agreeing(ball, height, fallen.length, fallen.error):
        source = f"{fallen.source} of a ball {size}, which agrees with {' and with '.join(cues)}"
        return replace(fallen, source=source)
    apart = _apart(cameras, 0, 1) / fallen.length
    notes.append(
        f"gravity suggests that the first two cameras are {apart:.3g} m apart and the ball is "
        f"{size}, but nothing confirms it; if that is too large, the videos are slow motion "
        "and need --fps"
    )
    return None


def _reconcile(
    given: LengthUnit, fallen: LengthUnit, solution: RigSolution, notes: list[str]
) -> LengthUnit:
    """The surer of the two. If they disagree, the user's, with the gap as a part of its error."""
    _check_sure(surer := min(given, fallen, key=lambda unit: unit.error))
    falls = np.linalg.norm(solution.posterior.best.gravity) / given.length
    notes.append(f"by {given.source}, the ball falls at {falls:.2f} m/s²")
    gap = abs(np.log(fallen.length / given.length))
    if gap < 3 * np.hypot(given.error, fallen.error):
        return surer
    notes[-1] += (
        ", so that length or the frame rate is wrong; check the length, and give --fps if the "
        "videos are slow motion"
    )
    return replace(given, error=float(np.hypot(given.error, gap)))


def _given(known: Known, solution: RigSolution, streams: Sequence[Stream]) -> LengthUnit | None:
    if known.distance:
        *names, metres = known.distance
        pair = [_camera(str(name), streams) for name in names]
        source = "the distance between the cameras"
        return _measure(
            solution, lambda rig: _apart(rig.cameras, *pair) / metres, CONFIG.tape_error, source
        )
    if length := known.length:
        ends = _ends(known, solution.posterior.best.cameras, streams)
        points, covariances = ends.locate(solution.posterior.best.cameras)
        way = points[1] - points[0]
        error = np.sqrt(way @ covariances.sum(0) @ way) / (way @ way)

        def metre(rig: RigState) -> float:
            return float(np.linalg.norm(np.diff(ends.locate(rig.cameras)[0], axis=0))) / length

        return _measure(solution, metre, error, "the length between the two points")
    if across := known.ball_diameter:
        if not solution.balls:
            raise Blur3dError(
                "--ball-diameter is given, but no ball was found; give --distance or --length"
            )
        ball, source = max(solution.balls, key=len), "the ball's diameter"
        return _measure(
            solution, lambda rig: 2 * ball.radius(rig.cameras) / across, _radius_error(ball), source
        )
    return None


def _apart(cameras: Parameters, a: int, b: int) -> float:
    return float(np.linalg.norm(cameras[a, CENTRE] - cameras[b, CENTRE]))


def _radius_error(ball: MultiViewTrack) -> float:
    radius_px = np.median(np.concatenate([track.radii for track in ball.tracks]))
    return float(np.hypot(CONFIG.radius_error, CONFIG.radius_error_px / radius_px))


def _ends(known: Known, cameras: Parameters, streams: Sequence[Stream]) -> Observations:
    indices = np.array([_camera(name, streams) for name in known.clicks])
    clicks = np.reshape(list(known.clicks.values()), (-1, 2, 2))
    xy = np.vstack(
        [streams[i].lens.straightened(own) for i, own in zip(indices, clicks, strict=True)]
    )
    ends = np.tile([0, 1], len(indices))
    seen = Observations.still(ends, indices.repeat(2), xy, CONFIG.click_error)
    if not (seen.fit(cameras, BUNDLE.gate).all() and np.ptp(seen.triangulate(cameras), 0).any()):
        raise Blur3dError(
            "the rays of --ends do not meet in two points; give the same two, in the same order, "
            "for each camera"
        )
    return seen


def _camera(name: str, streams: Sequence[Stream]) -> int:
    names = [stream.name for stream in streams]
    if (found := same_name(name, names) or same_name(name.rpartition(".")[0], names)) is None:
        raise Blur3dError(f"there is no camera {name!r}; choose from {listing(names)}")
    return names.index(found)
