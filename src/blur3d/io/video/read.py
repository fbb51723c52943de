"""Decoding any part of a video, as it is stored or as it is shown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.filter import Graph
from jaxtyping import UInt8

from blur3d.colour import SRGB
from blur3d.errors import Blur3dError
from blur3d.io.video.coding import BT2020, Picture
from blur3d.io.video.container import MEND, opened
from blur3d.io.video.folder import read_frame
from blur3d.io.video.probe import VideoInfo, probe_video
from blur3d.io.video.timeline import decoded

Frame = UInt8[np.ndarray, "height width 3"]

_WORTH_A_SEEK = 24
"""Frames that a seek must spare, since it opens the file again."""


@dataclass(frozen=True, eq=False)
class StoredFrame:
    """A decoded frame, neither turned nor stretched. It holds only the video's own planes."""

    info: VideoInfo
    number: int
    planes: av.VideoFrame

    @property
    def time(self) -> float:
        return float(self.info.times[self.number])

    def rgb(self) -> Picture:
        """Coded values in 0..1 at full depth, computed at each call."""
        return self.info.coding.rgb(self.planes)

    def light(self) -> Picture:
        """Linear light in sRGB's primaries, with white at 1. HDR goes above it."""
        return self.info.coding.in_srgb_primaries(self.info.curve.to_linear(self.rgb()))

    def shown(self, white: float = 1.0) -> Frame:
        """8-bit sRGB as a player shows it. Of HDR video, the light `white` becomes 255."""
        if self.info.curve is SRGB and self.info.coding.primaries != BT2020:
            pixels = self.info.coding.rgb8(self.planes)
        else:
            pixels = np.rint(255 * SRGB.from_linear(self.light() / white)).astype(np.uint8)
        return self.info.display.to_shown(pixels)


def read_video(
    path: Path, frames: Sequence[int] | None = None, info: VideoInfo | None = None
) -> Iterator[Frame]:
    """8-bit sRGB frames as a player shows them. `info` spares probing the file again."""
    for frame in read_stored(info or probe_video(path), frames):
        yield frame.shown()


def read_stored(info: VideoInfo, frames: Sequence[int] | None = None) -> Iterator[StoredFrame]:
    """Frames by number, in rising order, which may repeat. What lies between is sought over."""
    wanted = Counter(range(info.frame_count) if frames is None else frames)
    stream: Iterator[tuple[int, av.VideoFrame]] = iter(())
    number = None
    for target, repeats in wanted.items():
        if not 0 <= target < info.frame_count:
            raise Blur3dError(f"{info.path} has {info.frame_count} frames, so no frame {target}")
        if info.pictures:
            pixels = read_frame(info.pictures[target], info.display.stored_size, info.pictures[0])
            yield from [StoredFrame(info, target, info.coding.from_pixels(pixels))] * repeats
            continue
        earlier = _keys_up_to(info, target)[-1:, 0]
        if number is None or target < number or (earlier > number + _WORTH_A_SEEK).any():
            stream = _deinterlaced(info, target) if info.interlaced else _decode(info, target)
        number, frame = next(((n, f) for n, f in stream if n >= target), (None, None))
        if frame is None or number != target or frame.is_corrupt:
            raise Blur3dError(f"{info.path} is damaged at frame {target}; {MEND}")
        planes = info.coding.planar(frame, info.display.stored_size)
        yield from [StoredFrame(info, target, planes)] * repeats


def _keys_up_to(info: VideoInfo, number: int) -> np.ndarray:
    keys = info.timeline.keys
    return keys[: np.searchsorted(keys[:, 0], number, "right")]


def _decode(info: VideoInfo, first: int) -> Iterator[tuple[int, av.VideoFrame]]:
    """Numbered frames from `first` on. A seek that lands too late is tried from further back."""
    keys = [key for key in _keys_up_to(info, first)[:-4:-1].tolist() if key[0]]
    for key in [*keys, None]:
        with opened(info.path) as container:
            packets = (
                _from_key(container, info, *key) if key else info.timeline.track.labelled(container)
            )
            numbered = ((info.timeline.number(frame.pts), frame) for frame in decoded(packets))
            frames = ((number, frame) for number, frame in numbered if number >= first)
            landed = next(frames, None)
            if landed and (landed[0] == first or not key):
                yield from chain([landed], frames)
                return


def _from_key(
    container: InputContainer, info: VideoInfo, number: int, seek: int
) -> Iterator[av.Packet]:
    """A container without an index lands between key frames."""
    track = info.timeline.track
    stream = track.stream(container)
    if stream.codec_context.pix_fmt == "pal8":
        next(decoded(track.labelled(container)))  # Only the first packet brings the palette.
    container.seek(seek, stream=stream, unsupported_byte_offset=bool(track.splices))
    return dropwhile(
        lambda p: p.size and not (p.is_keyframe and info.timeline.number(p.pts) >= number),
        track.labelled(container),
    )


def _deinterlaced(info: VideoInfo, first: int) -> Iterator[tuple[int, av.VideoFrame]]:
    """One whole frame for each pair of fields, at the time of the earlier field."""
    graph = None
    for item in chain(_decode(info, max(first - 1, 0)), [None]):
        frame = item and item[1]
        if item and frame:
            if frame.is_corrupt:
                raise Blur3dError(f"{info.path} is damaged at frame {item[0]}; {MEND}")
            frame.pts, frame.time_base = item[0], info.timeline.time_base
            graph = graph or _deinterlacer(frame)
        if graph is None:
            return
        graph.vpush(frame)
        try:
            while True:
                whole = graph.vpull()
                yield round((whole.time or 0) / info.timeline.time_base), whole
        except (av.BlockingIOError, av.EOFError):
            continue


def _deinterlacer(frame: av.VideoFrame) -> Graph:
    graph = Graph()
    graph.threads = 1
    source = graph.add_buffer(None, frame.width, frame.height, frame.format, None, frame.time_base)
    fields = graph.add("bwdif", "mode=send_frame:deint=interlaced")
    graph.link_nodes(source, fields, graph.add("buffersink")).configure()
    return graph
