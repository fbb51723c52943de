"""A training run, from a folder of photographs to a file of weights."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec
import torch

from blur3d.devices import choose_device
from blur3d.errors import Blur3dError
from blur3d.io.files import sha256
from blur3d.io.outputs import guard
from blur3d.progress import progress
from blur3d.restore.network.definition import DeblurNet
from blur3d.restore.network.training import photographs, storage
from blur3d.restore.network.training.loss import loss_of
from blur3d.restore.network.training.optimiser import MuonAdam
from blur3d.restore.network.training.scenes import Sampler, draw_scene, render
from blur3d.restore.network.training.scores import ValidationScore, score
from blur3d.restore.network.training.settings import TrainingConfig, schedule_at

SAVE_EVERY_S = 60

_HARMLESS_LOSS_DB = 0.1


@dataclass(frozen=True)
class Outcome:
    """The scores on the held-out scenes."""

    before: ValidationScore
    after: ValidationScore

    @property
    def worse(self) -> bool:
        return not self.after.gain_db > self.before.gain_db - _HARMLESS_LOSS_DB


def train(
    folder: Path,
    output: Path,
    settings: TrainingConfig,
    start: Path | None,
    *,
    device: str | None = None,
    overwrite: bool = False,
    show: bool = False,
) -> Outcome:
    """Trains on from the weights `start`, or without them from scratch.

    A step's scenes depend on the seed and the step alone, so a killed run goes on as if it had
    never stopped, on any device. A finished one is left alone.
    """
    where, files = choose_device(device, cuda_only=True), photographs.find_photographs(folder)
    network = (storage.read_network(start) if start else _untrained(settings.seed)).to(where)
    made_from = {"settings": asdict(settings), "start_sha256": start and sha256(start)}
    inputs = [*files, start] if start else files
    with guard(output, inputs=inputs, job=[made_from, files], overwrite=overwrite) as writing:
        if writing.done:
            return msgspec.convert(storage.read_notes(output), Outcome)
        photographs.check_photographs(files, show)
        for_training, for_scoring = photographs.split(files)
        held_out = photographs.load(for_scoring, where)
        before = score(network, held_out, settings, show)

        optimiser, checkpoint = MuonAdam(network), writing.work / "checkpoint.safetensors"
        done = storage.resume(checkpoint, optimiser) if checkpoint.exists() else 0
        if done is None and not overwrite:
            raise Blur3dError(f"{checkpoint} is damaged; add --overwrite to start again")
        shelf = photographs.PhotoPool(for_training, settings.seed, where)
        try:
            _fit(optimiser, shelf, settings, start is None, done or 0, checkpoint, show)
        except torch.OutOfMemoryError:
            raise Blur3dError(f"{where} is out of memory; lower --batch or --size") from None

        outcome = Outcome(before, score(network.half().float(), held_out, settings, show))
        notes = made_from | {"photographs": len(files)} | asdict(outcome)
        storage.write_weights(writing.drafts[0], network, notes)
    return outcome


def _fit(
    optimiser: MuonAdam,
    shelf: photographs.PhotoPool,
    settings: TrainingConfig,
    from_scratch: bool,
    done: int,
    checkpoint: Path,
    show: bool,
) -> None:
    saved_s = time.monotonic()
    with (
        progress(f"Training on {shelf.device}", settings.steps, show=show) as advance,
        torch.backends.cudnn.flags(enabled=True, benchmark=True),
    ):
        advance(done)
        for step in range(done, settings.steps):
            pictures, sampler = shelf.at(step), Sampler(settings.seed, step)
            scenes = [
                draw_scene(sampler, settings.scenes, len(pictures)) for _ in range(settings.batch)
            ]
            schedule = schedule_at(step, settings.steps, from_scratch)
            loss = loss_of(optimiser.network, render(scenes, pictures, settings.size), schedule)
            if not optimiser.step(loss, settings.rate * schedule.pace):
                raise Blur3dError(f"the loss is not finite at step {step + 1}; lower --rate")
            advance(
                note=f"{'loss' if schedule.restoring else 'motion alone, loss'} {loss.item():.2f}"
            )
            if time.monotonic() - saved_s >= SAVE_EVERY_S:
                storage.write_checkpoint(checkpoint, optimiser, step + 1)
                saved_s = time.monotonic()


def _untrained(seed: int) -> DeblurNet:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return DeblurNet()
