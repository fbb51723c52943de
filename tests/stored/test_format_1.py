"""What blur3d 0.2 stored keeps opening, and its jobs go on."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.ndimage import binary_dilation

from blur3d.deblur import Scene
from blur3d.deblur.scoring import psnr
from blur3d.io.images import read_image
from blur3d.jobs.manifest import NAME
from blur3d.robustness import Predictor

BLUR = "blur photos -o blurred --depth depth --depth-scale 1000 --camera 400,400,16,12 --level L3"
SINGLE = (
    "blur photos/images/a.png -o single.png --depth depth/images/a.png --depth-scale 1000 "
    "--camera 400,400,16,12 --trajectory path.txt"
)
FIT = "fit capture --effort 0.05 --hold-out cam00 -o"


@pytest.mark.parametrize(
    ("manifest", "folder", "count"),
    [("blurred", "blurred", 2), ("levels", "levels", 6), (f"single.png.{NAME}", ".", 1)],
)
def test_a_manifest_replays_byte_for_byte(run, manifest, folder, count):
    assert run(f"replay {manifest} -o again") == (0, "")
    files = list(Path("again").rglob("*.png"))
    assert len(files) == count
    assert all(f.read_bytes() == Path(folder, *f.parts[1:]).read_bytes() for f in files)


def test_a_folder_job_goes_on_and_its_paths_become_relative(run, state, tmp_path):
    before = state()
    assert "--seed 3" in run(BLUR)[1]
    assert run(SINGLE) == (0, "")
    for folder in "photos", "depth":
        shutil.copy(f"{folder}/images/a.png", f"{folder}/images/new.png")
    assert run(f"{BLUR} --seed 3") == run(f"{BLUR} --seed 3") == (0, "")
    after = state()
    assert {name for name in before if after[name] != before[name]} == {f"blurred/{NAME}"}
    assert "blurred/images/new.png" in after
    assert tmp_path.name not in Path("blurred", NAME).read_text()
    assert run("replay blurred -o again") == (0, "")


def test_a_killed_folder_job_takes_its_unrecorded_files_back(run):
    header, first, second = Path("blurred", NAME).read_text().splitlines(keepends=True)
    Path("blurred", NAME).write_text(header + first + second[:40])
    assert run(f"{BLUR} --seed 3") == (0, "")
    records = map(json.loads, Path("blurred", NAME).read_text().splitlines()[1:])
    assert [r["outputs"] for r in records] == [json.loads(t)["outputs"] for t in (first, second)]


def test_a_scene_looks_the_same_and_its_fit_is_done(run, state):
    before = state()
    assert run(f"{FIT} scene") == (0, "scene is fitted already\n")
    assert state() == before
    assert Scene.load("scene").capture == Path("capture").resolve()
    assert run("render scene -o now.png --camera cam00")[0] == 0
    now, then = (read_image(name).pixels.astype(int) for name in ("now.png", "scene.png"))
    scene = Scene.load("scene")
    still = replace(scene, movers=replace(scene.movers, bodies=(), scraps=()))
    moves = np.abs(still.render("cam00", scene.times[2]).colour - then).max(axis=-1) > 1
    assert moves.mean() < 0.2
    assert np.abs(now - then)[~binary_dilation(moves, iterations=3)].max() <= 1
    assert psnr(now[moves] / 255, then[moves] / 255) > 28  # Its voxels are drawn as splats.


@pytest.mark.slow
def test_a_killed_fit_resumes(run):
    status, told = run(f"{FIT} killed-fit")
    assert (status, told.splitlines()[0]) == (0, "killed-fit resumes after stage 5 of 6")
    (now,), (then,) = (Scene.load(name).objects for name in ("killed-fit", "scene"))
    np.testing.assert_allclose(now.position(now.times), then.position(then.times), atol=0.01)
    assert json.loads(Path("killed-fit/scene.json").read_text())["capture"] == "../capture"


def test_a_trained_model_opens_and_its_run_is_done(train, state):
    before = state()
    assert Predictor(train("trained")).classes == ("sky", "road")
    assert state() == before


def test_a_killed_training_resumes(train):
    torch.testing.assert_close(
        load_file(train("killed-training")),
        load_file("trained/model.safetensors"),
        atol=1e-4,
        rtol=1e-3,
    )
