"""What a pose estimator saw in one video: OpenPose's and Pose2Sim's JSON, DeepLabCut's and SLEAP's
CSV."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

from blur3d.errors import Blur3dError
from blur3d.measure.point_table import MOST_POINTS
from blur3d.measure.skeletons import joint_names
from blur3d.text import read_json, read_text
from blur3d.text.tables import number

LEAST_SCORE = 0.5
_LEAST_PRESENCE = 0.25
"""Of the frames of whoever is seen most. Less is a passer-by, or a false detection."""
_LONGEST_GAP = 30
"""Frames, after which a person without a name is taken for another."""
_DEEPLABCUT = re.compile(r"\W*scorer\b[^\n]*\n\W*(bodyparts|individuals)\b", re.IGNORECASE)
_SLEAP = re.compile(r"[^\n]*\bframe_idx\b[^\n]*\.x\b", re.IGNORECASE)

Pose = Float[np.ndarray, "joint 3"]
"""Each joint's u, v and score."""


@dataclass(frozen=True, eq=False)
class Individual:
    name: str
    """Empty if the file gives none."""
    joints: list[str]
    frames: Int[np.ndarray, " frame"]
    pixels: Float[np.ndarray, "frame joint 2"]
    """NaN where the estimator was not confident."""
    scores: Float[np.ndarray, "frame joint"]


def is_keypoints(path: Path) -> bool:
    """As opposed to a table of our own."""
    if path.is_dir() or path.suffix.lower() == ".json":
        return True
    if path.suffix.lower() in (".h5", ".slp"):
        raise Blur3dError(f"{path} is not text; export it as CSV from DeepLabCut or SLEAP")
    return bool(_DEEPLABCUT.match(text := _without_remarks(path)) or _SLEAP.match(text))


def files_of(path: Path) -> list[Path]:
    """All that a table, a camera's keypoints or a folder of those may be read from."""
    if not path.is_dir():
        return [path]
    found = (file for depth in ("*", "*/*") for file in sorted(path.glob(depth)))
    return [file for file in found if _is_data(file)]


def by_camera(path: Path, cameras: Sequence[str]) -> dict[str, Path]:
    """Each camera's file, or its folder of JSON files: the one whose name holds the camera's."""
    entries = [path]
    if path.is_dir() and not _frame_files(path):
        entries = [e for e in sorted(path.iterdir()) if _is_data(e) or _frame_files(e)]
    found: dict[str, Path] = {}
    for entry in entries:
        names = [name for name in cameras if _mentions(entry.name, name)]
        names = names or list(cameras) * (len(cameras) == len(entries) == 1)
        if names and (other := found.setdefault(max(names, key=len), entry)) != entry:
            raise Blur3dError(f"{other} and {entry} are of the same camera; keep one there")
    if not found:
        raise Blur3dError(
            f"{path} holds no keypoints that are named after a video; name them as "
            f"{cameras[0]}_json or {cameras[0]}.csv"
        )
    return found


def read_keypoints(path: Path) -> list[Individual]:
    """A CSV file, a folder with a JSON file for each frame, or one of those files."""
    if path.is_dir() or path.suffix.lower() == ".json":
        found = _from_json(path)
    else:
        text = _without_remarks(path)
        if not (_DEEPLABCUT.match(text) or _SLEAP.match(text)):
            raise Blur3dError(f"{path} is neither DeepLabCut's nor SLEAP's CSV; move it away")
        mark = max(",;\t", key=text.partition("\n")[0].count)
        try:
            lines = csv.reader(text.split("\n"), delimiter=mark, skipinitialspace=True)
            rows = [cells for row in lines if any(cells := [cell.strip() for cell in row])]
        except csv.Error as error:
            raise Blur3dError(f"{path} is not a table ({error}); export it again") from None
        found = (_from_deeplabcut if _DEEPLABCUT.match(text) else _from_sleap)(path, rows)
    seen = [np.isfinite(each.pixels).any(axis=(1, 2)).sum() for each in found]
    if not any(seen):
        raise Blur3dError(f"{path} has no keypoint with a score of {LEAST_SCORE} or more")
    found = [each for each, n in zip(found, seen, strict=True) if n >= _LEAST_PRESENCE * max(seen)]
    if max(np.nanmax(each.pixels) for each in found) <= 1:
        raise Blur3dError(f"the keypoints of {path} lie between 0 and 1; write them in pixels")
    if sum(len(each.joints) for each in found) > MOST_POINTS:
        raise Blur3dError(f"{path} has over {MOST_POINTS} keypoints in a frame; split it")
    return found


def point_names(individuals: Sequence[Individual]) -> list[list[str]]:
    """The joints' own if there is one individual, and else with the individual's before them."""
    if len(individuals) == 1:
        return [individuals[0].joints]
    names = [each.name for each in individuals]
    if not all(names) or len(set(names)) < len(names):
        names = [f"subject{count}" for count in range(1, len(names) + 1)]
    pairs = zip(names, individuals, strict=True)
    return [[f"{name}_{joint}" for joint in each.joints] for name, each in pairs]


def _is_data(file: Path) -> bool:
    return file.suffix.lower() in (".json", ".csv") and file.name[0] != "." and file.is_file()


def _frame_files(folder: Path) -> list[Path]:
    return sorted(f for f in folder.glob("*") if f.suffix.lower() == ".json" and _is_data(f))


def _mentions(name: str, camera: str) -> bool:
    """
    >>> _mentions("Cam01DLC_resnet.csv", "cam01"), _mentions("cam10_json", "cam1")
    (True, False)
    """
    return bool(
        re.search(rf"(?<![^\W_]){re.escape(camera)}(?![a-z\d])", name.replace("DLC", "_"), re.I)
    )


def _without_remarks(path: Path) -> str:
    return re.sub(r"(?m)^\s*(#.*|sep=.)?\n", "", read_text(path))


def _frame_in(name: str, where: object) -> int:
    """The last number in a cell or a file's name."""
    if np.isfinite(value := number(name)) and value >= 0:
        return round(value)
    if not (digits := re.findall(r"\d{1,15}", name)):
        raise Blur3dError(f"{where} has {name[:40]!r} where a frame's number should be")
    return int(digits[-1])


def _values(path: Path, header: list[str], row: list[str]) -> list[float]:
    if any(row[len(header) :]):
        raise Blur3dError(f"{path} has a row with more cells than its header; use decimal points")
    return [
        *map(number, row[: len(header)]),
        *[np.nan] * (len(header) + 1 - len(row[: len(header)])),
    ]


def _from_deeplabcut(path: Path, rows: list[list[str]]) -> list[Individual]:
    """Its header has the rows scorer, perhaps individuals, bodyparts and coords."""
    header = {row[0].lower(): row for row in rows[:4] if row[0].isalpha()}
    if not {"bodyparts", "coords"} <= header.keys():
        raise Blur3dError(f"{path} lacks the row of coords; export it from DeepLabCut again")
    columns: dict[str, dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
    coords = header["coords"]
    names = header.get("individuals", [""] * len(coords)), header["bodyparts"], coords
    for column, (individual, joint, coord) in enumerate(zip(*names, strict=False)):
        if column and coord:
            columns[individual][joint][coord.lower()] = column
    first = next((column for column, coord in enumerate(coords) if column and coord), 1)
    body, found = [row for row in rows[len(header) :] if len(row) > first], []
    frames = [_frame_in(row[first - 1], path) for row in body]
    values = np.reshape([_values(path, coords, row) for row in body], (-1, len(coords) + 1))
    for individual, joints in columns.items():
        picks = [[own.get(key, -1) for key in ("x", "y", "likelihood")] for own in joints.values()]
        found.append(
            _individual(individual, [*joints], dict(zip(frames, values[:, picks], strict=True)))
        )
    return found


def _from_sleap(path: Path, rows: list[list[str]]) -> list[Individual]:
    """Its columns are track, frame_idx, and NODE.x, NODE.y and NODE.score for each node."""
    header, *body = rows
    at = {name.lower(): column for column, name in enumerate(header)}
    joints = [name[:-2] for name in header if name.lower().endswith(".x")]
    picks = [[at.get(f"{j.lower()}.{key}", -1) for key in ("x", "y", "score")] for j in joints]
    tracks: dict[str, dict[int, Pose]] = defaultdict(dict)
    unnamed: dict[int, list[Pose]] = defaultdict(list)
    for row in (row for row in body if len(row) > max(at["frame_idx"], at.get("track", 0))):
        frame = _frame_in(row[at["frame_idx"]], path)
        pose = np.take(_values(path, header, row), picks)
        if name := row[at["track"]] if "track" in at else "":
            tracks[name][frame] = pose
        else:
            unnamed[frame].append(pose)
    found = [*tracks.items(), *(("", poses) for poses in _linked(unnamed))]
    return [_individual(name, joints, poses) for name, poses in found]


def _from_json(path: Path) -> list[Individual]:
    frames: dict[int, list[Pose]] = {}
    for file in _frame_files(path) if path.is_dir() else [path]:
        if (frame := _frame_in(file.stem, file)) in frames:
            raise Blur3dError(f"{path} has two files for frame {frame}; give each video a folder")
        frames[frame] = list(_people(file))
    poses = [pose for people in frames.values() for pose in people]
    if len({len(pose) for pose in poses}) > 1:
        raise Blur3dError(f"the files of {path} differ in their keypoints; use one pose model")
    joints = joint_names(np.array([_confident(pose) for pose in poses])) if poses else []
    return [_individual("", joints, each) for each in _linked(frames)]


def _people(file: Path) -> Iterator[Pose]:
    try:
        for person in read_json(file)["people"]:
            if values := person.get("pose_keypoints_2d") or person.get("pose_keypoints"):
                yield np.array(values, float).reshape(-1, 3)
    except Blur3dError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError):
        raise Blur3dError(
            f"{file} is not OpenPose's JSON; it needs people, each with pose_keypoints_2d"
        ) from None


def _confident(poses: np.ndarray) -> np.ndarray:
    """Their pixels, or NaN. A point without a score was placed by hand."""
    is_sure = ~(poses[..., 2:] < LEAST_SCORE) & np.isfinite(poses[..., :2]).all(-1, keepdims=True)
    return np.where(is_sure, poses[..., :2], np.nan)


def _individual(name: str, joints: list[str], poses: dict[int, Pose]) -> Individual:
    frames = np.array(sorted(poses), int)
    values = np.array([poses[frame][: len(joints)] for frame in frames]).reshape(-1, len(joints), 3)
    scores = np.nan_to_num(values[..., 2], nan=1).clip(0, 1)
    return Individual(name, joints, frames, _confident(values), scores)


def _linked(frames: dict[int, list[Pose]]) -> list[dict[int, Pose]]:
    """Poses go on those that were last nearest: within their own size, if anyone came or went."""
    tracks: list[dict[int, Pose]] = []
    for frame in sorted(frames):
        poses = [pose for pose in frames[frame] if np.isfinite(_confident(pose)).any()]
        live = [track for track in tracks if frame - next(reversed(track)) <= _LONGEST_GAP]
        lasts = [track[next(reversed(track))] for track in live]
        gaps = np.reshape([[_gap(a, b) for b in poses] for a in lasts], (len(live), len(poses)))
        pairs = zip(*linear_sum_assignment(gaps), strict=True)
        most = np.inf if len(live) == len(poses) else 1
        taken = {new: live[old] for old, new in pairs if gaps[old, new] < most}
        for index, pose in enumerate(poses):
            if index not in taken:
                tracks.append(taken.setdefault(index, {}))
            taken[index][frame] = pose
    return tracks


def _gap(first: Pose, second: Pose) -> float:
    """Between their joints, as a share of their size."""
    both = np.array([_confident(first), _confident(second)])
    gaps = np.linalg.norm(both[0] - both[1], axis=1)
    size = np.max(np.nanmax(both, axis=1) - np.nanmin(both, axis=1))
    return float(np.nanmedian(gaps) / (size + 1)) if np.isfinite(gaps).any() else 1.0
