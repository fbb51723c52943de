"""Cutting a clip into blocks that are scanned, spans that share a plate, and stretches of work."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.io.video import VideoInfo
from blur3d.restore.clip import REACH
from blur3d.restore.shots import MOST_COPIES, DistinctFrame, Scan, exposures

BLOCK_FRAMES = 240
STRETCH_EXPOSURES = 12, 30
"""The network also runs on an exposure at each side of a stretch, so short ones waste time."""
_STRETCHES = 8
"""What a clip is cut into if it can be, whatever the workers, so that any can resume it."""
_HALO = REACH + 1
"""Slow motion also needs the result of the next exposure."""

Span = tuple[DistinctFrame, ...]


@dataclass(frozen=True)
class PlannedStretch:
    frames: range
    """Those whose results it gives."""
    exposures: tuple[DistinctFrame, ...]
    """Theirs, and those around them."""
    span: Span
    """All that share its plate. It is empty if the camera moves."""


def parts(frames: range, most: int) -> list[range]:
    """As few parts as can be, of nearly one length.

    >>> parts(range(10), 4)
    [range(0, 3), range(3, 7), range(7, 10)]
    """
    ends = np.linspace(0, len(frames), -(-len(frames) // most) + 1).round().astype(int)
    return [frames[start:stop] for start, stop in pairwise(ends.tolist())]


def selected(info: VideoInfo, frames: slice) -> range:
    if (frames.step or 1) < 1:
        raise Blur3dError(
            f"frames are read forwards, so their step is 1 or more, not {frames.step}"
        )
    if not (wanted := range(info.frame_count)[frames]):
        count = info.frame_count
        raise Blur3dError(f"--frames selects none of the {count} in {info.path}; try 0:{count}")
    return wanted


def blocks(info: VideoInfo, wanted: range) -> list[range]:
    """Those that bear on the wanted frames, which so get the same results as in the whole clip."""
    margin = _HALO * MOST_COPIES
    return [
        block
        for block in parts(range(info.frame_count), BLOCK_FRAMES)
        if block.stop > wanted.start - margin and block.start < wanted.stop + margin
    ]


def stretches(info: VideoInfo, wanted: range, scans: Sequence[Scan]) -> list[PlannedStretch]:
    """`scans` are those of `blocks`."""
    first, *_, last = 2 * blocks(info, wanted)
    found = tuple(exposures(range(first.start, last.stop), info.times * info.fps, scans))
    starts = [each.frames.start for each in found]
    runs = [np.searchsorted(starts, run) for each in scans for run in each.steady]
    spans = {index: range(*run) for run in runs for index in range(*run)}
    own = range(*np.searchsorted(starts, [wanted.start, wanted[-1]], "right") - [1, 0])
    size, result = sorted([len(own) // _STRETCHES, *STRETCH_EXPOSURES])[1], []
    for span, group in groupby(own, lambda index: spans.get(index, range(0))):
        indices, shared = list(group), found[span.start : span.stop]
        most = size if span else STRETCH_EXPOSURES[1]  # The network can use all cores by itself.
        for part in parts(range(indices[0], indices[-1] + 1), most):
            start, stop = found[part.start].frames.start, found[part[-1]].frames.stop
            frames = range(max(start, wanted.start), min(stop, wanted.stop))
            around = found[max(part.start - _HALO, 0) : part.stop + _HALO]
            result.append(PlannedStretch(frames, around, shared))
    return result
