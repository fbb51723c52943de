"""What Pillow leaves out of PNGs: their colour chunks, 16-bit colour and some transparent greys."""

import struct
import zlib

import cv2
import numpy as np

from blur3d.io import opencv

_HEADER_END = 33
_BITS, _COLOUR_TYPE = 24, 25
_GREY, _GREY_ALPHA = 0, 4
_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")


def colour_chunks(png: bytes) -> bytes:
    """What a PNG says of its colours, apart from an ICC profile."""
    chunks, at = b"", _HEADER_END
    while (name := png[at + 4 : at + 8]) not in (b"IDAT", b""):
        end = at + 12 + int.from_bytes(png[at : at + 4])
        chunks += png[at:end] if name in _COLOUR_CHUNKS else b""
        at = end
    return chunks


def gamma(chunks: bytes) -> float | None:
    """The exponent from numbers to light that `colour_chunks` state, if sRGB does not overrule."""
    _, _, stated = chunks.partition(b"\0\0\0\4gAMA")
    stored = int.from_bytes(stated[:4])
    return 1e5 / stored if stored and b"\0\0\0\1sRGB" not in chunks else None


def is_deep_colour(png: bytes) -> bool:
    return png[_BITS] == 16 and png[_COLOUR_TYPE] != _GREY


def is_grey(png: bytes) -> bool:
    return png[_COLOUR_TYPE] in (_GREY, _GREY_ALPHA)


def with_clear_grey(grey: np.ndarray, png: bytes, clear: int) -> np.ndarray:
    """Adds alpha. The transparent shade is stated at the file's bit depth, not the array's."""
    white, stored_white = np.iinfo(grey.dtype).max, 2 ** png[_BITS] - 1
    opaque = grey != min(clear, stored_white) * (white // stored_white)
    return np.dstack([grey, opaque * grey.dtype.type(white)])


def encode_png(pixels: np.ndarray, icc_profile: bytes | None, chunks: bytes, exif: bytes) -> bytes:
    height, width, channels = np.atleast_3d(pixels).shape
    stored = pixels
    if channels == 2:  # OpenCV has no such type, but has others with the same bytes a pixel.
        data = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
        stored = data.view(np.uint8) if pixels.itemsize == 2 else data.view(">u2").astype(np.uint16)
    png = opencv.encode(stored, ".png", cv2.IMWRITE_PNG_COMPRESSION, 2)
    header = png[8:_HEADER_END]
    if channels == 2:
        fields = struct.pack(">2I2B3x", width, height, 8 * pixels.itemsize, _GREY_ALPHA)
        header = _chunk(b"IHDR", fields)
    if icc_profile:
        chunks += _chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(icc_profile))
    if exif:
        chunks += _chunk(b"eXIf", exif.removeprefix(b"Exif\0\0"))
    return png[:8] + header + chunks + png[_HEADER_END:]


def _chunk(name: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
