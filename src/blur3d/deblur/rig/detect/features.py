"""The same details in two pictures, found without trusting any pose."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from blur3d.deblur.rig.observations import Observations
from blur3d.geometry.camera import Camera
from blur3d.io.video import Frame

Matches = Int[np.ndarray, "2 m"]


@dataclass(frozen=True)
class FeatureConfig:
    longest_side_px: int = 800
    """Larger pictures are shrunk, since video has little detail at its full size."""
    error_px: float = 0.3
    """The standard error of a SIFT point there."""
    tolerance_px: float = 1.0
    """A right match misses by less."""
    fewest_matches: int = 20
    """Some fundamental matrix fits a dozen false ones."""


CONFIG = FeatureConfig()


@dataclass(frozen=True, eq=False)
class Features:
    """SIFT points of one picture, with RootSIFT descriptors."""

    xy: Float[np.ndarray, "n 2"]
    """Normalised."""
    descriptors: Float[np.ndarray, "n 128"]
    colours: UInt8[np.ndarray, "n 3"]
    focal_px: float
    """Of the picture in which they were found."""

    @classmethod
    def of(cls, picture: Frame, camera: Camera) -> "Features":
        shrink = min(1, CONFIG.longest_side_px / max(picture.shape))
        picture = cv2.resize(picture, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        sift = cv2.SIFT.create(1500, contrastThreshold=0.02, enable_precise_upscale=True)
        points, found = sift.detectAndCompute(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), None)
        pixels = np.reshape([point.pt for point in points], (-1, 2))
        counts = np.asarray(found if points else (), np.float32).reshape(-1, 128)
        descriptors = np.sqrt(counts / counts.sum(1, keepdims=True).clip(min=1))
        camera, colours = camera.scaled(shrink, shrink), picture[tuple(pixels.astype(int).T[::-1])]
        return cls(camera.rays(pixels)[:, :2], descriptors, colours, camera.fx)


def match(a: Features, b: Features) -> Matches:
    """Finds the mutual best matches that pass Lowe's ratio test."""
    if min(len(a.xy), len(b.xy)) < CONFIG.fewest_matches:
        return np.zeros((2, 0), int)
    similarity = a.descriptors @ b.descriptors.T
    rows, nearest = np.arange(len(similarity)), similarity.argmax(1)
    best = similarity[rows, nearest]
    mutual = best >= similarity.max(0)[nearest]
    similarity[rows, nearest] = 0
    return np.stack([rows, nearest])[:, mutual & (1 - best < 0.75**2 * (1 - similarity.max(1)))]


def verify(a: Features, b: Features, matches: Matches) -> Matches:
    """Keeps the matches that one fundamental matrix explains, if they are many."""
    if matches.shape[1] >= CONFIG.fewest_matches:
        pixels = a.xy[matches[0]] * a.focal_px, b.xy[matches[1]] * b.focal_px
        _, inliers = cv2.findFundamentalMat(*pixels, cv2.FM_RANSAC, CONFIG.tolerance_px, 0.99, 500)
        if inliers is not None and inliers.sum() >= CONFIG.fewest_matches:
            return matches[:, inliers.ravel() > 0]
    return matches[:, :0]


def chain(
    features: Sequence[Features], matches: Mapping[tuple[int, int], Matches]
) -> tuple[Observations, UInt8[np.ndarray, "points 3"]]:
    """Joins matches that share a feature into points, and gives their colours.

    A camera that would see a point in two places does not see it.
    """
    sizes = [len(own.xy) for own in features]
    camera, firsts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum([0, *sizes])
    edges = [found + firsts[list(pair), None] for pair, found in matches.items()]
    ends = np.hstack([np.zeros((2, 0), int), *edges])
    graph = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (len(camera),) * 2)
    point = connected_components(graph, directed=False)[1].astype(int)
    _, pair, repeats = np.unique(point * len(sizes) + camera, False, True, True)
    kept = repeats[pair] == 1
    kept &= np.bincount(point, kept)[point] > 1
    errors = CONFIG.error_px / np.array([own.focal_px for own in features])
    seen = Observations.still(point, camera, np.vstack([f.xy for f in features]), errors[camera])
    colours = np.vstack([own.colours for own in features])[kept]
    return seen[kept].shared(), colours[np.unique(point[kept], return_index=True)[1]]
