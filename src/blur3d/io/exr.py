"""The depth plane of an OpenEXR file."""

import re
import struct
from pathlib import Path

import numpy as np

from blur3d.errors import Blur3dError

_TILED, _MULTIPART = 0x200, 0x1000


def read_exr(path: Path) -> np.ndarray:
    """The channel named as depth, else the only one, else R, G and B."""
    import OpenEXR

    _check_whole(path.read_bytes())
    with OpenEXR.File(str(path), separate_channels=True) as exr:
        planes = {name: channel.pixels for name, channel in exr.channels().items()}
    named = [name for name in planes if re.search(r"^z$|depth(\.[zvr])?$", name, re.IGNORECASE)]
    if len(named) == 1 or len(planes) == 1:
        return planes[(named or list(planes))[0]]
    if not named and {"R", "G", "B"} <= planes.keys():
        return np.stack([planes[name] for name in "RGB"], axis=2)
    raise Blur3dError(f"{path} has the channels {', '.join(planes)}; save the depth alone, or as Z")


def _check_whole(data: bytes) -> None:
    """The library would print its own complaints about a short file, so we find the last chunk."""
    try:
        (flags,), at = struct.unpack_from("<I", data, 4), 8
        if flags & _MULTIPART:
            return
        while data[at]:  # An attribute is a name, a type, a size and a value.
            at = data.index(0, data.index(0, at) + 1) + 1
            at += 4 + struct.unpack_from("<I", data, at)[0]
        table, first, last = at + 1, len(data), 0
        while table < first:
            (offset,) = struct.unpack_from("<Q", data, table)
            table, first, last = table + 8, min(first, offset), max(last, offset)
        at = last + (16 if flags & _TILED else 4)
        data[at + 3 + struct.unpack_from("<I", data, at)[0]]
    except (struct.error, IndexError, OverflowError):
        raise EOFError from None
