"""Correcting the cameras whose plates do not fit the others'."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from blur3d.deblur.rig.cameras import CENTRE, LOG_FOCAL, Parameters, pose_of
from blur3d.deblur.rig.detect.features import CONFIG as FEATURES
from blur3d.deblur.rig.detect.features import Features
from blur3d.deblur.rig.observations import Observations
from blur3d.deblur.rig.reprojection import ReprojectionCheck, likely_pairs
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.least_squares import Problem, Unknowns
from blur3d.io.video import Frame
from blur3d.threads import spread


@dataclass(frozen=True)
class CorrectionConfig:
    over_usual: float = 3
    """A camera is suspect from so many times the rig's usual misfit."""
    sigma: float = 0.015
    """How far off a calibration may be: in radians, and as a share of the depth or focal length."""
    fewest_points: int = 50
    """A correction that rests on fewer is no surer than the calibration."""
    least_reach: float = 0.1
    """Of the picture: how far those points must spread, in their narrower way."""


CONFIG = CorrectionConfig()


def refine_on_plates(views: Sequence[Viewpoint], plates: Sequence[Frame]) -> list[Viewpoint]:
    """Corrects the pose and focal length of the views whose plates clearly show a fault.

    All others are returned as they are, and hold the world's frame and scale.
    """
    lenses = (v.resized(*plate.shape[1::-1]).camera for v, plate in zip(views, plates, strict=True))
    features = spread(lambda own: Features.of(*own), zip(plates, lenses, strict=True))
    poses = [view.world_from_camera for view in views]
    check = ReprojectionCheck.of(poses, features, likely_pairs(poses, 40))
    known = [misfit for misfit in check.misfits_px() if misfit is not None]
    usual = CONFIG.over_usual * np.median(known or 0)
    tolerance = np.clip(usual, 0.4 * FEATURES.tolerance_px, FEATURES.tolerance_px)
    suspects = np.array([(misfit or 0) > tolerance for misfit in check.misfits_px(tolerance)])
    seen = check.seen
    if suspects.sum() > len(known) / 2:  # The few that agree are then no likelier to be right.
        suspects = np.isin(range(len(views)), seen.camera)
    while suspects.any():
        cameras = _adjust(check.cameras, suspects, seen)
        kept = seen.inliers(cameras, FEATURES.tolerance_px / FEATURES.error_px)
        failed = [
            i for i in np.flatnonzero(suspects).tolist() if not _proven(i, views[i], seen, kept)
        ]
        if not failed:
            cameras[:, CENTRE] = cameras[:, CENTRE] * check.size + check.origin
            triples = zip(views, cameras, suspects, strict=True)
            return [_moved(view, own) if suspect else view for view, own, suspect in triples]
        suspects[failed] = False
        seen = seen[~np.isin(seen.camera, failed)].shared()
    return list(views)


def _adjust(cameras: Parameters, suspects: np.ndarray, seen: Observations) -> Parameters:
    """Moves the suspects, under a prior that stays at the given calibration."""
    seen = seen[np.isin(seen.point, seen.point[suspects[seen.camera]])].shared()
    sigma = np.zeros_like(cameras)
    sigma[suspects, : LOG_FOCAL + 1] = CONFIG.sigma
    sigma[:, CENTRE] *= np.median(np.linalg.norm(seen.triangulate(cameras), axis=1)) / 3
    unknowns = Unknowns(cameras, sigma)
    for scale in 30, 5, 1.5:
        Problem(seen.blocks(unknowns), scale).solve(8)
    return unknowns.values


def _proven(camera: int, view: Viewpoint, seen: Observations, kept: Observations) -> bool:
    """Whether most of a camera's matches fit, and they are many and not in one corner."""
    places = kept.xy[kept.camera == camera] * view.camera.fx / (view.width, view.height)
    if len(places) < max(CONFIG.fewest_points, (seen.camera == camera).sum() / 2):
        return False
    return bool(np.linalg.eigvalsh(np.cov(places.T))[0] > CONFIG.least_reach**2)


def _moved(view: Viewpoint, camera: Parameters) -> Viewpoint:
    lens, zoom = view.camera, np.exp(camera[LOG_FOCAL])
    lens = replace(lens, fx=lens.fx * zoom, fy=lens.fy * zoom)
    return replace(view, camera=lens, world_from_camera=pose_of(camera))
