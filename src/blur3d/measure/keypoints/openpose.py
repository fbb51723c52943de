"""OpenPose's JSON, which Pose2Sim writes too: one file for each frame."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.measure.keypoints.individuals import Individual, Pose, confident, individual_of, linked
from blur3d.measure.keypoints.skeletons import joint_names
from blur3d.text import read_json


def from_json(path: Path, files: Sequence[Path]) -> list[Individual]:
    """The last number in each file's name is its frame's."""
    frames: dict[int, list[Pose]] = {}
    for file in files:
        if not (digits := re.findall(r"\d{1,15}", file.stem)):
            raise Blur3dError(f"{file} has no number in its name; end the name with its frame's")
        if (frame := int(digits[-1])) in frames:
            raise Blur3dError(f"{path} has two files for frame {frame}; give each video a folder")
        frames[frame] = [pose for pose in _people(file) if np.isfinite(pose).any()]
    poses = [pose for people in frames.values() for pose in people]
    if len({len(pose) for pose in poses}) > 1:
        raise Blur3dError(f"the files of {path} differ in their keypoints; use one pose model")
    joints = joint_names(np.array([confident(pose) for pose in poses])) if poses else []
    return [individual_of("", joints, each) for each in linked(frames)]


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
