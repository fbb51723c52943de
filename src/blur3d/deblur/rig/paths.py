"""The 3D paths of small things, from their streaks alone."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from blur3d.deblur.capture import Capture, View
from blur3d.deblur.rig.bundle import READOUT, Rows, row_of
from blur3d.deblur.rig.gravity import level_up
from blur3d.deblur.rig.reel import Reel
from blur3d.deblur.rig.survey import Survey
from blur3d.deblur.rig.things import Thing, find_things
from blur3d.measure.flight.fit import find_flights
from blur3d.progress import progress

_MOST_MISS = 8
"""In standard errors. It leaves room for a calibration that is a few pixels off."""
_FEWEST_ROWS = 4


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
def small_paths(capture: Capture, *, show: bool = False, radius_px: float = np.inf) -> list[Path3D]:
    """Of each round thing that two cameras see move, the longest first. Shadows are left out.

    If no camera sees any of them smaller than `radius_px`, none is measured.
    """
    if capture.frame_count < _FEWEST_ROWS:
        return []
    views = [view for view in capture.views if len(view.instants) >= _FEWEST_ROWS]
    reels = [Reel(v.name, v.clip, v.lens, v.frame_numbers, v.instants / capture.fps) for v in views]
    with progress(
        "Finding small things", sum(len(reel.times) for reel in reels), show=show
    ) as advance:
        survey = Survey.of([reel.within() for reel in reels], advance)
    rows = np.array([_row(view, capture.fps) for view in views])
    things = find_things([track for own in survey.tracks for track in own], rows, _MOST_MISS)
    if all(np.median(track.radii) > radius_px for thing in things for track in thing.tracks):
        return []
    found = {ball: ball.path(rows, 3 * _MOST_MISS) for ball in survey.balls(things)}
    found = {ball: path for ball, path in found.items() if len(path[0]) >= _FEWEST_ROWS}
    up = level_up(rows) if capture.up is None else capture.up

    def is_shadow(ball: Thing) -> bool:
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
        names = tuple(dict.fromkeys(track.reel.name for track in ball.tracks))
        paths.append(
            Path3D(times * capture.fps, places, covariances, ball.radius(rows), colour, names)
        )
    return paths


def _row(view: View, fps: float) -> Rows:
    row = row_of(view.world_from_camera)
    row[READOUT] = np.multiply(view.readout, (view.width, view.height)) @ view.clip.downwards / fps
    return row
