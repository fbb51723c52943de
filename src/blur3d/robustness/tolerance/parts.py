"""What is kept of the things of each size and class, and which of them go first."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import betainc

from blur3d.robustness.tolerance.intervals import TAIL, Jackknife, Statistic
from blur3d.robustness.tolerance.tasks.base import Tally, VisionTask, joined

SIZES_PX = (10, 20, 40, 80, 160)

_GAP = 0.1
"""Things go first only if they lose so much more than the rest."""
_MOST_CLASSES = 100


@dataclass(frozen=True)
class Part:
    """The things of one size or class: how many were found and due, sharp and at each step."""

    name: str
    kept: np.ndarray
    total: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        return self.kept / np.where(self.total > 0, self.total, np.nan)

    def short_of(self, keep: float) -> np.ndarray:
        """At each step, whether it keeps less of the sharp share than chance would explain."""
        goal = keep * np.nan_to_num(self.shares[0])
        lost = self.total - self.kept
        return (lost > 0) & (betainc(lost.clip(min=1), self.kept + 1, 1 - goal) < TAIL)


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


def first_to_go(
    task: VisionTask, sharp: Sequence[Tally], blurred: Sequence[Tally], jackknife: Jackknife
) -> str | None:
    """The small things, or else the class, that surely lose more than the rest.

    Things in one image fail together, so the interval is over images. Among many sizes and classes
    one stands out by chance, so they share one tail.
    """
    if task.things == "pixels":
        return None
    sizes, classes = ([joined(t, key) for t in (sharp, blurred)] for key in ("sizes", "classes"))
    images = [np.repeat(np.arange(len(t)), [len(i["kept"]) for i in t]) for t in (sharp, blurred)]
    kept = [joined(tallies, "kept") for tallies in (sharp, blurred)]
    small = {f"under {px} px": [each < px for each in sizes] for px in SIZES_PX}
    kinds = {
        f"of the class {part.name!r:.60}": [each == part.name for each in classes]
        for part in by_class([sharp])[:_MOST_CLASSES]
    }
    for kind in small, kinds:
        leads = {}
        for words, chosen in kind.items():
            counts = [
                np.bincount(image, found * (some == among), len(sharp))
                for among in (True, False)
                for image, found, some in zip(images, kept, chosen, strict=True)
            ]
            lead = _lead(np.column_stack(counts), jackknife)
            leads[words] = lead.low(TAIL / len(kind)) if lead and lead.value >= _GAP else 0
        if max(leads.values(), default=0) > 0:
            return f"{task.things} {max(leads, key=leads.__getitem__)}"
    return None


def _lead(counts: np.ndarray, jackknife: Jackknife) -> Statistic | None:
    """From each image's finds of some things, sharp and blurred, and then of the rest."""
    if not (count := min(jackknife.count(counts[:, 0]), jackknife.count(counts[:, 2]))):
        return None
    left_out = [np.zeros(4), *(counts[block].sum(axis=0) for block in jackknife.blocks)]
    some, some_left, rest, rest_left = (counts.sum(axis=0) - left_out).T
    with np.errstate(divide="ignore", invalid="ignore"):
        gap = np.minimum(rest_left / rest, 1) - some_left / some
    return Statistic.of(gap, count, least=-1)
