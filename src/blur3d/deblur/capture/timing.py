"""Which frames all cameras share, and how fast they were recorded."""

import math
import re
from dataclasses import replace
from statistics import median_low

import numpy as np

from blur3d.deblur.capture.clips import VideoClip
from blur3d.deblur.capture.rig import Rig, listing
from blur3d.errors import Blur3dError
from blur3d.io.video import read_stored

_SAME_RATE = 0.02
"""Lets 29.97 stand beside 30. Further apart, cameras would not share a shutter angle."""
_MOST_HEADROOM = 4.0
"""Over white. It holds all of HLG's range, and more would leave few levels for the rest."""


def select_frames(rig: Rig, frames: slice | str | None) -> range:
    """The wanted frames among those of the shortest clip. All clips start together."""
    _synchronise(rig)
    lengths = [len(posed.clip) for posed in rig.cameras]
    shortest, longest = min(lengths), max(lengths)
    part = parse_frames(frames) if isinstance(frames, str) else frames or slice(None)
    if part.step is not None and part.step < 1:
        raise Blur3dError(f"--frames needs a step of 1 or more, not {part.step}")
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
    for posed in rig.cameras:
        far = np.flatnonzero(np.abs(posed.clip.lags(selected)) > 0.75)
        if missed := [str(selected[index]) for index in far]:
            rig.notes.append(
                f"{posed.name} dropped frame {listing(missed)}; the nearest in time stands in"
            )
    return selected


def parse_frames(text: str) -> slice:
    """START:STOP or START:STOP:STEP, as in Python.

    >>> parse_frames("10:50")
    slice(10, 50, None)
    """
    if not re.fullmatch(r"(-?\d+)?(:(-?\d+)?){1,2}", text.replace(" ", "")):
        raise Blur3dError(f"--frames is START:STOP or START:STOP:STEP, such as 10:50, not {text!r}")
    return slice(*(int(part) if part.strip() else None for part in text.split(":")))


def frame_rate(rig: Rig, stated: float | None) -> float:
    """The user's rate, else the videos', else the pose file's, else 1: time counts in frames."""
    if stated is not None:
        if not 0 < stated < math.inf:
            raise Blur3dError(f"--fps must be above 0, not {stated}")
        return stated
    if usual := _usual_rate(rig):
        for video in _timed(rig):
            if abs(video.info.fps / usual - 1) > _SAME_RATE:
                raise Blur3dError(
                    f"{video.path} has {video.info.fps:.5g} frames a second where others have "
                    f"{usual:.5g}; convert it, or pass --fps if all were recorded at one rate"
                )
        return usual
    if rig.fps is None and len(rig.cameras[0].clip) > 1:
        rig.notes.append(
            "the capture states no frame rate, so times are in frames and speeds are per frame; "
            "--fps gives seconds"
        )
    return rig.fps or 1.0


def _synchronise(rig: Rig) -> None:
    """Sets the videos to one clock by their timestamps, and HDR ones to one exposure.

    A video at quite another rate keeps its own, for a user who says that its rate is misstated.
    """
    usual, videos = _usual_rate(rig), _timed(rig)
    white = min(max(map(_brightest, videos), default=1), _MOST_HEADROOM)
    for index, posed in enumerate(rig.cameras):
        if usual and isinstance(clip := posed.clip, VideoClip) and clip.info.timeline.timed:
            rate = usual if abs(clip.info.fps / usual - 1) <= _SAME_RATE else clip.info.fps
            rig.cameras[index] = replace(posed, clip=clip.paced(rate, white))


def _timed(rig: Rig) -> list[VideoClip]:
    clips = (posed.clip for posed in rig.cameras)
    return [clip for clip in clips if isinstance(clip, VideoClip) and clip.info.timeline.timed]


def _usual_rate(rig: Rig) -> float | None:
    rates = [video.info.fps for video in _timed(rig)]
    return median_low(rates) if rates else None


def _brightest(video: VideoClip) -> float:
    """The light that a few frames reach, but for glints. It is at least white."""
    if video.info.curve.peak == 1:
        return 1.0
    frames = read_stored(video.info, sorted({0, len(video) // 2, len(video) - 1}))
    return max(1.0, *(float(np.quantile(frame.light()[::4, ::4], 0.999)) for frame in frames))
