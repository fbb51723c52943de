"""Where things move in one frame: masks without shadows, and the spheres that explain them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float

from blur3d.deblur.fitting import plates
from blur3d.deblur.fitting.footage import Footage
from blur3d.deblur.viewpoint import Viewpoint

Mask = Bool[np.ndarray, "height width"]

_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
_SMALLEST_RADIUS_PX = 1.4
_MOST_BLOBS = 24
_SEEDS, _DEPTHS = 240, 96
"""Rays through the masks, and points on each, among which blobs' centres are sought."""


@dataclass(frozen=True, eq=False)
class Blob:
    centre: Float[np.ndarray, " 3"]
    radius: float

    def touches(self, other: "Blob") -> bool:
        return bool(np.linalg.norm(self.centre - other.centre) < 1.2 * (self.radius + other.radius))

    def is_corner_of(self, other: "Blob") -> bool:
        near = np.linalg.norm(self.centre - other.centre) < 3 * other.radius
        return bool(near and self.radius < 0.4 * other.radius)


class Witnesses:
    """The small cameras, with the static depth that each sees."""

    def __init__(self, footage: Footage, disparities: Sequence[np.ndarray]):
        self.footage, self.views = footage, footage.small
        self.disparities = [
            cv2.resize(disparity, (view.width, view.height), interpolation=cv2.INTER_NEAREST_EXACT)
            for disparity, view in zip(disparities, self.views, strict=True)
        ]

    def see(self, camera: int, points: np.ndarray) -> tuple[tuple, np.ndarray, np.ndarray]:
        """Like `Viewpoint.look_up`, but points behind the static surface are not seen either."""
        where, depths, inside = self.views[camera].look_up(points)
        return where, depths, inside & (depths * self.disparities[camera][where] < 1.03)

    def masks(self, frames: Sequence[int | None]) -> list[Mask]:
        """What moves in each camera's given frame.

        A shadow lies on the static surface, so other cameras see a change at the same point of it.
        A dimmed pixel that they do not confirm belongs to an object.
        """
        marks = [
            np.zeros_like(self.disparities[camera], np.uint8)
            if frame is None
            else self.footage.marks(camera, frame)
            for camera, frame in enumerate(frames)
        ]
        dimmed = [
            np.nonzero((m == plates.DIMMED) & ~own)
            for m, own in zip(marks, self.footage.masked, strict=True)
        ]
        points = np.concatenate([self._surface(camera, *at) for camera, at in enumerate(dimmed)])
        asked, agreed = np.zeros((2, len(points)))
        for camera in (camera for camera, frame in enumerate(frames) if frame is not None):
            where, _, seen = self.see(camera, points)
            mark = marks[camera][where]
            asked += seen & (mark != plates.CHANGED)
            agreed += (
                seen
                & (cv2.dilate(marks[camera], np.ones((3, 3), np.uint8))[where] > 0)
                & (mark != plates.CHANGED)
            )
        shadows = np.split(agreed >= 0.7 * asked, np.cumsum([len(y) for y, _ in dimmed])[:-1])
        masks = [mark == plates.CHANGED for mark in marks]
        for mask, at, shadow in zip(masks, dimmed, shadows, strict=True):
            mask[at] = ~shadow
        return [tidy(mask) for mask in masks]

    def candidates(
        self, masks: Sequence[Mask], rng: np.random.Generator, seeds: int = _SEEDS
    ) -> Float[np.ndarray, "n 3"]:
        """Points on rays through the masks, from near each camera to the static surface."""
        areas = np.array([mask.sum() for mask in masks])
        points = [np.empty((0, 3))]
        for camera, count in enumerate(
            rng.multinomial(seeds, areas / areas.sum()) if areas.any() else ()
        ):
            if count:
                y, x = rng.choice(np.argwhere(masks[camera]), count).T
                far = np.maximum(1 / self.disparities[camera][y, x, None].clip(min=0.02), 0.1)
                shares = (np.arange(_DEPTHS) + rng.random((count, 1))) / _DEPTHS
                depths = far * (np.maximum(0.04 * far, np.minimum(0.2 * far, 0.5)) / far) ** shares
                view = self.views[camera]
                rays = view.directions(np.c_[x, y])[:, None] * depths[..., None]
                points.append(view.position + rays.reshape(-1, 3))
        return np.concatenate(points)

    def blobs(
        self, masks: Sequence[Mask], cameras: Sequence[int], rng: np.random.Generator
    ) -> list[Blob]:
        """Greedily, the largest sphere that most masks hold beside the earlier ones."""
        inwards = [inward_distance(mask) for mask in masks]
        points = self.candidates(masks, rng)
        if not len(points):
            return []
        points = points[self._radii(points, inwards, cameras) > 0]
        blobs: list[Blob] = []
        for _ in range(_MOST_BLOBS):
            radii = self._radii(points, inwards, cameras)
            if not radii.any():
                break
            blob = Blob(points[radii.argmax()], radii.max())
            for spread in (0.5, 0.2):
                tries = (
                    blob.centre
                    + spread * blob.radius * np.r_[np.zeros((1, 3)), rng.normal(size=(60, 3))]
                )
                fits = self._radii(tries, inwards, cameras)
                blob = Blob(tries[fits.argmax()], fits.max())
            if not any(blob.is_corner_of(larger) for larger in blobs):
                blobs.append(blob)
            for camera in cameras:
                np.minimum(inwards[camera], outside(blob, self.views[camera]), out=inwards[camera])
            points = points[radii > 0]
        return blobs

    def _radii(
        self, points: np.ndarray, inwards: Sequence[np.ndarray], cameras: Sequence[int]
    ) -> np.ndarray:
        """The radius that three in four of the cameras that see a point allow it, or 0."""
        allowed = np.full((len(points), len(cameras)), np.inf)
        for column, camera in enumerate(cameras):
            where, depths, seen = self.see(camera, points)
            pixels = inwards[camera][where]
            radii = pixels * (pixels >= _SMALLEST_RADIUS_PX) * depths / self.views[camera].camera.fx
            allowed[seen, column] = radii[seen]
        seeing = np.isfinite(allowed).sum(axis=1)
        radii = np.sort(allowed, axis=1)[np.arange(len(points)), np.maximum(seeing - 1, 0) // 4]
        return np.where(seeing >= max(2, min(3, len(cameras) - 1), len(cameras) // 3), radii, 0)

    def _surface(self, camera: int, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        view = self.views[camera]
        return view.position + view.directions(np.c_[x, y]) / self.disparities[camera][
            y, x, None
        ].clip(min=1e-4)


def tidy(mask: Mask) -> Mask:
    """Closes gaps and holes, and drops specks."""
    image = cv2.morphologyEx(cv2.medianBlur(mask.astype(np.uint8), 3), cv2.MORPH_CLOSE, _DISC)
    outlines, _ = cv2.findContours(image, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(image, outlines, -1, (1,), cv2.FILLED) > 0


def inward_distance(mask: Mask) -> Float[np.ndarray, "height width"]:
    """Pixels to the mask's edge; 0 outside."""
    return cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 5).clip(max=max(mask.shape))


def outside(blob: Blob, view: Viewpoint) -> Float[np.ndarray, "height width"]:
    """Pixels from the blob's outline; negative within."""
    (x, y), depth = view.project(blob.centre)
    across = (np.arange(view.width) - x).astype(np.float32) ** 2
    down = (np.arange(view.height) - y).astype(np.float32) ** 2
    radius_px = float(blob.radius * view.camera.fx / max(float(depth), 1e-6))
    return np.sqrt(across + down[:, None]) - radius_px
