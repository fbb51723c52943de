"""The points that a user asks for in one video: a table of clicks, or a detector's keypoints."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.io.video import VideoInfo
from blur3d.measure.keypoints import by_camera, is_keypoints, point_names, read_keypoints
from blur3d.measure.point_table import PIXELS, numbers_in, read_points
from blur3d.measure.video.path import Vector

_SURE_ENOUGH = 0.1
"""A detection is as good to start from as one whose score is higher by this and which is usually
fast, and so more blurred."""


@dataclass
class AskedPoint:
    """Both hold pixels by frame, in the video's own."""

    name: str
    clicks: dict[int, Vector] = field(default_factory=dict)
    detections: dict[int, Vector] = field(default_factory=dict)
    """The best to start from come first."""


def read_clicks(path: Path, info: VideoInfo) -> tuple[list[AskedPoint], list[str]]:
    """The points, and the reason for each row that is refused."""
    if is_keypoints(path):
        return _detected(by_camera(path, [info.path.stem])[info.path.stem], info), []
    points: dict[str, AskedPoint] = {}
    cameras: set[str] = set()

    def add(name: str, cells: dict[str, str]) -> None:
        frame, u, v = numbers_in(cells, "frame", "u", "v")
        if frame not in range(info.frame_count):
            raise Blur3dError(
                f"there is no frame {frame:g}; choose from 0 to {info.frame_count - 1}"
            )
        if not _is_inside(np.array([u, v]), info):
            raise Blur3dError(f"u and v lie outside the video's {info.width}×{info.height} pixels")
        if frame in points.setdefault(name, AskedPoint(name)).clicks:
            raise Blur3dError(f"{name} has two clicks in frame {frame:g}; keep one")
        points[name].clicks[int(frame)] = np.array([u, v])
        cameras.add(cells.get("camera", ""))

    _, refusals = read_points(path, [PIXELS], add)
    if len(cameras - {""}) > 1:
        raise Blur3dError(f"{path} has clicks in several cameras; keep those in {info.path.name}")
    return list(points.values()), refusals


def _detected(path: Path, info: VideoInfo) -> list[AskedPoint]:
    individuals, points = read_keypoints(path), []
    if (last := max(each.frames[-1] for each in individuals)) > info.frame_count:
        raise Blur3dError(
            f"{path} goes on to frame {last}, but {info.path} has {info.frame_count} frames; "
            "give the keypoints of this video"
        )
    for individual, names in zip(individuals, point_names(individuals), strict=True):
        for joint, name in enumerate(names):
            own = individual.pixels[:, joint]
            if (sure := _is_inside(own, info) & (individual.frames < info.frame_count)).any():
                frames, pixels = individual.frames[sure], own[sure]
                steps = np.linalg.norm(np.diff(pixels, axis=0, append=pixels[-2:][:1]), axis=1)
                steps = np.maximum(steps, np.r_[0, steps[:-1]])
                costs = _SURE_ENOUGH * steps / (steps.mean() + 1) - individual.scores[sure, joint]
                best = np.argsort(costs, kind="stable")
                points.append(
                    AskedPoint(
                        name, {}, dict(zip(frames[best].tolist(), pixels[best], strict=True))
                    )
                )
    if not points:
        raise Blur3dError(
            f"the keypoints of {path} lie outside {info.path}; are they this video's?"
        )
    return points


def _is_inside(pixels: np.ndarray, info: VideoInfo) -> np.ndarray:
    return np.all((pixels >= -0.5) & (pixels <= (info.width, info.height)), axis=-1)
