"""Whether each camera sees matched details where its pose says that it should."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from blur3d.deblur.rig.matches import FEWEST_MATCHES, Features, Matches, distinct, verified
from blur3d.deblur.viewpoint import Viewpoint

TOLERANCE_PX = 1.0
"""In the pictures that are compared, whose size is bounded."""
_FEWEST_NEIGHBOURS = 5
_LEAST_PARALLAX = np.radians(2)


@dataclass(frozen=True, eq=False)
class Link:
    """One camera's matches with another, triangulated with both stated poses."""

    own: Int[np.ndarray, " m"]
    theirs: Int[np.ndarray, " m"]
    points: Float[np.ndarray, "m 3"]
    """NaN where the two rays miss each other, or are too parallel to give a depth."""
    misses_px: Float[np.ndarray, " m"]


class Witnesses:
    """Cameras linked by their matches, which judge each other's poses."""

    def __init__(self, views: Sequence[Viewpoint], features: Sequence[Features]) -> None:
        self.views, self.features = views, features
        self.links: list[dict[int, Link]] = [{} for _ in views]
        self.matches: dict[tuple[int, int], Matches] = {}

    def pairs(self, about: int) -> list[tuple[int, int]]:
        """Cameras that stand and look alike, or that follow each other by name."""
        poses = np.array([view.world_from_camera for view in self.views])
        eyes, count = poses[:, :3, 3], len(poses)
        places = np.hstack([eyes / (np.linalg.norm(eyes.std(0)) or 1), poses[:, :3, 2]])
        most = min(count, 1 + max(_FEWEST_NEIGHBOURS, 2 * about // count))
        _, nearest = KDTree(places).query(places, range(1, most + 1))
        pairs = {
            (min(a, b), max(a, b)) for a in range(count) for b in nearest[a].tolist() if a != b
        }
        return sorted(pairs | {(a, a + 1) for a in range(count - 1)})

    def compare(self, a: int, b: int) -> None:
        pair = self.features[a], self.features[b]
        if not (matches := verified(*pair, distinct(*pair))).size:
            return
        pixels = self.features[a].pixels[matches[0]], self.features[b].pixels[matches[1]]
        points, misses = _triangulate(self.views[a], self.views[b], *pixels)
        self.matches[a, b] = matches
        self.links[a][b] = Link(matches[0], matches[1], points, misses)
        self.links[b][a] = Link(matches[1], matches[0], points, misses)

    def misfits_px(self, tolerance_px: float = TOLERANCE_PX) -> list[float | None]:
        """Each camera's misfit. The worst stop being witnesses, so that they accuse no others."""
        trusted = set(range(len(self.views)))
        misfits = [self._misfit(camera, trusted) for camera in sorted(trusted)]
        while accused := {c for c in trusted if (misfits[c] or 0) > tolerance_px}:
            worst = max(accused, key=lambda camera: misfits[camera] or 0)
            trusted.remove(worst)
            for camera in accused & self.links[worst].keys():
                misfits[camera] = self._misfit(camera, trusted) or misfits[camera]
        return misfits

    def cloud(self, trusted: set[int]) -> tuple[np.ndarray, np.ndarray]:
        """The points on which two trusted cameras agree, and their colours."""
        rows = [
            np.hstack([link.points, self.features[a].colours[link.own]])
            for a in trusted
            for b, link in self.links[a].items()
            if a < b and b in trusted
        ]
        table = np.vstack([np.empty((0, 6)), *rows])
        table = table[np.isfinite(table[:, 0])]
        return table[:, :3], table[:, 3:].astype(np.uint8)

    def _misfit(self, camera: int, trusted: set[int]) -> float | None:
        """The lower quartile of the misses, since repeated patterns give many false matches.

        Points that two other cameras place show any error. Without them, pairs show only the part
        that lies across their epipolar lines.
        """
        links = {other: link for other, link in self.links[camera].items() if other in trusted}
        if not links:
            return None
        seen, points = [np.empty(0, int)], [np.empty((0, 3))]
        for other, link in links.items():
            own = np.full(len(self.features[other].pixels), -1)
            own[link.theirs] = link.own
            for third in self.links[other].keys() & trusted - {camera}:
                placed = self.links[other][third]
                shared = (own[placed.own] >= 0) & np.isfinite(placed.points[:, 0])
                seen.append(own[placed.own[shared]])
                points.append(placed.points[shared])
        features = np.concatenate(seen)
        if len(np.unique(features)) >= FEWEST_MATCHES:
            pixels = self.features[camera].pixels[features]
            misses = _misses_px(self.views[camera], pixels, np.concatenate(points))
        else:
            misses = np.concatenate([link.misses_px for link in links.values()])
        return float(np.quantile(misses, 0.25))


def _triangulate(
    a: Viewpoint, b: Viewpoint, in_a: Float[np.ndarray, "m 2"], in_b: Float[np.ndarray, "m 2"]
) -> tuple[Float[np.ndarray, "m 3"], Float[np.ndarray, " m"]]:
    """The midpoints between pairs of rays. Rays that part meet far ahead, not behind."""
    u, v, baseline = _unit_rays(a, in_a), _unit_rays(b, in_b), b.position - a.position
    cosine = np.vecdot(u, v)
    reach = np.stack([u - cosine[:, None] * v, cosine[:, None] * u - v]) @ baseline
    reach /= (1 - cosine**2).clip(min=1e-12)
    ahead = (reach > 0).all(0)
    reach[:, ~ahead] = 1e6 * (np.linalg.norm(baseline) or 1)
    points = (a.position + reach[0, :, None] * u + b.position + reach[1, :, None] * v) / 2
    misses = _misses_px(a, in_a, points) + _misses_px(b, in_b, points)
    points[~ahead | (misses > TOLERANCE_PX) | (cosine > np.cos(_LEAST_PARALLAX))] = np.nan
    return points, misses


def _unit_rays(view: Viewpoint, pixels: Float[np.ndarray, "m 2"]) -> Float[np.ndarray, "m 3"]:
    rays = view.directions(pixels)
    return rays / np.linalg.norm(rays, axis=-1, keepdims=True)


def _misses_px(
    view: Viewpoint, pixels: Float[np.ndarray, "m 2"], points: Float[np.ndarray, "m 3"]
) -> Float[np.ndarray, " m"]:
    """How far points of the world fall from pixels; as an angle, so it holds behind too."""
    offsets, rays = points - view.position, _unit_rays(view, pixels)
    sines = np.linalg.norm(np.cross(offsets, rays), axis=-1)
    return np.arctan2(sines, np.vecdot(offsets, rays)) * view.camera.fx
