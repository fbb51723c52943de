"""Making packets, and changing their times."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain

import av


def fraction(value: Fraction | av.AVRational | None) -> Fraction:
    """A time base, rate or ratio of FFmpeg's, in exact arithmetic. It is 0 if it is not stated."""
    return Fraction(value.numerator, value.denominator) if value else Fraction(0)


def new_packet(data: bytes, time_base: Fraction, start: int = 0, duration: int = 0) -> av.Packet:
    """In FFmpeg's own memory, which has the padding that its readers count on."""
    packet: av.Packet = av.Packet(len(data))
    packet.update(data)
    packet.pts, packet.dts, packet.duration = start, start, duration
    packet.time_base, packet.is_keyframe = time_base, True
    return packet


def refilled(packet: av.Packet, data: bytes) -> av.Packet:
    """Other content at the same time, with no side data."""
    result = new_packet(data, fraction(packet.time_base), duration=packet.duration or 0)
    result.stream, result.is_keyframe = packet.stream, packet.is_keyframe
    result.pts, result.dts = packet.pts, packet.dts
    return result


def is_hidden(packet: av.Packet) -> bool:
    """Whether an edit cut it. A fragmented MP4 has none: FFmpeg marks times that it has passed."""
    return packet.is_discard and bool(packet.stream and packet.stream.frames)


def shift(packet: av.Packet, seconds: Fraction) -> None:
    ticks = round(seconds / packet.time_base)
    packet.pts, packet.dts = (None if t is None else t + ticks for t in (packet.pts, packet.dts))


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
