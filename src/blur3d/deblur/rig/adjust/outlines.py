"""People's outlines as evidence.

The ray through a point of one camera's outline touches somebody, so at some depth it lies within
all other silhouettes, whoever else is in them. That leaves the focal lengths loose, and `edges`
hold them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
from jaxtyping import Float, Int

from blur3d.compiling import cached
from blur3d.deblur.rig.adjust.bundle import Adjustment, Bundle, adjust
from blur3d.deblur.rig.adjust.edges import find_edges
from blur3d.deblur.rig.adjust.people import FigureSamples, People
from blur3d.deblur.rig.cameras import (
    CENTRE,
    ROTATION,
    START,
    Parameters,
    Points,
    project,
    ray_directions,
)
from blur3d.deblur.rig.detect.silhouettes import Silhouettes
from blur3d.deblur.rig.observations import Observations, thinned
from blur3d.geometry.least_squares import ResidualBlock, Unknowns


@dataclass(frozen=True)
class OutlineFitConfig:
    instants: int = 20
    """Spread over the clip. Neighbouring frames repeat each other."""
    fewest_instants: int = 8
    """At which each camera must see somebody. Fewer fit many rigs."""
    most_pairs: int = 4000
    """Residuals, each of a ray in another camera. Bounds the time."""
    independent_rays: int = 225
    """All rays together count as so many, since neighbours on an outline err alike.

    With 900, outlines alone put speeds two to three errors off, on real and rendered footage.
    """
    miss_px: tuple[float, ...] = (6, 4, 2.5, 1.5)
    """The loss's scale at each stage, down to the error of a silhouette."""


CONFIG = OutlineFitConfig()


@dataclass(frozen=True)
class OutlineFit:
    adjustment: Adjustment
    landmarks: Observations
    agreement: float
    """(fit − chance) / (1 − chance) in the worst camera, where chance is the fit at other times."""
    square: bool
    """Whether straight edges helped."""
    several: bool
    """Whether most cameras show several figures at a time, so that the match had a choice."""


def adjust_to_outlines(
    bundle: Bundle, views: Sequence[Silhouettes], still: Observations
) -> OutlineFit | None:
    """Adjusts to outlines, edges and the plates' matches, from coarse to fine.

    Each step finds the rays' depths and the edges' axes anew, until the cameras stop turning.
    None if the cameras see nobody together for more than a moment.
    """
    samples = FigureSamples.of(views, bundle.cameras)
    people = _in_all_views(views, samples, bundle.cameras)
    if min(len(set(samples.instant[own[own >= 0]])) for own in people.T) < CONFIG.fewest_instants:
        return None
    outlines = OutlineEvidence.of(views, samples, people, bundle.cameras, CONFIG.most_pairs)
    edges = None if bundle.posed else find_edges(views, bundle.cameras)
    edges = edges if edges and edges.is_square(bundle.cameras) else None
    for miss_px in CONFIG.miss_px:
        outlines, radians = replace(outlines, miss_px=miss_px), 0.003 * miss_px**1.5
        edges = edges and replace(edges, radians=radians)
        for _ in range(8):
            adjusted = adjust(bundle, [still, outlines, *filter(None, [edges])], (1, 2))
            edges = edges and replace(edges, axes=adjusted.problem.named["axes"].values[0])
            change, bundle = adjusted.bundle.cameras - bundle.cameras, adjusted.bundle
            if np.abs(change[:, ROTATION]).max() < miss_px / 1500:
                break
    loose = replace(outlines, depth_sigma=10)  # That prior only bounds a step.
    adjusted = adjust(bundle, [still, loose, *filter(None, [edges])], (1, 0))
    shuffled = replace(outlines, times=np.random.default_rng(0).permutation(outlines.times))
    share, chance = (own.agreement(bundle.cameras) for own in (outlines, shuffled))
    agreement = float(np.min((share - chance) / (1.001 - chance)))
    marks = samples.observations(people)
    marks = replace(marks, velocity=0 * marks.velocity)
    several = np.median((samples.table >= 0).sum(2).mean(0)) > 1.1
    return OutlineFit(adjusted, marks, agreement, bool(edges), bool(several))


def rough_misfit(
    bundle: Bundle, views: Sequence[Silhouettes], samples: FigureSamples, people: People
) -> float:
    """A ray's mean cost after a few quick steps. It tells a first rig that is nearly right."""
    pairs = CONFIG.most_pairs // 4
    outlines = OutlineEvidence.of(views, samples, thinned(people, 12), bundle.cameras, pairs)
    outlines = replace(outlines, miss_px=CONFIG.miss_px[0])
    for _ in range(3):
        bundle = adjust(bundle, [outlines], (1, 2)).bundle
    return float(outlines.sweep(bundle.cameras)[1].mean())


def _in_all_views(
    views: Sequence[Silhouettes], samples: FigureSamples, cameras: Parameters
) -> People:
    """Leaves out those whom some camera does not see, such as bystanders."""
    people, _ = samples.match(cameras, len(views))
    points, within = samples.triangulate(people, cameras), np.ones(len(people), bool)
    for view, values in zip(views, cameras, strict=True):
        corners = view.stream.normalised(np.array([(0, 0), view.stream.size]))
        xy = project(values, points.reshape(-1, 3)).reshape(*points.shape[:2], 2)
        within &= ((corners[0] < xy) & (xy < corners[1])).all((1, 2))
    return people[within]


@dataclass(frozen=True)
class _DistanceVolume:
    """One camera's signed distances to some of its silhouettes, in pixels."""

    view: Silhouettes
    times: Float[np.ndarray, " layers"]
    distances: Float[np.ndarray, "layers height width"]

    @classmethod
    def of(cls, view: Silhouettes, times: np.ndarray) -> "_DistanceVolume":
        """Takes the frames around these times, so that the camera's start can move."""
        apart = np.abs(view.times - times[:, None]).min(0) / view.stream.interval
        near = np.flatnonzero(apart < apart.min() + 2.6).tolist()
        distances = np.array([_signed_distances(view.mask(index)) for index in near])
        return cls(view, view.times[near], distances)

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
    """On the rig's clock, given these `starts` of the cameras."""
    starts: Float[np.ndarray, " cameras"]
    volumes: Sequence[_DistanceVolume]
    middle: Points
    """The middle of the people. A depth is a share of its camera's distance from there."""
    depths: Float[np.ndarray, "n tried"]
    miss_px: float = 2.0
    depth_sigma: float = 0.012
    """Stands for the outline's curvature, since a ray that grazes it has no slope by its depth."""

    @classmethod
    def of(
        cls,
        views: Sequence[Silhouettes],
        samples: FigureSamples,
        people: People,
        cameras: Parameters,
        pairs: int,
    ) -> "OutlineEvidence":
        """Casts rays through the outlines of these people."""
        when = samples.instants_of(people)
        shares = np.linspace(0, 1, CONFIG.instants)
        people = people[np.isin(when, np.quantile(np.unique(when), shares, method="nearest"))]
        points, instants = samples.triangulate(people, cameras), samples.times
        middle, volumes, parts = np.median(points, axis=(0, 1)), [], []
        for camera, (view, values) in enumerate(zip(views, cameras, strict=True)):
            volumes.append(_DistanceVolume.of(view, instants[people.max(1)] - values[START]))
            reaches = np.linalg.norm(points - values[CENTRE], axis=2)
            reaches /= np.linalg.norm(middle - values[CENTRE])
            for sample in sorted(set(people[:, camera].tolist()) - {-1}):
                figure, own = samples.figures[sample], reaches[people[:, camera] == sample]
                times = figure.track.times + values[START]
                index = np.abs(times - instants[sample]).argmin()
                xy = view.stream.normalised(figure.outlines[index])
                shared = camera, times[index], 0.75 * own.min(), 1.2 * own.max()
                parts.append(np.c_[xy, np.tile(shared, (len(xy), 1))])
        rays = thinned(np.vstack(parts), pairs // (len(views) - 1))
        owners, times, nearest, furthest = rays[:, 2:].T
        depths = np.linspace(nearest, furthest, 48, axis=1)
        return cls(
            owners.astype(int), rays[:, :2], times, cameras[:, START], volumes, middle, depths
        )

    def blocks(self, cameras: Unknowns) -> list[ResidualBlock]:
        depths = Unknowns(self.sweep(cameras.values)[0][:, None], self.depth_sigma)
        scale, blocks = np.sqrt(CONFIG.independent_rays / len(self.xy)), []
        for other in range(len(self.volumes)):
            rays = np.flatnonzero(self.camera != other)
            uses = (cameras, self.camera[rays]), (cameras, 0 * rays + other), (depths, rays)
            blocks.append(ResidualBlock(partial(self._residuals, rays, other, scale), uses, scale))
        return blocks

    def agreement(self, cameras: Parameters) -> Float[np.ndarray, " cameras"]:
        """The share of each camera's rays that pass within 2 px of all other silhouettes."""
        fits = replace(self, miss_px=2).sweep(cameras)[1] < np.log(2)
        counts = np.bincount(self.camera, minlength=len(cameras))
        return np.bincount(self.camera, fits, len(cameras)) / counts.clip(min=1)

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

    def sweep(self, cameras: Parameters) -> tuple[np.ndarray, np.ndarray]:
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
