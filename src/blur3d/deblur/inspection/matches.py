"""The same details in two cameras, found without trusting their poses."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8

from blur3d.deblur.capture import View
from blur3d.geometry.camera import Camera
from blur3d.io.video import Frame

FEWEST_MATCHES = 20
_MOST_FEATURES = 1500
_RATIO = 0.75


@dataclass(frozen=True, eq=False)
class Features:
    """SIFT points of one picture, with the camera that is said to have taken it."""

    camera: Camera
    world_from_camera: Float[np.ndarray, "4 4"]
    pixels: Float[np.ndarray, "n 2"]
    descriptors: Float[np.ndarray, "n 128"]
    colours: UInt8[np.ndarray, "n 3"]

    @classmethod
    def of(cls, view: View, picture: Frame) -> "Features":
        height, width, _ = picture.shape
        sift = cv2.SIFT.create(_MOST_FEATURES, contrastThreshold=0.02, enable_precise_upscale=True)
        points, found = sift.detectAndCompute(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), None)
        pixels = np.reshape([point.pt for point in points], (-1, 2))
        counts = np.asarray(found if points else (), np.float32).reshape(-1, 128)
        descriptors = np.sqrt(counts / counts.sum(1, keepdims=True).clip(min=1))
        camera = view.camera.scaled(width / view.width, height / view.height)
        colours = picture[tuple(pixels.astype(int).T[::-1])]
        return cls(camera, view.world_from_camera, pixels, descriptors, colours)

    @property
    def eye(self) -> Float[np.ndarray, " 3"]:
        return self.world_from_camera[:3, 3]

    def directions(self, which: Int[np.ndarray, " m"]) -> Float[np.ndarray, "m 3"]:
        rays = self.camera.rays(self.pixels[which]) @ self.world_from_camera[:3, :3].T
        return rays / np.linalg.norm(rays, axis=-1, keepdims=True)

    def misses_px(
        self, which: Int[np.ndarray, " m"], points: Float[np.ndarray, "m 3"]
    ) -> Float[np.ndarray, " m"]:
        """How far points of the world fall from features; as an angle, so it holds behind too."""
        offsets = points - self.eye
        directions = self.directions(which)
        sines = np.linalg.norm(np.cross(offsets, directions), axis=-1)
        return np.arctan2(sines, np.vecdot(offsets, directions)) * self.camera.fx


def match(a: Features, b: Features) -> Int[np.ndarray, "2 m"] | None:
    """Indices of distinct, mutual matches that some pair of poses could explain, if many."""
    if min(len(a.pixels), len(b.pixels)) < FEWEST_MATCHES:
        return None
    likeness = a.descriptors @ b.descriptors.T
    rows, nearest = np.arange(len(likeness)), likeness.argmax(1)
    best = likeness[rows, nearest]
    mutual = best >= likeness.max(0)[nearest]
    likeness[rows, nearest] = 0
    pairs = np.stack([rows, nearest])[:, mutual & (1 - best < _RATIO**2 * (1 - likeness.max(1)))]
    if pairs.shape[1] < FEWEST_MATCHES:
        return None
    _, inliers = cv2.findFundamentalMat(
        a.pixels[pairs[0]], b.pixels[pairs[1]], cv2.FM_RANSAC, 1.0, 0.99, 500
    )
    if inliers is None or inliers.sum() < FEWEST_MATCHES:
        return None
    return pairs[:, inliers.ravel() > 0]
