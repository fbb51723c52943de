"""Making a manifest's outputs again, and proving that they are the same."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from blur3d.errors import Blur3dError
from blur3d.io.outputs import in_the_way
from blur3d.io.receipts import Receipt, beside
from blur3d.io.tree import check_not_input
from blur3d.jobs import manifest
from blur3d.jobs.drafts import Draft, drafting, make_draft
from blur3d.jobs.layout import matches
from blur3d.jobs.manifest import Record
from blur3d.jobs.run import JobReport
from blur3d.jobs.sources import named_paths
from blur3d.jobs.tasks import Task
from blur3d.pool import Pool
from blur3d.progress import progress


def replay(
    path: Path, output: Path, pool: Pool, only: Sequence[str] = (), overwrite: bool = False
) -> JobReport:
    """Writes the outputs, or those of the inputs that match `only`, into a folder."""
    path, output = path / manifest.NAME if path.is_dir() else path, output.resolve()
    task, report = manifest.read_header(path).task, JobReport(path)

    def chosen() -> Iterator[Record]:
        records = manifest.read_records(path)
        return (r for r in records if not only or r["name"] in only or matches(r["name"], only))

    def again(record: Record) -> Draft:
        draft = make_draft(task, record["name"], output, list(record["outputs"]), threads=1)
        _check_same(task, record, draft)
        return draft

    if not (total := sum(1 for _ in chosen())):
        raise Blur3dError(f"{path} records no such input")
    for given in (p for p in (task.root, *named_paths(task.settings)) if not p.exists()):
        raise Blur3dError(f"{path} needs {given}, which is not there; move the two together")
    task.check()
    with drafting(output):
        files = {output / n: made for r in chosen() for n, made in r["outputs"].items()}
        others = [f for f, made in files.items() if f.exists() and manifest.content(f) != made]
        check_not_input(others, [path, *(file for r in chosen() for file in r["inputs"])])
        check_not_input(others, [task.root])
        if others and not overwrite:
            raise in_the_way(others[0])
        with progress("replay", total) as advance:
            for _, future in pool.in_order(again, chosen()):
                if error := future.exception():
                    report.fail(error)
                else:
                    future.result().publish(overwrite)
                    report.done += 1
                advance()
        if report.done and not (output / manifest.NAME).exists():
            made = {file: (each["bytes"], each["sha256"]) for file, each in files.items()}
            Receipt("replay", Receipt.read(beside(output)).files | made).write(beside(output))
    return report


def _check_same(task: Task, record: Record, draft: Draft) -> None:
    if draft.record["outputs"] == record["outputs"]:
        return
    known = record["inputs"]
    inputs = draft.record["inputs"]
    changed = [f for f in inputs if f not in known or not manifest.is_unchanged(f, known[f])]
    cause = f"{changed[0]} has changed" if changed else "the software or processor differs"
    raise Blur3dError(f"{task.root / record['name']}: its output is not the recorded one: {cause}")
