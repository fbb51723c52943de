"""Running a task over one file or a folder tree."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from blur3d.errors import Blur3dError, print_error
from blur3d.io.outputs import guard, in_the_way
from blur3d.io.tree import check_not_input, is_output, walk
from blur3d.jobs import manifest, plans, resume
from blur3d.jobs.drafts import Draft, drafting, make_draft, make_record, naming
from blur3d.jobs.manifest import Header, Record
from blur3d.jobs.settings import DepthModel, Shaking
from blur3d.jobs.sources import anchored, named_paths
from blur3d.jobs.tasks import TASKS, FlowTask, Task
from blur3d.pool import Pool
from blur3d.progress import progress
from blur3d.threads import cores

_CHUNK_FILES = 64
_CHUNK_BYTES = 2_000_000


@dataclass
class JobReport:
    """How many inputs were done now, done before, failed, and not the task's to do."""

    manifest: Path
    done: int = 0
    finished_before: int = 0
    failed: int = 0
    ignored: int = 0
    example: Record | None = None

    def fail(self, cause: object) -> None:
        self.failed += 1
        print_error(cause)


def make_task(source: Path, settings: DepthModel) -> Task:
    """The task that these settings describe, for a file or a folder."""
    if not source.exists():
        raise Blur3dError(f"{source} does not exist")
    kind = next(task for task, own in TASKS.values() if type(settings) is own)
    settings = anchored(settings)
    if isinstance(settings, Shaking):
        settings = plans.with_depth(settings)
    return kind((source if source.is_dir() else source.parent).resolve(), settings)


def run_file(
    task: Task, name: str, output: Path, threads: int | None = None, overwrite: bool = False
) -> JobReport:
    """`output` is the result's name, or a folder to put it in."""
    if output.is_dir() or not output.suffix:
        output = output / task.outputs(name)[0]
    task.check_output(output)
    path, inputs = manifest.beside(output), [task.root / name, *named_paths(task.settings)]
    check_not_input([output], inputs)
    if output.is_file() and not overwrite:
        _check_made(task, name, output)
        return JobReport(path, finished_before=1)
    task.check()
    with guard(path, output, inputs=inputs, overwrite=overwrite) as writing:
        if path.exists() and not overwrite and not output.exists():
            manifest.read_header(path)  # Its output is gone, so it may go too.
            path.unlink()
        with naming(task.root / name, {}):
            record = make_record(task, name, {output.name: writing.drafts[1]}, threads or cores())
        check_not_input([output], record["inputs"])
        manifest.write(writing.drafts[0], Header(task, records=1), [record], home=path.parent)
    return JobReport(path, done=1, example=record)


def run_folder(task: Task, output: Path, pool: Pool, overwrite: bool = False) -> JobReport:
    """Mirrors the task's root. A file that fails is reported on standard error, and left out."""
    output = output.resolve()
    _check_apart(task, output)
    report, total = JobReport(output / manifest.NAME), 0
    # Earlier outputs count only in a folder that holds nothing else, and so was named for them.
    outputs = not any(map(task.takes, walk(task.root, output)))
    for name in walk(task.root, output, outputs=outputs):
        total += task.takes(name)
        report.ignored += not task.takes(name)
    if not total:
        raise Blur3dError(f"{task.root} holds no images")
    task.check()

    def names() -> Iterator[str]:
        return filter(task.takes, walk(task.root, output, outputs=outputs))

    with drafting(output):
        header, is_finished = resume.prepare(task, names, output, overwrite)
        report.finished_before = sum(map(is_finished, names()))
        left = (name for name in names() if not is_finished(name))
        _work(header, left, total - report.finished_before, pool, report, overwrite)
    return report


def run_flow(
    blurred: JobReport, source: Path, output: Path, pool: Pool, overwrite: bool = False
) -> JobReport:
    """Writes the flow of a finished `BlurTask`'s images into a folder, as a job of its own."""
    made = manifest.read_header(blurred.manifest).task
    task = FlowTask(made.root, made.settings, made.first_format)
    if source.is_dir():
        return run_folder(task, output, pool, overwrite)
    return run_file(task, source.name, output / task.outputs(source.name)[0], 1, overwrite)


def _check_made(task: Task, name: str, output: Path) -> None:
    """Refuses a single output that is not this job's, as its inputs are now."""
    if not (path := manifest.beside(output)).exists():
        raise in_the_way(output)
    earlier, records = manifest.read_header(path), list(manifest.read_records(path))
    if not resume.is_same_job(earlier, task):
        raise in_the_way(output, resume.difference(earlier, task))
    if [(r["name"], *r["outputs"]) for r in records] != [(name, output.name)]:
        raise in_the_way(output, "was made from another image")
    if not resume.still_holds(records[0], task.root, output.parent, recorded_ns=0):
        raise in_the_way(output, "or an input of it has changed since it was made")


def _check_apart(task: Task, output: Path) -> None:
    for given in task.root, *named_paths(task.settings):
        if given.is_relative_to(output):
            raise Blur3dError(f"the output {output} is or holds the input {given}; choose another")
    if output.is_dir() and output.is_relative_to(task.root) and not is_output(output):
        for name in (f"{output.relative_to(task.root).as_posix()}/{n}" for n in walk(output)):
            if task.takes(name):
                raise Blur3dError(f"the output {output} holds the input {name}; choose another")


def _work(
    header: Header, names: Iterator[str], count: int, pool: Pool, report: JobReport, overwrite: bool
) -> None:
    """A record comes before its files, so that no kill leaves one that passes for a user's."""
    task, size = header.task, min(max(count // (4 * pool.capacity()), 1), _CHUNK_FILES)
    threads = max(pool.capacity() // max(count, 1), 1)
    folder = report.manifest.parent
    work = partial(_do, task=task, folder=folder, threads=threads, overwrite=overwrite)
    with (
        progress(task.command, count) as advance,
        manifest.appending(report.manifest, header) as append,
    ):
        for chunk, future in pool.in_order(work, _chunks(task.root, names, size)):
            error = future.exception()  # A cluster gives up on a chunk that kills its workers.
            results = [f"{task.root / n}: {error}" for n in chunk] if error else future.result()
            drafts = [result for result in results if isinstance(result, Draft)]
            for draft in drafts if overwrite else ():
                draft.make_room()
            append(draft.record for draft in drafts)
            for result in results:
                if isinstance(result, Draft):
                    result.publish()
                    report.done += 1
                    report.example = report.example or result.record
                else:
                    report.fail(result)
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


def _do(
    names: list[str], task: Task, folder: Path, threads: int, overwrite: bool
) -> list[Draft | str]:
    """Each file's draft, or the message of its failure."""
    results: list[Draft | str] = []
    for name in names:
        try:
            draft = make_draft(task, name, folder, task.outputs(name), threads)
            draft.check(overwrite)
            results.append(draft)
        except (Blur3dError, OSError) as error:  # The others are still done.
            results.append(str(error))
    return results
