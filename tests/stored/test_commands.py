"""No command loses a file, whether run twice, on a full disk, after a move or on damage."""

import json
import os
import shutil
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from blur3d.deblur import Scene, load_capture, render, write_motion
from blur3d.deblur.outputs.options import RenderOptions
from blur3d.errors import Blur3dError
from blur3d.io.images import read_image, write_image
from blur3d.io.outputs import locked
from blur3d.robustness import Predictor

GROUND, CAMERA = "--depth ground", "--camera cam00"
EVALUATE = "evaluate trained --data streets --depth ground --test-sets sharp L1 --device cpu"
FIT = "fit capture --effort 0.05 --hold-out cam00 -o"
WRITERS = [  # A command, and the last of the files that it writes.
    (f"blur photos/images/a.png -o new/a.bmp {GROUND}", "a.bmp"),
    (f"blur photos -o new/out {GROUND}", "out/images/day/b.png"),
    (f"testsets photos -o new/out {GROUND}", "out/L3/images/day/b.png"),
    ("replay blurred -o new/out", "out/images/day/b.png"),
    (f"render scene -o new/a.mp4 {CAMERA}", "a.mp4"),
    (f"render scene -o new/a.jpg {CAMERA}", "a.jpg"),
    (f"render scene -o new/a.png {CAMERA} --depth", "a.npy"),
    (f"render scene -o new/out {CAMERA} --depth", "out/003.npy"),
    *(
        (f"motion scene -o new/a.{kind}", f"a.{kind}")
        for kind in ("csv", "txt", "c3d", "svg", "pdf")
    ),
    *((f"export scene -o new/a.{kind}", f"a.{kind}") for kind in ("glb", "ply")),
    ("export scene -o new/a.ply --splats", "a.ply"),
    ("export scene -o new/out", "out/object0/003.ply"),
    ("score scene capture -o new/a.json", "a.json"),
    ("inspect capture -o new/a.png", "a.png"),
    (f"{EVALUATE} -o new/a.csv", "a.csv"),
]
REUSING_FIXTURES = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@contextmanager
def room(size):
    """No file can grow past `size` bytes, as on a full disk."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def refused(result, cause):
    status, errors = result
    return status == 1 and errors.count("\n") == 1 and cause in errors


@pytest.mark.parametrize(("line", "name"), WRITERS)
def test_a_writer_finds_its_work_done_and_replaces_nothing_else(run, state, tmp_path, line, name):
    file = Path("new", name)
    if " scene " in line:  # Converted once, and not by every run.
        Scene.load("scene").save("scene", overwrite=True)
    assert run(line)[0] == 0
    made = state()
    assert not any(os.fsencode(tmp_path.name) in made[n][0] for n in made if n.startswith("new/"))
    assert run(line)[0] == 0
    assert state()[file.as_posix()] == made[file.as_posix()]
    file.write_text("mine")
    assert refused(run(line), "--overwrite")
    assert file.read_text() == "mine"
    assert run(f"{line} --overwrite")[0] == 0
    assert {n: each[0] for n, each in state().items()} == {n: each[0] for n, each in made.items()}

    shutil.rmtree("new")
    with room(len(made[file.as_posix()][0]) - 1):
        status, errors = run(line)
    assert (status, file.exists()) == (1, False)
    assert all(each.startswith("blur3d: ") and "new/" in each for each in errors.splitlines())


@pytest.mark.parametrize("suffix", ["jpg", "bmp", "ppm", "tif", "webp"])
def test_a_full_disk_leaves_no_cut_picture_that_counts_as_done(run, scene, suffix):
    write_image(f"big/a.{suffix}", scene.image)
    run(f"blur big -o whole {GROUND}")
    whole = Path(f"whole/a.{suffix}").read_bytes()
    with room(len(whole) - 1):
        assert refused(run(f"blur big -o out {GROUND}"), f"out/a.{suffix}: File too large")
    assert run(f"blur big -o out {GROUND}") == (0, "")
    assert Path(f"out/a.{suffix}").read_bytes() == whole


@pytest.mark.parametrize("output", ["shoot/cam01.mp4", "link.mp4", "shoot/truth/a.png"])
def test_a_renamed_capture_is_safe_even_from_overwrite(run, state, output):
    Path("capture").rename("shoot")
    Path("link.mp4").symlink_to("shoot/cam01.mp4")
    before = state()
    assert refused(run(f"render scene -o {output} {CAMERA} --overwrite"), "capture's own files")
    assert state() == before


def test_the_files_behind_a_captures_links_and_the_scenes_own_are_safe(run, state):
    Path("capture/cam01.mp4").rename("raw.mp4")
    Path("capture/cam01.mp4").symlink_to("../raw.mp4")
    Path("alias.csv").symlink_to("scene/scene.json")
    before = state()
    for line in (
        f"render scene -o raw.mp4 {CAMERA}",
        "motion scene -o alias.csv",
        "score scene capture -o scene/scene.json",
        "score scene capture -o capture/poses_bounds.npy",
    ):
        assert refused(run(f"{line} --overwrite"), "is an input")
    assert state() == before


def test_videos_that_a_capture_lists_outside_its_folder_are_safe(run, state):
    views = load_capture("capture").views
    Path("capture").rename("raw")
    Path("raw/poses_bounds.npy").unlink()
    frames = [
        {
            "file_path": f"../raw/{view.name}.mp4",
            "fl_x": view.camera.fx,
            "transform_matrix": (view.world_from_camera * [1, -1, -1, 1]).tolist(),
        }
        for view in views
    ]
    Path("capture").mkdir()
    Path("capture/transforms.json").write_text(json.dumps({"frames": frames}))
    before = state()
    assert refused(run(f"render scene -o raw/cam01.mp4 {CAMERA} --overwrite"), "is an input")
    assert state() == before


def test_masks_outside_the_capture_are_safe_after_the_project_moves(run, tmp_path, monkeypatch):
    size = load_capture("capture").views[1].clip.size
    for frame in range(4):
        write_image(f"drawn/cam01/{frame:03}.png", np.zeros(size[::-1], np.uint8))
    capture = load_capture("capture", masks=Path("drawn"))
    replace(Scene.load("scene"), outside=capture.outside).save("saved")
    monkeypatch.chdir(shutil.copytree(tmp_path, f"{tmp_path}-moved"))
    for line in (
        f"render saved -o drawn/cam01 {CAMERA}",
        f"render saved -o drawn/cam01/002.png {CAMERA}",
        "motion saved -o drawn/cam01/002.png",
    ):
        assert refused(run(f"{line} --overwrite"), "is an input")
    assert not read_image("drawn/cam01/002.png").pixels.any()


def test_outputs_may_lie_in_the_capture_and_are_no_part_of_it(run):
    for line in (
        f"render scene -o capture/cam00_sharp.mp4 {CAMERA}",
        f"render scene -o capture/cam00_frames {CAMERA}",
        "motion scene -o capture/motion.csv",
    ):
        assert run(line)[0] == run(line)[0] == run(f"{line} --overwrite")[0] == 0
    assert len(load_capture("capture").views) == 5


def test_a_shorter_render_leaves_no_frames_of_a_longer_one():
    scene = Scene.load("scene")
    render(scene, "out", RenderOptions("cam00", slow=2, depth=True))
    Path("out/notes.txt").write_text("mine")
    with pytest.raises(Blur3dError, match="other inputs or settings"):
        render(scene, "out", RenderOptions("cam00"))
    render(scene, "out", RenderOptions("cam00"), overwrite=True)
    assert sorted(map(str, Path("out").iterdir())) == [
        *(f"out/00{index}.png" for index in range(4)),
        "out/notes.txt",
    ]
    Path("m-object0.tum").touch()
    with pytest.raises(Blur3dError, match="of another scene"):
        write_motion(scene, "m.tum")


@pytest.mark.parametrize("folder", ["scene", "killed-fit"])
def test_another_fit_is_refused_and_so_is_a_second_at_once(run, state, folder):
    before = state()
    assert refused(run(f"{FIT} {folder} --frames 1:2"), "--overwrite")
    with locked(Path(folder)):
        assert refused(run(f"{FIT} {folder}"), "another blur3d run")
    assert state() == before


@pytest.mark.parametrize("pattern", ["scene.json", "fields-*"])
@pytest.mark.parametrize("folder", ["scene", "killed-fit"])
def test_a_fit_names_its_damaged_file(run, folder, pattern):
    (file,) = Path(folder).rglob(pattern)
    file.write_bytes(file.read_bytes()[:-9])
    assert refused(run(f"{FIT} {folder}"), str(file))


def test_a_saved_scene_follows_its_project_and_notices_a_changed_digit(tmp_path):
    Scene.load("scene").save("saved")
    moved = shutil.copytree(tmp_path, f"{tmp_path}-moved")
    assert Scene.load(Path(moved, "saved")).capture == Path(moved, "capture")
    index = json.loads(Path("saved/scene.json").read_text())
    Path("saved/scene.json").write_text(json.dumps(index | {"fps": index["fps"] + 1}))
    with pytest.raises(Blur3dError, match=r"scene\.json is damaged"):
        Scene.load("saved")


def entries(value):
    """Each container in it, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value))[:2]:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from entries(value[key])


@pytest.mark.parametrize("folder", ["scene", "format-2"])
@settings(REUSING_FIXTURES, max_examples=60)
@given(st.integers(0, 999), st.sampled_from([None, "x", 0, -1, 9999, [], {}, float("nan"), ...]))
def test_any_wrong_entry_of_a_scene_without_a_checksum_is_named_or_harmless(folder, number, wrong):
    if not Path(folder).exists():
        Scene.load("scene").save(folder)
    shutil.copytree(folder, "hurt", dirs_exist_ok=True)
    index = json.loads(Path("hurt/scene.json").read_text())
    index.pop("check", None)
    places = list(entries(index))
    container, key = places[number % len(places)]
    container.pop(key) if wrong is ... else container.__setitem__(key, wrong)
    Path("hurt/scene.json").write_text(json.dumps(index))
    try:
        scene = Scene.load("hurt")
    except Blur3dError as error:
        assert "scene.json" in str(error)  # noqa: PT017
    else:
        view = scene.camera("cam01").resized(8, 6)
        assert scene.render(view, scene.times[1], blurred=True).colour.shape == (6, 8, 3)
        assert write_motion(scene, "a.csv", overwrite=True)


def test_training_gives_way_only_to_overwrite_and_names_no_absolute_path(train, state, tmp_path):
    Path("trained/notes.txt").write_text("mine")
    before = state()
    with pytest.raises(Blur3dError, match=r"another seed.*--overwrite"):
        train("trained", seed=1)
    with pytest.raises(Blur3dError, match="is an input"):
        train("trained", seed=1, start=Path("trained"), overwrite=True)
    with locked(Path("trained")), pytest.raises(Blur3dError, match="another blur3d run"):
        train("trained")
    assert state() == before
    model = train("trained", seed=1, overwrite=True)
    after = state()
    assert after["trained/notes.txt"] == before["trained/notes.txt"]
    assert not any(os.fsencode(tmp_path.name) in after[n][0] for n in after if "trained/" in n)

    whole = model.read_bytes()
    for at in whole.index(b"sky"), len(whole) // 2:
        model.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        for opening in Predictor, lambda folder: train(folder, seed=1):
            with pytest.raises(Blur3dError, match=r"model\.safetensors is damaged"):
                opening("trained")
    assert train("trained", seed=1, overwrite=True).read_bytes() == whole


def test_cached_test_sets_are_guarded_and_are_no_input(run):
    line = f"{EVALUATE} --cache streets/cache"
    assert run(line)[0] == 0
    (image,) = Path("streets/cache").rglob("*.png")
    write_image(image, 0 * read_image(image).pixels)
    assert refused(run(f"{line} --model paper"), "--overwrite")
    assert run(f"{line} --model paper --overwrite")[0] == 0
    assert read_image(image).pixels.all()
    assert run(f"testsets streets -o out {GROUND}")[0] == 0
    assert not Path("out/L1/cache").exists()
    image.write_bytes(image.read_bytes()[:99])
    assert refused(run(f"{line} --model paper"), image.name)


def test_the_blur_demo_runs_twice(run, state):
    assert run("demo blur")[0] == 0
    before = state()
    assert (run("demo blur")[0], state()) == (0, before)


def test_another_programs_settings_do_not_make_a_folder_ours(run, state):
    Path("mine/depth").mkdir(parents=True)
    Path("mine/settings.json").write_text('{"theme": "dark"}')
    np.save("mine/depth/a.npy", np.ones((2, 2)))
    before = state()
    assert refused(run(f"{EVALUATE} --cache mine --overwrite"), "holds other files")
    assert state() == before


def test_a_scene_saved_over_a_fit_leaves_one_file_of_tensors(capsys):
    Scene.load("scene").save("scene", overwrite=True)
    assert (len(list(Path("scene").glob("fields-*"))), capsys.readouterr().err) == (1, "")
