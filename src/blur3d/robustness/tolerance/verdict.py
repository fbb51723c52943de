"""What the intervals allow us to claim: a limit, a best step, or how many images it would take."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blur3d.robustness.tolerance.intervals import TAIL, Replicates, Statistic


@dataclass(frozen=True)
class Verdict:
    """Steps are given by their numbers. Each claim is wrong in at most about 5% of samples."""

    shares: list[Replicates]
    """At each step, of the sharp images' result."""
    count: float
    keep: float
    noisy: bool
    """Whether short exposures can fail too, so that the first step is not the safest."""
    most: float = 1.0
    """That a share can be."""

    @cached_property
    def kept(self) -> list[Statistic]:
        return [Statistic.of(share, self.count, most=self.most) for share in self.shares]

    @cached_property
    def passing(self) -> range:
        """The unbroken run of steps that surely keep enough.

        Testing outwards from one step, up to the first doubt, adds no false claims. Choosing that
        step by its result does, so there the tail is shared among all steps.
        """
        sure = [kept.low() >= self.keep for kept in self.kept]
        if sure[0] and not self.noisy:
            return _run(sure, 0)
        lows = [kept.low(self._shared_tail) for kept in self.kept]
        return _run(sure, int(np.argmax(lows))) if max(lows) >= self.keep else range(0)

    @cached_property
    def likely(self) -> range:
        """The same by the values alone, which is no claim."""
        enough = [kept.value >= self.keep - 1e-9 for kept in self.kept]
        start = 0 if enough[0] and not self.noisy else self.top
        return _run(enough, self.passing[0] if self.passing else start)

    @property
    def too_blurred(self) -> range:
        """The unbroken run of steps, up to the last, that surely keep too little."""
        return _run([kept.high() < self.keep for kept in self.kept], len(self.kept) - 1)

    @property
    def hopeless(self) -> bool:
        """Whether that is every step."""
        return len(self.too_blurred) == len(self.kept)

    @cached_property
    def top(self) -> int:
        """The step with the highest value, perhaps by chance."""
        values = np.nan_to_num([kept.value for kept in self.kept])
        ties = np.flatnonzero(values >= values.max() - 1e-9)
        return int(ties[len(ties) // 2 if self.noisy else 0])

    @cached_property
    def contenders(self) -> range:
        """From the first to the last step that is not surely worse than the top one."""
        rivals = [n for n, lead in self._leads.items() if not lead.low(self._rivals_tail) > 0]
        return range(min([self.top, *rivals]), max([self.top, *rivals]) + 1)

    @property
    def growth_for_limit(self) -> float:
        """How many times the images would settle the first step that is in doubt."""
        step, tail = self.top, self._shared_tail if self.likely else TAIL
        if self.passing or (0 in self.likely and not self.noisy):
            step, tail = self.passing.stop, TAIL
        # A value that sits on the goal does so by chance.
        return self.kept[step].growth_to_tell(self.keep, tail, least_gap=(1 - self.keep) / 10)

    @property
    def growth_for_best(self) -> float:
        """How many times the images would show that the top step beats the first."""
        lead = self._leads.get(0)
        return lead.growth_to_tell(0, self._rivals_tail) if lead else np.inf

    @cached_property
    def _leads(self) -> dict[int, Statistic]:
        return {
            step: Statistic.of(self.shares[self.top] - share, self.count, least=-1)
            for step, share in enumerate(self.shares)
            if step != self.top
        }

    @property
    def _shared_tail(self) -> float:
        return TAIL / len(self.shares)

    @property
    def _rivals_tail(self) -> float:
        """The best step is lost if any other beats it by chance."""
        return 2 * TAIL / max(len(self.shares) - 1, 2)


def _run(holds: list[bool], start: int) -> range:
    if not holds[start]:
        return range(0)
    breaks = [-1, *(n for n, each in enumerate(holds) if not each), len(holds)]
    return range(max(n for n in breaks if n < start) + 1, min(n for n in breaks if n > start))
