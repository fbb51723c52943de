"""From tallies to curves with intervals, and to shares by size and class."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from blur3d.robustness.tolerance.tasks.base import Tally, Task, joined

GROUPS = 20
"""Of images, which the jackknife leaves out in turn."""
SIZES_PX = (10, 20, 40, 80, 160)

_Z = 1.959964


class Estimate(NamedTuple):
    """With its 95% interval, which is NaN where one image cannot give one."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Part:
    """The things of one size or class: how many were found and due, sharp and at each step."""

    name: str
    kept: np.ndarray
    total: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        return self.kept / np.where(self.total > 0, self.total, np.nan)


def estimates(task: Task, tallies: Sequence[Tally]) -> dict[str, Estimate]:
    """By a jackknife over images, which needs few evaluations even of mAP."""
    groups = min(len(tallies), GROUPS)
    found: dict[str, Estimate] = {}
    others = [
        task.summary([tally for n, tally in enumerate(tallies) if n % groups != group])
        for group in range(groups if groups > 1 else 0)
    ]
    for metric, value in task.summary(tallies).items():
        values = np.array([each[metric] for each in others if np.isfinite(each[metric])])
        margin = np.nan
        if (free := len(values) - 1) > 0:
            margin = stdtrit(free, 0.975) * values.std() * free**0.5
        low, high = value - margin, value + margin
        if not found and (count := task.counted(tallies)):  # Five of five is no certainty.
            least, most = _wilson(value, count)
            low, high = np.fmin(low, least), np.fmax(high, most)
        bounds = np.clip([min(low, value), max(high, value)], 0, None if metric == "abs_rel" else 1)
        found[metric] = Estimate(value, *bounds.tolist())
    return found


def by_class(steps: Sequence[Sequence[Tally]]) -> list[Part]:
    """The commonest first."""
    parts = _parts(steps, [joined(tallies, "classes") for tallies in steps])
    return sorted(parts, key=lambda part: -part.total[0])


def by_size(steps: Sequence[Sequence[Tally]]) -> list[Part]:
    """One for each gap in `SIZES_PX`, or none if things have no size."""
    sizes = [joined(tallies, "sizes") for tallies in steps]
    if np.isnan(sizes[0]).all():
        return []
    between = (f"{low} to {high} px" for low, high in pairwise(SIZES_PX))
    names = np.array([f"under {SIZES_PX[0]} px", *between, f"{SIZES_PX[-1]} px and more"])
    keys = [names[np.searchsorted(SIZES_PX, each, "right")] for each in sizes]
    parts, none = {part.name: part for part in _parts(steps, keys)}, np.zeros(len(steps))
    return [parts.get(name, Part(name, none, none)) for name in names.tolist()]


def _parts(steps: Sequence[Sequence[Tally]], keys: list[np.ndarray]) -> list[Part]:
    names = np.unique(np.concatenate(keys))
    places = [np.searchsorted(names, each) for each in keys]
    kept, total = (
        np.array(
            [np.bincount(p, joined(t, key), len(names)) for p, t in zip(places, steps, strict=True)]
        ).T
        for key in ("kept", "total")
    )
    return [Part(*each) for each in zip(names.tolist(), kept, total, strict=True)]


def _wilson(share: float, count: int) -> tuple[float, float]:
    weight = _Z**2 / count
    margin = (weight * share * (1 - share) + weight**2 / 4) ** 0.5
    return (share + weight / 2 - margin) / (1 + weight), (share + weight / 2 + margin) / (
        1 + weight
    )
