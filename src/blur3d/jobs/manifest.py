"""The record of a job, as JSON Lines: a header with the settings, then a line for each input.

Paths are absolute in memory, and relative to the manifest in its file.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

import msgspec

from blur3d.errors import Blur3dError
from blur3d.io.files import atomic, located, relative, sha256
from blur3d.io.tree import MANIFEST as NAME
from blur3d.jobs.settings import FORMAT, as_in_format_1
from blur3d.jobs.sources import named_paths
from blur3d.jobs.tasks import TASKS, Task

Record = dict[str, Any]


@dataclass(frozen=True)
class Header:
    task: Task
    records: int | None = None
    """How many lines follow, once a run has ended."""


class _Header(TypedDict):
    blur3d_manifest: Annotated[int, msgspec.Meta(ge=1)]
    command: str
    root: str
    settings: dict[str, Any]
    paths: NotRequired[list[str]]
    records: NotRequired[int | None]
    first_format: NotRequired[int]


class _Input(TypedDict):
    bytes: int
    modified_ns: int
    sha256: NotRequired[str]


class _Output(TypedDict):
    bytes: int
    sha256: str


class _Record(TypedDict):
    name: str
    inputs: dict[str, _Input]
    outputs: Annotated[dict[str, _Output], msgspec.Meta(min_length=1)]


def beside(output: Path) -> Path:
    """Where the manifest of a single file goes."""
    return output.with_name(f"{output.name}.{NAME}")


def record(
    name: str, facts: dict[str, Any], inputs: Iterable[Path], outputs: dict[str, Path]
) -> Record:
    """An input's line. `outputs` are the files that will have those names."""
    return {
        "name": name,
        **facts,
        "inputs": {file: stamp(file) for file in inputs},
        "outputs": {output: content(file) for output, file in outputs.items()},
    }


def content(file: Path) -> dict[str, Any]:
    """How an output is recorded."""
    return {"bytes": file.stat().st_size, "sha256": sha256(file)}


def stamp(file: Path) -> dict[str, Any]:
    """How an input is recorded."""
    status = file.stat()
    return dict(_stamp(file, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def is_unchanged(file: Path, recorded: dict[str, Any]) -> bool:
    """An input is read only if its date differs, as in a copy."""
    if not file.is_file() or (status := file.stat()).st_size != recorded["bytes"]:
        return False
    is_dated = status.st_mtime_ns == recorded["modified_ns"]
    return is_dated or stamp(file)["sha256"] == recorded.get("sha256")


def write(path: Path, header: Header, records: Iterable[Record], home: Path | None = None) -> None:
    """`home` is the folder that it will lie in, if `path` is a draft."""
    folder = (home or path.parent).resolve()
    with atomic(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write(_header_line(header, folder))
        file.writelines(_line(record, folder) for record in records)


@contextmanager
def appending(path: Path, header: Header) -> Iterator[Callable[[Iterable[Record]], None]]:
    """Yields `append(records)`. If the block ends well, the header gets their number."""
    folder = path.parent.resolve()

    def append(records: Iterable[Record]) -> None:
        try:
            with path.open("a", encoding="utf-8") as file:
                file.writelines(_line(record, folder) for record in records)
        except OSError as error:
            raise Blur3dError(f"cannot write {path}: {error.strerror}") from None

    yield append
    ended = replace(header, records=sum(1 for _ in _lines(path)) - 1)
    with atomic(path) as partial, partial.open("wb") as file:
        next(lines := _lines(path))
        file.write(_header_line(ended, folder).encode())
        file.writelines(lines)


def read_header(path: Path) -> Header:
    try:
        stored = json.loads(next(_lines(path), b""))
        if stored["blur3d_manifest"] <= FORMAT:
            return _header(msgspec.convert(stored, _Header), path.parent.resolve())
    except (ValueError, KeyError, TypeError):
        raise _damaged(path, "is not a blur3d manifest, or is damaged") from None
    raise Blur3dError(f"{path} was written by a newer blur3d; upgrade to read it")


def read_records(path: Path, *, resuming: bool = False) -> Iterator[Record]:
    """While `resuming`, a last line that a killed run left unfinished is passed over."""
    expected, folder, count = read_header(path).records, path.parent.resolve(), 0
    next(lines := _lines(path))
    for count, text in enumerate(lines, start=1):
        try:
            msgspec.convert(record := json.loads(text), _Record)
        except ValueError:
            if resuming and expected is None and not text.endswith(b"\n"):
                return
            raise _damaged(path, f"is damaged or cut short in line {count + 1}") from None
        if not all(map(_is_inside, [record["name"], *record["outputs"]])):
            raise _damaged(path, "names a file outside its folder, so it is damaged")
        inputs = {located(name, folder): each for name, each in record["inputs"].items()}
        yield record | {"inputs": inputs}
    if expected not in (None, count):
        raise _damaged(path, f"is damaged: it has {count} of its {expected} records")


@lru_cache(maxsize=32)  # All images share a model's weights.
def _stamp(file: Path, size: int, modified_ns: int, _changed_ns: int) -> _Input:
    return {"bytes": size, "modified_ns": modified_ns, "sha256": sha256(file)}


def _header_line(header: Header, folder: Path) -> str:
    settings, named = asdict(header.task.settings), set(map(str, named_paths(header.task.settings)))
    paths = {
        key: relative(Path(value), folder) for key, value in settings.items() if value in named
    }
    stored = {
        "blur3d_manifest": FORMAT,
        "first_format": header.task.first_format,
        "version": version("blur3d"),
        "command": header.task.command,
        "root": relative(header.task.root, folder),
        "settings": settings | paths,
        "paths": list(paths),
        "records": header.records,
    }
    return json.dumps(stored) + "\n"


def _header(stored: _Header, folder: Path) -> Header:
    task, kind = TASKS[stored["command"]]
    paths = {key: str(located(stored["settings"][key], folder)) for key in stored.get("paths", ())}
    settings = msgspec.convert(stored["settings"] | paths, kind)
    if stored["settings"].keys() - vars(settings).keys():
        raise KeyError("an unknown setting")
    if stored["blur3d_manifest"] == 1:
        settings = as_in_format_1(settings)
    first_format = stored.get("first_format", stored["blur3d_manifest"])
    root = located(stored["root"], folder)
    return Header(task(root, settings, first_format), stored.get("records"))


def _line(record: Record, folder: Path) -> str:
    inputs = {relative(file, folder): each for file, each in record["inputs"].items()}
    return json.dumps(record | {"inputs": inputs}) + "\n"


def _lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from file


def _is_inside(name: str) -> bool:
    path = Path(name)
    return bool(path.parts) and not (path.anchor or ".." in path.parts or "\0" in name)


def _damaged(path: Path, cause: str) -> Blur3dError:
    return Blur3dError(f"{path} {cause}; restore it, or run its job again with --overwrite")
