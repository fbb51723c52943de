"""Running the checks over a capture."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, UInt8

from blur3d.background.pixels import srgb_to_tone, thumbnail, thumbnail_scale
from blur3d.background.registration import drift_px
from blur3d.deblur.capture import Capture, View
from blur3d.deblur.rig.detect.features import CONFIG, Features
from blur3d.deblur.rig.reprojection import ReprojectionCheck, likely_pairs
from blur3d.progress import progress
from blur3d.threads import spread

_PAIRS = 300
"""Small rigs compare all their pairs, which also finds cameras whose videos were swapped."""
_MOST_FRAMES = 24
"""Of a clip, in which drift is sought."""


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

        def read(view: View) -> tuple[Features, float | None]:
            found = _read(view)
            advance()
            return found

        features, drifts = zip(*spread(read, capture.views), strict=True)
    poses = [view.world_from_camera for view in capture.views]
    pairs = likely_pairs(poses, _PAIRS)
    with progress("Matching", len(pairs), show=show) as advance:
        matched = ReprojectionCheck.of(poses, features, pairs, advance)
    cameras = tuple(map(_check, capture.views, features, matched.misfits_px(), drifts))
    sound = np.array([not (check.misposed or check.moving) for check in cameras])
    return Inspection(capture, cameras, *matched.cloud(sound))


def _read(view: View) -> tuple[Features, float | None]:
    """The middle frame's features, and the drift over the clip."""
    count = len(view.frame_numbers)
    step = math.ceil(count / _MOST_FRAMES)
    numbers, tones = range((count - 1) % step, count, step), []
    for index, frame in enumerate(view.frames(slice(numbers.start, None, step))):
        tones.append(srgb_to_tone(thumbnail(frame)))
        if index == len(numbers) // 2:
            features = Features.of(frame, view.camera)
    drift = drift_px(tones) if count > 1 else None
    return features, drift and drift * thumbnail_scale((view.height, view.width))


def _check(
    view: View, features: Features, misfit: float | None, drift: float | None
) -> CameraCheck:
    scale = view.camera.fx / features.focal_px
    return CameraCheck(view.name, misfit and misfit * scale, drift, CONFIG.tolerance_px * scale)
