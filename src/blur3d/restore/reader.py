"""A video's frames as tones, and the way back to its own codes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from blur3d.background.pixels import (
    Rgb,
    bounding_box,
    grey,
    resize,
    thumbnail_scale,
    to_light,
    to_tone,
)
from blur3d.compiling import kernel
from blur3d.errors import Blur3dError
from blur3d.io.video import StoredFrame, VideoInfo, probe_video, read_stored

MOST_PIXELS = 36_000_000
LEAST_SIDE_PX = 32
LEAST_FRAMES = 3
_DIMMEST_WHITE = 0.02
_STEPS = 65535
_WORKING_PIXELS = 960 * 540


@dataclass(frozen=True)
class VideoReader:
    info: VideoInfo
    white: float
    """The light that counts as 1. It follows dim or HDR footage, and so do all thresholds."""
    upright: bool
    """Whether pictures are turned as a player shows them, or left as they are stored."""

    @classmethod
    def open(cls, path: Path, fps: float | None = None, *, upright: bool = False) -> "VideoReader":
        info = probe_video(path.absolute(), fps)
        if info.width * info.height > MOST_PIXELS or min(info.width, info.height) < LEAST_SIDE_PX:
            raise Blur3dError(
                f"{path} is {info.width}×{info.height}; resize it to at least {LEAST_SIDE_PX} "
                f"pixels a side and at most {MOST_PIXELS // 10**6} megapixels"
            )
        if info.frame_count < LEAST_FRAMES:
            raise Blur3dError(f"{path} is too short; motion shows in {LEAST_FRAMES} frames or more")
        frames = read_stored(info, [info.frame_count * quarter // 4 for quarter in (1, 2, 3)])
        return cls(info, white_of(info.curve.to_linear(f.rgb()[::4, ::4]) for f in frames), upright)

    @property
    def brightest(self) -> float:
        """The highest tone that the video can hold."""
        return float(to_tone(np.array(self.info.curve.peak / self.white)))

    @property
    def is_hd(self) -> bool:
        """Whether it is larger than the network's size."""
        return self.info.width * self.info.height > _WORKING_PIXELS

    def working(self, tones: Rgb) -> Rgb:
        """The frame at the network's size: 960×540 or less, or an eighth of a frame past 4 MP.

        Past that size, motion blur leaves little detail to win back for the time that it takes.
        """
        pixels = tones[..., 0].size
        scale = min(max(_WORKING_PIXELS / pixels, 1 / 8), 1) ** 0.5
        return resize(tones, [round(side * scale) for side in tones.shape[:2]])

    @property
    def bytes_at_work(self) -> int:
        """About the memory that one worker needs."""
        return 800_000_000 + 250 * self.info.width * self.info.height

    def read(self, numbers: Sequence[int]) -> Iterator[Rgb]:
        return map(self.tones, read_stored(self.info, numbers))

    def tones(self, frame: StoredFrame) -> Rgb:
        tones = _looked_up(self._tones, frame.rgb(), 1)
        return self.info.display.to_shown(tones) if self.upright else tones

    def thumbnails(self, numbers: Sequence[int]) -> Iterator[Rgb]:
        """Rough tones at the survey's scale, as they are stored."""
        size = self.info.display.stored_size
        width, height = (max(side // thumbnail_scale(size), LEAST_SIDE_PX) for side in size)
        for frame in read_stored(self.info, numbers):
            small = frame.planes.reformat(width, height, "rgb24", interpolation="AREA", threads=1)
            yield self._tones[:: _STEPS // 255].take(np.asarray(small.to_ndarray(), int))

    def light(self, tones: np.ndarray) -> np.ndarray:
        """Linear light in the video's own primaries, with its white at 1."""
        return to_light(tones) * np.float32(self.white)

    def coded_change(self, tones: Rgb, change: Rgb) -> Rgb:
        """What a change of tones comes to on the video's own curve, from 0 to 1."""
        box, coded = bounding_box(grey(change) != 0), np.zeros(change.shape, np.float32)
        coded[box] = _looked_up(self._codes, tones[box] + change[box], self.brightest)
        coded[box] -= _looked_up(self._codes, tones[box], self.brightest)
        return coded

    @cached_property
    def _tones(self) -> np.ndarray:
        light = self.info.curve.to_linear(np.linspace(0, 1, _STEPS + 1))
        return to_tone(light / np.float32(self.white))

    @cached_property
    def _codes(self) -> np.ndarray:
        return self.info.curve.from_linear(self.light(np.linspace(0, self.brightest, _STEPS + 1)))


def white_of(lights: Iterable[Rgb]) -> float:
    """The light that counts as 1 in a clip of which these are some frames."""
    bright = max(np.percentile(light, 99) for light in lights)
    return float(np.clip(2 * bright, _DIMMEST_WHITE, max(bright, 1)))


def _looked_up(table: np.ndarray, values: np.ndarray, most: float) -> np.ndarray:
    """A table is several times as fast as a curve's formula."""
    flat = np.ascontiguousarray(values, np.float32).reshape(-1)
    _look_up(table, flat, np.float32(_STEPS / most), result := np.empty_like(flat))
    return result.reshape(values.shape)


@kernel
def _look_up(table: np.ndarray, values: np.ndarray, steps: np.float32, out: np.ndarray) -> None:
    for index in range(len(values)):
        out[index] = table[min(max(int(values[index] * steps + np.float32(0.5)), 0), _STEPS)]
