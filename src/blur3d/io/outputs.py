"""The guard of all outputs: nothing is lost to one, and each appears whole or not at all."""

import filecmp
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock, Timeout

from blur3d.errors import Blur3dError, print_error
from blur3d.io.files import PARTIAL_PREFIX
from blur3d.io.receipts import Receipt, beside, fingerprint, job_key
from blur3d.io.tree import check_not_input


@dataclass(frozen=True)
class Folder:
    """An output that is a folder.

    With `overwrite`, a file in it goes only if this run writes one of that name, or if the folder's
    receipt shows that an earlier run wrote it. All else is the user's, and stays.
    """

    path: Path
    names: str = r"\d{3,}\.png"
    """A regular expression for the relative paths of all that could pass for a part of it. They
    stop a first run without `overwrite` before its work."""


@dataclass(frozen=True)
class Writing:
    done: bool
    """The same job has made all these outputs, and they are untouched. Write nothing."""
    drafts: tuple[Path, ...]
    """For each output, where to write it. A folder's draft exists; a file's has its suffix."""
    work: Path
    """A hidden folder for finished parts. It outlives a kill, for the same job only."""


@contextmanager
def guard(
    *outputs: Path | Folder,
    inputs: Iterable[Path] = (),
    job: object = None,
    recheck: bool = False,
    overwrite: bool = False,
) -> Iterator[Writing]:
    """Locks the outputs and yields drafts, which take their places if the block succeeds.

    Args:
        outputs: Files, and `Folder`s. With none, there is no `work` either.
        inputs: Files and folders that even `overwrite` must not touch.
        job: All that decides the result (see `job_key`). It is noted in a receipt, so that a second
            run is done, or refused, before any work. Quick jobs need none: their drafts are
            compared with what exists, and only folders and files among the inputs get a receipt.
        recheck: `job` is only a part of what decides the result. It can refuse early, but the
            work is never done: the drafts are compared.
        overwrite: Whether other results may be replaced.
    """
    targets, inputs = [_Target(output) for output in outputs], list(inputs)
    if not targets:
        yield Writing(done=False, drafts=(), work=Path(os.devnull))
        return
    _check_apart(targets)
    with ExitStack() as stack:
        for target in targets:
            stack.enter_context(locked(target.given))
        key = None if job is None else job_key(job)
        done = False
        try:
            done = bool(key) and not overwrite and not _missing(targets, key) and not recheck
        finally:  # Of two refusals, this is the one that --overwrite does not mend.
            check_not_input([] if done else [f for t in targets for f in t.existing()], inputs)
        work = targets[0].hidden / f"work-{job_key([key, version('blur3d')])}"
        for target in targets:
            stack.enter_context(target.drafting(work))
        work.mkdir(exist_ok=True)
        yield Writing(done, tuple(target.draft for target in targets), work)
        if not done:  # Checked again, as a file may have come in the meantime.
            due = targets if overwrite else _missing(targets, None if recheck else key)
            for target in due:
                target.check_replaced(inputs, overwrite)
            for target in due:
                target.publish(key or "", bool(key or target.names) or target.is_among(inputs))
        shutil.rmtree(work)


@contextmanager
def locked(output: Path) -> Iterator[None]:
    """Keeps other runs from one file or folder. Folders made for it go again if they stay empty."""
    path = beside(Path(os.path.realpath(output)), ".blur3d-lock")
    new = [folder for folder in path.parents if not folder.exists()]
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise Blur3dError(f"another blur3d run is writing to {output}") from None
    except OSError as error:
        cause = "a part of its path is a file" if isinstance(error, FileExistsError) else None
        raise Blur3dError(f"cannot write {output}: {cause or error.strerror}") from None
    try:
        yield
    finally:
        with suppress(OSError):  # While it is held, so that no other run's lock goes with it.
            path.unlink()
        lock.release()
        with suppress(OSError):
            for folder in new:
                folder.rmdir()


def remove_partials(folder: Path) -> None:
    """What killed writers left in a folder that is now locked."""
    for partial in folder.glob(f"{PARTIAL_PREFIX}*"):
        partial.unlink(missing_ok=True)


def in_the_way(path: Path, cause: str = "exists already") -> Blur3dError:
    return Blur3dError(f"{path} {cause}; choose another name, or add --overwrite")


class _Target:
    """One output, at the end of any links that lead to it."""

    def __init__(self, output: Path | Folder) -> None:
        self.names = output.names if isinstance(output, Folder) else None
        self.given = output.path if isinstance(output, Folder) else output
        self.path = Path(os.path.realpath(self.given))
        fits = self.path.is_dir() if self.names else self.path.is_file()
        if os.path.lexists(self.path) and not fits:
            raise Blur3dError(f"{self.given} is no {'folder' if self.names else 'file'}; name one")
        self.hidden = beside(self.path, ".blur3d-work")
        self.draft = self.hidden / ("draft" if self.names else f"draft{self.given.suffix}")

    def existing(self) -> list[Path]:
        """The files that could pass for the output, or for a part of it."""
        if not self.names:
            return [self.path] if self.path.exists() else []
        depths = ("/".join("*" * depth) for depth in range(1, self.names.count("/") + 2))
        found = (file for pattern in depths for file in self.path.glob(pattern))
        names = {file: file.relative_to(self.path).as_posix() for file in found if file.is_file()}
        return sorted(file for file, name in names.items() if re.fullmatch(self.names, name))

    def drafted(self) -> dict[Path, Path]:
        """The draft of each file to be."""
        files = filter(Path.is_file, self.draft.rglob("*")) if self.names else [self.draft]
        return {self.path / file.relative_to(self.draft): file for file in files}

    def recorded(self) -> set[Path]:
        """The files of a folder that are as an earlier run wrote them."""
        with suppress(Blur3dError):  # A damaged receipt vouches for nothing.
            made = Receipt.read(beside(self.path)).untouched() if self.names else ()
            return {file for file in made if file.resolve().is_relative_to(self.path)}
        return set()

    def is_made_by(self, key: str) -> bool:
        """Refuses files that this job did not make. Returns whether all of its own are there."""
        if not self.path.exists():
            return False
        receipt = Receipt.read(beside(self.path))
        untouched, is_own = receipt.untouched(), receipt.job == key
        present = (f for f in receipt.files if f.is_relative_to(self.path) and f.is_file())
        for file in sorted({*self.existing(), *present}):
            if file not in receipt.files and not is_own:
                raise in_the_way(self._shown(file))
            if file in receipt.files and file not in untouched:
                raise in_the_way(self._shown(file), "has been edited or damaged")
        if untouched and not is_own:
            raise in_the_way(self.given, "was made from other inputs or settings")
        return is_own and len(untouched) == len(receipt.files)

    def is_as_drafted(self) -> bool:
        """Refuses files that differ from their drafts. Returns whether all are there."""
        drafts = self.drafted()
        is_whole = self.path.exists() and all(map(Path.exists, drafts))
        for file in filter(Path.exists, drafts):
            if not _is_same(file, drafts[file]):
                raise in_the_way(self._shown(file))
        others = self.recorded().union(() if is_whole else self.existing())
        for file in sorted(others - drafts.keys()):
            raise in_the_way(self._shown(file))
        return is_whole

    def check_replaced(self, inputs: list[Path], overwrite: bool) -> None:
        """Only the drafts tell all the names that a folder takes."""
        drafts, recorded = self.drafted(), self.recorded()
        taken = set(filter(Path.exists, drafts))
        check_not_input(taken | recorded, inputs)
        for file in () if overwrite else sorted(taken - recorded):
            if not _is_same(file, drafts[file]):
                raise in_the_way(self._shown(file))

    @contextmanager
    def drafting(self, work: Path) -> Iterator[None]:
        """Clears what a killed run left, but for `work`. Errors name the output, not its draft."""
        self._clear(work)
        try:
            (self.draft if self.names else self.hidden).mkdir(parents=True, exist_ok=True)
            yield
        except (Blur3dError, OSError) as error:
            if str(self.draft) not in str(error):
                raise
            raise Blur3dError(str(error).replace(str(self.draft), str(self.given))) from None
        finally:
            self._clear(work)

    def is_among(self, inputs: list[Path]) -> bool:
        return any(self.path.is_relative_to(given.resolve()) for given in inputs)

    def publish(self, key: str, marked: bool) -> None:
        """The receipt comes first: it counts only once the files that it describes are there."""
        drafts = self.drafted()
        going = self.recorded() | set(filter(Path.is_file, drafts))
        for draft in drafts.values():
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        if marked:
            files = {file: fingerprint(draft) for file, draft in drafts.items()}
            Receipt(key, files).write(beside(self.path))
        else:
            beside(self.path).unlink(missing_ok=True)
        if self.names and self.path.exists():
            if not self._can_be_swapped(going):
                self._merge(drafts, going)
                return
            shutil.copymode(self.path, self.draft)
            self.path.rename(self.hidden / "old")
        self.draft.replace(self.path)

    def _can_be_swapped(self, going: set[Path]) -> bool:
        ours = {*going, *(folder for file in going for folder in file.parents)}
        is_fixed = self.hidden.parent == self.path or Path.cwd().is_relative_to(self.path)
        return not is_fixed and all(entry in ours for entry in self.path.rglob("*"))

    def _merge(self, drafts: dict[Path, Path], going: set[Path]) -> None:
        for file in going:
            file.unlink()
        for file, draft in drafts.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(file)
        if others := [file for file in self.existing() if file not in drafts]:
            more = f" and {len(others) - 1} more" * (len(others) > 1)
            print_error(f"kept {self._shown(others[0])}{more}, which this run did not write")

    def _clear(self, work: Path) -> None:
        for entry in self.hidden.glob("*"):
            if entry != work:
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        for folder in work, self.hidden:
            with suppress(OSError):
                folder.rmdir()

    def _shown(self, file: Path) -> Path:
        return self.given / file.relative_to(self.path)


def _is_same(file: Path, draft: Path) -> bool:
    return filecmp.cmp(file, draft, shallow=False)


def _missing(targets: list[_Target], key: str | None) -> list[_Target]:
    return [t for t in targets if not (t.is_made_by(key) if key else t.is_as_drafted())]


def _check_apart(targets: list[_Target]) -> None:
    for number, target in enumerate(targets):
        if any(target.path == other.path for other in targets[:number]):
            raise Blur3dError(f"two outputs are named {target.given}; give each its own name")
