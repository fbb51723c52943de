"""The training loop."""

import math
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter

from blur3d.errors import Blur3dError
from blur3d.io.outputs import locked
from blur3d.progress import progress
from blur3d.robustness.checkpoint import MODEL, STATE, Checkpoint, save
from blur3d.robustness.claims import claim, portable
from blur3d.robustness.datasets.survey import Survey, digest_of
from blur3d.robustness.networks import MonoDepth, Net, build
from blur3d.robustness.recipes import Recipe
from blur3d.robustness.settings import DEFAULT_MACHINE, Job, Machine
from blur3d.robustness.training.examples import Examples
from blur3d.robustness.training.objectives import DepthLoss, SegmentationLoss
from blur3d.robustness.training.optimiser import Optimiser, rate_at
from blur3d.robustness.training.processes import Processes, processes
from blur3d.threads import cores

_FILES = r"(model|state)\.safetensors|logs/events\.out\.tfevents.*"


def train(
    job: Job,
    data: Survey,
    folder: Path,
    start: Path | None = None,
    machine: Machine = DEFAULT_MACHINE,
    depth_cache: Path | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    """Trains into `folder`, from the checkpoint `start` if given, and returns the model's path.

    An interrupted run continues from its last saved step; a finished one is left alone. A run with
    other settings, or a damaged one, gives way only to `overwrite`.
    """
    if job.recipe == "finetuning" and start is None:
        raise Blur3dError("finetuning continues from a sharp model; name its folder with --start")
    recipe = Recipe(job, data.dataset, depth_cache or folder / "depth", machine.device)
    parent = _parent(start, job, data) if start else None
    job = replace(job, network=parent.network) if parent else job
    run = {
        "network": asdict(job.network),
        "schedule": asdict(job.schedule),
        "recipe": recipe.settings(data.frames),
        "seed": job.seed,
        "classes": data.dataset.classes,
        "data": data.digest,
        "calibration": data.calibration,
        "start": digest_of(parent.path) if parent else None,
    }
    with processes(machine.device) as team, locked(folder) if team.first else nullcontext():
        if job.schedule.batch % team.count or job.schedule.batch < 2 * team.count:
            raise Blur3dError(
                f"a batch of {job.schedule.batch} does not give {team.count} processes the same "
                "two or more images each; change --batch"
            )
        if team.first:
            inputs = [data.dataset.root, *([parent.path] if parent else [])]
            claim(folder, run, names=_FILES, inputs=inputs, overwrite=overwrite)
            _tidy(folder, overwrite)
            if not (folder / MODEL).exists():
                recipe.prepare(data.frames, machine.show)
        team.wait()
        if (folder / MODEL).exists():
            return folder / MODEL
        resumed = Checkpoint.open(folder / STATE) if (folder / STATE).exists() else None
        torch.manual_seed(job.seed)
        source = resumed or parent
        net = source.net() if source else build(job.network, len(data.dataset.classes))
        examples = Examples(data, job, recipe, continued=parent is not None)
        run = portable(run, folder)
        header = {key: run[key] for key in ("network", "classes")}
        _fit(
            net,
            examples,
            folder,
            header | {"config": net.config, "run": run},
            resumed,
            machine,
            team,
        )
        team.wait()
    return folder / MODEL


def _tidy(folder: Path, overwrite: bool) -> None:
    """Refuses a damaged checkpoint, unless it may go. A state goes once there is a model."""
    for file in filter(Path.exists, (folder / MODEL, folder / STATE)):
        try:
            Checkpoint.open(file)
        except Blur3dError:
            if not overwrite:
                raise
            file.unlink()
    if (folder / MODEL).exists():
        (folder / STATE).unlink(missing_ok=True)


def _fit(
    net: Net,
    examples: Examples,
    folder: Path,
    header: dict[str, Any],
    resumed: Checkpoint | None,
    machine: Machine,
    team: Processes,
) -> None:
    job, device = examples.job, team.device
    half = device.type == "cuda" if machine.mixed_precision is None else machine.mixed_precision
    objective = team.share(_objective(net, examples).to(device).train())
    optimiser = Optimiser(net, job.schedule, device, half)
    done = resumed.header["step"] if resumed else 0
    if resumed:
        optimiser.restore(resumed.tensors("optimiser"), resumed.header["scaler"])
    log = SummaryWriter(str(folder / "logs"), purge_step=done + 1) if team.first else None
    title, saved_s = f"Training {folder.name}", time.monotonic()
    try:
        with progress(title, job.schedule.steps, show=machine.show and team.first) as advance:
            advance(done)
            for step, batch in enumerate(_batches(examples, done, machine, team), done):
                key = np.random.SeedSequence([*examples.key, step, team.rank])
                torch.manual_seed(int(key.generate_state(1)[0]))  # For dropout.
                with torch.autocast(device.type, enabled=half):
                    loss = objective(batch)
                value = team.mean(loss)
                if not math.isfinite(value):
                    raise Blur3dError(
                        f"{folder}: the loss diverged at step {step + 1}; lower --rate"
                    )
                optimiser.step(loss, step)
                advance(note=f"loss {value:.4f}")
                if log is None:
                    continue
                log.add_scalar("loss", value, step + 1)
                log.add_scalar("learning rate", rate_at(job.schedule, step), step + 1)
                if time.monotonic() - saved_s >= machine.save_every_s:
                    log.flush()
                    state = header | {"step": step + 1, "scaler": optimiser.scaler.state_dict()}
                    save(folder / STATE, state, net=net.weights(), optimiser=optimiser.tensors())
                    saved_s = time.monotonic()
    finally:
        if log:
            log.close()
    if team.first:
        save(folder / MODEL, header | {"step": job.schedule.steps}, net=net.weights())
        (folder / STATE).unlink(missing_ok=True)


def _objective(net: Net, examples: Examples) -> nn.Module:
    if isinstance(net, MonoDepth):
        return DepthLoss(net, align=examples.job.network.quick_start)
    return SegmentationLoss(net, examples.data.class_pixels, examples.job.schedule.balance)


def _batches(
    examples: Examples, done: int, machine: Machine, team: Processes
) -> Iterator[dict[str, Tensor]]:
    """This process's share of each remaining step's examples, on its device."""
    schedule, on_gpu = examples.job.schedule, team.device.type == "cuda"
    indices = range(done * schedule.batch + team.rank, schedule.steps * schedule.batch, team.count)
    workers = machine.workers
    if workers is None:
        workers = min(12, cores() // team.count) if on_gpu else 0
    share = schedule.batch // team.count
    for batch in DataLoader(
        examples, share, sampler=indices, num_workers=workers, pin_memory=on_gpu
    ):
        yield {key: value.to(team.device, non_blocking=True) for key, value in batch.items()}


def _parent(start: Path, job: Job, data: Survey) -> Checkpoint:
    parent = Checkpoint.open(start)
    wanted, stored = job.network, parent.network
    if Path(wanted.backbone).name == Path(stored.backbone).name:  # A folder may have moved.
        wanted = replace(wanted, backbone=stored.backbone)
    if wanted.task == "depth":  # These shape its pose network, which it brings along.
        wanted = replace(wanted, scale=stored.scale, stages=stored.stages, width=stored.width)
    if (stored, parent.classes) != (wanted, data.dataset.classes):
        raise Blur3dError(
            f"{parent.path} has another network or other classes than this run; give the "
            "--preset, --network and --backbone that it was trained with"
        )
    return parent
