"""A quick look through a clip: its cuts, its repeated frames, and where the camera stands still."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

import cv2
import numpy as np

from blur3d.background.pixels import Rgb, gaussian, max_difference, resize
from blur3d.background.registration import corner_displacements, register, same_scene, warp_affine
from blur3d.restore.plate import TREMOR
from blur3d.restore.reader import VideoReader

MOST_COPIES = 8
"""Of one picture in a row. Pairs of frames are also compared with this many pairs on each side."""
_REPEAT_SHARE, _REPEAT_TONE = 0.25, 0.04
"""A repeat differs from its original by this share of what the frames around it do, at most."""
_CUT, _CUT_RISE = 0.3, 2.5
"""A cut is this unlike, and so many times as unlike as is usual around it."""
_CUT_WIDTH = 64
_LEAST_STEADY = 12
"""Frames. A hand holds a camera still for fewer by chance, and they make a poor plate."""


@dataclass(frozen=True)
class Scan:
    repeats: list[int]
    """Frames that show the same exposure as the one before."""
    cuts: list[int]
    """Frames that begin a shot."""
    steady: list[tuple[int, int]]
    """The start and stop of each run of frames in which the camera may stand still."""


class DistinctFrame(NamedTuple):
    frames: range
    """The frame and its repeats."""
    time: float
    """In usual intervals between exposures."""
    shot: int


class _Pair(NamedTuple):
    """How a frame differs from the one before."""

    peak: float
    unlike: float
    move: np.ndarray
    """The camera's, at the picture's corners, as a share of the diagonal. NaN if it is lost."""


def scan(reader: VideoReader, block: range, *, follow: bool = True) -> Scan:
    """Without `follow` the camera is not followed, and no run is steady."""
    return scan_thumbnails(reader.thumbnails, reader.info.frame_count, block, follow=follow)


def scan_thumbnails(
    thumbnails: Callable[[range], Iterator[Rgb]], count: int, block: range, *, follow: bool
) -> Scan:
    """`scan`, for any clip of `count` frames."""
    seen = range(max(block.start - MOST_COPIES, 0), min(block.stop + MOST_COPIES, count))
    found = (_pair(*both, follow) for both in pairwise(thumbnails(seen)))
    pairs = dict(zip(seen[1:], found, strict=True))
    repeats = _repeats(pairs)
    fresh = {number: pair for number, pair in pairs.items() if number not in repeats}
    cuts = [number for number in block if number in fresh and _is_cut(number, fresh)]
    shots = [range(*ends) for ends in pairwise(sorted({block.start, *cuts, block.stop}))]
    steady = [
        (run.start, run.stop)
        for shot in shots
        for run in _steady_runs(shot, pairs)
        if len(run) >= max(min(_LEAST_STEADY, len(shot) // 2), 3)
    ]
    return Scan(sorted(repeats.intersection(block)), cuts, steady)


def exposures(frames: range, times: np.ndarray, scans: Sequence[Scan]) -> list[DistinctFrame]:
    """The distinct pictures among scanned frames. `times` are in frame intervals.

    Repeats take no time: they were put in to fill a higher rate, between evenly spaced exposures.
    """
    repeats = {number for each in scans for number in each.repeats}
    firsts = [number for number in frames if number not in repeats or number == frames.start]
    shots = np.searchsorted([cut for each in scans for cut in each.cuts], firsts, "right")
    return [
        DistinctFrame(range(first, stop), float(times[first] - (first - index)), int(shots[index]))
        for index, (first, stop) in enumerate(pairwise([*firsts, frames.stop]))
    ]


def _pair(before: Rgb, after: Rgb, follow: bool) -> _Pair:
    move = np.full((4, 2), np.nan)
    if follow and same_scene(warp_affine(before, shift := register(before, after)), after):
        move = corner_displacements(shift, after.shape) / np.hypot(*after.shape[:2])
    return _Pair(
        float(gaussian(max_difference(before, after), 1).max()), _unlike(before, after), move
    )


def _unlike(before: Rgb, after: Rgb) -> float:
    """The usual difference at the best shift: near 0 for one view, and near 1 for two scenes."""
    height = max(round(_CUT_WIDTH * before.shape[0] / before.shape[1]), 8)
    before, after = (resize(each, (height, _CUT_WIDTH)) for each in (before, after))
    top, left = height // 5, _CUT_WIDTH // 5
    middle = after[top:-top, left:-left]
    x, y = cv2.minMaxLoc(cv2.matchTemplate(before, middle, cv2.TM_SQDIFF))[2]
    moved = before[y : y + middle.shape[0], x : x + middle.shape[1]]
    apart = min(np.median(max_difference(*both)) for both in ((moved, middle), (before, after)))
    return float(apart / (sum(each.std(axis=(0, 1)).mean() for each in (before, after)) + 0.02))


def _repeats(pairs: dict[int, _Pair]) -> set[int]:
    """Finds short runs of frames that barely differ, between frames that do.

    One at the clip's end may be a rest, so it counts only if there are others as long.
    """
    runs, inner = [], 0
    for quiet, group in groupby(pairs, lambda number: pairs[number].peak < _REPEAT_TONE):
        run = list(group)
        sides = [pairs[number].peak for number in (run[0] - 1, run[-1] + 1) if number in pairs]
        within = max(pairs[number].peak for number in run)
        if quiet and len(run) < MOST_COPIES and within < _REPEAT_SHARE * min(sides, default=0):
            runs.append(run)
            inner = max(inner, len(run) * (len(sides) == 2))
    return {number for run in runs if len(run) <= inner for number in run}


def _is_cut(number: int, pairs: dict[int, _Pair]) -> bool:
    near = range(number - MOST_COPIES + 1, number + MOST_COPIES)
    usual = np.median([pairs[n].unlike for n in near if n in pairs and n != number] or [0])
    return pairs[number].unlike > max(_CUT, _CUT_RISE * usual)


def _steady_runs(shot: range, pairs: dict[int, _Pair]) -> Iterator[range]:
    """A run ends where the camera is further than twice its tremor from its mean place so far."""
    places = [np.zeros((4, 2))]
    for number in shot[1:]:
        place = places[-1] + pairs[number].move
        if np.linalg.norm(place - np.mean(places, axis=0), axis=1).mean() < 2 * TREMOR:
            places.append(place)
        else:
            yield range(number - len(places), number)
            places = places[:1]
    yield range(shot.stop - len(places), shot.stop)
