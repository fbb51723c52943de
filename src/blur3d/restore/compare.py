"""A video of the recording beside its result."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from blur3d.background.pixels import resize
from blur3d.errors import Blur3dError
from blur3d.io.video import Frame, VideoInfo, read_video, write_video
from blur3d.progress import progress

_SUFFIXES = ".mp4", ".mov", ".mkv", ".m4v"
_MOST_WIDTH = 3840
"""Of the pair. Many players take no more."""


def check_name(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise Blur3dError(f"cannot write {path}; --compare names a video such as both.mp4")


def write_comparison(
    path: Path, info: VideoInfo, frames: range, result: Path, slow: int, show: bool
) -> None:
    """The recording is on the left. In slow motion each of its frames is held."""
    numbers = [number for number in frames for _ in range(slow)][: 1 - slow or None]
    scale = min(_MOST_WIDTH / (2 * info.width), 1)
    shape = round(scale * info.height), round(scale * info.width)

    def pairs() -> Iterator[Frame]:
        with progress(f"Comparing {info.path.name}", len(numbers), show=show) as advance:
            for pair in zip(read_video(info.path, numbers, info), read_video(result), strict=True):
                yield np.hstack([resize(each, shape) for each in pair])
                advance()

    write_video(path, pairs(), float(info.timeline.rate))
