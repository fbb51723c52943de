"""Making a manifest's outputs again, and proving that they are the same."""

import sys
from collections.abc import Sequence
from pathlib import Path

from blur3d.errors import Blur3dError
from blur3d.jobs import manifest
from blur3d.jobs.layout import matches
from blur3d.jobs.manifest import Record
from blur3d.jobs.pool import Pool
from blur3d.jobs.run import Report
from blur3d.progress import progress


def replay(path: Path, output: Path, pool: Pool, only: Sequence[str] = ()) -> Report:
    """Writes the outputs, or those of the inputs that match `only`, into a folder of no others."""
    path = path / manifest.NAME if path.is_dir() else path
    task, report = manifest.read_task(path), Report(path)

    def chosen(record: Record) -> bool:
        return not only or record["name"] in only or matches(record["name"], only)

    total = 0
    for record in filter(chosen, manifest.read_records(path)):
        total += 1
        for file in filter(Path.exists, (output / name for name in record["outputs"])):
            raise Blur3dError(f"{file} exists already; replay into another folder")
    if not total:
        raise Blur3dError(f"{path} records no such input")
    task.check()

    def again(record: Record) -> None:
        new = manifest.make_record(task, record["name"], output, list(record["outputs"]), threads=1)
        if new["outputs"] != record["outputs"]:
            for name in new["outputs"]:
                (output / name).unlink()
            changed = [
                name for name, stamp in new["inputs"].items() if stamp != record["inputs"].get(name)
            ]
            cause = f"{changed[0]} has changed" if changed else "the software or processor differs"
            raise Blur3dError(f"its output is not the recorded one: {cause}")

    with progress("replay", total) as advance:
        for record, future in pool.in_order(again, filter(chosen, manifest.read_records(path))):
            if error := future.exception():
                report.failed += 1
                print(f"blur3d: {record['name']}: {error}", file=sys.stderr)
            else:
                report.done += 1
            advance()
    return report
