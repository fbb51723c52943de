"""One input's results: made under hidden names by any worker, and put in place by the job."""

import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from blur3d.errors import Blur3dError
from blur3d.io.files import atomic
from blur3d.io.outputs import locked
from blur3d.jobs import manifest
from blur3d.jobs.manifest import Record
from blur3d.jobs.tasks import Task

_WORK = ".blur3d-drafts"


@dataclass(frozen=True)
class Draft:
    record: Record
    files: dict[Path, Path]
    """The draft of each output."""

    def check(self, overwrite: bool) -> None:
        """What is in an output's place already must be that very output, or a file to replace."""
        for target, made in zip(self.files, self.record["outputs"].values(), strict=True):
            may_go = target.is_file() and (overwrite or manifest.content(target) == made)
            if target.exists() and not may_go:
                raise Blur3dError(
                    f"{target} exists already, and is not as this job makes it; "
                    "move it away, or add --overwrite"
                )

    def make_room(self) -> None:
        """Removes the files in the outputs' places, which a record must never pass for them."""
        for target in filter(Path.is_file, self.files):
            target.unlink()

    def publish(self, overwrite: bool = False) -> None:
        for target, file in self.files.items():
            if overwrite or not target.exists():
                with atomic(target) as partial:
                    shutil.move(file, partial)  # A link may lead to another disk.


@contextmanager
def drafting(folder: Path) -> Iterator[None]:
    """Locks an output folder, and gives it a hidden one for drafts, cleared before and after."""
    if folder.exists() and not folder.is_dir():
        raise Blur3dError(f"{folder} is a file; the output of a folder is a folder")
    with locked(folder):
        is_new = not folder.exists()
        shutil.rmtree(folder / _WORK, ignore_errors=True)
        try:
            (folder / _WORK).mkdir(parents=True)
            yield
        finally:
            shutil.rmtree(folder / _WORK, ignore_errors=True)
            if is_new:
                with suppress(OSError):
                    folder.rmdir()


def make_record(task: Task, name: str, files: dict[str, Path], threads: int) -> Record:
    """Does one input, writing each named output to its file, and describes all that it touched."""
    inputs, facts = task.run(name, list(files.values()), threads)
    return manifest.record(name, facts, inputs, files)


def make_draft(task: Task, name: str, folder: Path, outputs: Sequence[str], threads: int) -> Draft:
    """In a `folder` that is `drafting`. Whatever goes wrong is one line that names the input."""
    files = {o: folder / _WORK / f"{uuid.uuid4().hex}{Path(o).suffix}" for o in outputs}
    with naming(task.root / name, {file: folder / output for output, file in files.items()}):
        if not (folder / _WORK).is_dir():
            raise Blur3dError(f"the worker cannot see {folder}; all machines need it at that path")
        record = make_record(task, name, files, threads)
    return Draft(record, {folder / output: file for output, file in files.items()})


@contextmanager
def naming(source: Path, outputs: dict[Path, Path]) -> Iterator[None]:
    """Makes any failure a `Blur3dError` that names `source`, and each draft by its output."""
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, Blur3dError | OSError) else repr(error)
        for draft, output in outputs.items():
            cause = cause.replace(str(draft), str(output))
        raise Blur3dError(cause if str(source) in cause else f"{source}: {cause}") from None
