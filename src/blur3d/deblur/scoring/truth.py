"""A truth folder: sharp/NNN.png, moving/NNN.png, motion.csv and shutter.txt, each optional."""

import csv
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from blur3d.deblur.capture.clips import read_rgb
from blur3d.deblur.capture.discover import images_in
from blur3d.deblur.capture.masks import read_mask
from blur3d.deblur.scoring.images import Mask, Picture
from blur3d.deblur.scoring.motion import ScoredPath
from blur3d.errors import Blur3dError
from blur3d.text import read_text

_COLUMNS = ("object", "frame", "x", "y", "z", "vx", "vy", "vz")


@dataclass(frozen=True)
class Truth:
    folder: Path
    sharp: dict[int, Path]
    """By frame number."""
    moving: dict[int, Path]
    tracks: dict[int, ScoredPath]
    """By object number."""
    shutter: float | None

    def frame(
        self, number: int, size: tuple[int, int] | None = None
    ) -> tuple[Picture, Mask | None]:
        """A sharp frame and its dynamic region, shrunk to (width, height) for a shrunk capture."""
        if number not in self.sharp or (self.moving and number not in self.moving):
            raise Blur3dError(f"{self.folder} lacks frame {number}; is it this capture's truth?")
        sharp = read_rgb(self.sharp[number])
        moving = read_mask(self.moving[number]) if self.moving else None
        if moving is not None and moving.shape != sharp.shape[:2]:
            raise Blur3dError(f"{self.moving[number]} is not its sharp frame's size; resize it")
        if size is None or size == sharp.shape[1::-1]:
            return sharp, moving
        height, width, _ = sharp.shape
        if abs(size[0] * height - size[1] * width) > 2 * max(width, height) or size[0] > width:
            raise Blur3dError(
                f"{self.sharp[number]} is {width}×{height}, which does not shrink to the camera's "
                f"{size[0]}×{size[1]}; is it this camera's truth?"
            )
        if moving is not None:
            moving = cv2.resize(moving.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0
        return cv2.resize(sharp, size, interpolation=cv2.INTER_AREA), moving


def read_truth(folder: Path) -> Truth:
    """Reads a truth folder, or the one in a capture's folder. Images are read on demand."""
    folder = folder / "truth" if (folder / "truth").is_dir() else folder
    sharp, motion, shutter = folder / "sharp", folder / "motion.csv", folder / "shutter.txt"
    if not (images_in(sharp) or motion.exists()):
        raise Blur3dError(f"{folder} has neither sharp/000.png nor motion.csv; name a truth folder")
    return Truth(
        folder,
        _numbered(sharp),
        _numbered(folder / "moving"),
        read_tracks(motion) if motion.exists() else {},
        _number(read_text(shutter), str(shutter)) if shutter.exists() else None,
    )


def read_tracks(path: Path) -> dict[int, ScoredPath]:
    """A table with the columns object, frame, x, y, z, vx, vy and vz, among any others."""
    text = read_text(path)
    delimiter = max(",;\t", key=text.count)
    rows = csv.reader(text.splitlines(), delimiter=delimiter, skipinitialspace=True)
    filled = (row for row in rows if any(cell.strip() for cell in row))
    header = [name.strip().lower() for name in next(filled, [])]
    if any(header.count(name) != 1 for name in _COLUMNS):
        raise Blur3dError(f"{path} must start with a row that names {','.join(_COLUMNS)} once each")
    tables: dict[int, dict[int, list[float]]] = defaultdict(dict)
    for row in filled:
        where = f"line {rows.line_num} of {path}"
        if len(row) != len(header):
            raise Blur3dError(f"{where} has {len(row)} cells; give it {len(header)}, as the header")
        key, frame, *values = (_number(row[header.index(name)], where) for name in _COLUMNS)
        if key % 1 or frame % 1 or int(frame) in tables[int(key)]:
            raise Blur3dError(f"{where} needs a whole object and frame number that no other has")
        tables[int(key)][int(frame)] = values
    return {key: _track(tables[key]) for key in sorted(tables)}


def _track(table: dict[int, list[float]]) -> ScoredPath:
    frames = sorted(table)
    values = np.array([table[frame] for frame in frames])
    return ScoredPath(np.array(frames), values[:, :3], values[:, 3:])


def _numbered(folder: Path) -> dict[int, Path]:
    numbers = ((re.findall(r"\d+", file.stem), file) for file in images_in(folder))
    return {int(found[-1]): file for found, file in numbers if found}


def _number(text: str, where: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise Blur3dError(f"{where} has {text.strip()[:40]!r}; write a number such as 0.25 there")
