"""`blur3d restore` as a job: what it keeps, refuses and resumes."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageCms

from blur3d.io.images import Picture, read_image, write_image
from blur3d.io.video import probe_video, read_video
from blur3d.restore import instants, plan, restore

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
    monkeypatch.setattr(plan, "STRETCH_EXPOSURES", (4, 4))
    real, fitted = instants.restored, []

    def stopping(clip, index, *more, **options):
        fitted.append(number := clip.exposures[index].frames.start)
        if fitted.count(4) == 1 and number == 4:
            raise KeyboardInterrupt
        return real(clip, index, *more, **options)

    monkeypatch.setattr(instants, "restored", stopping)
    with pytest.raises(KeyboardInterrupt):
        restore("in.mp4", "out.mp4")
    assert not Path("out.mp4").exists()
    for file in [*Path().rglob("part.nut"), *Path().rglob("*.npy")] if damaged else ():
        file.write_bytes(file.read_bytes()[:500])
    restore("in.mp4", "out.mp4")
    assert sorted(fitted) == sorted([0, 1, 2, 3] * (1 + damaged) + [4, 4, 5, 6, 7])
    np.testing.assert_array_equal(frames("out.mp4"), frames("whole.mp4"))
    assert restore("in.mp4", "out.mp4").done_before
    assert not list(Path().glob(".*work"))


def test_an_edited_clip_is_split_at_its_cuts_and_each_shot_gains(studio):
    turned, turned_truth = ([f[::-1].copy() for f in c] for c in (studio.filmed(), studio.sharp()))
    carried, carried_truth = ([f[..., ::-1].copy() for f in c] for c in studio.handheld())
    video = studio.video(frames=studio.filmed() + carried + turned)
    report = restore(video, "out.mp4", mattes="mattes")
    assert [row.number for row in report.by_frame if row.cut] == [8, 16]
    assert [row.number for row in report.by_frame if not row.has_plate] == list(range(8, 16))
    assert "found 2 cuts; the camera moves in 8, whose mattes are black" in str(report)
    gains = studio.gains(video, Path("out.mp4"), studio.sharp() + carried_truth + turned_truth)
    assert gains.min() > 0
    assert np.median(gains.reshape(3, 8), axis=1).min() > 2


def test_a_part_is_as_in_the_whole_and_has_its_table_and_comparison(studio, command):
    restore(studio.video(), "whole.mp4")
    arguments = "in.mp4 -o part.mp4 --frames 2:6 --compare both.mp4 --table rows.csv"
    assert command("restore", *arguments.split()) == (0, "")
    np.testing.assert_array_equal(frames("part.mp4"), frames("whole.mp4")[2:6])
    halves, wanted = np.split(frames("both.mp4"), 2, 2), (frames("in.mp4")[2:6], frames("part.mp4"))
    errors = [[np.mean((half - w.astype(float)) ** 2) for w in wanted] for half in halves]
    assert np.argmin(errors, axis=1).tolist() == [0, 1]
    rows = list(csv.DictReader(Path("rows.csv").read_text().splitlines()))
    assert [row["frame"] for row in rows] == list("2345")
    changes = (wanted[1] - wanted[0].astype(float)).std(axis=(1, 2, 3))
    np.testing.assert_allclose([float(row["change"]) for row in rows], changes, rtol=0.15)


def test_a_folder_of_frames_keeps_its_names_and_is_never_replaced(studio, command):
    names = [f"take_{number}.png" for number in range(7, 12)]
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for name, frame in zip(names, studio.filmed(), strict=False):
        write_image(Path("frames", name), frame, Picture(frame, profile))
    assert command("restore", "frames", "-o", "out", "--fast") == (0, "")
    assert read_image(Path("out", names[0])).icc_profile == profile
    result = [read_image(Path("out", name)).pixels for name in names]
    assert studio.gains(studio.filmed()[:5], result, studio.sharp()[:5]).min() > 1
    assert command("restore", "frames", "-o", "out.mkv", "--fast", "--fps", 50) == (0, "")
    assert probe_video(Path("out.mkv")).fps == 50
    assert command("restore", "frames", "-o", "frames", "--overwrite")[0] == 1
    np.testing.assert_array_equal(read_image(Path("frames", names[0])).pixels, studio.filmed()[0])


@pytest.mark.parametrize("order", ["0011223344", "012334567"], ids=["doubled", "24 as 30"])
def test_repeated_frames_are_restored_as_the_exposures_that_they_show(studio, order):
    filmed, sharp = ([clip[int(n)] for n in order] for clip in (studio.filmed(), studio.sharp()))
    report = restore(video := studio.video(frames=filmed, options={"crf": "12"}), "out.mp4")
    assert sum(row.repeat for row in report.by_frame) == len(order) - len(set(order))
    assert report.exposure_s == pytest.approx(0.8 / 30 * len(order) / len(set(order)))
    assert studio.gains(video, Path("out.mp4"), sharp).min() > 2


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
        ("in.mp4 -o out.mp4 --frames 9:20", "selects none of the 8"),
        ("in.mp4 -o out.mp4 --frames 0:8:2", "no step"),
        ("in.mp4 -o out.mp4 --frames 3", "START:STOP"),
        ("in.mp4 -o out.mp4 --fast --mattes m", "leave --fast out"),
        ("in.mp4 -o out.mp4 --compare both.gif", "--compare names"),
        ("in.mp4 -o out.mp4 --compare in.mp4 --overwrite", "is an input"),
        ("in.mp4 -o out.mp4 --table rows.txt", "--table names"),
        ("in.mp4 -o out.mp4 --weights mine.mp4", "holds no weights"),
        ("in.mp4 -o out.mp4 --weights none.safetensors", "none.safetensors"),
        ("in.mp4 -o out.mp4 --device directml", "needs onnxruntime-directml"),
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
def test_odd_sizes_and_contents_end_in_a_result(studio, command, size, kind):
    clip = np.zeros((4, *size, 3), np.uint8)
    for number, frame in enumerate(clip):
        frame[:] = np.random.default_rng(number).integers(256, size=frame.shape) * (kind == "noise")
        frame[8:16, 5 * number : 5 * number + 8] |= 255 * (kind == "spot")
    status, error = command(
        "restore", studio.video(frames=list(clip)), "-o", "out.mp4", "--slow", 2
    )
    assert (status, error, frames("out.mp4").shape) == (0, "", (7, *size, 3))


def test_videos_of_one_stem_keep_their_own_names(studio, command):
    Path("in").mkdir()
    for name in "in/a.MP4", "in/a.mkv":
        studio.video(name, studio.filmed()[:3])
    assert command("restore", "in", "-o", "out", "--fast", "--table", "rows")[0] == 0
    assert sorted(file.name for file in Path("rows").glob("[!.]*")) == ["a.MP4.csv", "a.mkv.csv"]
    assert sorted(file.name for file in Path("out").glob("[!.]*")) == ["a.MP4", "a.mkv"]
