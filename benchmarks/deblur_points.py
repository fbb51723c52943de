"""Tracked points against a truth folder. Each is given as it stands in one frame."""

import csv
from pathlib import Path

import numpy as np

from blur3d.deblur import Scene, Viewpoint, load_capture
from blur3d.deblur.markers import markers_of

Track = tuple[np.ndarray, np.ndarray, np.ndarray | None]
"""Frames, places and velocities."""


def point_errors(scene: Scene, truth: Path, work: Path) -> tuple[str, str] | None:
    """RMS errors of place and velocity, for points given in the first and the middle frame."""
    tracks = _tracks(truth, scene.fps)
    if not tracks:
        return None
    per_mm = {"mm": 1}.get(scene.unit, 1000)
    found = [_errors(scene, truth, tracks, frame, work) for frame in (0, len(scene.frames) // 2)]
    places = " / ".join(f"{per_mm * place:.1f}" for place, _ in found)
    return f"{places} mm", " / ".join(f"{share:.1%}" for _, share in found if share)


def _errors(
    scene: Scene, truth: Path, tracks: dict[str, Track], frame: int, work: Path
) -> tuple[float, float]:
    rows = ["point,frame,x,y,z"]
    for name, (frames, places, _) in tracks.items():
        row = np.abs(frames - frame).argmin()
        place = _in_fitted_world(scene, truth, places[row])
        rows.append(",".join(map(str, [name, frames[row], *place])))
    (work / "points.csv").write_text("\n".join(rows))
    misses, wrong, true = [], [], []
    for marker in markers_of(scene, work / "points.csv"):
        frames, places, velocities = tracks[marker.name]
        readings = marker.at(scene.times[frames])
        miss = readings.positions - places
        misses.append(miss - miss.mean(axis=0) if marker.name == "head" else miss)
        if velocities is not None:
            wrong.append(readings.velocities - velocities)
            true.append(velocities)
    return _rms(misses), _rms(wrong) / _rms(true) if true else 0


def _in_fitted_world(scene: Scene, truth: Path, place: np.ndarray) -> np.ndarray:
    """Where the truth has its own calibration, the place that shows at the same pixels."""
    if not (rig := truth / "transforms.json").exists():
        return place
    across, eyes = [], []
    for view in load_capture(truth.parent, rig=rig).views:
        true = Viewpoint(view.camera, view.world_from_camera, view.width, view.height)
        ray = scene.cameras[view.name].directions(true.project(place)[0])
        across.append(np.eye(3) - np.outer(ray, ray) / (ray @ ray))
        eyes.append(across[-1] @ scene.cameras[view.name].position)
    return np.linalg.solve(sum(across), sum(eyes))


def _rms(vectors: list[np.ndarray]) -> float:
    return float(np.sqrt(np.square(np.concatenate(vectors)).sum(axis=1).mean()))


def _tracks(truth: Path, fps: float) -> dict[str, Track]:
    if (truth / "points.csv").exists():
        table = _grouped(truth / "points.csv", "point", ["frame", *"xyz", "vx", "vy", "vz"])
        return {name: (t[:, 0].astype(int), t[:, 1:4], t[:, 4:]) for name, t in table.items()}
    if (truth / "corners.csv").exists():
        columns = ["sync_index", "x_coord", "y_coord", "z_coord"]
        table = _grouped(truth / "corners.csv", "keypoint_id", columns)
        first = min(t[:, 0].min() for t in table.values())
        return {f"c{k}": ((t[:, 0] - first).astype(int), t[:, 1:], None) for k, t in table.items()}
    if (truth / "head.csv").exists():
        # Its rows are the sharp frames, of which each recorded one is the mean of five.
        table = np.loadtxt(truth / "head.csv", delimiter=",", skiprows=1)
        own, first, last = table[2::5], table[::5], table[4::5]
        velocities = (last - first)[:, 1:] / (last - first)[:, :1]
        return {"head": (np.rint(own[:, 0] * fps).astype(int), own[:, 1:], velocities)}
    return {}


def _grouped(path: Path, key: str, columns: list[str]) -> dict[str, np.ndarray]:
    groups: dict[str, list] = {}
    for row in csv.DictReader(path.read_text().splitlines()):
        groups.setdefault(row[key], []).append([float(row[column]) for column in columns])
    return {name: np.array(rows) for name, rows in groups.items()}
