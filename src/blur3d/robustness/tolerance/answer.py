"""What one model's trials come to, and the sentence that says it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.progress import progress
from blur3d.robustness.tolerance import curves
from blur3d.robustness.tolerance.curves import SIZES_PX, Estimate, Part
from blur3d.robustness.tolerance.photos import Strength
from blur3d.robustness.tolerance.sweep import Sweep
from blur3d.robustness.tolerance.tasks.base import Task
from blur3d.robustness.tolerance.trials import Trial

_FEWEST, _GAP = 5, 0.1
"""Some things go first only if there are so many, and they lose so much more than the rest."""
_SURE_OF_SIZE, _SURE_OF_CLASS = 2, 3
"""In standard errors. Among many classes, one stands out by chance sooner."""


@dataclass(frozen=True)
class Answer:
    """How much blur one model takes. Lists have an entry for the sharp images, then one a step."""

    model: str
    task: Task
    sweep: Sweep
    keep: float
    strengths: list[Strength]
    """Means over the images."""
    curves: dict[str, list[Estimate]]
    """By metric. The first decides."""
    by_size: list[Part]
    by_class: list[Part]

    @classmethod
    def of(
        cls, model: str, task: Task, sweep: Sweep, keep: float, trials: list[Trial], show: bool
    ) -> "Answer":
        """Refuses a model that gets nothing right on the sharp images, or never changes."""
        steps = list(zip(*trials, strict=True))
        if not next(iter(task.summary(steps[0]).values())) > 0:
            raise Blur3dError(
                f"{model} gets nothing right even on the sharp images; check that the labels' "
                "classes are its own, and its preprocessing"
                if task.labelled
                else f"{model} finds nothing in the sharp images, so there is nothing to keep; "
                "check its preprocessing, or lower --confidence"
            )
        if len({int(tally["answer"]) for trial in trials for tally in trial}) == 1:
            raise Blur3dError(
                f"{model} gives the same output for every picture, sharp or blurred, so nothing "
                "can be measured; check its preprocessing, or give images that it tells apart"
            )
        found = []
        with progress(f"Scoring {model}", len(steps), show=show) as advance:
            for tallies in steps:
                found.append(curves.estimates(task, tallies))
                advance()
        means = (np.mean([t["strength"] for t in tallies], axis=0).tolist() for tallies in steps)
        return cls(
            model,
            task,
            sweep,
            keep,
            [Strength(*mean) for mean in means],
            {metric: [each[metric] for each in found] for metric in found[0]},
            curves.by_size(steps),
            curves.by_class(steps),
        )

    @property
    def metric(self) -> str:
        """The name of the one that decides."""
        return next(iter(self.curves))

    @cached_property
    def kept(self) -> np.ndarray:
        """At each step, the share of the sharp images' result."""
        sharp, *blurred = (estimate.value for estimate in self.curves[self.metric])
        return np.nan_to_num(np.array(blurred) / sharp)

    @property
    def best(self) -> float:
        """The step that keeps most."""
        return self.sweep.steps[self._best]

    @property
    def limit(self) -> float | None:
        """The longest exposure, or the fastest turn, that keeps enough. None if no step does."""
        return self.sweep.steps[self.passing[-1]] if self.passing else None

    @cached_property
    def passing(self) -> range:
        """The numbers of the unbroken run of steps that keep enough."""
        enough = np.r_[self.kept >= self.keep - 1e-9, False]
        first = last = 0 if enough[0] and not self.sweep.noisy else self._best
        if not enough[first]:
            return range(0)
        while enough[first - 1]:
            first -= 1
        while enough[last]:
            last += 1
        return range(first, last)

    @property
    def failing(self) -> int:
        """The number of the first step with too much blur, or else of the last."""
        return min(self.passing.stop if self.passing else self._best, len(self.kept) - 1)

    @property
    def sentence(self) -> str:
        """The answer in words."""
        sweep, run, task = self.sweep, self.passing, self.task
        words = [sweep.words(step) for step in sweep.steps]
        what = f"its {task.metrics[self.metric]}" if task.labelled else task.agreeing
        goal, most = f"{100 * self.keep:g}%", f"{np.floor(100 * self.kept[self._best] + 1e-9):g}%"
        noun = sweep.noun
        best = f"the best {noun} is {words[self._best]}, which keeps {most}"
        if not run:
            verdict = f"no {noun} that was tried keeps {goal} of {what}: {best}"
        elif sweep.noisy or run.start:
            span = f"{words[run[0]]} to {words[run[-1]]}" if len(run) > 1 else "it"
            verdict = f"{best} of {what}; stay at {span} to keep {goal}"
        elif run.stop == len(words):
            verdict = f"even {words[-1]}, the most that was tried, keeps {goal} of {what}"
        else:
            side = "faster" if sweep.swept == "exposure" else "slower"
            verdict = f"stay at {words[run[-1]]} or {side} to keep {goal} of {what}"
        first = self._first_to_go()
        return f"At {sweep.given}, {verdict}{f'; {first} go first' if first else ''}."

    @property
    def basis(self) -> str:
        """What was measured, and how surely, at the step that the sentence rests on."""
        step = self.passing[-1] if self.passing else self._best
        sharp, (value, low, high) = self.curves[self.metric][0], self.curves[self.metric][1 + step]
        interval = f" (95% interval: {low:.1%} to {high:.1%})" if np.isfinite(low) else ""
        streak = self.strengths[1 + step].streak
        where = f"{self.sweep.words(self.sweep.steps[step])}, a streak of {streak:.1f} px"
        if self.task.labelled:
            title = self.task.metrics[self.metric]
            return f"At {where}, {title} is {value:.1%}{interval}; sharp, it is {sharp.value:.1%}."
        return (
            f"At {where}, agreement with its own sharp predictions is {value:.1%}{interval}. "
            "That is not accuracy, which needs --labels."
        )

    @property
    def _best(self) -> int:
        ties = np.flatnonzero(self.kept >= self.kept.max() - 1e-9)
        return int(ties[len(ties) // 2 if self.sweep.noisy else 0])

    def _first_to_go(self) -> str | None:
        things, sizes, step = self.task.things, self.by_size, 1 + self.failing
        small = {
            f"{things} under {px} px": _lead(sizes[:n], sizes[n:], step)
            for n, px in enumerate(SIZES_PX if sizes else (), 1)
        }
        classes = self.by_class if things != "pixels" else []  # Pixels are not independent.
        kinds = {
            f"{things} of the class {part.name!r:.60}": _lead(
                [part], classes[:n] + classes[n + 1 :], step
            )
            for n, part in enumerate(classes[:100])
        }
        for leads, sure in (small, _SURE_OF_SIZE), (kinds, _SURE_OF_CLASS):
            if max(leads.values(), default=0) >= sure:
                return max(leads, key=leads.__getitem__)
        return None


def _lead(some: Sequence[Part], others: Sequence[Part], step: int) -> float:
    """By how many standard errors the first lose more, of what is found when sharp."""
    found, left = np.array(
        [[sum(part.kept[at] for part in parts) for parts in (some, others)] for at in (0, step)]
    )
    if found.min() < _FEWEST:
        return 0
    left = np.minimum(left, found)
    gap, pooled = np.diff(left / found)[0], left.sum() / found.sum()
    return gap / (pooled * (1 - pooled) * (1 / found).sum()) ** 0.5 if gap >= _GAP else 0
