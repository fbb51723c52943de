"""Putting a result together by stream copy, with its source's sound and metadata."""

import heapq
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import chain, pairwise
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from blur3d.errors import Blur3dError
from blur3d.io.video.container import MUXERS, created, is_broadcast, opened
from blur3d.io.video.display import UPRIGHT
from blur3d.io.video.encoders import check_writable
from blur3d.io.video.probe import CAPTURE_RATE_TAG, VideoInfo, probe_video
from blur3d.io.video.read import read_stored
from blur3d.io.video.sound import add_sound, holds, sound_packets
from blur3d.io.video.timeline import labelled
from blur3d.io.video.write import write_part

_KEPT_TAGS = ("creation_time", "title", "artist", "copyright", "timecode", CAPTURE_RATE_TAG)
"""A list of what stays, because makers hide the location under many names."""


def join_parts(path: Path, info: VideoInfo, parts: Sequence[Path], *, slow: int = 1) -> None:
    """Joins what `write_part` wrote, in order. Slow motion has no sound and no timecode."""
    check_writable(info, path)
    with opened(parts[0]) as first:
        template = first.streams.video[0]
        packets = chain.from_iterable(_part_packets(part, info, template) for part in parts)
        _mux(path, info, template, _with_durations(packets, info, slow), slow)


def copy_video(path: Path, info: VideoInfo) -> None:
    """The source's own packets in the container that `path` names.

    Where that cannot hold them, or would show frames that an edit hid, they are encoded anew.
    """
    check_writable(info, path)
    with opened(info.path) as source:
        template = source.streams.video[0]
        muxer = MUXERS[path.suffix.lower()]
        # Reordered frames without times of showing can go only where none are stored.
        timed = muxer == "avi" or np.array_equal(info.timeline.labels, info.timeline.stamps)
        if copied := timed and holds(muxer, template):
            _mux(path, info, template, _source_packets(source, info), 1)
    if not (copied and _shows_the_same(probe_video(path), info)):
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
            part = Path(folder, "whole.nut")
            write_part(part, info, ((frame, None, frame.time) for frame in read_stored(info)), path)
            join_parts(path, info, [part])


def _shows_the_same(copy: VideoInfo, source: VideoInfo) -> bool:
    return (copy.frame_count, copy.display, copy.coding) == (
        source.frame_count,
        source.display,
        source.coding,
    )


def _source_packets(source: InputContainer, info: VideoInfo) -> Iterator[av.Packet]:
    """Matroska stores no decoding times, so the first few are missing and are counted back."""
    step = max(round(1 / info.timeline.rate / info.timeline.time_base), 1)
    packets, leading = (packet for packet in labelled(source) if packet.size), []
    for packet in packets:
        leading.append(packet)
        if packet.dts is not None:
            break
    known = leading[-1].dts
    dts = (int(info.timeline.stamps[0]) if known is None else known) - len(leading) * step
    for packet in chain(leading, packets):
        packet.dts = dts = dts + step if packet.dts is None else max(packet.dts, dts + 1)
        yield packet


def _part_packets(part: Path, info: VideoInfo, template: av.VideoStream) -> Iterator[av.Packet]:
    time_base, start = info.timeline.time_base, int(info.timeline.stamps[0])
    with opened(part) as container:
        stream = container.streams.video[0]
        if stream.codec_context.extradata != template.codec_context.extradata:
            raise Blur3dError(f"{part} was encoded unlike the first part; delete it and run again")
        for packet in container.demux(stream):
            if packet.pts is not None and packet.time_base:
                packet.pts = packet.dts = start + round(packet.pts * packet.time_base / time_base)
                packet.time_base = time_base
                yield packet


def _with_durations(
    packets: Iterable[av.Packet], info: VideoInfo, slow: int
) -> Iterator[av.Packet]:
    last = info.timeline.end - int(info.timeline.stamps[-1])
    for packet, following in pairwise(chain(packets, [None])):
        assert packet is not None
        packet.duration = last if following is None else (following.pts or 0) - (packet.pts or 0)
        if packet.duration <= 0:
            raise ValueError("parts must be in order, and must not overlap")
        yield packet


def _mux(
    path: Path, info: VideoInfo, template: av.VideoStream, packets: Iterator[av.Packet], slow: int
) -> None:
    muxer, time_base = MUXERS[path.suffix.lower()], info.timeline.time_base
    with opened(info.path) as source:
        tags = _tags(source, slow)
        options = {}
        if muxer in ("mp4", "mov"):
            scale = str(time_base.denominator)
            options = {"video_track_timescale": scale, "movie_timescale": scale}
            options["movflags"] = "+use_metadata_tags" * (CAPTURE_RATE_TAG in tags)
        start_s = Fraction(source.start_time or 0, av.time_base) if is_broadcast(source) else 0
        with created(path, muxer, options) as target:
            target.metadata.update(tags)
            video = target.add_stream_from_template(template, opaque=True)
            _describe(video, info)
            if muxer == "mov" and template.codec_context.name == "prores":
                # ProRes names its profile there.
                video.codec_context.codec_tag = template.codec_context.codec_tag
            tracks = [_for(video, packets)]
            for sound in source.streams.audio if slow == 1 else ():
                if sound.codec_context is not None:
                    tracks.append(sound_packets(info.path, sound.index, add_sound(target, sound)))
            for packet in heapq.merge(*tracks, key=_seconds):
                shift = round(start_s / (packet.time_base or 1))
                packet.pts, packet.dts = (packet.pts or 0) - shift, (packet.dts or 0) - shift
                target.mux(packet)


def _describe(video: av.VideoStream, info: VideoInfo) -> None:
    video.time_base = info.timeline.time_base
    codec = video.codec_context
    codec.framerate = info.timeline.rate
    info.coding.tag(codec)
    if info.display.pixel_aspect != 1:
        codec.sample_aspect_ratio = info.display.pixel_aspect
    if info.display.matrix != UPRIGHT:
        video.set_display_matrix(info.display.matrix)
    if codec.name == "hevc" and video.container.format.name in ("mp4", "mov"):
        codec.codec_tag = "hvc1"  # Apple's players refuse FFmpeg's default.


def _tags(source: InputContainer, slow: int) -> dict[str, str]:
    found = source.streams.video[0].metadata | source.metadata
    tags = {key.lower(): value for key, value in found.items() if key.lower() in _KEPT_TAGS}
    if slow > 1:
        tags.pop("timecode", None)
        tags.pop(CAPTURE_RATE_TAG, None)
    return tags


def _for(stream: av.VideoStream, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
    for packet in packets:
        packet.stream = stream
        yield packet


def _seconds(packet: av.Packet) -> Fraction:
    return (packet.dts or 0) * Fraction(packet.time_base or 0)
