"""Noticing recordings that FFmpeg passes over in files that were joined byte by byte."""

import re
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np

from blur3d.errors import Blur3dError

_SEARCHED_BYTES = 1 << 26
_SIGNATURES = {"flv": re.compile(b"FLV\1.\0\0\0\x09"), "asf": re.compile(b"0&\xb2u\x8ef\xcf\x11")}
_VIDEO_PACKET = b"\0\0\1\xe0"
_FRAMES_BETWEEN = 8
"""So many of another programme's frames may be stored between two of the video's."""


def check_all_read(path: Path, stream: av.VideoStream, positions: np.ndarray) -> None:
    """`positions` are the bytes at which the stream's packets lie."""
    name = stream.container.format.name
    with path.open("rb") as file:
        if name == "mpegts":
            gap = _widest_gap(file, np.sort(np.r_[0, positions, path.stat().st_size]))
            own = gap.count(b"G" + (0x4000 | stream.id).to_bytes(2))
            others = len(stream.container.streams.video) - 1
            unread = gap.count(_VIDEO_PACKET) - own > 1 + others * _FRAMES_BETWEEN
        elif name in _SIGNATURES:
            file.seek(positions.max() + 1)
            unread = bool(_SIGNATURES[name].search(file.read(_SEARCHED_BYTES)))
        else:
            unread = "mp4" in name and bool(stream.frames) and _boxes(file).count(b"ftyp") > 1
    if unread:
        raise Blur3dError(
            f"{path} is several recordings end to end, of which only one can be read; "
            "use them one by one, or join them with FFmpeg's concat"
        )


def _widest_gap(file: BinaryIO, positions: np.ndarray) -> bytes:
    start, end = positions[np.diff(positions).argmax() :][:2]
    file.seek(start)
    return file.read(min(end - start, _SEARCHED_BYTES))


def _boxes(file: BinaryIO) -> list[bytes]:
    """The names of an MP4's outermost boxes."""
    names, at, end = [], 0, file.seek(0, 2)
    while at < end:
        file.seek(at)
        head = file.read(16)
        size = int.from_bytes(head[8:] if head[:4] == b"\0\0\0\1" else head[:4])
        names.append(head[4:8])
        at += size if size >= 8 else end
    return names
