"""What the columns of a table of poses hold, by their names."""

import re
from collections import defaultdict
from dataclasses import dataclass

SECONDS = {"s": 1, "sec": 1, "secs": 1, "seconds": 1, "ms": 1e-3, "msec": 1e-3, "us": 1e-6}
SECONDS |= {"µs": 1e-6, "μs": 1e-6, "usec": 1e-6, "ns": 1e-9, "nsec": 1e-9, "nsecs": 1e-9}
SECONDS |= {"milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9, "nanosec": 1e-9}
SECONDS |= {"second": 1, "millis": 1e-3, "millisecond": 1e-3, "micros": 1e-6, "nanos": 1e-9}
METRES = {"m": 1, "metres": 1, "meters": 1, "cm": 0.01, "mm": 0.001, "km": 1000}
METRES |= {"in": 0.0254, "inches": 0.0254, "ft": 0.3048, "feet": 0.3048}
METRES |= {"millimetres": 1e-3, "millimeters": 1e-3, "centimetres": 0.01, "centimeters": 0.01}

_POSITION = re.compile(r"^[tp]?$|^p |pos(?!e)|trans|loc")
_RATE = re.compile(r"^[vawgbm]( |$)|vel|acc|gyr|lin|ang|bias|std|cov|mag(n|$| )|grav|eul|rot|omega")
_TIMES = (
    "header stamp$",
    "^(t|ts|time|time ?stamp|stamp|)$",
    "(^| )(time|timestamp|stamp|elapsed|clock)( |$)",
)
"""In order of preference: ROS gives the time of logging beside that of the pose."""
_DURATION = re.compile("exp|shutter|dur|delta|interval|latency|^dt$")


@dataclass(frozen=True)
class Name:
    """A column's name, taken apart.

    >>> Name.of("p_RS_R_x [m]"), Name.of("timestampNs")
    (Name(stem='p rs r', axis='x', unit='m'), Name(stem='timestamp', axis='', unit='ns'))
    """

    stem: str
    axis: str
    unit: str

    @classmethod
    def of(cls, cell: str) -> "Name":
        name, *bracket = re.split(r"[(\[]", cell, maxsplit=1)
        words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
        unit = "".join(bracket).strip(" )]").lower()
        if not unit and words and words[-1] in SECONDS | METRES:
            unit = words.pop()
        if words[:1] in (["q"], ["quat"]) and words[1:] in (["0"], ["1"], ["2"], ["3"]):
            return cls(words[0], "wxyz"[int(words[1])], unit)
        if alone := [index for index, word in enumerate(words) if word in ("x", "y", "z", "w")]:
            axis = words.pop(alone[-1])
        elif words and words[-1][-1] in "xyzw":
            axis, words[-1] = words[-1][-1], words[-1][:-1]
        else:
            axis = ""
        return cls(" ".join(words).strip(), axis, unit)


@dataclass(frozen=True)
class Columns:
    """Indices into a row."""

    position: list[int]
    quat_xyzw: list[int]
    """Empty if the table names none."""
    time: list[int]
    """None, one, or ROS's seconds and nanoseconds."""

    @property
    def all(self) -> list[int]:
        return [*self.position, *self.quat_xyzw, *self.time]


def find_columns(names: list[Name]) -> Columns | None:
    """None unless the names tell a position. Raises ValueError if they tell several."""
    vectors: dict[str, list[dict[str, int]]] = defaultdict(lambda: [{}])
    for index, name in enumerate(names):
        if name.axis:
            if name.axis in vectors[name.stem][-1]:
                vectors[name.stem].append({})
            vectors[name.stem][-1][name.axis] = index
    found = [(stem, axes) for stem, several in vectors.items() for axes in several]
    quaternions = [[axes[axis] for axis in "xyzw"] for _, axes in found if len(axes) == 4]
    triples = [(stem, axes) for stem, axes in found if axes.keys() == set("xyz")]
    positions = [axes for stem, axes in triples if _POSITION.search(stem)]
    if quaternions and not positions:
        positions = [axes for stem, axes in triples if not _RATE.search(stem)]
    if not positions:
        return None
    if len(positions) > 1 or len(quaternions) > 1:
        raise ValueError("the header names several poses; keep the camera's columns only")
    position = [positions[0][axis] for axis in "xyz"]
    return Columns(position, quaternions[0] if quaternions else [], find_time(names))


def names_a_pose(names: list[Name]) -> bool:
    """Whether they tell a quaternion, and a position by name rather than for want of another."""
    axes = defaultdict(set)
    for name in filter(lambda name: name.axis and name.unit in ("", "-", *METRES), names):
        axes[name.stem].add(name.axis)
    stems = (stem for stem, own in axes.items() if own >= set("xyz"))
    has_position = any(_POSITION.search(stem) or "pose" in stem for stem in stems)
    return has_position and set("xyzw") in axes.values()


def find_time(names: list[Name]) -> list[int]:
    """Failing a known name, a unit of time tells it in any language."""
    scalars = {i: n for i, n in enumerate(names) if not n.axis and (n.stem or n.unit in SECONDS)}
    by_name = [[i for i, n in scalars.items() if re.search(each, n.stem)] for each in _TIMES]
    by_unit = [i for i, n in scalars.items() if n.unit in SECONDS and not _DURATION.search(n.stem)]
    for found in *by_name, by_unit:
        if len(found) > 1 and [SECONDS.get(names[index].unit) for index in found] != [1, 1e-9]:
            raise ValueError("the header names several times; keep one")
        if found:
            return found
    return []
