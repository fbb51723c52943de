"""Carrying a video stream into another container without encoding it."""

from collections.abc import Iterator
from itertools import chain

import av
from av.container import OutputContainer

from blur3d.io.video.container import holds
from blur3d.io.video.scrub import scrubbers


def can_copy(muxer: str, stream: av.VideoStream) -> bool:
    return stream.codec_context is not None and bool(scrubbers(stream)) and holds(muxer, stream)


def add_video(target: OutputContainer, source: av.VideoStream) -> av.VideoStream:
    """A stream for the packets that `scrubbed` gives."""
    stream = target.add_stream_from_template(source, opaque=True)
    codec, muxer = stream.codec_context, target.format.name
    if codec.extradata and (scrubs := scrubbers(source)):
        codec.extradata = scrubs[0](codec.extradata)
    if codec.name == "hevc" and muxer in ("mp4", "mov"):
        codec.codec_tag = "hvc1"  # Apple's players refuse FFmpeg's default.
    if codec.name == "prores" and muxer == "mov":
        codec.codec_tag = source.codec_context.codec_tag  # It names the profile.
    return stream


def scrubbed(source: av.VideoStream, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
    """The same pictures, without makers' notes in them or beside them."""
    scrubs = scrubbers(source)
    assert scrubs
    for packet in packets:
        if packet.size and (data := scrubs[1](bytes(packet))):
            clean = refilled(packet, data)
            if packet.has_sidedata("palette"):
                clean.set_sidedata(packet.get_sidedata("palette"))
            yield clean


def refilled(packet: av.Packet, data: bytes) -> av.Packet:
    """Other content at the same time."""
    result: av.Packet = av.Packet(len(data))
    result.update(data)
    for name in ("pts", "dts", "duration", "time_base", "is_keyframe"):
        setattr(result, name, getattr(packet, name))
    return result


def with_decoding_times(packets: Iterator[av.Packet], step: int) -> Iterator[av.Packet]:
    """Matroska stores none, so the first few are missing and are counted back."""
    leading = []
    for packet in packets:
        leading.append(packet)
        if packet.dts is not None:
            break
    known = leading[-1].dts if leading else 0
    dts = (min(p.pts or 0 for p in leading) if known is None else known) - len(leading) * step
    for packet in chain(leading, packets):
        packet.dts = dts = dts + step if packet.dts is None else max(packet.dts, dts + 1)
        yield packet
