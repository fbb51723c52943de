"""A person's outlines as evidence.

The ray through a point of one camera's outline touches the subject, so at some depth it lies within
all other silhouettes. That leaves the focal lengths loose, and `edges` hold them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
from jaxtyping import Float, Int

from blur3d.compiling import cached
from blur3d.deblur.rig.adjust.association import MultiViewTrack
from blur3d.deblur.rig.adjust.bundle import Adjustment, Bundle, adjust
from blur3d.deblur.rig.adjust.edges import find_edges
from blur3d.deblur.rig.cameras import (
    CENTRE,
    ROTATION,
    START,
    Parameters,
    Points,
    project,
    ray_directions,
)
from blur3d.deblur.rig.detect.silhouettes import SilhouetteTrack
from blur3d.deblur.rig.observations import Observations
from blur3d.geometry.least_squares import ResidualBlock, Unknowns


@dataclass(frozen=True)
class OutlineFitConfig:
    instants: int = 20
    """Spread over the clip. Neighbouring frames repeat each other."""
    most_pairs: int = 4000
    """Of a ray and another camera. Bounds the time."""
    independent_rays: int = 900
    """All rays together count as so many, since neighbours on an outline err alike."""
    miss_px: tuple[float, ...] = (6, 4, 2.5, 1.5)
    """The loss's scale at each stage, down to the error of a silhouette."""


CONFIG = OutlineFitConfig()


@dataclass(frozen=True)
class OutlineFit:
    adjustment: Adjustment
    agreement: float
    """Of the worst camera's rays that miss the silhouettes of other instants, those that fit."""
    square: bool
    """Whether straight edges helped."""


def landmarks(views: Sequence[SilhouetteTrack], cameras: Parameters) -> Observations:
    """Samples up to 400 of the subject's landmarks that all cameras see."""
    marks = map(MultiViewTrack, zip(*(view.landmarks for view in views), strict=True))
    seen = Observations.join([mark.observations(cameras) for mark in marks]).shared(len(views))
    return seen[seen.point % (1 + seen.count // 400) == 0].shared()


def adjust_to_outlines(
    bundle: Bundle, views: Sequence[SilhouetteTrack], still: Observations
) -> OutlineFit:
    """Adjusts to outlines, edges and the plates' matches, from coarse to fine.

    Each step finds the rays' depths and the edges' axes anew, until the cameras stop turning.
    """
    outlines = OutlineEvidence.of(views, bundle.cameras)
    edges = None if bundle.posed else find_edges(views, bundle.cameras)
    for miss_px in CONFIG.miss_px:
        outlines, radians = replace(outlines, miss_px=miss_px), 0.003 * miss_px**1.5
        edges = edges and replace(edges, radians=radians)
        for _ in range(8):
            adjusted = adjust(bundle, [still, outlines, *filter(None, [edges])], (1, 2))
            edges = edges and replace(edges, axes=adjusted.problem.named["axes"].values[0])
            change, bundle = adjusted.bundle.cameras - bundle.cameras, adjusted.bundle
            if np.abs(change[:, ROTATION]).max() < miss_px / 1500:
                break
    loose = replace(outlines, depth_sigma=10)  # A bound on a step is no knowledge.
    adjusted = adjust(bundle, [still, loose, *filter(None, [edges])], (1, 0))
    shuffled = replace(outlines, times=np.random.default_rng(0).permutation(outlines.times))
    share, chance = (own.agreement(bundle.cameras) for own in (outlines, shuffled))
    return OutlineFit(adjusted, float(np.min((share - chance) / (1.001 - chance))), bool(edges))


@dataclass(frozen=True)
class _DistanceVolume:
    """One camera's signed distances to some of its silhouettes, in pixels."""

    view: SilhouetteTrack
    times: Float[np.ndarray, " layers"]
    distances: Float[np.ndarray, "layers height width"]

    def outside(self, cameras: Parameters, points: Points, instants: np.ndarray) -> np.ndarray:
        """How many pixels each point is seen outside the silhouette, and smoothly 0 within."""
        lens = self.view.stream.lens.camera
        pixels = project(cameras, points) * (lens.fx, lens.fy) + (lens.cx, lens.cy)
        layers = np.interp(instants - cameras[..., START], self.times, np.arange(len(self.times)))
        return _outside(self.distances, pixels, layers)


@cached
def _outside(distances: np.ndarray, pixels: np.ndarray, layers: np.ndarray) -> np.ndarray:
    """softplus of a look-up: bilinear, and a quadratic B-spline in time, which favours no frame."""
    (count, height, width), outside = distances.shape, np.full(len(layers), np.nan)
    for n in np.flatnonzero(np.isfinite(pixels[:, 0] + pixels[:, 1] + layers)):
        x, y = min(max(pixels[n, 0], 0), width - 1.001), min(max(pixels[n, 1], 0), height - 1.001)
        i, j, nearest, total = int(y), int(x), round(layers[n]), 0.0
        for side in -1, 0, 1:
            part, layer = layers[n] - nearest, min(max(nearest + side, 0), count - 1)
            weight = (0.5 + side * part) ** 2 / 2 if side else 0.75 - part**2
            for row, share in (i, i + 1 - y), (i + 1, y - i):
                left, right = distances[layer, row, j], distances[layer, row, j + 1]
                total += weight * share * (left + (right - left) * (x - j))
        outside[n] = total if total > 8 else np.log1p(np.exp(2 * total)) / 2
    return outside


@dataclass(frozen=True)
class OutlineEvidence:
    """Each ray has a depth as its unknown, and a residual in each other camera."""

    camera: Int[np.ndarray, " n"]
    xy: Float[np.ndarray, "n 2"]
    times: Float[np.ndarray, " n"]
    """On the rig's clock, as its `starts` then were."""
    starts: Float[np.ndarray, " cameras"]
    volumes: Sequence[_DistanceVolume]
    middle: Points
    """Of the subject. A depth is a share of its camera's distance from there."""
    depths: Float[np.ndarray, "n tried"]
    miss_px: float = 2.0
    depth_sigma: float = 0.012
    """Stands for the outline's curvature, since a ray that grazes it has no slope by its depth."""

    @classmethod
    def of(cls, views: Sequence[SilhouetteTrack], cameras: Parameters) -> "OutlineEvidence":
        marks = landmarks(views, cameras)
        instants = np.quantile(marks.instant, np.linspace(0, 1, CONFIG.instants), method="nearest")
        volumes, parts = [], []
        for camera, view in enumerate(views):
            times = view.times + cameras[camera, START]
            apart = np.abs(times - instants[:, None]) / view.stream.interval
            near = np.flatnonzero(apart.min(0) < 2.6)
            distances = np.array([_signed_distances(view.mask(index)) for index in near.tolist()])
            volumes.append(_DistanceVolume(view, view.times[near], distances))
            for index in np.unique(apart.argmin(1)[apart.min(1) < 1]):
                xy = view.stream.normalised(_convex_outline(view.mask(index)))
                parts.append(np.c_[np.tile([camera, times[index]], (len(xy), 1)), xy])
        rays = np.vstack(parts)
        rays = rays[:: -(-len(rays) * (len(views) - 1) // CONFIG.most_pairs)]
        owners, points = rays[:, 0].astype(int), marks.triangulate(cameras)
        middle, centres = np.median(points, axis=0), cameras[:, CENTRE]
        reaches = np.linalg.norm(points[:, None] - centres, axis=2)
        ends = np.quantile(reaches, [0.02, 0.98], axis=0) / np.linalg.norm(middle - centres, axis=1)
        depths = np.linspace(0.75 * ends[0], 1.2 * ends[1], 48).T[owners]
        return cls(owners, rays[:, 2:], rays[:, 1], cameras[:, START], volumes, middle, depths)

    def blocks(self, cameras: Unknowns) -> list[ResidualBlock]:
        depths = Unknowns(self._sweep(cameras.values)[0][:, None], self.depth_sigma)
        scale, blocks = np.sqrt(CONFIG.independent_rays / len(self.xy)), []
        for other in range(len(self.volumes)):
            rays = np.flatnonzero(self.camera != other)
            uses = (cameras, self.camera[rays]), (cameras, 0 * rays + other), (depths, rays)
            blocks.append(ResidualBlock(partial(self._residuals, rays, other, scale), uses, scale))
        return blocks

    def agreement(self, cameras: Parameters) -> Float[np.ndarray, " cameras"]:
        """The share of each camera's rays that pass within 2 px of all other silhouettes."""
        fits = replace(self, miss_px=2)._sweep(cameras)[1] < np.log(2)
        return np.bincount(self.camera, fits) / np.bincount(self.camera).clip(min=1)

    def _residuals(
        self,
        rays: np.ndarray,
        other: int,
        weight: float,
        own: Parameters,
        theirs: Parameters,
        depths: Float[np.ndarray, "m k"],
    ) -> Float[np.ndarray, "m k"]:
        reach = np.linalg.norm(own[:, CENTRE] - self.middle, axis=1, keepdims=True)
        ways = reach * ray_directions(own, self.xy[rays])
        points = (own[:, None, CENTRE] + depths[..., None] * ways[:, None]).reshape(-1, 3)
        instants = self.times[rays] + own[:, START] - self.starts[self.camera[rays]]
        outside = self.volumes[other].outside(theirs[0], points, instants.repeat(depths.shape[1]))
        return outside.reshape(depths.shape) * weight / self.miss_px

    def _sweep(self, cameras: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """Searches each ray's depths, coarsely and then finely. Returns the best, and its cost."""
        depths = self.depths
        for _ in range(2):
            costs = np.zeros(depths.shape)
            for other, theirs in enumerate(cameras[:, None]):
                rays = np.flatnonzero(self.camera != other)
                own = cameras[self.camera[rays]]
                costs[rays] += np.log1p(
                    self._residuals(rays, other, 1, own, theirs, depths[rays]) ** 2
                )
            best = np.take_along_axis(depths, costs.argmin(1)[:, None], 1)
            depths = best + np.diff(depths[:, :2]) * np.linspace(-1, 1, 11)
        return best[:, 0], costs.min(1)


def _signed_distances(mask: np.ndarray) -> np.ndarray:
    """Pixels from the silhouette, negative within it."""
    outside, inside = (
        cv2.distanceTransform(m, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) for m in (1 - mask, mask)
    )
    return outside - inside + mask - np.float32(0.5)


def _convex_outline(mask: np.ndarray) -> np.ndarray:
    """The outline's pixels where it bulges, and the picture's border does not cut it."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    pixels = np.vstack(contours, dtype=int)[:, 0]
    filled = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 5, borderType=cv2.BORDER_REPLICATE)
    return pixels[filled[pixels[:, 1], pixels[:, 0]] < 0.5]
