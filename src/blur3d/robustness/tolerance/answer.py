"""What one model's trials come to, and the sentence that says it."""

import math
from dataclasses import dataclass

import numpy as np

from blur3d.robustness.tolerance import parts
from blur3d.robustness.tolerance.intervals import Estimate, Jackknife
from blur3d.robustness.tolerance.parts import Part
from blur3d.robustness.tolerance.photos import Strength
from blur3d.robustness.tolerance.scoring import jackknife_for, score
from blur3d.robustness.tolerance.sweep import Cause, Sweep
from blur3d.robustness.tolerance.tasks.base import VisionTask
from blur3d.robustness.tolerance.trials import Trial
from blur3d.robustness.tolerance.verdict import Verdict

CAUSES: dict[Cause, str] = {
    "unsteadiness": "the model's own unsteadiness",
    "skew": "the rolling shutter's skew",
    "noise": "noise",
    "blur": "blur",
}


@dataclass(frozen=True)
class Answer:
    """How much blur one model takes. It claims only what the 95% intervals support."""

    model: str
    task: VisionTask
    sweep: Sweep
    keep: float
    images: int
    jackknife: Jackknife
    strengths: list[Strength]
    """Means over the images: sharp, and then at each step."""
    curves: dict[str, list[Estimate]]
    """By metric, of which the first decides: sharp, and then at each step."""
    controls: list[Estimate]
    """At each step, the share that is kept with its skew and noise but no blur."""
    losses: list[dict[Cause, Estimate]]
    """At each step, the share that each cause takes on top of those before it."""
    verdict: Verdict
    by_size: list[Part]
    by_class: list[Part]
    first_to_go: str | None
    """The things that surely lose more than the rest."""

    @classmethod
    def of(
        cls,
        model: str,
        task: VisionTask,
        sweep: Sweep,
        keep: float,
        trials: list[Trial],
        show: bool,
    ) -> "Answer":
        """From each image's trial."""
        pictures = list(zip(*trials, strict=True))
        scores = score(model, task, sweep, keep, pictures, show)
        sharp, steps = pictures[0], pictures[: 1 + len(sweep.steps)]
        means = (np.mean([t["strength"] for t in tallies], axis=0).tolist() for tallies in steps)
        failing = steps[1 + _failing(scores.verdict)]
        return cls(
            model,
            task,
            sweep,
            keep,
            len(trials),
            jackknife := jackknife_for(task, sharp),
            [Strength(*mean) for mean in means],
            **vars(scores),
            by_size=parts.by_size(steps),
            by_class=parts.by_class(steps),
            first_to_go=parts.first_to_go(task, sharp, failing, jackknife),
        )

    @property
    def metric(self) -> str:
        """The name of the one that decides."""
        return next(iter(self.curves))

    @property
    def kept(self) -> np.ndarray:
        """At each step, the share of the sharp images' result."""
        return np.array([kept.value for kept in self.verdict.kept])

    @property
    def best(self) -> float | None:
        """Under noise, the exposure that surely keeps more than any other. Else None."""
        steps = self.verdict.contenders
        is_clear = self.sweep.noisy and len(steps) == 1 < len(self.sweep.steps)
        return self.sweep.steps[steps[0]] if is_clear else None

    @property
    def limit(self) -> float | None:
        """The longest exposure, or the fastest turn, that surely keeps enough. Else None."""
        return self.sweep.steps[self.passing[-1]] if self.passing else None

    @property
    def images_needed(self) -> int | None:
        """About how many would settle a limit that is in doubt, or might be a step further."""
        verdict = self.verdict
        is_open = verdict.likely.stop > self.passing.stop if self.passing else not verdict.hopeless
        return self._grown(verdict.growth_for_limit) if is_open else None

    @property
    def passing(self) -> range:
        """The numbers of the unbroken run of steps that surely keep enough."""
        return self.verdict.passing

    @property
    def failing(self) -> int:
        """The number of the first step whose value shows too much blur, or else of the last."""
        return _failing(self.verdict)

    @property
    def sentence(self) -> str:
        """The answer in words."""
        first = self.first_to_go and f"{self.first_to_go} go first"
        claims = "; ".join(filter(None, [self._on_limit(), first]))
        more = [self._on_next_step(), self._on_best(), self._on_causes()]
        return " ".join(filter(None, [f"At {self.sweep.given}, {claims}.", *more]))

    @property
    def basis(self) -> str:
        """What was measured, and how surely, at the step that the sentence rests on."""
        step, curve = self._shown, self.curves[self.metric]
        where = f"At {self._words(step)}, a streak of {self.strengths[1 + step].streak:.1f} px"
        kept = f"{_percent(self.verdict.kept[step].estimate)}, and with no blur"
        kept += f" {self.controls[step].value:.1%}"
        if self.task.labelled:
            return (
                f"{where}, {self.task.metrics[self.metric]} is {curve[1 + step].value:.1%}; sharp, "
                f"it is {curve[0].value:.1%}. Of that it keeps {kept}."
            )
        return (
            f"{where}, agreement with its own sharp predictions is {kept}. That is not accuracy, "
            "which needs --labels."
        )

    def _on_limit(self) -> str:
        sweep, run, task = self.sweep, self.passing, self.task
        what = f"its {task.metrics[self.metric]}" if task.labelled else task.agreeing
        goal = f"{100 * self.keep:g}% of {what}"
        if self.verdict.hopeless:
            return f"no {sweep.noun} that was tried keeps {goal}"
        if not run:
            few = "1 image is" if self.images == 1 else f"{self.images:,} images are"
            if not (needed := self.images_needed):
                return f"no number of images can show that it keeps {goal}: lower --keep"
            return (
                f"{few} too few to tell whether any {sweep.noun} keeps {goal}: about {needed:,} or "
                "more are needed"
            )
        if sweep.noisy or run.start:
            return f"stay {self._span(run)} to keep {goal}"
        if run.stop == len(sweep.steps):
            return f"even {self._words(run[-1])}, the most that was tried, keeps {goal}"
        side = "faster" if sweep.swept == "exposure" else "slower"
        return f"stay at {self._words(run[-1])} or {side} to keep {goal}"

    def _on_next_step(self) -> str | None:
        if self.passing and (needed := self.images_needed):
            step = self._words(self.passing.stop)
            return f"About {needed:,} images would tell whether {step} does too."
        if not self.passing and (steps := self.verdict.too_blurred).start:
            return f"From {self._words(steps.start)} on, it surely keeps less."
        return None

    def _on_best(self) -> str | None:
        """Without noise that grows, a shorter exposure costs nothing, and none is the best."""
        if not self.sweep.noisy or len(self.sweep.steps) == 1:
            return None
        steps = self.verdict.contenders
        if self.best:
            return f"Of those tried, the best exposure is {self._words(steps[0])}."
        if steps.start:
            return f"The best exposure lies {self._span(steps)}."
        needed = self._grown(self.verdict.growth_for_best)
        more = f"; about {needed:,} images would tell" if needed else ""
        return f"No exposure is clearly better than the shortest{more}."

    def _on_causes(self) -> str | None:
        """None where blur is the only one."""
        points = {
            CAUSES[cause]: max(round(100 * loss.value), 0)
            for cause, loss in self.losses[self._shown].items()
            if cause != "unsteadiness" or round(100 * loss.value) > 0
        }
        if len(points) == 1:
            return None
        (first, lost), *others = points.items()
        *costs, last = (
            f"{first} costs {lost or 'no'} point{'s' * (lost != 1)}",
            *(f"{cause} {lost or 'none'}" for cause, lost in others),
        )
        return f"On these images, at {self._words(self._shown)}, {', '.join(costs)} and {last}."

    @property
    def _shown(self) -> int:
        return (self.passing or self.verdict.likely or [self.verdict.top])[-1]

    def _words(self, step: int) -> str:
        return self.sweep.words(self.sweep.steps[step])

    def _span(self, steps: range) -> str:
        first, last = self._words(steps[0]), self._words(steps[-1])
        return f"between {first} and {last}" if len(steps) > 1 else f"at {first}"

    def _grown(self, growth: float) -> int | None:
        """Rounded up to two figures."""
        if not np.isfinite(count := growth * self.images):
            return None
        unit = 10 ** max(int(math.log10(count)) - 1, 0)
        return math.ceil(count / unit) * unit


def _failing(verdict: Verdict) -> int:
    return min(verdict.likely.stop if verdict.likely else verdict.top, len(verdict.shares) - 1)


def _percent(estimate: Estimate) -> str:
    value, low, high = estimate
    return f"{value:.1%}" + f" (95% interval: {low:.1%} to {high:.1%})" * bool(np.isfinite(high))
