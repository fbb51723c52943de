"""Resizing, the same way in training and in testing."""

import cv2
import numpy as np


def resized(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Shrinks without aliasing, which would pass for sharpness; enlarges bilinearly."""
    method = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=method)


def resized_labels(labels: np.ndarray, width: int, height: int) -> np.ndarray:
    return cv2.resize(labels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def scaled_size(image: np.ndarray, scale: float) -> tuple[int, int]:
    """Width and height."""
    return max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
