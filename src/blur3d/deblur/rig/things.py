"""Tracks of several cameras that follow one thing, and its places in 3D."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from jaxtyping import Float

from blur3d.deblur.rig.bundle import READOUT, START, ZOOM, Rows, Sightings, in_camera
from blur3d.deblur.rig.tracks import Track

_FEWEST_SHARED = 3
_LONGEST_GAP = 4.5
"""In frames: how long a thing may be lost, as at a bounce, and still be the same."""


@dataclass(frozen=True, eq=False)
class Thing:
    tracks: tuple[Track, ...]

    def __len__(self) -> int:
        return sum(map(len, self.tracks))

    @property
    def dark(self) -> bool:
        return 2 * sum(len(track) for track in self.tracks if track.dark) > len(self)

    def radius(self, cameras: Rows) -> float:
        """In the world. Off the axis, a sphere's image is larger than its depth alone makes it."""
        times, places, _ = self.path(cameras, np.inf)
        radii = []
        for track in self.tracks:
            row, instants = cameras[track.camera], instants_of(track, cameras)
            local = in_camera(row, np.transpose([np.interp(instants, times, x) for x in places.T]))
            slant = local[:, 2] / np.linalg.norm(local, axis=1)
            focal = track.reel.lens.camera.fx * np.exp(row[ZOOM])
            radii.extend(track.radii * local[:, 2] * np.sqrt(slant) / focal)
        return float(np.median(radii))

    def sightings(self, cameras: Rows) -> Sightings:
        """At instants as far apart as a slower camera's frames, so that they share no noise."""
        spacing = np.sort(list({t.camera: t.reel.interval for t in self.tracks}.values()))[1]
        instants = np.zeros(0)
        for track in sorted(self.tracks, key=lambda track: abs(track.reel.interval - spacing)):
            own = instants_of(track, cameras)
            own = own[:: max(round(spacing / track.reel.interval), 1)]
            seen = sum(other.covers(_own_times(other, cameras, own)) for other in self.tracks)
            apart = np.abs(own[:, None] - instants).min(1, initial=np.inf)
            instants = np.r_[instants, own[(seen > 1) & (apart > 0.7 * spacing)]]
        instants.sort()
        parts = [sighted(track, cameras, instants) for track in self.tracks]
        return Sightings.join(parts, apart=False).shared()

    def path(self, cameras: Rows, most: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Instants, positions and covariances, from sightings that miss by under `most` errors."""
        seen = self.sightings(cameras)
        seen = seen.sound(cameras, seen.triangulated(cameras), most)
        instants = np.zeros(seen.count)
        instants[seen.point] = seen.instant
        return instants, *seen.located(cameras)


def instants_of(track: Track, cameras: Rows) -> Float[np.ndarray, " n"]:
    """When its frames saw it, on the rig's clock."""
    rows = track.reel.rows(track.reel.normalised(track.pixels))
    return track.times + cameras[track.camera, START] + cameras[track.camera, READOUT] * rows


def find_things(tracks: Sequence[Track], cameras: Rows, most: float) -> list[Thing]:
    """Tracks whose rays meet within `most` errors are joined, the best supported first."""
    spans = {track: instants_of(track, cameras)[[0, -1]] for track in tracks}

    def overlap(a: Track, b: Track) -> bool:
        return spans[a][0] <= spans[b][1] and spans[b][0] <= spans[a][1]

    pairs = ((a, b) for a, b in combinations(tracks, 2) if a.camera != b.camera and overlap(a, b))
    links = sorted(((_support(a, b, cameras, most), a, b) for a, b in pairs), key=lambda x: -x[0])
    groups: dict[Track, tuple[Track, ...]] = {track: (track,) for track in tracks}
    for support, a, b in links:
        clash = any(x.camera == y.camera and overlap(x, y) for x in groups[a] for y in groups[b])
        if support and not clash:
            groups |= dict.fromkeys(joined := groups[a] + groups[b], joined)
    things = [Thing(group) for group in dict.fromkeys(groups.values()) if len(group) > 1]
    return _continued(things, cameras, most)


def _support(a: Track, b: Track, cameras: Rows, most: float) -> float:
    instants = instants_of(a, cameras)
    seen = Sightings.join([sighted(t, cameras, instants) for t in (a, b)], apart=False).shared()
    if seen.count < _FEWEST_SHARED:
        return 0
    sound = seen.sound(cameras, seen.triangulated(cameras), most)
    if sound.count < max(_FEWEST_SHARED, 0.6 * seen.count):
        return 0
    misses = sound.misses(cameras[sound.camera], sound.triangulated(cameras)[sound.point])
    return float(np.sum(1 / (1 + np.square(misses).sum(1))) * a.reel.interval)


def _continued(things: list[Thing], cameras: Rows, most: float) -> list[Thing]:
    """Joins each thing to one that ended just before, within the reach of its speed."""
    paths = [(thing, *thing.path(cameras, most)[:2]) for thing in things]
    ends: list[tuple[Thing, np.ndarray, np.ndarray]] = []
    for thing, times, places in sorted((p for p in paths if len(p[1]) > 1), key=lambda p: p[1][0]):
        reaches = []
        for earlier, then, there in ends:
            gap, interval = times[0] - then[-1], np.diff(times).min()
            speed = np.linalg.norm(there[-1] - there[-2]) / (then[-1] - then[-2])
            alike = earlier.dark == thing.dark
            reach = np.linalg.norm(places[0] - there[-1]) / (speed * (abs(gap) + interval) + 1e-30)
            reaches.append(reach if alike and 0 < gap < _LONGEST_GAP * interval else np.inf)
        if min(reaches, default=np.inf) < 1.2:
            earlier = ends.pop(int(np.argmin(reaches)))[0]
            thing = replace(thing, tracks=earlier.tracks + thing.tracks)
        ends.append((thing, times, places))
    return [thing for thing, _, _ in ends]


def _own_times(track: Track, cameras: Rows, instants: np.ndarray) -> np.ndarray:
    known = instants_of(track, cameras)
    return instants + np.interp(instants, known, track.times - known)


def sighted(track: Track, cameras: Rows, instants: np.ndarray) -> Sightings:
    """At those of the rig's instants that it covers. A sighting's point is its instant's index."""
    times = _own_times(track, cameras, instants)
    covered = np.flatnonzero(track.covers(times))
    return track.sightings(times[covered], covered, instants[covered])
