"""mIoU, Abs Rel, RMSE and δ1, kept per image so that images can be resampled."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float

from blur3d.robustness.datasets.base import IGNORE, Depth, Labels
from blur3d.robustness.settings import Task

NEAREST_M, FARTHEST_M = 1e-3, 80.0
GARG_CROP = (0.40810811, 0.99189189, 0.03594771, 0.96405229)
"""Top, bottom, left and right, as shares of the image."""

HEADLINE: dict[Task, str] = {"segmentation": "mIoU", "depth": "abs_rel"}
LOWER_IS_BETTER = ("abs_rel", "rmse")
RESAMPLES = 2000


@dataclass(frozen=True)
class Scores:
    """One model on one test set."""

    task: Task
    rows: Float[np.ndarray, "images terms"]
    """What `overlaps` or `depth_errors` gave for each image."""

    def summary(self) -> dict[str, float]:
        """mIoU and pixel accuracy in per cent; or Abs Rel, RMSE in metres and δ1 as a share."""
        return {name: float(value) for name, value in self.of(self.rows.mean(axis=0)).items()}

    def of(self, means: Float[np.ndarray, "*batch terms"]) -> dict[str, np.ndarray]:
        """The metrics of image sets with these mean rows."""
        if self.task == "depth":
            return dict(zip(("abs_rel", "rmse", "delta1"), means.T, strict=True))
        both, predicted, true = np.split(means, 3, axis=-1)
        union = predicted + true - both
        with np.errstate(invalid="ignore"):  # A class that is nowhere has no IoU.
            return {
                "mIoU": 100 * np.nansum(both / union, axis=-1) / (union > 0).sum(axis=-1),
                "accuracy": 100 * both.sum(axis=-1) / true.sum(axis=-1),
            }


@dataclass(frozen=True)
class Difference:
    """One score minus another, with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def clear(self) -> bool:
        """Whether the interval leaves out 0."""
        return self.low > 0 or self.high < 0


def difference(a: Scores, b: Scores, metric: str) -> Difference:
    """`a` minus `b` on the same images, with a paired percentile bootstrap over them."""
    images = len(a.rows)
    draws = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), RESAMPLES)
    first, second = (scores.of(draws @ scores.rows / images)[metric] for scores in (a, b))
    low, high = np.nanpercentile(first - second, [2.5, 97.5])
    return Difference(a.summary()[metric] - b.summary()[metric], float(low), float(high))


def overlaps(predicted: Labels, true: Labels, classes: int) -> Float[np.ndarray, " terms"]:
    """For each class the pixels that both give it; then the prediction; then the truth.

    >>> overlaps(np.array([0, 1, 1, 1]), np.array([0, 0, 1, IGNORE]), 2)
    array([1, 1, 1, 2, 2, 1])
    """
    scored = true != IGNORE
    predicted, true = predicted[scored], true[scored]
    parts = (true[predicted == true], predicted, true)
    return np.concatenate([np.bincount(part, minlength=classes) for part in parts])


def eigen_region(true: Depth) -> np.ndarray:
    """The pixels that KITTI's Eigen protocol scores: in range, and inside Garg's crop."""
    top, bottom, left, right = (np.repeat(true.shape, 2) * GARG_CROP).astype(int)
    region = np.zeros(true.shape, bool)
    region[top:bottom, left:right] = True
    return region & (true > NEAREST_M) & (true < FARTHEST_M)


def depth_errors(predicted: np.ndarray, true: np.ndarray) -> Float[np.ndarray, " 3"]:
    """Abs Rel, RMSE and the share within a factor of 1.25, after matching the medians."""
    predicted, true = predicted.astype(float), true.astype(float)
    predicted = (predicted * np.median(true) / np.median(predicted)).clip(NEAREST_M, FARTHEST_M)
    error, factor = predicted - true, np.maximum(predicted / true, true / predicted)
    return np.array([np.mean(abs(error) / true), np.mean(error**2) ** 0.5, np.mean(factor < 1.25)])


def resized_depth(depth: Depth, width: int, height: int) -> Depth:
    """Bilinear in inverse depth, as the protocol has it."""
    inverse = 1 / depth.astype(np.float32).clip(1e-12, 1e12)
    return 1 / cv2.resize(inverse, (width, height), interpolation=cv2.INTER_LINEAR)
