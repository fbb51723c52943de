"""Which frames a video holds, when each stands, and where decoding can begin."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from jaxtyping import Int

from blur3d.errors import Blur3dError
from blur3d.io.video.container import MEND, is_bare, is_broadcast, opened
from blur3d.io.video.packets import fraction, is_hidden, refilled
from blur3d.io.video.track import LONGEST_PAUSE_S, Splice, VideoTrack
from blur3d.io.video.unread import check_all_read

_PACKET = np.dtype(
    [(name, int) for name in ("label", "seek", "duration", "position")]
    + [(name, bool) for name in ("key", "hidden", "pts")]
)
_LONGEST_REORDERING_S = 1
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
    """What `Track.labelled` calls each frame. In most containers it is the timestamp."""
    keys: Int[np.ndarray, "keys 2"]
    """Each key frame's number, and where to seek for it: a time, or a byte of a spliced file."""
    timed: bool
    """False for a bare stream that states no rate. Its frames are a tick apart."""
    track: VideoTrack = field(default_factory=VideoTrack)
    copyable: bool = True
    """False where edits or splices join stretches, which one run of packets cannot express."""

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


def decoded(packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
    for packet in packets:
        marked = packet.is_discard and not is_hidden(packet)
        yield from (refilled(packet, bytes(packet)) if marked else packet).decode()


def read_timeline(path: Path, bare_rate: Fraction | None = None) -> Timeline:
    """Reads the packets, and refuses a file that is cut short.

    All frames are decoded only where packets do not tell them: fields that are stored apart,
    and reordered frames in a container without times of showing.
    """
    with opened(path) as container:
        track = VideoTrack.main(container)
    with opened(path) as container:
        stream, bare = track.stream(container), is_bare(container)
        packets = _read_packets(path, container, track)
        check_all_read(path, stream, packets["position"])
        time_base, stated = fraction(stream.time_base) or Fraction(1), fraction(stream.guessed_rate)
        broadcast = is_broadcast(container)
        timed, reordered = True, stream.codec_context.has_b_frames
        if bare:
            stated = bare_rate or fraction(stream.codec_context.framerate)
            timed, time_base, packets["duration"] = bool(stated), 1 / Fraction(stated or 1), 1
        # Only a lone stream's duration is the video's: sound may run on after the last frame.
        lone = len(container.streams) == 1 and not stream.frames and not (bare or broadcast)
        stated_s = (container.duration or 0) / av.time_base * lone
    if splices := _splices(packets[~packets["hidden"]], time_base, broadcast):
        track = VideoTrack(track.index, splices)
        with opened(path) as container:
            packets = _read_packets(path, container, track)
    late = packets["label"][packets["hidden"]] >= packets["label"][~packets["hidden"]].min(
        initial=2**62
    )
    copyable = not (splices or late.any())
    packets = packets[~packets["hidden"]]
    labels = np.sort(packets["label"])
    with opened(path) as container:
        frames = (frame.pts for frame in decoded(track.labelled(container)))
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
    rate = _usual_rate(stamps, time_base, stated or 1 / time_base)
    last_duration = int(packets["duration"][packets["label"].argmax()])
    end = int(stamps[-1]) + (last_duration or max(round(1 / rate / time_base), 1))
    if stated_s > (end - min(int(packets["seek"].min()), 0)) * time_base + 1.5 / rate:
        raise Blur3dError(f"{path} is truncated after {len(stamps)} frames; {MEND}")
    # A time may occur twice in a spliced file, so it is sought by bytes, if its format allows.
    seekable = not bare and (broadcast or not splices)
    keys = packets[packets["key"] & np.isin(packets["label"], labels) & seekable]
    numbers = np.argsort(labels)[np.searchsorted(stamps, keys["label"])]
    seeks = keys["position" if splices else "seek"]
    # After a seek in a broadcast stream, the first frames may get their neighbours' times.
    seeks = np.r_[seeks[:1], seeks[:-1]] if broadcast else seeks
    return Timeline(
        time_base, rate, stamps, end, labels, np.c_[numbers, seeks], timed, track, copyable
    )


def _read_packets(path: Path, container: InputContainer, track: VideoTrack) -> np.ndarray:
    """A row for each packet."""
    stream, count, position, corrupt = track.stream(container), 0, 0, []
    rows: list[tuple] = []
    for packet in track.labelled(container):
        count, position = count + bool(packet.size), packet.pos or position
        corrupt += [len(rows)] * packet.is_corrupt
        if packet.size and packet.pts is not None:
            seek = packet.pts if packet.dts is None else min(packet.dts, packet.pts)
            flags = packet.is_keyframe, is_hidden(packet), not packet.opaque
            rows.append((packet.pts, seek, packet.duration or 0, position, *flags))
    packets = np.array(rows, _PACKET)
    if is_broadcast(container):
        # Where segments meet, the count of packets breaks, and FFmpeg blames the frames just
        # before the new key frame. If they are damaged, decoding them tells.
        corrupt = [row for row in corrupt if not packets["key"][row : row + 3].any()]
    if not rows or corrupt or (stream.frames and count < len(stream.index_entries)):
        raise Blur3dError(f"{path} is truncated after {(*corrupt, count)[0]} frames; {MEND}")
    return packets


def _splices(packets: np.ndarray, time_base: Fraction, broadcast: bool) -> tuple[Splice, ...]:
    """Where the clock starts anew, each stretch is set to follow the one before."""
    labels, steps = packets["label"], np.diff(packets["seek"])
    # A key frame is decoded and shown after all frames since the last one.
    keys = np.flatnonzero(packets["key"] & packets["pts"])
    early = np.zeros(len(packets), bool)
    early[keys[1:]] = labels[keys[1:]] <= np.maximum.reduceat(labels, keys)[:-1]
    jumps = early[1:] & (steps <= 0)
    if broadcast and len(steps):  # Its clock may jump anywhere.
        beyond_s = (steps - np.median(steps)) * float(time_base)
        jumps |= (beyond_s > LONGEST_PAUSE_S) | ((steps < 0) & (beyond_s < -_LONGEST_REORDERING_S))
    stretches = np.split(packets, np.flatnonzero(jumps) + 1)
    splices, shift = [], 0
    for before, after in pairwise(stretches):
        gaps = np.diff(np.sort(before["label"]))
        step = int(np.median(gaps)) if len(gaps) else int(before["duration"][0])
        clock = "label" if after["key"][0] else "seek"
        shift += int(before[clock].max() - after[clock].min()) + max(step, 1)
        splices.append(Splice(int(after["position"][0]), shift * time_base))
    return tuple(splices)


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
