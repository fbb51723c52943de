"""The focal length that a clip's metadata states."""

import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from blur3d.deblur.capture.clips import Clip, ImageClip
from blur3d.io.images import read_image

_KEY = b"camera.focal_length.35mm_equivalent"
_FILM_DIAGONAL_MM = math.hypot(36, 24)
_LENSES_MM = 8, 2000
"""Any other is a damaged tag."""
_MOST = 1000
"""Boxes in a box, and bytes of one that are read: a damaged file must not take long."""
_INTEGERS = 21, 22
"""Kinds of `data` box. Others are read as text."""

Span = tuple[int, int]


def stated_focal_px(clip: Clip) -> float | None:
    """By the 35 mm equivalent in a frame's EXIF, or in a video's QuickTime keys."""
    if isinstance(clip, ImageClip):
        return read_image(clip.path).focal_px
    with suppress(ValueError, KeyError, struct.error):  # A tag that is damaged states nothing.
        if _LENSES_MM[0] <= (millimetres := _film_focal_mm(clip.path)) <= _LENSES_MM[1]:
            return millimetres / _FILM_DIAGONAL_MM * math.hypot(*clip.size)
    return None


def _film_focal_mm(path: Path) -> float:
    """An iPhone keeps it in the video track's own `meta` box, which FFmpeg passes over."""
    with path.open("rb") as file:

        def read(span: Span) -> bytes:
            file.seek(span[0])
            return file.read(min(span[1] - span[0], _MOST))

        for start, end in _metas(file, (0, path.stat().st_size)):
            version = 4 * (read((start, start + 4)) == bytes(4))  # Only ISO's box has one.
            parts = dict(_boxes(file, (start + version, end)))
            first, last = parts.get(b"keys", (0, 0))
            for number, (_, key) in enumerate(_boxes(file, (first + 8, last)), 1):
                if read(key).endswith(_KEY):
                    item = dict(_boxes(file, parts[b"ilst"]))[number.to_bytes(4)]
                    data = read(dict(_boxes(file, item))[b"data"])
                    kind, value = int.from_bytes(data[:4]), data[8:]
                    return int.from_bytes(value) if kind in _INTEGERS else float(value)
    return 0


def _metas(file: BinaryIO, span: Span, depth: int = 3) -> Iterator[Span]:
    for name, inner in _boxes(file, span):
        if name == b"meta":
            yield inner
        elif depth and name in (b"moov", b"trak", b"udta"):
            yield from _metas(file, inner, depth - 1)


def _boxes(file: BinaryIO, span: Span) -> Iterator[tuple[bytes, Span]]:
    """Each one's name, and where its content lies."""
    start, end = span
    for _ in range(_MOST):
        if start + 8 > end:
            return
        file.seek(start)
        (size, name), header = struct.unpack(">I4s", file.read(8)), 8
        if size == 1:
            size, header = int.from_bytes(file.read(8)), 16
        if not header <= size <= end - start:
            return
        yield name, (start + header, start + size)
        start += size
