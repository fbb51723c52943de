"""What each task must say: how a prediction compares with a reference, and what that sums to."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from blur3d.robustness.resizing import resized_labels, scaled_size
from blur3d.robustness.tolerance.outputs import Names, Size
from blur3d.synth.warp import Warp

Tally = dict[str, np.ndarray]
"""One prediction against its reference.

`classes`, `sizes`, `kept` and `total` have an entry for each thing in the reference. Keys that
start with `SHOWN` serve only the report's pictures, and those with `PREDICTED` depend on the
prediction alone. The rest are the task's own.
"""
SHOWN, PREDICTED = "shown_", "shown_own_"

_SKETCH_PX = 320


@dataclass(frozen=True)
class VisionTask(ABC):
    """The reference is the labels or, without them, the prediction on the sharp image."""

    labelled: bool
    names: Names
    confidence: float
    inverse_depth: bool
    unlisted: tuple[int, ...] = ()
    """The model's classes that the labels do not have."""

    things: ClassVar[str]
    """What a tally counts."""
    agreeing: ClassVar[str]
    """What "80% of …" is of, without labels."""
    agreement: ClassVar[str]
    """Its definition."""
    metrics: ClassVar[dict[str, str]]
    """With labels: names and titles. The first decides."""
    benchmark: ClassVar[str]
    """The title of what `against_chance` gives."""
    near_chance: ClassVar[float] = 0.1
    """A share of the way from chance to a perfect score."""
    misreadings: ClassVar[str]
    """The likely causes of a score near chance."""

    @abstractmethod
    def read(self, output: Any, size: Size) -> Any:
        """The model's output, checked."""

    def reference(self, sharp: Any) -> Any:
        """A sharp prediction in the form of labels."""
        return sharp

    @abstractmethod
    def tally(self, predicted: Any, reference: Any, warp: Warp | None) -> Tally:
        """`warp` takes the reference to where the blurred picture shows it."""

    @abstractmethod
    def scores(self, tallies: Sequence[Tally]) -> list[float]:
        """The values of `metrics`."""

    @abstractmethod
    def against_chance(self, tallies: Sequence[Tally]) -> tuple[float, float]:
        """A score against the labels, and what it would be for a model that does not look."""

    def clue(self, tallies: Sequence[Tally]) -> str | None:
        """What the mistakes have in common, to help find a misreading."""
        return None

    def summary(self, tallies: Sequence[Tally]) -> dict[str, float]:
        if self.labelled:
            return dict(zip(self.metrics, self.scores(tallies), strict=True))
        return {"agreement": self.agreed(tallies)}

    def agreed(self, tallies: Sequence[Tally]) -> float:
        total = joined(tallies, "total").sum()
        return float(joined(tallies, "kept").sum() / total) if total else np.nan

    def weight(self, tally: Tally) -> float:
        """How much an image counts in the metrics."""
        return 1.0


def things(classes: Any, sizes: Any, kept: Any, total: Any = 1) -> Tally:
    """A size is the square root of an area in pixels, or NaN."""
    sizes, kept, total = (
        np.broadcast_to(v, len(classes)).astype(float) for v in (sizes, kept, total)
    )
    return {"classes": np.array(classes, str), "sizes": sizes, "kept": kept, "total": total}


def joined(tallies: Sequence[Tally], key: str) -> np.ndarray:
    return np.concatenate([tally[key] for tally in tallies])


def commonest_mistake(true: np.ndarray, predicted: np.ndarray, counts: Any = 1) -> str | None:
    """From the names of classes."""
    wrong = true != predicted
    pairs, places = np.unique(np.c_[true, predicted][wrong], axis=0, return_inverse=True)
    if not len(pairs):
        return None
    totals = np.bincount(places.ravel(), np.broadcast_to(counts, len(true))[wrong])
    label, answer = pairs[totals.argmax()].tolist()
    return f"it most often says {answer!r:.40} where the labels say {label!r:.40}"


def sketch(values: np.ndarray) -> np.ndarray:
    """A small copy of a map, for the report."""
    scale = min(1, _SKETCH_PX / max(values.shape))
    return resized_labels(values.astype(np.uint8), *scaled_size(values, scale))
