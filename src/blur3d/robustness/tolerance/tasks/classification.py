"""One class for each image."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import accuracy_score

from blur3d.robustness.tolerance.outputs import Choice, Size, choice_of
from blur3d.robustness.tolerance.tasks.base import (
    Tally,
    VisionTask,
    commonest_mistake,
    joined,
    things,
)
from blur3d.synth.warp import Warp


class Classification(VisionTask):
    things = "images"
    agreeing = "its answers"
    agreement = "the share of images whose top class stays the same"
    metrics: ClassVar = {"accuracy": "top-1 accuracy"}
    benchmark = "mean accuracy over the classes"
    misreadings = (
        "the classes in another order (name the model's with --classes), or the wrong "
        "preprocessing (RGB or BGR, scale, mean)"
    )

    def read(self, output: Any, size: Size) -> Choice:
        return choice_of(output, self.names)

    def tally(self, predicted: Choice, reference: Choice, warp: Warp | None) -> Tally:
        own = {
            "predicted": np.array([predicted.name]),
            "shown_own_name": np.array([predicted.name]),
            "shown_own_score": np.array([predicted.score]),
        }
        return things([reference.name], np.nan, predicted.name == reference.name) | own

    def scores(self, tallies: Sequence[Tally]) -> list[float]:
        return [accuracy_score(joined(tallies, "classes"), joined(tallies, "predicted"))]

    def against_chance(self, tallies: Sequence[Tally]) -> tuple[float, float]:
        """Each class counts the same, so that naming the commonest every time earns nothing."""
        classes, places = np.unique(joined(tallies, "classes"), return_inverse=True)
        recalls = np.bincount(places, joined(tallies, "kept")) / np.bincount(places)
        guessed = np.isin(joined(tallies, "predicted"), classes).mean() / len(classes)
        return recalls.mean(), guessed if len(classes) > 1 else 0.0

    def clue(self, tallies: Sequence[Tally]) -> str | None:
        return commonest_mistake(joined(tallies, "classes"), joined(tallies, "predicted"))
