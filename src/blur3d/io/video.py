"""Video files, read and written one frame at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain, dropwhile
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
from jaxtyping import UInt8

from blur3d.errors import Blur3dError
from blur3d.io.files import atomic

Frame = UInt8[np.ndarray, "height width 3"]

VIDEO_SUFFIXES = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mts", ".mxf", ".webm"})

# Without these flags libswscale truncates, which darkens every frame by about one level.
_EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_BT709, _SRGB_CURVE = 1, 13
_HDR_CURVES = (16, 18)
_INDEXED = ("mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm")
_MOST_DROPPED = 1
"""Frames dropped for each one kept."""
_MEND = "copy or export it again"


@dataclass(frozen=True)
class VideoInfo:
    """A video as a player shows it: turned upright, and without frames that an edit cut."""

    width: int
    height: int
    frame_count: int
    fps: float
    gaps: tuple[int, ...]
    """For each frame that the timestamps say was dropped, the number of the next one."""
    hdr: bool
    stamps: tuple[int, ...] = field(repr=False)
    """Each frame's timestamp, in the stream's own units."""


def probe_video(path: Path) -> VideoInfo:
    """Counts a video's frames without decoding them, and refuses one that is cut short."""
    with _opened(path) as container:
        stream = container.streams.video[0]
        packets = [
            (packet.dts if packet.pts is None else packet.pts, packet.is_discard, packet.is_corrupt)
            for packet in container.demux(stream)
            if packet.size
        ]
        stamps = sorted(stamp or 0 for stamp, discarded, _ in packets if not discarded)
        if not stamps or any(corrupt for *_, corrupt in packets):
            raise Blur3dError(f"{path} is truncated after {len(stamps)} frames; {_MEND}")
        times = np.array(stamps) * float(stream.time_base or 0)
        fps = _frame_rate(times, float(stream.guessed_rate or stream.average_rate or 30))
        # Only a lone stream's duration is the video's: sound may run on after the last frame.
        stated_s = (container.duration or 0) / av.time_base * (len(container.streams) == 1)
        indexed = len(stream.index_entries) if stream.frames else 0
        if len(packets) < indexed or (not stream.frames and stated_s > times[-1] + 2.5 / fps):
            raise Blur3dError(f"{path} is truncated after {len(stamps)} frames; {_MEND}")
        hdr = stream.codec_context.color_trc in _HDR_CURVES
    height, width, _ = next(read_video(path, range(1))).shape
    dropped = (np.diff(times) * fps - 1).round().clip(min=0)
    if dropped.sum() > _MOST_DROPPED * len(stamps):
        raise Blur3dError(f"{path} has no steady frame rate; convert it to a constant one")
    gaps = np.repeat(np.arange(1, len(stamps)), dropped.astype(int))
    return VideoInfo(width, height, len(stamps), fps, tuple(gaps.tolist()), hdr, tuple(stamps))


def read_video(
    path: Path, frames: Sequence[int] | None = None, info: VideoInfo | None = None
) -> Iterator[Frame]:
    """Upright RGB frames. The stream's own colour matrix and range apply; untagged is BT.601.

    `frames` are in rising order and may repeat. With `info`, decoding starts near the first one.
    """
    wanted = None if frames is None else Counter(frames)
    if frames is not None and not wanted:
        return
    reformatter = VideoReformatter()
    number = -1
    for number, frame in _decode(path, frames[0] if frames else 0, info):
        if frame.is_corrupt:
            raise Blur3dError(f"{path} is damaged at frame {number}; {_MEND}")
        for _ in range(1 if wanted is None else wanted[number]):
            rgb = reformatter.reformat(
                frame,
                format="rgb24",
                interpolation=_EXACT,
                src_color_range=frame.color_range,
                dst_color_range=ColorRange.JPEG,
                threads=1,
            )
            yield np.ascontiguousarray(np.rot90(rgb.to_ndarray(), round(frame.rotation / 90)))
        if frames and number == frames[-1]:
            return
    if frames:
        raise Blur3dError(f"{path} ends at frame {number}, before frame {frames[-1]}; {_MEND}")


def write_video(
    path: Path, frames: Iterable[Frame], fps: float, *, crf: int = 16, full_chroma: bool = False
) -> None:
    """Writes H.264 with its colours tagged. A lower `crf` is closer to the frames.

    Chroma is halved, which every player accepts, unless `full_chroma` is set or a side is odd.
    """
    frames = iter(frames)
    first = next(frames, None)
    if first is None:
        raise Blur3dError(f"there are no frames to write to {path}")
    if path.suffix.lower() not in (".mp4", ".mov", ".mkv", ".m4v"):
        raise Blur3dError(f"cannot write a video named {path}; end its name with .mp4")
    height, width, _ = first.shape
    reformatter = VideoReformatter()
    with atomic(path) as partial, av.open(partial, "w") as container:
        stream = container.add_stream(
            "libx264", Fraction(fps).limit_denominator(1001), {"crf": str(crf), "preset": "fast"}
        )
        stream.width, stream.height = width, height
        stream.pix_fmt = "yuv444p" if full_chroma or width % 2 or height % 2 else "yuv420p"
        codec = stream.codec_context
        codec.colorspace, codec.color_primaries, codec.color_trc = _BT709, _BT709, _SRGB_CURVE
        codec.color_range = ColorRange.MPEG
        for pixels in chain([first], frames):
            frame = reformatter.reformat(
                av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24"),
                format=stream.pix_fmt,
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                interpolation=_EXACT,
                threads=1,
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _decode(path: Path, first: int, info: VideoInfo | None) -> Iterator[tuple[int, av.VideoFrame]]:
    """Numbered frames from `first` or earlier. Only an indexed container seeks to the frame."""
    with _opened(path) as container:
        if info and 0 < first < info.frame_count and container.format.name in _INDEXED:
            stamp = info.stamps[first]
            container.seek(stamp, stream=container.streams.video[0])
            decoded = dropwhile(lambda frame: (frame.pts or 0) < stamp, container.decode(video=0))
            landed = next(decoded, None)
            if landed is not None and landed.pts == stamp:
                yield from enumerate(chain([landed], decoded), first)
                return
    with _opened(path) as container:
        yield from enumerate(container.decode(video=0))


def _frame_rate(times: np.ndarray, nominal: float) -> float:
    """The rate that the header states, unless the timestamps keep another."""
    steps = np.diff(times)
    if not steps.any():
        return nominal
    measured = 1 / steps[steps <= 1.5 * np.median(steps[steps > 0])].mean()
    return nominal if abs(measured / nominal - 1) < 0.02 else float(measured)


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    try:
        if not path.stat().st_size:
            raise Blur3dError(f"{path} is truncated: it is empty; {_MEND}")
        with path.open("rb") as file, av.open(file, "r", metadata_errors="replace") as container:
            if not container.streams.video:
                raise Blur3dError(f"{path} is truncated or holds no video; {_MEND}")
            yield container
    except av.FFmpegError as error:
        raise Blur3dError(f"{path} is truncated or no video ({error.strerror}); {_MEND}") from None
    except OSError as error:
        raise Blur3dError(f"cannot read {path}: {error.strerror}") from None
