"""Running a model that we know nothing about."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.robustness import metrics
from blur3d.robustness.datasets.base import Depth, Labels, Rgb
from blur3d.robustness.resizing import resized, resized_labels
from blur3d.robustness.settings import Task

Model = Callable[[Rgb], Any]
"""From an H×W×3 uint8 RGB array to an array or tensor of any resolution: class indices,
classes×rows×columns scores, or depth (not inverse depth) in any unit."""


@dataclass(frozen=True)
class Judge:
    """Runs a model, checks what it returns, and compares that with the truth."""

    model: Model
    task: Task
    classes: int

    def predict(self, image: Rgb, shape: tuple[int, ...]) -> Labels | Depth:
        output = self.model(image.copy())
        if hasattr(output, "detach"):  # A tensor. NumPy has no bfloat16.
            output = output.detach().cpu()
            output = output.float() if output.is_floating_point() else output
        output = np.asarray(output)
        while output.ndim > 2 and len(output) == 1:
            output = output[0]
        height, width = shape
        if self.task == "depth":
            return metrics.resized_depth(self._depth(output), width, height)
        return resized_labels(self._labels(output, width, height), width, height)

    def compare(self, predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
        if self.task == "depth":
            return metrics.depth_errors(predicted, true)
        return metrics.overlaps(predicted, true, self.classes)

    def agreement(self, blurred: np.ndarray, sharp: np.ndarray) -> np.ndarray:
        """Takes the prediction on the sharp frame as the truth, depth scaled to a 10 m median."""
        if self.task == "depth":
            sharp = (sharp * (10 / np.median(sharp))).clip(metrics.NEAREST_M, metrics.FARTHEST_M)
        return self.compare(blurred, sharp)

    def _depth(self, output: np.ndarray) -> Depth:
        if output.ndim != 2 or not (output > 0).all():
            raise Blur3dError(
                f"the model must return a map of depths above 0; it returned shape {output.shape}"
                + " with zeros, negatives or NaN" * (output.ndim == 2)
            )
        return output

    def _labels(self, output: np.ndarray, width: int, height: int) -> Labels:
        if output.ndim == 3 and len(output) == self.classes and not np.isnan(output).any():
            planes = output.astype(np.float32)
            return np.argmax([resized(plane, width, height) for plane in planes], 0).astype(
                np.uint8
            )
        if output.ndim != 2 or not np.isin(output, range(self.classes)).all():
            raise Blur3dError(
                f"the model must return a map of class indices from 0 to {self.classes - 1}, or "
                f"{self.classes}×rows×columns scores without NaN; it returned shape {output.shape}"
                + " with other values"
                * (output.ndim == 2)
            )
        return output.astype(np.uint8)
