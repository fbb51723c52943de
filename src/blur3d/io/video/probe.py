"""What a video file is, learnt from its packets and first frame."""

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import av
import numpy as np
from jaxtyping import Float

from blur3d.colour import Curve
from blur3d.io.video.coding import Coding
from blur3d.io.video.container import opened
from blur3d.io.video.display import UPRIGHT, Display
from blur3d.io.video.timeline import Timeline, decoded, labelled, read_timeline

CAPTURE_RATE_TAG = "com.android.capture.fps"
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


def probe_video(path: Path) -> VideoInfo:
    """Describes a video without decoding it all, and refuses one that is cut short."""
    timeline = read_timeline(path)
    with opened(path) as container:
        stream = container.streams.video[0]
        stream.codec_context.options = {"export_side_data": "venc_params"}
        frame = next(decoded(labelled(container)))
        matrix = frame.side_data.get("DISPLAYMATRIX")
        display = Display(
            (frame.width, frame.height),
            Fraction(stream.sample_aspect_ratio or 1),
            tuple(np.frombuffer(matrix, np.int32).tolist()) if matrix else UPRIGHT,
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
