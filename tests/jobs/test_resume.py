"""Killed runs, reruns and replays."""

import hashlib
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from filelock import FileLock

from blur3d.io.files import PARTIAL_PREFIX
from blur3d.io.images import read_image, write_image
from blur3d.jobs.manifest import NAME


def written_at(folder):
    return {f.name: f.stat().st_mtime_ns for f in Path(folder).rglob("*.*") if f.name != NAME}


def test_a_killed_run_leaves_whole_files_and_a_rerun_finishes(blur, contents):
    for index in range(400):
        shutil.copy("in/a.png", f"in/{index}.png")
    options = ["--depth", "ground", "--camera", "400,390,30,25"]
    job = subprocess.Popen([sys.executable, "-m", "blur3d", "blur", "in", "-o", "out", *options])
    while not (Path("out", NAME).exists() and Path("out", NAME).read_text().count("\n") > 2):
        assert job.poll() is None
        time.sleep(0.005)
    job.kill()
    job.wait()
    with Path("out", NAME).open("a") as manifest:
        manifest.write('{"name": "torn')
    Path("out", f"{PARTIAL_PREFIX}1.png").write_text("half")
    left, first = contents("out"), written_at("out")["0.png"]
    assert len(left) < 400

    assert blur("in", "out", *options)[0] == blur("in", "whole", *options)[0] == 0
    whole = contents("whole")
    assert contents("out") == whole
    assert all(left[name] == whole[name] for name in left if name[0] != "." and name != NAME)
    assert written_at("out")["0.png"] == first


def test_a_rerun_redoes_just_what_changed(blur, scene):
    blur("in", "out")
    before = written_at("out")
    write_image("depth/a.png", read_image("depth/a.png").pixels[::-1])
    Path("out/b.jpg").write_bytes(b"damaged")
    shutil.copy("in/a.png", "in/a.PNG")
    assert blur("in", "out") == (0, "")
    after = written_at("out")
    assert {name for name in after if after[name] != before.get(name)} == {
        "a.png",
        "b.jpg",
        "a.PNG",
    }
    assert Path("out", NAME).read_text().count("\n") == 5


def test_other_settings_never_pass_off_old_outputs(blur, contents):
    blur("in", "out", "--level", "L1")
    before = contents("out")
    status, errors = blur("in", "out", "--level", "L3")
    assert (status, contents("out")) == (1, before)
    assert "--level L1" in errors

    Path("in/b.jpg").write_text("broken")
    Path("in/deep/ü c.png").unlink()
    assert blur("in", "out", "--level", "L3", "--overwrite")[0] == 1
    assert contents("out").keys() == {"a.png", NAME}
    assert contents("out")["a.png"] != before["a.png"]


def test_an_edited_path_is_a_change(blur, contents):
    options = "--trajectory", "path.txt", "--depth-scale", 1000
    blur("in", "out", *options)
    Path("path.txt").write_text("0 0 0 0 0 0 0 1\n")
    blur("in", "out", *options)
    assert contents("out")["a.png"] == contents("in")["a.png"]


def test_other_peoples_files_and_runs_are_left_alone(blur, contents):
    Path("out").mkdir()
    Path("out/a.png").write_text("precious")
    assert "exists already" in blur("in", "out")[1]
    assert contents("out") == {"a.png": b"precious"}
    with FileLock("busy/.blur3d-lock"):
        assert "another blur3d run" in blur("in", "busy")[1]


def test_replay_reproduces_any_output_exactly(blur, command, contents):
    blur("in", "out", "--noise", 1e-3, 1e-3, "--rotation", 0.3, "--seed", 9)
    blur("in/b.jpg", "single.tif")
    assert command("replay", "out", "-o", "again", "--only", "deep/*")[0] == 0
    assert command("replay", f"single.tif.{NAME}", "-o", "again")[0] == 0
    expected = {
        "deep/ü c.png": contents("out")["deep/ü c.png"],
        "single.tif": contents(".")["single.tif"],
    }
    assert contents("again") == expected
    assert "exists already" in command("replay", "out", "-o", "in")[1]

    write_image("in/a.png", read_image("in/a.png").pixels[::-1])
    status, errors = command("replay", "out", "-o", "changed")
    assert (status, len(contents("changed"))) == (1, 2)
    assert "a.png has changed" in errors


def test_a_manifest_of_format_1_keeps_opening(command, contents):
    settings = {
        "depth_model": "depth-anything/Depth-Anything-V2-Small-hf",
        "depth_range": [2.0, 100.0],
        "depth": "ground",
        "depth_scale": None,
        "depth_kind": None,
        "camera": "400,400,30,99",
        "camera_height": 1.5,
        "keep": None,
        "model": "physical",
        "seed": 0,
        "anxiety": None,
        "near": None,
        "rotation": 0.0,
        "drive": 0.0,
        "noise": None,
        "level": None,
        "trajectory": None,
    }
    header = {
        "blur3d_manifest": 1,
        "command": "blur",
        "root": str(Path("in").resolve()),
        "settings": settings,
    }
    sky = contents("in")["a.png"]  # The horizon is below the picture, so nothing moves.
    outputs = {"a.png": {"bytes": len(sky), "sha256": hashlib.sha256(sky).hexdigest()}}
    record = {"name": "a.png", "inputs": {}, "outputs": outputs}

    def replay(header, record):
        Path(NAME).write_text(f"{json.dumps(header)}\n{json.dumps(record)}\n")
        return command("replay", NAME, "-o", "again")

    assert replay(header, record) == (0, "")
    assert "newer blur3d" in replay(header | {"blur3d_manifest": 2}, record)[1]
    assert "not a blur3d manifest" in replay({}, record)[1]
    assert "outside its folder" in replay(header, record | {"outputs": {"../x.png": {}}})[1]
