"""A class for each pixel."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Int
from skimage.measure import label
from sklearn.metrics import accuracy_score, jaccard_score

from blur3d.robustness.datasets.base import IGNORE, Labels
from blur3d.robustness.tolerance.outputs import Size, labels_of
from blur3d.robustness.tolerance.tasks.base import Tally, Task, joined, sketch, things
from blur3d.synth.warp import Warp

_SMALLEST_REGION_PX = 25


class Segmentation(Task):
    """A connected region counts as kept if half of it keeps its class."""

    things = "regions"
    agreeing = "its sharp masks, by mIoU"
    agreement = "the mIoU between the two predictions"
    metrics: ClassVar = {"mIoU": "mIoU", "accuracy": "pixel accuracy"}

    def read(self, output: Any, size: Size) -> Labels:
        return labels_of(output, size)

    def tally(self, predicted: Labels, reference: Labels, warp: Warp | None) -> Tally:
        true = warp.mask(reference) if warp else reference
        regions = label(true, background=IGNORE).ravel()
        areas, right = np.bincount(regions), np.bincount(regions, (predicted == true).ravel())
        classes = np.full(len(areas), IGNORE)
        classes[regions] = true.ravel()
        large = (areas >= _SMALLEST_REGION_PX) & (classes != IGNORE)
        names = [self.names.get(n, str(n)) for n in classes[large].tolist()]
        return things(names, np.sqrt(areas[large]), 2 * right[large] >= areas[large]) | {
            "confusions": _confusions(predicted, true),
            "shown_own_labels": sketch(predicted),
            "shown_wrong": sketch((predicted != true) & (true != IGNORE)),
        }

    def scores(self, tallies: Sequence[Tally]) -> list[float]:
        true, predicted, pixels = joined(tallies, "confusions").T
        if not len(true):
            return [np.nan, np.nan]
        return [
            jaccard_score(true, predicted, average="macro", sample_weight=pixels),
            accuracy_score(true, predicted, sample_weight=pixels),
        ]

    def agreed(self, tallies: Sequence[Tally]) -> float:
        return self.scores(tallies)[0]


def _confusions(predicted: Labels, true: Labels) -> Int[np.ndarray, "pair 3"]:
    """Each true class, a class that it was given, and in how many pixels."""
    pixels = np.bincount((256 * true.astype(int) + predicted)[true != IGNORE])
    pairs = np.flatnonzero(pixels)
    return np.c_[*np.divmod(pairs, 256), pixels[pairs]]
