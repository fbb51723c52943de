"""Depth of the background plates by multi-view stereo, and each camera's brightness."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8
from scipy import ndimage

from blur3d.colour import to_linear
from blur3d.deblur.initialise import patchmatch
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.threads import spread

_PASSES = ((7_500, 4), (30_000, 2))
"""Pixels an image and sweeps, coarse to fine."""
_BASELINE = 0.45
"""The best distance between two cameras that are matched, in the normalised world."""
_WORST_COST = 0.6
_AGREEMENT_PX = 1.0
_CROWD, _CROWD_COSINE = 5, np.cos(np.radians(50))
_NEIGHBOURHOOD, _FIRM, _LEAST_SHARE = 0.12, 0.7, 0.2
"""Few cameras match by chance, in specks. A patch counts if somewhere it fills 70% of a square of
12% of the image's side, and only if such patches fill 20% of the image."""
_FEWEST_MATCHES = 100
_MOST_LENT_POINTS = 400_000


@dataclass(frozen=True, eq=False)
class StereoMap:
    view: Viewpoint
    colour: Float[np.ndarray, "height width 3"]
    disparity: Float[np.ndarray, "height width"]
    sure: Bool[np.ndarray, "height width"]
    """Where other cameras agree. Elsewhere the disparity is filled in."""
    crowded: bool
    """Whether so many cameras look its way that they fix a surface where stereo cannot."""

    @cached_property
    def light(self) -> Float[np.ndarray, "height width 3"]:
        """Linear, smoothed and never 0, to be compared between cameras."""
        return to_linear(cv2.blur(self.colour, (3, 3))) + 2e-3

    def points(self) -> Float[np.ndarray, "height width 3"]:
        rays = self.view.directions(self.view.pixels())
        return self.view.position + rays / self.disparity.clip(min=1e-3)[..., None]


def shrunk(view: Viewpoint, pixels: int) -> Viewpoint:
    return view.scaled(min(np.sqrt(pixels / (view.width * view.height)), 1))


def resize(image: np.ndarray, view: Viewpoint) -> np.ndarray:
    return cv2.resize(image, (view.width, view.height), interpolation=cv2.INTER_AREA)


def enlarge(image: np.ndarray, view: Viewpoint) -> np.ndarray:
    """To any size, by the nearest pixel, so that masks and depths keep their edges."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(image.shape, (view.height, view.width), strict=True)
    )
    return image[rows][:, columns]


def share_around(mask: Bool[np.ndarray, "height width"], side: float) -> np.ndarray:
    """Of the mask in a square around each pixel. `side` is a share of the image's mean side."""
    return ndimage.uniform_filter(mask.astype(np.float32), round(side * mask.size**0.5))


def steps(cameras: int) -> int:
    return cameras * len(_PASSES)


def depth_maps(
    views: Sequence[Viewpoint],
    plates: Sequence[UInt8[np.ndarray, "height width 3"]],
    seed: int,
    advance: Callable[[], None],
) -> list[StereoMap]:
    """Needs no near or far: it searches from infinity to a parallax of one image width."""
    sources = [sources_of(views, index) for index in range(len(views))]
    found: list[tuple[np.ndarray, np.ndarray] | None] = [None] * len(views)
    for pixels, sweeps in _PASSES:
        small = [shrunk(view, pixels) for view in views]
        colours = [
            resize(plate, view) / np.float32(255) for plate, view in zip(plates, small, strict=True)
        ]
        matcher = _Matcher(small, colours, sources, sweeps, seed, advance)
        found = spread(matcher.match, enumerate(found))
    axes = np.array([view.rotation[:, 2] for view in views])
    crowds = ((axes @ axes.T > _CROWD_COSINE).sum(axis=1) >= _CROWD).tolist()
    raw = [
        StereoMap(view, colour, result[0][..., 0], result[1] < _WORST_COST, crowded)
        for view, colour, result, crowded in zip(small, colours, found, crowds, strict=True)
        if result
    ]
    checked = spread(lambda i: _checked(raw[i], [raw[j] for j in sources[i]]), range(len(raw)))
    known = np.concatenate([depth.disparity[depth.sure] for depth in checked])
    farthest = float(np.quantile(known, 0.1)) if len(known) else 0.2
    points = np.concatenate([depth.points()[depth.sure] for depth in checked])
    points = points[:: len(points) // _MOST_LENT_POINTS + 1]
    return spread(lambda depth: _filled(depth, points, farthest), checked)


def brightness(maps: Sequence[StereoMap]) -> Float[np.ndarray, "camera 3"]:
    """Each camera's gain in linear light, from the points that it shares with others. Median 1."""
    views = [depth.view for depth in maps]
    rows, ratios = [1e-3 * np.eye(len(maps))], [np.zeros((len(maps), 3))]
    for index, depth in enumerate(maps):
        points, mine = depth.points()[depth.sure][::3], depth.light[depth.sure][::3]
        for other in sources_of(views, index):
            where, shared = agreeing(points, depth, maps[other])
            if shared.sum() >= _FEWEST_MATCHES:
                rows.append(np.zeros((1, len(maps))))
                rows[-1][0, [index, other]] = 1, -1
                ratios.append(
                    np.median(np.log(mine / maps[other].light[where])[shared], axis=0)[None]
                )
    logs = np.linalg.lstsq(np.concatenate(rows), np.concatenate(ratios))[0]
    return np.exp(logs - np.median(logs, axis=0))


class _Matcher:
    def __init__(
        self,
        views: list[Viewpoint],
        colours: list[np.ndarray],
        sources: list[np.ndarray],
        sweeps: int,
        seed: int,
        advance: Callable[[], None],
    ):
        self.advance = advance
        self.views, self.sources, self.sweeps, self.seed = views, sources, sweeps, seed
        self.sizes = np.array([(view.width, view.height) for view in views])
        self.images = np.zeros((len(views), *self.sizes.max(axis=0)[::-1], 4), np.float32)
        for image, colour in zip(self.images, colours, strict=True):
            image[: colour.shape[0], : colour.shape[1], :3] = colour - 0.5

    def match(
        self, job: tuple[int, tuple[np.ndarray, np.ndarray] | None]
    ) -> tuple[np.ndarray, np.ndarray]:
        """One camera's planes and their costs, starting from coarser ones if there are any."""
        index, coarse = job
        view, sources = self.views[index], self.sources[index]
        shape, rng = (view.height, view.width), np.random.default_rng([self.seed, index])
        warps = np.array([_warp(view, self.views[source]) for source in sources], np.float32)
        baseline = np.median(
            [np.linalg.norm(self.views[s].position - view.position) for s in sources]
        )
        pixel = 1 / (view.camera.fx * max(baseline, 1e-3))
        planes, costs = np.zeros((*shape, 3), np.float32), np.empty(shape, np.float32)
        if coarse:
            planes[:] = cv2.resize(coarse[0], shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            planes[..., 1:] *= coarse[0].shape[1] / view.width
        for sweep in range(self.sweeps):
            trials = rng.standard_normal((*shape, 3, 3), np.float32)
            trials *= np.float32(
                pixel * np.array([[0, 0.2, 0.2], [1, 0.2, 0.2], [0.25, 0.05, 0.05]])
            )
            trials[:, :, 0, 0] = rng.random(shape) ** 1.5 * pixel * max(shape)
            rig = self.images, self.sizes, index, sources, warps
            patchmatch.sweep(rig, planes, costs, trials, (-1) ** sweep, patchmatch.patch_buffer())
        self.advance()
        return planes, costs


def sources_of(views: Sequence[Viewpoint], index: int) -> np.ndarray:
    """The cameras to match one with: they look the same way, from neither too near nor too far."""
    others = np.delete(np.arange(len(views)), index)
    apart = np.array(
        [np.linalg.norm(views[i].position - views[index].position) for i in others.tolist()]
    )
    aligned = np.array(
        [views[i].rotation[:, 2] @ views[index].rotation[:, 2] for i in others.tolist()]
    )
    best = min(_BASELINE, np.sort(apart)[: 2 * patchmatch.SOURCES][-1]) + 1e-6
    badness = np.abs(np.log((apart + 1e-6) / best)) + 2 * (1 - aligned)
    return others[np.argsort(badness, kind="stable")[: patchmatch.SOURCES]]


def _warp(view: Viewpoint, source: Viewpoint) -> Float[np.ndarray, "3 4"]:
    turn = view.rotation @ np.linalg.inv(view.camera.matrix)
    return source.camera.matrix @ source.rotation.T @ np.c_[turn, view.position - source.position]


def agreeing(points: np.ndarray, mine: StereoMap, other: StereoMap) -> tuple[tuple, np.ndarray]:
    where, depths, inside = other.view.look_up(points)
    parallax = other.view.camera.fx * np.linalg.norm(mine.view.position - other.view.position)
    error_px = np.abs(other.disparity[where] - 1 / depths.clip(min=1e-6)) * parallax
    return where, inside & other.sure[where] & (error_px < _AGREEMENT_PX)


def _checked(depth: StereoMap, others: list[StereoMap]) -> StereoMap:
    points = depth.points()
    votes = np.sum([agreeing(points, depth, other)[1] for other in others], axis=0)
    sure = depth.sure & (votes >= (2 if len(others) > 3 else 1))
    sure = ndimage.binary_opening(sure)
    if not depth.crowded:
        firm = sure & (share_around(sure, _NEIGHBOURHOOD) > _FIRM)
        sure = ndimage.binary_propagation(firm, mask=sure)
        sure &= sure.mean() > _LEAST_SHARE
    return replace(depth, sure=sure)


def _filled(depth: StereoMap, points: np.ndarray, farthest: float) -> StereoMap:
    """Holes take the points that other cameras are sure of, and else the depth at their edge.

    That is the farthest depth there, since most holes are background that other cameras miss.
    """
    where, depths, inside = depth.view.look_up(points)
    lent = np.zeros_like(depth.disparity)
    np.maximum.at(lent, (where[0][inside], where[1][inside]), np.float32(1 / depths[inside]))
    disparity = np.where(depth.sure, depth.disparity, ndimage.median_filter(lent, 3))
    if not (known := disparity > 0).any():
        return replace(depth, disparity=np.full_like(disparity, farthest))
    behind = ndimage.minimum_filter(np.where(known, disparity, np.inf), 3)
    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    edge = ndimage.median_filter(behind[tuple(nearest)], 5)
    return replace(depth, disparity=np.where(known, disparity, edge))
