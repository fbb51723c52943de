"""Names of cameras and files, which people and their tools spell in many ways."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePosixPath

CAMERA_NAME = re.compile(r"cam(?:era)?[ _-]?\d+", re.IGNORECASE)


def casefold(name: str) -> str:
    """As Windows and macOS compare names: without case, and with accents composed."""
    return unicodedata.normalize("NFC", name).casefold()


def same_name(name: str, names: Iterable[str]) -> str | None:
    """`name` itself, or else the only one that differs just in case, separators and padding.

    >>> same_name("Cam 1", ["cam01", "cam10"])
    'cam01'
    """
    names = list(names)
    if name in names:
        return name
    alike = [other for other in names if _words(other) == _words(name)]
    return alike[0] if len(alike) == 1 else None


def clip_name(listed: str, clips: Iterable[str]) -> str | None:
    """The clip that an image was taken from: cam03.png, cam03/0001.png or cam03_0001.png."""
    path, names = PurePosixPath(listed.replace("\\", "/")), list(clips)
    prefixes = [path.stem[: mark.start()] for mark in re.finditer(r"[_.\- ]", path.stem)]
    guesses = [*reversed(path.parts[:-1]), path.name, path.stem, *reversed(prefixes)]
    guesses += CAMERA_NAME.findall(path.stem)
    exact = (guess for guess in guesses if guess in names)
    return next(exact, None) or next(filter(None, (same_name(g, names) for g in guesses)), None)


def last_number_key(name: str) -> tuple[float, str]:
    """Sorts as Pose2Sim does: by the last number, and then the names that have none.

    >>> sorted(["top", "a_2_30", "b_3_10"], key=last_number_key)
    ['b_3_10', 'a_2_30', 'top']
    """
    numbers = re.findall(r"\d+", name)
    return (int(numbers[-1]), "") if numbers else (math.inf, name)


@lru_cache(maxsize=4096)
def _words(name: str) -> list[str]:
    return [word.lstrip("0") for word in re.findall(r"\d+|[^\d\s_.-]+", casefold(name))]
