"""Which columns of a table are a gyro's, and in what unit."""

import re
from collections import defaultdict
from dataclasses import replace

from blur3d.geometry.log_units import ANGLE, RATE, only_unit, radians_a_second, remarks
from blur3d.geometry.pose_columns import Name
from blur3d.text.tables import Row, Table

_GYRO = re.compile(
    r"^(imu )?(\d+ )?(g$|w( |$))|gyr|omega|ang\w* (vel|rate|speed)|twist angular|rot\w* rate"
)
_NOT_A_RATE = re.compile("bias|cov|std|drift|(^| )acc|^b w|offset|setpoint|target|eul")
_NO_UNIT = re.compile(
    r"gyr\w*|angular|velocity|rate|speed|axis|achse|filt\w*|(un)?cal\w*|corr\w*|raw|body|imu|value"
)
"""Words that may follow the axis in a name. Any other is taken for a unit."""
_SCALED = re.compile(
    rf"lsb|counts|raw (values|data|readings)|sensitivity|gyr\w* scale|\d ?[(\[]?(?:{RATE.pattern})"
)
"""A remark on a sensor's range or scale, which leaves open what the numbers are."""
_HEADER = "state the rates' unit in the header, as in gx [deg/s] or gx [rad/s]"


def name_of(cell: str) -> Name:
    """`Name.of`, for names in which a turn rate's unit may stand without brackets.

    >>> name_of("gx_deg_s"), name_of("GyroX_LSB").unit
    (Name(stem='g', axis='x', unit='deg_s'), 'lsb')
    """
    if re.search(r"[(\[]", cell):
        return Name.of(cell)
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[XYZ])(?=[A-Z][a-z])", " ", cell).lower()
    if unit := RATE.search(text) or (re.search("gyr|^[gw][xyz]", text) and ANGLE.search(text)):
        return replace(Name.of(text.replace(unit[0], " ")), unit=unit[0])
    after = re.fullmatch(r"(.*(?:^[gw]|gyro|[^a-z])[xyz])[^a-z](.*)", text)
    if not (after and _GYRO.search((name := Name.of(after[1])).stem)):
        return Name.of(cell)
    rest = " ".join(_NO_UNIT.sub("", after[2].replace("_", " ")).split())
    if _NOT_A_RATE.search(rest):
        return replace(name, stem=f"{name.stem} {rest}")
    return replace(name, stem=" ".join([name.stem, *_NO_UNIT.findall(after[2])]), unit=rest)


def find_gyro(table: Table, header: Row, names: list[Name]) -> list[int]:
    """The indices of x, y and z, known by their name, their unit or a remark's; or none."""
    vectors = defaultdict(list)
    for index, name in enumerate(names):
        if name.axis and not _NOT_A_RATE.search(name.stem):
            is_rate = not name.stem and bool(RATE.fullmatch(name.unit))
            vectors[name.stem, is_rate].append((name.axis, index))
    triples = {
        stem: [index for _, index in sorted(axes)]
        for (stem, _), axes in sorted(vectors.items())
        if sorted(axis for axis, _ in axes) == list("xyz")
    }
    units = {stem: {names[i].unit for i in triple} - {""} for stem, triple in triples.items()}
    stated = [stem for stem in triples if any(map(RATE.fullmatch, units[stem]))]
    named = [stem for stem in triples if _GYRO.search(stem)]
    possible = [stem for stem in named if all(map(radians_a_second, units[stem]))]
    found = [stem for stem in named if stem in stated] or stated or possible or named
    if not found and list(triples) == [""] and not units[""]:
        titles = (text for _, text in remarks(table, header))
        found = [""] if any(RATE.search(text) for text in titles) else []
    if len(found) > 1:
        raise table.fault(header, "the header names several turn rates; keep one gyro's columns")
    return triples[found[0]] if found else []


def rate_units(table: Table, header: Row, names: list[Name]) -> list[float] | None:
    """The rad/s in one of each column's unit. None if the table states nothing of it."""
    own = [name.unit for name in names if name.unit]
    for unit in own:
        if not radians_a_second(unit):
            raise table.fault(
                header, f"{unit!r} is no unit of a turn rate that is known; {_HEADER}"
            )
    if len(own) < len(names):
        stated = [(header, unit) for unit in own] or _remarked(table, header)
        own = [only_unit(table, stated, radians_a_second)] * len(names)
    return [radians_a_second(unit) or 1 for unit in own] if all(own) else None


def _remarked(table: Table, header: Row) -> list[tuple[Row, str]]:
    """Refuses a remark on the unit that does not tell it, unless another does."""
    stated, doubtful = [], []
    for row, text in remarks(table, header):
        is_on_units = re.search(r"(?<!measurement )\b(units?|einheit(en)?)\b", text)
        is_on_rates = is_on_units or re.search("gyr|rates?\\b|angular", text)
        units = list(RATE.finditer(text)) or list(ANGLE.finditer(text) if is_on_rates else ())
        if _SCALED.search(text):
            doubtful.append(row)
        elif units:
            stated += [(row, unit[0]) for unit in units]
        elif is_on_units and not re.search(r"time|zeit|acc|mag|\bsi\b", text):
            doubtful.append(row)
    if doubtful and not stated:
        raise table.fault(doubtful[0], f"this leaves open what the rates' unit is; {_HEADER}")
    return stated
