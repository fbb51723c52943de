"""What a result keeps of all that lies beside the video, whole or in an excerpt."""

import io

import av
import numpy as np
import pytest
from av.stream import Disposition
from PIL import Image

from blur3d.errors import Blur3dError
from blur3d.io.video import left_out, probe_video, read_video
from blur3d.io.video.tags import later_timecode

CUES = [(0, 100, "before"), (200, 400, "déjà vu"), (500, 900, "two")]
CHAPTERS = [(0, 200, "run-up"), (200, 600, "jump"), (600, 1000, "landing")]
FONT = b"OTTO" + bytes(60)


def jpeg(size):
    Image.new("RGB", size, (200, 30, 30)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def film(lab, suffix, sound="aac"):
    codec = "subrip" if suffix == ".mkv" else "mov_text"
    extras = (
        lab.sound(sound, beep_s=0.5, language="deu", role=Disposition.comment),
        lab.sound(sound, beep_s=0.6, language="fra", title="Stade", role=Disposition.default),
        lab.subtitles(CUES, codec, Disposition.forced, language="fra"),
    )
    plain = lab.video("plain.mp4", 30)
    tags = {"timecode": "01:02:03:25"}
    return probe_video(lab.packed(f"a{suffix}", plain, *extras, chapters=CHAPTERS, tags=tags))


@pytest.mark.parametrize(("make", "source"), [("rewritten", ".mp4"), ("copied", ".mkv")])
@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm"])
def test_sound_subtitles_and_chapters_stay(lab, make, source, suffix):
    info = film(lab, source)
    result = getattr(lab, make)(info, f"b{suffix}")
    assert lab.cues(result) == lab.cues(info.path)
    assert [cue[2] for cue in lab.cues(result)] == [cue[2] for cue in CUES]
    assert lab.chapters(result) == CHAPTERS
    assert lab.beep_s(result, 1) == pytest.approx(lab.beep_s(info.path, 1), abs=2e-3)
    with av.open(result) as container:
        first, second = container.streams.audio
        (subtitles,) = container.streams.subtitles
        assert first.language in ("deu", "ger")
        assert second.language == subtitles.language == "fra"
        assert "Stade" in second.metadata.values()
        assert [bool(s.disposition & Disposition.default) for s in (first, second)] == [False, True]
        if suffix in (".mp4", ".mkv"):
            assert first.disposition & Disposition.comment
            assert subtitles.disposition & Disposition.forced
    assert left_out(info, result) == []


@pytest.mark.parametrize(
    ("source", "sound", "suffix"),
    [
        (".mp4", "aac", ".mp4"),
        (".mp4", "aac", ".mkv"),
        (".mp4", "aac", ".webm"),
        (".mov", "pcm_s24le", ".mov"),
        (".mov", "pcm_s16le", ".mkv"),
    ],
)
def test_an_excerpt_starts_at_zero_with_its_own_stretch_of_all(lab, source, sound, suffix):
    info = film(lab, source, sound)
    result = lab.rewritten(info, f"b{suffix}", range(9, 21))
    assert lab.numbers(read_video(result)) == list(range(9, 21))
    assert [f.time for f in lab.decode(result)] == pytest.approx(np.arange(12) / 30, abs=1e-3)
    assert lab.beep_s(result) == pytest.approx(0.2, abs=2e-3)
    assert lab.cues(result) == [(0, 100, "déjà vu"), (200, 400, "two")]
    assert lab.chapters(result) == [(0, 300, "jump"), (300, 400, "landing")]
    with av.open(result) as container:
        assert container.duration / av.time_base == pytest.approx(0.4, abs=0.03)
        tags = container.metadata | container.streams.video[0].metadata
    assert "01:02:04:04" in tags.values()


def test_an_old_cameras_sound_stays_in_its_avi(lab):
    source = lab.video("a.avi", 15, codec="mjpeg", layout="yuvj420p", sound="adpcm_ms")
    result = lab.copied(probe_video(source), "b.avi")
    assert lab.beep_s(result) == pytest.approx(0.2, abs=2e-3)


@pytest.mark.parametrize("name", ["a.mts", "a.avi", "a.mkv"])
def test_an_excerpt_is_in_step_whatever_the_clock(lab, name):
    info = probe_video(lab.video(name, 15, sound="ac3", codec="mpeg4"))
    result = lab.rewritten(info, "b.mp4", range(3, 12))
    assert lab.decode(result)[0].time == 0
    assert lab.beep_s(result) == pytest.approx(lab.beep_s(info.path) - 0.1, abs=2e-3)


def test_slow_motion_slows_subtitles_and_chapters(lab):
    info, frames = film(lab, ".mp4"), range(9, 21)
    result = lab.rewritten(info, "b.mp4", frames, slow=2)
    assert [f.time for f in lab.decode(result)] == pytest.approx(np.arange(24) / 30)
    assert lab.cues(result) == [(0, 200, "déjà vu"), (400, 800, "two")]
    assert lab.chapters(result) == [(0, 600, "jump"), (600, 800, "landing")]
    assert left_out(info, result, slow=2, frames=frames) == ["the sound"]
    assert left_out(info, None) == ["the sound", "the subtitles", "the chapters"]


@pytest.mark.parametrize("frames", [range(0), range(5, 13), range(-1, 4), range(0, 8, 2)])
def test_frames_that_are_not_there_are_refused(lab, frames):
    with pytest.raises(Blur3dError, match="has 12 frames"):
        lab.copied(probe_video(lab.video("a.mp4")), "b.mp4", frames)


def test_drop_frame_timecode_counts_as_ntsc_does():
    codes = ["00:08:59;28"]
    while len(codes) < 4000:
        minutes, rest = divmod(
            1 + np.dot([int(codes[-1][n : n + 2]) for n in (3, 6, 9)], (1800, 30, 1)), 1800
        )
        rest = 2 if rest == 0 and minutes % 10 else rest
        codes.append(f"00:{minutes:02}:{rest // 30:02};{rest % 30:02}")
    assert [later_timecode(codes[0], n, 30) for n in range(4000)] == codes


def test_styles_stay_in_matroska_and_lines_that_overlap_in_mp4(lab):
    cues = [(0, 200, r"{\i1}one"), (100, 300, "two")]
    info = probe_video(lab.packed("a.mkv", lab.video("plain.mp4"), lab.subtitles(cues, "ass")))
    assert rb"{\i1}one" in lab.copied(info, "b.mkv").read_bytes()
    expected = [(0, 100, "one"), (100, 200, "one\ntwo"), (200, 300, "two")]
    assert lab.cues(lab.copied(info, "b.mp4")) == expected


@pytest.mark.parametrize(("make", "suffix"), [("rewritten", ".mp4"), ("copied", ".mkv")])
@pytest.mark.parametrize(
    ("name", "role"), [("a.mkv", 0), ("a.mp4", 0), ("a.mp4", Disposition.attached_pic)]
)
def test_a_large_first_picture_is_the_cover_and_not_the_video(lab, make, suffix, name, role):
    cover = lab.picture(jpeg((96, 80)), (96, 80), role)
    info = probe_video(lab.packed(name, lab.video("plain.mp4", 6), first=[cover]))
    result = getattr(lab, make)(info, f"b{suffix}")
    assert lab.numbers(read_video(result)) == list(range(6))
    with av.open(result) as container:
        _, kept = container.streams.video
        assert kept.disposition & Disposition.attached_pic
        pixels = next(container.decode(kept)).to_ndarray(format="rgb24")
    np.testing.assert_allclose(pixels, np.full((80, 96, 3), (200, 30, 30)), atol=4)
    assert left_out(info, result) == []
    assert left_out(info, lab.root / "b.mov") == ["the cover picture"]


@pytest.mark.parametrize(("make", "suffix"), [("rewritten", ".mp4"), ("copied", ".mkv")])
def test_a_preview_is_not_the_video_and_stays_beside_it(lab, make, suffix):
    preview = lab.other_video(lab.greys(12, (16, 24))[::-1])
    info = probe_video(lab.packed("a.mkv", lab.video("plain.mp4"), first=[preview]))
    result = getattr(lab, make)(info, f"b{suffix}")
    assert lab.numbers(read_video(result)) == list(range(12))
    with av.open(result) as container:
        other = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=1)]
    assert lab.numbers(other) == list(range(12))[::-1]
    assert left_out(info, result, frames=range(2, 8)) == ["another video stream"]


def test_fonts_stay_attached_and_other_files_are_named(lab):
    files = [("a.otf", "font/otf", FONT), *((f"{n}.txt", "text/plain", b"words") for n in "ab")]
    extras = (lab.attachment(*file) for file in files)
    info = probe_video(lab.packed("a.mkv", lab.video("plain.mp4"), *extras))
    with av.open(result := lab.copied(info, "b.mkv")) as container:
        assert [(s.name, s.data) for s in container.streams.attachments] == [("a.otf", FONT)]
    assert left_out(info, result) == ["an attached file (×2)"]
    assert left_out(info, lab.copied(info, "b.mp4")) == ["an attached file (×3)"]


def test_other_tags_are_named(lab):
    tags = {"title": "Jump", "com.apple.quicktime.model": "One", "comment": "windy"}
    info = probe_video(lab.video("a.mov", tags=tags, muxing={"movflags": "use_metadata_tags"}))
    assert left_out(info, lab.root / "b.mov") == ["tags (model, comment)"]


@pytest.mark.parametrize("source", ["a.mkv", "a.ts"])
@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm"])
def test_one_frame_after_all_sound_and_subtitles_is_a_video(lab, source, suffix):
    extras = [lab.sound(seconds=0.1), *[lab.subtitles(CUES[:1])] * (source == "a.mkv")]
    info = probe_video(lab.packed(source, lab.video("plain.mp4", 20), *extras))
    assert lab.numbers(read_video(lab.copied(info, f"b{suffix}", range(18, 19)))) == [18]
