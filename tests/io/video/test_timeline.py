"""Which frames a video holds, when they stand, and reading any of them."""

import pickle
from fractions import Fraction

import av
import numpy as np
import pytest

from blur3d.errors import Blur3dError
from blur3d.io.video import check_writable, probe_video, read_stored, read_video

OPEN_H264 = {"x264-params": "open-gop=1:b-adapt=0:scenecut=0"}
OPEN_HEVC = {"x265-params": "open-gop=1:b-adapt=0:bframes=3:scenecut=0"}


def assert_any_part_is_that_of_the_whole(path):
    info, whole = probe_video(path), list(read_video(path))
    assert info.frame_count == len(whole)
    for start in range(len(whole)):
        part = list(read_video(path, range(start, len(whole), 3), info))
        np.testing.assert_array_equal(part, whole[start::3])
    return whole


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {}),
        ("open-gop.mp4", "libx264", OPEN_H264),
        ("a.mkv", "libx264", {}),
        ("a.mts", "libx264", {}),
        ("mpeg2.mts", "mpeg2video", {"bf": "2", "qmax": "2"}),
        ("a.mpg", "mpeg2video", {"bf": "2", "qmax": "2"}),
        ("a.avi", "mpeg4", {}),
        ("reordered.avi", "mpeg4", {"bf": "2", "qmax": "2"}),
        ("open-gop.avi", "libx264", OPEN_H264),
        ("a.mxf", "mpeg2video", {"bf": "2", "qmax": "2"}),
        ("a.webm", "libvpx-vp9", {"lossless": "1"}),
        ("a.h264", "libx264", {}),
    ],
)
def test_any_part_is_the_same_part_of_the_whole(lab, name, codec, options):
    path = lab.video(name, 20, codec=codec, options=options)
    info = probe_video(path)
    assert lab.numbers(assert_any_part_is_that_of_the_whole(path)) == list(range(20))
    assert info.fps == pytest.approx(30)
    np.testing.assert_allclose(info.times, np.arange(20) / 30, atol=1e-9)
    assert list(read_video(path, range(0), info)) == []


@pytest.mark.parametrize("name", ["cut.mkv", "cut.mp4", "cut.mts"])
@pytest.mark.parametrize(("codec", "options"), [("libx264", OPEN_H264), ("libx265", OPEN_HEVC)])
def test_frames_that_a_cut_orphaned_are_not_counted(lab, name, codec, options):
    path = lab.cut(lab.video(name.replace("cut", "whole"), 24, codec=codec, options=options), name)
    with av.open(path) as container:
        assert sum(bool(packet.size) for packet in container.demux(video=0)) > 18
    assert lab.numbers(assert_any_part_is_that_of_the_whole(path)) == list(range(6, 24))


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.mts", "libx264"), ("a.avi", "mpeg4")],
)
def test_a_late_part_is_read_without_decoding_the_start(lab, monkeypatch, name, codec):
    path, seen = lab.video(name, 45, codec=codec), []
    info = probe_video(path)

    def counted(packets):
        for packet in packets:
            seen.append(packet)
            yield from packet.decode()

    monkeypatch.setattr("blur3d.io.video.read.decoded", counted)
    assert lab.numbers(read_video(path, [38, 39], info)) == [38, 39]
    assert len(seen) <= 9
    assert lab.numbers(read_video(path, [0, 0, 43], info)) == [0, 0, 43]
    assert len(seen) <= 18


def test_a_palette_outlasts_a_seek(lab):
    palette = np.uint8(np.arange(256)[::-1, None].repeat(4, 1))
    indices = [np.full((32, 48), 235 - 5 * number, np.uint8) for number in range(9)]
    frames = [av.VideoFrame.from_ndarray((plane, palette), "pal8") for plane in indices]
    path = lab.video("a.avi", frames, codec="rawvideo", layout="pal8")
    assert lab.numbers(assert_any_part_is_that_of_the_whole(path)) == list(range(9))


def test_a_damaged_frame_is_refused(lab):
    path = lab.video("a.mp4", 20)
    info = probe_video(path)
    with av.open(path) as container:
        packet = list(container.demux(video=0))[7]
    with path.open("r+b") as file:
        file.seek(packet.pos)
        file.write(b"\xff" * packet.size)
    assert lab.numbers(read_video(path, range(15, 17), info)) == [15, 16]
    with pytest.raises(Blur3dError, match=r"a\.mp4"):
        list(read_video(path, info=info))
    with pytest.raises(Blur3dError, match="no frame 20"):
        list(read_video(path, [20], info))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_frame_stands_at_its_timestamp(lab, name):
    stamps = np.cumsum([0, *[20] * 10, *[25] * 12, *[20] * 10, 400, *[20] * 5]).tolist()
    info = probe_video(lab.video(name, len(stamps), stamps=stamps, tick=Fraction(1, 600)))
    info = pickle.loads(pickle.dumps(info))
    assert info.fps == pytest.approx(30, rel=0.01)
    times = [frame.time for frame in read_stored(info)]
    np.testing.assert_allclose(times, np.array(stamps) / 600, atol=5e-4 if "mkv" in name else 1e-9)


def test_frames_that_share_a_timestamp_are_kept_apart(lab):
    stamps = [0, 1, 2, 3, 4, 5, 5, 5, 8, 9, 10, 11, 12, 12]
    path = lab.video("a.mkv", 14, stamps=stamps, codec="ffv1")
    assert lab.numbers(assert_any_part_is_that_of_the_whole(path)) == list(range(14))
    np.testing.assert_allclose(probe_video(path).times, np.array(stamps) / 30, atol=0.003)


def test_milliseconds_do_not_roughen_a_fast_steady_rate(lab):
    info = probe_video(lab.video("a.mkv", 30, rate=240, tick=Fraction(1, 240)))
    np.testing.assert_allclose(info.times, np.arange(30) / 240, atol=1e-6)


@pytest.mark.parametrize(
    ("tag", "played", "recorded"),
    [("240.000000", 30, 240), ("2", 30, 2), ("240", 240, 240), ("30", 15, 15), ("?", 30, 30)],
)
def test_android_slow_motion_has_its_capture_rate(lab, tag, played, recorded):
    path = lab.video(
        "a.mp4",
        rate=played,
        tick=Fraction(1, played),
        tags={"com.android.capture.fps": tag},
        muxing={"movflags": "use_metadata_tags"},
    )
    info = probe_video(path)
    assert info.fps == recorded
    np.testing.assert_allclose(info.times, np.arange(12) / recorded)


def test_no_rate_is_invented_for_a_bare_stream(lab):
    info = probe_video(lab.video("a.mjpeg", codec="mjpeg", layout="yuvj420p"))
    assert (info.timeline.timed, info.frame_count) == (False, 12)
    with pytest.raises(Blur3dError, match="states no frame rate"):
        check_writable(info, lab.root / "b.mp4")


@pytest.mark.parametrize("kept", [0, 0.3, 0.8, 0.97])
@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {}), ("b.mp4", {"movflags": "faststart"}), ("a.mkv", {})]
)
def test_a_truncated_video_is_refused_before_decoding(lab, name, options, kept):
    noise = np.random.default_rng(0).integers(0, 255, (100, 32, 48, 3), np.uint8)
    path = lab.video(name, list(noise), muxing=options)
    assert probe_video(path).frame_count == 100
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(Blur3dError, match=f"{name} is truncated"):
        probe_video(path)


def test_metadata_that_is_not_utf_8_does_no_harm(lab):
    path = lab.video("a.mp4", tags={"title": "cafXY"})
    path.write_bytes(path.read_bytes().replace(b"cafXY", b"caf\xe9\xff"))
    assert len(list(read_video(path))) == 12
