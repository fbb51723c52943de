"""The record of a job, as JSON Lines: a header with the settings, then a line for each input."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Any

from blur3d.errors import Blur3dError
from blur3d.io.files import atomic
from blur3d.jobs.tasks import TASKS, Task

NAME = "blur3d-manifest.jsonl"
FORMAT = 1

Record = dict[str, Any]


def beside(output: Path) -> Path:
    """Where the manifest of a single file goes."""
    return output.with_name(f"{output.name}.{NAME}")


def make_record(task: Task, name: str, folder: Path, outputs: list[str], threads: int) -> Record:
    """Does one file, and describes what was read and written."""
    inputs, facts = task.run(name, [folder / output for output in outputs], threads)
    return {
        "name": name,
        **facts,
        "inputs": {str(file): stamp(file) for file in inputs},
        "outputs": {output: content(folder / output) for output in outputs},
    }


def stamp(file: Path) -> dict[str, int]:
    status = file.stat()
    return {"bytes": status.st_size, "modified_ns": status.st_mtime_ns}


def content(file: Path) -> dict[str, Any]:
    with file.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    return {"bytes": file.stat().st_size, "sha256": digest}


def line(record: Record) -> str:
    return json.dumps(record) + "\n"


def write(path: Path, task: Task, records: Iterable[Record]) -> None:
    header = {
        "blur3d_manifest": FORMAT,
        "version": version("blur3d"),
        "command": task.command,
        "root": str(task.root),
        "settings": asdict(task.settings),
    }
    with atomic(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write(line(header))
        file.writelines(map(line, records))


def read_task(path: Path) -> Task:
    """The task whose work the manifest records."""
    try:
        header = json.loads(next(_lines(path)))
        if header["blur3d_manifest"] <= FORMAT:
            task, settings = TASKS[header["command"]]
            fields: dict[str, Any] = {
                k: tuple(v) if isinstance(v, list) else v for k, v in header["settings"].items()
            }
            return task(Path(header["root"]), settings(**fields))
    except (ValueError, KeyError, TypeError, AttributeError, StopIteration):
        raise Blur3dError(f"{path} is not a blur3d manifest, or is damaged") from None
    raise Blur3dError(f"{path} was written by a newer blur3d; upgrade to read it")


def read_records(path: Path) -> Iterator[Record]:
    """A line that a killed run left unfinished is passed over."""
    lines = _lines(path)
    next(lines)
    for text in lines:
        try:
            record = json.loads(text)
            names = [record["name"], *record["outputs"]]
        except (ValueError, KeyError, TypeError):
            continue
        if any(PurePosixPath(n).is_absolute() or ".." in PurePosixPath(n).parts for n in names):
            raise Blur3dError(f"{path} names a file outside its folder, so it is damaged")
        yield record


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig") as file:
        yield from file
