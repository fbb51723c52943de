"""Reading text as people save it."""

import json
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from blur3d.errors import Blur3dError

MAX_BYTES = 1 << 30

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""In order of preference: the library's own ranking takes some UTF-8 for Windows-1252."""


def read_text(path: Path) -> str:
    """A file in UTF-8, UTF-16 or Windows-1252, with every line ended by a line feed."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Blur3dError(f"{path} is over the limit of {MAX_BYTES:,} bytes for text")
        matches = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=10)
    except OSError as error:
        raise Blur3dError(f"cannot read {path}: {error.strerror}") from None
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in (text := str(match)):
        raise Blur3dError(f"{path} is not text; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise Blur3dError(f"{path} is not valid JSON: {error}") from None
