"""Encoding: new videos, and parts of a changed copy of a source."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from blur3d.errors import Blur3dError
from blur3d.io.files import atomic
from blur3d.io.video.coding import BT709, EXACT, SRGB_TRANSFER, Picture
from blur3d.io.video.container import MUXERS, created
from blur3d.io.video.encoders import as_written, check_writable, input_format
from blur3d.io.video.probe import VideoInfo
from blur3d.io.video.read import Frame, StoredFrame


def write_video(
    path: Path, frames: Iterable[Frame], fps: float, *, crf: int = 16, full_chroma: bool = False
) -> None:
    """Writes H.264 with its colours tagged. A lower `crf` is closer to the frames.

    Unless `full_chroma` is set, chroma is halved, which every player accepts. That needs even
    sides, so an odd one gains a copy of its last row or column.
    """
    frames = iter(frames)
    first = next(frames, None)
    if first is None:
        raise Blur3dError(f"there are no frames to write to {path}")
    if path.suffix.lower() not in (".mp4", ".mov", ".mkv", ".m4v"):
        raise Blur3dError(f"cannot write a video named {path}; end its name with .mp4")
    height, width, _ = first.shape
    below, beside = (0, 0) if full_chroma else (height % 2, width % 2)
    reformatter = VideoReformatter()
    with (
        atomic(path) as partial,
        created(partial, MUXERS[path.suffix.lower()], name=path) as container,
    ):
        stream = container.add_stream(
            "libx264", Fraction(fps).limit_denominator(1001), {"crf": str(crf), "preset": "fast"}
        )
        codec = stream.codec_context
        codec.width, codec.height = width + beside, height + below
        codec.pix_fmt = "yuv444p" if full_chroma else "yuv420p"
        codec.colorspace, codec.color_primaries, codec.color_trc = BT709, BT709, SRGB_TRANSFER
        codec.color_range = ColorRange.MPEG
        for pixels in chain([first], frames):
            even = np.pad(pixels, ((0, below), (0, beside), (0, 0)), "edge")
            frame = reformatter.reformat(
                av.VideoFrame.from_ndarray(np.ascontiguousarray(even), format="rgb24"),
                format=codec.pix_fmt,
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                interpolation=EXACT,
                threads=1,
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def write_part(
    path: Path,
    info: VideoInfo,
    frames: Iterable[tuple[StoredFrame, Picture | None, float]],
    output: Path,
    *,
    slow: int = 1,
) -> None:
    """Encodes a stretch of a changed video on one thread, for `join_parts`.

    Args:
        path: Where the part goes. It is a NUT file, which keeps any timestamps exactly.
        frames: Source frames, each with a difference in coded RGB to add, and its time on the
            scale of `info.times`. Times must rise.
        output: The name that the whole will have. Its suffix limits the codecs.
        slow: Stretches time by this factor, which makes room for frames between the source's.
    """
    encoder, timeline = check_writable(info, output), info.timeline
    written = as_written(info, output.suffix)
    with created(path, "nut") as container:
        options = encoder.options | {"chroma_sample_location": written.coding.siting}
        stream = container.add_stream(encoder.name, timeline.rate, options)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.width, codec.height = info.display.stored_size
        codec.pix_fmt = input_format(encoder, written)
        codec.time_base = stream.time_base = timeline.time_base
        codec.thread_count = 1
        if info.display.pixel_aspect != 1:
            codec.sample_aspect_ratio = info.display.pixel_aspect
        written.coding.tag(codec)
        for source, change, time in frames:
            frame = info.coding.changed(source.planes, change)
            if written is not info:
                frame = written.coding.from_rgb(info.coding.rgb(frame))
            frame.pts, frame.time_base = _ticks(info, time, slow), timeline.time_base
            container.mux(stream.encode(frame.reformat(format=codec.pix_fmt, threads=1)))
        container.mux(stream.encode())


def _ticks(info: VideoInfo, time: float, slow: int) -> int:
    """Ticks since the first frame. Without slowing, a source frame has its very own."""
    if slow == 1:
        stamps = info.timeline.stamps
        number = np.searchsorted(info.times[:-1], time - info.tick_s / 2)
        if abs(info.times[number] - time) < info.tick_s / 2:
            return int(stamps[number] - stamps[0])
    if time < 0:
        raise ValueError("a frame cannot stand before the source's first")
    return round(time * slow / info.tick_s)
