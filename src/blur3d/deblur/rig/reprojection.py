"""Checking given poses: whether each camera sees matched details where the others put them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, UInt8
from scipy.spatial import KDTree

from blur3d.deblur.rig.cameras import CENTRE, Parameters, Points, parameters_of
from blur3d.deblur.rig.detect.features import CONFIG, Features, chain, match, verify
from blur3d.deblur.rig.observations import Observations

Pose = Float[np.ndarray, "4 4"]


def likely_pairs(poses: Sequence[Pose], about: int) -> list[tuple[int, int]]:
    """Pairs each camera with five or more that stand and look alike, and with the next by name."""
    eyes, aheads, count = np.array(poses)[:, :3, 3], np.array(poses)[:, :3, 2], len(poses)
    places = np.hstack([eyes / (np.linalg.norm(eyes.std(0)) or 1), aheads])
    most = min(count, 1 + max(5, 2 * about // count))
    _, nearest = KDTree(places).query(places, range(1, most + 1))
    pairs = {(min(a, b), max(a, b)) for a in range(count) for b in nearest[a].tolist() if a != b}
    return sorted(pairs | {(a, a + 1) for a in range(count - 1)})


@dataclass(frozen=True, eq=False)
class ReprojectionCheck:
    """Pixels are those of the pictures that were compared, whose size is bounded."""

    cameras: Parameters
    """Their centres are (position − origin) / size."""
    origin: Points
    size: float
    seen: Observations
    colours: UInt8[np.ndarray, "points 3"]

    @classmethod
    def of(
        cls,
        poses: Sequence[Pose],
        features: Sequence[Features],
        pairs: Sequence[tuple[int, int]],
        advance: Callable[[], None] = lambda: None,
    ) -> "ReprojectionCheck":
        matches = {}
        for a, b in pairs:
            matches[a, b] = verify(features[a], features[b], match(features[a], features[b]))
            advance()
        cameras = np.array([parameters_of(pose) for pose in poses])
        origin, size = cameras[:, CENTRE].mean(0), np.linalg.norm(cameras[:, CENTRE].std(0)) or 1
        cameras[:, CENTRE] = (cameras[:, CENTRE] - origin) / size
        return cls(cameras, origin, float(size), *chain(features, matches))

    def misfits_px(self, tolerance_px: float = CONFIG.tolerance_px) -> list[float | None]:
        """Each camera's misfit. The worst are left out in turn, so that they spoil no other's."""
        trusted = np.ones(len(self.cameras), bool)
        misfits = [self._misfit_px(camera, trusted) for camera in range(len(trusted))]
        while accused := [
            c for c, m in enumerate(misfits) if trusted[c] and (m or 0) > tolerance_px
        ]:
            trusted[worst := max(accused, key=lambda camera: misfits[camera] or 0)] = False
            for camera in set(accused) & set(self._around(worst).camera) - {worst}:
                misfits[camera] = self._misfit_px(camera, trusted) or misfits[camera]
        return misfits

    def cloud(self, trusted: Bool[np.ndarray, " cameras"]) -> tuple[Points, np.ndarray]:
        """The points on which the trusted cameras agree, and their colours."""
        seen = self.seen[trusted[self.seen.camera]]
        points, sure = self._triangulate(seen)
        return points[sure] * self.size + self.origin, self.colours[: seen.count][sure]

    def _around(self, camera: int) -> Observations:
        """All observations of the points that a camera sees."""
        return self.seen[np.isin(self.seen.point, self.seen.point[self.seen.camera == camera])]

    def _misfit_px(self, camera: int, trusted: np.ndarray) -> float | None:
        """The lower quartile of its residuals, since repeated patterns give many false matches.

        Points that two other cameras place show any error. Without them, a pair of rays shows only
        the part that lies across their epipolar lines.
        """
        seen = self._around(camera)
        if not len(seen := seen[trusted[seen.camera]].shared()):
            return None
        own = seen[seen.camera == camera]
        points, sure = self._triangulate(seen[seen.camera != camera])
        if sure.sum() >= CONFIG.fewest_matches:
            errors = own[sure[own.point]].errors(self.cameras, points)
        else:  # Rays that part meet far ahead, not behind.
            candidates = (
                seen.triangulate(self.cameras),
                1e6 * seen.sum_by_point(seen.rays(self.cameras)),
            )
            errors = 2 * np.minimum(*(own.errors(self.cameras, points) for points in candidates))
        return float(np.quantile(errors.clip(max=1e4), 0.25) * CONFIG.error_px)

    def _triangulate(self, seen: Observations) -> tuple[Points, Bool[np.ndarray, " points"]]:
        """The points, and whether their rays meet, at an angle that gives a depth."""
        points = seen.triangulate(self.cameras)
        misses = seen.errors(self.cameras, points) * CONFIG.error_px > CONFIG.tolerance_px
        wide = (seen.parallax(self.cameras) > np.radians(2)) & (np.bincount(seen.point) > 1)
        return points, wide & (seen.sum_by_point(misses) == 0)
