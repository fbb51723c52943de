"""Correcting the cameras whose plates do not fit the others'."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from blur3d.deblur.rig.bundle import (
    COLUMNS,
    PLACE,
    TURN,
    ZOOM,
    Rows,
    Sightings,
    pose_of,
    row_of,
)
from blur3d.deblur.rig.matches import FEATURE_ERROR_PX, Features, chained, shrunk
from blur3d.deblur.rig.witnesses import TOLERANCE_PX, Witnesses
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.least_squares import Problem, Table
from blur3d.io.video import Frame
from blur3d.threads import spread

_PAIRS = 40
_FEWEST_POINTS = 50
_LEAST_REACH = 0.1
"""Of the picture: how far the points that correct a camera must spread, in their narrower way."""
_OVER_USUAL, _LEAST_MISFIT_PX = 3, 0.4
"""A camera is suspect from so many times the rig's usual misfit."""
_TURN, _PLACE, _ZOOM = 0.02, 0.005, 0.01
"""How far off a calibration may be: in radians, and as shares of the depth and the focal length."""


def refine_on_plates(views: Sequence[Viewpoint], plates: Sequence[Frame]) -> list[Viewpoint]:
    """The views, with pose and focal length corrected where the plates clearly show a fault.

    All others are returned as they are, and hold the world's frame and scale.
    """
    pictures = [shrunk(plate) for plate in plates]
    small = [v.resized(*picture.shape[1::-1]) for v, picture in zip(views, pictures, strict=True)]
    witnesses = Witnesses(small, spread(Features.of, pictures))
    for pair in witnesses.pairs(_PAIRS):
        witnesses.compare(*pair)
    known = [misfit for misfit in witnesses.misfits_px() if misfit is not None]
    tolerance = np.clip(_OVER_USUAL * np.median(known or 0), _LEAST_MISFIT_PX, TOLERANCE_PX)
    suspects = np.array([(misfit or 0) > tolerance for misfit in witnesses.misfits_px(tolerance)])
    if not suspects.any():
        return list(views)
    if suspects.sum() > len(known) / 2:  # The few that agree are then no likelier to be right.
        suspects = np.array(list(map(bool, witnesses.links)))
    seen = chained(witnesses.features, [view.camera for view in small], witnesses.matches)
    rows = np.array([row_of(view.world_from_camera) for view in views])
    origin = rows[:, PLACE].mean(0)
    size = np.median(np.linalg.norm(seen.triangulated(rows) - origin, axis=1))
    rows[:, PLACE] = (rows[:, PLACE] - origin) / size
    while suspects.any():
        better, kept = _adjusted(rows, suspects, seen)
        failed = [
            i for i in np.flatnonzero(suspects).tolist() if not _proven(i, small[i], seen, kept)
        ]
        if not failed:
            better[:, PLACE] = better[:, PLACE] * size + origin
            return [
                _moved(v, row) if bad else v
                for v, row, bad in zip(views, better, suspects, strict=True)
            ]
        suspects[failed] = False
        seen = seen[~np.isin(seen.camera, failed)].shared()
    return list(views)


def _adjusted(rows: Rows, suspects: np.ndarray, seen: Sightings) -> tuple[Rows, Sightings]:
    """The cameras after the suspects have moved, and the sightings that fit then."""
    spreads = np.zeros(COLUMNS)
    spreads[TURN], spreads[PLACE], spreads[ZOOM] = _TURN, _PLACE, _ZOOM
    seen = seen[np.isin(seen.point, seen.point[suspects[seen.camera]])].shared()
    cameras = Table(rows, suspects[:, None] * spreads)
    points = Table(seen.triangulated(rows, np.where(suspects, 1e-3, 1)), 10)
    for tolerance in 30, 5, 1.5:
        Problem([seen.term(cameras, points)], tolerance).solve(8)
    return cameras.values, seen.sound(
        cameras.values, points.values, TOLERANCE_PX / FEATURE_ERROR_PX
    )


def _proven(index: int, view: Viewpoint, seen: Sightings, kept: Sightings) -> bool:
    """Whether most of a camera's matches fit, and they are many and not in one corner."""
    at = kept.at[kept.camera == index] * view.camera.fx / (view.width, view.height)
    if len(at) < max(_FEWEST_POINTS, (seen.camera == index).sum() / 2):
        return False
    return bool(np.linalg.eigvalsh(np.cov(at.T))[0] > _LEAST_REACH**2)


def _moved(view: Viewpoint, row: Rows) -> Viewpoint:
    lens, zoom = view.camera, np.exp(row[ZOOM])
    camera = replace(lens, fx=lens.fx * zoom, fy=lens.fy * zoom)
    return replace(view, camera=camera, world_from_camera=pose_of(row))
