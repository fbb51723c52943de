"""Running the checks over a capture."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from blur3d.deblur.capture import Capture, View
from blur3d.deblur.rig.drift import drift_px
from blur3d.deblur.rig.matches import LONGEST_SIDE_PX, Features, shrunk
from blur3d.deblur.rig.witnesses import TOLERANCE_PX, Witnesses
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.progress import progress
from blur3d.threads import spread

_PAIRS = 300
"""Small rigs compare all their pairs, which also finds cameras whose videos were swapped."""
_MOST_FRAMES = 24


@dataclass(frozen=True)
class CameraCheck:
    """Lengths are in the view's pixels; None means that its pictures cannot tell."""

    name: str
    misfit_px: float | None
    """How far most details are from where the other cameras put them."""
    drift_px: float | None
    """How far the picture slides during the clip."""
    tolerance_px: float

    @property
    def moving(self) -> bool:
        return (self.drift_px or 0) > self.tolerance_px

    @property
    def misposed(self) -> bool:
        return (self.misfit_px or 0) > self.tolerance_px and not self.moving


@dataclass(frozen=True, eq=False)
class Inspection:
    capture: Capture
    cameras: tuple[CameraCheck, ...]
    points: Float[np.ndarray, "n 3"]
    """Details of the scene on which well-posed cameras agree."""
    colours: UInt8[np.ndarray, "n 3"]


def inspect_capture(capture: Capture, *, show: bool = False) -> Inspection:
    """Checks that each camera stands still, and that its pose fits what the others see."""
    with progress("Reading", len(capture.views), show=show) as advance:

        def survey(view: View) -> tuple[Viewpoint, Features, float | None]:
            surveyed = _survey(view)
            advance()
            return surveyed

        views, features, drifts = zip(*spread(survey, capture.views), strict=True)
    witnesses = Witnesses(views, features)
    pairs = witnesses.pairs(_PAIRS)
    with progress("Matching", len(pairs), show=show) as advance:
        for pair in pairs:
            witnesses.compare(*pair)
            advance()
    cameras = tuple(map(_check, capture.views, witnesses.misfits_px(), drifts))
    sound = {index for index, check in enumerate(cameras) if not (check.misposed or check.moving)}
    return Inspection(capture, cameras, *witnesses.cloud(sound))


def _survey(view: View) -> tuple[Viewpoint, Features, float | None]:
    count = len(view.frame_numbers)
    step = math.ceil(count / _MOST_FRAMES)
    sampled = view.frames(slice((count - 1) % step, None, step))
    frames = [shrunk(frame) for frame in sampled]
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]
    middle = frames[len(frames) // 2]
    viewpoint = Viewpoint(view.camera, view.world_from_camera, view.width, view.height)
    drift = drift_px(greys) if count > 1 else None
    return viewpoint.resized(*middle.shape[1::-1]), Features.of(middle), drift


def _check(view: View, misfit: float | None, drift: float | None) -> CameraCheck:
    scale = _shrinkage(view)
    return CameraCheck(
        view.name, misfit and misfit * scale, drift and drift * scale, TOLERANCE_PX * scale
    )


def _shrinkage(view: View) -> float:
    return max(1, max(view.width, view.height) / LONGEST_SIDE_PX)
