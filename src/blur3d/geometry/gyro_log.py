"""Logs of turn rates: EuRoC, Gyroflow, any table with a header, and action cameras' videos."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from blur3d.errors import Blur3dError
from blur3d.extras import needs
from blur3d.geometry.gyro_columns import find_gyro, name_of, rate_units
from blur3d.geometry.log_units import with_unit_rows
from blur3d.geometry.pose_columns import Name, find_time, names_a_pose
from blur3d.geometry.pose_log import PoseLog, rising, seconds
from blur3d.text.tables import Row, Table, number

VIDEO_SUFFIXES = (".mp4", ".mov", ".360", ".insv")

_FASTEST_RAD_S = 40
"""Consumer gyros end at 35 rad/s. More than this is degrees or raw counts."""
_USUAL_RAD_S = 2 * math.pi, 20
"""A median and a 99th percentile. Past either, rates with no unit are as likely degrees."""
_SLOWEST_HZ = 5
_CAMERA_FROM_GYROFLOW = np.array([[0, -1, 0], [-1, 0, 0], [0, 0, -1]])


class Rates(NamedTuple):
    """What a gyro measured, in its own axes."""

    times: Float[np.ndarray, " n"]
    rad_s: Float[np.ndarray, "n 3"]
    camera_from_gyro: Float[np.ndarray, "3 3"] = np.eye(3)
    readout: float = 0.0


def integrated(path: Path, rates: Rates) -> PoseLog:
    """The poses of a camera that only turns. The rate changes linearly between two rows."""
    if len(rates.times) < 2:
        raise Blur3dError(f"{path} holds fewer than two turn rates")
    if (interval := np.median(steps := np.diff(rates.times))) > 1 / _SLOWEST_HZ:
        raise Blur3dError(
            f"{path} has a row every {interval:g} s, which is no gyro's rate; state the time's "
            "unit in the header, as in time [ms]"
        )
    if (fastest := np.percentile(np.abs(rates.rad_s), 99)) > _FASTEST_RAD_S:
        raise Blur3dError(
            f"{path} turns at {fastest:.0f} rad/s; if these are degrees, say so in the header, as "
            "in gx [deg/s]"
        )
    turning = rates.rad_s @ rates.camera_from_gyro.T
    turns = np.r_[[[0, 0, 0]], (turning[1:] + turning[:-1]) / 2 * steps[:, None]]
    poses, stride = Rotation.from_rotvec(turns).as_matrix(), 1
    while stride < len(poses):  # All running products, in a logarithmic number of passes.
        poses[stride:], stride = poses[:-stride] @ poses[stride:], 2 * stride
    places = np.zeros_like(turns)
    return PoseLog(path, places, Rotation.from_matrix(poses), rates.times, rates.readout)


def read_rates(table: Table) -> Rates | None:
    """None if the table is not a gyro's. One that names a whole pose too is a pose log."""
    if not table.rows:
        return None
    if any("IMU LOG" in " ".join(row.cells) for row in table.above):
        return _from_gyroflow(table)
    for row in reversed(table.above):
        names = [name_of(cell) for cell in row.cells]
        if sum(bool(name.axis) for name in names) < 3:
            continue
        if names_a_pose(names):
            return None
        if find_gyro(table, row, names) or not row.comment:
            names = with_unit_rows(table, row, names)
            if gyro := find_gyro(table, row, names):
                return _from_columns(table, row, names, gyro)
    return None


def read_video_rates(path: Path) -> Rates:
    """The gyro track of a GoPro's file, or another's that telemetry-parser knows."""
    with needs("telemetry"):
        import telemetry_parser

    if not path.is_file():
        raise Blur3dError(f"cannot read {path}: No such file")
    try:
        samples = telemetry_parser.Parser(str(path)).normalized_imu()
    except KeyboardInterrupt:
        raise
    except BaseException:  # Rust's panics are no Exception.
        samples = []
    rows = np.array([(s["timestamp_ms"], *s["gyro"]) for s in samples if s.get("gyro")])
    if not len(rows):
        raise Blur3dError(f"{path} holds no gyro track; give the camera's original file")
    rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
    return Rates(rows[:, 0] / 1000, np.radians(rows[:, 1:]), _CAMERA_FROM_GYROFLOW)


def _from_columns(table: Table, header: Row, names: list[Name], gyro: list[int]) -> Rates:
    try:
        clock = find_time(names)
    except ValueError as error:
        raise table.fault(header, str(error)) from None
    if not clock:
        raise table.fault(header, "the header names no time")
    units = rate_units(table, header, [names[index] for index in gyro])
    values = table.numbers(len(names), [*gyro, *clock])
    rates = values[:, :3] * (units or 1)
    typical = np.percentile(np.linalg.norm(rates, axis=1), (50, 99))
    if units is None and (typical > _USUAL_RAD_S).any():
        raise table.fault(
            header,
            f"rates up to {typical[1]:.3g} may be in degrees or radians; say which in the header, "
            "as in gx [deg/s] or gx [rad/s]",
        )
    times = seconds(table, header, values[:, 3:], [names[index] for index in clock])
    kept = rising(table, times, rates)
    return Rates(times[kept], rates[kept])


def _from_gyroflow(table: Table) -> Rates:
    stated = {row.filled[0].lower(): row for row in table.above if len(row.filled) > 1}

    def value(key: str, default: float | None = None) -> float:
        if key not in stated and default is not None:
            return default
        if key not in stated or not math.isfinite(found := number(stated[key].filled[1])):
            raise Blur3dError(f"{table.path} states no number for {key}; add a line {key},NUMBER")
        return found

    def text(key: str, default: str) -> str:
        return stated[key].filled[1] if key in stated else default

    letters = text("orientation", "")
    if sorted(letters.lower()) != list("xyz"):
        raise Blur3dError(f"{table.path} states no axes; add a line such as orientation,YxZ")
    signs = [[1 if letter.isupper() else -1] for letter in letters]
    oriented = np.eye(3)[["xyz".index(letter) for letter in letters.lower()]] * signs
    readout = value("frame_readout_time", 0) / 1000
    direction = text("frame_readout_direction", "0")
    if readout and direction not in ("0", "TopToBottom", "1", "180", "BottomToTop"):
        raise table.fault(stated["frame_readout_direction"], "only rows can be read out in turn")
    header = [cell.lower().replace("time", "t") for cell in table.above[-1].cells]
    if not {"t", "gx", "gy", "gz"} <= set(header):
        raise table.fault(table.above[-1], "expected the header t,gx,gy,gz")
    values = table.numbers(len(header), [header.index(name) for name in ("t", "gx", "gy", "gz")])
    kept = rising(table, times := values[:, 0] * value("tscale"), values[:, 1:])
    return Rates(
        times[kept],
        values[kept, 1:] * value("gscale"),
        _CAMERA_FROM_GYROFLOW @ oriented,
        readout if direction in ("0", "TopToBottom") else -readout,
    )
