"""Blobs of one camera, linked from frame to frame."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.interpolate import Akima1DInterpolator

from blur3d.deblur.rig.bundle import Sightings, Spots
from blur3d.deblur.rig.reel import Reel

_FEWEST_SPOTS = 4
_LONGEST_GAP = 2
"""Frames in a row that a track may miss."""
_SWERVE, _SLACK_WIDTHS, _SLACK_PX = 0.35, 0.6, 1.5
"""How far a blob may be off its course: a share of its step, one of its width, and pixels."""
_MOST_GROWTH = 2.2
_LEAST_TRAVEL = 1.5
"""In its own widths. What only flickers in one place is no track."""
_ROUND, _LARGEST_BALL = 1.4, 0.25
"""A ball's length over its width without the blur, and its width as a share of the picture."""
_CENTROID_ERROR, _LEAST_ERROR_PX = 0.15, 0.4
"""A centroid's standard error: a share of the blob's own spread, and pixels."""


@dataclass(frozen=True, eq=False)
class Track:
    """One thing's positions in the frames of one camera."""

    camera: int
    reel: Reel
    frames: Int[np.ndarray, " n"]
    pixels: Float[np.ndarray, "n 2"]
    covariances: Float[np.ndarray, "n 2 2"]
    radii: Float[np.ndarray, " n"]
    """In pixels, without the blur."""
    dark: bool = False
    """It may be a shadow."""
    colour: tuple[float, ...] = ()
    """Of a ball whose streaks were fitted, in linear light."""
    exposures_s: tuple[float, ...] = ()
    """By each of its streaks that is long enough to tell."""

    def __len__(self) -> int:
        return len(self.frames)

    @cached_property
    def times(self) -> Float[np.ndarray, " n"]:
        return self.reel.times[self.frames]

    @cached_property
    def path(self) -> Akima1DInterpolator:
        """Normalised positions by the camera's own time. This spline does not ring at a bounce."""
        at = self.reel.normalised(self.pixels)
        return Akima1DInterpolator(self.times, at, method="makima", extrapolate=True)

    def covers(self, times: Float[np.ndarray, " m"]) -> Bool[np.ndarray, " m"]:
        """Whether each lies near one of its frames, and not beyond its ends."""
        after = np.searchsorted(self.times, times).clip(1, len(self) - 1)
        early, late = times - self.times[after - 1], self.times[after] - times
        nearest = np.minimum(early, late) / self.reel.interval
        return (nearest > -0.1) & (nearest < 0.7)

    def sightings(self, times: np.ndarray, points: np.ndarray, instants: np.ndarray) -> Sightings:
        """At these times of its own, of these points."""
        at: Spots = self.path(times)
        nearest = np.rint(np.interp(times, self.times, np.arange(len(self)))).astype(int)
        whiten = np.linalg.inv(np.linalg.cholesky(self.covariances[nearest]))
        lens, camera = self.reel.lens.camera, np.full(len(times), self.camera)
        motion = self.path(times, 1), times, self.reel.rows(at), instants
        return Sightings(points, camera, at, whiten * (lens.fx, lens.fy), *motion)


def link(camera: int, reel: Reel, spots: np.ndarray) -> list[Track]:
    """Tracks of round things. Each grows both ways from the steadiest three blobs in a row."""
    linker, tracks = _Linker(spots, reel.times), []
    for seed in linker.seeds():
        if linker.free[seed].all():
            chain = linker.grown(linker.grown(seed, 1)[::-1], -1)[::-1]
            linker.free[chain] = len(chain) < _FEWEST_SPOTS
            if len(chain) >= _FEWEST_SPOTS and (track := _track(camera, reel, spots[chain])):
                tracks.append(track)
    return tracks


def _track(camera: int, reel: Reel, spots: np.ndarray) -> Track | None:
    """None unless the blobs travel, and have the size and shape of a blurred ball."""
    widths, lengths = 4 * np.sqrt(np.linalg.eigvalsh(spots["moments"])).T
    steps = np.linalg.norm(np.gradient(spots["pixel"], spots["frame"], axis=0), axis=1)
    travel = np.linalg.norm(np.ptp(spots["pixel"], axis=0))
    widest = min(travel / _LEAST_TRAVEL, _LARGEST_BALL * min(reel.size))
    if np.median(widths) > widest or np.median(lengths / (_ROUND * widths + 1.2 * steps)) > 1:
        return None
    errors = _CENTROID_ERROR**2 * spots["moments"] + _LEAST_ERROR_PX**2 * np.eye(2)
    dark = bool(spots["dark"].mean() > 0.5)
    return Track(camera, reel, spots["frame"], spots["pixel"], errors, widths / 2, dark)


class _Linker:
    def __init__(self, spots: np.ndarray, times: np.ndarray) -> None:
        self.frames, self.pixels, self.times = spots["frame"], spots["pixel"], times[spots["frame"]]
        self.widths = 4 * np.sqrt(np.linalg.eigvalsh(spots["moments"])[:, 0])
        self.free = np.ones(len(spots), bool)
        self.in_frame: dict[int, list[int]] = defaultdict(list)
        for index, frame in enumerate(self.frames.tolist()):
            self.in_frame[frame].append(index)

    def seeds(self) -> list[list[int]]:
        runs = ([self.in_frame.get(frame + k, []) for k in range(3)] for frame in self.in_frame)
        grids = (np.reshape(np.meshgrid(*run), (3, -1)) for run in runs if all(run))
        seeds = np.hstack([np.zeros((3, 0), int), *(g[:, self.strain(*g) < 1] for g in grids)])
        return seeds[:, np.argsort(self.strain(*seeds))].T.tolist()

    def grown(self, chain: list[int], way: int) -> list[int]:
        chain, gap = list(chain), 0
        while gap <= _LONGEST_GAP:
            frame = self.frames[chain[-1]] + way * (gap + 1)
            near = np.array(
                [index for index in self.in_frame.get(frame, ()) if self.free[index]], int
            )
            strains = self.strain(np.array(chain[-2:-1]), np.array(chain[-1:]), near)
            if strains.min(initial=1) < 1:
                chain, gap = [*chain, near[strains.argmin()]], 0
            else:
                gap += 1
        return chain

    def strain(self, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        """Below 1 where blob c carries on from a and b."""
        ahead = (self.times[c] - self.times[b]) / (self.times[b] - self.times[a])
        step = (self.pixels[b] - self.pixels[a]) * ahead[:, None]
        miss = np.linalg.norm(self.pixels[b] + step - self.pixels[c], axis=1)
        width = np.sqrt(self.widths[a] * self.widths[b])
        slack = _SWERVE * np.linalg.norm(step, axis=1) + _SLACK_WIDTHS * width + _SLACK_PX
        growth = np.abs(np.log([self.widths[c] / width, self.widths[c] / self.widths[b]])).max(0)
        return np.hypot(miss / slack, growth / np.log(_MOST_GROWTH))
