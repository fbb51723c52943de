"""The hidden note beside an output that says which job made it, and of what it consists."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import Any

from blur3d.errors import Blur3dError
from blur3d.io.files import sha256, write_json
from blur3d.text import read_json

FORMAT = 1
SUFFIX = ".blur3d-receipt"

_KEY = "blur3d_receipt"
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


@dataclass(frozen=True)
class Receipt:
    job: str
    files: dict[Path, tuple[int, str]]
    """Each file's size and SHA-256."""

    @classmethod
    def read(cls, path: Path) -> "Receipt":
        """An absent receipt is an empty one."""
        if not path.exists():
            return cls("", {})
        try:
            stored = read_json(path)
            if stored[_KEY] <= FORMAT:
                files = stored["files"].items()
                return cls(stored["job"], {path.parent / n: (size, h) for n, (size, h) in files})
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Blur3dError(f"{path} is damaged; delete it") from None
        raise Blur3dError(f"{path} was written by a newer blur3d; upgrade to read it")

    def write(self, path: Path) -> None:
        files = {file.relative_to(path.parent).as_posix(): c for file, c in self.files.items()}
        write_json(path, {_KEY: FORMAT, "job": self.job, "files": files})

    def present(self) -> set[Path]:
        """The files that are still there, at their size."""
        sizes = ((file, size) for file, (size, _) in self.files.items() if file.is_file())
        return {file for file, size in sizes if file.stat().st_size == size}

    def untouched(self) -> set[Path]:
        """The files that are still there, byte for byte."""
        return {file for file in self.present() if sha256(file) == self.files[file][1]}
