"""Which stretch of its source's time a result shows, and at what speed."""

import re
from dataclasses import dataclass
from fractions import Fraction

import av
from av.container import InputContainer

from blur3d.errors import Blur3dError
from blur3d.io.video.probe import VideoInfo


def _is_edited(source: InputContainer) -> bool:
    """Whether its format lets a late start be meant. A recorded stream's clock starts anywhere."""
    return not {"mp4", "matroska"}.isdisjoint(source.format.name.split(","))


def parse_frames(text: str) -> slice:
    """START:STOP or START:STOP:STEP, as in Python.

    >>> parse_frames("10:50")
    slice(10, 50, None)
    """
    if not re.fullmatch(r"(-?\d+)?(:(-?\d+)?){1,2}", text.replace(" ", "")):
        raise Blur3dError(f"--frames is START:STOP or START:STOP:STEP, such as 10:50, not {text!r}")
    return slice(*(int(part) if part.strip() else None for part in text.split(":")))


def checked_frames(info: VideoInfo, frames: range | None) -> range:
    frames = range(info.frame_count) if frames is None else frames
    if frames.step != 1 or not 0 <= frames.start < frames.stop <= info.frame_count:
        raise Blur3dError(
            f"{info.path} has {info.frame_count} frames, so no frames {frames.start}:{frames.stop}"
        )
    return frames


@dataclass(frozen=True)
class Excerpt:
    start_s: Fraction
    """The source's time that becomes 0."""
    end_s: Fraction | None
    """None keeps what runs on after the last frame."""
    slow: int
    whole: bool

    @classmethod
    def of(
        cls, info: VideoInfo, source: InputContainer | None, frames: range | None, slow: int
    ) -> "Excerpt":
        """A whole video keeps its timestamps, unless they start below 0 or just anywhere."""
        timeline, shown = info.timeline, checked_frames(info, frames)
        first_s = int(timeline.stamps[shown.start]) * timeline.time_base
        whole = len(shown) == info.frame_count
        if whole and frames is None and slow == 1:
            start = source.start_time if source and not _is_edited(source) else 0
            return cls(min(Fraction(start or 0, av.time_base), first_s), None, slow, whole)
        end = int([*timeline.stamps[shown.stop : shown.stop + 1], timeline.end][0])
        return cls(first_s, end * timeline.time_base, slow, whole)

    def span(self, start_s: Fraction, end_s: Fraction) -> tuple[Fraction, Fraction] | None:
        """The result's times for a stretch of the source's, if it shows any of it."""
        first = max(start_s, self.start_s)
        last = end_s if self.end_s is None else min(end_s, self.end_s)
        if last < first or (last == first and start_s < end_s):
            return None
        return (first - self.start_s) * self.slow, (last - self.start_s) * self.slow
