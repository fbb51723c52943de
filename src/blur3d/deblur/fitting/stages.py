"""The stages that fit the moving objects, in order. A checkpoint follows each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from blur3d.deblur.fitting import objects
from blur3d.deblur.fitting.bench import Bench, Level
from blur3d.deblur.fitting.following import follow, following_steps
from blur3d.deblur.fitting.lamps import fit_lamps
from blur3d.deblur.fitting.tracking import Track
from blur3d.deblur.model.movers import Movers


@dataclass(frozen=True)
class Stage:
    title: str
    run: Callable[[Bench, Movers], Movers]
    steps: Callable[[Sequence[Track], Movers, float], int]
    """At an effort. A stage of no steps is skipped."""


def _lit(bench: Bench, movers: Movers) -> Movers:
    return fit_lamps(bench.evidence, objects.centred(bench, movers), bench.rng)


def _refining(title: str, level: Level) -> Stage:
    return Stage(
        title,
        lambda bench, movers: _lit(bench, objects.refine(bench, movers, level)),
        lambda _, movers, effort: level.steps(len(movers.frames), effort),
    )


STAGES = (
    Stage(
        "Following objects",
        lambda bench, movers: _lit(bench, follow(bench, movers)),
        lambda tracks, _, effort: following_steps(tracks, effort),
    ),
    Stage(
        "Trying to bend them",
        objects.settle,
        lambda _, movers, effort: 2 * objects.COARSE.steps(len(movers.frames), effort),
    ),
    _refining("Refining them", objects.MIDDLE),
    _refining("Sharpening them", objects.FINE),
)
