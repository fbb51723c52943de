"""Straight edges as evidence: many of a room's vanish in three square directions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation

from blur3d.background.pixels import grey
from blur3d.deblur.rig.cameras import ROTATION, Parameters, unproject
from blur3d.deblur.rig.detect.silhouettes import Silhouettes
from blur3d.geometry.least_squares import ResidualBlock, Unknowns


@dataclass(frozen=True)
class EdgeConfig:
    least_aspect: float = 12
    """Of length to width. Stouter segments are texture, which foreshortening makes lean."""
    end_error_px: float = 0.2
    """Of a segment's ends, across it."""
    aligned: float = 0.4
    """The share of a room's edges that are expected along its three directions."""
    least_evidence: float = 0.4
    """An edge's mean log-likelihood ratio, under which the place is not taken to be square."""


CONFIG = EdgeConfig()
_FRAMES = 3000
"""So many are drawn, of which one lies within 4° of any Manhattan frame."""


@dataclass(frozen=True)
class EdgeEvidence:
    """The residual is the sine of the angle between an edge and the way to a vanishing point."""

    camera: Int[np.ndarray, " n"]
    ends: Float[np.ndarray, "2 n 2"]
    own_errors: Float[np.ndarray, " n"]
    """Of their directions."""
    axes: Float[np.ndarray, " 3"]
    """The Manhattan frame, as a rotation vector."""
    radians: float = 0.07
    """What the cameras and the room itself add to those errors."""

    def blocks(self, cameras: Unknowns) -> list[ResidualBlock]:
        """One step of EM: an edge takes its best axis, and its odds of being aligned as weight."""
        own, errors = cameras.values[self.camera], np.hypot(self.own_errors, self.radians)
        odds = self._odds(own, self.axes[None])[0]
        weights = np.sqrt(odds.max(1) / (1 - CONFIG.aligned + odds.sum(1)))
        best = np.arange(len(own)), odds.argmax(1)

        def residuals(own: Parameters, axes: np.ndarray) -> np.ndarray:
            return (self._sines(own, axes[:1])[0][best] * weights / errors)[:, None]

        axes = Unknowns([self.axes], 1, name="axes")
        return [ResidualBlock(residuals, [(cameras, self.camera), (axes, 0 * self.camera)], 100)]

    def evidence(self, cameras: Parameters, axes: Float[np.ndarray, "m 3"]) -> np.ndarray:
        """An edge's mean log-likelihood ratio, for each Manhattan frame."""
        odds = self._odds(cameras[self.camera], axes)
        return np.log(1 - CONFIG.aligned + odds.sum(2)).mean(1)

    def is_square(self, cameras: Parameters) -> bool:
        """A few edges fit some frame by chance, so the search for it is charged."""
        evidence = self.evidence(cameras, self.axes[None])[0]
        return evidence - 2 * np.log(_FRAMES) / len(self.camera) > CONFIG.least_evidence

    def _odds(self, own: Parameters, axes: np.ndarray) -> Float[np.ndarray, "m n 3"]:
        """The density of running along each axis, over that of running any way."""
        errors = np.hypot(self.own_errors, self.radians)[:, None]
        normal = np.exp(-np.square(self._sines(own, axes) / errors) / 2)
        return normal * (CONFIG.aligned / 3 * np.sqrt(np.pi / 2) / errors)

    def _sines(self, own: Parameters, axes: np.ndarray) -> Float[np.ndarray, "m n 3"]:
        first, last = (unproject(own, xy)[:, :2] for xy in self.ends)
        along = (last - first) / np.linalg.norm(last - first, axis=1, keepdims=True)
        turns, frames = (Rotation.from_rotvec(v).as_matrix() for v in (own[:, ROTATION], axes))
        local = np.einsum("nji,mjk->imnk", turns, frames, optimize=True)
        x, y = local[:2] - (first + last).T[:, None, :, None] / 2 * local[2]
        return (x * along[:, 1:] - y * along[:, :1]) / np.sqrt(x * x + y * y)


def find_edges(views: Sequence[Silhouettes], cameras: Parameters) -> EdgeEvidence | None:
    """Detects the plates' segments, and searches for their Manhattan frame. None if it has none."""
    parts = []
    for camera, view in enumerate(views):
        picture = cv2.convertScaleAbs(grey(view.plate), alpha=255)
        found, widths, *_ = cv2.createLineSegmentDetector().detect(picture)
        ends = np.reshape([] if found is None else found, (-1, 2, 2))
        lengths = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)
        long = lengths > CONFIG.least_aspect * np.ravel(0 if found is None else widths).clip(min=2)
        errors = 2 * CONFIG.end_error_px / lengths[long]
        parts.append((np.full(long.sum(), camera), view.stream.normalised(ends[long]), errors))
    owners, ends, errors = map(np.concatenate, zip(*parts, strict=True))
    if not len(owners):
        return None
    edges = EdgeEvidence(owners, ends.swapaxes(0, 1), errors, np.zeros(3))
    tried = Rotation.random(_FRAMES, 0).as_rotvec()
    evidence = np.concatenate([edges.evidence(cameras, part) for part in np.split(tried, 100)])
    return replace(edges, axes=tried[evidence.argmax()])
