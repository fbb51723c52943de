"""`blur3d train`."""

from pathlib import Path

from tyro.conf import OmitArgPrefixes

from blur3d.cli._options import Output, Overwrite
from blur3d.robustness.presets import Setup
from blur3d.robustness.settings import Machine


def main(
    *,
    data: Path,
    output: Output,
    recipe: str = "dmba",
    start: Path | None = None,
    setup: OmitArgPrefixes[Setup],
    machine: OmitArgPrefixes[Machine],
    overwrite: Overwrite = False,
) -> None:
    """Train a segmentation or depth network with one blur recipe.

    Run the same command again to resume. For several GPUs, start it with
    `torchrun --nproc-per-node N --no-python blur3d train ...`.

    Args:
        data: Cityscapes, CamVid, KITTI raw, or images/, labels/ and classes.txt.
        output: The folder for model.safetensors and the TensorBoard logs.
        recipe: pretrained (sharp only), finetuning, mba, randmba, ccmba, dmba, ccmba+dmba,
            dmba+rotation, dmba+noise, motion or albumentations.
        start: A trained model to continue from, on the preset's shorter schedule.
    """
    from blur3d.robustness.datasets import open_dataset
    from blur3d.robustness.datasets.survey import survey
    from blur3d.robustness.training.loop import train

    dataset = open_dataset(data)
    preset = setup.resolve(dataset.task)
    job = preset.job(recipe.lower(), continued=start is not None)
    frames = survey(dataset, "train", preset.limit, machine.show)
    print(train(job, frames, output, start, machine, overwrite=overwrite))
