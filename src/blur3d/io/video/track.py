"""Which of a file's streams is the video, and one clock for recordings that were joined."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from blur3d.io.video.container import STILL, is_bare, is_broadcast
from blur3d.io.video.packets import is_hidden, shift

LONGEST_PAUSE_S = 10
"""In a broadcast stream, a longer one is a new recording's clock. FFmpeg's tools judge alike."""


class Splice(NamedTuple):
    """Where the file's clock jumps."""

    position: int
    """In bytes."""
    shift_s: Fraction
    """What is added to the times from there on."""


@dataclass(frozen=True)
class VideoTrack:
    index: int = 0
    """Among all of the file's streams."""
    splices: tuple[Splice, ...] = ()

    @classmethod
    def main(cls, container: InputContainer) -> "VideoTrack":
        """The largest video that lasts: not a cover, a thumbnail or a preview. Reads the file."""
        streams = [s for s in container.streams.video if s.codec_context is not None]
        streams = [s for s in streams if not s.disposition & STILL] or streams
        if len(streams) > 1:
            counts = Counter(p.stream_index for p in container.demux(tuple(streams)) if p.size)
            lasting = [s for s in streams if counts[s.index] > max(counts.values(), default=0) / 10]
            streams = [s for s in lasting if counts[s.index] > 1] or streams
        pixels = {s.index: s.codec_context.width * s.codec_context.height for s in streams}
        best = max(streams, key=lambda s: (pixels[s.index], s.disposition & Disposition.default))
        return cls(best.index)

    def stream(self, container: InputContainer) -> av.VideoStream:
        stream = container.streams[self.index]
        assert isinstance(stream, av.VideoStream)
        return stream

    def labelled(self, container: InputContainer) -> Iterator[av.Packet]:
        """The video's packets, each with a `pts` by which its decoded frame can be known."""
        bare, stated, given = is_bare(container), None, 0
        for index, packet in enumerate(self.packets(container, self.stream(container))):
            if packet.size and (bare or packet.pts is None or container.format.name == "avi"):
                packet.pts, packet.opaque = index if bare else packet.dts, "relabelled"
            if packet.pts is not None and not is_hidden(packet):
                # Browsers and webcam tools give two frames one time; the later moves on by a tick.
                given = given + 1 if packet.pts == stated else packet.pts
                stated, packet.pts = packet.pts, given
            yield packet

    def packets(self, container: InputContainer, stream: Stream) -> Iterator[av.Packet]:
        """Any stream's packets, on the one clock."""
        positions, passed, before = [splice.position for splice in self.splices], 0, None
        # A new recording's sound may be stored ahead of its first picture.
        may_lead = stream.type == "audio" and is_broadcast(container)
        for packet in container.demux(stream):
            reached = bisect_right(positions, packet.pos or 0)
            if may_lead and packet.dts is not None:
                step_s = 0 if before is None else (packet.dts - before) * packet.time_base
                if reached == passed < len(positions) and not 0 <= step_s <= LONGEST_PAUSE_S:
                    reached += 1
                before = packet.dts
            if passed := max(passed, reached):
                shift(packet, self.splices[passed - 1].shift_s)
            yield packet
