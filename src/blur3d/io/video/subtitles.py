"""Carrying subtitles into a result, as text that its container can hold."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import cast

import av
from av.container import OutputContainer
from av.stream import Stream
from av.subtitles.stream import SubtitleStream
from av.subtitles.subtitle import AssSubtitle

from blur3d.io.video.container import opened
from blur3d.io.video.excerpt import Excerpt
from blur3d.io.video.location import tells_location
from blur3d.io.video.packets import new_packet
from blur3d.io.video.probe import VideoInfo

CODECS = {"mp4": "mov_text", "mov": "mov_text", "matroska": "subrip", "webm": "webvtt"}
_MARKED_UP = ("ass", "subrip", "webvtt")
"""Their packets are text and nothing else, so Matroska takes them as they are, with styles."""
_MILLISECOND = Fraction(1, 1000)
_PLAIN_STYLE = b"[V4+ Styles]\nFormat: Name, Fontname, Fontsize, PrimaryColour, Alignment\n"
_PLAIN_STYLE += b"Style: Default,Arial,16,&Hffffff,2\n"


@dataclass(frozen=True)
class Cue:
    start_s: Fraction
    end_s: Fraction
    stored: bytes
    text: bytes
    """Without styles."""


def read_cues(info: VideoInfo, index: int) -> list[Cue] | None:
    """None if the track is not text: pictures or binary records might hold anything."""
    with opened(info.path) as container:
        stream, cues = container.streams[index], []
        if _codec(stream) not in (*_MARKED_UP, "mov_text", "text"):
            return None
        for packet in info.timeline.track.packets(container, stream):
            if packet.size and packet.pts is not None:
                try:
                    lines = cast(list[AssSubtitle], packet.decode())
                except av.FFmpegError:
                    return None
                text = b"\n".join(line.dialogue for line in lines)
                if re.search(b"[\0-\10\16-\37]", text):
                    return None
                start_s, shown_s = (
                    t * packet.time_base for t in (packet.pts, packet.duration or 0)
                )
                cues += [Cue(start_s, start_s + shown_s, bytes(packet), text)] * bool(text)
        return cues


def holds_location(stream: Stream, cues: list[Cue]) -> bool:
    header = stream.codec_context.extradata if stream.codec_context else None
    texts = [header or b"", *(b"%b\n%b" % (c.stored, c.text) for c in cues)]
    return any(map(tells_location, texts))


def add_subtitles(
    target: OutputContainer, source: Stream, cues: list[Cue], excerpt: Excerpt
) -> tuple[Stream, Iterator[av.Packet]]:
    """A stream, and its packets."""
    codec = CODECS[target.format.name]
    if copied := codec == "subrip" and _codec(source) in _MARKED_UP:
        stream = target.add_stream_from_template(source, opaque=True)
    else:
        stream = cast(SubtitleStream, target.add_stream(codec))
        stream.codec_context.subtitle_header = _PLAIN_STYLE
        stream.time_base = stream.codec_context.time_base = _MILLISECOND
    spans = [
        (excerpt.span(cue.start_s, cue.end_s), cue.stored if copied else cue.text) for cue in cues
    ]
    shown = [(round(s[0] * 1000), round(s[1] * 1000), data) for s, data in spans if s]
    samples = _one_at_a_time(shown) if codec == "mov_text" else shown
    return stream, (new_packet(data, _MILLISECOND, a, b - a) for a, b, data in samples)


def _one_at_a_time(cues: list[tuple[int, int, bytes]]) -> Iterator[tuple[int, int, bytes]]:
    """MP4's samples cannot overlap, so each holds all lines that show, after their length."""
    times = sorted({time for cue in cues for time in cue[:2]})
    waiting, showing = sorted(cues, key=lambda cue: cue[0])[::-1], []
    for start, end in pairwise(times):
        while waiting and waiting[-1][0] <= start:
            showing.append(waiting.pop())
        if showing := [cue for cue in showing if cue[1] > start]:
            text = b"\n".join(cue[2] for cue in showing)[:0xFFFF]
            yield start, end, len(text).to_bytes(2) + text


def _codec(stream: Stream) -> str | None:
    return stream.codec_context.codec.canonical_name if stream.codec_context else None
