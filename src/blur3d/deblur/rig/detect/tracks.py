"""One camera's blobs, linked from frame to frame."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.interpolate import Akima1DInterpolator

from blur3d.deblur.rig.cameras import READOUT, START, Parameters
from blur3d.deblur.rig.detect.stream import Stream
from blur3d.deblur.rig.observations import Observations


@dataclass(frozen=True)
class LinkConfig:
    fewest_blobs: int = 4
    """Any three may line up by chance."""
    longest_gap: int = 2
    """Frames in a row in which a ball may be lost against its background."""
    swerve: float = 0.35
    """How far a blob may be off its course, as a share of its step, beside its own radius."""
    most_growth: float = 2.2
    """Of a blob's width from frame to frame, as when it meets its shadow."""
    least_travel: float = 1.5
    """Of a track, in its blobs' widths. What only flickers in one place is no track."""
    centroid_error: float = 0.15
    """As a share of the blob's spread: a centroid leans to where the contrast is higher."""


CONFIG = LinkConfig()


@dataclass(frozen=True, eq=False)
class Track2D:
    """One thing's positions in the frames of one camera."""

    camera: int
    stream: Stream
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
    """The exposure that each long streak implies."""

    def __len__(self) -> int:
        return len(self.frames)

    @cached_property
    def times(self) -> Float[np.ndarray, " n"]:
        return self.stream.times[self.frames]

    @cached_property
    def path(self) -> Akima1DInterpolator:
        """Normalised positions by the camera's own time. This spline does not ring at a bounce."""
        xy = self.stream.normalised(self.pixels)
        return Akima1DInterpolator(self.times, xy, method="makima", extrapolate=True)

    def instants(self, cameras: Parameters) -> Float[np.ndarray, " n"]:
        """When its frames saw it, on the rig's clock: time + start + readout·row."""
        own = cameras[self.camera]
        return self.times + own[START] + own[READOUT] * self._rows

    def own_times(self, cameras: Parameters, instants: np.ndarray) -> np.ndarray:
        """The inverse of `instants`."""
        known = self.instants(cameras)
        return instants + np.interp(instants, known, self.times - known)

    def covers(self, times: Float[np.ndarray, " m"]) -> Bool[np.ndarray, " m"]:
        """Whether each lies near one of its frames, and not beyond its ends."""
        after = np.searchsorted(self.times, times).clip(1, len(self) - 1)
        early, late = times - self.times[after - 1], self.times[after] - times
        nearest = np.minimum(early, late) / self.stream.interval
        return (nearest > -0.1) & (nearest < 0.7)

    def sample(self, times: np.ndarray, points: np.ndarray, instants: np.ndarray) -> Observations:
        """Interpolates it at its own `times`, as observations of these points."""
        xy, camera = self.path(times), np.full(len(times), self.camera)
        nearest = np.rint(np.interp(times, self.times, np.arange(len(self)))).astype(int)
        motion = self.path(times, 1), times, self.stream.rows(xy), instants
        return Observations(points, camera, xy, self._whiten[nearest], *motion)

    def observe(self, cameras: Parameters, instants: np.ndarray) -> Observations:
        """Samples those of the rig's instants that it covers. A point is its instant's index."""
        times = self.own_times(cameras, instants)
        covered = np.flatnonzero(self.covers(times))
        return self.sample(times[covered], covered, instants[covered])

    @cached_property
    def _rows(self) -> Float[np.ndarray, " n"]:
        return self.stream.rows(self.stream.normalised(self.pixels))

    @cached_property
    def _whiten(self) -> Float[np.ndarray, "n 2 2"]:
        lens = self.stream.lens.camera
        return np.linalg.inv(np.linalg.cholesky(self.covariances)) * (lens.fx, lens.fy)


def link(camera: int, stream: Stream, blobs: np.ndarray) -> list[Track2D]:
    """Finds tracks of round things. Each grows both ways from the steadiest three blobs."""
    linker, tracks = _Linker(blobs, stream.times), []
    for seed in linker.seeds():
        if linker.free[seed].all():
            chain = linker.grow(linker.grow(seed, 1)[::-1], -1)[::-1]
            if len(chain) >= CONFIG.fewest_blobs:
                linker.free[chain] = False
                tracks.append(_ball_track(camera, stream, blobs[chain]))
    return [track for track in tracks if track]


def _ball_track(camera: int, stream: Stream, blobs: np.ndarray) -> Track2D | None:
    """None unless the blobs travel, span under a quarter of the picture, and are swept discs."""
    widths, lengths = 4 * np.sqrt(np.linalg.eigvalsh(blobs["moments"])).T
    steps = np.linalg.norm(np.gradient(blobs["pixel"], blobs["frame"], axis=0), axis=1)
    travel = np.linalg.norm(np.ptp(blobs["pixel"], axis=0))
    widest = min(travel / CONFIG.least_travel, min(stream.size) / 4)
    if np.median(widths) > widest or np.median(lengths / (widths + steps)) > 1.4:
        return None
    covariances = CONFIG.centroid_error**2 * blobs["moments"] + np.eye(2) / 6
    dark = bool(blobs["dark"].mean() > 0.5)
    return Track2D(camera, stream, blobs["frame"], blobs["pixel"], covariances, widths / 2, dark)


class _Linker:
    def __init__(self, blobs: np.ndarray, times: np.ndarray) -> None:
        self.frames, self.pixels, self.times = blobs["frame"], blobs["pixel"], times[blobs["frame"]]
        self.widths = 4 * np.sqrt(np.linalg.eigvalsh(blobs["moments"])[:, 0])
        self.free = np.ones(len(blobs), bool)
        self.in_frame: dict[int, list[int]] = defaultdict(list)
        for index, frame in enumerate(self.frames.tolist()):
            self.in_frame[frame].append(index)

    def seeds(self) -> list[list[int]]:
        runs = ([self.in_frame.get(frame + k, []) for k in range(3)] for frame in self.in_frame)
        grids = (np.reshape(np.meshgrid(*run), (3, -1)) for run in runs if all(run))
        seeds = np.hstack([np.zeros((3, 0), int), *(g[:, self.cost(*g) < 1] for g in grids)])
        return seeds[:, np.argsort(self.cost(*seeds))].T.tolist()

    def grow(self, chain: list[int], way: int) -> list[int]:
        chain, gap = list(chain), 0
        while gap <= CONFIG.longest_gap:
            frame = self.frames[chain[-1]] + way * (gap + 1)
            near = np.array([i for i in self.in_frame.get(frame, ()) if self.free[i]], int)
            costs = self.cost(np.array(chain[-2:-1]), np.array(chain[-1:]), near)
            if costs.min(initial=1) < 1:
                chain, gap = [*chain, near[costs.argmin()]], 0
            else:
                gap += 1
        return chain

    def cost(self, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        """Below 1 where blob c carries on from a and b, at their velocity and width."""
        ahead = (self.times[c] - self.times[b]) / (self.times[b] - self.times[a])
        step = (self.pixels[b] - self.pixels[a]) * ahead[:, None]
        miss = np.linalg.norm(self.pixels[b] + step - self.pixels[c], axis=1)
        width = np.sqrt(self.widths[a] * self.widths[b])
        slack = CONFIG.swerve * np.linalg.norm(step, axis=1) + 0.6 * width + 1.5
        growth = np.abs(np.log([self.widths[c] / width, self.widths[c] / self.widths[b]])).max(0)
        return np.hypot(miss / slack, growth / np.log(CONFIG.most_growth))
