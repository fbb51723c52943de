"""The delays at which the rays through the centroids of what moves meet best.

With few cameras, a body can bend to fit clips that are out of step, and then no one camera looks
late. A centroid needs no body, but is only roughly the same point from all sides: this is a hint.
"""

import numpy as np
from jaxtyping import Float

from blur3d.background.foreground import FOREGROUND
from blur3d.background.pixels import despeckle
from blur3d.deblur.optimise.context import FitContext
from blur3d.deblur.optimise.footage import Footage
from blur3d.deblur.rig.adjust.delays import find_delays
from blur3d.deblur.viewpoint import Viewpoint

_REACH = 30
"""The frames that are used on each side of the given one."""
_CENTROID_ERROR = 0.1
"""Of the silhouette's spread."""


def hinted_delays(context: FitContext, time: int, most: int) -> Float[np.ndarray, " camera"] | None:
    """In frames, from those around `time`. None unless they meet far better than with none."""
    if most < 1:
        return None
    tracks = [_track(*own, time) for own in zip(context.footages, context.given, strict=True)]
    return find_delays([view.world_from_camera for view in context.given], tracks, most)


def _track(footage: Footage, view: Viewpoint, time: int) -> Float[np.ndarray, "frames 4"]:
    """Each whole silhouette's instant, normalised centroid and standard error."""
    lens, track = view.resized(*footage.small_shape[::-1]).camera, []
    for frame in np.flatnonzero(np.abs(footage.instants - time) <= _REACH).tolist():
        mask = despeckle(footage.marks(frame) == FOREGROUND)
        if mask.sum() > 1 and not (mask[[0, -1]].any() or mask[:, [0, -1]].any()):
            at = lens.rays(np.argwhere(mask)[:, ::-1].astype(float))[:, :2]
            error = _CENTROID_ERROR * np.linalg.norm(at.std(axis=0))
            track.append([footage.instants[frame], *at.mean(axis=0), error])
    return np.reshape(track, (-1, 4))
