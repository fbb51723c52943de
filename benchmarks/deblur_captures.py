"""Harder copies of a Neural 3D Video capture, each with its truth. Every maker returns `folder`."""

import math
import shutil
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.deblur.scoring import ScoredPath, read_truth
from blur3d.io.images import write_image
from blur3d.io.video import probe_video, read_video, write_video


def transformed(source: Path, folder: Path, scale: float) -> Path:
    """The same videos in a world that is turned, moved and scaled."""
    _copy(source, folder)
    turn, shift = Rotation.from_rotvec((1.1, -2.0, 0.7)), scale * np.array([13.0, -7.0, 21.0])
    rows = np.load(source / "poses_bounds.npy")
    poses = rows[:, :15].reshape(-1, 3, 5).copy()
    poses[..., :4] = turn.as_matrix() @ poses[..., :4]
    poses[..., 3] = scale * poses[..., 3] + shift
    np.save(folder / "poses_bounds.npy", np.hstack([poses.reshape(-1, 15), scale * rows[:, 15:]]))
    tracks = {
        key: ScoredPath(
            t.frames, scale * turn.apply(t.positions) + shift, scale * turn.apply(t.velocities)
        )
        for key, t in read_truth(source).tracks.items()
    }
    _write_tracks(folder, tracks)
    return folder


def late_and_dark(source: Path, folder: Path, late: str = "cam03", dark: str = "cam12") -> Path:
    """One camera shows everything two frames late; another's 8-bit values are 20% lower.

    The late clip starts with its first frame three times, since nothing earlier was filmed.
    """
    _copy(source, folder)
    _edit(source / f"{late}.mp4", folder, lambda frames: [frames[0]] * 2 + frames[:-2])
    _edit(source / f"{dark}.mp4", folder, lambda frames: [_darker(frame) for frame in frames])
    return folder


def longer(source: Path, folder: Path, times: int = 10) -> Path:
    """The clip played forwards and backwards in turn, with each end shown twice.

    Velocities in those ends' truth are the source's, though the object turns between the two.
    """
    _copy(source, folder)
    truth = read_truth(source)
    count = len(truth.sharp)
    signs = np.repeat((-1) ** np.arange(times), count)
    order = np.concatenate([np.arange(count)[:: (-1) ** turn] for turn in range(times)])
    for video in source.glob("*.mp4"):
        _edit(video, folder, lambda frames: [frames[index] for index in order])
    for frame, index in enumerate(order):
        shutil.copyfile(truth.sharp[index], folder / f"truth/sharp/{frame:03}.png")
        shutil.copyfile(truth.moving[index], folder / f"truth/moving/{frame:03}.png")
    tracks = {
        key: ScoredPath(
            np.arange(len(order)), t.positions[order], signs[:, None] * t.velocities[order]
        )
        for key, t in truth.tracks.items()
    }
    _write_tracks(folder, tracks)
    return folder


def larger(source: Path, folder: Path, times: float = 10) -> Path:
    """Enlarged to at least `times` the pixels, which adds cost but no detail."""
    _copy(source, folder)
    info, truth = probe_video(next(source.glob("*.mp4"))), read_truth(source)
    size = [2 * math.ceil(side * math.sqrt(times) / 2) for side in (info.width, info.height)]

    def enlarged(image: np.ndarray, interpolation: int = cv2.INTER_CUBIC) -> np.ndarray:
        return cv2.resize(image, size, interpolation=interpolation)

    for video in source.glob("*.mp4"):
        _edit(video, folder, lambda frames: map(enlarged, frames))
    for frame in truth.sharp:
        sharp, moving = truth.frame(frame)
        region = enlarged(moving * np.uint8(255), cv2.INTER_NEAREST_EXACT)
        write_image(folder / f"truth/sharp/{frame:03}.png", enlarged(sharp))
        write_image(folder / f"truth/moving/{frame:03}.png", region)
    return folder


def _copy(source: Path, folder: Path) -> None:
    """Contents only, since the source may be read-only."""
    for file in filter(Path.is_file, source.rglob("*")):
        copy = folder / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _edit(video: Path, folder: Path, edit) -> None:
    """Without loss, so that a case differs from its source in one way only."""
    frames = edit(list(read_video(video)))
    write_video(folder / video.name, frames, probe_video(video).fps, crf=0, full_chroma=True)


def _darker(frame: np.ndarray) -> np.ndarray:
    return np.rint(0.8 * frame).astype(np.uint8)


def _write_tracks(folder: Path, tracks: dict[int, ScoredPath]) -> None:
    rows = [
        np.column_stack([np.full(len(t.frames), key), t.frames, t.positions, t.velocities])
        for key, t in tracks.items()
    ]
    header = "object,frame,x,y,z,vx,vy,vz"
    np.savetxt(
        folder / "truth/motion.csv", np.vstack(rows), "%.9g", ",", header=header, comments=""
    )
