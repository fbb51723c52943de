"""Putting a result together by stream copy, with what its source holds beside the video."""

import heapq
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from fractions import Fraction
from itertools import chain, pairwise
from pathlib import Path

import av
import numpy as np
from av.stream import Disposition, Stream

from blur3d.errors import Blur3dError
from blur3d.io.video.container import MUXERS, created, is_bare, opened
from blur3d.io.video.contents import Added, Contents
from blur3d.io.video.copying import add_video, can_copy, scrubbed
from blur3d.io.video.display import UPRIGHT
from blur3d.io.video.encoders import as_written, check_writable
from blur3d.io.video.excerpt import Excerpt, checked_frames
from blur3d.io.video.packets import fraction, shift, with_decoding_times
from blur3d.io.video.probe import CAPTURE_RATE_TAG, VideoInfo, probe_video
from blur3d.io.video.read import read_stored
from blur3d.io.video.tags import describe_like
from blur3d.io.video.write import write_part


def join_parts(
    path: Path,
    info: VideoInfo,
    parts: Sequence[Path],
    *,
    slow: int = 1,
    frames: range | None = None,
) -> None:
    """Joins what `write_part` wrote, in order.

    Args:
        slow: As the parts were written. Slow motion has no sound and no timecode.
        frames: The source's frames that the parts hold, if not all. The result starts at 0.
    """
    check_writable(info, path)
    timeline, last = info.timeline, checked_frames(info, frames)[-1]
    duration = int(np.diff([*timeline.stamps[last : last + 2], timeline.end])[0])
    with opened(parts[0]) as first:
        template = first.streams.video[0]
        packets = chain.from_iterable(_part_packets(part, info, template) for part in parts)
        _mux(path, info, template, _with_durations(packets, duration), slow, frames)


def copy_video(path: Path, info: VideoInfo, *, frames: range | None = None) -> bool:
    """The source's own pictures in the container that `path` names.

    They are encoded anew where it cannot hold them, where they might hide a location, and where
    only some are to show. Returns whether they were copied instead.
    """
    check_writable(info, path)
    shown = checked_frames(info, frames)
    if not info.pictures and len(shown) == info.frame_count and _copied(path, info, frames):
        return True
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        part = Path(folder, "whole.nut")
        write_part(part, info, ((f, None, f.time) for f in read_stored(info, shown)), path)
        join_parts(path, info, [part], frames=frames)
    return False


def _copied(path: Path, info: VideoInfo, frames: range | None) -> bool:
    """Writes the source's packets if it can, and tells whether they show what the source does."""
    timeline, muxer = info.timeline, MUXERS[path.suffix.lower()]
    with opened(info.path) as source:
        template = timeline.track.stream(source)
        # Reordered frames without times of showing can go only where none are stored.
        timed = muxer == "avi" or np.array_equal(timeline.labels, timeline.stamps)
        if not (timed and timeline.copyable and can_copy(muxer, template)):
            return False
        step = max(round(1 / timeline.rate / timeline.time_base), 1)
        packets = scrubbed(template, timeline.track.labelled(source))
        packets = _counted(packets, timeline.time_base) if is_bare(source) else packets
        _mux(path, info, template, with_decoding_times(packets, step), 1, frames)
    copy = probe_video(path)
    return all(
        getattr(copy, name) == getattr(info, name) for name in ("frame_count", "display", "coding")
    )


def _counted(packets: Iterable[av.Packet], time_base: Fraction) -> Iterator[av.Packet]:
    """A bare stream's labels count its frames; the other times are FFmpeg's guesses."""
    for packet in packets:
        packet.dts, packet.duration, packet.time_base = packet.pts, 1, time_base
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


def _with_durations(packets: Iterable[av.Packet], last: int) -> Iterator[av.Packet]:
    for packet, following in pairwise(chain(packets, [None])):
        assert packet is not None
        packet.duration = last if following is None else (following.pts or 0) - (packet.pts or 0)
        if packet.duration <= 0:
            raise ValueError("parts must be in order, and must not overlap")
        yield packet


def _mux(
    path: Path,
    info: VideoInfo,
    template: av.VideoStream,
    packets: Iterator[av.Packet],
    slow: int,
    frames: range | None,
) -> None:
    muxer = MUXERS[path.suffix.lower()]
    with nullcontext() if info.pictures else opened(info.path) as source:
        excerpt = Excerpt.of(info, source, frames, slow)
        contents = source and Contents(info, source, muxer, excerpt)
        options = {}
        if muxer in ("mp4", "mov"):
            scale = str(info.timeline.time_base.denominator)
            options = {"video_track_timescale": scale, "movie_timescale": scale}
            if contents and CAPTURE_RATE_TAG in contents.tags:
                options["movflags"] = "+use_metadata_tags"
        with created(path, muxer, options) as target:
            video = add_video(target, template)
            _describe(video, as_written(info, path.suffix))
            if source:
                describe_like(video, info.timeline.track.stream(source))
            video.disposition = Disposition.default
            tracks: list[Added] = [(video, _from_the_start(packets, excerpt))]
            tracks += contents.add_to(target) if contents else []
            for packet in heapq.merge(*(_for(*track) for track in tracks), key=_seconds):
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


def _from_the_start(packets: Iterable[av.Packet], excerpt: Excerpt) -> Iterator[av.Packet]:
    """Slowed parts have a clock of their own, which starts with their first frame."""
    start_s = excerpt.start_s if excerpt.slow == 1 else None
    for packet in packets:
        start_s = _seconds(packet) if start_s is None else start_s
        shift(packet, -start_s)
        yield packet


def _for(stream: Stream, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
    for packet in packets:
        packet.stream = stream
        yield packet


def _seconds(packet: av.Packet) -> Fraction:
    return (packet.dts or 0) * fraction(packet.time_base)
