"""First poses from a person whom all cameras see whole."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.deblur.rig.adjust.bundle import Adjustment, Bundle, adjust
from blur3d.deblur.rig.adjust.outlines import landmarks
from blur3d.deblur.rig.cameras import CENTRE, LOG_FOCAL, POSE, project
from blur3d.deblur.rig.detect.silhouettes import SilhouetteTrack
from blur3d.deblur.rig.observations import Observations

_AZIMUTHS = 8
"""The adjustment finds a camera from within an eighth of a turn."""


def place_around(bundle: Bundle, views: Sequence[SilhouetteTrack]) -> Bundle:
    """Tries the second camera all round the person, and puts each other where it fits best."""
    start = bundle.with_values(np.s_[:, POSE], [_facing(view, 0) for view in views])
    start, seen = start.holding(np.s_[:, LOG_FOCAL:]), landmarks(views, start.cameras)

    def placed(azimuth: float) -> Adjustment:
        trial, pose = start, _facing(views[1], azimuth)
        for camera in range(1, len(views)):
            pose = _best_facing(trial, views[camera], camera, seen) if camera > 1 else pose
            trial = replace(trial.with_values((camera, POSE), pose), placed=(*range(camera + 1),))
            adjusted = adjust(trial, [seen[seen.camera <= camera].shared()], (1, 8))
            trial = adjusted.bundle
        return adjusted

    trials = map(placed, 2 * np.pi * (np.arange(_AZIMUTHS) + 0.4) / _AZIMUTHS)
    return replace(min(trials, key=lambda trial: trial.misfit).bundle, free=bundle.free)


def _facing(view: SilhouetteTrack, azimuth: float) -> np.ndarray:
    """A pose that looks a little down at a person at the origin, in their place and size."""
    xy = np.array([mark.stream.normalised(mark.pixels) for mark in view.landmarks])
    size = np.std((xy - xy.mean(0)) @ view.downwards)
    away = np.array([np.cos(azimuth), np.sin(azimuth), 0.25])
    in_camera = [[*xy.mean((0, 1)), 1], [*view.downwards, 0]]
    turn = Rotation.align_vectors([-away, [0, 0, -1]], in_camera, [np.inf, 1])[0]
    return np.r_[turn.as_rotvec(), away * 0.15 / size]


def _best_facing(
    bundle: Bundle, view: SilhouetteTrack, camera: int, seen: Observations
) -> np.ndarray:
    own, points = (
        seen[seen.camera == camera],
        seen[seen.camera < camera].triangulate(bundle.cameras),
    )
    tried = np.tile(bundle.cameras[camera], (3 * _AZIMUTHS, 1))
    tried[:, POSE] = [_facing(view, 2 * np.pi * k / len(tried)) for k in range(len(tried))]
    tried[:, CENTRE] += np.median(points, axis=0)
    misses = (project(values, points[own.point]) - own.xy for values in tried)
    return tried[np.argmin([np.abs(miss - miss.mean(0)).sum() for miss in misses]), POSE]
