"""PNGs with their colour chunks. Pillow cannot write 16-bit colour, nor libpng's wrapper these."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np

_HEADER_END = 33
_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")


def colour_chunks(path: Path) -> bytes:
    """What a PNG says of its colours, apart from an ICC profile."""
    chunks = b""
    with path.open("rb") as file:
        file.seek(_HEADER_END)
        while (head := file.read(8))[4:] not in (b"IDAT", b""):
            body = file.read(int.from_bytes(head[:4]) + 4)
            chunks += head + body if head[4:] in _COLOUR_CHUNKS else b""
    return chunks


def encode_png(pixels: np.ndarray, icc_profile: bytes | None, chunks: bytes) -> bytes:
    png = bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels), level=2))
    if icc_profile:
        chunk = b"iCCP" + b"ICC profile\0\0" + zlib.compress(icc_profile)
        chunks += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return png[:_HEADER_END] + chunks + png[_HEADER_END:]
