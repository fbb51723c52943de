"""From one model's trials to its curves, its verdict and the causes of its loss."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from blur3d.progress import progress
from blur3d.robustness.tolerance.intervals import Estimate, Jackknife, Statistic
from blur3d.robustness.tolerance.scenes import run_length
from blur3d.robustness.tolerance.sweep import Cause, Sweep
from blur3d.robustness.tolerance.tasks.base import Tally, VisionTask, joined
from blur3d.robustness.tolerance.verdict import Verdict


@dataclass(frozen=True)
class SweepScores:
    """These become fields of `Answer`, which describes them."""

    curves: dict[str, list[Estimate]]
    verdict: Verdict
    controls: list[Estimate]
    losses: list[dict[Cause, Estimate]]


def score(
    model: str,
    task: VisionTask,
    sweep: Sweep,
    keep: float,
    pictures: Sequence[Sequence[Tally]],
    show: bool,
) -> SweepScores:
    """`pictures` has each image's tally when sharp, and then for each of the sweep's pictures."""
    sharp, steps = pictures[0], len(sweep.steps)
    jackknife, found = jackknife_for(task, sharp), []
    with progress(f"Scoring {model}", len(pictures), show=show) as advance:
        for tallies in pictures:
            found.append(jackknife.replicates(lambda t: [*task.summary(t).values()], tallies))
            advance()
    weights = np.array([task.weight(tally) for tally in sharp])
    curves = {
        metric: [
            Statistic.of(each[row], jackknife.count(weights), most=_most(metric)).estimate
            for each in found[: 1 + steps]
        ]
        for row, metric in enumerate(task.summary(sharp))
    }

    # An image on which the model is wrong when sharp cannot show a loss.
    at_stake = weights * [tally["kept"].any() for tally in sharp]
    count = jackknife.count(at_stake if at_stake.any() else weights)
    whole = np.where(found[0][0] > 0, found[0][0], np.nan)
    ratios = [np.nan_to_num(each[0]) / whole for each in found[1:]]
    shares, most = dict(zip(sweep.pictures, ratios, strict=True)), np.inf if task.labelled else 1
    controls, losses = [], []
    for stages in map(sweep.stages, sweep.steps):
        levels = [np.ones_like(ratios[0]), *(shares[stage] for stage in stages)]
        controls.append(Statistic.of(levels[-2], count, most=most).estimate)
        losses.append(
            {
                stage.cause: Statistic.of(before - after, count, least=-1).estimate
                for stage, before, after in zip(stages, levels, levels[1:], strict=False)
            }
        )
    return SweepScores(
        curves, Verdict(ratios[:steps], count, keep, sweep.noisy, most), controls, losses
    )


def jackknife_for(task: VisionTask, sharp: Sequence[Tally]) -> Jackknife:
    """Images in class folders follow each other by class, and are no video for that."""
    in_folders = task.labelled and task.things == "images"
    strata = joined(sharp, "classes") if in_folders else np.full(len(sharp), "")
    likenesses = np.array([tally["likeness"] for tally in sharp])
    groups = (likenesses[strata == name] for name in np.unique(strata))
    scenes = sum(len(group) / run_length(group) for group in groups)
    return Jackknife.over(strata.tolist(), len(sharp) / scenes)


def _most(metric: str) -> float:
    return np.inf if metric == "abs_rel" else 1
