"""`blur3d experiment`."""

from pathlib import Path
from typing import Literal

from tyro.conf import OmitArgPrefixes, Positional

from blur3d.cli._options import Output, Overwrite
from blur3d.robustness.presets import Setup
from blur3d.robustness.settings import INDEPENDENT_SETS, PAPER_SETS, Machine, Task


def main(
    task: Positional[Task],
    *,
    data: Path,
    output: Output,
    pairs: Path | None = None,
    recipes: tuple[str, ...] = (),
    sweep: tuple[float, ...] = (),
    test_sets: tuple[str, ...] = PAPER_SETS + INDEPENDENT_SETS,
    split: Literal["val", "test"] = "test",
    seeds: int = 1,
    setup: OmitArgPrefixes[Setup],
    machine: OmitArgPrefixes[Machine],
    overwrite: Overwrite = False,
) -> None:
    """Train and score every recipe of the DMBA paper, and write a report.

    Run the same command again to resume, or with more recipes to add them.

    Args:
        task: segmentation (the paper's Tables 1 and 2) or depth (Table 3).
        data: Cityscapes, CamVid, KITTI raw, or images/, labels/ and classes.txt.
        output: The folder for the tables, report.html and the models.
        pairs: GoPro or REDS, to score on real blur too.
        recipes: By default the paper's: pretrained finetuning mba randmba ccmba dmba ccmba+dmba,
            for depth without CCMBA. There are also motion, albumentations, dmba+rotation and
            dmba+noise.
        sweep: Also train DMBA at each of these blur probabilities.
        test_sets: As for `blur3d evaluate`.
        split: The images to score. Choose settings on val, which reports into OUTPUT/val.
        seeds: Train every model this many times, from --seed upwards, and report the spread.
    """
    preset = setup.resolve(task)
    from blur3d.robustness.experiment import report_folder, run_experiment
    from blur3d.robustness.results import print_results

    results = run_experiment(
        preset,
        data,
        output,
        recipes=[recipe.lower() for recipe in recipes],
        sweep=sweep,
        test_sets=test_sets,
        split=split,
        seeds=seeds,
        pairs=pairs,
        machine=machine,
        overwrite=overwrite,
    )
    print_results(results)
    folder = report_folder(output, split)
    if seeds > 1:
        print(
            f"Those are the first seed's scores; {folder / 'summary.csv'} has all {seeds} seeds'."
        )
    print(folder / "report.html")
