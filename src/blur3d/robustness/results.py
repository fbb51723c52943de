"""An experiment's scores, as tables."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from blur3d.io.files import write_text
from blur3d.robustness.metrics import HEADLINE, Difference, Scores, difference
from blur3d.robustness.settings import REAL, RECIPES

Results = dict[str, dict[str, Scores]]
"""By recipe, then by test set. A recipe at another probability is named like `dmba@0.25`."""


def title_of(recipe: str) -> str:
    """
    >>> title_of("dmba@0.25")
    'DMBA, p = 0.25'
    """
    name, _, probability = recipe.partition("@")
    return RECIPES.get(name, name) + (f", p = {probability}" if probability else "")


def score_rows(scores: dict[str, Scores]) -> Iterator[tuple[str, str, float]]:
    """Test set, metric and value. Real pairs have no ground truth, and their metrics say so."""
    for test_set, score in scores.items():
        for metric, value in score.summary().items():
            yield test_set, _named(metric, test_set), round(value, 5)


def comparisons(results: Results) -> dict[tuple[str, str], dict[str, Difference]]:
    """Each recipe minus Pretrained, and minus DMBA, in the headline metric on labelled sets."""
    return {
        (recipe, versus): {
            name: difference(score, results[versus][name], HEADLINE[score.task])
            for name, score in scores.items()
            if name != REAL
        }
        for versus in ("pretrained", "dmba")
        if versus in results
        for recipe, scores in results.items()
        if recipe not in ("pretrained", versus)
    }


def write_tables(scores_file: Path, differences_file: Path, results: Results) -> None:
    write_csv(
        scores_file,
        ("recipe", "test_set", "metric", "value"),
        ((recipe, *row) for recipe, scores in results.items() for row in score_rows(scores)),
    )
    write_csv(
        differences_file,
        ("recipe", "versus", "test_set", "metric", "difference", "low", "high"),
        (
            (recipe, versus, name, HEADLINE[results[recipe][name].task], *_rounded(gap))
            for (recipe, versus), gaps in comparisons(results).items()
            for name, gap in gaps.items()
        ),
    )


def print_results(results: Results) -> None:
    """A table for each metric: a row for each recipe, and a column for each test set."""
    sets = next(iter(results.values()))
    for metric in next(iter(sets.values())).summary():
        columns = (Column(name.replace(REAL, "real (agreement)"), justify="right") for name in sets)
        table = Table(Column(metric, no_wrap=True), *columns, box=box.SIMPLE_HEAD)
        for recipe, scores in results.items():
            values = (f"{score.summary()[metric]:#.4g}" for score in scores.values())
            table.add_row(title_of(recipe), *values)
        Console(width=max(80, 24 + 14 * len(sets))).print(table)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence]) -> None:
    csv.writer(table := io.StringIO(), lineterminator="\n").writerows([header, *rows])
    write_text(path, table.getvalue())


def _named(metric: str, test_set: str) -> str:
    return f"agreement_{metric}" if test_set == REAL else metric


def _rounded(gap: Difference) -> list[float]:
    return [round(value, 5) for value in (gap.value, gap.low, gap.high)]
