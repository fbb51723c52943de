"""The 3D paths of small things, from their streaks alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from blur3d.background.pixels import Rgb
from blur3d.deblur.capture import Capture, View
from blur3d.deblur.rig.adjust.association import MultiViewTrack, associate, balls_among
from blur3d.deblur.rig.adjust.bundle import Bundle
from blur3d.deblur.rig.cameras import READOUT, Parameters, level_up, parameters_of
from blur3d.deblur.rig.detect.detections import Detections
from blur3d.deblur.rig.detect.stream import Stream
from blur3d.deblur.rig.detect.tracks import CONFIG as LINKS
from blur3d.measure.flight.fit import find_flights


@dataclass(frozen=True, eq=False)
class Path3D:
    """In the capture's frame and units. Each row is a measurement of its own."""

    instants: Float[np.ndarray, " n"]
    """In scene frames."""
    positions: Float[np.ndarray, "n 3"]
    covariances: Float[np.ndarray, "n 3 3"]
    radius: float
    colour: Float[np.ndarray, " 3"]
    """In linear light."""
    cameras: tuple[str, ...]


@threadpool_limits.wrap(limits=1)
def small_paths(
    capture: Capture, *, show: bool = False, radius_px: float = np.inf, plates: Sequence[Rgb] = ()
) -> list[Path3D]:
    """Triangulates each round thing that two cameras see move, the longest first, but no shadow.

    If no camera sees any of them smaller than `radius_px`, none is measured. `plates` in tones,
    one of any size for each view, save estimating them.
    """
    kept = [i for i, view in enumerate(capture.views) if len(view.instants) >= LINKS.fewest_blobs]
    if len(views := [capture.views[i] for i in kept]) < 2:
        return []
    streams = [
        Stream(v.name, v.clip, v.lens, v.frame_numbers, v.instants / capture.fps) for v in views
    ]
    detections = Detections.of(streams, [plates[i] for i in kept if plates], show=show)
    cameras = np.array([_parameters(view, capture.fps) for view in views])
    rig = Bundle(cameras, np.zeros(cameras.shape, bool), (*range(len(views)),))
    movers = associate(detections, rig, 1.3)  # The calibration may be a few pixels off.
    if all(np.median(track.radii) > radius_px for mover in movers for track in mover.tracks):
        return []
    found = {ball: ball.path(cameras, 4) for ball in balls_among(movers, detections)}
    found = {ball: path for ball, path in found.items() if len(path[0]) >= LINKS.fewest_blobs}
    up = level_up(cameras) if capture.up is None else capture.up

    def is_shadow(ball: MultiViewTrack) -> bool:
        """It only dims what is behind it, does not fly, and lies below something."""
        times, places, _ = found[ball]
        others = (path for other, path in found.items() if other is not ball)
        heights = (
            np.interp(times, then, there @ up, -np.inf, -np.inf) for then, there, _ in others
        )
        below = any(np.mean(height > places @ up) > 0.3 for height in heights)
        return ball.dark and below and not find_flights(*found[ball], up=up)

    paths = []
    for ball in sorted((ball for ball in found if not is_shadow(ball)), key=len, reverse=True):
        times, places, covariances = found[ball]
        colour = np.median([track.colour for track in ball.tracks], axis=0)
        names = tuple(dict.fromkeys(track.stream.name for track in ball.tracks))
        paths.append(
            Path3D(times * capture.fps, places, covariances, ball.radius(cameras), colour, names)
        )
    return paths


def _parameters(view: View, fps: float) -> Parameters:
    camera = parameters_of(view.world_from_camera)
    frames = np.multiply(view.readout, (view.width, view.height)) @ view.clip.downwards
    camera[READOUT] = frames / fps
    return camera
