"""The units of a log's columns, wherever its table states them: in a name, a row or a remark."""

import math
import re
from collections.abc import Callable
from dataclasses import replace

from blur3d.geometry.pose_columns import METRES, SECONDS, Name
from blur3d.text.tables import Row, Table, is_number

_DEGREE = math.pi / 180
_ANGLES = {
    "rad|radians?": 1,
    "mrad|milliradians?": 1e-3,
    "degs?|degr[eé]e?s?|grad[oi]?s?|graus|[°º˚]": _DEGREE,
    "mdeg|millidegrees?|m[°º˚]": _DEGREE / 1000,
    "revs?|revolutions?|turns?": 2 * math.pi,
}
_SPANS = {"s|se[ck]s?|seconds?": 1, "ms": 1e-3, "min|minute": 60, "h|hr|hour": 3600}
_SHORT = {"dps": _DEGREE, "mdps": _DEGREE / 1000, "rpm": 2 * math.pi / 60}

ANGLE = re.compile(rf"(?<![a-z])({'|'.join(_ANGLES)})(?![a-z])")
RATE = re.compile(
    rf"(?<![a-z])(?:({'|'.join(_ANGLES)})[\s_./·*]*(?:per|p)?[\s_]*({'|'.join(_SPANS)})"
    rf"(?:\^?[-−⁻][1¹])?|({'|'.join(_SHORT)}))(?![a-z\d²⁻^/]|[-−_]?2)"
)
"""As in deg/s, rad s^-1, degrees_per_second or dps, but not rad/s^2."""

_WORD = re.compile(r"(?<![\w/^.:])(?<!\d )[^\W\d]+(?![\w/^]|:\w|'| s\^)|(?<=[a-z]:)[^\W\d]+$")
"""One that may be a unit: not part of m/s^2 or hh:mm:ss, and not that of a number, as in 35 mm."""
_OF_OTHER_THINGS = re.compile(
    r"(expos|shutter|readout|durat|interval|latency|delay|step|period|offset|focal|baseline|depth"
    rf"|resol|precis|accura|error|noise).*?\b({'|'.join({*SECONDS, *METRES} - {'in'})})\b"
)
"""Up to its unit, which is not that of a column."""


def radians_a_second(unit: str) -> float | None:
    """None for what is no turn rate. A gyro's bare angle is that of one second.

    >>> [radians_a_second(unit) for unit in ("mrad s^-1", "rad/min", "rad", "rad/s^2")]
    [0.001, 0.016666666666666666, 1, None]
    """

    def factor(word: str, factors: dict[str, float]) -> float:
        return next(value for names, value in factors.items() if re.fullmatch(names, word))

    if rate := RATE.fullmatch(unit):
        return _SHORT[rate[3]] if rate[3] else factor(rate[1], _ANGLES) / factor(rate[2], _SPANS)
    return factor(unit, _ANGLES) if ANGLE.fullmatch(unit) else None


def with_unit_rows(table: Table, header: Row, names: list[Name]) -> list[Name]:
    """With the units of a row below the header, which may be a comment. Refuses any other row."""
    for row in (row for row in table.above if row.line > header.line):
        if units := _unit_row(row, len(names)):
            names = [replace(n, unit=n.unit or u) for n, u in zip(names, units, strict=True)]
        elif not row.comment and set(row.filled) != {"-"}:
            raise table.fault(row, "expected a row of numbers, or a unit for each column")
    return names


def remarks(table: Table, header: Row | None) -> list[tuple[Row, str]]:
    """The titles, comments and cells of text that may state a unit, in lower case."""
    width = len(header.cells) if header else 0
    lines = [
        row
        for row in (*table.above, *table.comments)
        if row != header and not (header and row.line > header.line and _unit_row(row, width))
    ]
    first = table.rows[0]
    lines += [Row(first.line, [cell]) for cell in first.filled if not is_number(cell)]
    return [(row, " ".join(row.filled).lower()) for row in lines]


def remarked(table: Table, header: Row | None, factors: dict[str, float], topic: str) -> str:
    """The unit of time or length that a remark on that topic states, or none."""

    def units(text: str) -> list[str]:
        words = _WORD.findall(_OF_OTHER_THINGS.sub("", text))
        is_all_units = all(word in SECONDS | METRES for word in words)
        if not (is_all_units or re.search(f"unit|einheit|{topic}", text)):
            return []
        is_inches = re.search(r"[:=(\[] ?in[)\]]?$", text)
        return [word for word in words if word in factors and (word != "in" or is_inches)]

    stated = [(row, unit) for row, text in remarks(table, header) for unit in units(text)]
    return only_unit(table, stated, factors.get)


def only_unit(
    table: Table, stated: list[tuple[Row, str]], factor: Callable[[str], float | None]
) -> str:
    """The one that all these remarks agree on, or none."""
    for row, unit in stated:
        if factor(unit) != factor(stated[0][1]):
            raise table.fault(
                row,
                f"both {stated[0][1]} and {unit} are named; give each column its unit in the "
                f"header, in brackets, as [{unit}]",
            )
    return stated[0][1] if stated else ""


def _unit_row(row: Row, width: int) -> list[str] | None:
    """A comment that merely has as many words is none: it must start with a unit."""
    units = [cell.strip("[]() -").lower() for cell in row.cells]
    known = [unit in SECONDS | METRES or bool(radians_a_second(unit)) for unit in units if unit]
    return units if len(units) == width and any(known[:1] if row.comment else known) else None
