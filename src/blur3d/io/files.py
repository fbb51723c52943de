"""Writing files whole, and storing paths. `outputs` decides whether a name may be written."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from blur3d.errors import Blur3dError

PARTIAL_PREFIX = ".blur3d-partial-"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a hidden path with the same suffix, which becomes `path` if the block succeeds."""
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.filename and PARTIAL_PREFIX not in str(error.filename):
            raise
        raise Blur3dError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    """Encode in memory and write with this: given a file, Pillow and NumPy miss a full disk."""
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def relative(path: Path, folder: Path) -> str:
    """`path` as a file in `folder` stores it, so that both can move together. Both are resolved.

    A way that would lead into the home folder from outside starts at ~, and so names nobody.
    """
    home = Path.home().resolve()
    if path.is_relative_to(home) and not folder.is_relative_to(home):
        return Path("~", path.relative_to(home)).as_posix()
    try:
        way = Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # No relative path leads to another drive of Windows.
        return path.as_posix()
    return f"./{way}" if way.startswith("~") else way


def located(stored: str, folder: Path) -> Path:
    """The inverse of `relative`."""
    is_in_home = stored.partition("/")[0] == "~"
    start, way = (Path.home().resolve(), f".{stored[1:]}") if is_in_home else (folder, stored)
    return Path(os.path.normpath(start / way))
