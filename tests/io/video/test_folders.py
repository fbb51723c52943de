"""Folders of frames as clips, and finding videos in folders."""

import pickle
import shutil

import av
import numpy as np
import pytest
from PIL import Image

from blur3d.errors import Blur3dError
from blur3d.io.images import write_image
from blur3d.io.outputs import guard
from blur3d.io.receipts import job_key
from blur3d.io.video import (
    copy_video,
    find_videos,
    is_frame_folder,
    probe_video,
    read_stored,
    read_video,
    result_suffix,
)


def folder_of(lab, names, frames=None):
    for name, frame in zip(names, frames or lab.greys(len(names)), strict=True):
        write_image(lab.root / "frames" / name, frame)
    return lab.root / "frames"


@pytest.mark.parametrize(
    ("names", "beats"),
    [
        (["8.png", "9.png", "10.png", "11.png"], [0, 1, 2, 3]),
        (["cam2_f009_v1.JPG", "Cam2_f010_v1.png", "cam2_f013_v1.tif"], [0, 1, 4]),
        (["0.png", "2.png", "4.png", "5.png"], [0, 2, 4, 5]),
        (["a (10).bmp", "a (20).bmp", "a (40).bmp"], [0, 1, 3]),
        (["7_0.25.png", "8_0.5.png", "9_0.75.png"], [0, 1, 2]),
        (["1305.960.png", "1305.990.png", "1306.023.png", "1306.053.png"], [0, 1, 2.1, 3.1]),
    ],
)
def test_numbers_give_order_and_time(lab, names, beats):
    folder = folder_of(lab, names)
    for litter in ("._8.png", ".DS_Store", "notes.txt", "Thumbs.db"):
        (folder / litter).write_text("Some words about the take.\n" * 40)
    info = pickle.loads(pickle.dumps(probe_video(folder)))
    assert is_frame_folder(folder)
    assert [file.name for file in info.files] == names
    assert lab.numbers(read_video(folder)) == list(range(len(names)))
    assert lab.numbers(read_video(folder, [1, 1, 2], info)) == [1, 1, 2]
    np.testing.assert_allclose(info.times, np.array(beats) / 30)
    np.testing.assert_allclose(probe_video(folder, fps=240).times, np.array(beats) / 240)


@pytest.mark.parametrize(
    ("names", "blamed"),
    [
        (["1.png", "2.png", "plate.png"], "plate.png"),
        (["1.png", "2.png", "2 (1).png"], r"2 \(1\).png"),
        (["1.png", "2.png", "02.jpg"], "02.jpg"),
        (["c0_1.png", "c0_2.png", "c1_1.png", "c1_2.png"], "c0_2.png"),
        (["1.png", "2.png", "20240101.png"], "2.png"),
    ],
)
def test_pictures_that_are_not_one_run_are_refused_by_name(lab, names, blamed):
    with pytest.raises(Blur3dError, match=blamed):
        probe_video(folder_of(lab, names))


def test_another_size_is_refused_before_any_work(lab):
    frames = [*lab.greys(2), *lab.greys(1, (32, 50)), *lab.greys(1)]
    with pytest.raises(Blur3dError, match=r"2\.png is 50×32 and 0\.png is 48×32"):
        probe_video(folder_of(lab, [f"{n}.png" for n in range(4)], frames))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_every_value_is_read_and_matroska_keeps_it(lab, suffix, dtype, channels):
    white = np.iinfo(dtype).max
    frames = np.random.default_rng(0).integers(0, white, (3, 33, 47, channels), dtype)
    info = probe_video(folder_of(lab, [f"{n}{suffix}" for n in range(3)], list(frames)))
    for clip in (info, probe_video(lab.rewritten(info, "a.mkv"))):
        read = np.rint([white * frame.rgb() for frame in read_stored(clip)])
        np.testing.assert_array_equal(read, np.broadcast_to(frames[..., :3], read.shape))


def test_a_plainer_first_frame_costs_the_others_nothing(lab):
    deep = np.full((32, 48, 3), (1000, 20001, 40003), np.uint16)
    info = probe_video(folder_of(lab, ["0.png", "1.png"], [np.full((32, 48), 51, np.uint8), deep]))
    first, second = (frame.rgb() for frame in read_stored(info))
    np.testing.assert_allclose(first, 0.2, atol=1e-6)
    np.testing.assert_array_equal(np.rint(65535 * second), deep)


def test_floats_are_read_unless_they_would_be_clipped(lab):
    frames = [np.full((32, 48, 3), level, np.float32) for level in (0.25, 3)]
    info = probe_video(folder_of(lab, ["0.tif", "1.tif"], frames))
    np.testing.assert_allclose(next(read_stored(info)).rgb(), 0.25, atol=1e-5)
    with pytest.raises(Blur3dError, match=r"1\.tif has values outside"):
        list(read_stored(info))


def test_frames_are_upright(lab):
    (picture,), tags = lab.textured(1), Image.Exif()
    tags[0x112] = 6
    folder = folder_of(lab, ["0.png"], [picture])
    Image.fromarray(np.rot90(picture)).save(folder / "1.png", exif=tags)
    np.testing.assert_array_equal(list(read_video(folder)), [picture] * 2)


@pytest.mark.parametrize(("grey", "gain"), [(False, 1), (True, 1), (False, 257)])
def test_an_mp4_of_frames_plays_everywhere_at_their_times(lab, grey, gain):
    frames = [frame[..., : 1 if grey else 3] for frame in lab.textured(4, (64, 64))]
    stored = [frame * np.uint16(gain) if gain > 1 else frame for frame in frames]
    info = probe_video(folder_of(lab, ["1.png", "2.png", "3.png", "6.png"], stored), fps=50)
    result = lab.copied(info, "a" + result_suffix(info))
    with av.open(result) as container:
        codec = container.streams.video[0].codec_context
        assert codec.pix_fmt == ("yuv420p10le" if gain > 1 else "yuv420p")
    assert [frame.time for frame in lab.decode(result)] == pytest.approx([0, 0.02, 0.04, 0.1])
    assert np.abs(np.array(list(read_video(result)), int) - frames).mean() < 1.5


def test_a_bare_stream_takes_the_given_rate_and_a_timed_one_does_not(lab):
    bare = probe_video(lab.video("a.mjpeg", 5, codec="mjpeg", layout="yuvj420p"), fps=120)
    for make in (lab.rewritten, lab.copied):
        np.testing.assert_allclose(probe_video(make(bare, "b.mp4")).times, np.arange(5) / 120)
    assert probe_video(lab.video("a.mp4"), fps=120).fps == 30
    for fps in (0, -1, np.nan, np.inf):
        with pytest.raises(Blur3dError, match="--fps"):
            probe_video(bare.path, fps)


def test_a_clip_is_known_by_its_content(lab):
    folder = folder_of(lab, ["0.bmp", "1.bmp"])
    key = job_key(probe_video(folder).content)
    assert job_key(probe_video(shutil.copytree(folder, lab.root / "other")).content) == key
    assert job_key(probe_video(folder, fps=60).content) != key
    write_image(folder / "1.bmp", lab.greys(3)[2])
    assert job_key(probe_video(folder).content) != key


def test_our_own_results_in_a_folder_of_frames_do_not_change_it(lab):
    folder = folder_of(lab, ["0.png", "1.png"])
    info = probe_video(folder)
    with guard(folder / "sharp.mp4", folder / "2.png", inputs=info.files, job=1) as writing:
        copy_video(writing.drafts[0], info)
        write_image(writing.drafts[1], lab.greys(1)[0])
    assert is_frame_folder(folder)
    assert probe_video(folder).files == info.files
    (folder / "day").mkdir()
    lab.video("frames/day/a.mp4")
    assert not any(map(is_frame_folder, (folder, folder / "day", folder / "0.png")))


def test_every_video_is_found_and_can_be_written(lab):
    kinds = {
        **{name: {} for name in ("a.m2ts", "a.ts", "a.3gp", "a.flv", "a.h264", "a.nut")},
        **{name: {"muxer": "mp4"} for name in ("a.insv", "no ending")},
        "a.mpg": {"codec": "mpeg2video"},
        "a.wmv": {"codec": "wmv2"},
        "a.y4m": {"codec": "rawvideo"},
        "a.gif": {"codec": "gif", "layout": "rgb8"},
    }
    (source := lab.root / "in").mkdir()
    for name, options in kinds.items():
        info = probe_video(lab.video(f"in/{name}", lab.textured(5), **options))
        for make in (lab.rewritten, lab.copied):
            assert probe_video(make(info, "out" + result_suffix(info))).frame_count == 5
    (source / "broken.m2ts").write_bytes(b"G" * 100)
    (source / "notes.txt").write_text("Some words about the take.\n" * 400)
    (source / "list.ffconcat").write_text("ffconcat version 1.0\nfile a.ts\n")
    for still in ("b.gif", "b.jpg"):
        write_image(source / still, lab.greys(1)[0])
    assert find_videos(source, lab.root / "sharp") == sorted([*kinds, "broken.m2ts"])
