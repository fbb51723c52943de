"""The record of a finished job: versioned JSON with a checksum.

A `Receipt` is the kind that lies hidden beside an output, and lists its files.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import Any

from blur3d.errors import Blur3dError
from blur3d.io.files import sha256, write_json
from blur3d.text import read_json

FORMAT = 1
SUFFIX = ".blur3d-receipt"

_KEYS = "blur3d_receipt", "blur3d.robustness"
"""A record holds its format under the first. Those of older experiments have the second."""
_LONGEST_NAME = 200


def beside(output: Path, suffix: str = SUFFIX) -> Path:
    """A hidden name that belongs to `output`. A folder that cannot be renamed holds it inside."""
    if output.is_dir() and (os.path.ismount(output) or not os.access(output.parent, os.W_OK)):
        return output / suffix
    name = os.fsencode(output.name)
    short = output.name if len(name) <= _LONGEST_NAME else hashlib.sha256(name).hexdigest()
    return output.with_name(f".{short}{suffix}")


def job_key(job: object) -> str:
    """A digest of numbers, text, containers and dataclasses. A `Path` stands for its content.

    >>> job_key({"slow": 2, "scale": 1}) == job_key({"scale": 1, "slow": 2.0}) != job_key({})
    True
    """

    def plain(value: Any) -> Any:
        if isinstance(value, Path):
            return sha256(value)
        if is_dataclass(value) and not isinstance(value, type):
            return asdict(value)
        return value.tolist()

    def number(text: str) -> float:
        return int(value) if (value := float(text)).is_integer() else value

    alike = json.loads(json.dumps(job, default=plain), parse_float=number)
    return hashlib.sha256(json.dumps(alike, sort_keys=True).encode()).hexdigest()[:32]


def write_record(path: Path, content: dict[str, Any]) -> None:
    write_json(path, {_KEYS[0]: FORMAT, **content, "check": job_key(content)})


def read_record(path: Path) -> dict[str, Any]:
    """What `write_record` was given. Older records have no checksum."""
    try:
        stored = read_json(path)
        (version,) = (stored.pop(key) for key in _KEYS if key in stored)
        if version <= FORMAT:
            if stored.pop("check", None) in (None, job_key(stored)):
                return stored
            raise ValueError
    except (ValueError, TypeError, AttributeError):
        raise damaged(path) from None
    raise Blur3dError(f"{path} was written by a newer blur3d; upgrade to read it")


def is_record(path: Path) -> bool:
    """Whether it is ours, even if it is damaged."""
    content = path.read_bytes()
    return any(key.encode() in content for key in _KEYS)


def damaged(path: Path) -> Blur3dError:
    return Blur3dError(f"{path} is damaged; delete it, or run its job again with --overwrite")


@dataclass(frozen=True)
class Receipt:
    job: str
    files: dict[Path, tuple[int, str]]
    """Each file's size and SHA-256."""
    result: Any = None
    """What the job returned, as JSON."""

    @classmethod
    def read(cls, path: Path) -> "Receipt":
        """An absent receipt is an empty one."""
        if not path.exists():
            return cls("", {})
        stored = read_record(path)
        try:
            files = {
                path.parent / n: (size, digest) for n, (size, digest) in stored["files"].items()
            }
            return cls(stored["job"], files, stored.get("result"))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise damaged(path) from None

    def write(self, path: Path) -> None:
        files = {file.relative_to(path.parent).as_posix(): c for file, c in self.files.items()}
        write_record(path, {"job": self.job, "files": files, "result": self.result})

    def present(self) -> set[Path]:
        """The files that are still there, at their size."""
        sizes = ((file, size) for file, (size, _) in self.files.items() if file.is_file())
        return {file for file, size in sizes if file.stat().st_size == size}

    def untouched(self, recorded_ns: int | None = None) -> set[Path]:
        """The files that are still there, byte for byte. Any older than `recorded_ns` go unread."""
        return {
            file
            for file in self.present()
            if (recorded_ns and file.stat().st_mtime_ns < recorded_ns)
            or sha256(file) == self.files[file][1]
        }

    def holds(self, recorded_ns: int | None = None) -> bool:
        """Whether all its files are untouched."""
        return self.untouched(recorded_ns) == self.files.keys()


def fingerprint(file: Path) -> tuple[int, str]:
    return file.stat().st_size, sha256(file)


def run_once(folder: Path, step: Callable[[], Any]) -> Any:
    """Runs one step of a job, unless its receipt shows that it has finished.

    The step may fill `folder`, which is its own, and returns what JSON can hold.
    """
    path = folder / SUFFIX
    with suppress(Blur3dError):
        if (receipt := Receipt.read(path)).job and receipt.holds():
            return receipt.result
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    result = step()
    files = {file: fingerprint(file) for file in folder.rglob("*") if file.is_file()}
    Receipt(folder.name, files, result).write(path)
    return result
