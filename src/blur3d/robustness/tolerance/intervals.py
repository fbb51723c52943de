"""How far a result on some images may lie from that on all images like them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri, stdtrit

BLOCKS = 20
"""Of images, which the jackknife leaves out in turn."""
TAIL = 0.025
"""The chance that the truth lies beyond one end of a 95% interval."""

_POWER = 0.8
"""The chance with which the number of images that we ask for settles the question."""
_GROWTHS = 1.02 ** np.arange(1, 700)

Replicates = Float[np.ndarray, " 1+blocks"]
"""A result on all the images, then without each block. Their ratios and differences are paired."""


class Estimate(NamedTuple):
    """With its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Statistic:
    """A result, with what its interval needs.

    The margin has two parts. One is the jackknife's standard error, times Student's t. The other
    is for a kind of image that the sample happens to lack: after n images, such images may still
    be a Beta(1, n) share of all, and score as badly, or as well, as can be. So three images that
    agree prove little, and for a plain share the interval is close to Clopper and Pearson's.

    >>> [round(end, 2) for end in Statistic(1.0, error=0.0, count=10).estimate]
    [1.0, 0.69, 1.0]
    """

    value: float
    error: float
    count: float
    """Of images that weigh the same."""
    least: float = 0.0
    most: float = 1.0
    """Infinite for a result that is usually under 1, but need not be."""

    @classmethod
    def of(
        cls, replicates: Replicates, count: float, least: float = 0.0, most: float = 1.0
    ) -> "Statistic":
        value, others = float(replicates[0]), replicates[1:]
        known = len(others) > 1 and np.isfinite(others).all()
        error = float(others.std() * (len(others) - 1) ** 0.5) if known else np.inf
        return cls(value, error, count, least, most)

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.value, self.low(), self.high())

    def low(self, tail: float = TAIL) -> float:
        return float(np.maximum(self.value - self._margin(self.least, tail), self.least))

    def high(self, tail: float = TAIL) -> float:
        return float(np.minimum(self.value + self._margin(self._best, tail), self.most))

    def growth_to_tell(self, goal: float, tail: float = TAIL, least_gap: float = 0.0) -> float:
        """How many times the images would tell it from `goal`, if it stays as it is.

        Infinite if no number would do.
        """
        gap = max(abs(self.value - goal), least_gap)
        error = self.error if np.isfinite(self.error) else 0.0
        extreme = self.least if self.value >= goal else self._best
        more = Statistic(self.value, error, self.count)._margin(extreme, tail, _GROWTHS)
        enough = more + ndtri(_POWER) * error / _GROWTHS**0.5 <= gap
        return float(_GROWTHS[enough.argmax()]) if enough.any() else np.inf

    @property
    def _best(self) -> float:
        return max(min(self.most, 1), self.value)

    def _margin(self, extreme: float, tail: float, growth: Any = 1.0) -> Any:
        count, reach = max(self.count, 1) * growth, abs(extreme - self.value)
        seen = stdtrit(np.clip(count, 2, BLOCKS) - 1, 1 - tail) * self.error / growth**0.5
        unseen_mean, unseen_most = 1 / (count + 1), 1 - tail ** (1 / count)
        return reach * unseen_mean + np.hypot(seen, reach * (unseen_most - unseen_mean))


@dataclass(frozen=True)
class Jackknife:
    """Leaves out blocks of images that follow each other by name, as those may fail together."""

    blocks: list[np.ndarray]
    run_length: float = 1
    """So many images in a row show one scene, and count as one."""

    @classmethod
    def over(cls, strata: Sequence[str], run_length: float = 1) -> "Jackknife":
        """`strata` has a name for each image. Each block takes its part of those of each name."""
        places = np.zeros(len(strata))
        for name in set(strata):
            own = np.array(strata) == name
            places[own] = (np.arange(own.sum()) + 0.5) / own.sum()
        order = np.argsort(places, kind="stable")
        # Blocks are about two scenes long, so that few scenes are shared between two.
        count = min(max(int(len(strata) / (2 * run_length - 1)), 2), len(strata), BLOCKS)
        edges = np.arange(count + 1) * len(strata) // count
        return cls([order[start:stop] for start, stop in pairwise(edges)], run_length)

    def replicates(
        self, summary: Callable[[list], Sequence[float]], images: Sequence
    ) -> np.ndarray:
        """A row of `Replicates` for each number in the summary of the images."""
        everything = np.arange(len(images))
        rests = [np.delete(everything, block) for block in self.blocks if len(block) < len(images)]
        return np.array(
            [summary([images[n] for n in rest.tolist()]) for rest in [everything, *rests]]
        ).T

    def count(self, weights: np.ndarray) -> float:
        """Kish's effective number: one crowded image among empty ones counts as one.

        >>> jackknife = Jackknife.over([""] * 3)
        >>> jackknife.count(np.array([2, 2, 2])), jackknife.count(np.array([50, 0, 0]))
        (3.0, 1.0)
        """
        if not weights.any():
            return 0.0
        return float(weights.sum() ** 2 / (weights**2).sum() / self.run_length)
