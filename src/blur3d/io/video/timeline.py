"""Which frames a video holds, when each stands, and where decoding can begin."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from jaxtyping import Int

from blur3d.errors import Blur3dError
from blur3d.io.video.container import MEND, is_bare, is_broadcast, opened

_PACKET = np.dtype([("label", int), ("seek", int), ("key", bool), ("hidden", bool), ("pts", bool)])
_TRIAL_FRAMES = 3
"""So many frames are decoded to see whether each packet is one."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """Times are in ticks of `time_base` seconds. Frames are in the order of showing."""

    time_base: Fraction
    rate: Fraction
    """The usual frames a second in playback."""
    stamps: Int[np.ndarray, " frames"]
    end: int
    """When the last frame gives way."""
    labels: Int[np.ndarray, " frames"]
    """What `labelled` calls each frame. In most containers it is the timestamp."""
    keys: Int[np.ndarray, "keys 2"]
    """Each key frame's number, and the time to seek for it."""
    timed: bool
    """False for a bare stream that states no rate. Its frames are a tick apart."""

    def number(self, label: int | None) -> int:
        """The frame with this label, or -1 if it is not shown."""
        rank = self.stamps.searchsorted(label or 0)
        known = rank < len(self.stamps) and self.stamps[rank] == label
        return int(self._numbers[rank]) if known else -1

    @cached_property
    def _numbers(self) -> np.ndarray:
        return np.argsort(self.labels)

    def ticks(self) -> np.ndarray:
        """The time since the first frame. A steady rate is freed of its stamps' rounding."""
        since = (self.stamps - self.stamps[0]).astype(float)
        step = float(1 / self.rate / self.time_base)
        steady = np.rint(since / step) * step
        return steady if np.abs(steady - since).max() <= min(1, step / 4) else since


def labelled(container: InputContainer) -> Iterator[av.Packet]:
    """The video's packets, each with a `pts` by which its decoded frame can be known."""
    bare, stated, given = is_bare(container), None, 0
    for index, packet in enumerate(container.demux(video=0)):
        if packet.size and (bare or packet.pts is None or container.format.name == "avi"):
            packet.pts, packet.opaque = index if bare else packet.dts, "relabelled"
        if packet.pts is not None:
            # Browsers and webcam tools give two frames one time; the later moves on by a tick.
            given = given + 1 if packet.pts == stated else packet.pts
            stated, packet.pts = packet.pts, given
        yield packet


def decoded(packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
    for packet in packets:
        yield from packet.decode()


def read_timeline(path: Path) -> Timeline:
    """Reads the packets, and refuses a file that is cut short.

    All frames are decoded only where packets do not tell them: fields that are stored apart,
    and reordered frames in a container without times of showing.
    """
    with opened(path) as container:
        stream, bare = container.streams.video[0], is_bare(container)
        packets, last_duration = _read_packets(path, container)
        time_base, stated = Fraction(stream.time_base or 1), stream.guessed_rate
        broadcast = is_broadcast(container)
        timed, reordered = True, stream.codec_context.has_b_frames
        if bare:
            stated = stream.codec_context.framerate
            timed, time_base, last_duration = bool(stated), 1 / Fraction(stated or 1), 1
        # Only a lone stream's duration is the video's: sound may run on after the last frame.
        lone = len(container.streams) == 1 and not stream.frames and not bare
        stated_s = (container.duration or 0) / av.time_base * lone
    labels = np.sort(packets["label"][~packets["hidden"]])
    with opened(path) as container:
        frames = (frame.pts for frame in decoded(labelled(container)))
        first = list(islice(frames, _TRIAL_FRAMES))
        # Frames before the first decodable one refer to pictures that a cut took away.
        labels = labels[labels >= first[0]] if first and first[0] is not None else labels
        if first != labels[:_TRIAL_FRAMES].tolist() or (reordered and not packets["pts"].all()):
            shown = [*first, *frames]
            if None in shown:
                raise Blur3dError(f"{path} has frames without timestamps; {MEND}")
            labels = np.array(shown, int)
    if not len(labels):
        raise Blur3dError(f"{path} is truncated: none of its frames can be decoded; {MEND}")
    stamps = np.sort(labels)
    if (packets["pts"].all() and (stamps != labels).any()) or not np.diff(stamps).all():
        raise Blur3dError(f"{path} has timestamps that repeat or run backwards; {MEND}")
    rate = _usual_rate(stamps, time_base, Fraction(stated or 1 / time_base))
    end = int(stamps[-1]) + (last_duration or max(round(1 / rate / time_base), 1))
    if stated_s > end * time_base + 1.5 / rate:
        raise Blur3dError(f"{path} is truncated after {len(stamps)} frames; {MEND}")
    keys = packets[packets["key"] & np.isin(packets["label"], labels) & (not bare)]
    numbers = np.argsort(labels)[np.searchsorted(stamps, keys["label"])]
    # After a seek in a broadcast stream, the first frames may get their neighbours' times.
    seeks = np.r_[keys["seek"][:1], keys["seek"][:-1]] if broadcast else keys["seek"]
    return Timeline(time_base, rate, stamps, end, labels, np.c_[numbers, seeks], timed)


def _read_packets(path: Path, container: InputContainer) -> tuple[np.ndarray, int]:
    """A row for each packet, and the duration of the one that is shown last."""
    stream, rows, last = container.streams.video[0], [], (-np.inf, 0)
    corrupt, count = False, 0
    for packet in labelled(container):
        count, corrupt = count + bool(packet.size), corrupt or packet.is_corrupt
        if packet.size and packet.pts is not None:
            seek = packet.pts if packet.dts is None else min(packet.dts, packet.pts)
            rows.append(
                (packet.pts, seek, packet.is_keyframe, packet.is_discard, not packet.opaque)
            )
            if not packet.is_discard:
                last = max(last, (packet.pts, packet.duration or 0))
    if not rows or corrupt or (stream.frames and count < len(stream.index_entries)):
        raise Blur3dError(f"{path} is truncated after {count} frames; {MEND}")
    return np.array(rows, _PACKET), last[1]


def _usual_rate(stamps: np.ndarray, time_base: Fraction, stated: Fraction) -> Fraction:
    """The rate that the header states, unless most frames keep another."""
    step = float(1 / stated / time_base)
    if np.abs(stamps - stamps[0] - step * np.arange(len(stamps))).max() < step / 2:
        return stated
    steps = np.diff(stamps)
    median = np.sort(steps)[(len(steps) - 1) // 2]
    usual = steps[np.abs(steps - median) <= min(max(median / 10, 1), median / 2)]
    if abs(usual.mean() - step) <= step / 200 + 1 / len(usual) * (step > 2):
        return stated
    return (Fraction(len(usual), int(usual.sum())) / time_base).limit_denominator(1001)
