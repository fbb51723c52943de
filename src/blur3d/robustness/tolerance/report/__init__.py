"""The report: one HTML file that needs no other."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from blur3d.robustness.pages import write_page
from blur3d.robustness.tolerance.answer import CAUSES, Answer
from blur3d.robustness.tolerance.report.cases import worst_cases
from blur3d.robustness.tolerance.trials import Trial, Trials

_COLOURS = "#0b62a4", "#c2570c"
_MOST_CLASSES = 30


def write_report(
    path: Path,
    answers: list[Answer],
    runs: list[Trials],
    trials: list[list[Trial]],
    notes: list[str],
) -> None:
    first, survey = answers[0], runs[0].survey
    cases = [worst_cases(*each) for each in zip(answers, runs, trials, strict=True)]
    write_page(
        path,
        __name__,
        models=list(zip(answers, cases, _COLOURS, strict=False)),
        task=first.task,
        sweep=first.sweep,
        steps=[first.sweep.words(step) for step in first.sweep.steps],
        strengths=first.strengths,
        survey=survey,
        notes=notes,
        plot=_plot(answers),
        blocks=len(first.jackknife.blocks),
        causes=CAUSES,
        most_classes=_MOST_CLASSES,
        ends=np.atleast_1d,
    )


def _plot(answers: list[Answer]) -> Figure:
    """It holds no text of the user's: the page has the key."""
    first = answers[0]
    sweep, steps = first.sweep, np.array(first.sweep.steps)
    places = np.log(steps) if steps[0] > 0 else steps
    figure = Figure((9, 4), layout="constrained")
    axes = figure.subplots()
    for answer, colour in zip(answers, _COLOURS, strict=False):
        value, low, high = np.array([kept.estimate for kept in answer.verdict.kept]).T
        axes.fill_between(places, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.plot(places, value, marker="o", color=colour, clip_on=False)
        axes.plot(places, [control.value for control in answer.controls], ".:", color=colour)
        if answer.passing:
            last = answer.passing[-1]
            axes.plot(
                places[last], value[last], "o", ms=14, mfc="none", color=colour, clip_on=False
            )
    axes.axhline(first.keep, color="0.3", linestyle="--", linewidth=1)
    every = np.s_[:: 1 + len(steps) // 13]
    labels = [
        f"{sweep.words(step)}\n{strength.streak:.1f} px"
        for step, strength in zip(sweep.steps, first.strengths[1:], strict=True)
    ]
    axes.set_xticks(places[every], labels[every])
    axes.set(
        xlabel=f"{sweep.noun.capitalize()} and streak, at {sweep.given}",
        ylabel=f"Share of the sharp images' {first.task.metrics[first.metric]}"
        if first.task.labelled
        else "Agreement with sharp predictions",
        ylim=(0, 0.02 + max(1, *(answer.kept.max() for answer in answers))),
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return figure
