"""A quick look through a clip: its cuts, its repeated frames, and where the camera stands still."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from blur3d.restore.footage import Footage
from blur3d.restore.pixels import Picture, distance, resize, soften
from blur3d.restore.plate import TREMOR
from blur3d.restore.steady import corner_moves, find_shift, same_scene, shifted

MOST_COPIES = 8
"""Of one picture in a row. Pairs of frames are also compared with this many pairs on each side."""
_REPEAT_SHARE, _REPEAT_TONE = 0.15, 0.04
"""A repeat differs from its original by this share of what the frames around it do, at most."""
_CUT, _CUT_RISE = 0.2, 3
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


class Exposure(NamedTuple):
    frames: range
    """All that show it."""
    time: float
    """In usual intervals between exposures."""
    shot: int


class _Pair(NamedTuple):
    """How a frame differs from the one before."""

    peak: float
    unlike: float
    move: np.ndarray
    """The camera's, at the picture's corners, as a share of the diagonal. NaN if it is lost."""


def scan(footage: Footage, block: range, *, follow: bool = True) -> Scan:
    """Without `follow` the camera is not followed, and no run is steady."""
    count = footage.info.frame_count
    seen = range(max(block.start - MOST_COPIES, 0), min(block.stop + MOST_COPIES, count))
    found = (_pair(*both, follow) for both in pairwise(footage.thumbnails(seen)))
    pairs = dict(zip(seen[1:], found, strict=True))
    repeats = {number for number in pairs if _is_repeat(number, pairs)}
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


def exposures(frames: range, times: np.ndarray, scans: Sequence[Scan]) -> list[Exposure]:
    """The distinct pictures among scanned frames. `times` are in frame intervals.

    Repeats take no time: they were put in to fill a higher rate, between evenly spaced exposures.
    """
    repeats = {number for each in scans for number in each.repeats}
    firsts = [number for number in frames if number not in repeats or number == frames.start]
    shots = np.searchsorted([cut for each in scans for cut in each.cuts], firsts, "right")
    return [
        Exposure(range(first, stop), float(times[first] - (first - index)), int(shots[index]))
        for index, (first, stop) in enumerate(pairwise([*firsts, frames.stop]))
    ]


def _pair(before: Picture, after: Picture, follow: bool) -> _Pair:
    move = np.full((4, 2), np.nan)
    if follow and same_scene(shifted(before, shift := find_shift(before, after)), after):
        move = corner_moves(shift, after.shape) / np.hypot(*after.shape[:2])
    return _Pair(float(soften(distance(before, after), 1).max()), _unlike(before, after), move)


def _unlike(before: Picture, after: Picture) -> float:
    """The least squared difference under any shift: 0 for one view, and near 1 for two scenes."""
    height = max(round(_CUT_WIDTH * before.shape[0] / before.shape[1]), 8)
    before, after = (resize(each, (height, _CUT_WIDTH)) for each in (before, after))
    middle = after[height // 5 : -(height // 5), _CUT_WIDTH // 5 : -(_CUT_WIDTH // 5)]
    least = cv2.matchTemplate(before, middle, cv2.TM_SQDIFF).min() / middle.size
    return float(least / (sum(each.var(axis=(0, 1)).mean() for each in (before, after)) + 1e-4))


def _around(number: int, pairs: dict[int, _Pair]) -> list[list[_Pair]]:
    sides = range(number - MOST_COPIES + 1, number), range(number + 1, number + MOST_COPIES)
    return [[pairs[other] for other in side if other in pairs] for side in sides]


def _is_repeat(number: int, pairs: dict[int, _Pair]) -> bool:
    """A frame is no repeat if the scene is still for long on one side of it."""
    sides = _around(number, pairs)
    peaks = [max((pair.peak for pair in side), default=0) for side in sides]
    whole = [peak for peak, side in zip(peaks, sides, strict=True) if len(side) == MOST_COPIES - 1]
    return pairs[number].peak < min(_REPEAT_SHARE * min(whole, default=max(peaks)), _REPEAT_TONE)


def _is_cut(number: int, pairs: dict[int, _Pair]) -> bool:
    usual = [np.median([pair.unlike for pair in side]) for side in _around(number, pairs) if side]
    return pairs[number].unlike > max(_CUT, _CUT_RISE * min(usual, default=0))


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
