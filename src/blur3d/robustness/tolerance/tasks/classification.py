"""One class for each image."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import accuracy_score

from blur3d.robustness.tolerance.outputs import Choice, Size, choice_of
from blur3d.robustness.tolerance.tasks.base import Tally, Task, joined, things
from blur3d.synth.warp import Warp


class Classification(Task):
    things = "images"
    agreeing = "its answers"
    agreement = "the share of images whose top class stays the same"
    metrics: ClassVar = {"accuracy": "top-1 accuracy"}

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

    def counted(self, tallies: Sequence[Tally]) -> int:
        return len(tallies)
