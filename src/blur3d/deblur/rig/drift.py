"""How far a camera's picture slides during its clip."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import UInt8

Grey = UInt8[np.ndarray, "height width"]

_CELLS = 6
_CORNERS_IN_A_CELL = 6
_WINDOW_PX = 15
_ALIKE = 0.9
"""The correlation from which a corner counts as found again."""


def drift_px(frames: Sequence[Grey]) -> float | None:
    """The largest shift from the middle frame that nearly all of the picture shares.

    Each cell of a grid gives the least shift of the corners that are found again in it, so neither
    a large subject nor a change of light passes for motion. None if too few cells tell.
    """
    reference = frames[len(frames) // 2]
    corners, cells = _spread_corners(reference)
    if len(set(cells)) < _CELLS**2 / 2:
        return None
    evened = _evened(reference)
    looks, drifts = _looks(evened, corners), []
    for frame in map(_evened, frames):
        moved, _, _ = cv2.calcOpticalFlowPyrLK(evened, frame, corners, corners.copy(), maxLevel=4)
        found = np.vecdot(looks, _looks(frame, moved)) > _ALIKE
        shifts = np.linalg.norm(moved - corners, axis=-1)
        least = [shifts[found & (cells == cell)].min() for cell in set(cells[found])]
        if len(least) >= _CELLS**2 / 3:
            drifts.append(np.quantile(least, 0.2))
    return float(max(drifts)) if len(drifts) > 1 else None


def _spread_corners(image: Grey) -> tuple[np.ndarray, np.ndarray]:
    strength = cv2.cornerMinEigenVal(cv2.GaussianBlur(image, (0, 0), 1), 7)
    peaks = (strength == cv2.dilate(strength, np.ones((7, 7)))) & (strength > 1e-4)
    rows, columns = np.nonzero(peaks)
    cells = rows * _CELLS // image.shape[0] * _CELLS + columns * _CELLS // image.shape[1]
    best = np.argsort(-strength[peaks])
    kept = [
        index for cell in set(cells) for index in best[cells[best] == cell][:_CORNERS_IN_A_CELL]
    ]
    return np.column_stack([columns, rows])[kept].astype(np.float32), cells[kept]


def _evened(image: Grey) -> Grey:
    """Its detail at one contrast, whatever flicker and automatic exposure do."""
    values = image.astype(np.float32)
    detail = values - cv2.blur(values, (41, 41))
    return cv2.convertScaleAbs(
        (128 + 40 * detail / np.sqrt(cv2.blur(detail**2, (41, 41)) + 9)).clip(0, 255)
    )


def _looks(image: Grey, places: np.ndarray) -> np.ndarray:
    """The patches around these places, as unit vectors without their mean."""
    size, inside = (_WINDOW_PX, _WINDOW_PX), places.clip(0, np.array(image.shape[::-1]) - 1)
    patches = np.array(
        [cv2.getRectSubPix(image, size, at).ravel() for at in inside.tolist()], float
    )
    patches -= patches.mean(1, keepdims=True)
    return patches / np.linalg.norm(patches, axis=1, keepdims=True).clip(min=1)
