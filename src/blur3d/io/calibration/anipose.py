"""What the config.toml of an Anipose project says of its cameras."""

import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from blur3d.errors import Blur3dError
from blur3d.io.calibration.parsing import reading
from blur3d.text import read_text

_DEEPEST = 4
"""Folders from a project down to its videos."""


@dataclass(frozen=True)
class AniposeProject:
    root: Path
    cam_regex: re.Pattern[str]
    """Its first group finds the camera's name in a video's."""
    offsets: dict[str, tuple[float, float]]
    """For cameras that film only a part of the calibrated picture, that part's left and top."""

    @classmethod
    def around(cls, folder: Path) -> "AniposeProject | None":
        here = folder.resolve()
        for file in (root / "config.toml" for root in (here, *here.parents[:_DEEPEST])):
            if os.access(file, os.R_OK) and file.is_file() and b"cam_regex" in file.read_bytes():
                with reading(file):
                    config = tomllib.loads(read_text(file))
                    if pattern := config.get("triangulation", {}).get("cam_regex"):
                        return cls(file.parent, _compiled(pattern), _offsets(config))
        return None

    def names(self, clips: list[str]) -> dict[str, str]:
        """The camera of each clip of one recording, as Anipose will ask for it."""
        found = {clip: self.cam_regex.search(clip) for clip in clips}
        names = {clip: match[1].strip() for clip, match in found.items() if match and match[1]}
        if len(set(names.values())) < len(names):
            raise Blur3dError(
                f"by the cam_regex in {self.root / 'config.toml'}, the videos are of several "
                "recordings; put those of one in a folder of their own"
            )
        return names


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise ValueError(f"its cam_regex is no regular expression: {error}") from None
    if not compiled.groups:
        raise ValueError("its cam_regex needs brackets around the camera's name")
    return compiled


def _offsets(config: dict) -> dict[str, tuple[float, float]]:
    cameras = config.get("cameras", {}).items()
    parts = {name: camera["offset"] for name, camera in cameras if "offset" in camera}
    return {name: (float(left), float(top)) for name, (left, top, *_) in parts.items()}
