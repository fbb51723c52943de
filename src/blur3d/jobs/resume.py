"""Readying an output folder: what an earlier run finished stays, and nothing stale does."""

import hashlib
import os
from array import array
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.io.files import PARTIAL_PREFIX
from blur3d.jobs import manifest
from blur3d.jobs.manifest import Record
from blur3d.jobs.tasks import Task


def prepare(
    task: Task, names: Iterable[str], output: Path, overwrite: bool
) -> Callable[[str], bool]:
    """Leaves a manifest of the outputs that are current. Returns whether a name is among them."""
    path = output / manifest.NAME
    earlier = manifest.read_task(path) if path.exists() else None
    finished = array("Q")  # Eight bytes a file.

    def kept() -> Iterator[Record]:
        for record in manifest.read_records(path):
            if _still_holds(record, task.root, output):
                finished.append(_hash(record["name"]))
                yield record

    if earlier == task and not overwrite:
        manifest.write(path, task, kept())
    else:
        _clear(task, earlier, names, output, overwrite)
        manifest.write(path, task, [])
    hashes = np.sort(finished)

    def is_finished(name: str) -> bool:
        key = np.uint64(_hash(name))
        return bool(hashes.searchsorted(key, "right") > hashes.searchsorted(key))

    return is_finished


def remove_partials(output: Path) -> None:
    """What killed writers left under their temporary names."""
    for partial in output.rglob(f"{PARTIAL_PREFIX}*"):
        partial.unlink(missing_ok=True)


def _clear(
    task: Task, earlier: Task | None, names: Iterable[str], output: Path, overwrite: bool
) -> None:
    """Other results go before any new one is written, so that even a killed run mixes none."""
    targets = (output / target for name in names for target in task.outputs(name))
    records = manifest.read_records(output / manifest.NAME) if earlier else ()
    recorded = (output / target for record in records for target in record["outputs"])
    for files in recorded, targets:
        for file in filter(Path.exists, files):
            if not overwrite:
                cause = (
                    f"was made with {_difference(earlier, task)}" if earlier else "exists already"
                )
                raise Blur3dError(f"{file} {cause}; choose another folder, or add --overwrite")
            file.unlink()


def _difference(earlier: Task, task: Task) -> str:
    if earlier.command != task.command or earlier.root != task.root:
        return f"blur3d {earlier.command} {earlier.root}"
    changed = {k: v for k, v in vars(earlier.settings).items() if v != getattr(task.settings, k)}
    options = (f"--{k.replace('_', '-')} {'unset' if v is None else v}" for k, v in changed.items())
    return f"other settings ({', '.join(options)})"


def _still_holds(record: Record, root: Path, output: Path) -> bool:
    """Removes the outputs of an input that has changed. Those of one that is gone are left."""
    outputs = {output / name: content["bytes"] for name, content in record["outputs"].items()}
    if not all(file.is_file() and file.stat().st_size == size for file, size in outputs.items()):
        return False
    if not (root / record["name"]).exists():
        return True
    inputs = {Path(name): stamp for name, stamp in record["inputs"].items()}
    if not all(map(Path.exists, inputs)):
        return False
    if all(manifest.stamp(file) == stamp for file, stamp in inputs.items()):
        return True
    for file in outputs:
        file.unlink()
    return False


def _hash(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(os.fsencode(name), digest_size=8).digest())
