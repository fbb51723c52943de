"""Hearing a video's sound, and carrying it into a result."""

import math
import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import cast

import av
import numpy as np
from av.container import OutputContainer

from blur3d.io.video.container import holds, opened
from blur3d.io.video.excerpt import Excerpt
from blur3d.io.video.location import is_location_tag
from blur3d.io.video.packets import is_hidden, new_packet, shift
from blur3d.io.video.probe import VideoInfo

_BITS_A_CHANNEL = 96_000
_PRE_ROLL_S = Fraction(1, 8)
"""What a decoder needs to hear before its sound is right."""


def read_sound(info: VideoInfo, rate: int) -> np.ndarray:
    """The first sound track in mono, from the time of the first frame. Empty if there is none."""
    if info.pictures:
        return np.zeros(0, np.float32)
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


def add_sound(target: OutputContainer, source: av.AudioStream) -> av.AudioStream:
    """A stream for a copy of the sound or, where the container cannot hold it, for a new code."""
    channels = source.codec_context.layout.nb_channels
    # Vorbis has tags in its header.
    tags = re.findall(
        r"([\w.-]+)=([ -~]*)", (source.codec_context.extradata or b"").decode("latin-1")
    )
    tagged = any(is_location_tag(*tag) for tag in tags)
    # FFmpeg miscounts copied ADPCM in an AVI.
    unpacked = target.format.name == "avi" and source.codec_context.name.startswith("adpcm")
    if holds(target.format.name, source) and not (tagged or unpacked):
        stream = target.add_stream_from_template(source, opaque=True)
        if source.codec_context.layout.name == f"{channels} channels":
            stream.codec_context.layout = f"{channels}c"  # MP4 needs them named.
    else:
        name = {"webm": "libopus", "avi": "pcm_s16le"}.get(target.format.name, "aac")
        stream = cast(av.AudioStream, target.add_stream(name, 48000))
        stream.codec_context.layout = f"{channels}c"
        stream.codec_context.bit_rate = _BITS_A_CHANNEL * channels
    return stream


def sound_packets(
    info: VideoInfo, index: int, stream: av.AudioStream, excerpt: Excerpt
) -> Iterator[av.Packet]:
    """The excerpt of one of a file's sound tracks, for the stream that `add_sound` gave."""
    # An MP4's edit hides sound before 0. In other containers, it would delay the picture.
    lead_s = _PRE_ROLL_S if stream.container.format.name in ("mp4", "mov") else 0
    with opened(info.path) as container:
        source = cast(av.AudioStream, container.streams[index])
        codec = source.codec_context
        packets = _around(
            info.timeline.track.packets(container, source), codec.sample_rate, excerpt
        )
        if stream.codec_context.is_encoder:
            packets = _encoded(packets, stream)
        samples = stream.codec_context.name.startswith("pcm_")
        before_s = None
        for packet in packets:
            packet = _cut(packet, codec, excerpt) if samples else packet
            if packet.size and packet.dts is not None:
                start_s = packet.dts * packet.time_base
                if start_s >= -lead_s and (before_s is None or start_s > before_s):
                    before_s = start_s + (packet.duration or 0) * packet.time_base / 2
                    yield packet


def _around(packets: Iterable[av.Packet], rate: int, excerpt: Excerpt) -> Iterator[av.Packet]:
    """Those that sound in the excerpt or just before it, on the result's clock."""
    for packet in packets:
        if packet.size and packet.dts is not None:
            if excerpt.end_s is not None and packet.dts * packet.time_base >= excerpt.end_s:
                return
            # AVI counts whole packets, which is too coarse to move them.
            if packet.time_base > (sample_s := Fraction(1, rate)):
                times, ratio = (packet.dts, packet.duration or 0), packet.time_base / sample_s
                packet.dts, packet.duration = (round(ticks * ratio) for ticks in times)
                packet.pts, packet.time_base = packet.dts, sample_s
            shift(packet, -excerpt.start_s)
            heard = (packet.dts + (packet.duration or 0)) * packet.time_base > -_PRE_ROLL_S
            if heard and (packet.dts < 0 or not is_hidden(packet)):
                yield packet


def _encoded(packets: Iterable[av.Packet], stream: av.AudioStream) -> Iterator[av.Packet]:
    for packet in packets:
        for frame in packet.decode():
            yield from stream.encode(frame)
    yield from stream.encode()


def _cut(packet: av.Packet, codec: av.AudioCodecContext, excerpt: Excerpt) -> av.Packet:
    """Uncompressed sound may come in long packets, but can be cut at any sample."""
    start_s = (packet.dts or 0) * packet.time_base
    rate, data = codec.sample_rate, bytes(packet)
    bits = re.search(r"\d+", codec.name)
    width = codec.layout.nb_channels * (int(bits[0]) // 8 if bits else 1)
    count = len(data) // width
    first, stop = max(math.ceil(-start_s * rate), 0), count
    if excerpt.end_s is not None:
        stop = min(round((excerpt.end_s - excerpt.start_s - start_s) * rate), count)
    if (first, stop) == (0, count):
        return packet
    kept = data[first * width : stop * width]
    return new_packet(kept, Fraction(1, rate), round(start_s * rate) + first, stop - first)
