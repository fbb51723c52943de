"""The net under all else: results on the sharp images that leave nothing to judge."""

from collections.abc import Sequence

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.robustness.tolerance.intervals import Statistic
from blur3d.robustness.tolerance.scoring import jackknife_for
from blur3d.robustness.tolerance.tasks.base import Tally, VisionTask
from blur3d.robustness.tolerance.trials import Trial

_ENOUGH_TO_BEAT_CHANCE = 10
"""From so many images, a lead over chance must be two standard errors. Fewer support no limit."""


def check(model: str, task: VisionTask, trials: list[Trial]) -> None:
    """Refuses a model that is near chance on the sharp images, finds nothing, or never changes."""
    sharp = [trial[0] for trial in trials]
    if task.labelled:
        _check_above_chance(model, task, sharp)
    elif not task.agreed(sharp) > 0:
        raise Blur3dError(
            f"{model} finds nothing in the sharp images, so there is nothing to keep; check its "
            "preprocessing, or lower --confidence"
        )
    if len({int(tally["answer"]) for trial in trials for tally in trial}) == 1:
        raise Blur3dError(
            f"{model} gives the same output for every picture, sharp or blurred, so nothing "
            "can be measured; check its preprocessing, or give images that it tells apart"
        )


def check_early(model: str, task: VisionTask, trials: list[Trial]) -> None:
    """On a part of the images. It refuses only where the rest could not help."""
    sharp = [trial[0] for trial in trials]
    if task.labelled and _count(task, sharp) >= _ENOUGH_TO_BEAT_CHANCE:
        lead, least = _lead_over_chance(task, sharp)
        if lead.value + 2 * lead.error < least:
            raise _near_chance(model, task, sharp, task.misreadings)


def _check_above_chance(model: str, task: VisionTask, sharp: Sequence[Tally]) -> None:
    lead, least = _lead_over_chance(task, sharp)
    if np.isnan(lead.value):
        raise Blur3dError(f"the labels hold no {task.things} that {model} knows; check --labels")
    if lead.value < least:
        raise _near_chance(model, task, sharp, task.misreadings)
    if lead.count >= _ENOUGH_TO_BEAT_CHANCE and lead.value < 2 * lead.error < np.inf:
        raise _near_chance(model, task, sharp, f"too few images, {task.misreadings}")


def _lead_over_chance(task: VisionTask, sharp: Sequence[Tally]) -> tuple[Statistic, float]:
    """And the least that is not near chance."""
    scores, chances = jackknife_for(task, sharp).replicates(task.against_chance, sharp)
    return Statistic.of(scores - chances, _count(task, sharp)), task.near_chance * (1 - chances[0])


def _count(task: VisionTask, sharp: Sequence[Tally]) -> float:
    return jackknife_for(task, sharp).count(np.array([task.weight(tally) for tally in sharp]))


def _near_chance(model: str, task: VisionTask, sharp: Sequence[Tally], causes: str) -> Blur3dError:
    (score, chance), clue = task.against_chance(sharp), task.clue(sharp)
    return Blur3dError(
        f"no verdict: on the sharp images {model} is near chance against the labels "
        f"({task.benchmark} is {score:.0%}, and chance gives {chance:.0%})"
        f"{f', and {clue}' if clue else ''}. Likely causes: {causes}"
    )
