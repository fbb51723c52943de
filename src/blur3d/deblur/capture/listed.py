"""The files that a pose file lists, even if they were listed on another machine or shrunk since."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path, PurePosixPath

from blur3d.deblur.capture.discover import photo_folders
from blur3d.deblur.capture.names import casefold
from blur3d.io.images import IMAGE_SUFFIXES


class FileIndex:
    """Lists each folder once, however many files are asked for."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._tops = (root, *photo_folders(root))
        self._indices: dict[Path, dict[str, Path]] = {}

    def __call__(self, listed: str) -> Path | None:
        path = PurePosixPath(listed.replace("\\", "/"))
        tails = [Path(*path.parts[start:]) for start in range(path.is_absolute(), len(path.parts))]
        places = [(top, tail) for tail in tails for top in self._tops]
        whole = [self._root / path, *(top / tail for top, tail in places)]
        exact = (Path(f"{place}{suffix}") for place in whole for suffix in ("", ".png", ".jpg"))
        loose = (file for top, tail in places for file in self._spellings(top, tail))
        return next(filter(Path.is_file, chain(exact, loose)), None)

    def _spellings(self, folder: Path, tail: Path) -> Iterator[Path]:
        """What differs from `tail` only in case, in the encoding of accents, or in image format."""
        for part in tail.parts[:-1]:
            folder = self._index(folder).get(casefold(part), folder / part)
        index, name = self._index(folder), casefold(tail.name)
        stem = casefold(tail.stem) if tail.suffix.lower() in IMAGE_SUFFIXES else name
        names = (name, *(stem + suffix for suffix in sorted(IMAGE_SUFFIXES)))
        return (index[name] for name in names if name in index)

    def _index(self, folder: Path) -> dict[str, Path]:
        if folder not in self._indices:
            entries = sorted(folder.iterdir()) if folder.is_dir() else ()
            self._indices[folder] = {casefold(entry.name): entry for entry in entries}
        return self._indices[folder]
