import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from blur3d.errors import Blur3dError
from blur3d.robustness import Predictor, evaluate
from blur3d.robustness.checkpoint import MODEL, STATE, Checkpoint
from blur3d.robustness.datasets import open_dataset
from blur3d.robustness.datasets.base import read_rgb
from blur3d.robustness.datasets.survey import survey
from blur3d.robustness.networks import build
from blur3d.robustness.recipes import Recipe
from blur3d.robustness.settings import RECIPES, Machine
from blur3d.robustness.training import objectives
from blur3d.robustness.training.examples import Examples
from blur3d.robustness.training.loop import train
from blur3d.robustness.training.optimiser import Optimiser

CPU = Machine("cpu", save_every_s=0, show=False)


def frames(root):
    return survey(open_dataset(root), "train", show=False)


def batch_of(data, job, count=2):
    examples = Examples(data, job, Recipe(job, data.dataset, None), continued=False)
    return torch.utils.data.default_collate([examples[index] for index in range(count)])


def logged_losses(folder):
    log = EventAccumulator(str(folder / "logs")).Reload()
    return {event.step: event.value for event in log.Scalars("loss")}


def test_segmentation_learns(streets, tiny, tmp_path):
    job = tiny("segmentation", steps=40, rate=1e-2).job("pretrained", False)
    model = Predictor(train(job, frames(streets), tmp_path / "run", machine=Machine("cpu")))
    assert evaluate(model, streets, test_sets=["sharp"])["sharp"].summary()["mIoU"] > 70


@pytest.mark.parametrize(
    ("task", "network", "optimiser", "half"),
    [
        ("segmentation", "segformer", "adamw", False),
        ("segmentation", "deeplabv3plus", "sgd", True),
        ("depth", "litemono", "adamw", False),
    ],
)
def test_an_interrupted_run_resumes_exactly(
    streets, kitti, tiny, tmp_path, monkeypatch, task, network, optimiser, half
):
    data, machine = (
        frames(kitti if task == "depth" else streets),
        replace(CPU, mixed_precision=half),
    )
    job = tiny(task, network=network).job("dmba", False)
    job = replace(job, schedule=replace(job.schedule, optimiser=optimiser, crop=32))
    whole = train(job, data, tmp_path / "whole", machine=machine)

    def interrupted(self, loss, step, take_step=Optimiser.step):
        take_step(self, loss, step)
        if step == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Optimiser, "step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            train(job, data, tmp_path / "parts", machine=machine)
    assert Checkpoint.open(tmp_path / "parts" / STATE).header["step"] == 2
    with pytest.raises(Blur3dError, match="unfinished"):
        Checkpoint.open(tmp_path / "parts")

    parts = train(job, data, tmp_path / "parts", machine=replace(machine, workers=1))
    torch.testing.assert_close(load_file(parts), load_file(whole), rtol=0, atol=0)
    assert logged_losses(parts.parent) == logged_losses(whole.parent)
    assert list(logged_losses(parts.parent)) == [1, 2, 3, 4]
    assert not (tmp_path / "parts" / STATE).exists()


def test_a_run_is_never_passed_off_as_one_with_other_settings(streets, tiny, tmp_path):
    preset, data, run = tiny("segmentation", steps=1), frames(streets), tmp_path / "run"
    job = preset.job("mba", False)
    written = train(job, data, run, machine=CPU).stat().st_mtime_ns
    assert train(job, data, run, machine=CPU).stat().st_mtime_ns == written
    with pytest.raises(Blur3dError, match=r"another recipe\.probability \(0\.5, now 1\)"):
        train(replace(job, probability=1), data, run, machine=CPU)
    with pytest.raises(Blur3dError, match="another data"):
        train(job, replace(data, digest="other"), run, machine=CPU)
    with pytest.raises(Blur3dError, match="another calibration"):
        train(job, replace(data, calibration="other"), run, machine=CPU)
    with pytest.raises(Blur3dError, match="already holds other files"):
        train(job, data, streets, machine=CPU)
    with pytest.raises(Blur3dError, match="--start"):
        train(preset.job("finetuning", False), data, tmp_path / "other", machine=CPU)
    with pytest.raises(Blur3dError, match="another network"):
        train(replace(job, network=replace(job.network, width=8)), data, tmp_path / "b", run, CPU)


def test_a_depth_model_continues_with_its_own_pose_network(kitti, tiny, tmp_path):
    job, data = tiny("depth", steps=1).job("pretrained", False), frames(kitti)
    other = replace(job.network, stages=5, width=8, scale=0.5)
    start = train(replace(job, network=other), data, tmp_path / "a", machine=CPU)
    assert Predictor(train(job, data, tmp_path / "b", start, CPU)).network == other


def test_the_papers_depth_loss_trains_the_pose_network(kitti, tiny, tmp_path):
    job, data = tiny("depth", steps=1).job("pretrained", False), frames(kitti)
    job = replace(job, network=replace(job.network, quick_start=False))
    first = train(job, data, tmp_path / "a", machine=CPU)
    second = train(job, data, tmp_path / "b", first, CPU)
    for name in ("net/pose.decoder.6.bias", "net/depth.decoder.heads.0.weight"):
        assert (load_file(first)[name] - load_file(second)[name]).abs().max() > 1e-4


def test_changed_depth_maps_are_noticed_in_training_and_in_cached_test_sets(
    streets, tiny, tmp_path
):
    def write_maps(metres):
        for image in (streets / "images").rglob("*.png"):
            path = tmp_path / "depth" / image.relative_to(streets).with_suffix(".npy")
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, np.full((96, 160), metres, np.float32))

    preset = tiny("segmentation", steps=1, depth=str(tmp_path / "depth"), depth_scale=1)
    runs = (
        lambda: train(preset.job("dmba", False), frames(streets), tmp_path / "run", machine=CPU),
        lambda: evaluate(lambda x: 0 * x[..., 0], streets, blur=preset.blur, cache=tmp_path / "s"),
    )
    for run in runs:
        write_maps(30)
        run()
        run()
        write_maps(10)
        with pytest.raises(Blur3dError, match=r"another \S*depth_maps"):
            run()


def test_the_survey_notices_another_calibration(cityscapes):
    before = frames(cityscapes)
    (cityscapes / "camera").rename(cityscapes / "unused")
    after = frames(cityscapes)
    assert (after.digest, after.calibration != before.calibration) == (before.digest, True)


def test_a_diverged_run_leaves_no_model_and_its_folder_takes_a_lower_rate(streets, tiny, tmp_path):
    data, run, machine = frames(streets), tmp_path / "run", Machine("cpu")
    with pytest.raises(Blur3dError, match="diverged"):
        train(tiny("segmentation", rate=1e30).job("pretrained", False), data, run, machine=machine)
    assert not (run / MODEL).exists()
    assert train(tiny("segmentation").job("pretrained", False), data, run, machine=machine).exists()


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (None, "no blur3d checkpoint"),
        ({"blur3d.checkpoint": json.dumps({"version": 2})}, "upgrade"),
    ],
)
def test_foreign_and_newer_checkpoints_are_refused(tmp_path, metadata, message):
    save_file({"weight": torch.ones(1)}, tmp_path / MODEL, metadata)
    with pytest.raises(Blur3dError, match=message):
        Predictor(tmp_path)


def test_a_checkpoint_of_format_1_still_opens(streets):
    model = Predictor(Path(__file__).with_name("format1.safetensors"))
    assert model.classes == ("sky", "road", "car", "tree")
    assert evaluate(model, streets, test_sets=["sharp"])["sharp"].summary()["mIoU"] > 70


def test_each_recipe_changes_the_image_in_its_own_way_and_nothing_else(streets, tiny):
    data, preset = frames(streets), tiny("segmentation", probability=1)
    batches = [batch_of(data, preset.job(recipe, False), 6) for recipe in RECIPES]
    assert len({batch["input"].numpy().tobytes() for batch in batches}) == len(RECIPES)
    same = [torch.equal(batch["labels"], batches[0]["labels"]) for batch in batches]
    assert same == [recipe != "motion" for recipe in RECIPES]  # Its shutter rolls.


@pytest.mark.parametrize(("recipe", "fixed"), [("finetuning", True), ("mba", False)])
def test_only_finetuning_sees_one_fixed_copy(streets, tiny, recipe, fixed):
    data = frames(streets)
    blur = Recipe(tiny("segmentation", probability=1).job(recipe, True), data.dataset, None)
    sharp = read_rgb(data.frames[0].image)
    first, second = (blur(data.frames[0], sharp, np.random.default_rng(n))[0] for n in (1, 2))
    assert (first != sharp).any()
    assert (first == second).all() == fixed


@pytest.mark.parametrize("loss", ["photometric_loss", "aligned_loss"])
@pytest.mark.parametrize("recipe", ["finetuning", "mba", "randmba", "dmba"])
def test_only_the_depth_network_sees_blur(kitti, tiny, monkeypatch, recipe, loss):
    data, preset = frames(kitti), tiny("depth", probability=1)
    net, seen = build(preset.network, 0), {}
    net.depth.register_forward_pre_hook(lambda _, inputs: seen.update(depth=inputs))
    net.pose.register_forward_pre_hook(lambda _, inputs: seen.update(pose=inputs))
    monkeypatch.setattr(
        objectives,
        loss,
        lambda _, target, neighbours, poses, k: seen.update(loss=(target, *neighbours, k)),
    )

    def inputs(recipe):
        objectives.DepthLoss(net, loss == "aligned_loss")(batch_of(data, preset.job(recipe, False)))
        return dict(seen)

    sharp, blurred = inputs("pretrained"), inputs(recipe)
    assert not torch.equal(blurred["depth"][0], sharp["depth"][0])
    for part in ("pose", "loss"):
        torch.testing.assert_close(blurred[part], sharp[part], rtol=0, atol=0)


def test_the_intrinsics_follow_a_depth_examples_zoom_crop_and_flip(kitti, tiny):
    y, x = np.mgrid[:96, :160]
    ramps = np.stack([x, 2 * y, 0 * x], axis=-1).astype(np.uint8)
    for path in kitti.rglob("*.png"):
        Image.fromarray(ramps).save(path)
    batch = batch_of(frames(kitti), tiny("depth", network="resnetmono").job("pretrained", False), 8)
    assert len(set(batch["intrinsics"][:, 0, 0].tolist())) > 4
    for (_, middle, _), k in zip(255 * batch["frames"], batch["intrinsics"], strict=True):
        ray = np.linalg.solve(k.numpy(), [10, 20, 1])
        x, y = middle[0, 20, 10].item(), middle[1, 20, 10].item() / 2
        assert (abs(x - 80), y - 40) == pytest.approx((150 * abs(ray[0]), 150 * ray[1]), abs=0.7)


WORKER = """
import os, sys, torch
from blur3d.cli import main
from blur3d.robustness.training.optimiser import Optimiser

def step(self, loss, number, step=Optimiser.step):
    step(self, loss, number)
    weights = sum(weight.double().abs().sum().item() for weight in self.names)
    with open(f"rank{os.environ['RANK']}.txt", "a") as file:
        print(loss.item(), weights, file=file)

Optimiser.step = step
sys.exit(main(sys.argv[1:]))
"""


def test_two_processes_under_torchrun_train_one_model(streets, tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    torchrun = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d"
    loopback = "--rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
    options = "--preset smoke --backbone test_resnet --batch 4 --recipe pretrained --device cpu"
    command = f"{torchrun} {loopback} worker.py train --data {streets.name} -o run {options}"
    interface = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": interface, "OMP_NUM_THREADS": "1"}
    subprocess.run(
        [sys.executable, *command.split()], cwd=tmp_path, env=environment, check=True, timeout=600
    )
    first, second = (np.loadtxt(tmp_path / f"rank{rank}.txt") for rank in (0, 1))
    assert (first[:, 0] != second[:, 0]).all(), "each process has its own images"
    assert (first[:, 1] == second[:, 1]).all(), "and the same weights"
    assert len(set(first[:, 1])) == 4
    losses = list(logged_losses(tmp_path / "run").values())
    assert losses == pytest.approx((first[:, 0] + second[:, 0]) / 2)
    assert Checkpoint.open(tmp_path / "run").header["step"] == 4
