"""Finding the inputs in a folder tree, where earlier outputs may lie among them."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from blur3d.errors import Blur3dError
from blur3d.io.receipts import SUFFIX, Receipt, beside

MANIFEST = "blur3d-manifest.jsonl"
"""Marks a folder as a job's output. NAME.blur3d-manifest.jsonl marks one file."""
MARK = ".blur3d-output"
"""Marks a folder of outputs that has no manifest."""

_LITTER = (".", "__MACOSX", "@eaDir")


def walk(root: Path, outside: Path | None = None, *, outputs: bool = False) -> Iterator[str]:
    """The relative paths of all files, in a fixed order. Links are followed.

    Hidden files and the folder `outside` are left out, and so are blur3d's own outputs below
    `root` unless `outputs` is set.
    """

    def files(folder: Path, prefix: str, above: set[Path | None], made: set[Path]) -> Iterator[str]:
        if (real := folder.resolve()) in above:
            return
        with os.scandir(folder) as entries:
            names = {entry.name + "/" * entry.is_dir() for entry in entries}
        if not outputs:
            if prefix and names & {MANIFEST, MARK}:
                return
            names -= {name.removesuffix(f".{MANIFEST}") for name in names if MANIFEST in name}
            receipts = (Receipt.read(folder / name) for name in names if _is_receipt(name, prefix))
            made = made.union(*(receipt.present() for receipt in receipts))
        for name in sorted(n for n in names if not (n.startswith(_LITTER) or n.endswith(MANIFEST))):
            if name.endswith("/"):
                yield from files(folder / name, prefix + name, above | {real}, made)
            elif not made or folder / name not in made:
                yield prefix + name

    return files(root, "", {outside and outside.resolve()}, set())


def is_output(path: Path) -> bool:
    """Whether a job of blur3d wrote this file or folder."""
    marks = path / MANIFEST, path / MARK, Path(f"{path}.{MANIFEST}")
    return any(map(os.path.exists, marks)) or bool(Receipt.read(beside(path)).present())


def mirror(source: Path, output: Path, suffixes: Collection[str]) -> list[str]:
    """The relative paths of the inputs in `source` for a job that writes into `output`.

    Earlier outputs count only in a source that holds nothing else, and so was named for them.
    """
    if source.resolve().is_relative_to(output.resolve()):
        raise Blur3dError(f"the output {output} is or holds the input {source}; choose another")
    if output.exists() and not output.is_dir():
        raise Blur3dError(f"{output} is a file; the output of a folder is a folder")

    def inputs(outputs: bool) -> list[str]:
        names = walk(source, output, outputs=outputs)
        return [name for name in names if Path(name).suffix.lower() in suffixes]

    return inputs(outputs=False) or inputs(outputs=True)


def check_not_input(files: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuses if one of `files` is an input, or lies in a folder of inputs, by whatever link."""
    named = {identity: file for file in files if (identity := _identity(file))}
    for given in inputs if named else ():
        for file in (given / name for name in walk(given)) if given.is_dir() else [given]:
            if (identity := _identity(file)) and identity in named:
                raise Blur3dError(f"the output {named[identity]} is an input; choose another name")


def _identity(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _is_receipt(name: str, below_root: str) -> bool:
    return name.endswith(SUFFIX) and (bool(below_root) or name != SUFFIX)
