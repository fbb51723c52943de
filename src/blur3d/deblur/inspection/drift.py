"""How far a camera's picture slides during its clip."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import UInt8

Grey = UInt8[np.ndarray, "height width"]

_CELLS = 6
_CORNERS_IN_A_CELL = 6


def drift_px(frames: Sequence[Grey]) -> float | None:
    """The largest shift from the middle frame that three quarters of the corners share.

    Corners are taken evenly from a grid, so that an object cannot outvote the background. None if
    most of the picture is too plain to tell.
    """
    reference = frames[len(frames) // 2]
    corners = _spread_corners(reference)
    if corners is None:
        return None
    shifts = []
    for frame in frames:
        moved, _, _ = cv2.calcOpticalFlowPyrLK(
            reference, _as_bright(frame, reference), corners, corners.copy(), maxLevel=4
        )
        shifts.append(np.quantile(np.linalg.norm(moved - corners, axis=-1), 0.25))
    return float(max(shifts))


def _spread_corners(image: Grey) -> np.ndarray | None:
    strength = cv2.cornerMinEigenVal(cv2.GaussianBlur(image, (0, 0), 1), 7)
    peaks = (strength == cv2.dilate(strength, np.ones((7, 7)))) & (strength > 1e-4)
    rows, columns = np.nonzero(peaks)
    cells = rows * _CELLS // image.shape[0] * _CELLS + columns * _CELLS // image.shape[1]
    if len(set(cells)) < _CELLS**2 / 2:
        return None
    best = np.argsort(-strength[peaks])
    kept = np.concatenate([best[cells[best] == cell][:_CORNERS_IN_A_CELL] for cell in set(cells)])
    return np.column_stack([columns, rows])[kept].astype(np.float32)


def _as_bright(frame: Grey, reference: Grey) -> Grey:
    """Flicker and automatic exposure must not pass for motion."""
    return cv2.convertScaleAbs(frame, alpha=float(reference.mean() / max(frame.mean(), 1)))
