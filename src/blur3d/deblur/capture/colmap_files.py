"""Opening a COLMAP model, whose text files people edit in ways that COLMAP's reader misreads."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from blur3d.errors import Blur3dError
from blur3d.extras import needs
from blur3d.text import read_text

if TYPE_CHECKING:
    import pycolmap

_BEFORE_NAME = 9
"""An image's id, quaternion, translation and camera."""


def read_model(folder: Path) -> "pycolmap.Reconstruction":
    with needs("deblur"):
        import pycolmap

    try:
        if (folder / "cameras.bin").exists():
            return pycolmap.Reconstruction(folder)
        with TemporaryDirectory() as tidy:
            _copy_tidily(folder, Path(tidy))
            model = pycolmap.Reconstruction(tidy)
    except Blur3dError:
        raise
    except (ValueError, RuntimeError, IndexError, MemoryError) as error:
        cause = str(error).partition("] ")[2] or str(error)
        raise Blur3dError(
            f"{folder} is not a whole COLMAP model ({cause.strip()}); export its cameras, images "
            "and points3D again"
        ) from None
    for image in model.images.values():
        image.name = unquote(image.name)
    return model


def _copy_tidily(folder: Path, tidy: Path) -> None:
    texts = {"cameras.txt": _cameras(folder / "cameras.txt"), "points3D.txt": ""}
    texts["images.txt"] = _images(folder / "images.txt")
    for name in ("points3D.txt", "rigs.txt", "frames.txt"):
        if (file := folder / name).exists():
            texts[name] = "".join(" ".join(line.split()) + "\n" for _, line in _lines(file))
    for name, text in texts.items():
        (tidy / name).write_text(text, encoding="utf-8")


def _cameras(file: Path) -> str:
    text = ""
    for number, line in _lines(file):
        words = line.split()
        if len(words) < 5 or not _are_numbers(words[:1] + words[2:]):
            raise _fault(file, number, "id MODEL width height parameters")
        text += " ".join(words) + "\n"
    return text


def _images(file: Path) -> str:
    """Restores the empty line under an image that has no points, and hides blanks in names.

    Without the line COLMAP skips cameras and says nothing, and it cuts a name at its first blank.
    """
    lines: list[str] = []
    for number, line in _lines(file):
        words = line.split()
        if lines and not lines[-1] and len(words) % 3 == 0 and _are_numbers(words):
            lines[-1] = " ".join(words)
        elif len(words) > _BEFORE_NAME and _are_numbers(words[:_BEFORE_NAME]):
            name = line.split(maxsplit=_BEFORE_NAME)[-1].strip('"')
            lines += [" ".join([*words[:_BEFORE_NAME], quote(name)]), ""]
        else:
            raise _fault(file, number, "id qw qx qy qz tx ty tz camera name, or its points")
    return "\n".join(lines) + "\n"


def _lines(file: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(read_text(file).split("\n"), start=1):
        if content := (re.sub(r"^\s*#.*|\s#\s.*", "", line) if "#" in line else line).strip():
            yield number, content


def _are_numbers(words: list[str]) -> bool:
    try:
        return math.isfinite(sum(map(float, words)))
    except ValueError:
        return False


def _fault(file: Path, line: int, expected: str) -> Blur3dError:
    return Blur3dError(f"{file}, line {line}: expected {expected}, with decimal points")
