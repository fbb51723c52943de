"""What one camera recorded: a video, a run of frames or one photograph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt8

from blur3d.errors import Blur3dError
from blur3d.io.images import read_image
from blur3d.io.video import Frame, VideoInfo, probe_video, read_stored

SAME_RATE = 0.02
"""Lets 29.97 stand beside 30."""
_MOST_TICKS_A_FRAME = 2


@dataclass(frozen=True)
class VideoClip:
    """A video's frames, in their own order until `paced` sets them to a clock."""

    path: Path
    numbers: tuple[int, ...] | None = field(default=None, repr=False)
    """For each tick of the clock, the video's frame that stands for it."""
    rate: float | None = None
    """The clock's ticks a second."""
    white: float = 1.0
    """The light that is read as 255, where the video is HDR."""
    logged: tuple[float, ...] | None = field(default=None, repr=False)
    """Each frame's seconds since the first by the recorder's log, which overrules the video."""

    @cached_property
    def info(self) -> VideoInfo:
        return probe_video(self.path)

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    @property
    def size(self) -> tuple[int, int]:
        return self.info.width, self.info.height

    @property
    def downwards(self) -> tuple[int, int]:
        """The way in which the sensor's rows follow each other, as the shown (x, y)."""
        return self.info.display.downwards

    @property
    def times(self) -> Float[np.ndarray, " frames"]:
        return self.info.times if self.logged is None else np.array(self.logged)

    @property
    def fps(self) -> float:
        """The video's usual rate, unless the log shows another."""
        if self.logged is None or len(self.logged) < 2:
            return self.info.fps
        steps = np.diff(self.logged)
        usual = 1 / steps[steps <= 1.5 * np.median(steps)].mean()
        return self.info.fps if abs(self.info.fps / usual - 1) <= SAME_RATE else float(usual)

    def __len__(self) -> int:
        return self.info.frame_count if self.numbers is None else len(self.numbers)

    def paced(self, rate: float, white: float = 1.0) -> "VideoClip":
        """Resamples to `rate` frames a second: the nearest in time, and of two the earlier."""
        ticks = self.times * rate
        count = round(ticks[-1]) + 1
        if count > _MOST_TICKS_A_FRAME * len(ticks):
            raise Blur3dError(
                f"{self.path} has only {len(ticks)} frames in the time of {count}; "
                "cut out its pauses, or record at a steady frame rate"
            )
        nearest = np.searchsorted((ticks[:-1] + ticks[1:]) / 2, np.arange(count) - 1e-6)
        clip = replace(self, numbers=tuple(nearest.tolist()), rate=rate, white=white)
        vars(clip)["info"] = self.info
        return clip

    def lags(self, frames: range) -> Float[np.ndarray, " frames"]:
        """How many ticks late each frame was recorded."""
        if self.rate is None:
            return np.zeros(len(frames))
        return self.times[self._picked(frames)] * self.rate - frames

    def read(self, frames: Sequence[int]) -> Iterator[Frame]:
        return (frame.shown(self.white) for frame in read_stored(self.info, self._picked(frames)))

    def _picked(self, frames: Sequence[int]) -> list[int]:
        return [index if self.numbers is None else self.numbers[index] for index in frames]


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

    @property
    def downwards(self) -> tuple[int, int]:
        return 0, 1

    def __len__(self) -> int:
        return len(self.files)

    def lags(self, frames: range) -> Float[np.ndarray, " frames"]:
        return np.zeros(len(frames))

    def read(self, frames: Sequence[int]) -> Iterator[Frame]:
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
    picture = read_image(path)
    pixels = np.atleast_3d(picture.pixels)
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return pixels
    values: np.ndarray = pixels.astype(np.float32)
    if pixels.dtype.kind == "u":
        values /= np.iinfo(pixels.dtype).max
    if picture.alpha:
        values = background + (values[..., :-1] - background) * values[..., -1:]
    colours = values[..., : 3 if values.shape[2] >= 3 else 1]
    rgb = np.broadcast_to(colours, (*values.shape[:2], 3))
    return (rgb.clip(0, 1) * 255).round().astype(np.uint8)
