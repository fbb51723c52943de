"""The same details in two pictures, found without trusting any pose."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from blur3d.deblur.rig.bundle import Sightings
from blur3d.geometry.camera import Camera
from blur3d.io.video import Frame

FEWEST_MATCHES = 20
LONGEST_SIDE_PX = 800
"""Larger pictures are shrunk before they are compared."""
FEATURE_ERROR_PX = 0.3
_MOST_FEATURES = 1500
_RATIO = 0.75

Matches = Int[np.ndarray, "2 m"]


@dataclass(frozen=True, eq=False)
class Features:
    """SIFT points of one picture, with RootSIFT descriptors."""

    pixels: Float[np.ndarray, "n 2"]
    descriptors: Float[np.ndarray, "n 128"]
    colours: UInt8[np.ndarray, "n 3"]

    @classmethod
    def of(cls, picture: Frame, mask: UInt8[np.ndarray, "h w"] | None = None) -> "Features":
        sift = cv2.SIFT.create(_MOST_FEATURES, contrastThreshold=0.02, enable_precise_upscale=True)
        points, found = sift.detectAndCompute(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), mask)
        pixels = np.reshape([point.pt for point in points], (-1, 2))
        counts = np.asarray(found if points else (), np.float32).reshape(-1, 128)
        descriptors = np.sqrt(counts / counts.sum(1, keepdims=True).clip(min=1))
        return cls(pixels, descriptors, picture[tuple(pixels.astype(int).T[::-1])])


def shrunk(picture: Frame, longest: int = LONGEST_SIDE_PX) -> Frame:
    height, width = picture.shape[:2]
    scale = min(1, longest / max(width, height))
    size = round(width * scale), round(height * scale)
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def distinct(a: Features, b: Features) -> Matches:
    """Mutual best matches that pass Lowe's ratio test."""
    if min(len(a.pixels), len(b.pixels)) < FEWEST_MATCHES:
        return np.zeros((2, 0), int)
    likeness = a.descriptors @ b.descriptors.T
    rows, nearest = np.arange(len(likeness)), likeness.argmax(1)
    best = likeness[rows, nearest]
    mutual = best >= likeness.max(0)[nearest]
    likeness[rows, nearest] = 0
    return np.stack([rows, nearest])[:, mutual & (1 - best < _RATIO**2 * (1 - likeness.max(1)))]


def verified(a: Features, b: Features, pairs: Matches) -> Matches:
    """The matches that some pair of poses could explain, if they are many."""
    if pairs.shape[1] >= FEWEST_MATCHES:
        _, inliers = cv2.findFundamentalMat(
            a.pixels[pairs[0]], b.pixels[pairs[1]], cv2.FM_RANSAC, 1.0, 0.99, 500
        )
        if inliers is not None and inliers.sum() >= FEWEST_MATCHES:
            return pairs[:, inliers.ravel() > 0]
    return pairs[:, :0]


def chained(
    features: Sequence[Features],
    lenses: Sequence[Camera],
    matches: Mapping[tuple[int, int], Matches],
) -> Sightings:
    """Matches that share a feature are one point, unless a camera would see it in two places."""
    sizes = [len(own.pixels) for own in features]
    camera, firsts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum([0, *sizes])
    edges = [found + firsts[list(pair), None] for pair, found in matches.items()]
    ends = np.hstack([np.zeros((2, 0), int), *edges])
    graph = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (len(camera),) * 2)
    point = connected_components(graph, directed=False)[1]
    _, place, repeats = np.unique(
        point * len(sizes) + camera, return_inverse=True, return_counts=True
    )
    at = np.vstack(
        [lens.rays(own.pixels)[:, :2] for lens, own in zip(lenses, features, strict=True)]
    )
    errors = FEATURE_ERROR_PX / np.array([lens.fx for lens in lenses])
    return Sightings.still(point, camera, at, errors[camera])[repeats[place] == 1].shared()
