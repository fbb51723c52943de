"""From blobs to objects' first paths, and each camera's delay in whole frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from blur3d.deblur.fitting.blobs import Blob, Mask, Witnesses, inward_distance, outside, tidy
from blur3d.deblur.fitting.chains import Chain, distinct, link
from blur3d.threads import spread

MOST_DELAY = 8
"""Frames by which a camera may be early or late."""
_FEWEST_FRAMES = 3


@dataclass(frozen=True, eq=False)
class Track:
    """An object's rough path. Its frames may include some in which it was not found."""

    first: int
    positions: Float[np.ndarray, "frame 3"]
    radius: float
    """Of the largest sphere within it."""
    reach: float
    """Of the smallest sphere around it."""
    centroids: Float[np.ndarray, "frame camera 2"]
    """Of its masks, in focal lengths from the principal point. NaN where a mask is cut off."""

    @property
    def frames(self) -> range:
        return range(self.first, self.first + len(self.positions))

    def trusted(self, frame: int) -> bool:
        """Whether enough cameras saw all of it. Masks cut off by an image's edge mislead."""
        whole = np.isfinite(self.centroids[..., 0]).sum(axis=1)
        return frame in self.frames and bool(whole[frame - self.first] >= 0.6 * whole.max())


def find_tracks(
    witnesses: Witnesses, seed: int, advance: Callable[[], None]
) -> tuple[list[Track], Int[np.ndarray, " camera"]]:
    """The objects, largest first, and the delays: a camera's frame f shows the time f − delay."""
    delays = np.zeros(len(witnesses.views), int)
    tracks = _tracks(witnesses, delays, seed, advance)
    delays = _delays(witnesses, tracks)
    if delays.any():
        tracks = _tracks(witnesses, delays, seed, lambda: None)
    return tracks, delays


def frames_at(time: int, delays: np.ndarray, count: int) -> list[int | None]:
    return [time + delay if 0 <= time + delay < count else None for delay in delays.tolist()]


def _tracks(
    witnesses: Witnesses, delays: np.ndarray, seed: int, advance: Callable[[], None]
) -> list[Track]:
    count = witnesses.footage.frame_count

    def detect(time: int) -> tuple[list[Blob], list[np.ndarray]]:
        frames = frames_at(time, delays, count)
        masks = witnesses.masks(frames)
        cameras = [camera for camera, frame in enumerate(frames) if frame is not None]
        blobs = witnesses.blobs(masks, cameras, np.random.default_rng([seed, time]))
        advance()
        return blobs, [np.packbits(mask) for mask in masks]

    found = spread(detect, range(count))
    chains = distinct(link([blobs for blobs, _ in found]), min(_FEWEST_FRAMES, count))

    def measure(time: int) -> list[tuple[np.ndarray, np.ndarray, float] | None]:
        masks = [
            np.unpackbits(bits, count=view.height * view.width).reshape(view.height, -1) > 0
            for bits, view in zip(found[time][1], witnesses.views, strict=True)
        ]
        return _measure(witnesses, masks, chains, time)

    measured = spread(measure, range(count))
    return [
        _track(chain, {time: m for time, each in enumerate(measured) if (m := each[index])}, count)
        for index, chain in enumerate(chains)
    ]


def _measure(
    witnesses: Witnesses, masks: Sequence[Mask], chains: list[Chain], time: int
) -> list[tuple[np.ndarray, np.ndarray, float] | None]:
    """Each object's triangulated centroid, its masks' centroids, and how far those masks reach."""
    present = [chain for chain in chains if time in chain.blobs]
    centroids = np.full((len(present), len(masks), 2), np.nan)
    reaches = np.full((len(present), len(masks)), np.nan)
    for camera, (view, mask) in enumerate(
        zip(witnesses.views, masks, strict=True) if present else ()
    ):
        y, x = np.nonzero(mask)
        gaps = np.array(
            [np.min([outside(b, view)[y, x] for b in c.blobs[time]], axis=0) for c in present]
        )
        for index, chain in enumerate(present):
            depth = max(float(view.project(chain.centre(time))[1]), 1e-6)
            near = gaps[index] < 2 + chain.radius(time) * view.camera.fx / depth
            mine = near & (gaps[index] <= gaps.min(axis=0).clip(min=0))
            pixels = np.c_[x[mine], y[mine]]
            if (
                len(pixels)
                and pixels.min() > 0
                and (pixels < (view.width - 1, view.height - 1)).all()
            ):
                rays = view.camera.rays(pixels)[:, :2]
                centroids[index, camera] = rays.mean(axis=0)
                reaches[index, camera] = (
                    np.linalg.norm(rays - rays.mean(axis=0), axis=1).max() * depth
                )
    results = {}
    for chain, centroid, reach in zip(present, centroids, reaches, strict=True):
        known = np.flatnonzero(np.isfinite(reach))
        views = [witnesses.views[camera] for camera in known]
        eyes = np.array([view.position for view in views]).reshape(-1, 3)
        rays = np.array([v.rotation @ (*c, 1) for v, c in zip(views, centroid[known], strict=True)])
        centre = triangulate(eyes, rays.reshape(-1, 3), chain.centre(time), chain.radius(time))
        results[id(chain)] = (
            centre,
            centroid,
            float(np.median(reach[known])) if len(known) else np.nan,
        )
    return [results.get(id(chain)) for chain in chains]


def triangulate(
    eyes: Float[np.ndarray, "n 3"], rays: Float[np.ndarray, "n 3"], guess: np.ndarray, size: float
) -> Float[np.ndarray, " 3"]:
    """The point nearest to most rays. Those that miss it by much of `size` count for little."""
    unit = rays / np.linalg.norm(rays, axis=1, keepdims=True)
    across = np.eye(3) - unit[:, :, None] * unit[:, None]
    point = guess
    for scale in size * np.array([1, 0.3, 0.1, 0.1]):
        misses = np.linalg.norm(across @ (point - eyes)[..., None], axis=(1, 2))
        weighted = across / (1 + (misses / scale) ** 2)[:, None, None]
        pull = (weighted @ eyes[..., None]).sum(axis=0)[:, 0]
        point = np.linalg.solve(weighted.sum(axis=0) + 0.01 * np.eye(3), pull + 0.01 * guess)
    return point


def _track(
    chain: Chain, measured: dict[int, tuple[np.ndarray, np.ndarray, float]], count: int
) -> Track:
    """Fills the gaps, and goes on for two frames at each end, where it may be partly in view."""
    known = np.array(sorted(measured))
    points = np.array([measured[frame][0] for frame in known])
    frames = np.arange(max(known[0] - 2, 0), min(known[-1] + 3, count))
    positions = np.stack([np.interp(frames, known, axis) for axis in points.T], axis=1)
    if len(known) > 1:
        speeds = np.diff(points, axis=0) / np.diff(known)[:, None]
        positions += (frames - known[0]).clip(max=0)[:, None] * speeds[0]
        positions += (frames - known[-1]).clip(min=0)[:, None] * speeds[-1]
    centroids = np.full((len(frames), *measured[known[0]][1].shape), np.nan)
    centroids[known - frames[0]] = [measured[frame][1] for frame in known]
    radius = float(np.median([chain.radius(frame) for frame in known]))
    reaches = [reach for *_, reach in measured.values() if np.isfinite(reach)] or [2 * radius]
    return Track(
        int(frames[0]), positions, radius, max(float(np.quantile(reaches, 0.4)), radius), centroids
    )


def _delays(witnesses: Witnesses, tracks: list[Track]) -> Int[np.ndarray, " camera"]:
    """For each camera, the delay at which the tracks run deepest through what it sees change."""
    count = witnesses.footage.frame_count
    shifts = np.arange(-(most := min(MOST_DELAY, count // 4)), most + 1)

    def delay(camera: int) -> int:
        depth, seen = np.zeros((2, len(shifts)))
        for frame in range(0, count, count // 64 + 1):
            inwards = inward_distance(tidy(witnesses.footage.marks(camera, frame) > 0))
            for track in tracks:
                rows = frame - shifts - track.first
                where, _, visible = witnesses.see(
                    camera, track.positions.take(rows, axis=0, mode="clip")
                )
                visible &= (rows >= 0) & (rows < len(track.positions))
                depth += inwards[where] * visible
                seen += visible
        scores = depth / (seen + 1)
        return int(shifts[scores.argmax()]) if scores.max() > 1.15 * scores[most] else 0

    delays = np.array(spread(delay, range(len(witnesses.views))))
    return delays - round(float(np.median(delays)))
