"""Each recipe over all test sets and seeds, and the one that validation images choose."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from blur3d.io.receipts import read_record, write_record
from blur3d.robustness.metrics import HEADLINE, LOWER_IS_BETTER
from blur3d.robustness.results import Results, write_csv
from blur3d.robustness.settings import REAL

CHOICE = "choice.json"


@dataclass(frozen=True)
class Summary:
    metric: str
    values: dict[str, dict[str, Float[np.ndarray, " seeds"]]]
    """By recipe, and then by test set, followed by their `mean` and their `worst`."""

    @classmethod
    def of(cls, runs: list[Results]) -> "Summary":
        """From one `Results` a seed. Real pairs have no labels, and stay out."""
        values = {}
        for recipe, scores in runs[0].items():
            names = [name for name in scores if name != REAL]
            metric = HEADLINE[scores[names[0]].task]
            table = np.array([[run[recipe][n].summary()[metric] for run in runs] for n in names])
            worst = table.max(axis=0) if metric in LOWER_IS_BETTER else table.min(axis=0)
            overall = {"mean": table.mean(axis=0), "worst": worst}
            values[recipe] = dict(zip(names, table, strict=True)) | overall
        return cls(metric, values)

    @property
    def seeds(self) -> int:
        return len(self.values[self.best]["mean"])

    @property
    def best(self) -> str:
        """On the mean."""
        return max(self.values, key=lambda recipe: self._merits(recipe)[-2])

    def behind(self, recipe: str) -> float:
        """The most by which it trails the best recipe of any one test set, seeds averaged."""
        best = np.max([self._merits(each) for each in self.values], axis=0)
        return float((best - self._merits(recipe))[:-2].max())

    def write(self, path: Path) -> None:
        rows = (
            (recipe, name, self.metric, *np.round([v.mean(), v.min(), v.max()], 5), len(v))
            for recipe, columns in self.values.items()
            for name, v in columns.items()
        )
        write_csv(
            path, ("recipe", "test_set", "metric", "value", "lowest", "highest", "seeds"), rows
        )

    def _merits(self, recipe: str) -> np.ndarray:
        sign = -1 if self.metric in LOWER_IS_BETTER else 1
        return sign * np.array([seeds.mean() for seeds in self.values[recipe].values()])


def record_choice(folder: Path, recipe: str, models: str, data: str) -> None:
    """`models` and `data` are digests of all the candidates and of the validation images."""
    write_record(folder / CHOICE, {"recipe": recipe, "models": models, "data": data})


def earlier_choice(folder: Path, models: str, data: str) -> str | None:
    """The recipe that other images than these chose among these very models."""
    stored = read_record(folder / CHOICE) if (folder / CHOICE).exists() else {}
    return stored["recipe"] if stored.get("models") == models and stored["data"] != data else None
