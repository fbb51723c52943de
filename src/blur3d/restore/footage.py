"""A video's frames as tones, and the way back to its own codes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.io.video import StoredFrame, VideoInfo, probe_video, read_stored
from blur3d.restore.pixels import Picture, to_light, to_tone

MOST_PIXELS = 36_000_000
LEAST_SIDE_PX = 32
LEAST_FRAMES = 3
_DIMMEST_WHITE = 0.02


@dataclass(frozen=True)
class Footage:
    info: VideoInfo
    white: float
    """The light that counts as 1. It follows dim or HDR footage, and so do all thresholds."""
    upright: bool
    """Whether pictures are turned as a player shows them, or left as they are stored."""

    @classmethod
    def open(cls, path: Path, *, upright: bool = False) -> "Footage":
        info = probe_video(path.absolute())
        if info.width * info.height > MOST_PIXELS or min(info.width, info.height) < LEAST_SIDE_PX:
            raise Blur3dError(
                f"{path} is {info.width}×{info.height}; resize it to at least {LEAST_SIDE_PX} "
                f"pixels a side and at most {MOST_PIXELS // 10**6} megapixels"
            )
        if info.frame_count < LEAST_FRAMES:
            raise Blur3dError(f"{path} is too short; motion shows in {LEAST_FRAMES} frames or more")
        frames = read_stored(info, [info.frame_count * quarter // 4 for quarter in (1, 2, 3)])
        bright = max(np.percentile(info.curve.to_linear(f.rgb()[::4, ::4]), 99) for f in frames)
        return cls(info, float(np.clip(2 * bright, _DIMMEST_WHITE, max(bright, 1))), upright)

    @property
    def brightest(self) -> float:
        """The highest tone that the video can hold."""
        return float(to_tone(np.array(self.info.curve.peak / self.white)))

    @property
    def bytes_at_work(self) -> int:
        """About the memory that one worker needs."""
        return 400_000_000 + 250 * self.info.width * self.info.height

    def read(self, numbers: Sequence[int]) -> Iterator[Picture]:
        return map(self.tones, read_stored(self.info, numbers))

    def tones(self, frame: StoredFrame) -> Picture:
        tones = to_tone(self.info.curve.to_linear(frame.rgb()) / np.float32(self.white))
        return self.info.display.to_shown(tones) if self.upright else tones

    def light(self, tones: np.ndarray) -> np.ndarray:
        """Linear light in the video's own primaries, with its white at 1."""
        return to_light(tones) * np.float32(self.white)

    def coded(self, tones: np.ndarray) -> np.ndarray:
        """Values in 0..1 on the video's own curve."""
        return self.info.curve.from_linear(self.light(tones))
