"""Which frames of each clip are used, and when they were recorded."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from statistics import median_low

import numpy as np
from jaxtyping import Float

from blur3d.deblur.capture.clips import SAME_RATE, VideoClip
from blur3d.deblur.capture.rig import PosedClip, Rig, listing
from blur3d.errors import Blur3dError
from blur3d.io.video import parse_frames, read_stored

_MOST_HEADROOM = 4.0
"""Over white. It holds all of HLG's range, and more would leave few levels for the rest."""
_RAGGED_FRAMES = 2
"""Cameras on one trigger stop within so many frames of each other."""


@dataclass(frozen=True)
class FrameSelection:
    """One clip's part of the scene. Scene time counts the first clip's selected frames."""

    numbers: range
    instants: Float[np.ndarray, " frames"]
    interval: float
    second: float
    """A second of the calibration's clock, in scene frames."""


def select_frames(
    rig: Rig, frames: slice | str | None, fps: float | None
) -> tuple[list[FrameSelection], float]:
    """Each camera's frames, and the scene frames a second. Cameras without any leave the rig."""
    check_rate(fps)
    part = parse_frames(frames) if isinstance(frames, str) else frames or slice(None)
    if part.step is not None and part.step < 1:
        raise Blur3dError(f"--frames needs a step of 1 or more, not {part.step}")
    _pace(rig)
    usual = _usual_rate(rig) or rig.fps or 1.0
    rates = np.array([_rate(posed) or usual for posed in rig.cameras])
    starts = np.array([posed.timing.start_s for posed in rig.cameras], float)
    if not starts_known(rig):
        starts[:] = 0
        rates[:] = fps or rates
        if np.ptp(rates):
            rig.notes.append("the clips differ in frame rate, and are taken to start together")
        selected = (
            _overlap(rig, part, starts, rates) if np.ptp(rates) else _common(rig, frames, part)
        )
    else:
        selected = _overlap(rig, part, starts, rates)
    if not (fps or rig.fps or any(map(_rate, rig.cameras))) and len(rig.cameras[0].clip) > 1:
        rig.notes.append(
            "the capture states no frame rate, so times are in frames and speeds are per frame; "
            "--fps gives seconds"
        )
    selections = [
        _selection(posed, selected, (start - starts[0]) * rates[0], rates[0] / rate, rates[0])
        for posed, start, rate in zip(rig.cameras, starts, rates, strict=True)
    ]
    return _without_absent(rig, selections), (fps or float(rates[0])) / selected.step


def check_rate(fps: float | None) -> None:
    if fps is not None and not 0 < fps < math.inf:
        raise Blur3dError(f"--fps must be above 0, not {fps}")


def starts_known(rig: Rig) -> bool:
    return all(posed.timing.start_s is not None for posed in rig.cameras)


def one_rate(rig: Rig, fps: float | None) -> bool:
    usual = _usual_rate(rig)
    return bool(fps) or not usual or all(abs(v.fps / usual - 1) <= SAME_RATE for v in _timed(rig))


def one_length(rig: Rig) -> bool:
    """Whether the clips end together, as those of one trigger do."""
    usual = _usual_rate(rig)
    timed = [
        video.times[-1] * (usual if abs(video.fps / usual - 1) <= SAME_RATE else video.fps)
        for video in _timed(rig)
        if usual
    ]
    return bool(np.ptp(timed or [len(posed.clip) for posed in rig.cameras]) < _RAGGED_FRAMES + 0.5)


def _common(rig: Rig, frames: slice | str | None, part: slice) -> range:
    """The wanted frames among those of the shortest clip, where all start together."""
    lengths = [len(posed.clip) for posed in rig.cameras]
    shortest, longest = min(lengths), max(lengths)
    selected = range(shortest)[part]
    if not selected:
        raise Blur3dError(f"--frames selects none of the {shortest} frames; try 0:{shortest}")
    if selected != range(longest)[part]:
        short = rig.cameras[lengths.index(shortest)]
        if shortest < median_low(lengths) / 2 and frames is None:
            raise Blur3dError(
                f"{short.clip.path} has {shortest} frames where others have {longest}, so it looks "
                f"truncated; replace it, or pass --frames 0:{shortest}"
            )
        rig.notes.append(
            f"clips have {shortest} to {longest} frames; all are taken to start together, and are "
            f"cut to the length of {short.name}"
        )
    return selected


def _overlap(rig: Rig, part: slice, starts: np.ndarray, rates: np.ndarray) -> range:
    """The wanted frames of the first clip, from when another starts until the last other ends."""
    first = rig.cameras[0]
    lengths = np.array([len(posed.clip) for posed in rig.cameras])
    begin, end = (np.array([starts, starts + (lengths - 1) / rates]) - starts[0]) * rates[0]
    shared = range(max(round(begin[1:].min()), 0), min(round(end[1:].max()) + 1, lengths[0]))
    if not shared:
        raise Blur3dError(
            f"by {rig.source}, no other camera films while {first.name} does; check the starts"
        )
    wanted = range(lengths[0])[part]
    selected = wanted[bisect_left(wanted, shared.start) : bisect_left(wanted, shared.stop)]
    if not selected:
        raise Blur3dError(
            f"--frames selects none of the frames that {first.name} shares with another camera; "
            f"try {shared.start}:{shared.stop}"
        )
    if selected != wanted:
        rig.notes.append(
            f"only frames {shared[0]} to {shared[-1]} of {first.name} overlap another clip"
        )
    return selected


def _selection(
    posed: PosedClip, selected: range, start: float, interval: float, rate: float
) -> FrameSelection:
    """The frames within half a frame of `selected`. Times are in frames of the first clip."""
    low, high = (np.array([selected[0] - 0.5, selected[-1] + 0.5]) - start) / interval
    numbers = range(max(math.ceil(low), 0), min(math.ceil(high), len(posed.clip)), selected.step)
    times = start + (np.array(numbers) + posed.clip.lags(numbers)) * interval
    step = selected.step
    return FrameSelection(numbers, (times - selected[0]) / step, interval / step, rate / step)


def _without_absent(rig: Rig, selections: list[FrameSelection]) -> list[FrameSelection]:
    for posed, selection in zip(list(rig.cameras), selections, strict=True):
        far = np.flatnonzero(np.abs(posed.clip.lags(selection.numbers)) > 0.75)
        if missed := [str(selection.numbers[index]) for index in far]:
            rig.notes.append(
                f"{posed.name} dropped frame {listing(missed)}; the nearest in time stands in"
            )
        if not selection.numbers:
            rig.notes.append(f"{posed.name} films none of the selected frames, and is left out")
            rig.cameras.remove(posed)
    if len(rig.cameras) < 2:
        raise Blur3dError(f"only {rig.cameras[0].name} films these --frames; choose others")
    return [selection for selection in selections if selection.numbers]


def _pace(rig: Rig) -> None:
    """Sets each video to a steady rate by its timestamps, and HDR ones to one exposure."""
    usual, videos = _usual_rate(rig), _timed(rig)
    white = min(max(map(_brightest, videos), default=1), _MOST_HEADROOM)
    for index, posed in enumerate(rig.cameras):
        if usual and isinstance(clip := posed.clip, VideoClip) and clip.info.timeline.timed:
            rate = usual if abs(clip.fps / usual - 1) <= SAME_RATE else clip.fps
            rig.cameras[index] = replace(posed, clip=clip.paced(rate, white))


def _rate(posed: PosedClip) -> float | None:
    """A paced clip's frames in a second of the real world."""
    clip, stated = posed.clip, posed.timing.fps
    if not (isinstance(clip, VideoClip) and clip.rate):
        return stated
    return clip.rate * stated / clip.fps if stated else clip.rate


def _timed(rig: Rig) -> list[VideoClip]:
    clips = (posed.clip for posed in rig.cameras)
    return [clip for clip in clips if isinstance(clip, VideoClip) and clip.info.timeline.timed]


def _usual_rate(rig: Rig) -> float | None:
    rates = [video.fps for video in _timed(rig)]
    return median_low(rates) if rates else None


def _brightest(video: VideoClip) -> float:
    """The light that a few frames reach, but for glints. It is at least white."""
    if video.info.curve.peak == 1:
        return 1.0
    frames = read_stored(video.info, sorted({0, len(video) // 2, len(video) - 1}))
    return max(1.0, *(float(np.quantile(frame.light()[::4, ::4], 0.999)) for frame in frames))
