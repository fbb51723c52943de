"""An experiment's report: one HTML file that needs no other."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from blur3d.robustness.datasets.pairs import Pair
from blur3d.robustness.datasets.survey import Survey
from blur3d.robustness.evaluation import score
from blur3d.robustness.judge import Judge
from blur3d.robustness.metrics import HEADLINE, LOWER_IS_BETTER, RESAMPLES, Scores, difference
from blur3d.robustness.pages import write_page
from blur3d.robustness.predictor import Predictor
from blur3d.robustness.presets import Preset
from blur3d.robustness.report import gallery, plots
from blur3d.robustness.results import Results, comparisons, title_of
from blur3d.robustness.settings import REAL, Machine
from blur3d.robustness.summary import Summary
from blur3d.robustness.testsets import BlurredSets


def write_report(
    path: Path,
    results: Results,
    summary: Summary,
    chosen: str | None,
    models: dict[str, Path],
    preset: Preset,
    training: Survey,
    sets: BlurredSets,
    pairs: Sequence[Pair],
    machine: Machine,
) -> None:
    dataset = training.dataset
    examples = gallery.choose_examples(sets, pairs)
    panels = [
        {"Image": [gallery.thumbnail(image) for image in example.images.values()]}
        | ({} if example.truth is None else {"Truth": [gallery.painted(example.truth)]})
        for example in examples
    ]
    for recipe, model in models.items():
        judge = Judge(Predictor(model, machine.device), dataset.task, len(dataset.classes))
        for example, panel in zip(examples, panels, strict=True):
            panel[title_of(recipe)] = gallery.predictions(judge, example)

    constant = _constant(sets) if dataset.task == "depth" else None
    sharp = results.get("pretrained", {}).get("sharp")
    write_page(
        path,
        __name__,
        title_of=title_of,
        backbone=Path(preset.network.backbone).name,
        summary=summary,
        chosen=chosen,
        dataset=dataset,
        preset=preset,
        training=training,
        sets=sets,
        pairs=pairs,
        headline=HEADLINE[dataset.task],
        digits=3 if dataset.task == "depth" else 1,
        tables=_tables(results),
        constant=constant,
        learned=difference(sharp, constant, "abs_rel") if sharp and constant else None,
        comparisons=comparisons(results),
        resamples=RESAMPLES,
        level_plot=plots.level_plot(results),
        sweep_plot=plots.sweep_plot(results, preset.probability),
        examples=zip(examples, panels, strict=True),
        real=REAL,
    )


def _tables(results: Results) -> dict[str, dict[str, dict[str, tuple[float, bool]]]]:
    """By metric, test set and recipe: the value, and whether it is the best of its row."""
    tables: dict = {}
    for name, first in next(iter(results.values())).items():
        for metric in first.summary():
            row = {recipe: scores[name].summary()[metric] for recipe, scores in results.items()}
            best = (min if metric in LOWER_IS_BETTER else max)(row.values())
            marked = {recipe: (value, value == best) for recipe, value in row.items()}
            tables.setdefault(metric, {})[name] = marked
    return tables


def _constant(sets: BlurredSets) -> Scores:
    """The scores of a model that has learned nothing."""
    sharp = BlurredSets(sets.data, ["sharp"], sets.depths.blur, sets.seed, None)
    return score(lambda _: np.ones((2, 2)), sharp, [], show=False)["sharp"]
