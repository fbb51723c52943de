"""Killed runs, reruns and replays."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from blur3d.io.files import PARTIAL_PREFIX
from blur3d.io.images import read_image, write_image
from blur3d.io.outputs import locked
from blur3d.jobs.manifest import NAME


def written_at(folder):
    return {f.name: f.stat().st_mtime_ns for f in Path(folder).rglob("*.*") if f.name != NAME}


def test_a_killed_run_leaves_whole_files_and_a_rerun_finishes(blur, contents):
    for index in range(400):
        shutil.copy("in/a.png", f"in/{index}.png")
    options = ["--depth", "ground", "--camera", "400,390,30,25"]
    job = subprocess.Popen([sys.executable, "-m", "blur3d", "blur", "in", "-o", "out", *options])
    while not (Path("out", NAME).exists() and Path("out/1.png").exists()):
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
    write_image("depth/a.png", read_image("depth/a.png").pixels + 500)
    Path("out/b.jpg").unlink()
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
    with locked(Path("busy")):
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
    assert "is an input" in command("replay", "out", "-o", "in", "--overwrite")[1]
    assert command("replay", "out", "-o", "again")[0] == 0
    Path("again/a.png").write_text("mine")
    assert "exists already" in command("replay", "out", "-o", "again")[1]
    assert command("replay", "out", "-o", "again", "--overwrite")[0] == 0
    assert contents("again")["a.png"] == contents("out")["a.png"]

    write_image("in/a.png", read_image("in/a.png").pixels[::-1])
    status, errors = command("replay", "out", "-o", "changed")
    assert (status, len(contents("changed"))) == (1, 2)
    assert "a.png has changed" in errors


def test_a_resumed_job_keeps_what_it_did_not_write(blur, contents):
    blur("in", "out", "--depth", "ground")
    shutil.copy("in/a.png", "in/new.png")
    shutil.copy("in/a.png", "in/free.png")
    Path("out/new.png").write_text("mine")
    Path("out/a.png").write_bytes(retouched := Path("out/a.png").read_bytes()[::-1])
    for _ in range(2):
        status, errors = blur("in", "out", "--depth", "ground")
        assert (status, errors.count("exists already"), errors.count("\n")) == (1, 2, 2)
        after = contents("out")
        assert (after["new.png"], after["a.png"]) == (b"mine", retouched)
        assert "free.png" in after


def test_an_edited_output_outlives_a_change_of_its_input(blur):
    blur("in", "out")
    Path("out/a.png").write_bytes(retouched := Path("out/a.png").read_bytes()[::-1])
    write_image("in/a.png", read_image("in/a.png").pixels[::-1])
    assert blur("in", "out")[0] == 1
    assert Path("out/a.png").read_bytes() == retouched


def test_one_file_is_done_or_refused_the_second_time(blur, contents):
    blur("in/a.png", "o.png")
    before = written_at(".")
    assert blur("in/a.png", "o.png") == (0, "")
    assert "--seed 0" in blur("in/a.png", "o.png", "--seed", 1)[1]
    assert "another image" in blur("in/b.jpg", "o.png")[1]
    assert written_at(".") == before
    Path("o.png").unlink()
    assert blur("in/b.jpg", "o.png") == blur("in/a.png", "o.png", "--overwrite") == (0, "")
    Path("o.png").write_text("mine")
    Path(f"p.png.{NAME}").write_text("mine")
    assert blur("in/a.png", "o.png")[0] == blur("in/a.png", "p.png")[0] == 1
    assert blur("in/a.png", "o.png", "--preview")[0] == 1
    assert Path("o.png").read_text() == Path(f"p.png.{NAME}").read_text() == "mine"


@pytest.mark.parametrize("source", ["in", "in/a.png"])
@pytest.mark.parametrize("target", ["in/a.png", "depth/a.png"])
def test_an_input_behind_a_link_is_safe_from_overwrite(blur, contents, source, target):
    Path("out").mkdir()
    Path(target).rename("out/a.png")
    Path(target).symlink_to("../out/a.png")
    before = contents(".")
    assert "is an input" in blur(source, "out", "--overwrite")[1]
    assert "holds the input deep/" in blur("in", "in/deep", "--overwrite")[1]
    assert contents(".") == before


def test_no_earlier_output_is_taken_for_input(blur, command, contents):
    blur("in", "in/L1")
    blur("in/a.png", "in/one.png")
    blur("in", "in/preview.png", "--preview")
    command("replay", "in/L1", "-o", "in/again")
    assert blur("in", "in/L3", "--depth", "ground") == (0, "")
    assert contents("in/L3").keys() == {"a.png", "b.jpg", "deep/ü c.png", NAME}
    assert blur("in/L1", "twice", "--depth", "ground") == (0, "")


def test_a_copied_project_is_done_and_replays(blur, command, contents, tmp_path, monkeypatch):
    options = "--trajectory", Path("path.txt").absolute(), "--depth-scale", 1000
    blur("in", "out", *options)
    blur("in/a.png", "one.png")
    assert not any(os.fsencode(tmp_path.name) in stored for stored in contents(".").values())
    copy = shutil.copytree(tmp_path, f"{tmp_path}-copy/deeper", copy_function=shutil.copy)
    monkeypatch.chdir(copy)
    shutil.rmtree(tmp_path)
    before = written_at(".")
    assert blur("in", "out", "--trajectory", "path.txt", *options[2:]) == (0, "")
    assert blur("in/a.png", "one.png") == (0, "")
    assert written_at(".") == before
    assert command("replay", "out", "-o", "again") == (0, "")


def test_a_manifest_outside_the_home_folder_does_not_name_it(blur, command, monkeypatch):
    Path("in").rename("alice")
    monkeypatch.setenv("HOME", str(Path("alice").absolute()))
    blur("alice", "out")
    assert "alice" not in Path("out", NAME).read_text()
    assert command("replay", "out", "-o", "again") == (0, "")


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(0, 0.999), st.sampled_from([None, b"\xff", b'"', b"z", b"\n", b"7", b"-"]))
def test_damage_to_a_manifest_is_one_line_or_harmless(blur, command, contents, where, byte):
    assert blur("in", "out", "--overwrite") == (0, "")
    whole, outputs = Path("out", NAME).read_bytes(), contents("out")
    at = int(where * len(whole))
    Path("out", NAME).write_bytes(whole[:at] + (byte + whole[at + 1 :] if byte else b""))
    shutil.rmtree("again", ignore_errors=True)
    for status, errors in command("replay", "out", "-o", "again"), blur("in", "out"):
        assert bool(status) == bool(errors)
        assert all(line.startswith("blur3d: ") for line in errors.splitlines())
        assert byte or at == len(whole) - 1 or NAME in errors
    assert blur("in", "out", "--overwrite") == (0, "")
    assert contents("out") == outputs


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"blur3d_manifest": 5', '"blur3d_manifest": 6', "newer blur3d"),
        ('"seed": 0', '"seed": "x"', "damaged"),
        ('"seed": 0', '"sead": 0', "damaged"),
        ('"records": 3', '"records": 4', "3 of its 4 records"),
        ('"inputs"', '"inputz"', "line 2"),
        ('"outputs": {"a.png"', '"outputs": {"../a.png"', "outside its folder"),
    ],
)
def test_a_wrong_manifest_is_named(blur, command, old, new, cause):
    blur("in", "out")
    Path("out", NAME).write_text(Path("out", NAME).read_text().replace(old, new, 1))
    for status, errors in command("replay", "out", "-o", "again"), blur("in", "out"):
        assert (status, errors.count("\n")) == (1, 1)
        assert NAME in errors
        assert cause in errors


def test_overwrite_spares_a_file_whose_replacement_fails(blur, contents):
    Path("out").mkdir()
    for name in "out/a.png", "out/b.jpg", "out/1999.png", "in/b.jpg":
        Path(name).write_text("mine")
    assert blur("in", "out", "--overwrite")[0] == 1
    after = contents("out")
    assert after["b.jpg"] == after["1999.png"] == b"mine"
    assert read_image("out/a.png").pixels.shape == (48, 64, 3)
