"""No result holds the source's location, wherever it was stored."""

import io
import struct

import av
import numpy as np
import pytest
from av.stream import Disposition
from PIL import Image

from blur3d.io.video import copy_video, left_out, probe_video, read_video
from blur3d.io.video.location import tells_location

PLACE = "+48.8577+002.2950/"
SECRET = b"\x30\x01\x33\x01\xd5\x11\x64\x02\x01\x11\x07\x2a"
"""Stands for a maker's binary record."""
NOTE = SECRET + PLACE.encode()
AVCHD = bytes.fromhex("17ee8c60f84d11d98cd60800200c9a66") + b"MDPM" + SECRET


def assert_gone(lab, source, *names):
    """Also that the pictures are the same, and that the user is told."""
    assert SECRET in source.read_bytes() or b"48.857" in source.read_bytes()
    info = probe_video(source)
    for suffix in (".mp4", ".mkv"):
        for result in (lab.rewritten(info, f"b{suffix}"), lab.copied(info, f"c{suffix}")):
            for trace in (SECRET, b"48.857", b"loci", b"\xa9xyz"):
                assert trace not in result.read_bytes()
            assert set(names) <= set(left_out(info, result))
    result = lab.root / "d.mkv"
    assert copy_video(result, info)
    np.testing.assert_array_equal(list(read_video(result)), list(read_video(source)))


def jpeg_with_notes(data):
    segments = [
        (0xE1, b"Exif\0\0"),
        (0xE1, b"http://ns.adobe.com/xap/1.0/\0"),
        (0xE7, b""),
        (0xFE, b""),
    ]
    notes = (
        struct.pack(">2BH", 255, kind, 2 + len(head + NOTE)) + head + NOTE
        for kind, head in segments
    )
    return data[:2] + b"".join(notes) + data[2:] + NOTE


@pytest.mark.parametrize(
    "text",
    [
        PLACE,
        "+4851.46+00217.70/",
        "GPS(2.29,48.85,19) BAROMETER:12",
        "HOME(2.29,48.85)",
        "[latitude : 48.85] [longtitude : 2.29]",
        "48.857700, -2.295000",
        "48,8577 2,2950",
        "48°51'27.7\"N 2°17'42.0\"E",
        "N48.857 E2.295 54km/h",
        "48.857N, 2.295E",
        "$GPRMC,123519,A,4851.462,N,00217.700,E",
        "geo:48.8,2.2",
    ],
)
def test_coordinates_are_recognised(text):
    assert tells_location(text)


@pytest.mark.parametrize(
    "text",
    [
        "2024-05-01T10:20:30.000000Z",
        "240.000000",
        "It is 30° C, 5 late",
        "Home 2, away 1",
        "1:02.3456",
    ],
)
def test_ordinary_text_is_not(text):
    assert not tells_location(text)


@pytest.mark.parametrize(
    ("name", "key", "muxing"),
    [
        ("a.mov", "location", {}),
        ("a.mov", "com.apple.quicktime.location.ISO6709", {"movflags": "use_metadata_tags"}),
        ("a.mkv", "RECORDING_LOCATION", {}),
        ("a.mp4", "title", {}),
        ("a.mp4", "comment", {}),
    ],
)
def test_in_a_tag(lab, name, key, muxing):
    assert_gone(lab, lab.video(name, 4, tags={key: PLACE}, muxing=muxing), "the location")


def test_in_boxes_of_an_mp4(lab):
    path = lab.video("a.mp4", 4, tags={"location": PLACE})
    assert b"loci" in path.read_bytes()
    xmp = bytes.fromhex("be7acfcb97a942e89c71999491e3afac") + b"<exif:GPSLatitude>48.8577N"
    with path.open("ab") as file:
        for name, content in ((b"uuid", xmp), (b"free", NOTE), (b"gps ", NOTE)):
            file.write((8 + len(content)).to_bytes(4) + name + content)
    assert_gone(lab, path, "the location")


def test_in_the_titles_of_tracks_and_chapters(lab):
    sound, chapters = lab.sound(seconds=0.1, title=PLACE, gps=PLACE), [(0, 100, PLACE)]
    path = lab.packed("a.mkv", lab.video("plain.mp4", 4), sound, chapters=chapters)
    assert_gone(lab, path, "the location")
    assert lab.chapters(lab.root / "d.mkv") == [(0, 100, None)]


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "bin_data"), ("a.ts", "klv")])
def test_in_a_data_track(lab, name, codec):
    path = lab.packed(name, lab.video("plain.mp4", 4), lab.records(b"GPS5" + NOTE, codec))
    assert_gone(lab, path, "a data track (such as GPS or gyroscope)")


@pytest.mark.parametrize(
    ("name", "codec", "text", "named"),
    [
        ("a.mp4", "mov_text", "ISO 100, GPS (2.295, 48.857, 19)", "tell the location"),
        ("a.mkv", "subrip", "<font size='36'>[latitude: 48.857]</font>", "tell the location"),
        ("a.mkv", "ass", "{48.8577 2.2950}Paris", "tell the location"),
        ("a.mp4", "mov_text", "48.857\1\2\3", "are not text"),
    ],
)
def test_in_subtitles(lab, name, codec, text, named):
    drone = lab.subtitles([(0, 30, "waiting"), (30, 60, text)], codec)
    words = lab.subtitles([(0, 90, "Take off")], codec)
    assert_gone(
        lab, lab.packed(name, lab.video("plain.mp4", 4), drone, words), f"subtitles that {named}"
    )
    assert lab.cues(lab.root / "d.mkv") == [(0, 90, "Take off")]


def test_in_a_cover_or_an_attached_file(lab):
    Image.new("RGB", (16, 16)).save(file := io.BytesIO(), "JPEG")
    cover, plain = jpeg_with_notes(file.getvalue()), lab.video("plain.mp4", 4)
    assert_gone(
        lab, lab.packed("a.mp4", plain, lab.picture(cover, (16, 16), Disposition.attached_pic))
    )
    files = ("cover.jpg", "image/jpeg", cover), ("track.ttf", "font/ttf", NOTE)
    path = lab.packed("a.mkv", plain, *(lab.attachment(*file) for file in files))
    assert_gone(lab, path, "an attached file")


@pytest.mark.parametrize("name", ["a.mp4", "a.mts"])
@pytest.mark.parametrize(
    ("codec", "head"),
    [("libx264", b"\6"), ("libx265", b"\x4e\1"), ("libx265", b"\x50\1"), ("libx264", b"\x1e")],
)
def test_in_the_units_of_h264_and_hevc(lab, name, codec, head):
    unit = head + bytes([5, len(AVCHD)]) + AVCHD + bytes([4, len(NOTE)]) + NOTE + b"\x80"
    unit = len(unit).to_bytes(4) + unit
    edit = (lambda data: data + unit) if head == b"\x50\1" else lambda data: unit + data
    assert_gone(lab, lab.packed(name, lab.video("plain.mp4", 4, codec=codec), edit=edit))


@pytest.mark.parametrize(
    ("codec", "layout", "edit"),
    [
        ("mjpeg", "yuvj420p", jpeg_with_notes),
        (
            "mpeg2video",
            "yuv420p",
            lambda data: data.replace(b"\0\0\1\1", b"\0\0\1\xb2" + NOTE + b"\0\0\1\1"),
        ),
        ("mpeg4", "yuv420p", lambda data: b"\0\0\1\xb2" + NOTE + data),
        (
            "libsvtav1",
            "yuv420p",
            lambda data: bytes([0x2A, len(NOTE) + 2, 6]) + NOTE + b"\x80" + data,
        ),
    ],
)
def test_in_the_frames_of_other_codecs(lab, codec, layout, edit):
    plain = lab.video("plain.mkv", lab.textured(4, (64, 64)), codec=codec, layout=layout)
    assert_gone(lab, lab.packed("a.mkv", plain, edit=edit))


def test_a_codec_whose_notes_are_unknown_is_encoded_anew(lab):
    plain = lab.video("plain.mov", 4, codec="png", layout="rgb24")
    info = probe_video(lab.packed("a.mov", plain, edit=lambda data: data + NOTE))
    assert not copy_video(lab.root / "b.mov", info)
    assert SECRET not in (lab.root / "b.mov").read_bytes()


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libx264", {"x264-params": "open-gop=1:pic-struct=1"}),
        ("libx265", {"x265-params": "max-cll=1000,400:hdr10=1"}),
        ("mpeg4", {}),
    ],
)
def test_packets_without_notes_are_copied_byte_for_byte(lab, codec, options):
    def content(path):
        with av.open(path) as container:
            header = container.streams.video[0].codec_context.extradata
            return len(header), [bytes(packet) for packet in container.demux(video=0)]

    source = lab.video("a.mp4", codec=codec, options=options)
    assert content(lab.copied(probe_video(source), "b.mp4")) == content(source)
