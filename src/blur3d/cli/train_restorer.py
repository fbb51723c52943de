"""`blur3d train-restorer`."""

from pathlib import Path

from blur3d.cli._options import Input, Output, Overwrite
from blur3d.errors import Blur3dError


def main(
    photos: Input,
    output: Output,
    start: Path | None = None,
    from_scratch: bool = False,
    steps: int | None = None,
    rate: float | None = None,
    batch: int = 24,
    size: int = 256,
    held_out: int = 64,
    seed: int = 0,
    device: str | None = None,
    overwrite: Overwrite = False,
) -> None:
    """Train the network of `blur3d restore` on blur that is made from your photographs.

    It goes on from the shipped weights, and takes days without a GPU. Run the same command again
    to resume.

    Args:
        photos: A folder of sharp photographs.
        output: The .safetensors file, for `blur3d restore --weights`.
        start: Other weights to go on from.
        from_scratch: Start from random weights, and train the motion part first.
        steps: By default 20,000, or 75,000 from scratch.
        rate: The peak learning rate. By default 2e-4, or 6e-4 from scratch.
        batch: Scenes in a step.
        size: A scene's side in pixels. Its shapes and streaks grow with it.
        held_out: Scenes that score the weights before and after.
        seed: Of the training scenes and the random weights.
        device: cpu, cuda or cuda:N. By default a GPU where there is one.
    """
    from blur3d.restore.network import WEIGHTS
    from blur3d.restore.network.training.run import train
    from blur3d.restore.network.training.settings import TrainingConfig

    if start and from_scratch:
        raise Blur3dError("give --start or --from-scratch, not both")
    usual_steps, usual_rate = (75_000, 6e-4) if from_scratch else (20_000, 2e-4)
    settings = TrainingConfig(
        steps=usual_steps if steps is None else steps,
        rate=usual_rate if rate is None else rate,
        batch=batch,
        size=size,
        seed=seed,
        held_out=held_out,
    )
    start = None if from_scratch else start or WEIGHTS
    outcome = train(photos, output, settings, start, device=device, overwrite=overwrite, show=True)
    print(f"{output}, on held-out scenes:\nbefore: {outcome.before}\nafter:  {outcome.after}")
    if outcome.worse:
        raise Blur3dError(
            f"{output} is worse than the weights that it started from; do not use it, and train "
            "with more --steps, a larger --batch or a lower --rate"
        )
