"""Scoring any model on sharp and blurred images."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.io.outputs import locked
from blur3d.progress import progress
from blur3d.robustness import metrics
from blur3d.robustness.datasets import open_dataset
from blur3d.robustness.datasets.base import IGNORE, Split
from blur3d.robustness.datasets.pairs import Pair, find_pairs
from blur3d.robustness.datasets.survey import evenly, survey
from blur3d.robustness.judge import Judge, Model
from blur3d.robustness.metrics import Scores
from blur3d.robustness.settings import DEFAULT_BLUR, PAPER_SETS, REAL, Blur, Machine, Task
from blur3d.robustness.testsets import BlurredSets, TestSets


def evaluate(
    model: Model,
    data: Path | str,
    *,
    test_sets: TestSets = PAPER_SETS,
    split: Split = "test",
    blur: Blur = DEFAULT_BLUR,
    pairs: Path | str | None = None,
    cache: Path | str | None = None,
    limit: int | None = None,
    seed: int = 0,
    device: str | None = None,
    overwrite: bool = False,
    show: bool = True,
) -> dict[str, Scores]:
    """The model's scores on each test set made from the data set in `data`.

    `test_sets` are names, platforms and motion files, or a mapping from names to those or to
    `Motion`s. With `pairs`, a GoPro or REDS folder, `"real"` holds how well the prediction on each
    blurred frame agrees with that on its sharp twin. `cache` is a folder that keeps the blurred
    images. Those of other settings give way only to `overwrite`. `device` is the depth model's.
    """
    frames = survey(open_dataset(data), split, limit, show)
    real = evenly(find_pairs(Path(pairs)), limit) if pairs else []
    folder = Path(cache) if cache else None
    with locked(folder) if folder else nullcontext():
        sets = BlurredSets(
            frames, test_sets, blur, seed, folder, Machine(device, show=show), overwrite
        )
        return score(model, sets, real, show=show)


def evaluate_pairs(
    model: Model,
    pairs: Path | str,
    task: Task,
    classes: int = 0,
    *,
    limit: int | None = None,
    show: bool = True,
) -> Scores:
    """Only the agreement on real pairs. A segmentation model needs its number of classes."""
    if task == "segmentation" and not 2 <= classes <= IGNORE:
        raise Blur3dError(f"give the model's number of classes, from 2 to {IGNORE}, not {classes}")
    return _agreement(Judge(model, task, classes), evenly(find_pairs(Path(pairs)), limit), show)


def score(
    model: Model,
    sets: BlurredSets,
    pairs: Sequence[Pair],
    title: str = "Scoring",
    show: bool = True,
) -> dict[str, Scores]:
    dataset = sets.data.dataset
    judge = Judge(model, dataset.task, len(dataset.classes))
    rows: dict[str, list] = {}
    with progress(title, len(sets.data.frames), show=show) as advance:
        for frame in sets.data.frames:
            truth = dataset.truth(frame)
            scored = metrics.eigen_region(truth) if dataset.task == "depth" else ...
            if not truth[scored].size:
                raise Blur3dError(f"{frame.truth} has no point in the scored part of the image")
            for name, (image, true) in sets.examples(frame, truth).items():
                scored = metrics.eigen_region(true) if dataset.task == "depth" else ...
                predicted = judge.predict(image, truth.shape)
                rows.setdefault(name, []).append(judge.compare(predicted[scored], true[scored]))
            advance()
    scores = {name: Scores(dataset.task, np.array(images, float)) for name, images in rows.items()}
    return scores | ({REAL: _agreement(judge, pairs, show)} if pairs else {})


def _agreement(judge: Judge, pairs: Sequence[Pair], show: bool) -> Scores:
    rows = []
    with progress("Comparing real pairs", len(pairs), show=show) as advance:
        for pair in pairs:
            blurred, sharp = (judge.predict(image, image.shape[:2]) for image in pair.read())
            rows.append(judge.agreement(blurred, sharp))
            advance()
    return Scores(judge.task, np.array(rows, float))
