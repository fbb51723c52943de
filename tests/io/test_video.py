from fractions import Fraction

import av
import numpy as np
import pytest

from blur3d.errors import Blur3dError
from blur3d.io.video import probe_video, read_video, write_video


def greys(count, size=(32, 48)):
    return [np.full((*size, 3), 20 + 5 * index, np.uint8) for index in range(count)]


def numbers(frames):
    return [round((frame.mean() - 20) / 5) for frame in frames]


def encode(path, stamps, codec="libx264", options=None, container_options=None, rotation=0):
    """A video from another tool: short groups of pictures, and any timestamps."""
    with av.open(path, "w", options=container_options) as container:
        stream = container.add_stream(codec, 30, {"g": "6", **(options or {})})
        stream.width, stream.height, stream.pix_fmt = 48, 32, "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for stamp, pixels in zip(stamps, greys(len(stamps)), strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("size", [(32, 48), (33, 47)])
def test_colours_and_rate_survive(tmp_path, size):
    colours = [(0, 0, 0), (255, 255, 255), (200, 30, 40), (20, 180, 60), (30, 60, 220)]
    frames = [np.full((*size, 3), colour, np.uint8) for colour in colours]
    write_video(tmp_path / "a.mp4", frames, 30000 / 1001, crf=4)
    info = probe_video(tmp_path / "a.mp4")
    assert (info.height, info.width, info.frame_count, info.gaps) == (*size, 5, ())
    assert info.fps == pytest.approx(29.97, abs=1e-3)
    assert np.abs(np.array(list(read_video(tmp_path / "a.mp4")), int) - frames).max() <= 2


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {}),
        ("open-gop.mp4", "libx264", {"x264-params": "open-gop=1:b-adapt=0"}),
        ("a.mkv", "libx264", {}),
        ("a.mts", "libx264", {}),
        ("a.avi", "mpeg4", {}),
        ("a.webm", "libvpx-vp9", {"lossless": "1"}),
    ],
)
def test_any_part_is_the_same_part_of_the_whole(tmp_path, name, codec, options):
    path = encode(tmp_path / name, range(20), codec, options)
    info, whole = probe_video(path), list(read_video(path))
    assert (info.frame_count, info.gaps, len(whole)) == (20, (), 20)
    assert info.fps == pytest.approx(30, rel=1e-3)
    for start in range(20):
        part = list(read_video(path, range(start, 20, 3), info))
        np.testing.assert_array_equal(part, whole[start::3])
    assert list(read_video(path, range(0), info)) == []


def test_a_late_part_is_read_without_decoding_the_start(tmp_path):
    path = encode(tmp_path / "a.mp4", range(20))
    info = probe_video(path)
    with av.open(path) as container:
        second = list(container.demux(video=0))[1]
    with path.open("r+b") as file:
        file.seek(second.pos)
        file.write(b"\xff" * second.size)
    assert numbers(read_video(path, range(15, 17), info)) == [15, 16]
    with pytest.raises(Blur3dError, match=r"a\.mp4"):
        list(read_video(path, range(15, 17)))


def test_dropped_frames_are_found(tmp_path):
    info = probe_video(encode(tmp_path / "a.mp4", [0, 1, 2, 5, 6, 7, 9, 10, 11, 12]))
    assert (info.gaps, info.fps) == ((3, 3, 6), 30)


def test_a_phone_video_is_turned_upright(tmp_path):
    info = probe_video(encode(tmp_path / "a.mp4", range(3), rotation=90))
    assert (info.width, info.height) == (32, 48)


@pytest.mark.parametrize("kept", [0, 0.3, 0.8, 0.97])
@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {}), ("b.mp4", {"movflags": "faststart"}), ("a.mkv", {})]
)
def test_a_truncated_video_is_refused_before_decoding(tmp_path, name, options, kept):
    path = tmp_path / name
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", 30)
        stream.width, stream.height = 48, 32
        for pixels in np.random.default_rng(0).integers(0, 255, (100, 32, 48, 3), np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    assert probe_video(path).frame_count == 100
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(Blur3dError, match=f"{name} is truncated"):
        probe_video(path)


def test_a_failed_write_leaves_nothing(tmp_path):
    def frames():
        yield from greys(2)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_video(tmp_path / "a.mp4", frames(), 30)
    with pytest.raises(Blur3dError, match="no frames"):
        write_video(tmp_path / "a.mp4", [], 30)
    assert not list(tmp_path.iterdir())
