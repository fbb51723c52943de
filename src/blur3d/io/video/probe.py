"""What a video is, learnt from its packets and first frame."""

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import av
import numpy as np
from jaxtyping import Float

from blur3d.colour import Curve
from blur3d.errors import Blur3dError
from blur3d.io.video.coding import Coding
from blur3d.io.video.container import opened
from blur3d.io.video.display import UPRIGHT, Display
from blur3d.io.video.folder import USUAL_FPS, folder_coding, folder_timeline, frame_files
from blur3d.io.video.packets import fraction
from blur3d.io.video.timeline import Timeline, decoded, read_timeline

CAPTURE_RATE_TAG = "com.android.capture.fps"
_RATES = 0.001, 10_000
_FIELD_ORDERS = (2, 3, 4, 5)
"""FFmpeg's four ways of being interlaced."""


@dataclass(frozen=True, eq=False)
class VideoInfo:
    """A video without the frames that an edit cut. `width` and `height` are as a player shows."""

    path: Path
    timeline: Timeline = field(repr=False)
    coding: Coding
    display: Display
    fps: float
    """The usual frames a second in recording, which slow motion does not play at."""
    interlaced: bool
    lossless: bool
    pictures: tuple[Path, ...] = field(default=(), repr=False)
    """Each frame's file, if `path` is a folder of frames."""

    @property
    def files(self) -> tuple[Path, ...]:
        """All that it is read from."""
        return self.pictures or (self.path,)

    @property
    def content(self) -> object:
        """What tells it from any other clip in a guard's `job`, where a file is its bytes."""
        return self.files, [file.name for file in self.pictures], self.fps

    @property
    def width(self) -> int:
        return self.display.shown_size[0]

    @property
    def height(self) -> int:
        return self.display.shown_size[1]

    @property
    def frame_count(self) -> int:
        return len(self.timeline.stamps)

    @property
    def curve(self) -> Curve:
        return self.coding.curve

    @property
    def tick_s(self) -> float:
        """The seconds of recording in one tick of the timestamps."""
        return float(self.timeline.time_base * self.timeline.rate) / self.fps

    @cached_property
    def times(self) -> Float[np.ndarray, " frames"]:
        """When each frame was recorded, in seconds since the first."""
        return self.timeline.ticks() * self.tick_s


def probe_video(path: Path, fps: float | None = None) -> VideoInfo:
    """Describes a video without decoding it all, and refuses one that is cut short.

    Args:
        path: A video, or a folder of numbered frames.
        fps: The rate of a folder (30 if not given) or of a bare stream. Timestamps overrule it.
    """
    if fps is not None and not _RATES[0] <= fps <= _RATES[1]:
        raise Blur3dError(f"--fps is from {_RATES[0]} to {_RATES[1]:,}, not {fps}")
    rate = None if fps is None else Fraction(fps).limit_denominator(1001)
    if path.is_dir():
        return _probe_folder(path, rate or Fraction(USUAL_FPS))
    timeline = read_timeline(path, rate)
    with opened(path) as container:
        stream = timeline.track.stream(container)
        stream.codec_context.options = {"export_side_data": "venc_params"}
        frame = next(decoded(timeline.track.labelled(container)))
        matrix = frame.side_data.get("DISPLAYMATRIX")
        display = Display(
            (frame.width, frame.height),
            fraction(stream.sample_aspect_ratio) or Fraction(1),
            tuple(np.frombuffer(bytes(matrix), np.int32).tolist()) if matrix else UPRIGHT,
        )
        tags = {key.lower(): value for key, value in container.metadata.items()}
        return VideoInfo(
            path,
            timeline,
            Coding.of(frame),
            display,
            _capture_rate(tags.get(CAPTURE_RATE_TAG, ""), float(timeline.rate)),
            frame.interlaced_frame or stream.codec_context.field_order in _FIELD_ORDERS,
            _is_lossless(stream.codec_context, frame),
        )


def _probe_folder(folder: Path, rate: Fraction) -> VideoInfo:
    if not (files := tuple(frame_files(folder))):
        raise Blur3dError(f"{folder} holds no frames; name a video, or a folder of pictures")
    timeline, (coding, size) = folder_timeline(files, rate), folder_coding(files)
    return VideoInfo(folder, timeline, coding, Display(size), float(rate), False, True, files)


def _capture_rate(tag: str, playback: float) -> float:
    """Phones also tag ordinary clips, whose timestamps are true even if dim light slows them."""
    try:
        captured = float(tag)
    except ValueError:
        return playback
    ordinary = 23 < captured < 31 or 2 / 3 < captured / playback < 3 / 2
    return captured if 0 < captured < np.inf and not ordinary else playback


def _is_lossless(context: av.VideoCodecContext, frame: av.VideoFrame) -> bool:
    if context.name == "hevc":
        return b" lossless" in (context.extradata or b"")
    if context.name == "vp9" or (context.name == "h264" and "4:4:4" in (context.profile or "")):
        quantiser = frame.side_data.get("VIDEO_ENC_PARAMS")
        return quantiser is not None and quantiser.qp == 0
    return context.codec.lossless and not context.codec.lossy
