"""Carrying a video stream into another container without encoding it."""

from collections.abc import Iterator

import av
from av.container import OutputContainer

from blur3d.io.video.container import holds
from blur3d.io.video.packets import refilled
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
