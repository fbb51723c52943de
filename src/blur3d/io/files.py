"""Reading text and writing files whole. Whether a name may be written is `outputs`' matter."""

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


def read_text(path: Path) -> str:
    """A UTF-8 file, with or without a byte-order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Blur3dError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise Blur3dError(f"cannot read {path}: {error.strerror}") from None


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise Blur3dError(f"{path} is not valid JSON: {error}") from None


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def relative(path: Path, folder: Path) -> str:
    """`path` as a file in `folder` stores it, so that both can be moved together."""
    try:
        return Path(os.path.relpath(path, folder.resolve())).as_posix()
    except ValueError:  # No relative path leads to another drive of Windows.
        return path.as_posix()
