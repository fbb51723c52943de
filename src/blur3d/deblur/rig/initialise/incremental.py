"""Incremental reconstruction from balls and plates: the best pair, then one camera at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
from jaxtyping import Float

from blur3d.deblur.rig.adjust.association import associate, inliers_of
from blur3d.deblur.rig.adjust.bundle import Bundle, adjust
from blur3d.deblur.rig.cameras import LOG_FOCAL, START, ImagePoints, Parameters, Points, pose_of
from blur3d.deblur.rig.detect.detections import Detections
from blur3d.deblur.rig.initialise.offsets import Offset, clear_winner, find_offsets
from blur3d.deblur.rig.initialise.poses import CONFIG as POSES
from blur3d.deblur.rig.initialise.poses import relative_pose, resect
from blur3d.deblur.rig.observations import thinned


@dataclass(frozen=True)
class IncrementalConfig:
    focal_sigma: float = 0.5
    """A first pair needs a firm prior on its lenses, or its space is too warped to add to."""
    wide_deg: float = 20
    """A first pair with this parallax is good enough, and no others are tried."""
    rival: float = 0.75
    """An offset is taken if the next best fits under this share of its points."""


CONFIG = IncrementalConfig()


def place_cameras(detections: Detections, given: Bundle, advance: Callable[[], None]) -> Bundle:
    """Finds first poses and starts for the cameras that it can, and lists those as `placed`."""
    placer = _Placer(detections, given)
    bundle = replace(given, placed=(0,)) if given.posed else placer.first_pair()
    while bundle.placed and (larger := next(placer.grown(bundle), None)):
        bundle = larger
        advance()
    return replace(bundle, focal_sigma=given.focal_sigma)


@dataclass
class _Placer:
    detections: Detections
    given: Bundle
    _offsets: dict[tuple[int, int], list[Offset]] = field(default_factory=dict)

    def offsets(self, a: int, b: int) -> list[Offset]:
        """Searches near the offset that the sound suggests, and all over if that is not clear."""
        if (a, b) not in self._offsets:
            tracks, still = self.detections.tracks, self.detections.still_pairs(a, b)
            known = _essential(*self.given.cameras[[a, b]]) if self.given.posed else None
            for within in self.detections.windows(a, b):
                if clear_winner(found := find_offsets(tracks[a], tracks[b], still, within, known)):
                    break
            self._offsets[a, b] = found
        return self._offsets[a, b]

    def first_pair(self) -> Bundle:
        """Tries six pairs by what moves, and failing that by the plates, with one start."""
        still = self.detections.still_pairs
        ranked = sorted(combinations(range(len(self.given.free)), 2), key=lambda p: -len(still(*p)))
        pairs = thinned(np.array(ranked), 12)[:6].tolist()
        best = self._widest((a, b, clear_winner(self.offsets(a, b))) for a, b in pairs)
        best = best or self._widest((a, b, Offset(0, 0, 0, still(a, b))) for a, b in pairs)
        return self._settle(best) if best else self.given

    def grown(self, bundle: Bundle) -> Iterator[Bundle]:
        """Yields the bundle with one more camera, first those whose plates it shares most of."""

        def shared(camera: int, others: Iterable[int]) -> int:
            return sum(len(self.detections.still_pairs(camera, other)) for other in others)

        waiting = set(range(len(bundle.cameras))) - set(bundle.placed)
        for camera in sorted(waiting, key=lambda camera: -shared(camera, bundle.placed)):
            partners = sorted(bundle.placed, key=lambda other: -shared(camera, [other]))[:3]
            for add in [self._timed] if bundle.posed else [self._resected, self._on_trial]:
                yield from filter(None, (add(bundle, other, camera) for other in partners))

    def _widest(self, offsets: Iterable[tuple[int, int, Offset | None]]) -> Bundle | None:
        """The first pair that stands well apart, or else the one that stands furthest."""
        widest, best, start = -1.0, None, replace(self.given, focal_sigma=CONFIG.focal_sigma)
        for a, b, offset in offsets:
            enough = offset and len(offset.pairs) >= 2 * POSES.fewest_points
            if offset and enough and (found := relative_pose(start, a, b, offset)):
                widest, best = found if found[0] > widest else (widest, best)
            if widest > np.radians(CONFIG.wide_deg):
                break
        return best

    def _settle(self, bundle: Bundle) -> Bundle:
        """Associates and adjusts with a narrowing gate. Many cameras need only the last step."""
        for slack in (5, 1.7, 0.8) if len(bundle.placed) < 5 else (1.3,):
            moving = inliers_of(associate(self.detections, bundle, slack), bundle, slack)
            evidence = [moving, bundle.inliers(self.detections.still, slack)]
            bundle = adjust(bundle, evidence, (0.8 * slack, 10)).bundle
        return bundle

    def _with(self, bundle: Bundle, camera: int, values: Parameters) -> Bundle:
        larger = replace(bundle, placed=(*bundle.placed, camera))
        return self._settle(larger.with_values(camera, values))

    def _timed(self, bundle: Bundle, partner: int, camera: int) -> Bundle | None:
        """Adds a camera whose pose is given, at a clear offset."""
        if not (offset := clear_winner(self.offsets(partner, camera))):
            return None
        return self._with(bundle, camera, _started(bundle, partner, camera, offset)[camera])

    def _resected(self, bundle: Bundle, partner: int, camera: int) -> Bundle | None:
        """Adds it from the known points that it sees, at the offset at which most of them fit."""
        still, zooming = self.detections.still, bundle.free[camera, LOG_FOCAL]
        known = still[np.isin(still.camera, bundle.placed)]
        twice = np.bincount(known.point, minlength=still.count) > 1
        own = still[(still.camera == camera) & twice[still.point]]
        corners, trials = known.triangulate(bundle.cameras)[own.point], []
        paths = self._paths(bundle)
        for offset in self.offsets(partner, camera):
            cameras = _started(bundle, partner, camera, offset)
            points, xy = self._correspondences(paths, camera, cameras)
            points, xy = np.vstack([corners, points]), np.vstack([own.xy, xy])
            values, fits = resect(cameras[camera], points, xy, zooming)
            trials.append((fits[len(corners) :].sum(), values))
        trials.sort(key=lambda trial: -trial[0])
        first, second, *_ = *(count for count, _ in trials), 0, 0
        if first >= POSES.fewest_points and second < CONFIG.rival * first:
            return self._with(bundle, camera, trials[0][1])
        values, fits = resect(bundle.cameras[camera], corners, own.xy, zooming)
        values[START] = bundle.cameras[partner, START]
        return self._with(bundle, camera, values) if fits.sum() > 2 * POSES.fewest_points else None

    def _on_trial(self, bundle: Bundle, partner: int, camera: int) -> Bundle | None:
        """Adds it at a clear offset by what moves alone, if most of that fits after adjusting.

        A pair's space may be too warped for any camera to fit its points before that.
        """
        if not (offset := clear_winner(self.offsets(partner, camera))):
            return None
        cameras = _started(bundle, partner, camera, offset)
        points, xy = self._correspondences(self._paths(bundle), camera, cameras)
        values, _ = resect(cameras[camera], points, xy, bundle.free[camera, LOG_FOCAL])
        trial = self._with(bundle, camera, values)
        seen = inliers_of(associate(self.detections, trial), trial).shared(3)
        fits = np.sum(seen.camera == camera)
        return trial if fits >= max(POSES.fewest_points, len(points) / 2) else None

    def _paths(self, bundle: Bundle) -> list[tuple[np.ndarray, Points]]:
        return [mover.path(bundle.cameras)[:2] for mover in associate(self.detections, bundle)]

    def _correspondences(
        self, paths: list[tuple[np.ndarray, Points]], camera: int, cameras: Parameters
    ) -> tuple[Points, ImagePoints]:
        """Pairs the paths' points with where each of the camera's tracks is at their instants."""
        tracks = self.detections.tracks[camera]
        seen = [(t.observe(cameras, times), places) for t in tracks for times, places in paths]
        points = np.vstack([np.zeros((0, 3)), *(places[own.point] for own, places in seen)])
        return points, np.vstack([np.zeros((0, 2)), *(own.xy for own, _ in seen)])


def _started(bundle: Bundle, partner: int, camera: int, offset: Offset) -> Parameters:
    start = bundle.cameras[partner, START] + offset.seconds
    return bundle.with_values((camera, START), start).cameras


def _essential(a: Parameters, b: Parameters) -> Float[np.ndarray, "3 3"]:
    b_from_a = np.linalg.inv(pose_of(b)) @ pose_of(a)
    return np.cross(b_from_a[:3, 3], b_from_a[:3, :3].T).T
