"""Taking makers' notes out of coded pictures, which stay as they are.

Camcorders and dash cameras write the location there. Only what is known to be harmless stays.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial

import av

from blur3d.io.video.location import tells_location

Scrub = Callable[[bytes], bytes]

_WITHOUT_NOTES = frozenset(
    {"ffv1", "ffvhuff", "huffyuv", "prores", "qtrle", "rawvideo", "utvideo", "v210", "vp8", "vp9"}
)
_START = b"\0\0\1"

# By ITU-T H.264 and H.265: slices, parameter sets and delimiters, and then the types of SEI.
_UNITS = {"h264": {*range(1, 6), *range(7, 12), 13}, "hevc": {*range(22), *range(32, 38)}}
_SEI = {"h264": {6}, "hevc": {39, 40}}
_DOLBY_VISION = b"\x7c\x01\x19"
_HOW_TO_SHOW = frozenset({0, 1, 2, 6, 19, 45, 47, 129, 137, 144, 147, 148})
"""Timing, cropping, recovery points, film grain, stereo, orientation and HDR."""
_REGISTERED, _UNREGISTERED = 4, 5
_HDR10_PLUS = b"\xb5\x00\x3c\x00\x01\x04"
_ENCODER = re.compile(rb"(x26[45] [-(]|Lavc|XviD|DivX)[ -~]*\0*")
"""Decoders read an encoder's version, to make up for its faults."""


def scrubbers(stream: av.VideoStream) -> tuple[Scrub, Scrub] | None:
    """For a stream's header and for its packets. None if its codec's notes are unknown."""
    name, header = stream.codec_context.codec.canonical_name, stream.codec_context.extradata or b""
    if name in _UNITS and header[:1] == b"\1":
        width = 1 + (header[4 if name == "h264" else 21] & 3)
        return _hevc_header if name == "hevc" else bytes, partial(_sized_units, name, width)
    if name in _UNITS:
        return (partial(_started_units, name),) * 2
    if name in ("mpeg1video", "mpeg2video", "mpeg4"):
        return _mpeg, _mpeg
    if name == "mjpeg":
        return bytes, _jpeg
    if name == "av1":
        return lambda header: header[:4] + _av1(header[4:]), _av1
    return (bytes, bytes) if name in _WITHOUT_NOTES else None


def _sized_units(codec: str, width: int, data: bytes) -> bytes:
    at, kept = 0, []
    while (end := at + width + int.from_bytes(data[at : at + width])) <= len(data):
        if unit := _unit(codec, data[at + width : end]):
            kept += [len(unit).to_bytes(width), unit]
        at = end
    return b"".join(kept)


def _started_units(codec: str, data: bytes) -> bytes:
    units = (_unit(codec, unit.rstrip(b"\0")) for unit in data.split(_START)[1:])
    return b"".join(b"\0" + _START + unit for unit in units if unit)


def _hevc_header(header: bytes) -> bytes:
    """An hvcC record: 22 bytes, and counted arrays of counted units."""
    at, arrays = 23, []
    for _ in range(header[22]):
        kind, count, units = header[at : at + 1], int.from_bytes(header[at + 1 : at + 3]), []
        at += 3
        for _ in range(count):
            start, at = at, at + 2 + int.from_bytes(header[at : at + 2])
            if unit := _sized_units("hevc", 2, header[start:at]):
                units.append(unit)
        if units:
            arrays.append(kind + len(units).to_bytes(2) + b"".join(units))
    return header[:22] + bytes([len(arrays)]) + b"".join(arrays)


def _unit(codec: str, unit: bytes) -> bytes:
    """What may stay of a NAL unit."""
    if not unit:
        return b""
    kind, head = (unit[0] & 31, 1) if codec == "h264" else (unit[0] >> 1, 2)
    if kind not in _SEI[codec]:
        return unit if kind in _UNITS[codec] or unit.startswith(_DOLBY_VISION) else b""
    body = b"".join(_harmless_messages(unit[head:].replace(b"\0\0\3", b"\0\0")))
    return body and unit[:head] + re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", body) + b"\x80"


def _harmless_messages(body: bytes) -> Iterator[bytes]:
    at, head = 0, re.compile(b"(\xff*[^\xff])(\xff*[^\xff])")
    while found := head.match(body, at):
        kind, end = sum(found[1]), found.end() + sum(found[2])
        payload = body[found.end() : end]
        if end < len(body) and (
            kind in _HOW_TO_SHOW
            or (kind == _REGISTERED and payload.startswith(_HDR10_PLUS))
            or (kind == _UNREGISTERED and _names_encoder(payload[16:]))
        ):
            yield body[at:end]
        at = end


def _names_encoder(note: bytes) -> bool:
    return bool(_ENCODER.fullmatch(note)) and not tells_location(note)


def _mpeg(data: bytes) -> bytes:
    first, *units = data.split(_START)
    return _START.join([first, *(u for u in units if u[:1] != b"\xb2" or _names_encoder(u[1:]))])


def _jpeg(data: bytes) -> bytes:
    """Without EXIF, XMP, comments and what trails the picture. A frame may be two fields."""
    at, kept, marker = 0, [], re.compile(b"\xff[^\x00\xd0-\xd7\xff]")
    while found := marker.search(data, at):
        kind, at = found[0][1], found.end()
        if kind not in (0xD8, 0xD9):
            at += int.from_bytes(data[at : at + 2])
        if kind == 0xDA:  # A scan runs to the next marker.
            at = following.start() if (following := marker.search(data, at)) else len(data)
        segment = data[found.start() : at]
        is_note = kind == 0xFE or 0xE0 <= kind <= 0xEF
        # These tell the order of fields, the colour model and the range.
        is_layout = len(segment) < 20 and segment[4:8] in (b"AVI1", b"JFIF", b"Adob", b"CS=I")
        kept += [segment] * (is_layout or not is_note)
        if kind == 0xD9 and not data[at:].lstrip(b"\0\xff").startswith(b"\xd8"):
            break
    return b"".join(kept)


def _av1(data: bytes) -> bytes:
    """The units that code pictures, and of metadata only HDR's."""
    at, kept = 0, []
    while at < len(data):
        kind, body, end = data[at] >> 3 & 15, at + 1 + (data[at] >> 2 & 1), len(data)
        if data[at] & 2 and (size := re.match(b"[\x80-\xff]*.", data[body : body + 8], re.DOTALL)):
            body += size.end()
            end = body + sum((byte & 127) << 7 * n for n, byte in enumerate(size[0]))
        if kind in (1, 2, 3, 4, 6, 7) or (kind == 5 and data[body : body + 1] in (b"\1", b"\2")):
            kept.append(data[at:end])
        at = end
    return b"".join(kept)
