"""What of a source's container goes into a result beside the video, and what is left out."""

import io
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer
from av.stream import AttachmentStream, Disposition, Stream

from blur3d.io.video import subtitles
from blur3d.io.video.container import MUXERS, opened
from blur3d.io.video.copying import add_video, can_copy, scrubbed
from blur3d.io.video.excerpt import Excerpt
from blur3d.io.video.location import tells_location
from blur3d.io.video.packets import new_packet, shift, with_decoding_times
from blur3d.io.video.probe import CAPTURE_RATE_TAG, VideoInfo
from blur3d.io.video.sound import add_sound, sound_packets
from blur3d.io.video.tags import describe_like, kept_chapters, kept_tags, lost_tags
from blur3d.io.video.timeline import decoded

Added = tuple[Stream, Iterator[av.Packet]]

_FONTS = {b"\0\1\0\0": "ttf", b"true": "ttf", b"OTTO": "otf", b"ttcf": "collection"}
_IN_THE_PICTURES = {
    "A53_CC": "the closed captions",
    "DOVI_METADATA": "the Dolby Vision data",
    "DYNAMIC_HDR_PLUS": "the HDR10 side data",
    "MASTERING_DISPLAY_METADATA": "the HDR10 side data",
    "SPHERICAL": "the 360° projection",
    "STEREO3D": "the stereo layout",
}


@dataclass
class Contents:
    """A plan for one result, good while `source` is open."""

    info: VideoInfo
    source: InputContainer
    muxer: str | None
    """None for a folder of pictures."""
    excerpt: Excerpt
    lost: list[str] = field(default_factory=list)
    _streams: list[tuple[Stream, Callable[[OutputContainer], Added]]] = field(default_factory=list)
    _files: list[tuple[str, str, bytes]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.tags = kept_tags(self.info, self.source, self.excerpt)
        for stream in self.source.streams:
            if stream.index != self.info.timeline.track.index:
                self.lost += filter(None, [self._plan(stream)])
        if self.source.chapters() and self.muxer in (None, "avi"):
            self.lost.append("the chapters")
        self.lost += lost_tags(self.source)

    def add_to(self, target: OutputContainer) -> list[Added]:
        target.metadata.update(self.tags)
        target.set_chapters(kept_chapters(self.source, self.excerpt))
        added = [add(target) for _, add in self._streams]
        for (source, _), (stream, _) in zip(self._streams, added, strict=True):
            describe_like(stream, source)
        for file in self._files:
            target.add_attachment(*file)
        return added

    def _plan(self, stream: Stream) -> str | None:
        """Plans for a stream, or names it as lost."""
        if isinstance(stream, av.AudioStream):
            if stream.codec_context is None or not stream.codec_context.sample_rate:
                return "sound in an unknown format"
            if not self.muxer or self.excerpt.slow > 1:
                return "the sound"
            self._streams.append((stream, partial(self._add_sound, stream)))
            return None
        if isinstance(stream, av.VideoStream):
            return self._plan_video(stream)
        if isinstance(stream, AttachmentStream):
            kind = _FONTS.get(stream.data[:4])
            if not kind or self.muxer != "matroska":
                return "an attached file"
            name = stream.name if stream.name and not tells_location(stream.name) else "font"
            self._files.append((name, f"font/{kind}", stream.data))
            return None
        if stream.type == "subtitle":
            return self._plan_subtitles(stream)
        # QuickTime stores the timecode and the chapters as tracks.
        is_chapters = stream.metadata.get("handler_name") == "SubtitleHandler"
        is_timecode = stream.name is None and "timecode" in stream.metadata
        if is_timecode or (is_chapters and self.source.chapters()):
            return None
        return "a data track (such as GPS or gyroscope)"

    def _plan_subtitles(self, stream: Stream) -> str | None:
        if self.muxer not in subtitles.CODECS:
            return "the subtitles"
        if (cues := subtitles.read_cues(self.info, stream.index)) is None:
            return "subtitles that are not text"
        if subtitles.holds_location(stream, cues):
            return "subtitles that tell the location"
        add = partial(subtitles.add_subtitles, source=stream, cues=cues, excerpt=self.excerpt)
        self._streams.append((stream, add))
        return None

    def _plan_video(self, stream: av.VideoStream) -> str | None:
        with opened(self.info.path) as container:
            packets = (p for p in container.demux(container.streams[stream.index]) if p.size)
            first, second = next(packets, None), next(packets, None)
            if first and not second:
                return self._plan_cover(stream, first)
        uncut = self.excerpt.whole and self.excerpt.slow == 1
        if not (uncut and self.muxer and self.muxer != "avi" and can_copy(self.muxer, stream)):
            return "another video stream"
        self._streams.append((stream, partial(self._add_video, stream)))
        return None

    def _plan_cover(self, stream: av.VideoStream, packet: av.Packet) -> str | None:
        """Only its pixels are taken. An MP4 with Android's tags has no place for it."""
        in_mp4 = self.muxer == "mp4" and CAPTURE_RATE_TAG not in self.tags
        frames = []
        if packet.stream and (in_mp4 or self.muxer == "matroska"):
            with suppress(av.FFmpegError):
                frames = packet.decode() + packet.stream.decode()
        if not frames:
            return "the cover picture"
        image = frames[0].to_image()
        image.save(file := io.BytesIO(), "JPEG", quality=95)
        if in_mp4:
            self._streams.append((stream, partial(_add_cover, image.size, file.getvalue())))
        else:
            self._files.append(("cover.jpg", "image/jpeg", file.getvalue()))
        return None

    def _add_sound(self, source: av.AudioStream, target: OutputContainer) -> Added:
        stream = add_sound(target, source)
        return stream, sound_packets(self.info, source.index, stream, self.excerpt)

    def _add_video(self, source: av.VideoStream, target: OutputContainer) -> Added:
        def packets() -> Iterator[av.Packet]:
            with opened(self.info.path) as container:
                own = self.info.timeline.track.packets(container, container.streams[source.index])
                for packet in with_decoding_times(scrubbed(source, own), 1):
                    shift(packet, -self.excerpt.start_s)
                    yield packet

        return add_video(target, source), packets()


def left_out(
    info: VideoInfo,
    output: Path | None,
    *,
    slow: int = 1,
    frames: range | None = None,
    copied: bool = False,
) -> list[str]:
    """What the source has and a result lacks, in plain words, such as "the location".

    Args:
        output: The video's name, or None for a folder of pictures.
        copied: Whether `copy_video` kept the source's packets, and what they carry.
    """
    if info.pictures:
        return []
    with opened(info.path) as source:
        muxer = MUXERS.get(output.suffix.lower()) if output else None
        lost = Contents(info, source, muxer, Excerpt.of(info, source, frames, slow)).lost
        first = next(decoded(info.timeline.track.labelled(source)))
        kinds = [kind.name for kind in first.side_data.keys()]  # noqa: SIM118
    inside = {_IN_THE_PICTURES.get(k) for k in kinds if not copied or k == "A53_CC"}
    counts = Counter([*lost, *sorted(filter(None, inside))])
    # "the sound" covers all of its tracks, but "a data track" only one.
    several = {name for name, count in counts.items() if count > 1 and name.startswith("a")}
    return [f"{name} (×{count})" if name in several else name for name, count in counts.items()]


def _add_cover(size: tuple[int, int], jpeg: bytes, target: OutputContainer) -> Added:
    stream = target.add_mux_stream("mjpeg", width=size[0], height=size[1])
    stream.disposition, stream.time_base = Disposition.attached_pic, Fraction(1, 1000)
    return stream, iter([new_packet(jpeg, Fraction(1, 1000))])
