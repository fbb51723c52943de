"""`blur3d restore` as a job: what it keeps, refuses and resumes."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from blur3d.io.images import read_image
from blur3d.io.video import probe_video, read_video
from blur3d.restore import restore, run, stretch

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("known_shutter")]


def frames(name):
    return np.array(list(read_video(Path(name))))


def test_a_phones_video_keeps_its_turn_sound_and_tags(studio, command):
    tags = {"colorspace": 1, "color_primaries": 1, "color_trc": 1}
    video = studio.video("in.mov", turn=(90, False, False), sound="aac", **tags)
    assert command("restore", video, "-o", "out.mov", "--mattes", "mattes") == (0, "")
    before, after = probe_video(video), probe_video(Path("out.mov"))
    assert (after.display, after.coding) == (before.display, before.coding)
    np.testing.assert_array_equal(after.times, before.times)
    assert studio.lab.beep_s("out.mov") == studio.lab.beep_s(video) is not None
    assert read_image("mattes/007.png").pixels.shape == frames("out.mov").shape[1:3] == (160, 120)
    assert studio.gains(video, Path("out.mov"), [np.rot90(f) for f in studio.sharp()]).mean() > 1


def test_pictures_slow_motion_and_any_workers_agree(studio, command):
    studio.video()
    command("restore", "in.mp4", "-o", "out.mp4", "--workers", 1)
    command("restore", "in.mp4", "-o", "pictures")
    command("restore", "in.mp4", "-o", "slow.mp4", "--slow", 3)
    pictures = [read_image(f"pictures/{number:03}.png").pixels for number in range(8)]
    assert np.abs(frames("out.mp4").astype(int) - pictures).max() <= 1
    np.testing.assert_array_equal(frames("slow.mp4")[::3], frames("out.mp4"))
    np.testing.assert_allclose(probe_video(Path("slow.mp4")).times, np.arange(22) / 30, atol=1e-3)


@pytest.mark.parametrize("damaged", [False, True])
def test_a_stopped_run_goes_on_and_redoes_only_what_is_missing(studio, monkeypatch, damaged):
    restore(studio.video(), "whole.mp4")
    real, fitted = stretch.restore_frames, []

    def stopping(footage, numbers, survey):
        fitted.append(numbers.start)
        if fitted.count(4) == 1 and numbers.start == 4:
            raise KeyboardInterrupt
        return real(footage, numbers, survey)

    monkeypatch.setattr(stretch, "restore_frames", stopping)
    with pytest.raises(KeyboardInterrupt):
        restore("in.mp4", "out.mp4")
    assert not Path("out.mp4").exists()
    for file in [*Path().rglob("part.nut"), *Path().rglob("*.npz")] if damaged else ():
        file.write_bytes(file.read_bytes()[:500])
    restore("in.mp4", "out.mp4")
    assert sorted(fitted) == [0] * (1 + damaged) + [4, 4]
    np.testing.assert_array_equal(frames("out.mp4"), frames("whole.mp4"))
    assert restore("in.mp4", "out.mp4").done_before
    assert not list(Path().glob(".*work"))


def test_each_span_has_its_own_plate_and_an_unsteady_one_stays(studio, monkeypatch):
    monkeypatch.setattr(run, "SPAN_FRAMES", 8)
    carried = [np.roll(frame, 23 * n, axis=1) for n, frame in enumerate(studio.filmed())]
    turned = [np.ascontiguousarray(frame[::-1]) for frame in studio.filmed()]
    report = restore(studio.video(frames=studio.filmed() + carried + turned), "out.mp4")
    assert "does not hold still in 8" in str(report)
    first, middle, last = np.split(frames("out.mp4"), 3)
    np.testing.assert_array_equal(middle, carried)
    for part in first, last[:, ::-1]:
        gains = studio.gains(studio.filmed(), list(part))
        assert np.median(gains) > 3
        assert gains.min() > -0.3


def test_a_folder_is_mirrored_and_a_bad_video_does_not_stop_it(studio, command):
    Path("in/day").mkdir(parents=True)
    shutil.copy(studio.video("in/a.MP4", studio.filmed()[:4]), "in/day/b.mp4")
    Path("in/broken.mp4").write_bytes(b"no video")
    for _ in "first", "again":
        status, error = command("restore", "in", "-o", "in/sharp", "--mattes", "mattes")
        assert (status, error.count("\n"), "broken.mp4" in error) == (1, 1, True)
        assert sorted(map(str, Path("in/sharp").rglob("[!.]*.*"))) == [
            "in/sharp/a.MP4",
            "in/sharp/day/b.mp4",
        ]
    assert len(list(Path("mattes/day/b").glob("*.png"))) == 4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("in.mp4 -o in.mp4 --overwrite", "is an input"),
        ("in.mp4 -o mine.mp4", "exists already"),
        ("in.mp4 -o mine.mp4 --background mine.mp4 --overwrite", "is an input"),
        ("in.mp4 -o out.gif", "name a video"),
        ("in.mp4 -o out --mattes out", "two outputs"),
        ("in.mp4 -o out.mp4 --slow 0", "--slow is from 1"),
        ("in.mp4 -o out.mp4 --background none.png", "none.png"),
        ("none.mp4 -o out.mp4", "none.mp4"),
        ("mine.mp4 -o out.mp4", "too short"),
        ("tiny.mp4 -o out.mp4", "at least 32"),
        (". -o out.mp4", "is a folder"),
    ],
)
def test_a_mistake_gets_one_line_and_nothing_is_lost(studio, command, arguments, cause):
    studio.video()
    studio.video("mine.mp4", studio.filmed()[:2])
    studio.video("tiny.mp4", [frame[:16, :16].copy() for frame in studio.filmed()])
    before = {file: file.read_bytes() for file in Path().iterdir()}
    status, error = command("restore", *arguments.split())
    assert (status, error.count("\n")) == (1, 1)
    assert cause in error
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


@pytest.mark.parametrize("size", [(32, 32), (33, 301), (301, 35)])
@pytest.mark.parametrize("kind", ["black", "noise", "spot"])
def test_odd_sizes_and_contents_end_in_a_result_or_a_line(studio, command, size, kind):
    clip = np.zeros((4, *size, 3), np.uint8)
    for number, frame in enumerate(clip):
        frame[:] = np.random.default_rng(number).integers(256, size=frame.shape) * (kind == "noise")
        frame[8:16, 5 * number : 5 * number + 8] |= 255 * (kind == "spot")
    status, error = command(
        "restore", studio.video(frames=list(clip)), "-o", "out.mp4", "--slow", 2
    )
    assert "does not hold still" in error if status else frames("out.mp4").shape == (7, *size, 3)


def test_videos_of_one_stem_keep_their_own_names(studio, command):
    Path("in").mkdir()
    for name in "in/a.MP4", "in/a.mkv":
        studio.video(name, studio.filmed()[:3])
    assert command("restore", "in", "-o", "out")[0] == 0
    assert sorted(file.name for file in Path("out").glob("[!.]*")) == ["a.MP4", "a.mkv"]
