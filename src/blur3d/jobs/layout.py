"""Telling a data set's photographs from its labels."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from blur3d.errors import Blur3dError
from blur3d.io.images import IMAGE_SUFFIXES

LABEL = re.compile(
    r"label|annot|mask|ground_?truth|depth|disp|semantic|instance|panoptic|trimap"
    r"|(?<![a-z])(seg|gt|(anns?|normals?|flow)(?![a-z]))"
)
PHOTOGRAPH = re.compile(r"image|img|rgb|photo|\.jpe?g$")
_KITTI_LABEL = re.compile("/proj_depth/")  # Below it are folders named after the cameras.


def matches(name: str, patterns: Sequence[str]) -> bool:
    """A pattern's * crosses folders, and a folder's name stands for all that it holds."""
    return any(fnmatchcase(name, p) or fnmatchcase(name, f"{p.rstrip('/')}/*") for p in patterns)


def is_photograph(name: str, patterns: Sequence[str]) -> bool:
    """By the user's patterns, else by the words in its path. A label is never blurred on a guess.

    >>> [is_photograph(name, ()) for name in ("leftImg8bit/val/a.png", "gtFine/val/a.png")]
    [True, False]
    """
    path = Path(name)
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        return False
    if patterns:
        return matches(name, patterns)
    words = name.lower()
    label, photograph = LABEL.search(words), PHOTOGRAPH.search(words)
    if bool(label) != bool(photograph):
        return bool(photograph)
    if _KITTI_LABEL.search(words):
        return False
    raise Blur3dError(
        f"cannot tell whether {name} is a photograph or a label; name the photographs with a "
        f"pattern, such as --images '{path.with_name('*' + path.suffix).as_posix()}'"
    )
