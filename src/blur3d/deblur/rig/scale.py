"""The metre, from gravity or from a length that the user gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from blur3d.deblur.capture.names import same_name
from blur3d.deblur.capture.rig import listing
from blur3d.deblur.rig.adjust import Estimate
from blur3d.deblur.rig.ballistics import GRAVITY_M_S2
from blur3d.deblur.rig.bundle import PLACE, TURN, Sightings
from blur3d.deblur.rig.gravity import Gravity
from blur3d.deblur.rig.known import Known
from blur3d.deblur.rig.reel import Reel
from blur3d.deblur.rig.things import Thing
from blur3d.errors import Blur3dError

_MOST_DOUBT = 0.05
"""Gravity that leaves a speed less sure than this gives no metres."""
_BALLS_M = 0.008, 1.2
"""Gravity that makes a ball smaller or larger is not what moves it, or the frame rate is wrong."""
_TAPE_ERROR, _RADIUS_ERROR, _RADIUS_ERROR_PX = 0.005, 0.02, 0.25
_CLICK_ERROR, _MOST_CLICK_MISS = 0.002, 8
"""In focal lengths, and in those errors."""
_LEAST_RIG_ERROR = 0.02
"""What a rig that was found without a ball is taken to add to a speed."""
_DISAGREEMENT = 0.1


@dataclass(frozen=True)
class Scale:
    metre: float
    """In the rig's own lengths."""
    error: float
    source: str


def check_names(known: Known, reels: Sequence[Reel]) -> None:
    for name in *known.clicks, *(known.distance or ())[:2]:
        _camera(str(name), reels)


def find_scale(
    known: Known,
    gravity: Gravity | None,
    estimate: Estimate,
    reels: Sequence[Reel],
    balls: Sequence[Thing],
    notes: list[str],
) -> Scale | None:
    """The surer of the two. Where they disagree, the user's. `reels` are in the clips' own size."""
    given, fallen = _given(known, estimate, reels, balls), None
    if gravity:
        metre = float(np.linalg.norm(gravity.vector)) / GRAVITY_M_S2
        across = 2 * np.median([ball.radius(estimate.rows) for ball in gravity.balls]) / metre
        if not _BALLS_M[0] < across < _BALLS_M[1]:
            notes.append(
                f"by gravity the ball would be {across:.2g} m across, so that is not used; if the "
                "videos are slow motion, give --fps"
            )
        elif gravity.scale_error > _MOST_DOUBT:
            notes.append(
                f"the flights give the metre only to {gravity.scale_error:.0%}, so that is not "
                "used; film more and higher throws"
            )
        else:
            flights = f"{gravity.flights} flight{'s' * (gravity.flights > 1)}"
            fallen = Scale(
                metre, gravity.scale_error, f"gravity, in {flights} of a ball {across:.3f} m across"
            )
    if not (given and fallen):
        return given or fallen
    notes.append(
        f"by {given.source}, gravity is {GRAVITY_M_S2 * fallen.metre / given.metre:.2f} m/s²"
    )
    if abs(np.log(fallen.metre / given.metre)) > max(_DISAGREEMENT, 3 * given.error):
        notes[-1] += "; check that length and the frame rate"
        return given
    return min(given, fallen, key=lambda scale: scale.error)


def _given(
    known: Known, estimate: Estimate, reels: Sequence[Reel], balls: Sequence[Thing]
) -> Scale | None:
    rows = estimate.rows
    warp = float(estimate.errors[:, TURN].max()) if balls else _LEAST_RIG_ERROR
    if known.distance:
        *names, metres = known.distance
        first, second = rows[[_camera(str(name), reels) for name in names], PLACE]
        error = np.hypot(_TAPE_ERROR, 1.5 * warp)
        return Scale(
            float(np.linalg.norm(first - second)) / metres,
            error,
            "the distance between the cameras",
        )
    if known.length:
        ends, covariances = _ends(known, estimate, reels)
        length = float(np.linalg.norm(way := ends[1] - ends[0]))
        error = np.hypot(np.sqrt(way @ covariances.sum(0) @ way) / length**2, warp)
        return Scale(length / known.length, error, "the length between the two points")
    if known.ball_diameter:
        if not balls:
            raise Blur3dError(
                "--ball-diameter is given, but no ball was found; give --distance or --length"
            )
        ball = max(balls, key=lambda ball: sum(map(len, ball.tracks)))
        error = np.hypot(_RADIUS_ERROR, _RADIUS_ERROR_PX / np.median(ball.tracks[0].radii))
        return Scale(
            2 * ball.radius(rows) / known.ball_diameter,
            np.hypot(error, warp),
            "the ball's diameter",
        )
    return None


def _ends(known: Known, estimate: Estimate, reels: Sequence[Reel]) -> tuple[np.ndarray, np.ndarray]:
    cameras = np.array([_camera(name, reels) for name in known.clicks])
    clicks = np.reshape(list(known.clicks.values()), (-1, 2, 2))
    at = np.vstack(
        [reels[camera].lens.straightened(own) for camera, own in zip(cameras, clicks, strict=True)]
    )
    seen = Sightings.still(
        np.tile([0, 1], len(cameras)), cameras.repeat(2), at, np.full(len(at), _CLICK_ERROR)
    )
    points = seen.triangulated(estimate.rows)
    if (
        len(seen.sound(estimate.rows, points, _MOST_CLICK_MISS)) < len(seen)
        or not np.ptp(points, axis=0).any()
    ):
        raise Blur3dError(
            "the rays of --ends do not meet in two points; give the same two, in the same order, "
            "for each camera"
        )
    return seen.located(estimate.rows)


def _camera(name: str, reels: Sequence[Reel]) -> int:
    names = [reel.name for reel in reels]
    if (found := same_name(name, names) or same_name(name.rpartition(".")[0], names)) is None:
        raise Blur3dError(f"there is no camera {name!r}; choose from {listing(names)}")
    return names.index(found)
