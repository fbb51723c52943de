"""The guard of outputs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blur3d.errors import Blur3dError
from blur3d.io.files import write_bytes
from blur3d.io.outputs import Folder, guard
from blur3d.io.tree import is_output, mirror, walk


def note(path, text="made", **options):
    """Returns whether it had to be written."""
    with guard(path, **options) as writing:
        if not writing.done:
            writing.drafts[0].write_text(text)
    return not writing.done


def frames(path, count, **options):
    with guard(Folder(path), job=count, **options) as writing:
        for index in range(0 if writing.done else count):
            (writing.drafts[0] / f"{index:03}.png").write_text(f"{index} of {count}")
    return not writing.done


def content(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


@pytest.mark.parametrize("job", [None, "a job"])
def test_only_overwrite_replaces_a_file(tmp_path, job):
    (file := tmp_path / "a.txt").write_text("mine")
    with pytest.raises(Blur3dError, match=r"a\.txt exists already.*--overwrite"):
        note(file, job=job)
    assert content(tmp_path) == {"a.txt": b"mine"}
    note(file, job=job, overwrite=True)
    assert file.read_text() == "made"


def test_a_quick_job_leaves_its_own_result_alone_and_no_receipt(tmp_path):
    note(file := tmp_path / "a.txt")
    before = file.stat()
    note(file)
    assert (file.stat().st_ino, file.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert list(tmp_path.iterdir()) == [file]


def test_a_job_is_done_while_its_input_settings_and_output_are_unchanged(tmp_path):
    (tmp_path / "here").mkdir()
    (tmp_path / "here/in.txt").write_text("input")
    assert note(tmp_path / "here/out.txt", job=(tmp_path / "here/in.txt", 1))
    shutil.copytree(tmp_path / "here", there := tmp_path / "there", copy_function=shutil.copy)
    source, output = there / "in.txt", there / "out.txt"
    assert not note(output, job=(source, 1))
    assert not any(os.fsencode(tmp_path) in stored for stored in content(there).values())
    with pytest.raises(Blur3dError, match="other inputs or settings"):
        note(output, job=(source, 2))
    output.write_text("MADE")
    with pytest.raises(Blur3dError, match="edited or damaged"):
        note(output, job=(source, 1))
    output.write_text("made")
    source.write_text("INPUT")
    with pytest.raises(Blur3dError, match="other inputs or settings"):
        note(output, job=(source, 1))


@pytest.mark.parametrize("way", ["itself", "link", "hard link", "linked folder", "dots", "target"])
@pytest.mark.parametrize("named", ["in", "in/a.txt"])
def test_an_input_is_safe_however_it_is_reached(tmp_path, way, named):
    (tmp_path / "in").mkdir()
    (raw := tmp_path / "raw.txt").write_text("mine")
    (tmp_path / "in/a.txt").symlink_to(raw)
    (tmp_path / "link").symlink_to("in/a.txt")
    (tmp_path / "hard link").hardlink_to(raw)
    (tmp_path / "alias").symlink_to("in")
    ways = {"itself": "in/a.txt", "linked folder": "alias/a.txt", "dots": "in/../in/a.txt"}
    output = tmp_path / (ways | {"target": "raw.txt"}).get(way, way)
    with pytest.raises(Blur3dError, match="is an input"):
        note(output, inputs=[tmp_path / named], overwrite=True)
    assert output.read_text() == "mine"


def test_a_link_is_written_through_and_a_pipe_is_refused(tmp_path):
    (tmp_path / "link.txt").symlink_to("far/a.txt")
    note(tmp_path / "link.txt")
    assert (tmp_path / "far/a.txt").read_text() == "made"
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(Blur3dError, match="is no file"):
        note(tmp_path / "pipe", overwrite=True)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 3), st.booleans()), max_size=4), st.booleans())
def test_a_folder_holds_one_whole_result_and_the_users_files(tmp_path_factory, runs, shared):
    folder, mine, last = tmp_path_factory.mktemp("frames") / "out", {}, None
    if shared:
        write_bytes(folder / "notes.png", b"mine")
        mine = content(folder)
    for count, overwrite in runs:
        if overwrite or last in (None, count):
            assert frames(folder, count, overwrite=overwrite) == (overwrite or last is None)
            last = count
        else:
            with pytest.raises(Blur3dError, match="--overwrite"):
                frames(folder, count)
        made = {f"{index:03}.png": f"{index} of {last}".encode() for index in range(last)}
        assert content(folder) == mine | made
        assert {path.name for path in folder.parent.iterdir()} == {"out", ".out.blur3d-receipt"}


def test_a_lost_frame_is_made_again(tmp_path):
    frames(tmp_path / "out", 3)
    whole = content(tmp_path)
    (tmp_path / "out/001.png").unlink()
    assert frames(tmp_path / "out", 3)
    assert content(tmp_path) == whole


def test_the_current_folder_stays_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    frames(Path(), 2)
    assert sorted(content(Path())) == ["000.png", "001.png"]


def test_a_mounted_folder_holds_its_own_hidden_files(tmp_path, monkeypatch):
    (mounted := tmp_path / "mounted").mkdir()
    monkeypatch.setattr(os.path, "ismount", lambda path: path == mounted)
    assert (frames(mounted, 2), frames(mounted, 2)) == (True, False)
    frames(mounted, 1, overwrite=True)
    assert sorted(content(tmp_path)) == ["mounted/.blur3d-receipt", "mounted/000.png"]
    assert (list(walk(tmp_path)), list(walk(mounted))) == ([], ["000.png"])


def test_a_failure_leaves_nothing_and_names_the_output(tmp_path):
    def fail():
        with guard(tmp_path / "new/a.txt", Folder(tmp_path / "new/b"), job=1) as writing:
            (writing.drafts[1] / "000.png").touch()
            raise Blur3dError(f"cannot write {writing.drafts[0]}")

    with pytest.raises(Blur3dError, match=r"new/a\.txt$"):
        fail()
    assert not list(tmp_path.iterdir())


def test_a_file_that_comes_during_the_work_is_kept(tmp_path):
    def overtaken():
        with guard(tmp_path / "a.txt", job=1) as writing:
            writing.drafts[0].write_text("made")
            (tmp_path / "a.txt").write_text("mine")

    with pytest.raises(Blur3dError, match="exists already"):
        overtaken()
    assert content(tmp_path) == {"a.txt": b"mine"}


def test_two_runs_are_locked_apart_by_whatever_name(tmp_path):
    (tmp_path / "alias").symlink_to("out")
    with guard(Folder(tmp_path / "out")), pytest.raises(Blur3dError, match="another blur3d run"):
        frames(tmp_path / "alias", 1, overwrite=True)


KILLED = """
import os, pathlib
from blur3d.io.outputs import Folder, guard
with guard(Folder(pathlib.Path("out")), job=2) as writing:
    (writing.work / "stretch").touch()
    (writing.drafts[0] / "007.png").touch()
    os._exit(9)
"""


@pytest.mark.parametrize(("job", "kept"), [(2, ["stretch"]), (3, [])])
def test_a_kill_shows_nothing_and_its_work_serves_the_same_job(tmp_path, job, kept):
    assert subprocess.run([sys.executable, "-c", KILLED], cwd=tmp_path).returncode == 9
    assert not (tmp_path / "out").exists()
    with guard(Folder(tmp_path / "out"), job=job) as writing:
        assert [file.name for file in writing.work.iterdir()] == kept
        (writing.drafts[0] / "000.png").touch()
    assert sorted(content(tmp_path)) == [".out.blur3d-receipt", "out/000.png"]


@pytest.mark.parametrize("damage", [b"", b"[]", b"\xff", b'{"blur3d_receipt": 1, "files": 3}'])
def test_a_damaged_receipt_is_named_and_overwrite_gets_past_it(tmp_path, damage):
    note(tmp_path / "a.txt", job=1)
    (tmp_path / ".a.txt.blur3d-receipt").write_bytes(damage)
    with pytest.raises(Blur3dError, match=r"a\.txt\.blur3d-receipt is damaged"):
        note(tmp_path / "a.txt", job=1)
    assert note(tmp_path / "a.txt", job=1, overwrite=True)
    assert not note(tmp_path / "a.txt", job=1)


def test_the_longest_name_can_be_written(tmp_path):
    assert note(file := tmp_path / f"{'é' * 125}.txt", job=1)
    assert not note(file, job=1)


def test_an_earlier_output_is_no_input_unless_it_is_named(tmp_path):
    for name in "a.txt", "day/b.txt", "day/000.txt":
        write_bytes(tmp_path / name, b"mine")
    note(tmp_path / "sharp/a.txt", job=1)
    note(tmp_path / "a_sharp.txt", job=1)
    frames(tmp_path / "day", 2)
    assert list(walk(tmp_path)) == ["a.txt", "day/000.txt", "day/b.txt"]
    assert mirror(tmp_path, tmp_path / "day", {".txt"}) == ["a.txt"]
    assert mirror(tmp_path / "sharp", tmp_path / "slow", {".txt"}) == ["a.txt"]
    assert [is_output(tmp_path / name) for name in ("a.txt", "a_sharp.txt")] == [False, True]
    (tmp_path / "a_sharp.txt").write_text("now the user's own")
    assert "a_sharp.txt" in walk(tmp_path)


@pytest.mark.parametrize("job", [None, "a job"])
def test_overwrite_takes_only_what_is_recorded_or_written_again(tmp_path, capsys, job):
    def write(count, **options):
        with guard(Folder(out), job=job and count, **options) as writing:
            for index in range(0 if writing.done else count):
                (writing.drafts[0] / f"{index:03}.png").write_text(f"{index} of {count}")

    mine = dict.fromkeys(["1999.png", "20240101.png"], b"mine")
    for name in *mine, "000.png":
        write_bytes((out := tmp_path / "out") / name, b"mine")
    with pytest.raises(Blur3dError, match="--overwrite"):
        write(4)
    write(4, overwrite=True)
    assert "1999.png and 1 more" in capsys.readouterr().err
    write(4)
    (out / "003.png").write_text("retouched")
    write(1, overwrite=True)
    assert content(out) == mine | {"000.png": b"0 of 1", "003.png": b"retouched"}


@pytest.mark.parametrize("receipt", [None, "damaged"])
def test_frames_without_a_record_are_the_users(tmp_path, receipt):
    frames(tmp_path / "out", 3)
    file = tmp_path / ".out.blur3d-receipt"
    file.write_text(receipt) if receipt else file.unlink()
    frames(tmp_path / "out", 2, overwrite=True)
    assert content(tmp_path / "out") == {
        "000.png": b"0 of 2",
        "001.png": b"1 of 2",
        "002.png": b"2 of 3",
    }


def test_a_name_that_the_folder_did_not_foresee_is_guarded_too(tmp_path):
    def write(name, **options):
        with guard(Folder(tmp_path / "out"), job=name, **options) as writing:
            (writing.drafts[0] / name).write_text("made")

    write_bytes(mine := tmp_path / "out/a.jpg", b"mine")
    with pytest.raises(Blur3dError, match="exists already"):
        write("a.jpg")
    with pytest.raises(Blur3dError, match="is an input"):
        write("a.jpg", inputs=[mine], overwrite=True)
    write("b.jpg")
    write("c.jpg", overwrite=True)
    assert content(tmp_path / "out") == {"a.jpg": b"mine", "c.jpg": b"made"}
