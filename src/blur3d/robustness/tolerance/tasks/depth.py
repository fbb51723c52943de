"""A depth for each pixel, in any unit."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import mean_absolute_percentage_error

from blur3d.robustness.datasets.base import Depth
from blur3d.robustness.resizing import resized
from blur3d.robustness.tolerance.outputs import Size, depth_of
from blur3d.robustness.tolerance.tasks.base import Tally, VisionTask, joined, sketch, things
from blur3d.synth.warp import Warp

_FACTOR = 1.25
_BANDS = "nearest third", "middle third", "farthest third"
_FARTHEST = 100
"""In relative inverse depth, what is this many times farther than the nearest thing is sky."""
_FLAT_AT_MOST = 0.8
"""In scenes with hardly any relief a flat map is all but perfect, and no model could beat it."""


class DepthEstimation(VisionTask):
    """Depth is matched to the reference by its median, inverse depth by a scale and a shift."""

    things = "pixels"
    agreeing = "its depths"
    agreement = f"the share of pixels whose depth stays within a factor of {_FACTOR}"
    metrics: ClassVar = {"delta1": f"δ < {_FACTOR}", "abs_rel": "Abs Rel"}
    benchmark = metrics["delta1"]
    misreadings = (
        "inverse depth taken for depth or the reverse (see --inverse-depth and --metric-depth for "
        "the model, --depth-kind for the labels), an output that is no depth (give --task), or "
        "the wrong preprocessing"
    )

    def read(self, output: Any, size: Size) -> Depth:
        return depth_of(output, self.inverse_depth, size)

    def reference(self, sharp: Depth) -> Depth:
        if not self.inverse_depth:
            return sharp
        return np.divide(1, sharp, out=np.zeros_like(sharp), where=sharp > sharp.max() / _FARTHEST)

    def tally(self, predicted: Depth, reference: Depth, warp: Warp | None) -> Tally:
        reference = warp.depth(reference) if warp else reference
        predicted, scored = resized(predicted, *reference.shape[::-1]), reference > 0
        wrong = np.zeros(scored.shape, bool)
        tally = things([], [], []) | {"errors": np.zeros((0, 2)), "checks": np.zeros((0, 2))}
        if (true := reference[scored].astype(float)).size:
            aligned = self._aligned(predicted[scored].astype(float), true)
            wrong[scored] = missed = (aligned >= true * _FACTOR) | (aligned <= true / _FACTOR)
            bands = np.searchsorted(np.quantile(true, [1 / 3, 2 / 3]), true)
            tally = things(
                _BANDS, np.nan, np.bincount(bands, ~missed, 3), np.bincount(bands, None, 3)
            )
            abs_rel = mean_absolute_percentage_error(true, aligned)
            tally["errors"] = np.array([[1 - missed.mean(), abs_rel]])
            flat = np.mean(abs(np.log(true / np.median(true))) < np.log(_FACTOR))
            tally["checks"] = np.array([[flat, self._order(predicted[scored], true)]])
        nearness = predicted if self.inverse_depth else (predicted > 0) / predicted.clip(min=1e-12)
        shade = nearness / max(np.quantile(nearness[::4, ::4], 0.98), 1e-12)
        return tally | {
            "shown_own_nearness": sketch(255 * shade.clip(0, 1)),
            "shown_wrong": sketch(wrong),
        }

    def scores(self, tallies: Sequence[Tally]) -> list[float]:
        errors = joined(tallies, "errors")
        return errors.mean(axis=0).tolist() if len(errors) else [np.nan, np.nan]

    def agreed(self, tallies: Sequence[Tally]) -> float:
        return self.scores(tallies)[0]

    def against_chance(self, tallies: Sequence[Tally]) -> tuple[float, float]:
        """Chance is a flat map."""
        flat = joined(tallies, "checks")[:, 0]
        return self.scores(tallies)[0], min(flat.mean(), _FLAT_AT_MOST) if len(flat) else np.nan

    def clue(self, tallies: Sequence[Tally]) -> str | None:
        is_reversed = joined(tallies, "checks")[:, 1].sum() < 0
        return "it has near what the labels have far" if is_reversed else None

    def _order(self, predicted: np.ndarray, true: np.ndarray) -> float:
        """Above 0 if the model's far half is the labels' far half, and below if their near one."""
        same = np.mean(np.sign(predicted - np.median(predicted)) * np.sign(true - np.median(true)))
        return float(-same if self.inverse_depth else same)

    def _aligned(self, predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
        if not self.inverse_depth:
            return predicted * np.median(true) / max(np.median(predicted), 1e-12)
        terms = np.column_stack([predicted, np.ones_like(predicted)])
        scale, shift = np.linalg.lstsq(terms.T @ terms, terms.T @ (1 / true))[0]
        # A negative scale would mend a map that has near and far the wrong way round.
        inverse = (
            scale * predicted + shift if scale > 0 else np.full_like(true, 1 / np.median(true))
        )
        return 1 / inverse.clip(min=1 / true.max())
