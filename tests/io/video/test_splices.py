"""No frame is lost where recordings were joined or edited, or where a clock starts oddly."""

import struct

import numpy as np
import pytest

from blur3d.errors import Blur3dError
from blur3d.io.video import probe_video, read_video

WRAP = 2**33 // 3000
"""The frame at which a transport stream's clock runs over."""
FRAGMENTS = {"movflags": "delay_moov+frag_keyframe+empty_moov"}


def joined(lab, suffix, starts, count=12, each=(), **options):
    frames, path = lab.greys(count * len(starts)), lab.root / f"joined{suffix}"
    with path.open("wb") as file:
        for n, start in enumerate(starts):
            own, stamps = frames[n * count :][:count], range(start, start + count)
            settings = options | (each[n] if each else {})
            file.write(lab.video(f"{n}{suffix}", own, stamps=stamps, **settings).read_bytes())
    return path


def assert_whole(lab, path, numbers):
    """In any order of reading, at a steady rate, and in both kinds of result."""
    info, numbers = probe_video(path), list(numbers)
    assert lab.numbers(read_video(path)) == numbers
    backwards = range(len(numbers))[::-5]
    assert lab.numbers(read_video(path, backwards, info)) == numbers[::-5]
    np.testing.assert_allclose(np.diff(info.times), 1 / 30, atol=2e-3)
    for result in (
        lab.rewritten(info, "b.mp4"),
        lab.copied(info, "c.mp4"),
        lab.copied(info, "c.mkv"),
    ):
        assert lab.numbers(read_video(result)) == numbers
        assert 0 <= lab.decode(result)[0].time < 0.07


@pytest.mark.parametrize(
    "starts", [(3, 15, 27), (3, 3, 3), (90_000, 3, 500), (3, 40_000, 9), (WRAP - 17, WRAP - 5)]
)
@pytest.mark.parametrize(("suffix", "codec"), [(".ts", "libx264"), (".m2ts", "mpeg2video")])
def test_joined_transport_streams_play_on(lab, starts, suffix, codec):
    path = joined(lab, suffix, starts, codec=codec, options={"bf": "2", "qmax": "4"})
    assert_whole(lab, path, range(12 * len(starts)))


def test_recordings_of_other_settings_join_too(lab):
    each = [{"options": {"bf": "3"}}, {"options": {"bf": "0"}}, {}]
    assert_whole(lab, joined(lab, ".ts", (3, 3, 3), each=each), range(36))


@pytest.mark.parametrize("suffix", [".ts", ".mp4", ".flv", ".wmv"])
def test_a_recording_that_ffmpeg_passes_over_is_not_lost_in_silence(lab, suffix):
    each = [{}, {"muxing": {"mpegts_start_pid": "400"} if suffix == ".ts" else {}}]
    with pytest.raises(Blur3dError, match="several recordings end to end"):
        probe_video(joined(lab, suffix, (3, 3), each=each))


def test_two_programmes_side_by_side_are_no_such_loss(lab):
    path = lab.packed("a.ts", lab.video("a.mp4"), lab.other_video(lab.greys(12, (16, 24))))
    assert lab.numbers(read_video(path)) == list(range(12))


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        (".mpg", {"codec": "mpeg2video", "options": {"qmax": "2"}}),
        (".mkv", {}),
        (".mp4", {"muxing": {"movflags": "frag_keyframe+empty_moov+default_base_moof"}}),
    ],
)
def test_a_clock_may_start_anew_in_other_containers(lab, suffix, options):
    assert_whole(lab, joined(lab, suffix, (0, 0), **options), range(24))


def test_sound_follows_its_own_recording(lab):
    path = lab.root / "joined.ts"
    first = lab.packed("0.ts", lab.video("0.mp4", 15), lab.sound(seconds=0.55, beep_s=1))
    second = lab.packed("1.ts", lab.video("1.mp4", 15), lab.sound(seconds=0.5, beep_s=0.2))
    path.write_bytes(first.read_bytes() + second.read_bytes())
    info, late_s = probe_video(path), lab.beep_s(second)
    assert lab.beep_s(lab.copied(info, "b.mp4")) == pytest.approx(0.5 + late_s, abs=2e-3)
    assert lab.beep_s(lab.copied(info, "b.mkv", range(15, 30))) == pytest.approx(late_s, abs=2e-3)


@pytest.mark.parametrize("frame", [2, 5])
def test_a_transport_stream_that_lost_packets_is_still_refused(lab, frame):
    noise = np.random.default_rng(0).integers(0, 255, (12, 64, 64, 3), np.uint8)
    path = lab.video("a.ts", list(noise), options={"bf": "0", "qp": "10", "sc_threshold": "0"})
    data = path.read_bytes()
    starts = [at for at in range(0, len(data), 188) if data[at + 1 : at + 3] == b"\x41\0"]
    path.write_bytes(data[: starts[frame] + 2 * 188] + data[starts[frame] + 4 * 188 :])
    with pytest.raises(Blur3dError, match=r"a\.ts is (truncated|damaged)"):
        list(read_video(path))


@pytest.mark.parametrize("sound", [None, "aac"])
@pytest.mark.parametrize("reordered", ["0", "2"])
def test_frames_before_zero_are_shown(lab, sound, reordered):
    path = lab.video(
        "a.mp4", 24, stamps=range(-8, 16), muxing=FRAGMENTS, sound=sound, options={"bf": reordered}
    )
    assert_whole(lab, path, range(24))
    if sound:
        result = lab.rewritten(probe_video(path), "b.mp4")
        assert lab.beep_s(result) == pytest.approx(lab.beep_s(path), abs=2e-3)


@pytest.mark.parametrize("reordered", ["0", "2"])
@pytest.mark.parametrize(
    "edits", [[(0, 9)], [(2, 7), (15, 7)], [(14, 8), (1, 8)], [(0, 8), (3, 8)]], ids=str
)
def test_an_edit_list_decides_what_shows(lab, edits, reordered):
    scales = {"video_track_timescale": "30", "movie_timescale": "30"}
    path = lab.video("a.mp4", 24, muxing=scales, options={"bf": reordered})
    data = bytearray(path.read_bytes())
    at = data.index(b"elst") + 8
    (delay,) = struct.unpack_from(">i", data, at + 8)
    rows = (struct.pack(">3i", count, first + delay, 1 << 16) for first, count in edits)
    data[at : at + 16] = len(edits).to_bytes(4) + b"".join(rows)
    for box in (b"moov", b"trak", b"edts", b"elst"):
        size = data.index(box) - 4
        data[size : size + 4] = (
            int.from_bytes(data[size : size + 4]) + 12 * len(edits) - 12
        ).to_bytes(4)
    path.write_bytes(data)
    assert_whole(lab, path, [n for first, count in edits for n in range(first, first + count)])


def test_a_recorded_live_stream_starts_at_zero(lab):
    assert_whole(lab, lab.video("a.flv", stamps=range(9000, 9012)), range(12))
