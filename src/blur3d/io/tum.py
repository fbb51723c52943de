"""TUM trajectory files: a row `time tx ty tz qx qy qz qw` for each `world_from_camera` pose."""

import math
import re
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.errors import Blur3dError
from blur3d.geometry.trajectory import Trajectory
from blur3d.io.files import read_text

_COLUMNS = "time tx ty tz qx qy qz qw"


def read_tum(path: Path) -> Trajectory:
    """The file's poses in its own world frame. Blanks, commas or semicolons part the values."""
    rows: list[list[float]] = []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        fields = re.findall(r'[^\s,;"]+', line.partition("#")[0])
        if not fields or (not rows and _is_header(fields)):
            continue
        try:
            row = [float(field) for field in fields]
        except ValueError:
            row = []
        if len(row) != 8 or not all(map(math.isfinite, row)):
            raise Blur3dError(
                f"{path}, line {number}: expected 8 numbers with decimal points ({_COLUMNS}), "
                f"found {line.strip()[:80]!r}"
            )
        if abs(math.hypot(*row[4:]) - 1) > 0.02:
            raise Blur3dError(f"{path}, line {number}: qx qy qz qw is not a unit quaternion")
        if rows and row[0] <= rows[-1][0]:
            raise Blur3dError(f"{path}, line {number}: the time is not later than the row before")
        rows.append(row)
    if not rows:
        raise Blur3dError(f"{path} holds no poses; each row is {_COLUMNS}")
    table = np.array(rows)
    return Trajectory(table[:, 1:4], Rotation.from_quat(table[:, 4:]), table[:, 0])


def _is_header(fields: list[str]) -> bool:
    """Column names in TUM's order. Any other order would be misread, so it is refused as a row."""
    return [field[-1].lower() for field in fields[1:]] == list("xyzxyzw")
