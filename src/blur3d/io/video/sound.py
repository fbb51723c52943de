"""Hearing a video's sound, and carrying a source's streams into another container."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.container import OutputContainer
from av.stream import Stream

from blur3d.io.video.container import opened
from blur3d.io.video.probe import VideoInfo

_BITS_A_CHANNEL = 96_000


def read_sound(info: VideoInfo, rate: int) -> np.ndarray:
    """The first sound track in mono, from the time of the first frame. Empty if there is none."""
    with opened(info.path) as container:
        streams = [s for s in container.streams.audio if s.codec_context is not None]
        resampler = av.AudioResampler("flt", "mono", rate)
        decoded = container.decode(streams[0]) if streams else ()
        frames = [part for frame in decoded for part in resampler.resample(frame)]
    if not frames:
        return np.zeros(0, np.float32)
    late_s = (frames[0].time or 0) - float(info.timeline.stamps[0] * info.timeline.time_base)
    samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    late = int(np.clip(round(late_s * rate), -len(samples), len(samples)))
    return np.pad(samples, (max(late, 0), 0))[max(-late, 0) :]


def holds(muxer: str, stream: Stream) -> bool:
    """Whether a container takes a stream as it is. Only writing a header tells for certain."""
    try:
        with av.open(io.BytesIO(), "w", muxer) as trial:
            trial.add_stream_from_template(stream, opaque=True)
            trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True


def add_sound(target: OutputContainer, source: av.AudioStream) -> av.AudioStream:
    """A stream for a copy of the sound or, where the container cannot hold it, for a new code."""
    channels = source.codec_context.layout.nb_channels
    if holds(target.format.name, source):
        stream = target.add_stream_from_template(source, opaque=True)
        if source.codec_context.layout.name == f"{channels} channels":
            stream.codec_context.layout = f"{channels}c"  # MP4 needs them named.
    else:
        name = "libopus" if target.format.name == "webm" else "aac"
        stream = cast(av.AudioStream, target.add_stream(name, 48000))
        stream.codec_context.layout = f"{channels}c"
        stream.codec_context.bit_rate = _BITS_A_CHANNEL * channels
    stream.metadata.update({k: v for k, v in source.metadata.items() if k in ("language", "title")})
    return stream


def sound_packets(path: Path, index: int, stream: av.AudioStream) -> Iterator[av.Packet]:
    """The packets of one of a file's sound tracks, for the stream that `add_sound` gave."""
    with opened(path) as container:
        # Sound that an edit hid would delay the picture in a container without edits.
        trim = "mp4" in container.format.name and stream.container.format.name not in ("mp4", "mov")
        for packet in container.demux(container.streams[index]):
            if stream.codec_context.is_encoder:
                for frame in packet.decode():
                    yield from stream.encode(frame)  # type: ignore[arg-type]
            elif packet.size and packet.dts is not None and not (trim and packet.dts < 0):
                packet.stream = stream
                yield packet
    if stream.codec_context.is_encoder:
        yield from stream.encode()
