"""Training every recipe, scoring each on every test set, and reporting."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.io.outputs import guard, in_the_way, locked
from blur3d.io.receipts import Receipt, beside, damaged, read_record, write_record
from blur3d.robustness.claims import claim, portable
from blur3d.robustness.datasets import open_dataset
from blur3d.robustness.datasets.pairs import Pair, find_pairs
from blur3d.robustness.datasets.survey import digest_of, evenly, survey
from blur3d.robustness.evaluation import score
from blur3d.robustness.metrics import Scores
from blur3d.robustness.predictor import Predictor
from blur3d.robustness.presets import Preset
from blur3d.robustness.recipes import Recipe
from blur3d.robustness.report import write_report
from blur3d.robustness.results import Results, write_tables
from blur3d.robustness.settings import (
    DEFAULT_MACHINE,
    INDEPENDENT_SETS,
    PAPER_SETS,
    Job,
    Machine,
    paper_recipes,
)
from blur3d.robustness.summary import Summary, earlier_choice, record_choice
from blur3d.robustness.testsets import BlurredSets
from blur3d.robustness.training.loop import train

_REPORTS = "results.csv", "differences.csv", "summary.csv", "report.html"
_MOST_SEEDS = 100


def run_experiment(
    preset: Preset,
    data: Path,
    folder: Path,
    *,
    recipes: Sequence[str] = (),
    sweep: Sequence[float] = (),
    test_sets: Sequence[str] = PAPER_SETS + INDEPENDENT_SETS,
    split: Literal["val", "test"] = "test",
    seeds: int = 1,
    pairs: Path | None = None,
    machine: Machine = DEFAULT_MACHINE,
    overwrite: bool = False,
) -> Results:
    """Writes results.csv, differences.csv, summary.csv and report.html into `folder`.

    `recipes` defaults to the paper's, and `sweep` adds DMBA at other probabilities. A second call
    does only what is missing, so it can resume, or add recipes and test sets. With
    `split="val"` the same models are scored on the validation images, into `folder`/val.
    With more `seeds`, all models are trained again from the next ones, and scored on the same
    test sets; the results that are returned are the first seed's.
    What was made with other settings, edited or damaged gives way only to `overwrite`.
    """
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise Blur3dError(
            "an experiment is one process; under torchrun, run `blur3d train` with "
            f"-o {folder / 'models'}/RECIPE, and the experiment will take those models"
        )
    if not 1 <= seeds <= _MOST_SEEDS:
        raise Blur3dError(f"--seeds is how many to train with, 1 to {_MOST_SEEDS}, not {seeds}")
    arms = _arms(preset, recipes or paper_recipes(preset.network.task), sweep)
    dataset = open_dataset(data, preset.network.task)
    real = evenly(find_pairs(pairs), preset.limit) if pairs else []
    training, testing = (survey(dataset, s, preset.limit, machine.show) for s in ("train", split))
    pairs_digest = _checked_digest(real)
    output, depth_cache = report_folder(folder, split), folder / "depth"
    reports = [output / name for name in _REPORTS]

    def trained(name: str, job: Job, start: Path | None, seed: int) -> Path:
        place = folder / "models" / (name if seed == preset.seed else f"{name}-seed{seed}")
        job = replace(job, seed=seed)
        return train(job, training, place, start, machine, depth_cache, overwrite=overwrite)

    with locked(folder):
        # The first `blur3d train -o RUN/models/RECIPE` may come before the experiment.
        claim(folder, {"task": dataset.task}, overwrite=overwrite, adopt="models")
        _check_unedited([] if overwrite else reports)
        cache = output / "test_sets"
        sets = BlurredSets(testing, test_sets, preset.blur, preset.seed, cache, machine, overwrite)
        if needy := [arm.job for arm in arms if Recipe(arm.job, dataset, depth_cache).depths]:
            recipe = Recipe(needy[0], dataset, depth_cache, machine.device)
            recipe.prepare(training.frames, machine.show)
        models: list[dict[str, Path]] = [{} for _ in range(seeds)]
        runs: list[Results] = [{} for _ in range(seeds)]
        for seed, (own, results) in enumerate(zip(models, runs, strict=True), preset.seed):
            sharp = None
            if any(arm.continued for arm in arms):
                name = "sharp" if preset.shared else "pretrained"
                sharp = trained(name, preset.job("pretrained", continued=False), None, seed)
            for arm in arms:
                own[arm.name] = trained(arm.name, arm.job, sharp if arm.continued else None, seed)
                results[arm.name] = _scores(
                    own[arm.name], sets, real, pairs_digest, output, machine, overwrite
                )
        summary = Summary.of(runs)
        candidates = digest_of(*sorted(model for own in models for model in own.values()))
        if split == "val":
            record_choice(output, summary.best, candidates, testing.digest)
        chosen = earlier_choice(report_folder(folder, "val"), candidates, testing.digest)
        _check_unedited([] if overwrite else reports)
        with guard(*reports, job="report", overwrite=True) as writing:
            scores, differences, overall, page = writing.drafts
            write_tables(scores, differences, runs[0])
            summary.write(overall)
            write_report(
                page, runs[0], summary, chosen, models[0], preset, training, sets, real, machine
            )
    return runs[0]


def report_folder(run: Path, split: str) -> Path:
    """Where a run keeps one split's test sets, scores, tables and report."""
    return run if split == "test" else run / split


@dataclass(frozen=True)
class _Arm:
    name: str
    job: Job
    continued: bool


def _arms(preset: Preset, recipes: Sequence[str], sweep: Sequence[float]) -> list[_Arm]:
    def arm(name: str, recipe: str, probability: float) -> _Arm:
        continued = preset.shared or recipe == "finetuning"
        return _Arm(
            name, replace(preset.job(recipe, continued), probability=probability), continued
        )

    chosen = {recipe: (recipe, preset.probability) for recipe in recipes}
    chosen |= {"dmba" if p == preset.probability else f"dmba@{p:g}": ("dmba", p) for p in sweep}
    return [arm(name, *choice) for name, choice in chosen.items()]


def _check_unedited(reports: list[Path]) -> None:
    """Each run writes them anew, with the recipes that it adds."""
    for file in filter(Path.exists, reports):
        receipt = Receipt.read(beside(file))
        if receipt.files and not receipt.untouched():
            raise in_the_way(file, "has been edited")
        if not receipt.files and file.name == "summary.csv":  # The others are older than receipts.
            raise in_the_way(file)


def _checked_digest(pairs: list[Pair]) -> str:
    for pair in pairs:
        pair.read()
    return digest_of(*(path for pair in pairs for path in (pair.blurred, pair.sharp)))


def _scores(
    model: Path,
    sets: BlurredSets,
    pairs: list[Pair],
    pairs_digest: str,
    output: Path,
    machine: Machine,
    overwrite: bool,
) -> dict[str, Scores]:
    """The model's scores, from its file if that was made from the same model and images."""
    name = model.parent.name
    path = output / "scores" / f"{name}.json"
    inputs = {
        "model": digest_of(model),
        "test_sets": [n if n == own else f"{n}: {own}" for n, own in sets.places.items()],
        "pairs": pairs_digest,
        **portable(sets.settings, path.parent),
    }
    if path.exists() and not overwrite:
        stored, task = read_record(path), sets.data.dataset.task
        try:
            if portable(stored["inputs"], path.parent) == inputs:
                rows = {key: np.array(each, float) for key, each in stored["images"].items()}
                return {key: Scores(task, each) for key, each in rows.items()}
        except (KeyError, TypeError, ValueError, AttributeError):
            raise damaged(path) from None
    scores = score(Predictor(model, machine.device), sets, pairs, f"Scoring {name}", machine.show)
    images = {key: value.rows.tolist() for key, value in scores.items()}
    write_record(path, {"inputs": inputs, "images": images})
    return scores
