"""`blur3d evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

import tyro
from tyro.conf import OmitArgPrefixes

from blur3d.cli._options import Input, Overwrite
from blur3d.errors import Blur3dError
from blur3d.robustness.settings import PAPER_SETS, REAL, Blur


def main(
    checkpoint: Input,
    *,
    data: Path | None = None,
    pairs: Path | None = None,
    output: Annotated[Path | None, tyro.conf.arg(aliases=["-o"])] = None,
    test_sets: tuple[str, ...] = PAPER_SETS,
    split: Literal["val", "test"] = "test",
    blur: OmitArgPrefixes[Blur],
    cache: Path | None = None,
    limit: int | None = None,
    seed: int = 0,
    device: str | None = None,
    overwrite: Overwrite = False,
) -> None:
    """Score a trained network on sharp and blurred images.

    Args:
        checkpoint: The folder that `blur3d train` wrote, or a checkpoint in it.
        data: The data set whose images are blurred and scored.
        pairs: GoPro or REDS: score how well predictions on real blur agree with the sharp ones.
        output: A CSV file for the scores.
        test_sets: sharp; L1, L2, L3; a level after kernel-, handheld-, turning- or rolling-, such
            as kernel-L3; a platform (handheld, car, drone, legged); or a motion's .json file.
        split: The split to score.
        cache: A folder that keeps the blurred images for the next run.
        limit: Score only this many images, evenly spaced.
        seed: Of the blur.
        device: PyTorch's name for it. By default a GPU where there is one.
    """
    if output and output.suffix.lower() != ".csv":
        raise Blur3dError(f"{output} needs the suffix .csv")
    if not (data or pairs):
        raise Blur3dError("there is nothing to score on; give --data, --pairs or both")
    from blur3d.io.outputs import guard
    from blur3d.robustness import Predictor, evaluate, evaluate_pairs
    from blur3d.robustness.datasets import open_dataset
    from blur3d.robustness.results import print_results, score_rows, write_csv

    model = Predictor(checkpoint, device)
    task = model.network.task
    if data and open_dataset(data, task).classes != model.classes:
        raise Blur3dError(
            f"{data} has other classes than {checkpoint} was trained on; give that data set"
        )
    inputs, outputs = filter(None, [model.path, data, pairs]), filter(None, [output])
    job = "evaluate", model.path, test_sets, split, limit, seed
    with guard(*outputs, inputs=inputs, job=job, overwrite=overwrite, recheck=True) as writing:
        if data:
            scores = evaluate(
                model,
                data,
                test_sets=test_sets,
                split=split,
                blur=blur,
                pairs=pairs,
                cache=cache,
                limit=limit,
                seed=seed,
                device=device,
                overwrite=overwrite,
            )
        elif pairs:
            scores = {REAL: evaluate_pairs(model, pairs, task, len(model.classes), limit=limit)}
        print_results({"model": scores})
        for draft in writing.drafts:
            write_csv(draft, ("test_set", "metric", "value"), score_rows(scores))
