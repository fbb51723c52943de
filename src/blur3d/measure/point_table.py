"""A user's table of points. A name may hold any character, so the header gives the separator."""

import csv
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.text import read_text
from blur3d.text.tables import Row, is_number, number, split

MOST_POINTS = 1000
PLACES, CLICKS = ("point", "frame", "x", "y", "z"), ("point", "frame", "camera", "u", "v")
PIXELS = "point", "frame", "u", "v"
"""A scene's table has places or clicks, and one video's has pixels."""

Point = TypeVar("Point")
Kinds = Sequence[tuple[str, ...]]

_FORMULA = "=", "+", "-", "@"
_REMARK = re.compile(r"\s+#(?!\S*[!?]$|N/A$).*")
"""After a value. A spreadsheet's #DIV/0! is a damaged value, and no remark."""


def as_text(name: str) -> str:
    """So that no spreadsheet takes a user's name for a formula. `from_text` undoes it.

    >>> as_text("=1+1"), as_text("wrist"), from_text("'=1+1"), from_text("'wrist")
    ("'=1+1", 'wrist', '=1+1', "'wrist")
    """
    return f"'{name}" if name.lstrip().startswith(_FORMULA) else name


def from_text(cell: str) -> str:
    return cell[1:] if as_text(cell[1:]) == cell else cell


def read_points(
    path: Path, kinds: Kinds, parse: Callable[[str, dict[str, str]], Point]
) -> tuple[list[Point], list[str]]:
    """What `parse` makes of each row's name and cells, and the reason for each that it refuses."""
    (header, rows), points, refusals = _read_table(path, kinds), [], []
    for row in rows:
        cells = dict(zip(header, row.cells, strict=False))
        try:
            if any(row.cells[len(header) :]):
                raise Blur3dError(
                    "it has more cells than the header; use decimal points, and put the name in "
                    "double quotes"
                )
            if not (name := from_text(cells.get("point", ""))):
                raise Blur3dError("give each point a name")
            points.append(parse(unicodedata.normalize("NFC", name), cells))
        except Blur3dError as error:
            refusals.append(f"{path}, line {row.line}: {error}")
    if not points:
        raise Blur3dError(refusals[0])
    return points, refusals


def numbers_in(cells: dict[str, str], *columns: str) -> list[float]:
    values = [number(cells.get(column, "")) for column in columns]
    for column in np.compress(~np.isfinite(values), columns):
        raise Blur3dError(f"{column} is {cells.get(column, '')[:40]!r}; write a number there")
    return values


def _read_table(path: Path, kinds: Kinds) -> tuple[list[str], list[Row]]:
    """The columns' names, and the rows below them. Titles and comments are left out."""
    header, mark, rows = list[str](), "", list[Row]()
    for count, line in enumerate(read_text(path).split("\n"), start=1):
        try:
            if names := _as_header(line, kinds):
                header, mark = header or names, next((m for m in ";\t|," if m in line.strip()), "")
                mark = "," if ",\t" in line else mark
            elif header and (cells := _cells(line, mark, header)):
                rows.append(Row(count, cells))
        except csv.Error as error:
            raise Blur3dError(f"{path}, line {count} is not a row of a table ({error})") from None
        if len(rows) > MOST_POINTS:
            raise Blur3dError(f"{path} has over {MOST_POINTS} points; split it")
    if not header:
        raise Blur3dError(f"{path} needs the header {' or '.join(map(','.join, kinds))}")
    if not rows:
        raise Blur3dError(f"{path} has 0 points; give it 1 to {MOST_POINTS}")
    return header, rows


def _as_header(line: str, kinds: Kinds) -> list[str]:
    names = [cell.lower() for cell in split(_REMARK.sub("", line.lstrip("#% ")))]
    is_one = any(all(names.count(name) == 1 for name in kind) for kind in kinds)
    return names if is_one else []


def _cells(line: str, mark: str, header: list[str]) -> list[str]:
    """Empty for a blank line or a comment: `# text`, or `#text` or `%text` with no frame."""
    found = (
        next(csv.reader([line], delimiter=mark, skipinitialspace=True)) if mark else _words(line)
    )
    cells = []
    for index, cell in enumerate(found):
        value = cell if index == header.index("point") else _REMARK.sub("", cell)
        cells.append(value.strip())
        if value != cell:
            break
    has_frame = is_number(dict(zip(header, cells, strict=False)).get("frame", ""))
    is_comment = re.match(r'[\s"]*[#%]', line) and (re.match(r"\s*#\s", line) or not has_frame)
    return cells if any(cells) and not is_comment else []


def _words(line: str) -> list[str]:
    words = re.findall(r'"[^"]*"|(?<=\s)#\s.*|\S+', line)
    return [word.strip('"') for word in words if not re.match(r"#\s", word)]
