"""Running a task over one file or a folder tree."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from blur3d.errors import Blur3dError
from blur3d.jobs import manifest, resume
from blur3d.jobs.layout import walk
from blur3d.jobs.manifest import Record
from blur3d.jobs.pool import Pool
from blur3d.jobs.settings import Estimate
from blur3d.jobs.sources import anchored, named_paths
from blur3d.jobs.tasks import TASKS, Task
from blur3d.progress import progress
from blur3d.threads import cores

_CHUNK_FILES = 64
_CHUNK_BYTES = 2_000_000


@dataclass
class Report:
    """How many inputs were done now, done before, failed, and not the task's to do."""

    manifest: Path
    done: int = 0
    finished_before: int = 0
    failed: int = 0
    ignored: int = 0
    example: Record | None = None


def make_task(source: Path, settings: Estimate) -> Task:
    """The task that these settings describe, for a file or a folder."""
    if not source.exists():
        raise Blur3dError(f"{source} does not exist")
    (kind,) = (task for task, own in TASKS.values() if type(settings) is own)
    return kind((source if source.is_dir() else source.parent).resolve(), anchored(settings))


def run_file(task: Task, name: str, output: Path, threads: int | None = None) -> Report:
    """`output` is the result's name, or a folder to put it in."""
    if output.is_dir() or not output.suffix:
        output = output / task.outputs(name)[0]
    task.check_output(output)
    check_not_input(output, [task.root / name, *named_paths(task.settings)])
    task.check()
    (result,) = _do([name], task, output.parent, threads or cores(), [output.name])
    if isinstance(result, str):
        raise Blur3dError(result)
    manifest.write(manifest.beside(output), task, [result])
    return Report(manifest.beside(output), done=1, example=result)


def run_folder(task: Task, output: Path, pool: Pool, overwrite: bool = False) -> Report:
    """Mirrors the task's root. A file that fails is reported on standard error, and left out."""
    output = output.resolve()
    if output.exists() and not output.is_dir():
        raise Blur3dError(f"{output} is a file; the output of a folder is a folder")
    for given in task.root, *named_paths(task.settings):
        if given.is_relative_to(output):
            raise Blur3dError(f"the output {output} is or holds the input {given}; choose another")
    report, total = Report(output / manifest.NAME), 0
    for name in walk(task.root, output):
        if not task.takes(name):
            report.ignored += 1
            continue
        total += 1
        for target in task.outputs(name):
            check_not_input(output / target, [task.root / name])
    if not total:
        raise Blur3dError(f"{task.root} holds no images")
    task.check()

    def names() -> Iterator[str]:
        return filter(task.takes, walk(task.root, output))

    with _locked(output):
        is_finished = resume.prepare(task, names(), output, overwrite)
        report.finished_before = sum(map(is_finished, names()))
        left = (name for name in names() if not is_finished(name))
        _work(task, left, total - report.finished_before, pool, report)
        resume.remove_partials(output)
    return report


def check_not_input(output: Path, inputs: Iterable[Path]) -> None:
    """Links count, and so does any file that is already in a folder of inputs."""
    if not output.exists():
        return
    for given in filter(Path.exists, inputs):
        if output.samefile(given) or output.resolve().is_relative_to(given):
            raise Blur3dError(f"the output {output} is an input; choose another name")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".blur3d-lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise Blur3dError(f"another blur3d run is writing to {folder}") from None
    try:
        yield
    finally:
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)


def _work(task: Task, names: Iterator[str], count: int, pool: Pool, report: Report) -> None:
    size = min(max(count // (4 * pool.capacity()), 1), _CHUNK_FILES)
    threads = max(pool.capacity() // max(count, 1), 1)
    work = partial(_do_shared, task=task, folder=report.manifest.parent, threads=threads)
    with (
        progress(task.command, count) as advance,
        report.manifest.open("a", encoding="utf-8") as log,
    ):
        for chunk, future in pool.in_order(work, _chunks(task.root, names, size)):
            error = future.exception()  # A cluster gives up on a chunk that kills its workers.
            results = (
                [f"{task.root / name}: {error}" for name in chunk] if error else future.result()
            )
            for result in results:
                if isinstance(result, str):
                    report.failed += 1
                    print("blur3d:", *result.split(), file=sys.stderr)
                else:
                    report.done += 1
                    report.example = report.example or result
                    log.write(manifest.line(result))
            log.flush()
            advance(len(chunk))


def _chunks(root: Path, names: Iterator[str], size: int) -> Iterator[list[str]]:
    """Small files travel together and large ones alone, so that each chunk takes moments."""
    chunk, weight = [], 0
    for name in names:
        chunk.append(name)
        weight += (root / name).stat().st_size if (root / name).exists() else 0
        if len(chunk) == size or weight > _CHUNK_BYTES:
            yield chunk
            chunk, weight = [], 0
    if chunk:
        yield chunk


def _do_shared(names: list[str], task: Task, folder: Path, threads: int) -> list[Record | str]:
    if not (folder / manifest.NAME).exists():
        raise Blur3dError(f"the worker cannot see {folder}; all machines need it at that path")
    return _do(names, task, folder, threads)


def _do(
    names: list[str], task: Task, folder: Path, threads: int, outputs: list[str] | None = None
) -> list[Record | str]:
    """Each file's record, or the message of its failure."""
    results: list[Record | str] = []
    for name in names:
        try:
            results.append(
                manifest.make_record(task, name, folder, outputs or task.outputs(name), threads)
            )
        except Exception as error:  # Whatever one file does, the others are still done.
            source, expected = str(task.root / name), isinstance(error, Blur3dError | OSError)
            cause = str(error) if expected else repr(error)
            results.append(cause if source in cause else f"{source}: {cause}")
    return results
