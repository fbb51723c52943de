"""What models return, in one form for each task. Anything else is refused in words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from blur3d.errors import Blur3dError
from blur3d.robustness.datasets.base import IGNORE, Depth, Labels
from blur3d.robustness.resizing import resized, resized_labels
from blur3d.robustness.tolerance.settings import TaskName
from blur3d.values import to_numpy

Names = Mapping[int, str]
Size = tuple[int, int]

MAX_BOXES = 10_000

_ROW_WIDTHS = 4, 5, 6
_RAMPS_A_STEP, _RAMPS_A_RIDGE = 0.15, 0.55
"""CamVid's masks have up to 0.02 ramps a step, and 0.2 or more once smoothed by any usual filter.
Noise has many too, but no more than half as many as it has ridges."""


@dataclass(frozen=True)
class Boxes:
    corners: Float[np.ndarray, "n 4"]
    """Left, top, right and bottom, in pixels."""
    scores: Float[np.ndarray, " n"]
    classes: np.ndarray
    """Their names."""
    crowd: np.ndarray
    """COCO's mark of a region whose objects are not labelled one by one."""

    def __getitem__(self, chosen: Any) -> "Boxes":
        return Boxes(*(values[chosen] for values in vars(self).values()))

    @property
    def areas(self) -> Float[np.ndarray, " n"]:
        return (self.corners[:, 2:] - self.corners[:, :2]).prod(axis=1)


@dataclass(frozen=True)
class Choice:
    name: str
    score: float = np.nan


def task_of(output: Any) -> TaskName:
    """Where the output's form leaves no doubt."""
    if _parts(output) is not None:
        return "detection"
    if isinstance(output, str):
        return "classification"
    values = _numbers(output)
    if not values.size:
        return "detection"
    if values.ndim >= 2 and values.shape[-1] in _ROW_WIDTHS:
        if values.size > values.shape[-1]:
            return "detection"
    elif (values := values.squeeze()).ndim <= 1:
        return "classification"
    elif values.ndim == 3:
        return "segmentation"
    elif values.ndim == 2:
        return _task_of_map(values)
    raise Blur3dError(f"returned shape {values.shape}, which does not tell its task; give --task")


def is_smoothed(classes: np.ndarray) -> bool:
    """Whether a map passes through numbers in between at its edges, as classes never do."""
    steps = ramps = ridges = 0
    for lines in classes, classes.T:
        slopes = np.sign(np.diff(lines.astype(np.int32), axis=0))
        pairs = slopes[1:] * slopes[:-1]
        steps += int(np.count_nonzero(slopes))
        ramps, ridges = ramps + (pairs > 0).sum(), ridges + (pairs < 0).sum()
    return bool(ramps > max(_RAMPS_A_STEP * steps, _RAMPS_A_RIDGE * ridges))


def boxes_of(output: Any, names: Names, size: Size) -> Boxes:
    """From `boxes`, `scores` and `labels`, or from rows of corners, a score and a class."""
    if (parts := _parts(output)) is None:
        rows = _numbers(output)
        rows = rows[0] if rows.ndim == 3 and len(rows) == 1 else rows
        if rows.size and (rows.ndim != 2 or rows.shape[1] not in _ROW_WIDTHS):
            raise Blur3dError(
                f"returned shape {rows.shape}; a detector returns boxes, scores and labels in a "
                "dict, or rows of left, top, right, bottom, score and class"
            )
        rows = rows if rows.size else np.zeros((0, 4))
        parts = {"boxes": rows[:, :4]} | dict(zip(("scores", "labels"), rows.T[4:], strict=False))
    corners = _numbers(parts["boxes"]).astype(float)
    if corners.size and corners.shape[-1:] != (4,):
        raise Blur3dError(f"returned boxes of shape {corners.shape}; each has four numbers")
    count = len(corners := corners.reshape(-1, 4))
    scores = _numbers(parts.get("scores", np.ones(count))).astype(float).ravel()
    labels = _plain(parts.get("labels", parts.get("classes", np.zeros(count)))).ravel()
    sure = corners[scores >= 0.5] if len(scores) == count else corners
    faults = {
        f"{count} boxes, {len(scores)} scores and {len(labels)} labels; give one of each": (
            not count == len(scores) == len(labels)
        ),
        f"{count:,} boxes, over the limit of {MAX_BOXES:,}; suppress overlaps": count > MAX_BOXES,
        "scores outside 0 to 1; give probabilities": ((scores < 0) | (scores > 1)).any(),
        "boxes that end before they start; give left, top, right and bottom": _inverted(sure).any(),
        "boxes in shares of the picture; give pixels": count and 0 < abs(corners).max() <= 1.5,
        "boxes wholly outside the picture; give them in its own pixels": len(sure)
        and ((sure[:, :2] > size[::-1]) | (sure[:, 2:] < 0)).any(axis=1).all(),
    }
    for fault in filter(faults.get, faults):
        raise Blur3dError(f"returned {fault}")
    classes = np.array([_name(label, names) for label in labels.tolist()], str)
    boxes = Boxes(corners.clip(0, size[::-1] * 2), scores, classes, np.zeros(count, bool))
    order = np.argsort(-scores, kind="stable")
    return boxes[order[~_inverted(corners)[order]]]  # A network's faintest guesses can be so.


def choice_of(output: Any, names: Names) -> Choice:
    """From a name, a class's number, or a score for each class."""
    if isinstance(output, str):
        return Choice(output)
    values = _numbers(output).squeeze()
    if not values.ndim:
        return Choice(_name(values.item(), names))
    if values.ndim > 1 or not values.size:
        raise Blur3dError(f"returned shape {values.shape}; a classifier returns a score a class")
    return Choice(_name(int(values.argmax()), names), float(values.max()))


def labels_of(output: Any, size: Size) -> Labels:
    """From class numbers, one class's probability, or classes×rows×columns scores."""
    values = _map(output, most_axes=3)
    if values.ndim == 3:
        if len(values) > IGNORE or _classes_come_last(values.shape, size):
            raise Blur3dError(
                f"returned shape {values.shape}; scores are classes×rows×columns, with at most "
                f"{IGNORE} classes"
            )
        best, labels = np.full(size, -np.inf, np.float32), np.zeros(size, np.uint8)
        for number, plane in enumerate(values.astype(np.float32)):
            plane = resized(plane, *size[::-1])
            labels[plane > best] = number
            np.maximum(best, plane, out=best)
        return labels
    low, high = values.min(), values.max()
    if values.dtype.kind == "f" and low >= 0 and high <= 1:
        return (resized(values.astype(np.float32), *size[::-1]) > 0.5).astype(np.uint8)
    if low < 0 or high >= IGNORE or (values.dtype.kind == "f" and (values % 1).any()):
        raise Blur3dError(
            f"returned a map from {low:g} to {high:g}; classes are whole, from 0 to {IGNORE - 1}, "
            "so resize them by the nearest pixel, and a probability is from 0 to 1"
        )
    return resized_labels(values.astype(np.uint8), *size[::-1])


def depth_of(output: Any, inverse: bool, size: Size) -> Depth:
    values = _map(output, most_axes=2).astype(np.float32)
    if not values.max() > 0 or (not inverse and values.min() < 0):
        raise Blur3dError(
            f"returned depths from {values.min():g} to {values.max():g}; depth is above 0, and "
            "relative inverse depth needs --inverse-depth"
        )
    return resized(values, *size[::-1])


def _task_of_map(values: np.ndarray) -> TaskName:
    if values.dtype.kind != "f":
        if not is_smoothed(values):
            return "segmentation"
        doubt = "whole numbers that change gradually, as depth and smoothed masks do"
    elif values.min() >= 0 and values.max() <= 1:
        doubt = "values from 0 to 1, which may be a class's probability or depth"
    elif values.min() < 0:
        doubt = "values under 0, which may be a class's logits or need --inverse-depth"
    elif (abs(values - values.round()) < 1e-4).mean() > 0.5:
        doubt = "mostly whole numbers, which may be classes or depth"
    else:
        return "depth"
    raise Blur3dError(f"returned a map of {doubt}; give --task")


def _classes_come_last(shape: tuple[int, ...], size: Size) -> bool:
    """Whether the first two axes are more like the picture, or a square, than the last two."""
    first, last = (
        min(abs(np.log(rows / columns / aspect)) for aspect in (size[0] / size[1], 1))
        for rows, columns in (shape[:2], shape[1:])
    )
    return shape[1:] != size and (shape[2] < min(shape[0], 8) or first < min(last, 0.01))


def _parts(output: Any) -> Mapping[str, Any] | None:
    """torchvision's and transformers' dict, alone or as a batch of one; or the three in a tuple."""
    if isinstance(output, list | tuple) and len(output) == 1 and isinstance(output[0], Mapping):
        output = output[0]
    if isinstance(output, tuple) and len(output) == 3 and np.ndim(_plain(output[1])) == 1:
        shape = _plain(output[0]).shape
        if len(shape) == 2 or shape == (0,):
            return dict(zip(("boxes", "scores", "labels"), output, strict=True))
    return output if isinstance(output, Mapping) and "boxes" in output else None


def _inverted(corners: np.ndarray) -> np.ndarray:
    return (corners[:, 2] < corners[:, 0]) | (corners[:, 3] < corners[:, 1])


def _plain(values: Any) -> np.ndarray:
    try:
        return to_numpy(values)
    except (ValueError, TypeError, RuntimeError):
        return np.array(None)


def _numbers(output: Any) -> np.ndarray:
    values = _plain(getattr(output, "logits", output))
    if values.dtype.kind not in "biuf":
        kind = "None" if output is None else f"a {type(output).__name__}"
        raise Blur3dError(f"returned {kind}, which is no array of numbers; see docs/tolerance.md")
    if not np.isfinite(values).all():
        raise Blur3dError("returned NaN or infinity; check its weights and its preprocessing")
    return values


def _map(output: Any, most_axes: int) -> np.ndarray:
    values = _numbers(output).squeeze()
    if not 2 <= values.ndim <= most_axes or not values.size:
        raise Blur3dError(f"returned shape {values.shape}, where a map of the picture was due")
    return values


def _name(label: Any, names: Names) -> str:
    if isinstance(label, str):
        return label
    if not isinstance(label, int | float) or not label >= 0 or label % 1:
        raise Blur3dError(f"returned the class {label!r:.40}; a class is a name or a whole number")
    return names.get(int(label), str(int(label)))
