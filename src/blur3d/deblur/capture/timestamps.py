"""Caliscope's log of when each frame was taken."""

import math
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from blur3d.deblur.capture.clips import VideoClip
from blur3d.deblur.capture.discover import entries_in
from blur3d.deblur.capture.rig import PosedClip
from blur3d.errors import Blur3dError
from blur3d.text.tables import number, read_table

_FILES = "timestamps.csv", "frame_timestamps.csv", "frame_time_history.csv"
_CAMERA_COLUMNS, _TIME_COLUMN = ("camid", "port"), "frametime"


def with_timestamps(cameras: list[PosedClip]) -> list[PosedClip]:
    """The cameras with the times of the log that lies beside their videos, if there is one."""
    videos = [posed.clip for posed in cameras if isinstance(posed.clip, VideoClip)]
    beside = (file for video in videos[:1] for file in entries_in(video.path.parent))
    file = max((file for file in beside if file.name.lower() in _FILES), default=None)
    if file is None or len(videos) < len(cameras):
        return cameras
    log, timed = _read(file), []
    for posed, video in zip(cameras, videos, strict=True):
        digits = re.findall(r"\d+", posed.name)
        times = np.sort(log[int(digits[-1])] if digits else [])
        if len(times) != len(video) or not np.diff(times).all():
            raise Blur3dError(
                f"{file} has {len(set(times))} times for the {len(video)} frames of "
                f"{video.path.name}; use the log of this recording, or remove it"
            )
        start_s = float(times[0]) if posed.timing.start_s is None else posed.timing.start_s
        clip = replace(video, logged=tuple((times - times[0]).tolist()))
        timed.append(replace(posed, clip=clip, timing=replace(posed.timing, start_s=start_s)))
    return timed


def _read(file: Path) -> dict[float, list[float]]:
    """Each camera's times, in seconds."""
    table = read_table(file)
    lines = iter(sorted([*table.above, *table.rows], key=lambda row: row.line))
    for header in lines:
        names = [re.sub(r"[(\[].*|[^a-z]", "", cell.lower()) for cell in header.cells]
        if _TIME_COLUMN in names and (ids := [n for n in _CAMERA_COLUMNS if n in names]):
            columns = names.index(ids[0]), names.index(_TIME_COLUMN)
            break
    else:
        raise Blur3dError(
            f"{file} needs the columns cam_id and frame_time; name them, or remove it"
        )
    log = defaultdict(list)
    for row in (row for row in lines if not row.comment and row.cells != header.cells):
        cells = row.cells if len(row.filled) <= len(names) else []
        camera, time = (number(cells[at]) if at < len(cells) else math.nan for at in columns)
        if not math.isfinite(camera + time):
            raise table.fault(row, "expected a camera's number and a time in seconds")
        log[camera].append(time)
    return log
