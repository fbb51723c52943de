"""New videos, and results that drop in for their source."""

from fractions import Fraction
from itertools import pairwise

import av
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from blur3d.errors import Blur3dError
from blur3d.io.video import (
    check_writable,
    copy_video,
    join_parts,
    probe_video,
    read_stored,
    read_video,
    result_suffix,
    write_part,
    write_video,
)

HLG_TAGS = {"colorspace": 9, "color_primaries": 9, "color_trc": 18, "color_range": 1}
LOSSY = {
    "untagged.mp4": {},
    "phone.mov": {"turn": (270,), "colorspace": 1, "color_primaries": 1, "color_trc": 1},
    "hdr.mov": {"codec": "libx265", "layout": "yuv420p10le", "size": (64, 64), **HLG_TAGS},
    "mirrored.mkv": {"turn": (90, True), "color_range": 2, "colorspace": 1},
    "wide.m4v": {"sample_aspect_ratio": Fraction(4, 3), "muxer": "mp4"},
    "wide.mkv": {"sample_aspect_ratio": Fraction(4, 3)},
    "webcam.avi": {"codec": "mjpeg", "layout": "yuvj422p"},
    "reordered.avi": {},
    "editor.mov": {"codec": "prores", "layout": "yuv422p10le"},
    "deep.mov": {"codec": "prores_ks", "layout": "yuv444p10le"},
    "camcorder.mts": {},
    "web.webm": {"codec": "libvpx-vp9"},
    "odd.mp4": {"codec": "mpeg4", "size": (33, 47)},
    "odd.mov": {"codec": "mpeg4", "size": (33, 47)},
}
LOSSLESS = {
    "rgb.mp4": {"codec": "libx264rgb", "layout": "rgb24", "options": {"crf": "0"}},
    "yuv.mp4": {"options": {"qp": "0"}},
    "ten.mp4": {"layout": "yuv422p10le", "options": {"qp": "0"}},
    "hevc.mp4": {"codec": "libx265", "size": (64, 64), "options": {"x265-params": "lossless=1"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"lossless": "1"}},
    "odd.mkv": {"codec": "ffv1", "size": (33, 47)},
    "deep.mkv": {"codec": "ffv1", "layout": "gbrp16le"},
    "grey.mkv": {"codec": "ffv1", "layout": "gray16le"},
    "grey.avi": {"codec": "rawvideo", "layout": "gray"},
    "packed.avi": {"codec": "rawvideo", "layout": "yuyv422"},
    "png.mov": {"codec": "png", "layout": "rgb24", "size": (33, 47)},
}


def source_of(lab, name):
    options = dict((LOSSY | LOSSLESS)[name])
    return probe_video(lab.video(name, lab.textured(9, options.pop("size", (32, 48))), **options))


def rewrite(info, suffix=None, change=lambda frame: None, cuts=(4, 5)):
    output = info.path.with_name("result" + (suffix or result_suffix(info)))
    parts = []
    for start, stop in pairwise([0, *cuts, info.frame_count]):
        parts.append(info.path.with_name(f"{start}.part"))
        frames = ((f, change(f), f.time) for f in read_stored(info, range(start, stop)))
        write_part(parts[-1], info, frames, output)
    join_parts(output, info, parts)
    return output


def copy(info, suffix=None):
    output = info.path.with_name("copy" + (suffix or result_suffix(info)))
    copy_video(output, info)
    return output


def pictures(info):
    return np.array([frame.rgb() for frame in read_stored(info)])


def planes(info):
    """Every stored value, in 0..1."""
    depth = info.coding.bit_depth
    rows = [
        np.frombuffer(p, "u1" if depth == 8 else "u2").reshape(p.height, -1)[:, : p.width].ravel()
        for frame in read_stored(info)
        for p in frame.planes.planes
    ]
    return np.concatenate(rows) / 2**depth


def is_faststart(path):
    return path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


@pytest.mark.parametrize("make", [rewrite, copy])
@pytest.mark.parametrize("name", [*LOSSY, *LOSSLESS])
def test_a_result_is_like_its_source(lab, name, make):
    source = source_of(lab, name)
    result = probe_video(make(source))
    assert source.lossless == (name in LOSSLESS)
    assert (result.display, result.fps) == (source.display, source.fps)
    assert result.coding.pixel_format == source.coding.pixel_format
    for field in ("assumed_matrix", "primaries", "transfer"):
        assert getattr(result.coding, field) == getattr(source.coding, field)
    np.testing.assert_allclose(result.times, source.times, atol=1e-9)
    error = planes(result) - planes(source)
    assert error.std() <= (0 if source.lossless or make is copy else 1 / 255)
    assert abs(error.mean()) < 0.3 / 255


@pytest.mark.parametrize("name", sorted(LOSSLESS.keys() - {"packed.avi"}))
def test_a_change_is_added_and_all_else_stays(lab, name):
    source = source_of(lab, name)
    change = np.zeros((*source.display.stored_size[::-1], 3), np.float32)
    change[16:, 24:] = 0.08 if "grey" in name else (0.08, -0.04, 0.02)
    result = probe_video(rewrite(source, change=lambda frame: change))
    difference = pictures(result) - pictures(source)
    assert np.abs(difference - change)[:, 20:, 28:].max() < 2.5 / 255
    assert not difference[:, :12].any()
    assert not difference[:, :, :20].any()


@pytest.mark.parametrize("siting", ["left", "center", "topleft"])
def test_chroma_stays_where_it_was(lab, siting):
    options = {"qp": "0", "chroma_sample_location": siting}
    source = probe_video(lab.video("a.mp4", lab.textured(9), options=options))
    assert source.coding.siting == siting
    np.testing.assert_array_equal(pictures(probe_video(rewrite(source))), pictures(source))


def test_a_lossy_result_plays_everywhere_and_stays_untagged(lab):
    result = rewrite(source_of(lab, "untagged.mp4"))
    with av.open(result) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.profile, codec.pix_fmt) == ("h264", "High", "yuv420p")
        assert (codec.colorspace, codec.color_primaries, codec.color_trc) == (2, 2, 2)
    assert is_faststart(result)
    with av.open(rewrite(source_of(lab, "hdr.mov"))) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.codec_tag, codec.profile) == ("hvc1", "Main 10")


@settings(
    max_examples=12,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    steps=st.lists(st.integers(600, 9000), min_size=7, max_size=12),
    name=st.sampled_from(["a.mp4", "a.mov", "a.mkv"]),
    cut=st.integers(1, 7),
)
def test_any_timestamps_are_kept_exactly(lab, steps, name, cut):
    stamps = np.cumsum([0, *steps]).tolist()
    source = probe_video(lab.video(name, len(stamps), stamps=stamps, tick=Fraction(1, 90000)))
    expected = [frame.time for frame in lab.decode(source.path)]
    for result in (rewrite(source, cuts=[cut]), copy(source)):
        assert [frame.time for frame in lab.decode(result)] == expected


@pytest.mark.parametrize("make", [rewrite, copy])
def test_frames_that_share_a_timestamp_are_both_written(lab, make):
    source = probe_video(lab.video("a.mkv", 8, stamps=[0, 1, 2, 2, 4, 5, 6, 7], codec="ffv1"))
    assert lab.numbers(read_video(make(source, ".mp4"))) == list(range(8))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_slow_motion_plays_at_the_rate_of_the_source(lab, name):
    info = probe_video(lab.video(name, 9, sound="aac"))
    frames = [(f, None, f.time + k / 30 / 4) for f in read_stored(info) for k in range(4)]
    output, parts = lab.root / f"slow-{name}", [lab.root / "0", lab.root / "1"]
    write_part(parts[0], info, frames[:10], output, slow=4)
    write_part(parts[1], info, frames[10:], output, slow=4)
    join_parts(output, info, parts, slow=4)
    result = probe_video(output)
    np.testing.assert_allclose(result.times, np.arange(36) / 30, atol=1e-9)
    assert lab.numbers(read_video(output)) == np.repeat(range(9), 4).tolist()
    with av.open(output) as container:
        assert not container.streams.audio


@pytest.mark.parametrize("make", [rewrite, copy])
@pytest.mark.parametrize(
    ("name", "sound", "suffix", "kept"),
    [
        ("a.mp4", "aac", ".mp4", "aac"),
        ("a.mp4", "aac", ".mkv", "aac"),
        ("a.mp4", "aac", ".webm", "opus"),
        ("a.mov", "pcm_s16le", ".mov", "pcm_s16le"),
        ("a.mkv", "pcm_s16le", ".mp4", "pcm_s16le"),
        ("a.mts", "aac", ".mp4", "aac"),
        ("a.mts", "ac3", ".mp4", "ac3"),
        ("a.mkv", "flac", ".mov", "aac"),
        ("a.mkv", "libopus", ".mp4", "opus"),
    ],
)
def test_sound_stays_in_step(lab, make, name, sound, suffix, kept):
    source = lab.video(name, 15, sound=sound)
    result = make(probe_video(source), suffix)
    with av.open(result) as container:
        assert container.streams.audio[0].codec_context.codec.canonical_name == kept
    assert lab.beep_s(result) == pytest.approx(lab.beep_s(source), abs=2e-3)
    assert lab.numbers(read_video(result)) == list(range(15))
    assert lab.decode(result)[0].time < 0.03


@pytest.mark.parametrize("make", [rewrite, copy])
@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
def test_timecode_and_capture_rate_stay_and_the_location_goes(lab, make, suffix):
    tags = {
        "timecode": "01:02:03:04",
        "com.android.capture.fps": "240",
        "location": "+48.8577+002.2950/",
        "com.apple.quicktime.location.ISO6709": "+48.8577+002.2950/",
    }
    source = lab.video("a.mov", tags=tags, muxing={"movflags": "use_metadata_tags"})
    result = make(probe_video(source), suffix)
    assert probe_video(result).fps == pytest.approx(240)
    with av.open(result) as container:
        found = container.metadata | container.streams.video[0].metadata
    assert "01:02:03:04" in found.values()
    assert not any("location" in key.lower() for key in found)
    assert b"48.85" not in result.read_bytes()


@pytest.mark.parametrize("make", [rewrite, copy])
@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_frames_that_an_edit_hid_stay_hidden(lab, make, suffix):
    source = probe_video(lab.video("a.mp4", 15, stamps=range(-3, 12)))
    assert lab.numbers(read_video(make(source, suffix))) == list(range(3, 15))


def test_a_container_that_cannot_hold_the_result_is_refused(lab):
    odd, camcorder = source_of(lab, "odd.mov"), source_of(lab, "camcorder.mts")
    assert result_suffix(odd) == result_suffix(camcorder) == ".mp4"
    for info, name in [(odd, "b.mov"), (camcorder, "b.avi"), (camcorder, "b.gif")]:
        with pytest.raises(Blur3dError, match=rf"{name}; end its name with \.mp4"):
            check_writable(info, lab.root / name)


@pytest.mark.parametrize("size", [(32, 48), (33, 47)])
def test_a_new_video_keeps_colours_and_rate_and_plays_everywhere(lab, size):
    colours = [(0, 0, 0), (255, 255, 255), (200, 30, 40), (20, 180, 60), (30, 60, 220)]
    path = lab.root / "a.mp4"
    write_video(path, [np.full((*size, 3), c, np.uint8) for c in colours], 30000 / 1001, crf=4)
    info = probe_video(path)
    assert (info.height, info.width, info.frame_count) == (size[0] + size[0] % 2, 48, 5)
    assert (info.coding.pixel_format, is_faststart(path)) == ("yuv420p", True)
    assert info.fps == pytest.approx(29.97, abs=1e-3)
    for frame, colour in zip(read_video(path), colours, strict=True):
        assert np.abs(frame - np.array(colour)).max() <= 2


@pytest.mark.parametrize("room", [0.1, 0.6, 0.99])
def test_a_full_disk_is_reported_whenever_it_strikes(lab, room):
    resource = pytest.importorskip("resource")
    frames, path = lab.textured(20), lab.root / "a.mp4"
    write_video(path, frames, 30)
    size, limits = path.stat().st_size, resource.getrlimit(resource.RLIMIT_FSIZE)
    path.unlink()
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(room * size), limits[1]))
    try:
        with pytest.raises(Blur3dError, match=r"cannot write .*/a\.mp4"):
            write_video(path, frames, 30)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(lab.root.iterdir())


def test_a_failed_write_leaves_nothing(lab):
    def frames():
        yield from lab.greys(2)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_video(lab.root / "a.mp4", frames(), 30)
    with pytest.raises(Blur3dError, match="no frames"):
        write_video(lab.root / "a.mp4", [], 30)
    assert not list(lab.root.iterdir())
