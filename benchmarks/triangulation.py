"""Sparse depth of a video frame from its two neighbours, for drives that have no lidar."""

import cv2
import numpy as np

SPACING = 6
"""Pixels between tracked points."""
TOLERANCE_PX, LEAST_PARALLAX_PX, AGREEMENT = 0.5, 2.0, 0.1


def triangulate(
    before: np.ndarray, middle: np.ndarray, after: np.ndarray, k: np.ndarray
) -> np.ndarray:
    """Depth in units of the camera's step, or 0 where the two neighbours do not agree on it."""
    rows, columns = np.mgrid[: middle.shape[0] : SPACING, : middle.shape[1] : SPACING]
    points = np.c_[columns.ravel(), rows.ravel()].astype(np.float32)
    back, ahead = (_depths(middle, other, points, k) for other in (before, after))
    ratios = back / ahead
    agreed = abs(ratios / np.nanmedian(ratios) - 1) < AGREEMENT
    depth = np.zeros(middle.shape[:2], np.float32)
    depth[rows.ravel(), columns.ravel()] = np.where(agreed, (back + ahead) / 2, 0)
    return depth


def _depths(image: np.ndarray, other: np.ndarray, points: np.ndarray, k: np.ndarray) -> np.ndarray:
    """NaN for points that are lost, move by themselves, or shift too little to measure."""
    moved, tracked = _track(image, other, points)
    essential, _ = cv2.findEssentialMat(
        points[tracked], moved[tracked], k, cv2.USAC_ACCURATE, 0.999, TOLERANCE_PX
    )
    _, rotation, step, _ = cv2.recoverPose(essential, points[tracked], moved[tracked], k)
    projection = k @ np.c_[rotation, step]
    world = cv2.triangulatePoints(k @ np.eye(3, 4), projection, points.T, moved.T)

    def miss_px(homogeneous: np.ndarray) -> np.ndarray:
        seen = projection @ homogeneous
        return np.linalg.norm(seen[:2] / seen[2] - moved.T, axis=0)

    depth, parallax_px = world[2] / world[3], miss_px(world * [[1], [1], [1], [0]])
    good = tracked & (depth > 0) & (miss_px(world) < TOLERANCE_PX)
    return np.where(good & (parallax_px > LEAST_PARALLAX_PX), depth, np.nan)


def _track(image: np.ndarray, other: np.ndarray, points: np.ndarray) -> tuple:
    """Where the points go, and which of them come back to where they started."""
    first, second = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (image, other))
    options = {"winSize": (13, 13), "maxLevel": 4}
    moved, found, _ = cv2.calcOpticalFlowPyrLK(first, second, points, None, **options)
    returned, _, _ = cv2.calcOpticalFlowPyrLK(second, first, moved, None, **options)
    return moved, (found[:, 0] > 0) & (np.linalg.norm(returned - points, axis=1) < TOLERANCE_PX)
