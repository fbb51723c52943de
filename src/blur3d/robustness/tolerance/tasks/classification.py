"""One class for each image."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from blur3d.robustness.tolerance.outputs import Choice, Size, choice_of
from blur3d.robustness.tolerance.tasks.base import Tally, Task, share_kept, things
from blur3d.synth.warp import Warp


class Classification(Task):
    things = "images"
    agreeing = "its answers"
    agreement = "the share of images whose top class stays the same"
    metrics: ClassVar = {"accuracy": "top-1 accuracy"}

    def read(self, output: Any, size: Size) -> Choice:
        return choice_of(output, self.names)

    def tally(self, predicted: Choice, reference: Choice, warp: Warp | None) -> Tally:
        shown = {
            "shown_own_name": np.array([predicted.name]),
            "shown_own_score": np.array([predicted.score]),
        }
        return things([reference.name], np.nan, predicted.name == reference.name) | shown

    def scores(self, tallies: Sequence[Tally]) -> list[float]:
        return [share_kept(tallies)]

    def counted(self, tallies: Sequence[Tally]) -> int:
        return len(tallies)
