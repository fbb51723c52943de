"""Readying an output folder: what an earlier run finished stays, and nothing stale does."""

import hashlib
import os
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.io.outputs import in_the_way, remove_partials
from blur3d.io.receipts import Receipt
from blur3d.io.tree import check_not_input
from blur3d.jobs import manifest
from blur3d.jobs.manifest import Header, Record
from blur3d.jobs.settings import as_in_format_1
from blur3d.jobs.sources import named_paths
from blur3d.jobs.tasks import Task

Names = Callable[[], Iterator[str]]


def prepare(
    task: Task, names: Names, output: Path, overwrite: bool
) -> tuple[Header, Callable[[str], bool]]:
    """Leaves a manifest of the outputs that are current. Returns whether a name is among them."""
    path = output / manifest.NAME
    earlier = manifest.read_header(path) if path.exists() and not overwrite else None
    finished = array("Q")  # Eight bytes a file.

    def kept() -> Iterator[Record]:
        recorded_ns = path.stat().st_mtime_ns
        for record in manifest.read_records(path, resuming=True):
            if still_holds(record, task.root, output, recorded_ns):
                finished.append(_hash(record["name"]))
                yield record
            else:
                _remove_stale(record, output)

    if earlier and is_same_job(earlier, task):
        manifest.write(path, header := replace(earlier, records=None), kept())
    else:
        targets = (output / target for name in names() for target in task.outputs(name))
        if overwrite:
            _clear(task, names, targets, output)
        else:
            _check_free(task, earlier, targets, output)
        manifest.write(path, header := Header(task), [])
    for folder, folders, _ in os.walk(output):
        folders[:] = [name for name in folders if not Path(folder, name, manifest.NAME).exists()]
        remove_partials(Path(folder))
    hashes = np.sort(finished)

    def is_finished(name: str) -> bool:
        key = np.uint64(_hash(name))
        return bool(hashes.searchsorted(key, "right") > hashes.searchsorted(key))

    return header, is_finished


def is_same_job(earlier: Header, task: Task) -> bool:
    """A job begun in format 1 goes on with the defaults of that time."""
    return earlier.task in (task, _as_of(earlier, task))


def still_holds(record: Record, root: Path, output: Path, recorded_ns: int) -> bool:
    """Whether the outputs are as recorded, and the inputs too unless the image is gone.

    Only files that were touched since the time of the record are read.
    """
    if not _receipt(record, output).holds(recorded_ns):
        return False
    inputs = record["inputs"].items() if (root / record["name"]).exists() else ()
    return all(manifest.is_unchanged(file, recorded) for file, recorded in inputs)


def difference(header: Header, task: Task) -> str:
    earlier, task = header.task, _as_of(header, task)
    if earlier.command != task.command or earlier.root != task.root:
        return f"was made with blur3d {earlier.command} {earlier.root}"
    changed = {k: v for k, v in vars(earlier.settings).items() if v != getattr(task.settings, k)}
    options = (f"--{k.replace('_', '-')} {'unset' if v is None else v}" for k, v in changed.items())
    return f"was made with other settings ({', '.join(options)})"


def _as_of(earlier: Header, task: Task) -> Task:
    is_old = earlier.task.first_format == 1
    return replace(task, settings=as_in_format_1(task.settings)) if is_old else task


def _check_free(task: Task, earlier: Header | None, targets: Iterator[Path], output: Path) -> None:
    if earlier:
        records = manifest.read_records(output / manifest.NAME, resuming=True)
        for file in filter(Path.exists, (output / name for r in records for name in r["outputs"])):
            raise in_the_way(file, difference(earlier, task))
    for file in filter(Path.exists, targets):
        check_not_input([file], [task.root, *named_paths(task.settings)])
        raise in_the_way(file)


def _clear(task: Task, names: Names, targets: Iterator[Path], output: Path) -> None:
    """Recorded results go before any new one is written, so that even a killed run mixes none.

    Any other file in an output's place stays until that output has been made.
    """
    recorded: set[Path] = set()
    with suppress(Blur3dError, FileNotFoundError):  # What a damaged manifest still tells.
        for record in manifest.read_records(output / manifest.NAME):
            recorded.update(_receipt(record, output).untouched())
    inputs = chain((task.root / name for name in names()), named_paths(task.settings))
    check_not_input(chain(recorded, targets), inputs)
    for file in recorded:
        file.unlink()


def _remove_stale(record: Record, output: Path) -> None:
    """Outputs stay if they cannot be made again, or were edited."""
    if all(map(Path.exists, record["inputs"])):
        for file in _receipt(record, output).untouched():
            file.unlink()


def _receipt(record: Record, output: Path) -> Receipt:
    files = {output / name: (c["bytes"], c["sha256"]) for name, c in record["outputs"].items()}
    return Receipt(record["name"], files)


def _hash(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(os.fsencode(name), digest_size=8).digest())
