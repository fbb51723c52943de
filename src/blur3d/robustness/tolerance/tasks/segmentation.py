"""A class for each pixel."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Int
from skimage.measure import label
from sklearn.metrics import accuracy_score, jaccard_score

from blur3d.robustness.datasets.base import IGNORE, Labels
from blur3d.robustness.tolerance.outputs import Size, labels_of
from blur3d.robustness.tolerance.tasks.base import (
    Tally,
    VisionTask,
    commonest_mistake,
    joined,
    sketch,
    things,
)
from blur3d.synth.warp import Warp

_SMALLEST_REGION_PX = 25


class Segmentation(VisionTask):
    """A connected region counts as kept if half of it keeps its class."""

    things = "regions"
    agreeing = "its sharp masks, by mIoU"
    agreement = "the mIoU between the two predictions"
    metrics: ClassVar = {"mIoU": "mIoU", "accuracy": "pixel accuracy"}
    benchmark = "mIoU over the labelled classes"
    misreadings = (
        "masks whose numbers are one off (see --reduce-labels), classes in another order (name "
        "the model's with --classes, and the masks' in classes.txt), or the wrong preprocessing"
    )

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
        classes = np.setdiff1d(np.union1d(true, predicted), self.unlisted)
        return [
            jaccard_score(true, predicted, labels=classes, average="macro", sample_weight=pixels),
            accuracy_score(true, predicted, sample_weight=pixels),
        ]

    def agreed(self, tallies: Sequence[Tally]) -> float:
        return self.scores(tallies)[0]

    def against_chance(self, tallies: Sequence[Tally]) -> tuple[float, float]:
        """Chance gives each class as many pixels as the model does, but anywhere."""
        true, predicted, pixels = joined(tallies, "confusions").T
        if not len(true):
            return np.nan, np.nan
        classes, shares = np.unique(true), pixels / pixels.sum()
        due, given, right = (
            np.bincount(each, shares * counts, IGNORE)[classes]
            for each, counts in ((true, 1), (predicted, 1), (true, true == predicted))
        )
        score, chance = (np.mean(both / (due + given - both)) for both in (right, due * given))
        return score, chance if len(classes) > 1 else 0.0

    def clue(self, tallies: Sequence[Tally]) -> str | None:
        true, predicted, pixels = joined(tallies, "confusions").T
        names = np.array([self.names.get(n, str(n)) for n in range(IGNORE)])
        return commonest_mistake(names[true], names[predicted], pixels)


def _confusions(predicted: Labels, true: Labels) -> Int[np.ndarray, "pair 3"]:
    """Each true class, a class that it was given, and in how many pixels."""
    pixels = np.bincount((256 * true.astype(int) + predicted)[true != IGNORE])
    pairs = np.flatnonzero(pixels)
    return np.c_[*np.divmod(pairs, 256), pixels[pairs]]
