"""Tables of numbers, as programs and spreadsheets write them."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jaxtyping import Float

from blur3d.errors import Blur3dError
from blur3d.text import read_text

_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+−]?\d+)?")
_GROUPED = re.compile(r"[-+−]?\d{1,3}([.,'\s])\d{3}((\1\d{3})*(?!\1)[.,]\d+|(\1\d{3})+)")
"""With thousands marks. A single one, with no decimal mark after it, is taken for that mark."""
_PLAIN = str.maketrans(",−", ".-")
_COMMENT = re.compile(r"^[\s\"]*%|(?<![^\s\"])#(?![¡¿]?[A-Z][A-Z/0]*[!?]|N/?[ADV]\b)")
"""A spreadsheet's #DIV/0! or #N/A is a damaged cell, and starts no comment."""
_FEWEST_NUMBERS = 3
"""A line with fewer, above the first row, is a title or a header."""


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: list[str]
    comment: bool = False

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


@dataclass(frozen=True)
class Table:
    path: Path
    above: list[Row]
    """Titles, comments and headers: all that stands above the first row."""
    rows: list[Row]
    comments: list[Row] = field(default_factory=list)
    """Those beside a header or a row, and among and below the rows."""

    def numbers(self, width: int, columns: Sequence[int]) -> Float[np.ndarray, "rows columns"]:
        """Some columns of a table that is `width` wide. The others may hold anything."""
        values, marks = np.empty((len(self.rows), len(columns))), set[str]()
        for index, row in enumerate(self.rows):
            cells = row.filled if any(row.cells[width:]) else row.cells[:width]
            if len(cells) != width:
                raise self.fault(row, f"expected {width} values, found {len(cells)}")
            for place, column in enumerate(columns):
                cell = cells[column]
                value = number(cell)
                if not math.isfinite(value):
                    raise self.fault(row, f"column {column + 1} holds {cell[:40]!r}, not a number")
                values[index, place] = value
                marks.update(m for m in re.findall("[.,]", cell)[-1:] if cell.count(m) == 1)
            if len(marks) > 1:
                raise self.fault(row, "decimal points and commas are mixed; use points throughout")
        return values

    def fault(self, row: Row, cause: str) -> Blur3dError:
        return Blur3dError(f"{self.path}, line {row.line}: {cause}")


def read_table(path: Path) -> Table:
    """Blanks, tabs, commas or semicolons part the cells. `#` or a leading `%` starts a comment."""
    table = Table(path, [], [])
    for line_number, line in enumerate(read_text(path).split("\n"), start=1):
        content, *comment = _COMMENT.split(line, maxsplit=1)
        try:
            row = Row(line_number, split(content))
            if comment:
                remark = Row(line_number, split(comment[0].lstrip("#")), comment=True)
                (table.comments if table.rows or row.filled else table.above).append(remark)
            if row.filled:
                is_data = table.rows or sum(map(is_number, row.cells)) >= _FEWEST_NUMBERS
                (table.rows if is_data else table.above).append(row)
        except csv.Error as error:
            raise Blur3dError(
                f"{path}, line {line_number} is not a row of a table ({error})"
            ) from None
    return table


def split(line: str) -> list[str]:
    """A line's cells.

    >>> split("1,5 2"), split("1,5, 2"), split("t [s];x [m];"), split("t [s] x (m)")
    (['1,5', '2'], ['1', '5', '2'], ['t [s]', 'x [m]', ''], ['t [s]', 'x (m)'])
    """
    words = line.split()
    if len(words) > 1 and "\t\t" not in line and all(_is_whole_number(word) for word in words):
        return words
    unquoted = re.sub(r'"[^"]*"', "", line)
    for mark in ";", ",\t", "\t", "|", ",":
        if mark in unquoted.strip():
            cells = next(csv.reader([line], delimiter=mark[0], skipinitialspace=True))
            return [cell.strip() for cell in cells]
    return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+(?:\s+[(\[].*?[)\]])?', line)]


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell))


def number(cell: str) -> float:
    """NaN if the cell holds none.

    >>> number("1,5"), number("1,200.5"), number("1.200,5"), number("1,200,5")
    (1.5, 1200.5, 1200.5, nan)
    """
    if _NUMBER.fullmatch(cell):
        return float(cell.translate(_PLAIN))
    grouped = _GROUPED.fullmatch(cell)
    return number(cell.replace(grouped[1], "")) if grouped else math.nan


def _is_whole_number(word: str) -> bool:
    """Not one with a separator stuck to it."""
    return bool(_NUMBER.fullmatch(word)) and word.strip(",") == word
