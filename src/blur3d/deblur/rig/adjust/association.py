"""Data association: which tracks of several cameras follow one thing."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from jaxtyping import Float

from blur3d.deblur.rig.adjust.bundle import CONFIG, Bundle
from blur3d.deblur.rig.cameras import LOG_FOCAL, Parameters, Points, to_camera
from blur3d.deblur.rig.detect.detections import Detections
from blur3d.deblur.rig.detect.tracks import Track2D
from blur3d.deblur.rig.observations import Observations

_LONGEST_GAP = 4.5
"""In frames: how long a thing may be lost, as at a bounce, and still be the same."""


@dataclass(frozen=True, eq=False)
class MultiViewTrack:
    tracks: tuple[Track2D, ...]

    def __len__(self) -> int:
        return sum(map(len, self.tracks))

    @property
    def dark(self) -> bool:
        return 2 * sum(len(track) for track in self.tracks if track.dark) > len(self)

    def radius(self, cameras: Parameters) -> float:
        """In the rig's lengths. Off the axis, a sphere looks larger than its depth implies."""
        times, places, _ = self.path(cameras, np.inf)
        radii = []
        for track in self.tracks:
            own, instants = cameras[track.camera], track.instants(cameras)
            local = to_camera(own, np.transpose([np.interp(instants, times, x) for x in places.T]))
            slant = local[:, 2] / np.linalg.norm(local, axis=1)
            focal = track.stream.lens.camera.fx * np.exp(own[LOG_FOCAL])
            radii.extend(track.radii * local[:, 2] * np.sqrt(slant) / focal)
        return float(np.median(radii))

    def observations(self, cameras: Parameters) -> Observations:
        """Samples it as often as its second fastest camera does, so that points share no noise."""
        spacing = sorted({t.camera: t.stream.interval for t in self.tracks}.values())[1]
        instants = np.zeros(0)
        for track in sorted(self.tracks, key=lambda track: abs(track.stream.interval - spacing)):
            own = track.instants(cameras)[:: max(round(spacing / track.stream.interval), 1)]
            views = sum(other.covers(other.own_times(cameras, own)) for other in self.tracks)
            apart = np.abs(own[:, None] - instants).min(1, initial=np.inf)
            instants = np.r_[instants, own[(views > 1) & (apart > 0.7 * spacing)]]
        return _observe(self.tracks, cameras, np.sort(instants))

    def path(
        self, cameras: Parameters, slack: float = 1
    ) -> tuple[Float[np.ndarray, " n"], Points, Float[np.ndarray, "n 3 3"]]:
        """Triangulates its inliers into instants, positions and covariances."""
        seen = self.observations(cameras).inliers(cameras, slack * CONFIG.gate)
        instants = np.zeros(seen.count)
        instants[seen.point] = seen.instant
        return instants, *seen.locate(cameras)


def inliers_of(movers: Sequence[MultiViewTrack], bundle: Bundle, slack: float = 1) -> Observations:
    seen = Observations.join([mover.observations(bundle.cameras) for mover in movers])
    return bundle.inliers(seen, slack)


def balls_among(movers: Sequence[MultiViewTrack], detections: Detections) -> list[MultiViewTrack]:
    """Keeps the movers that two cameras show as a ball, with their streaks fitted."""
    fitted = detections.streaks([track for mover in movers for track in mover.tracks])
    balls = (tuple(fitted[t] for t in mover.tracks if t in fitted) for mover in movers)
    return [MultiViewTrack(own) for own in balls if len({track.camera for track in own}) > 1]


def associate(detections: Detections, bundle: Bundle, slack: float = 1) -> list[MultiViewTrack]:
    """Joins the placed cameras' tracks whose rays meet, the best supported first."""
    tracks = [track for camera in bundle.placed for track in detections.tracks[camera]]
    spans = {track: track.instants(bundle.cameras)[[0, -1]] for track in tracks}

    def overlap(a: Track2D, b: Track2D) -> bool:
        return spans[a][0] <= spans[b][1] and spans[b][0] <= spans[a][1]

    pairs = ((a, b) for a, b in combinations(tracks, 2) if a.camera != b.camera and overlap(a, b))
    links = [(_support(a, b, bundle.cameras, slack), a, b) for a, b in pairs]
    groups: dict[Track2D, tuple[Track2D, ...]] = {track: (track,) for track in tracks}
    for support, a, b in sorted(links, key=lambda link: -link[0]):
        clash = any(x.camera == y.camera and overlap(x, y) for x in groups[a] for y in groups[b])
        if support and not clash:
            groups |= dict.fromkeys(joined := groups[a] + groups[b], joined)
    movers = [MultiViewTrack(group) for group in dict.fromkeys(groups.values()) if len(group) > 1]
    return _bridge_gaps(movers, bundle.cameras, slack)


def _observe(tracks: Sequence[Track2D], cameras: Parameters, instants: np.ndarray) -> Observations:
    return Observations.join([t.observe(cameras, instants) for t in tracks], apart=False).shared()


def _support(a: Track2D, b: Track2D, cameras: Parameters, slack: float) -> float:
    """Roughly the seconds for which two tracks' rays meet. 0 unless most do, and three or more."""
    seen = _observe((a, b), cameras, a.instants(cameras))
    errors = seen.errors(cameras, seen.triangulate(cameras))
    fits = seen.sum_by_point(errors < slack * CONFIG.gate) == 2
    if fits.sum() < max(3, 0.6 * seen.count):
        return 0
    return float(np.sum(1 / (1 + errors**2)) * a.stream.interval)


def _bridge_gaps(
    movers: list[MultiViewTrack], cameras: Parameters, slack: float
) -> list[MultiViewTrack]:
    """Joins each mover to one that ended just before, if that one's speed could take it there."""
    paths = [(mover, *mover.path(cameras, slack)[:2]) for mover in movers]
    ends: list[tuple[MultiViewTrack, np.ndarray, np.ndarray]] = []
    for mover, times, places in sorted((p for p in paths if len(p[1]) > 1), key=lambda p: p[1][0]):
        reaches = []
        for earlier, then, there in ends:
            gap, interval = times[0] - then[-1], np.diff(times).min()
            speed = np.linalg.norm(there[-1] - there[-2]) / (then[-1] - then[-2])
            reach = np.linalg.norm(places[0] - there[-1]) / (speed * (abs(gap) + interval) + 1e-30)
            follows = earlier.dark == mover.dark and 0 < gap < _LONGEST_GAP * interval
            reaches.append(reach if follows else np.inf)
        if min(reaches, default=np.inf) < 1.2:
            mover = MultiViewTrack(ends.pop(int(np.argmin(reaches)))[0].tracks + mover.tracks)
        ends.append((mover, times, places))
    return [mover for mover, _, _ in ends]
