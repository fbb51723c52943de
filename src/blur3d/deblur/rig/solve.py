"""Solves for a rig from its detections, or refuses.

Balls are tried first, then people, then the plates alone. All end in `adjust.bundle.adjust`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from blur3d.deblur.capture.rig import listing
from blur3d.deblur.rig.adjust.association import MultiViewTrack, associate, balls_among, inliers_of
from blur3d.deblur.rig.adjust.bundle import Bundle, adjust
from blur3d.deblur.rig.adjust.flights import Thrown, adjust_to_flights
from blur3d.deblur.rig.adjust.uncertainty import Posterior, restart
from blur3d.deblur.rig.cameras import LOG_FOCAL, RADIAL, READOUT, START
from blur3d.deblur.rig.detect.detections import Detections
from blur3d.deblur.rig.detect.silhouettes import Silhouettes, find_silhouettes
from blur3d.deblur.rig.initialise.incremental import place_cameras
from blur3d.deblur.rig.initialise.poses import CONFIG as POSES
from blur3d.deblur.rig.initialise.room import RoomView
from blur3d.deblur.rig.observations import Observations
from blur3d.deblur.rig.people import fits_to_people
from blur3d.errors import Blur3dError
from blur3d.threads import spread

THROWS = "film a ball that is thrown and bounced in several directions where all cameras see it"


@dataclass(frozen=True)
class SolveConfig:
    least_parallax_deg: float = 5
    """With less, depth hangs on errors of the lens that the model leaves out."""
    most_streaks: int = 2500
    """Bounds the time."""
    agreement: float = 0.6
    """Of people's outlines. On real footage, right rigs reach about 0.7 and wrong ones 0.3."""
    agreement_of_three: float = 0.8
    """Three cameras test a ray only once. Among several people, a wrong rig has reached 0.64."""
    held_agreement: float = 0.35
    """Enough where a calibration, the plates or the edges of four cameras hold the rig.

    It then cannot bend to fit, and wrong ones stay under 0.1.
    """
    in_step_frames: float = 0.35
    """Outlines lag and lead with a person's blur, so a start within this is not told from 0."""


CONFIG = SolveConfig()


class Undetermined(Blur3dError):
    """The footage does not fix the rig. The message says what to film."""


@dataclass(frozen=True)
class RigSolution:
    posterior: Posterior
    evidence: str
    """In words."""
    balls: Sequence[MultiViewTrack] = ()
    thrown: Thrown | None = None


def solve(
    detections: Detections, given: Bundle, timed: bool, advance: Callable[[], None]
) -> RigSolution:
    """Gravity is used only if the clips are `timed` in seconds."""
    bundle, streams = place_cameras(detections, given, advance), detections.streams
    lost = [stream.name for index, stream in enumerate(streams) if index not in bundle.placed]
    if not lost and (solution := _from_balls(detections, bundle, timed)):
        return solution
    still = bundle.inliers(detections.still)
    fewest = np.bincount(still.camera, minlength=len(streams)).min()
    if by_plates := fewest >= 3 * POSES.fewest_points:
        _check_apart(still, bundle)
    views = [v for v in spread(lambda own: find_silhouettes(*own), enumerate(streams)) if v]
    if len(views) == len(streams) and (given.posed or not _is_ball(detections, views)):
        return _from_people(
            detections, views, *(bundle, still) if by_plates else (given, still[:0])
        )
    if by_plates and detections.in_step and not any(detections.tracks):
        best, rivals = restart(bundle, [still], still)
        evidence = f"{still.count} details of the background; the clips are taken to start together"
        return RigSolution(Posterior.of(best, still, rivals), evidence)
    if by_plates:
        raise Undetermined(f"what moves does not tell when each camera started; {THROWS}")
    if not any(detections.tracks):
        raise Undetermined(
            "no ball, and no whole person, is seen to move in all views; set the cameras on "
            f"tripods, and {THROWS}"
        )
    if len(bundle.placed) > 1 and lost:
        raise Undetermined(
            f"{listing(lost)} shares too little of what moves with the others; remove it, or "
            f"{THROWS}"
        )
    raise Undetermined(
        "what moves does not fix the cameras: one straight throw fits many rigs, and so do cameras "
        f"side by side; stand them 30° to 120° apart as seen from the subject, and {THROWS}"
    )


def _from_balls(detections: Detections, bundle: Bundle, timed: bool) -> RigSolution | None:
    movers = sorted(associate(detections, bundle), key=lambda mover: (mover.dark, -len(mover)))
    before = np.cumsum([0, *map(len, movers)])[:-1]
    balls = balls_among(movers[: np.searchsorted(before, CONFIG.most_streaks)], detections)
    solid = [ball for ball in balls if not ball.dark] or balls
    if (moving := inliers_of(solid, bundle, 1.7)).count < POSES.fewest_points:
        return None
    bundle = adjust(bundle, [moving, bundle.inliers(detections.still, 1.7)], (1.3, 10)).bundle
    moving, still = inliers_of(solid, bundle), bundle.inliers(detections.still)
    best, rivals = restart(bundle, [moving, still], moving)
    flown = adjust_to_flights(best.bundle, balls, detections.still) if timed else None
    posterior, thrown = flown or (Posterior.of(best, moving, rivals), None)
    if len(set(posterior.subject.camera)) < len(detections.streams) and not detections.in_step:
        return None
    _check_apart(posterior.subject, replace(bundle, cameras=posterior.best.cameras))
    _snap_starts(detections, posterior, 3 * posterior.errors[:, START])
    used = thrown.balls if thrown else solid
    evidence = (
        f"{sum(map(len, used))} streaks of a ball and {still.count} details of the background"
    )
    return RigSolution(posterior, evidence, used, thrown)


def _from_people(
    detections: Detections, views: list[Silhouettes], bundle: Bundle, still: Observations
) -> RigSolution:
    held = bool(bundle.placed) or bundle.posed
    if len(views) < 3 and not held:
        raise Undetermined(
            "two cameras that share little background are not fixed by a large subject; add a "
            f"third, or {THROWS}"
        )
    bundle = bundle.with_values((bundle.free[:, READOUT], READOUT), 0).holding(np.s_[:, READOUT])
    bundle, fits = bundle if len(still) else bundle.holding(np.s_[:, RADIAL]), []
    pairs = () if bundle.posed else enumerate(zip(views, bundle.free, strict=True))
    rooms = {camera: room for camera, own in pairs if (room := RoomView.of(*own))}
    held |= sum(room.is_square for room in rooms.values()) == len(views) > 3
    for fit in fits_to_people(detections, views, rooms, bundle, still):
        sure = CONFIG.agreement_of_three if fit.several and len(views) == 3 else CONFIG.agreement
        least = CONFIG.held_agreement if held else sure
        if fit.agreement >= least:
            fits.append(fit)
        if fit.agreement >= (least if detections.in_step else sure):
            break
    if not (best := max(fits, key=lambda fit: fit.agreement, default=None)):
        raise Undetermined(
            "the people's outlines do not agree between the cameras; clap once, and let them walk "
            f"about a few steps apart, whole in every view; add a camera, or {THROWS}"
        )
    focals = best.adjustment.bundle.cameras[:, LOG_FOCAL]
    if any(room.denies(focals[camera]) for camera, room in rooms.items()):
        raise Undetermined(
            "the people's outlines and the room's edges disagree on a lens; give --intrinsics, or "
            + THROWS
        )
    _check_apart(best.landmarks, best.adjustment.bundle)
    posterior = Posterior.of(best.adjustment, best.landmarks)
    _snap_starts(detections, posterior, CONFIG.in_step_frames * detections.streams[0].interval)
    return RigSolution(posterior, "people's outlines" + " and the room's edges" * best.square)


def _is_ball(detections: Detections, views: list[Silhouettes]) -> bool:
    """A ball's outlines agree in every rig that fits its centre, so they tell nothing more."""
    shares = []
    for view, tracks in zip(views, detections.tracks, strict=True):
        is_round = []
        for figure in view.figures or view.parted:
            times, own = figure.track.times, np.zeros(len(figure.track), bool)
            middles = np.mean([mark.path(times) for mark in figure.landmarks], axis=0)
            for track in tracks:
                radius = np.median(track.radii) / track.stream.lens.camera.fx
                apart = np.linalg.norm(track.path(times) - middles, axis=1)
                own |= track.covers(times) & (apart < radius)
            is_round += own.tolist()
        shares.append(np.mean(is_round))
    return bool(np.median(shares) > 0.5)


def _snap_starts(detections: Detections, posterior: Posterior, within: np.ndarray | float) -> None:
    """Gives clips that look triggered together one start, unless they clearly differ."""
    starts = posterior.best.cameras[:, START]
    if detections.in_step and (np.abs(starts) <= within).all():
        starts[:] = 0


def _check_apart(seen: Observations, bundle: Bundle) -> None:
    if seen.count and not bundle.posed:
        degrees = np.degrees(np.median(seen.parallax(bundle.cameras)))
        if degrees < CONFIG.least_parallax_deg:
            raise Undetermined(
                f"the cameras stand side by side, {degrees:.0f}° apart as seen from the subject, "
                "which gives no depth; stand them 30° to 120° apart"
            )
