"""Tables of `world_from_camera` poses: TUM, EuRoC, KITTI, or any with a header."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation, Slerp

from blur3d.errors import Blur3dError
from blur3d.geometry.log_units import only_unit, remarked, remarks, with_unit_rows
from blur3d.geometry.pose_columns import METRES, SECONDS, Columns, Name, find_columns
from blur3d.text.tables import Row, Table

LONGEST_EXPOSURE_S = 1.0
"""A file that spans more is a log, out of which the user must choose the exposure."""

_TUM = "time tx ty tz qx qy qz qw"
_OR_GYRO = "or time gx gy gz for a gyro"
_LENGTHS = "pos|coord|transl|length|distance|xyz|\\bt?x\\b"
"""Words of a remark that speaks of the positions."""
_KITTI_HZ = 10
_ROUNDING = 0.02
_EPOCH_UNITS = ((1e17, 1e-9), (1e14, 1e-6), (1e11, 1e-3), (0, 1))
"""The size of a Unix time tells its unit."""
_LONGEST_GAP = 10
"""In usual intervals. Across more, the tracker was lost."""


@dataclass(frozen=True)
class PoseLog:
    path: Path
    positions: Float[np.ndarray, "n 3"]
    """In metres, where the header states a unit."""
    rotations: Rotation
    times: Float[np.ndarray, " n"] | None
    """In seconds."""
    readout: float = 0.0
    """The camera's, in seconds, if the log states it."""

    def exposed(
        self, exposure: float | Literal["all"] | None, at: float | None, rate: float | None
    ) -> "PoseLog":
        """The poses of one exposure. The arguments are those of `Trajectory.load`."""
        times = self._times(rate)
        if exposure == "all" and at is None:
            return self
        span = times[-1] - times[0]
        if exposure is None and at is None and span <= LONGEST_EXPOSURE_S + 1e-6:
            return self
        if self.times is None and rate is None:
            raise Blur3dError(
                f"{self.path} has {len(times)} poses and no times; choose one exposure with "
                "--pose-rate HZ --exposure SECONDS --at SECONDS, or use all with --exposure all"
            )
        extent = f"{self.path} runs from {times[0]:.6f} to {times[-1]:.6f} s"
        if isinstance(exposure, str | None) or (at is None and abs(span - exposure) > span / 100):
            raise Blur3dError(
                f"{extent}; choose one exposure with --exposure SECONDS --at SECONDS, or use all "
                "of it with --exposure all"
            )
        if at is None:
            return self
        if not 0 < exposure < np.inf:
            raise Blur3dError(f"the exposure is a time above 0, not {exposure}")
        since, half = times - at, exposure / 2
        slack = half / 100
        if not (since[0] <= slack - half and since[-1] >= half - slack):
            raise Blur3dError(f"{extent}, which leaves out some of the exposure around --at {at}")
        return self._between(since, max(-half, since[0]), min(half, since[-1]))

    def draw_time(self, duration: float, share: float, later: float = 0) -> float:
        """Of the middles of all gapless stretches that long, the one at this share.

        `later` seconds are counted on from there, and from the log's start again at its end.
        """
        if self.times is None:
            raise Blur3dError(f"{self.path} has no times, so no exposure can be drawn from it")
        starts, ends = self._stretches
        room = np.cumsum((ends - starts - duration).clip(min=0))
        if not room[-1] > 0:
            raise Blur3dError(
                f"{self.path} lasts {(ends - starts).max():.3g} s without a gap, and the exposure "
                f"and readout take {duration:.3g} s"
            )
        which = room.searchsorted(place := (share * room[-1] + later) % room[-1], "right")
        return float(ends[which] - duration / 2 - (room[which] - place))

    @cached_property
    def _interval(self) -> float:
        return float(np.median(np.diff(self._times(None))))

    @cached_property
    def _stretches(self) -> tuple[np.ndarray, np.ndarray]:
        times = self._times(None)
        gaps = np.flatnonzero(np.diff(times) > _LONGEST_GAP * self._interval)
        return times[np.r_[0, gaps + 1]], times[np.r_[gaps, -1]]

    def _times(self, rate: float | None) -> Float[np.ndarray, " n"]:
        if rate is not None and not (self.times is None and 0 < rate < np.inf):
            raise Blur3dError(
                f"--pose-rate is a rate above 0, for a file without times: {self.path}"
            )
        rows = np.arange(len(self.positions))
        return rows / (rate or _KITTI_HZ) if self.times is None else self.times

    def _between(self, clock: Float[np.ndarray, " n"], start: float, end: float) -> "PoseLog":
        near = slice(clock.searchsorted(start, "right") - 1, clock.searchsorted(end) + 1)
        known = clock[near]
        usual = clock[1] - clock[0] if self.times is None else self._interval
        if (gap := np.diff(known).max()) > _LONGEST_GAP * usual:
            raise Blur3dError(f"{self.path} has a gap of {gap:.3g} s there; choose another --at")
        times = np.r_[start, known[1:-1], end]
        positions = np.stack([np.interp(times, known, axis) for axis in self.positions[near].T], 1)
        return PoseLog(self.path, positions, Slerp(known, self.rotations[near])(times), times)


def read_poses(table: Table) -> PoseLog:
    """Without a header, rows of 8 numbers are TUM's, and rows of 12 or 16 are KITTI's matrices."""
    if not table.rows:
        raise Blur3dError(f"{table.path} holds no poses; each row is {_TUM}")
    if header := _header(table):
        return _from_columns(table, *header)
    bare = replace(table, rows=[Row(row.line, row.filled) for row in table.rows])
    width = len(bare.rows[0].cells)
    if width in (12, 16):
        return _from_matrices(bare, width)
    if width != 8:
        raise table.fault(
            table.rows[0],
            f"expected 8 numbers ({_TUM}), KITTI's 12, or a header that names the columns; "
            f"found {width} values",
        )
    return _from_columns(bare, None, [Name.of(cell) for cell in _TUM.split()])


def _header(table: Table) -> tuple[Row, list[Name]] | None:
    """The last line above the rows that names a position, with the units of a line below it."""
    width = len(table.rows[0].filled)
    for row in reversed(table.above):
        names = [Name.of(cell) for cell in row.cells]
        if not (columns := _columns(table, row, names)):
            continue
        if row.comment and len(columns.all) == width:  # A comment may hold other words too.
            names = [names[index] for index in sorted(columns.all)]
        elif row.comment and len(row.filled) != width and not columns.quat_xyzw:
            continue
        return row, with_unit_rows(table, row, names)
    for row in table.above:
        if not row.comment and len(row.filled) == width:
            raise table.fault(
                row, f"cannot tell what the columns hold; name them {_TUM}, {_OR_GYRO}"
            )
    return None


def _columns(table: Table, row: Row, names: list[Name]) -> Columns | None:
    try:
        return find_columns(names)
    except ValueError as error:
        raise table.fault(row, str(error)) from None


def _from_columns(table: Table, header: Row | None, names: list[Name]) -> PoseLog:
    columns = find_columns(names)
    assert columns
    if not columns.quat_xyzw and sum(name != Name.of("") for name in names) > len(columns.all):
        raise Blur3dError(
            f"{table.path} names no quaternion; give the rotation as qx qy qz qw, or keep only "
            "time x y z for a camera that does not turn"
        )
    is_bare = not (columns.quat_xyzw or any(names[index].unit for index in columns.position))
    for row, text in remarks(table, header) if is_bare else ():
        if re.search("gyr|accel|magnet|m/s", text):
            raise table.fault(
                row,
                "x, y and z may be a sensor's readings; give their unit in the header, as x [m] "
                "or x [rad/s]",
            )
    values = table.numbers(len(names), columns.all)
    positions = values[:, :3] * _metres(table, header, [names[i].unit for i in columns.position])
    quaternions = values[:, 3:7] if columns.quat_xyzw else np.tile([0, 0, 0, 1], (len(values), 1))
    _refuse(table, abs(np.linalg.norm(quaternions, axis=1) - 1) > _ROUNDING, "a unit quaternion")
    if not columns.time:
        return PoseLog(table.path, positions, Rotation.from_quat(quaternions), None)

    clock = [names[index] for index in columns.time]
    times = seconds(table, header, values[:, -len(clock) :], clock)
    kept = rising(table, times, np.c_[positions, quaternions])
    return PoseLog(table.path, positions[kept], Rotation.from_quat(quaternions[kept]), times[kept])


def _from_matrices(table: Table, width: int) -> PoseLog:
    matrices = table.numbers(width, range(width)).reshape(len(table.rows), -1, 4)
    rotations = matrices[:, :3, :3]
    misfit = np.abs(rotations @ rotations.mT - np.eye(3)).max(axis=(1, 2))
    misfit += np.abs(matrices[:, 3:] - (0, 0, 0, 1)).sum(axis=(1, 2))
    wrong = (misfit > _ROUNDING) | (np.linalg.det(rotations) < 0)
    _refuse(table, wrong, "a rigid pose, row by row, or a header that names the columns")
    positions = matrices[:, :3, 3] * _metres(table, None, [""])
    return PoseLog(table.path, positions, Rotation.from_matrix(rotations), None)


def _unit(table: Table, unit: str, factors: dict[str, float]) -> float:
    if unit and unit not in factors:
        raise Blur3dError(f"{table.path} has the unit {unit!r}; use one of {' '.join(factors)}")
    return factors.get(unit, 1)


def _metres(table: Table, header: Row | None, units: list[str]) -> list[float]:
    """An axis without a unit has that of the others, or of a remark."""
    if not all(units):
        others = [(header, unit) for unit in units if header and unit]
        shared = only_unit(table, others, METRES.get) or remarked(table, header, METRES, _LENGTHS)
        units = [shared] * len(units)
    return [_unit(table, unit, METRES) for unit in units]


def seconds(
    table: Table, header: Row | None, stamps: np.ndarray, names: list[Name]
) -> Float[np.ndarray, " n"]:
    """The times in one column, or in ROS's two."""
    first = names[0].unit or remarked(table, header, SECONDS, "time|stamp|zeit|\\bt\\b")
    units = [_unit(table, unit, SECONDS) for unit in (first, *(name.unit for name in names[1:]))]
    if not first:
        units[0] = next(unit for least, unit in _EPOCH_UNITS if abs(stamps[0, 0]) >= least)
    return (stamps * units).sum(axis=1)


def rising(table: Table, times: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Which rows to keep. Loggers repeat a stamp now and then; a clock cut short does it often."""
    steps = np.diff(times, prepend=-np.inf)
    _refuse(table, steps < 0, "a time later than the row before")
    clashes = (steps == 0) & np.diff(poses, axis=0, prepend=poses[:1]).any(axis=1)
    if clashes.sum() > max(len(times) / 10, len(times) > 2):
        _refuse(table, clashes, "a new time for a new pose; save the times with all their digits")
    return steps > 0


def _refuse(table: Table, wrong: np.ndarray, expected: str) -> None:
    if wrong.any():
        raise table.fault(table.rows[wrong.argmax()], f"expected {expected}")
