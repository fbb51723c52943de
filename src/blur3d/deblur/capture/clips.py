"""What one camera recorded: a video, a run of frames or one photograph."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from jaxtyping import UInt8

from blur3d.errors import Blur3dError
from blur3d.io.images import read_image
from blur3d.io.video import Frame, VideoInfo, probe_video, read_video


@dataclass(frozen=True)
class VideoClip:
    path: Path

    @cached_property
    def info(self) -> VideoInfo:
        return probe_video(self.path)

    @property
    def size(self) -> tuple[int, int]:
        return self.info.width, self.info.height

    @cached_property
    def _shown(self) -> list[int]:
        """A dropped frame repeats the one before, which keeps the later ones in step."""
        return sorted([*range(self.info.frame_count), *(gap - 1 for gap in self.info.gaps)])

    def __len__(self) -> int:
        return len(self._shown)

    def read(self, frames: range) -> Iterator[Frame]:
        return read_video(self.path, [self._shown[index] for index in frames], self.info)


@dataclass(frozen=True)
class ImageClip:
    files: tuple[Path, ...]
    hole_after: Path | None = None
    """A file after which the numbering skips."""

    @property
    def path(self) -> Path:
        return self.files[0]

    @cached_property
    def size(self) -> tuple[int, int]:
        height, width = read_image(self.path).pixels.shape[:2]
        return width, height

    def __len__(self) -> int:
        return len(self.files)

    def read(self, frames: range) -> Iterator[Frame]:
        for index in frames:
            frame = read_rgb(self.files[index])
            if frame.shape[1::-1] != self.size:
                raise Blur3dError(
                    f"{self.files[index]} is not the size of {self.path}; "
                    "give all of a camera's frames one size"
                )
            yield frame


Clip = VideoClip | ImageClip


def read_rgb(path: Path, background: float = 1.0) -> UInt8[np.ndarray, "height width 3"]:
    """Any image as 8-bit RGB, with transparent parts laid over a grey level (default: white)."""
    pixels = np.atleast_3d(read_image(path).pixels)
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return pixels
    values: np.ndarray = pixels.astype(np.float32)
    if pixels.dtype.kind == "u":
        values /= np.iinfo(pixels.dtype).max
    if values.shape[2] in (2, 4):
        values = background + (values[..., :-1] - background) * values[..., -1:]
    rgb = np.broadcast_to(values, (*values.shape[:2], 3))
    return (rgb.clip(0, 1) * 255).round().astype(np.uint8)
