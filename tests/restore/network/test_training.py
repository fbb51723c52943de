from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from skimage import data as samples

from blur3d import Blur3dError
from blur3d.restore.network import WEIGHTS, definition
from blur3d.restore.network.definition import DeblurNet
from blur3d.restore.network.training import photographs, run, storage
from blur3d.restore.network.training.loss import error_db, loss_of, squared_endpoint_errors
from blur3d.restore.network.training.optimiser import MuonAdam
from blur3d.restore.network.training.scenes import Sampler, SceneConfig, draw_scene, render
from blur3d.restore.network.training.scores import score
from blur3d.restore.network.training.settings import StepSchedule, TrainingConfig, schedule_at

CPU = torch.device("cpu")
BRIEF = TrainingConfig(steps=4, batch=1, size=64, rate=1e-3, seed=0, held_out=1)
BRIEFLY = "train-restorer photos -o out.safetensors --steps 1 --batch 1 --size 64 --held-out 2"


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Muon asks for bfloat16, which most CPUs only imitate, ten times more slowly.
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    Path("photos").mkdir()
    pixels = samples.astronaut()
    for number in range(3):
        Image.fromarray(pixels[150 * number :][:160, 100:300]).save(f"photos/{number}.jpg")
    return Path("photos")


@pytest.fixture
def small_network(monkeypatch):
    """Where a test is not about what the restorer learns."""
    monkeypatch.setattr(definition, "UNet", lambda *widths: torch.nn.Conv2d(*widths, 1))


def trained(name, settings=BRIEF, **options):
    return run.train(Path("photos"), Path(name), settings, None, device="cpu", **options)


def watch_steps(monkeypatch, kill_at=None):
    steps = []

    def schedule(step, *rest):
        if step == kill_at:
            raise KeyboardInterrupt
        steps.append(step)
        return schedule_at(step, *rest)

    monkeypatch.setattr(run, "schedule_at", schedule)
    monkeypatch.setattr(run, "SAVE_EVERY_S", 0)
    return steps


def killed(monkeypatch, name, step):
    watch_steps(monkeypatch, kill_at=step)
    with pytest.raises(KeyboardInterrupt):
        trained(name)
    assert not Path(name).exists()
    return watch_steps(monkeypatch)


@pytest.mark.slow
def test_the_loss_falls_first_of_the_motion_alone_and_then_of_the_picture(photos):
    pictures = photographs.load(sorted(photos.iterdir()), CPU)
    clips = render([draw_scene(Sampler(3), SceneConfig(), len(pictures))], pictures, 64)
    torch.manual_seed(0)
    optimiser = MuonAdam(network := DeblurNet())

    def losses(schedule, steps):
        for _ in range(steps):
            loss = loss_of(network, clips, schedule)
            assert optimiser.step(loss, 1e-3)
            yield loss.item()

    def changed(part):
        now = network.get_submodule(part).state_dict()
        return {not torch.equal(values, first[f"{part}.{name}"]) for name, values in now.items()}

    first = {name: values.clone() for name, values in network.state_dict().items()}
    motion = list(losses(StepSchedule(restoring=False, pace=1), 6))
    assert motion[-1] < 0.8 * motion[0]
    assert (changed("encoder"), changed("motion"), changed("restorer")) == ({True}, {True}, {False})
    both = list(losses(StepSchedule(restoring=True, pace=1, taught=1), 8))
    assert both[-1] < both[0] - 0.5
    restored, _ = network(*clips[:3])
    assert error_db(restored, clips.sharp, 0) < error_db(clips.now, clips.sharp, 0) - 0.5
    assert changed("restorer") == {True}


def test_flows_of_every_level_are_compared_in_the_frames_pixels():
    true = torch.tensor([6.0, 8] * 4).view(1, 8, 1, 1).expand(1, 8, 16, 16)
    for side in 2, 4, 8, 16:
        right = true[..., :side, :side] * side / 16
        assert squared_endpoint_errors(right, true).max() == 0
        assert squared_endpoint_errors(0 * right, true).unique().tolist() == [40**2]


def test_a_run_from_scratch_has_two_phases_and_stops_teaching():
    restoring, pace, taught = np.array([schedule_at(s, 7500, True) for s in range(7500)]).T
    assert restoring.tolist() == [0] * 2000 + [1] * 5500
    for phase in pace[:2000], pace[2000:]:
        assert 0 < max(phase[0], phase[-1]) <= 0.01 < 0.95 <= phase.max() <= 1
    assert (taught[2000], taught[2700:].max()) == (0.5, 0)


@pytest.mark.slow
def test_a_killed_run_goes_on_to_the_same_weights(small_network, monkeypatch):
    whole = trained("whole")
    steps = killed(monkeypatch, "resumed", 2)
    assert trained("resumed") == whole
    assert Path("resumed").read_bytes() == Path("whole").read_bytes()
    assert trained("resumed") == whole
    assert steps == [2, 3]
    with pytest.raises(Blur3dError, match="other inputs or settings"):
        trained("resumed", replace(BRIEF, seed=1))


def test_a_damaged_checkpoint_gives_way_only_to_overwrite(small_network, monkeypatch):
    steps = killed(monkeypatch, "out", 1)
    (checkpoint,) = Path().rglob("checkpoint.safetensors")
    content = checkpoint.read_bytes()
    for damaged in content[:1000], content[:-1] + bytes([content[-1] ^ 1]):
        checkpoint.write_bytes(damaged)
        with pytest.raises(Blur3dError, match=r"checkpoint\.safetensors is damaged"):
            trained("out")
    trained("out", overwrite=True)
    assert steps == [0, 1, 2, 3]


def test_a_loss_that_is_not_finite_stops_the_run(small_network):
    with pytest.raises(Blur3dError, match="not finite at step 2; lower --rate"):
        trained("out", replace(BRIEF, rate=1e20))
    assert not Path("out").exists()


def test_the_command_goes_on_from_the_shipped_weights(command):
    assert command(*BRIEFLY.split(), "--rate", "1e-5")[0] == 0
    path = Path("out.safetensors")
    shipped, written = load_file(WEIGHTS), DeblurNet.load(path).state_dict()
    assert 0 < max((written[name] - shipped[name]).abs().max() for name in shipped) < 1e-3
    assert {values.dtype for values in load_file(path).values()} == {torch.float16}
    notes = storage.read_notes(path)
    assert notes["after"] == pytest.approx(notes["before"], abs=0.05)
    held_out = photographs.load([Path("photos/0.jpg")], CPU)
    assert notes["before"] == asdict(
        score(DeblurNet.load(), held_out, replace(BRIEF, held_out=2), False)
    )


def test_weights_that_got_worse_are_kept_but_the_command_fails(command, small_network):
    status, said = command(*BRIEFLY.split(), "--from-scratch", "--rate", "0.1")
    assert status == 1
    assert "out.safetensors is worse than the weights that it started from" in said
    assert Path("out.safetensors").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--size 100", "--size is a multiple of 32"),
        ("--steps 0", "--steps is 1 or more"),
        ("--seed -1", "--seed is 0 or more"),
        ("--rate nan", "--rate is a number over 0"),
        ("--device cuda:99", "no device cuda:99"),
        ("--start absent", "absent is no file"),
        ("--start photos/0.jpg", "0.jpg holds no weights of the restoring network"),
        ("--start other", "other holds no weights of the restoring network"),
        ("--start other --from-scratch", "not both"),
        ("--from-scratch -o photos/0.jpg --overwrite", "0.jpg is an input"),
    ],
)
def test_a_wrong_option_gives_one_line(command, options, message):
    save_file({"weight": torch.zeros(1)}, "other")
    status, said = command(*BRIEFLY.split(), *options.split())
    assert (status, said.count("\n")) == (1, 1)
    assert message in said


def test_unusable_photographs_are_named_before_any_training(small_network, photos):
    Image.new("RGB", (300, 40)).save(photos / "1.jpg")
    (photos / "2.jpg").write_bytes((photos / "0.jpg").read_bytes()[:2000])
    with pytest.raises(Blur3dError, match=r"1\.jpg is 300×40, .* 1 more .*2\.jpg"):
        trained("out")
    (photos / "1.jpg").unlink()
    with pytest.raises(Blur3dError, match=r"2\.jpg: it is truncated"):
        trained("out")
    for name, message in ("2.jpg", "only one picture"), ("0.jpg", "no pictures"):
        (photos / name).unlink()
        with pytest.raises(Blur3dError, match=f"photos holds {message}"):
            trained("out")


def test_grey_deep_and_large_photographs_become_bounded_rgb():
    Image.fromarray(np.full((1200, 1600), 257 * 90, np.uint16)).save("deep.png")
    (photograph,) = photographs.load([Path("deep.png")], CPU)
    assert photograph.shape == (3, 886, 1182)
    assert photograph.unique().tolist() == [90]


@pytest.mark.parametrize(("count", "held"), [(2, 1), (315, 20), (100_000, 64)])
def test_held_out_photographs_are_never_trained_on(count, held):
    training, held_out = photographs.split(range(count))
    assert sorted(training + held_out) == list(range(count))
    assert len(held_out) == held


def test_many_photographs_take_turns_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(photographs, "load", lambda files, device: files)
    shelf = photographs.PhotoPool(range(1300), 0, CPU)
    turns = [set(shelf.at(step)) for step in (0, 499, 500, 1000)]
    assert [len(turn) for turn in turns] == [512] * 4
    assert turns[0] == turns[1]
    assert set().union(*turns) == set(range(1300))
    assert set(photographs.PhotoPool(range(1300), 0, CPU).at(1000)) == turns[3]
