"""DeepLabCut's and SLEAP's CSV."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.measure.keypoints.individuals import Individual, Pose, individual_of, linked
from blur3d.text import read_text
from blur3d.text.tables import number

_HEADER = re.compile(
    r"^(\W*?(?P<deeplabcut>scorer)\b.*\n\W*(bodyparts|individuals)\b"
    r"|(?=.*\bframe_idx\b).*\.x\b)",
    re.IGNORECASE | re.MULTILINE,
)
"""DeepLabCut's first two rows, or SLEAP's first."""
_COORDS = "x", "y", "likelihood"
_HEAD_CHARACTERS = 200_000


def table_text(path: Path) -> str:
    """From the header on, without comments and empty rows. Empty if it has no such header."""
    text = re.sub(r"(?m)^([^\S\n]*#.*|[^\w\n]*)\n", "", read_text(path))
    return text[header.start() :] if (header := _HEADER.search(text, 0, _HEAD_CHARACTERS)) else ""


def from_table(path: Path) -> list[Individual]:
    if not (header := _HEADER.match(text := table_text(path))):
        raise Blur3dError(f"{path} is neither DeepLabCut's nor SLEAP's CSV; export it again")
    mark = max(",;\t|", key=text.partition("\n")[0].count)
    try:
        lines = csv.reader(text.split("\n"), delimiter=mark, skipinitialspace=True)
        rows = [cells for row in lines if any(cells := [" ".join(cell.split()) for cell in row])]
    except csv.Error as error:
        raise Blur3dError(f"{path} is not a table ({error}); export it again") from None
    return (_from_deeplabcut if header["deeplabcut"] else _from_sleap)(path, rows)


def _from_deeplabcut(path: Path, rows: list[list[str]]) -> list[Individual]:
    """Its header has the rows scorer, perhaps individuals, bodyparts and coords."""
    header = {row[0].lower(): row for row in rows[:4] if row[0].isalpha()}
    if not {"bodyparts", "coords"} <= header.keys():
        raise Blur3dError(f"{path} lacks the row of coords; export it from DeepLabCut again")
    columns: dict[str, dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
    if "z" in (coords := [coord.lower() for coord in header["coords"]]):
        raise Blur3dError(f"{path} holds places in 3D; give each video's own keypoints")
    names = header.get("individuals", [""] * len(coords)), header["bodyparts"], coords
    for column, (individual, joint, coord) in enumerate(zip(*names, strict=False)):
        if coord in _COORDS:
            columns[individual][joint][coord] = column
    first = next((column for column, coord in enumerate(coords) if coord in _COORDS), 1)
    body, found = [row for row in rows[len(header) :] if len(row) > first], []
    _check_one_video(path, (str(PureWindowsPath(*row[:first]).parent) for row in body))
    frames = [_frame_in(row[first - 1], path) for row in body]
    values = np.reshape([_values(path, coords, row) for row in body], (-1, len(coords) + 1))
    for individual, joints in columns.items():
        picks = [_columns_of(path, joint, own, _COORDS) for joint, own in joints.items()]
        found.append(
            individual_of(individual, [*joints], dict(zip(frames, values[:, picks], strict=True)))
        )
    return found


def _from_sleap(path: Path, rows: list[list[str]]) -> list[Individual]:
    """Its columns are track, frame_idx, and NODE.x, NODE.y and NODE.score for each node."""
    header, *body = rows
    at = {name.lower(): column for column, name in enumerate(header)}
    joints = [name[:-2] for name in header if name.lower().endswith(".x")]
    keys = ([f"{joint.lower()}.{key}" for key in ("x", "y", "score")] for joint in joints)
    picks = [_columns_of(path, joint, at, own) for joint, own in zip(joints, keys, strict=True)]
    tracks: dict[str, dict[int, Pose]] = defaultdict(dict)
    unnamed: dict[int, list[Pose]] = defaultdict(list)
    named = [dict(zip(map(str.lower, header), row, strict=False)) for row in body]
    _check_one_video(path, (cells.get("video_path", "") for cells in named))
    for row, cells in zip(body, named, strict=True):
        frame = _frame_in(cells.get("frame_idx", ""), path)
        pose = np.take(_values(path, header, row), picks)
        if name := cells.get("track"):
            tracks[name][frame] = pose
        else:
            unnamed[frame].append(pose)
    found = [*tracks.items(), *(("", poses) for poses in linked(unnamed))]
    return [individual_of(name, joints, poses) for name, poses in found]


def _frame_in(cell: str, where: Path) -> int:
    """A cell holds a frame's number, or the name of its picture. 1,200 could mean two things."""
    if whole := re.fullmatch(r"(\d{1,15})(?![.,]000$)([.,]0*)?", cell):
        return int(whole[1])
    if picture := re.search(r"(\d{1,15})\D*\.[a-zA-Z]+$", cell):
        return int(picture[1])
    raise Blur3dError(f"{where} has {cell[:40]!r} for a frame; write its number in plain digits")


def _values(path: Path, header: list[str], row: list[str]) -> list[float]:
    """A row's numbers, and after them a NaN that stands for any column that the header lacks."""
    if any(row[len(header) :]):
        raise Blur3dError(f"{path} has a row with more cells than its header; use decimal points")
    return [*map(number, row[: len(header)]), *[np.nan] * (1 + max(len(header) - len(row), 0))]


def _columns_of(path: Path, joint: str, columns: dict[str, int], keys: Sequence[str]) -> list[int]:
    """Those of a joint's x, y and score. The score may be missing."""
    if not columns.keys() >= {*keys[:2]}:
        raise Blur3dError(f"{path} lacks the x or the y of {joint}; export it again")
    return [columns.get(key, -1) for key in keys]


def _check_one_video(path: Path, videos: Iterable[str]) -> None:
    if len(names := sorted(set(videos))) > 1:
        raise Blur3dError(
            f"{path} has frames of both {names[0]} and {names[1]}; keep the rows of one video"
        )
